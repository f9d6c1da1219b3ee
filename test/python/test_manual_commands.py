"""The manual's shell commands that need only this package. support/manual_commands.py says where the others run."""

import shlex
import subprocess
import sys

import pytest

from support.graphs import child_environment
from support.manual import ROOT
from support.manual_commands import commands_of

TRAIN = """
import cudnn
device = cudnn.create_device_properties(cudnn.device_profile("h100"))
graph = cudnn.pygraph(io_data_type=cudnn.data_type.HALF, device_property=device)
graph.add(graph.tensor([1, 64, 64]), graph.tensor([1, 64, {columns}], name="odd")).set_output(True)
graph.build([cudnn.heur_mode.A])
"""
# Runs a script, or a module after -m, until its arguments are parsed.
PARSE = """
import argparse, os, runpy, sys
parse = argparse.ArgumentParser.parse_args
argparse.ArgumentParser.parse_args = lambda parser: (parse(parser), print("parsed", flush=True), os._exit(0))
del sys.argv[0]
if sys.argv[0] == "-m":
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
else:
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def shell(command, folder, **variables):
    script = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}\n{command}'
    variables = child_environment(HOME=str(folder), XDG_CACHE_HOME=None, CUDNN_FRONTEND_CACHE_DIR=None, **variables)
    return subprocess.run(
        ["bash", "-c", script], cwd=folder, env=variables, capture_output=True, text=True, timeout=300
    )


def test_the_cache_commands(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN.format(columns=64))
    for command in commands_of("test_the_cache_commands"):
        done = shell(command, tmp_path)
        assert done.returncode == 0, done.stderr
    assert {entry.parent for entry in tmp_path.rglob("*.entry")} == {tmp_path / "plans"}


def test_the_commands_that_save_and_explain_a_failure(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN.format(columns=63))
    train, explain = commands_of("test_the_commands_that_save_and_explain_a_failure")
    assert ".graph.json" in shell(train, tmp_path).stderr.splitlines()[-1]
    done = shell(explain, tmp_path, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1 and "'odd' [1,64,63]" in done.stdout


def parses(command, folder):
    for name in ("tools", "benchmark", "python", "test"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "nvidia/cudnn").mkdir(parents=True)
    parser = f"python -c {shlex.quote(PARSE)} "
    programs = [x.replace("python3 ", "").removeprefix("python ") for x in command.split(" && ")]
    script = " && ".join(x.replace(" -m ", f" {parser}-m ") if " -m " in x else parser + x for x in programs)
    done = shell(script, folder)
    return done.stderr if done.returncode else done.stdout == "parsed\n" * len(programs)


@pytest.mark.parametrize("command", sorted(set(commands_of("test_a_long_command_has_valid_options"))))
def test_a_long_command_has_valid_options(command, tmp_path):
    assert parses(command, tmp_path) is True


def test_an_option_that_does_not_exist_is_noticed(tmp_path):
    assert "unrecognized arguments: --tidy" in parses("tools/lint --fix && tools/lint --tidy", tmp_path)
