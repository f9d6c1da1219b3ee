"""The stream that DLPack producers are told, and how long their capsules and a CUDA graph's plans are held."""

import ctypes
import gc
import textwrap
import weakref
from importlib.util import find_spec

import numpy as np
import pytest

import cudnn
from support import gpu
from support.arrays import Producer, Temporary
from support.attention_case import Case
from support.attention_run import AttentionRun
from support.graphs import run_python
from support.planning import new_graph, plan, plan_attention

DIMS = [1, 64, 64]
LEGACY = 1  # DLPack's number for the default stream.


def sum_of(profile, **options):
    """y = x + a + b, where a and b are passed by value."""
    graph = new_graph(cudnn, profile, **options)
    a, b = (graph.tensor_like(np.ones((1, 1, 1), np.float32), name) for name in "ab")
    graph.add(graph.add(graph.tensor(DIMS, name="x"), a), b).set_output(True).set_name("y")
    return plan(cudnn, graph)


@pytest.fixture(scope="module")
def planned():
    return sum_of("h100")


def attempt(graph, **buffers):
    with pytest.raises(RuntimeError, match="needs a GPU"):
        graph.execute({"a": np.ones(1, np.float32), "b": np.ones(1, np.float32)} | buffers, 4096)


@pytest.mark.hides_gpu
def test_every_producer_is_told_the_one_stream_of_the_launch(planned):
    for named, chosen in {(None, None): LEGACY, (None, 640): 640, (LEGACY, 640): 640, (320, 640): 320}.items():
        x, y = (Producer(DIMS, stream=stream) for stream in named)
        attempt(planned, x=x, y=y)
        assert x.told == y.told == [chosen], named


@pytest.mark.hides_gpu
def test_a_producer_that_fails_to_order_is_not_asked_again_with_no_stream(planned):
    class Failing(Producer):
        def __dlpack__(self, stream=None, **_):
            if stream:
                raise BufferError("cannot wait")
            return super().__dlpack__()

    class Old(Producer):
        def __dlpack__(self):
            return super().__dlpack__()

    with pytest.raises(BufferError, match="cannot wait"):
        attempt(planned, x=Failing(DIMS), y=4096)
    attempt(planned, x=Old(DIMS), y=4096)


@pytest.mark.hides_gpu
def test_a_capsule_is_held_for_the_call_and_no_longer(planned):
    made, alive = [], []

    def make():
        alive.append([x() is not None for x in made])
        made.append(weakref.ref(array := np.ones(1, np.float32)))
        return array

    attempt(planned, a=Temporary(make), b=Temporary(make), x=4096, y=8192)
    assert alive[-1] == [False, True, False]  # Each producer makes one array for its device, and exports the next.
    assert not any(x() is not None for x in made)


@pytest.mark.gpu
def test_scalars_that_only_their_capsules_own():
    graph = sum_of(None)
    scalars = {name: Temporary(lambda x=x: np.full(1, x, np.float32)) for name, x in (("a", 1), ("b", 10))}
    inputs, outputs = {"x": np.zeros(DIMS, np.float16)}, {"y": (DIMS, np.float16)}
    (y,) = gpu.run(graph, inputs, outputs, lambda buffers, workspace: graph.execute(buffers | scalars, workspace))
    assert (y == 11).all()


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["capture", "populate"])
def test_a_cuda_graph_outlives_the_graph_that_it_runs(way, empty_cache):
    """ALiBi has constants, which each replay reads from the plan's host memory."""
    case = Case(alibi=True, right=0, implementation="COMPOSITE")
    described, run = plan_attention(cudnn, case, None), AttentionRun(case)
    expected = run.launch(described)["o"]
    handle, stream = cudnn.create_handle(), gpu.create("cudaStreamCreate")
    cudnn.set_stream(handle, stream)
    cudnn.plan_cache.clear()

    def replay(buffers, workspace):
        graph = plan_attention(cudnn, case, None).graph
        if way == "capture":
            gpu.call("cudaStreamBeginCapture", stream, 0)
            graph.execute(buffers, workspace, handle)
            recorded = gpu.create("cudaStreamEndCapture", before=[stream])
        else:
            graph.populate_cuda_graph(handle, buffers, workspace, recorded := gpu.create("cudaGraphCreate", 0))
        instance = gpu.create("cudaGraphInstantiate", recorded, ctypes.c_ulonglong(0))
        gpu.call("cudaGraphDestroy", recorded)
        del graph
        gc.collect()
        cudnn.plan_cache.clear()
        sum_of(None)
        gpu.call("cudaGraphLaunch", instance, stream)

    assert np.array_equal(run.launch(described, replay)["o"], expected)
    cudnn.destroy_handle(handle)


@pytest.mark.gpu
@pytest.mark.parametrize("expected", [False, True])
def test_building_for_replay_loads_the_kernels(expected):
    program = f"import cudnn, test_streams; test_streams.sum_of(None, is_cuda_graph_replay_expected={expected})"
    log = run_python("-c", program, CUDNN_FRONTEND_LOG_INFO="1", CUDNN_FRONTEND_LOG_FILE="stdout")
    assert ("warmup of graph" in log) == expected


DOUBLE = """
    import numpy as np, cudnn
    from support.arrays import Temporary
    graph = cudnn.pygraph(io_data_type=np.float32)
    X = graph.tensor([1, 2048, 2048])
    Y = graph.add(X, X).set_output(True)
    graph.build([cudnn.heur_mode.A])
"""
LIBRARIES = {
    "cupy": """
        spin = cupy.RawKernel('extern "C" __global__ void f() { for (auto t = clock64(); clock64() - t < 1e8;); }', "f")
        x, y = (cupy.zeros(X.dim, np.float32) for _ in range(2))
        graph.execute({X: x, Y: y})
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            for value, run in enumerate([graph.execute, graph.execute, graph.execute_plan_at_index, graph.autotune], 1):
                spin((1,), (1,), ())
                x.fill(value)
                run({X: x, Y: y})
                assert run == graph.autotune or value == 1 or not stream.done, "the host waited"
                assert (y.get() == 2 * value).all(), run
            stream.begin_capture()
            graph.execute({X: x, Y: y})
            captured = stream.end_capture()
            x.fill(7)
            captured.launch()
            assert (y.get() == 14).all()
            spin((1,), (1,), ())
            graph.execute({X: Temporary(lambda: cupy.full(X.dim, 5, np.float32)), Y: y})
            assert (y.get() == 10).all()
    """,
    "jax": """
        import jax.numpy as jnp
        slow = jax.jit(lambda a, value: jnp.minimum(a @ a, value)[None, :2048, :2048])
        ones = jnp.ones((8192, 8192))
        for value in range(1, 16):
            y = jnp.zeros(X.dim, np.float32)
            graph.execute({X: slow(ones, float(value)), Y: y})
            assert (np.asarray(y) == 2 * value).all(), value
    """,
}


@pytest.mark.gpu
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_launch_is_ordered_with_its_arrays_library_on_both_sides(library):
    """In a process of its own, since these libraries load a cuDNN."""
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    program = f"import {library}\n{textwrap.dedent(DOUBLE)}{textwrap.dedent(LIBRARIES[library])}print('right')"
    assert run_python("-c", program, LD_LIBRARY_PATH=None, XLA_PYTHON_CLIENT_PREALLOCATE="false").strip() == "right"
