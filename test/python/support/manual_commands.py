"""The shell commands of the manual, and the test that runs each."""

import re
import shlex
import subprocess
import sys

from .manual import blocks

# These tests run the page's own text, which they get from `commands_of`.
TESTS = {
    "test_the_cache_commands": r"CUDNN_FRONTEND_CACHE_DIR=",
    "test_the_commands_that_save_and_explain_a_failure": r"CUDNN_FRONTEND_DUMP_DIR=|python -m cudnn explain ",
    "test_from_theirs_through_both_mixes_to_ours_and_back": (
        r"pip uninstall |pip install (\.$|--no-index |nvidia-cudnn-frontend$)"
    ),
    "test_a_sample_needs_only_the_plain_compiler_line": r"g\+\+ .* samples/",
    "test_the_cmake_commands_of_the_samples": r"cmake .*build/samples|build/samples/",
    "test_the_command_that_repeats_a_run": r"LD_LIBRARY_PATH=",
    "test_the_quickstart": r"tools/quickstart",
    "test_the_linters_repair_and_check_a_checkout": r"tools/lint",
    "test_ci_runs_the_tests_by_the_command_of_the_manual": r"tools/test",
    "test_the_commands_that_install": r'pip install "\.\[|python -m cudnn doctor',
    "test_the_command_of_a_sample": r"python samples/python/(attention|context_parallel)\.py",
    "test_the_command_of_a_benchmark": r"python benchmark/",
    "test_the_command_that_looks_for_faults": r"PYTHONPATH=\S+ python3 -m support\.generated ",
}


def commands(block):
    """One for each line, without its comment."""
    lines = re.sub(r"\\\n *", "", block.code).splitlines()
    return list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)))


def commands_of(test):
    found = [x for block in blocks("sh") for x in commands(block) if re.match(TESTS[test], x)]
    assert found, f"the manual has no command for {test}"
    return found


def untaken(block):
    return [x for x in commands(block) if not any(re.match(pattern, x) for pattern in TESTS.values())]


def typed(command, folder, variables):
    """Runs it in a shell whose `python` and `python3` are this interpreter."""
    functions = [f'{name}() {{ {shlex.quote(sys.executable)} "$@"; }}' for name in ("python", "python3")]
    script = "\n".join([*functions, command])
    return subprocess.run(
        ["bash", "-c", script], cwd=folder, env=variables, capture_output=True, text=True, timeout=900
    )
