"""The plan cache keeps what cuDNN refuses for the graph's sake, and nothing that is due to the installation."""

import json

import pytest

import cudnn
from cudnn import plan_cache
from support.graphs import run_python
from support.installations import linked_cudnn, without
from support.planning import new_graph, plan, whole

pytestmark = [pytest.mark.usefixtures("empty_cache"), pytest.mark.hides_gpu]
PROGRAM = """
import json, sys, cudnn, test_plan_cache_refusals as graphs
answer = graphs.answer(getattr(graphs, sys.argv[1]))
loaded = open("/proc/self/maps").read()
print(json.dumps([answer, cudnn.plan_cache.statistics().misses, "libnvrtc" in loaded]))
"""


def three_products(g, name):
    x = g.tensor([1, 64, 64], name=name)
    for _ in range(3):
        x = g.matmul(x, g.tensor([1, 64, 64]))
    return x


def does_not_compile(g, name):
    hidden = g.relu(g.matmul(g.tensor([1, 64, 64], name=name), g.tensor([1, 64, 256])))
    return g.matmul(hidden.set_data_type(cudnn.data_type.HALF), g.tensor([1, 256, 64]))


def barred(g, name):
    return g.relu(g.tensor([8, 8], name=name))


def fusion(g, name):
    return g.relu(g.matmul(g.tensor([1, 64, 64], name=name), g.tensor([1, 64, 64])))


def convolution(g, name):
    x, w = g.tensor([2, 8, 9, 9], [648, 1, 72, 8], name=name), g.tensor([8, 8, 3, 3], [72, 1, 24, 8])
    return g.conv_fprop(x, w, [1, 1], [1, 1], [1, 1])


def answer(make, name="x"):
    """The number of candidates, or the refusal."""
    graph = whole(new_graph(cudnn))
    make(graph, name).set_output(True)
    try:
        return plan(cudnn, graph).get_execution_plan_count()
    except cudnn.cudnnGraphNotSupportedError as error:
        return str(error)


def in_new_process(make, folder, **variables):
    return json.loads(run_python("-c", PROGRAM, make.__name__, CUDNN_FRONTEND_CACHE_DIR=str(folder), **variables))


def kept_refusals(folder):
    return [file for file in folder.iterdir() if file.read_bytes()[32:].startswith(b"refusal ")]


@pytest.mark.per_version
@pytest.mark.parametrize("make", [three_products] + [does_not_compile] * (cudnn.backend_version() >= 91900))
def test_a_refusal_is_repeated_with_no_compiler(tmp_path, make):
    plan_cache.set_directory(tmp_path)
    fresh, misses = answer(make), plan_cache.statistics().misses
    assert isinstance(fresh, str) and kept_refusals(tmp_path)
    assert in_new_process(make, tmp_path) == [fresh, 0, False]
    for file in list(tmp_path.iterdir()):
        file.unlink()
    assert answer(make) == fresh  # From memory: had cuDNN been asked, its answer would have been written.
    assert (plan_cache.statistics().misses, list(tmp_path.iterdir())) == (misses, [])


def test_a_kept_refusal_names_the_tensors_of_the_graph_that_asks(tmp_path):
    expected = answer(barred, "second")
    if not isinstance(expected, str):
        pytest.skip("this cuDNN has an engine for a matrix")
    assert "'second'" in expected
    plan_cache.clear()
    plan_cache.set_directory(tmp_path)
    assert "'secret'" in answer(barred, "secret")
    files = {file: file.stat().st_ino for file in kept_refusals(tmp_path)}
    assert files and not any(b"secret" in file.read_bytes() for file in files)
    assert answer(barred, "second") == expected
    plan_cache.clear()
    assert answer(barred, "second") == expected
    assert files == {file: file.stat().st_ino for file in kept_refusals(tmp_path)}


@pytest.mark.parametrize(
    ("make", "library"),
    [
        (fusion, "nvrtc"),
        (fusion, "nvrtc-builtins"),
        (fusion, "cuda"),
        (convolution, "nvrtc"),
        (convolution, "cudnn_heuristic"),
    ],
)
def test_what_a_broken_installation_answers_does_not_outlive_its_repair(tmp_path, make, library):
    libraries, folder = tmp_path / "libraries", tmp_path / "cache"
    libraries.mkdir()
    linked_cudnn(libraries)
    for minor in ("12.8", "12.9", "13.0", "13.1", "13.2"):
        (libraries / f"lib{library}.so.{minor}").touch()
    broken = in_new_process(make, folder, **without(libraries, library))[0]
    sound = answer(make)
    if broken == sound:
        pytest.skip(f"this cuDNN does not miss lib{library}")
    plan_cache.clear()
    plan_cache.set_directory(folder)
    assert isinstance(sound, int) and answer(make) == sound
