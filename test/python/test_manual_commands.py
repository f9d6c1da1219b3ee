"""The manual's shell commands that need only this package. support/manual_commands.py says where the others run."""

import json

import pytest

from support.graphs import child_environment
from support.manual import ROOT
from support.manual_commands import commands_of, typed

TRAIN = """
import cudnn
device = cudnn.create_device_properties(cudnn.device_profile("h100"))
graph = cudnn.pygraph(io_data_type=cudnn.data_type.HALF, device_property=device)
graph.add(graph.tensor([1, 64, 64]), graph.tensor([1, 64, {columns}], name="odd")).set_output(True)
graph.build([cudnn.heur_mode.A])
"""


def shell(command, folder, **variables):
    variables = child_environment(HOME=str(folder), XDG_CACHE_HOME=None, CUDNN_FRONTEND_CACHE_DIR=None, **variables)
    return typed(command, folder, variables)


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


@pytest.mark.parametrize("has_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_the_command_that_looks_for_faults(has_gpu, tmp_path):
    (command,) = commands_of("test_the_command_that_looks_for_faults")
    for name in ("python", "test"):
        (tmp_path / name).symlink_to(ROOT / name)
    done = shell(command, tmp_path, **{} if has_gpu else {"CUDA_VISIBLE_DEVICES": ""})
    if has_gpu:
        assert done.returncode == 0, done.stdout + done.stderr
        records = [json.loads(line) for line in (tmp_path / "seeds.jsonl").read_text().splitlines()]
        assert sorted(x["task"] for x in records) == list(range(1_000_000, 1_000_040))
        assert sum(x["verdict"] == "right" for x in records) > 35
    else:
        assert (done.returncode, done.stderr) == (1, "this command needs a GPU, and CUDA finds none\n")
        assert not (tmp_path / "seeds.jsonl").exists()
