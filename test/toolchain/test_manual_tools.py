"""The commands that a new user and a contributor type first, as the manual gives them."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from compiling import ROOT, run, setting
from installing import Environment, copy_of_checkout

from support.manual_commands import commands_of


def the_command(test):
    """Several pages may give it."""
    (command,) = set(commands_of(test))
    return command


def use_tool(command, checkout):
    """In a copy that shares the checkout's downloads, and with none of the paths that this run has added."""
    variables = os.environ | {"CUDNN_FRONTEND_DEPS": setting("DEPS")}
    for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        variables[name] = os.environ[f"CUDNN_FRONTEND_TEST_USERS_{name}"]
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return run("bash", "-c", command, cwd=checkout, env=variables).stdout


def test_the_commands_that_install(tmp_path):
    """pip downloads all that it needs to build and to run. Only the module is the one that is compiled already."""
    setting("DEPS")
    if not setting("CUDART").endswith(".13"):
        pytest.skip("this machine has CUDA 12")
    environment = Environment(tmp_path / "environment", LD_LIBRARY_PATH=os.environ["CUDNN_FRONTEND_TEST_DRIVER_PATH"])
    install, doctor = dict.fromkeys(commands_of("test_the_commands_that_install"))
    given = {"CUDNN_FRONTEND_PREBUILT_MODULE": setting("MODULE"), "CUDNN_PATH": setting("CUDNN")}
    try:
        environment.shell(install, folder=copy_of_checkout(tmp_path / "checkout"), **given)
        assert "No problem was found" in environment.shell(doctor)
        environment.attend_with_its_own_libraries(13)
    finally:
        shutil.rmtree(environment.folder)  # It takes gigabytes.


def test_the_quickstart(tmp_path):
    printed = use_tool(the_command("test_the_quickstart"), copy_of_checkout(tmp_path))
    assert "plan eng" in printed and ("nothing was run" in printed) == (setting("GPU") == "False")


@pytest.mark.skipif(sys.version_info < (3, 10), reason="mypy needs Python 3.10")
def test_the_linters_repair_and_check_a_checkout(tmp_path):
    checkout = copy_of_checkout(tmp_path)
    if (ROOT / ".mypy_cache").is_dir():
        shutil.copytree(ROOT / ".mypy_cache", checkout / ".mypy_cache")
    untidy = {
        "test/python/untidy.py": ("import os\nx=( 1 )\n", "x = 1\n"),
        "test/cpp/untidy.h": ("int   x=1 ;\n", "int x = 1;\n"),
    }
    for name, (before, _) in untidy.items():
        (checkout / name).write_text(before)
    printed = use_tool(the_command("test_the_linters_repair_and_check_a_checkout"), checkout)
    assert [(checkout / name).read_text() for name in untidy] == [after for _, after in untidy.values()]
    assert re.search(r"(?m)^ok .* mypy python/cudnn$", printed) and "clang-tidy" not in printed


def command_lines_above():
    """Those of the processes that started this one."""
    process = Path("/proc/self")
    while (parent := re.search(r"PPid:\s*(\d+)", (process / "status").read_text())[1]) != "0":
        process = Path("/proc", parent)
        yield (process / "cmdline").read_text().split("\0")[:-1]


def test_ci_runs_the_tests_by_the_command_of_the_manual():
    """That command runs this test, so the run that proves it is the present one."""
    command = the_command("test_ci_runs_the_tests_by_the_command_of_the_manual")
    assert f"\n{command} || failed+=" in (ROOT / ".ci/run").read_text()
    above = [words[1:] for words in command_lines_above()]
    if shlex.split(command) not in above:
        assert [".ci/run"] not in above, "CI has run the tests by another command"
        pytest.skip(f"this run was not started by `{command}` alone")
