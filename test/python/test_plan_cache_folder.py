"""The plan cache on disk. Whatever is wrong with the folder costs at most a rebuild and one warning."""

import ctypes
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import cudnn
from cudnn import plan_cache
from support.graphs import child_environment, matmul_bias_gelu
from support.planning import new_graph, plan

pytestmark = pytest.mark.usefixtures("empty_cache")
FIXTURE = Path(__file__).parents[1] / "fixtures" / "cache_v1"
PROGRAM = """
import os, resource, signal, cudnn
from support import graphs, planning
{}
graph = planning.new_graph(cudnn)
graphs.matmul_bias_gelu(graph)
print(planning.plan(cudnn, graph).get_plan_name(), *cudnn.plan_cache.statistics()[1:3])
"""


def start(folder, preamble="", **variables):
    """An existing program, with only the variable set."""
    environment = child_environment(CUDNN_FRONTEND_CACHE_DIR=str(folder), CUDA_VISIBLE_DEVICES="", **variables)
    command = [sys.executable, "-B", "-c", PROGRAM.format(preamble)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    """Gives "hit" or "miss", and the warnings."""
    printed, warnings = process.communicate(timeout=300)
    assert process.returncode == 0, warnings
    return {"1 0": "hit", "0 1": "miss"}[printed.strip().split(" ", 1)[1]], warnings.splitlines()


def build(m=72):
    """As a new process would."""
    plan_cache.clear()
    graph = new_graph(cudnn)
    matmul_bias_gelu(graph, m=m)
    plan(cudnn, graph)
    return {(1, 0): "hit", (0, 1): "miss"}[plan_cache.statistics()[1:3]], graph


def by_size(folder):
    return sorted(folder.iterdir(), key=lambda file: file.stat().st_size)


@pytest.mark.per_version
def test_a_new_process_finds_the_plan_in_a_private_folder(tmp_path):
    folder = tmp_path / "new" / 'näme "with" $pace'
    assert [finish(start(folder)) for _ in range(2)] == [("miss", []), ("hit", [])]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder.parent, folder, *folder.iterdir())] == [0o700] * 2 + [
        0o600
    ] * 2


def test_a_plan_from_disk_answers_as_a_fresh_one(tmp_path):
    plan_cache.set_directory(tmp_path)
    (_, fresh), (result, loaded) = build(), build()
    assert result == "hit" and plan_cache.statistics()[-2:] == (
        2,
        sum(file.stat().st_size for file in tmp_path.iterdir()),
    )
    for graph in (fresh, loaded):
        graph.build_plan_at_index(1)
    for query in ("get_execution_plan_count", "get_plan_name", "get_workspace_size", "get_behavior_notes", "key"):
        assert getattr(loaded, query)() == getattr(fresh, query)()
    loaded.build_plan_at_index(0)
    again = new_graph(cudnn)
    again.deserialize(loaded.serialize())
    assert again.get_plan_name() == fresh.get_plan_name_at_index(0)


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) * 3 // 4] ^= 1
    file.write_bytes(data)


DAMAGE = {
    "flipped bit": flip,
    "truncated": lambda file: os.truncate(file, file.stat().st_size - 1),
    "empty": lambda file: os.truncate(file, 0),
    "huge key length": lambda file: file.write_bytes(file.read_bytes()[:16] + b"\xff" * 8 + file.read_bytes()[24:]),
    "writable by others": lambda file: file.chmod(0o666),
    "a pipe": lambda file: (file.unlink(), os.mkfifo(file)),
    "a link": lambda file: (file.unlink(), file.symlink_to("nowhere")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_entries_cost_a_rebuild_and_one_warning(tmp_path, capfd, damage):
    plan_cache.set_directory(tmp_path)
    name = build()[1].get_plan_name()
    for file in list(tmp_path.iterdir()):
        DAMAGE[damage](file)
    result, graph = build()
    assert (result, graph.get_plan_name(), plan_cache.statistics().disk_errors) == ("miss", name, 2)
    assert build()[0] == "hit"
    (warning,) = capfd.readouterr().err.splitlines()
    assert str(tmp_path) in warning


def test_an_entry_under_the_hash_of_another_key_is_not_used(tmp_path):
    for name, m in (("one", 72), ("two", 80)):
        plan_cache.set_directory(tmp_path / name)
        build(m)
    shutil.copyfile(by_size(tmp_path / "one")[-1], by_size(tmp_path / "two")[-1])
    assert build(80)[0] == "miss"


@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1777])
def test_a_folder_that_others_can_write_to_is_refused(tmp_path, mode):
    tmp_path.chmod(mode)
    with pytest.raises(RuntimeError, match="others own it or can write to it"):
        plan_cache.set_directory(tmp_path)
    build()
    assert list(tmp_path.iterdir()) == []


def test_its_entries_are_not_read_either(tmp_path):
    finish(start(tmp_path))
    tmp_path.chmod(0o777)
    result, (warning,) = finish(start(tmp_path))
    assert result == "miss" and "chmod go-w" in warning


def test_a_path_that_is_no_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path / "file", tmp_path / "file" / "below"):
        with pytest.raises(RuntimeError, match=r"file.*Not a directory"):
            plan_cache.set_directory(path)


def test_eight_processes_share_a_folder_and_one_is_killed_in_mid_write(tmp_path):
    limit = "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    killed = start(
        tmp_path, limit + "resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))", CUDA_CACHE_DISABLE="1"
    )
    killed.communicate()
    assert killed.returncode == -signal.SIGXFSZ and by_size(tmp_path)[-1].stat().st_size == 20000
    assert [finish(process)[1] for process in [start(tmp_path) for _ in range(8)]] == [[]] * 8
    assert finish(start(tmp_path)) == ("hit", []) and len(by_size(tmp_path)) == 3


def test_a_full_disk_costs_one_warning_and_leaves_no_draft(tmp_path):
    result, (warning,) = finish(
        start(tmp_path, "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", CUDA_CACHE_DISABLE="1")
    )
    assert (result, list(tmp_path.iterdir())) == ("miss", []) and "writing an entry failed" in warning


def test_a_read_only_folder_serves_what_it_has(tmp_path_factory, capfd):
    folder = tmp_path_factory.mktemp("cache")
    plan_cache.set_directory(folder)
    build()
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    # Root may write anywhere, so it becomes another user, who reaches the folder by a descriptor that is open already.
    descriptor, user = os.open(folder, os.O_RDONLY), os.geteuid()
    plan_cache.set_directory(f"/proc/self/fd/{descriptor}")
    os.seteuid(user or 65534)
    try:
        assert [build(m)[0] for m in (72, 80, 80)] == ["hit", "miss", "miss"]
    finally:
        os.seteuid(user)
        os.close(descriptor)
    (warning,) = capfd.readouterr().err.splitlines()
    assert "Permission denied" in warning


@pytest.mark.per_version
def test_the_folder_stays_within_its_size_and_other_files_stay(tmp_path):
    plan_cache.set_directory(tmp_path)
    build(8)
    limit = int(2.5 * plan_cache.statistics().disk_bytes)
    plan_cache.set_directory(tmp_path, limit)
    (tmp_path / "notes.txt").write_bytes(bytes(limit))
    # Up to 16 rows, these get the same engine, and so entries of one size.
    assert [build(m)[0] for m in (16, 8, 12, 8, 16)] == ["miss", "hit", "miss", "hit", "miss"]
    assert limit / 2 < plan_cache.statistics().disk_bytes <= limit
    plan_cache.clear(directory=True)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_a_setting_that_is_no_number_is_named(tmp_path):
    result, (warning,) = finish(start(tmp_path, CUDNN_FRONTEND_CACHE_BYTES="2GB"))
    assert result == "miss" and "CUDNN_FRONTEND_CACHE_BYTES is '2GB'" in warning


@pytest.mark.per_version
def test_a_folder_of_format_version_1_still_opens_and_another_cudnn_rebuilds(tmp_path):
    """An entry that is not read is written anew, as another file."""
    for file in FIXTURE.iterdir():
        shutil.copyfile(file, tmp_path / file.name)
        (tmp_path / file.name).chmod(0o600)
    machine = b"\ncuDNN %d CUDA %d\n" % (cudnn.backend_version(), cuda_of_cudnn())
    own = sum(machine in file.read_bytes() for file in FIXTURE.iterdir())  # The candidates, and perhaps the plan.
    before = {(file.name, file.stat().st_ino) for file in tmp_path.iterdir()}
    assert finish(start(tmp_path)) == ("hit" if own == 2 else "miss", [])
    after = {(file.name, file.stat().st_ino) for file in tmp_path.iterdir()}
    assert before <= after and len(after - before) == 2 - own


def cuda_of_cudnn():
    return ctypes.CDLL("libcudnn.so.9").cudnnGetCudartVersion()
