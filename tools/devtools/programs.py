"""CMake, Ninja, Graphviz and the clang tools: the installed ones if they are fit, or downloads."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from . import routes
from .project import SetupError, inherited, prepend, search_path
from .python_packages import version_of
from .store import Store


def _version(program: str) -> tuple[int, ...]:
    if not shutil.which(program):
        return ()
    result = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    return version_of(result.stdout.partition("version")[2] or result.stdout) if result.returncode == 0 else ()


def _from_wheel(store: Store, program: str, version: str) -> Path:
    requirement = f"{program}=={version}"
    folder = store.fetch(f"{program}-{version}", requirement, routes.pip_install(requirement))
    # Where a wheel has both, the one in bin/ is a Python script that starts the other.
    native = folder / program.replace("-", "_") / "data" / "bin" / program
    return native if native.is_file() else folder / "bin" / program


def provide_build_tools(store: Store) -> None:
    """Leaves cmake and ninja on PATH."""
    if not os.environ.get("CXX") and not any(map(shutil.which, ("c++", "g++", "clang++"))):
        raise SetupError("no C++ compiler was found: install g++ or clang++, or name one in CXX")
    for program, oldest, fetched in (("cmake", (3, 21), "3.31.6"), ("ninja", (1, 10), "1.13.0")):
        if _version(program) < oldest:
            prepend("PATH", _from_wheel(store, program, fetched).parent)


def provide_graphviz(store: Store) -> None:
    """Leaves dot on PATH. Its folder comes last, since it also has the programs of Graphviz's dependencies."""
    if not shutil.which("dot"):
        folder = store.fetch("graphviz-14.1.2", "Graphviz", routes.conda("graphviz=14.1.2", dependencies=True))
        os.environ["PATH"] = search_path([*inherited("PATH"), folder / "bin"])


def recent_clang() -> str | None:
    """An installed clang++ of version 16 or later that has libc++."""
    for name in ("clang++", *(f"clang++-{major}" for major in range(22, 15, -1))):
        if _version(name) >= (16,):
            command = [name, "-stdlib=libc++", "-fsyntax-only", "-include", "version", "-xc++", os.devnull]
            if subprocess.run(command, capture_output=True, check=False).returncode == 0:
                return name
    return None


def clang_tool(store: Store, program: str) -> str:
    """Version 14 exactly, since others format and diagnose differently."""
    for name in (f"{program}-14", program):
        if _version(name)[:1] == (14,):
            return name
    return str(_from_wheel(store, program, "14.0.6"))
