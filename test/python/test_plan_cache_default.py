"""The folder that the plan cache takes when none is named. Each process here has a home that the test made."""

import json
import os
import stat

import pytest

from support.graphs import run_python
from support.installations import command

PROGRAM = """
import json, os, sys, cudnn
from support.planning import new_graph, plan
graphs = [new_graph(cudnn) for _ in sys.argv[1:]]
os.dup2(1, 2)  # A warning would spoil the JSON.
{}
for g, n in zip(graphs, map(int, sys.argv[1:])):
    x, w = g.tensor([n, 8, 9, 9], [648, 1, 72, 8]), g.tensor([8, 8, 3, 3], [72, 1, 24, 8])
    g.conv_fprop(x, w, [1, 1], [1, 1], [1, 1]).set_output(True)
    plan(cudnn, g)
print(json.dumps([*cudnn.plan_cache.statistics()[1:4], cudnn.plan_cache.directory()]))
"""
UNSET = {"CUDNN_FRONTEND_CACHE_DIR": None, "XDG_CACHE_HOME": None, "CUDA_CACHE_DISABLE": "1"}


def build(home, *batches, preamble="", **variables):
    """Gives the hits on disk, the misses, the faults and the folder."""
    variables = UNSET | {"HOME": home and str(home), "CUDA_VISIBLE_DEVICES": ""} | variables
    return json.loads(run_python("-c", PROGRAM.format(preamble), *map(str, batches or [2]), **variables))


def test_plans_are_kept_in_the_home_for_this_user_alone(tmp_path):
    folder = tmp_path / ".cache" / "cudnn_frontend"
    assert build(tmp_path) == [0, 1, 0, str(folder)]
    assert build(tmp_path, XDG_CACHE_HOME="relative") == [1, 0, 0, str(folder)]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600, 0o600]
    for file in folder.iterdir():
        os.truncate(file, 40)
    assert build(tmp_path) == [0, 1, 2, str(folder)]
    cleared = command("cache", "--clear", "--json", HOME=str(tmp_path), **UNSET).facts
    assert cleared == {"folder": str(folder), "entries": 0, "bytes": 0, "removed": 2}


def test_xdg_cache_home_goes_first(tmp_path):
    folder = tmp_path / "caches" / "cudnn_frontend"
    assert build(tmp_path, XDG_CACHE_HOME=str(folder.parent)) == [0, 1, 0, str(folder)]
    assert os.listdir(tmp_path) == ["caches"] and len(os.listdir(folder)) == 2


def test_with_no_home_or_an_empty_variable_nothing_is_written(tmp_path):
    assert build(tmp_path, CUDNN_FRONTEND_CACHE_DIR="") == [0, 1, 0, None]
    assert build(None) == build(tmp_path / "absent") == [0, 1, 0, None]
    assert os.listdir(tmp_path) == []
    done = command("cache", HOME=str(tmp_path), CUDNN_FRONTEND_CACHE_DIR="")
    assert done.returncode == 2 and "in memory only" in done.stderr


def test_an_errata_file_of_cudnn_turns_the_default_folder_off(tmp_path):
    (tmp_path / "errata.json").write_text('{"version": 1, "rules": []}')
    assert build(tmp_path, CUDNN_ERRATA_JSON_FILE=str(tmp_path / "errata.json")) == [0, 1, 0, None]


def test_a_variable_that_changes_cudnns_choices_is_in_the_key(tmp_path):
    hits = [build(tmp_path, NVIDIA_TF32_OVERRIDE=value)[0] for value in (None, "0", "0")]
    assert hits == [0, 0, 1]


@pytest.mark.parametrize(("entries", "misses"), [(None, 1), ("0", 2)])
def test_a_variable_bounds_the_memory(entries, misses):
    assert build(None, 2, 2, CUDNN_FRONTEND_CACHE_ENTRIES=entries) == [0, misses, 0, None]


def test_root_creates_nothing_in_the_home_of_another_user(tmp_path):
    if os.geteuid():
        pytest.skip("only root can give a folder away")
    os.chown(tmp_path, 65534, 65534)
    assert build(tmp_path) == build(None, XDG_CACHE_HOME=str(tmp_path / ".cache")) == [0, 1, 0, None]
    assert os.listdir(tmp_path) == []


def test_a_folder_that_cannot_be_opened_is_tried_once(tmp_path):
    (tmp_path / ".cache").touch()
    assert build(tmp_path, 2, 3) == [0, 2, 1, None]


def test_a_read_only_folder_serves_what_it_has_and_is_written_to_once(tmp_path):
    folder = tmp_path / ".cache" / "cudnn_frontend"
    build(tmp_path)
    for path in (*folder.iterdir(), folder, folder.parent, tmp_path):
        path.chmod(0o555)
    # Root may write anywhere, so it becomes another user, who reaches the home by a descriptor that is open already.
    preamble = """
os.environ["HOME"] = f"/proc/self/fd/{os.open(os.environ['HOME'], os.O_RDONLY)}"
os.seteuid(os.geteuid() or 65534)
"""
    assert build(tmp_path, 3, 4, 2, preamble=preamble)[:3] == [1, 2, 1]
