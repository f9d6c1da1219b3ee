"""The plan cache in memory. A graph that it serves must behave as a freshly built one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cudnn
from cudnn import plan_cache
from support import gpu
from support.graphs import matmul_bias_gelu, qkv, run_python
from support.operations import CASES, Case
from support.planning import new_graph, plan

pytestmark = pytest.mark.usefixtures("empty_cache")
NOTE = cudnn.numerical_note


def counts():
    return plan_cache.statistics()[:3]


def convolution(size=16, profile="h100", compile_kernels=True, **options):
    """It has many candidates, most of them quick to build."""
    g = new_graph(cudnn, profile, **options)
    x, w = g.tensor([4, 32, size, 8], [256 * size, 1, 256, 32]), g.tensor([32, 32, 3, 3], [288, 1, 96, 32])
    g.waive_cures(["wgrad-in-16-bits"])  # It bars the only engine that is not deterministic.
    dy = g.tensor_like(x)
    g.conv_wgrad(x, dy, [1, 1], [1, 1], [1, 1]).set_dim(w.get_dim()).set_output(True)
    return plan(cudnn, g, compile_kernels)


def observed(g):
    indices = range(g.get_execution_plan_count())
    listed = [
        (g.get_plan_name_at_index(i), g.get_engine_and_knobs_at_index(i), g.get_behavior_notes_for_plan_at_index(i))
        for i in indices
    ]
    return listed, g.get_plan_name(), g.get_workspace_size(), g.get_engine_count(), g.key(), g.serialize()


@pytest.mark.per_version
def test_a_second_build_is_a_hit_that_answers_every_query_alike():
    first, second = convolution(), convolution()
    assert counts() == (1, 0, 1)
    assert observed(first) == observed(second)
    last = first.get_execution_plan_count() - 1
    second.build_plan_at_index(last)  # From the cached list, which has no configurations.
    plan_cache.clear()
    first.build_plan_at_index(last)
    # These two were built apart, and cuDNN 9.14 leaves addresses of the host in a stored plan.
    assert counts() == (0, 0, 1) and observed(first)[:-1] == observed(second)[:-1]


FILTERS = {
    "deterministic": lambda g: g.deselect_numeric_notes([NOTE.NONDETERMINISTIC]),
    "no tensor cores": lambda g: g.deselect_numeric_notes([NOTE.TENSOR_CORE]),
    "nondeterministic": lambda g: g.select_numeric_notes([NOTE.NONDETERMINISTIC]),
    "engine": lambda g: g.deselect_engines([g.get_plan_name_at_index(0).split("_")[0]]),
}


@pytest.mark.parametrize("name", FILTERS)
def test_filters_choose_among_cached_candidates_as_among_fresh_ones(name):
    def chosen():
        g = FILTERS[name](convolution(compile_kernels=False))
        g.build_plans()
        return g.get_plan_name()

    fresh = chosen()
    plan_cache.clear()
    unfiltered = convolution().get_plan_name()
    assert chosen() == fresh
    assert name == "deterministic" or fresh != unfiltered


def test_the_shared_memory_filter_sees_through_the_cache():
    def refusal():
        g = new_graph(cudnn)
        g.sdpa(*qkv(g), generate_stats=False)[0].set_output(True)
        plan(cudnn, g, compile_kernels=False).deselect_shared_mem_greater_than(1)
        with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="shared memory") as caught:
            g.check_support()
        return str(caught.value)

    assert refusal() == refusal()


def test_what_reaches_cudnn_is_in_the_key():
    for options in (
        {},
        {"size": 24},
        {"io": "BFLOAT16"},
        {"sm_count": 132},
        *([] if gpu.available() else [{"profile": "sm80"}]),
    ):
        before = counts()
        convolution(**options)
        assert counts() == (0, 0, before[2] + 1), options


def scaled(scale, name="x", uid=1, profile="h100", kind=cudnn.scalar_type.RUNTIME_PARAM):
    g = new_graph(cudnn, profile, "FLOAT")
    x = g.tensor([2, 8, 16], name=name, uid=uid)
    y = g.mul(x, g.tensor_scalar(scale, kind)).set_output(True)
    return plan(cudnn, g), x, y


def test_a_hit_has_its_own_names_and_uids():
    scaled(2.0)
    g, _, y = scaled(3.0, "mine")
    assert counts() == (1, 0, 1)
    with pytest.raises(ValueError, match="'mine'"):
        g.execute({y: 4096}, 4096)
    g, _, y = scaled(2.0, uid=9)
    assert counts() == (2, 0, 1)
    with pytest.raises(ValueError, match=r"'x' .* \(uid 9\)"):
        g.execute({y: 4096}, 4096)


@pytest.mark.per_version
def test_a_compiled_in_constant_is_in_the_key():
    if cudnn.backend_version() < 92200:
        pytest.skip("this cuDNN has no compile-time constants")
    for value in (2.0, 3.0, 2.0):
        scaled(value, kind=cudnn.scalar_type.COMPILE_TIME_CONST)
    assert counts() == (1, 0, 2)


def test_the_least_recently_used_graph_goes_first():
    plan_cache.set_capacity(4)
    kept = [convolution(size) for size in (8, 16, 8, 24)]
    assert counts() == (1, 0, 3) and plan_cache.statistics().memory_entries == 4
    convolution(8)
    assert counts() == (2, 0, 3)
    convolution(16)
    assert counts() == (2, 0, 4)
    plan_cache.set_capacity(0)
    assert plan_cache.statistics().memory_entries == 0 and kept[0].serialize() == convolution(8).serialize()
    with pytest.raises(RuntimeError, match="-1"):
        plan_cache.set_capacity(-1)


def test_threads_that_ask_for_one_graph_build_it_once():
    def build(_):
        g = new_graph(cudnn)
        matmul_bias_gelu(g)
        return plan(cudnn, g).get_plan_name()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(build, range(8)))) == 1
    assert counts() == (7, 0, 1)


@pytest.mark.gpu
def test_graphs_that_share_a_plan_keep_their_own_scalars():
    graphs = {scale: scaled(scale, profile=None) for scale in (2.0, 3.0)}
    assert counts() == (1, 0, 1)
    values = np.arange(256, dtype=np.float32)
    for scale, (g, x, y) in graphs.items():
        np.testing.assert_array_equal(gpu.run(g, {x: values}, {y: ((256,), np.float32)})[0], scale * values)


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if case["profile"] == "h100" and case["since"] < 91400]
)
def test_every_operation_is_right_from_memory_and_from_disk(name, tmp_path):
    """The handle of the first build is gone by then."""
    plan_cache.set_directory(tmp_path)
    handle = cudnn.create_handle()
    plan(cudnn, Case(cudnn, name, on_gpu=True, handle=handle).graph)
    cudnn.destroy_handle(handle)
    for expected in ((1, 0), (0, 1)):
        case = Case(cudnn, name, on_gpu=True)
        assert plan(cudnn, case.graph).serialize()
        assert counts()[:2] == expected
        case.run_and_check()
        plan_cache.clear()


RESET = """
import cudnn
from support import gpu, operations, planning
for _ in range(2):
    handle = cudnn.create_handle()
    case = operations.Case(cudnn, "norm-layernorm", on_gpu=True, handle=handle)
    planning.plan(cudnn, case.graph)
    case.run_and_check()
    del case
    cudnn.destroy_handle(handle)
    gpu.call("cudaDeviceReset")
print(cudnn.plan_cache.statistics().misses)
cudnn.plan_cache.clear()
"""


@pytest.mark.gpu
def test_plans_do_not_outlive_a_reset_of_the_cuda_runtime():
    assert run_python("-c", RESET).split() == ["2"]
