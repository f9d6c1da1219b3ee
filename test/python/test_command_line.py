"""`python -m cudnn`: the commands for saved graphs and the cache."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import cudnn
from support.graphs import child_environment, qkv
from support.installations import command, without
from support.planning import new_graph, usable_version

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def saved(tmp_path):
    graph = new_graph(cudnn, None)
    graph.relu(graph.add(graph.tensor([1, 64, 64]), graph.tensor([1, 64, 64]))).set_output(True)
    (tmp_path / "sum.json").write_text(repr(graph))
    return tmp_path / "sum.json"


@pytest.fixture
def dumped(tmp_path, monkeypatch):
    """Attention that was refused on an SM80, and that an H100 takes."""
    monkeypatch.setenv("CUDNN_FRONTEND_DUMP_DIR", str(tmp_path))
    graph = new_graph(cudnn, "sm80", io="FP8_E4M3", name="\x1b[31mred")
    scales = [graph.tensor([1, 1, 1, 1], data_type=cudnn.data_type.FLOAT) for _ in range(6)]
    with pytest.raises(cudnn.cudnnGraphNotSupportedError):
        graph.sdpa_fp8(*qkv(graph, d=128), *scales, generate_stats=False, name="\x1b[31mred")
    return next(tmp_path.glob("*.graph.json"))


def test_build_writes_the_blob_and_fills_the_cache(saved, tmp_path, graph):
    blob, folder = tmp_path / "plan.bin", tmp_path / "cache"
    first = command("build", saved, "--device", "h100", "-o", blob, "--cache", folder, "--json")
    assert (first.returncode, first.facts["from_cache"]) == (0, False)
    graph.deserialize(blob.read_bytes())
    assert graph.get_plan_name() == first.facts["plan"]

    profile = Path(cudnn.__file__).with_name("devices") / "h100.json"
    again = command("build", "-", "--device", profile, input=saved.read_text(), CUDNN_FRONTEND_CACHE_DIR=str(folder))
    assert again.returncode == 0 and "already had it" in again.stdout

    files = list(folder.iterdir())
    expected = {"folder": str(folder), "entries": len(files), "bytes": sum(x.stat().st_size for x in files)}
    assert command("cache", folder, "--json").facts == expected
    (folder / "notes.txt").touch()
    assert f"{len(files)} removed" in command("cache", "--clear", CUDNN_FRONTEND_CACHE_DIR=str(folder)).stdout
    assert os.listdir(folder) == ["notes.txt"]


def test_a_graph_that_a_windows_shell_saved_is_read(saved):
    expected = command("draw", saved)
    saved.write_bytes(saved.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert expected.returncode == 0 and command("draw", saved).stdout == expected.stdout


def test_a_cache_that_cannot_keep_the_plan_is_an_error(saved, tmp_path):
    done = command("build", saved, "--device", "h100", "--cache", tmp_path / "tiny", CUDNN_FRONTEND_CACHE_BYTES="10")
    assert done.returncode == 2 and "could not keep it" in done.stderr


@pytest.mark.gpu
def test_build_for_this_gpu_fills_the_cache_that_a_program_uses(saved, tmp_path, gpu_graph, empty_cache):
    done = command("build", saved, "--cache", tmp_path / "cache", "--json")
    assert (done.returncode, done.facts["device"]) == (0, "local")
    cudnn.plan_cache.set_directory(tmp_path / "cache")
    gpu_graph.deserialize(saved.read_text())
    gpu_graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    assert cudnn.plan_cache.statistics()[1:3] == (1, 0)


def test_a_dump_replays_on_its_own_device_with_its_error(dumped):
    before = {x: x.stat().st_mtime_ns for x in dumped.parent.iterdir()}
    done = command("explain", dumped, "--json")
    assert (done.returncode, done.facts["supported"]) == (1, False)
    assert done.facts["device"] == str(dumped).replace(".graph.", ".device.")
    assert "SM90" in " ".join(done.facts["reasons"]) and "SM90" in done.facts["saved_error"]
    built = command("build", dumped)
    assert built.returncode == 1 and "Not built: sdpa_fp8 '\\x1b[31mred'" in built.stdout and "\x1b" not in built.stdout
    assert before == {x: x.stat().st_mtime_ns for x in dumped.parent.iterdir()}


def test_a_chosen_device_replaces_the_saved_one(dumped):
    done = command("explain", dumped, "--device", "h100")
    assert done.returncode == 0 and "Device: h100" in done.stdout and "Plan filters" in done.stdout


def test_only_svg_needs_graphviz(saved, tmp_path):
    assert command("draw", saved, PATH=str(tmp_path)).stdout.startswith("digraph")
    done = command("draw", saved, "-o", tmp_path / "x.svg", PATH=str(tmp_path))
    assert done.returncode == 3 and "needs Graphviz" in done.stderr and not (tmp_path / "x.svg").exists()


@pytest.mark.graphviz
def test_draw(saved, dumped, tmp_path):
    graph = cudnn.pygraph()
    graph.deserialize(saved.read_text())
    assert command("draw", saved).stdout == graph.to_dot()
    done = command("draw", dumped, "--expand", "--device", "h100", "-o", tmp_path / "x.svg", "--json")
    assert done.facts == {"format": "svg", "output": str(tmp_path / "x.svg")}
    label = "matmul" if usable_version(cudnn) < 92500 else "unified attention"
    assert label in ElementTree.parse(tmp_path / "x.svg").getroot().itertext()


MISTAKES = {
    "No such file": ["explain", "absent.json"],
    "Is a directory": ["draw", "."],
    "is a plan blob": ["build", FIXTURES / "matmul_plan_v1.bin"],
    "json_version": ["draw", Path(cudnn.__file__).with_name("devices") / "h100.json"],
    "standard input: ": ["draw", "-"],
    "h100, sm100": ["build", "sum.json", "--device", "h1000"],
    "no device profile": ["build", "sum.json", "--device", "sum.json"],
    "cannot write": ["draw", "sum.json", "-o", "absent/x.dot"],
    "cannot draw a .png": ["draw", "sum.json", "-o", "x.png"],
    "is the graph itself": ["build", "sum.json", "-o", "./sum.json"],
    "plan cache 'sum.json'": ["build", "sum.json", "--device", "h100", "--cache", "sum.json"],
    "is no folder": ["cache", "absent"],
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_gets_a_message_and_changes_no_file(saved, monkeypatch, words):
    monkeypatch.chdir(saved.parent)
    before = saved.read_text()
    done = command(*MISTAKES[words], "--json")
    assert done.returncode == 2 and words in done.facts["error"] and words in done.stderr
    assert os.listdir() == [saved.name] and saved.read_text() == before


def test_with_no_gpu_a_device_must_be_named(saved):
    done = command("build", saved, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 3 and "--device h100" in done.stderr


def test_a_broken_installation_is_not_an_unsupported_graph(dumped, tmp_path):
    done = command("explain", dumped, "--device", "h100", **without(tmp_path, "cuda"))
    assert done.returncode == 3 and "cudnn doctor" in done.stdout + done.stderr


def test_a_closed_pipe_is_no_error_to_report(saved):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "cudnn", "draw", saved]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, env=child_environment())
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_help():
    done = command("--help")
    assert done.returncode == 0
    assert all(word in done.stdout for word in ("doctor", "explain", "draw", "build", "cache", "exit codes"))
