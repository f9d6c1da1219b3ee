"""Runs clang-tidy on every source file.

Nearly all of its time goes into the headers, which are the same for each file. So the files that share their flags
are checked as one translation unit, and one by one only if they do not compile together.
"""

from __future__ import annotations

import functools
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .project import CORES, ROOT, say
from .steps import Result, Runner, Step, execute

Flags = tuple[str, ...]
_MEMBER = '#define main main_{index}\n#include "{file}"  // NOLINT(bugprone-suspicious-include)\n#undef main\n'

# This check takes twice as long as all the others together. One unit has it, and that covers the library's headers.
_SLOW_CHECK = "performance-unnecessary-value-param"
_SLOW_CHECK_MARK = "-DCUDNN_FRONTEND_LINT_EVERYTHING"


def _compiled_files(build: Path) -> dict[Path, Flags]:
    """The flags of each file in the first target that has it."""
    flags: dict[Path, Flags] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags.setdefault(Path(entry["file"]), tuple(words[1 : words.index("-o")]))
    return flags


@functools.cache
def _builtin_headers(program: str) -> Flags:
    """PyPI's clang-tidy, which is given by its path, has no stddef.h. It borrows the compiler's."""
    if not os.path.isabs(program):
        return ()
    compiler = next(filter(shutil.which, (os.environ.get("CXX", "clang++"), "c++", "g++")))
    found = subprocess.run([compiler, "-print-file-name=include"], capture_output=True, text=True, check=True)
    return "-idirafter", found.stdout.strip()


def _step(program: str, name: str, source: Path, flags: Flags) -> Step:
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    if _SLOW_CHECK_MARK not in flags:
        options.append(f"--checks=-{_SLOW_CHECK}")
    return Step(
        f"clang-tidy {name}",
        [program, *options, source, "--", "-xc++", "-std=c++17", *flags, *_builtin_headers(program)],
    )


def _check(program: str, unit: Path, sources: Sequence[Path], flags: Flags) -> list[Result]:
    if len(sources) > 1:
        unit.write_text("".join(_MEMBER.format(index=index, file=file) for index, file in enumerate(sources)))
        name = f"{Path(os.path.commonpath(sources)).relative_to(ROOT)} ({len(sources)} files)"
        result = execute(_step(program, name, unit, flags))
        errors = [line for line in result.output.splitlines() if "[clang-diagnostic-error]" in line]
        if not errors:
            return [result]
        say(f"checking {name} one by one, which is slower: {errors[0]}")
    return [execute(_step(program, str(file.relative_to(ROOT)), file, flags)) for file in sources]


def run(runner: Runner, program: str, build: Path, sources: Sequence[Path], other_flags: Flags) -> None:
    """`other_flags` are for the files that the CMake project does not compile."""
    compiled = _compiled_files(build)
    groups: dict[Flags, list[Path]] = {}
    for file in sources:
        groups.setdefault(compiled.get(file, (*other_flags, _SLOW_CHECK_MARK)), []).append(file)
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    with ThreadPoolExecutor(CORES) as pool:
        checks = [
            pool.submit(_check, program, build / f"unit_{index}.cpp", files, flags)
            for index, (flags, files) in enumerate(largest_first)
        ]
        for check in checks:
            for result in check.result():
                runner.record(result)
