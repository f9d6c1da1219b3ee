"""Calls on torch tensors run on torch's current stream, unless the handle was given one."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import cudnn
from support.planning import new_graph, plan

pytestmark = pytest.mark.gpu
DIMS = [1, 64, 64]


def product(**options):
    graph = new_graph(cudnn, None, **options)
    graph.matmul(graph.tensor(DIMS, name="a"), graph.tensor(DIMS, name="b")).set_output(True).set_name("y")
    return plan(cudnn, graph)


@pytest.fixture
def buffers():
    made = {name: torch.ones(DIMS, dtype=torch.half, device="cuda") for name in "aby"}
    made["a"].fill_(1)  # The first use of a kernel may wait for the GPU, and so hide a race.
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    return made


@pytest.fixture
def handle():
    yield (made := cudnn.create_handle())
    cudnn.destroy_handle(made)


def fill_late(x, value):
    torch.cuda._sleep(10**8)
    x.fill_(value)


CALLS = {
    "execute": lambda graph, buffers, _: graph.execute(buffers),
    "at an index": lambda graph, buffers, _: graph.execute_plan_at_index(buffers, None, 0),
    "a handle with no stream": lambda graph, buffers, handle: graph.execute(buffers, None, handle),
    "addresses": lambda graph, buffers, _: graph.execute({name: x.data_ptr() for name, x in buffers.items()}),
    "autotune": lambda graph, buffers, _: graph.autotune(buffers),
    "tune": lambda graph, buffers, _: graph.tune(buffers, seconds=1e-3, rounds=1),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_is_ordered_on_the_current_stream(call, buffers, handle):
    graph = product()
    CALLS[call](graph, buffers, handle)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        fill_late(buffers["a"], 2)
        CALLS[call](graph, buffers, handle)
        assert (buffers["y"] == 128).all()
    assert handle.stream == 0


@pytest.mark.parametrize("call", list(CALLS)[:4])
def test_a_call_is_captured(call, buffers, handle):
    graph = product()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        CALLS[call](graph, buffers, handle)
    buffers["a"].fill_(3)
    captured.replay()
    assert (buffers["y"] == 192).all()


def test_a_threads_first_call_may_be_captured(buffers):
    graph, captured = product(), torch.cuda.CUDAGraph()

    def capture():
        with torch.cuda.graph(captured):
            graph.execute(buffers)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(capture).result()
    buffers["a"].fill_(3)
    captured.replay()
    assert (buffers["y"] == 192).all()


@pytest.mark.parametrize("default", [False, True])
def test_a_stream_that_was_set_on_the_handle_is_obeyed(default, buffers, handle):
    own = torch.cuda.default_stream() if default else torch.cuda.Stream()
    cudnn.set_stream(handle, own.cuda_stream)
    graph, other = product(handle=handle), torch.cuda.Stream()
    graph.execute(buffers)
    with torch.cuda.stream(own):
        fill_late(buffers["a"], 2)
    with torch.cuda.stream(other):
        graph.execute(buffers)
    with torch.cuda.stream(own):
        assert (buffers["y"] == 128).all()


def test_arrays_of_two_libraries_on_two_streams(buffers):
    cupy = pytest.importorskip("cupy")
    graph, b, y = product(), cupy.ones(DIMS, "float16"), cupy.ones(DIMS, "float16")
    graph.execute(buffers | {"b": b, "y": y})
    b.fill(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        fill_late(buffers["a"], 2)
        graph.execute(buffers | {"y": y})
        assert (y.get() == 128).all()
        fill_late(buffers["b"], 3)
        graph.execute(buffers | {"a": b, "y": y})
        assert (y.get() == 192).all()


def test_a_larger_shape_needs_no_workspace_of_the_callers():
    version = cudnn.backend_version()
    if version < 91800:
        pytest.skip("overrides need cuDNN 9.18")
    graph = product(is_dynamic_shape_enabled=version < 92100, is_override_shape_enabled=version >= 92100)
    arrays = {name: torch.ones(1, 64 if name == "b" else 512, 64, dtype=torch.half, device="cuda") for name in "aby"}
    uids = [graph.find_tensor(name).uid for name in arrays]
    graph.execute(arrays, None, None, uids, [x.shape for x in arrays.values()], [x.stride() for x in arrays.values()])
    assert (arrays["y"] == 64).all()
