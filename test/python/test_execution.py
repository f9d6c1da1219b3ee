"""Running graphs on a GPU: buffers of other libraries, streams, threads, tuning and capture."""

import ctypes
import dataclasses
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

import cudnn
from support import gpu
from support.attention_case import Case
from support.attention_run import AttentionRun
from support.graphs import qkv, run_python
from support.planning import new_graph, plan, plan_attention

pytestmark = [pytest.mark.gpu, pytest.mark.per_version]


class Product:
    """scale * (a @ b) on small integers, so that results are exact. The scale is passed by value."""

    def __init__(self, seed=0, **options):
        self.graph = graph = new_graph(cudnn, None, **options)
        self.a, self.b = graph.tensor([1, 64, 32], name="a"), graph.tensor([1, 32, 48], name="b")
        self.scale = graph.tensor_like(np.ones((1, 1, 1), np.float32), name="scale")
        self.y = graph.mul(graph.matmul(self.a, self.b), self.scale).set_output(True)
        plan(cudnn, graph)
        self.inputs = self.draw(seed)

    def draw(self, seed):
        return {
            x: np.random.default_rng(seed).integers(-3, 4, x.get_dim()).astype(np.float16) for x in (self.a, self.b)
        }

    def check(self, execute, scale=2, inputs=None):
        inputs = inputs or self.inputs
        host = {self.scale: np.full(1, scale, np.float32)}
        outputs = {self.y: ((1, 64, 48), np.float16)}
        (got,) = gpu.run(self.graph, inputs, outputs, lambda buffers, workspace: execute(buffers | host, workspace))
        assert np.array_equal(got, scale * (inputs[self.a].astype(np.float64) @ inputs[self.b]))


@pytest.fixture(scope="module")
def product():
    return Product()


@pytest.fixture
def handle():
    made, stream = cudnn.create_handle(), gpu.create("cudaStreamCreate")
    cudnn.set_stream(made, stream)
    assert cudnn.get_stream(made) == stream
    yield made
    cudnn.destroy_handle(made)
    gpu.call("cudaStreamDestroy", stream)


def test_a_scalar_by_value_is_read_at_each_call(product):
    for scale in (2, -0.5):
        product.check(product.graph.execute, scale)


def test_keys_may_be_uids(product):
    product.check(
        lambda buffers, workspace: product.graph.execute({x.get_uid(): b for x, b in buffers.items()}, workspace)
    )


def test_a_deserialized_plan_runs(product, handle):
    loaded = cudnn.pygraph()
    loaded.deserialize(handle, product.graph.serialize())
    product.check(loaded.execute)


def test_autotune_keeps_the_built_plans_and_they_all_run():
    product = Product()
    for index in (1, 2):
        product.graph.build_plan_at_index(index)
    names = {product.graph.get_plan_name_at_index(index) for index in range(3)}
    product.check(product.graph.autotune)
    assert {product.graph.get_plan_name_at_index(i) for i in range(product.graph.get_execution_plan_count())} == names
    assert product.graph.get_plan_name() == product.graph.get_plan_name_at_index(0)
    for index in range(3):
        product.check(lambda buffers, workspace, i=index: product.graph.execute_plan_at_index(buffers, workspace, i))


def test_work_can_be_captured_and_a_warmup_leaves_the_capture_intact(product, handle):
    stream = cudnn.get_stream(handle)

    def replay(buffers, workspace):
        product.graph.warmup(handle)
        assert cudnn.get_stream(handle) == stream
        gpu.call("cudaStreamBeginCapture", stream, 0)
        product.graph.warmup(handle)
        product.graph.execute(buffers, workspace, handle)
        captured = gpu.create("cudaStreamEndCapture", before=[stream])
        gpu.call("cudaGraphLaunch", gpu.create("cudaGraphInstantiate", captured, ctypes.c_ulonglong(0)), stream)

    product.check(replay)


def test_a_cuda_graph_is_filled_and_then_updated(handle):
    """ALiBi has constants in the workspace, and K is described transposed."""
    case = Case(alibi=True, right=0, implementation="COMPOSITE")
    described = plan_attention(cudnn, case, None)
    graph, cuda_graph = described.graph, gpu.create("cudaGraphCreate", 0)
    runs = [AttentionRun(dataclasses.replace(case, seed=seed)) for seed in (1, 2)]
    expected = [run.launch(described)["o"] for run in runs]
    with pytest.raises(RuntimeError, match="with 0 nodes, is not one that populate_cuda_graph filled"):
        runs[0].launch(described, lambda *call: graph.update_cuda_graph(handle, *call, cuda_graph))

    spacers = []
    for run, write, want in zip(runs, (graph.populate_cuda_graph, graph.update_cuda_graph), expected):

        def replay(buffers, workspace, write=write):
            write(handle, buffers, workspace, cuda_graph)
            gpu.call("cudaGraphLaunch", gpu.create("cudaGraphInstantiate", cuda_graph, ctypes.c_ulonglong(0)), 0)

        spacers.append(gpu.Buffer(2**19))  # So that this launch gets other addresses than the last.
        assert np.array_equal(run.launch(described, replay)["o"], want)
    with pytest.raises(RuntimeError, match="must be empty, but it has 2 nodes"):
        runs[0].launch(described, lambda *call: graph.populate_cuda_graph(handle, *call, cuda_graph))


def test_threads_share_one_graph(product):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: product.check(product.graph.execute, i % 3 + 1, product.draw(i)), range(64)))


@pytest.mark.parametrize("causal", [False, True])
def test_one_buffer_as_q_k_and_v(gpu_graph, causal):
    x = qkv(gpu_graph)[0]
    o = gpu_graph.sdpa(x, x, x, is_inference=True, attn_scale=0.125, use_causal_mask=causal)[0].set_output(True)
    apart = new_graph(cudnn, None)
    inputs = qkv(apart)
    expected = apart.sdpa(*inputs, is_inference=True, attn_scale=0.125, use_causal_mask=causal)[0].set_output(True)
    value = np.random.default_rng(0).standard_normal(x.get_dim()).astype(np.float16)
    result = (value.shape, np.float16)
    got = gpu.run(plan(cudnn, gpu_graph), {x: value}, {o: result})
    assert np.array_equal(got, gpu.run(plan(cudnn, apart), dict.fromkeys(inputs, value), {expected: result}))


LIBRARIES = {
    "torch": "make = lambda x: torch.tensor(x, device='cuda', requires_grad=True)\n"
    "read = lambda x: x.detach().cpu().numpy()",
    "cupy": "make = cupy.asarray; read = cupy.asnumpy",
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_arrays_of_other_libraries(library):
    """In a process of its own, with its own choice of cuDNN, since importing torch loads one."""
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    program = """
        import numpy as np, pytest, cudnn
        a, b = (make(np.random.default_rng(0).integers(-3, 4, (1, 64, 64)).astype(np.float16)) for _ in range(2))
        b, y = b.swapaxes(1, 2), make(np.zeros((1, 64, 64), np.float16))
        graph = cudnn.pygraph(io_data_type=a.dtype, intermediate_data_type=np.float32, compute_data_type=np.float32)
        A, B, S = graph.tensor_like(a), graph.tensor_like(b), graph.tensor_like(np.ones((1, 1, 1), np.float32), "s")
        Y = graph.mul(graph.matmul(A, B), S).set_output(True)
        graph.build([cudnn.heur_mode.A])
        workspace = make(np.zeros(graph.get_workspace_size(), np.float16))
        graph.execute({A: a, B: b, S: np.full(1, 2, np.float32), Y: y}, workspace)
        with pytest.raises(ValueError, match="'s'.*passed by value"):
            graph.execute({A: a, B: b, S: a, Y: y}, workspace)
        print(B.get_stride()[1:], np.array_equal(read(y), 2 * read(a) @ read(b)))
    """
    code = f"import {library}\n{LIBRARIES[library]}\n{textwrap.dedent(program)}"
    assert run_python("-c", code, LD_LIBRARY_PATH=None).strip() == "[1, 64] True"
