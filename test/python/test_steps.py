"""A launch of several steps works wherever one plan does: blobs, the cache, CUDA graphs, tuning and threads."""

import concurrent.futures
import ctypes
from pathlib import Path

import numpy as np
import pytest

import cudnn
from support import blob_graphs, gpu
from support.attention_case import Case
from support.attention_run import AttentionRun
from support.faulty import FAULTY
from support.planning import new_graph, plan, plan_attention
from support.simulated.blob import fields, steps

pytestmark = pytest.mark.per_version
FIXTURES = Path(__file__).parents[1] / "fixtures"
KERNELS = [
    "padded-tail fp8",
    "head-dim 36",
    "broadcast-dbias 111s",
    "expanded-matrix",
    "scale-sign-backward 0",
    "scale-by-value ragged",
]
CASES = [
    Case(b=3, sq=100, skv=100, padding=True, right=0, alibi=True, stats=True, seed=3),
    Case(b=3, sq=100, skv=100, d=36, seed=3),
    Case(b=3, sq=100, skv=100, page=16, right=0, seed=3),
]


def built(name, profile="h100"):
    graph = new_graph(cudnn, profile, FAULTY[name].io)
    FAULTY[name].describe(graph)
    return plan(cudnn, graph)


def loaded(blob, profile="h100", waived=()):
    graph = new_graph(cudnn, profile)
    graph.waive_cures(waived)
    graph.deserialize(blob)
    return graph


class Replayed(AttentionRun):
    """Its forward pass goes through `around(described)`, which gives the `execute` to use or None."""

    def __init__(self, case, around):
        super().__init__(case)
        self.around = around
        if case.padding:
            self.lengths = {"q": np.resize([100, 60, 7], case.b), "kv": np.resize([90, 0, 33], case.b)}

    def launch(self, described):
        return super().launch(described, self.around(described))


@pytest.mark.parametrize("name", KERNELS)
def test_a_blob_keeps_the_steps(name):
    graph = built(name)
    copy = loaded(bytes(graph.serialize()))
    assert copy.get_cures() == graph.get_cures() != []
    assert copy.get_workspace_size() == graph.get_workspace_size()
    assert bytes(copy.serialize()) == bytes(graph.serialize())


@pytest.mark.parametrize("profile", ["sm80", "sm100", "sm120"])
def test_our_kernels_compile_for_each_architecture(profile):
    graph = plan_attention(cudnn, Case(d=36, right=0, alibi=True), profile).graph
    assert bytes(graph.serialize()).count(b"cudnn_frontend_step") >= 2


def test_a_graph_that_needs_no_cure_has_no_kernel_of_ours():
    graph = plan_attention(cudnn, Case(right=0, stats=True)).graph
    assert graph.get_cures() == [] and b"cudnn_frontend_step" not in bytes(graph.serialize())


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("empty-keys", ["offsets", "", "together<rows>"]),
        ("padded-tail-backward fp8", ["together<rows>", ""]),
    ],
)
def test_the_kernels_of_cures_share_launches(name, kernels):
    found = [step.kernel for step in steps(fields(built(name).serialize()))]
    assert found[: len(kernels)] == kernels


@pytest.mark.parametrize(("profile", "early"), [("sm80", False), ("h100", True)])
def test_a_kernel_starts_early_only_where_it_can_wait(profile, early):
    graph = plan_attention(cudnn, Case(d=36), profile).graph
    assert (b"cudnn_frontend_step_early" in bytes(graph.serialize())) == early


def test_a_scale_by_value_costs_no_kernel_and_no_workspace():
    graph = built("scale-by-value")
    record = fields(graph.serialize())
    assert [x.kernel for x in steps(record)] == [""] and record["scratch_bytes"] == 0
    assert sorted(filter(None, record["slot_roles"])) == [1, 3]


def test_a_cache_hit_has_the_same_steps(empty_cache, tmp_path):
    cudnn.plan_cache.set_directory(tmp_path)
    first = bytes(built("head-dim 36").serialize())
    cudnn.plan_cache.clear()
    again = built("head-dim 36")
    assert cudnn.plan_cache.statistics().disk_hits == 1 and again.get_cures() == ["head-dim"]
    assert again.get_workspace_size() == loaded(first).get_workspace_size()


def test_explain_names_the_cures():
    found = built("padded-tail").explain()
    assert found and "padded-tail" in str(found) and "empty-keys" in str(found)


def saved(name, version=1):
    return (FIXTURES / f"launches_v{version}" / f"{name}.bin").read_bytes()


def is_for_the_fixtures():
    if cudnn.backend_version() == 91900:
        return True
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"built with cuDNN 9\.19\.0"):
        loaded(saved("sliced_matmul"))
    return False


MIGRATED = {
    "alibi_backward": [],
    "padded_unified": ["empty-keys", "padded-tail"],
    "padded_causal": ["empty-keys", "padded-tail"],
    "padded_backward": ["padded-tail-backward"],
    "paged_causal": ["empty-keys", "paged-tail"],
    "sliced_matmul": [],
}
VERSION_2 = {name: MIGRATED[name] for name in ("padded_causal", "paged_causal")} | {
    "expanded_matmul": ["expanded-matrix"]
}


@pytest.mark.parametrize("name", MIGRATED)
def test_a_blob_of_version_1_opens_with_its_cures_and_saves_as_version_2(name):
    if is_for_the_fixtures():
        graph = loaded(saved(name))
        again = bytes(graph.serialize())
        assert again[8] == 2 and graph.get_cures() == loaded(again).get_cures() == MIGRATED[name]


@pytest.mark.parametrize("name", VERSION_2)
def test_a_blob_of_version_2_opens_with_its_steps(name):
    if is_for_the_fixtures():
        graph = loaded(saved(name, 2))
        assert graph.get_cures() == VERSION_2[name] and bytes(graph.serialize()).count(b"cudnn_frontend_step") > 0


@pytest.mark.parametrize("value", [0, -1])
def test_a_blob_with_no_detour_refuses_a_scale_that_would_give_nan(value):
    if is_for_the_fixtures():
        with pytest.raises(ValueError, match=rf"'scale'.* is {value}, .*as a number .*\[scale-by-value\]"):
            loaded(saved("scale_by_value", 2)).execute({1: 4096, 2: np.array([value], np.float32), 3: 2**20}, 4096)


def test_a_saved_plan_that_is_wrong_is_refused_unless_its_cure_is_waived():
    if is_for_the_fixtures():
        with pytest.raises(
            cudnn.cudnnGraphNotSupportedError, match=r"stride of 0 \[expanded-matrix\]\. Build the graph again"
        ):
            loaded(saved("expanded_matmul"))
        waived = loaded(saved("expanded_matmul"), waived=["expanded-matrix"])
        assert loaded(bytes(waived.serialize())).get_plan_name() == waived.get_plan_name()


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "version"), [*((name, 1) for name in MIGRATED), *((name, 2) for name in VERSION_2)])
def test_a_saved_blob_gives_the_right_values(name, version):
    if not is_for_the_fixtures():
        return
    graph, old = plan(cudnn, blob_graphs.describe(new_graph(cudnn, None), name)), loaded(saved(name, version), None)
    graph.get_workspace_size = old.get_workspace_size
    graph.execute = lambda addresses, *rest: old.execute({x.uid: at for x, at in addresses.items()}, *rest)
    lengths = {"seq_len_q": [100, 60], "seq_len_kv": [33, 0]} if name.startswith("pa") else {}
    result = cudnn.verify(graph, {x: np.array(n, np.int32).reshape(2, 1, 1, 1) for x, n in lengths.items()})
    assert result, result


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_blob_from_the_profile_runs_in_a_new_thread(case):
    def around(described):
        graph = loaded(bytes(plan_attention(cudnn, case).graph.serialize()), None)
        return lambda *arguments: concurrent.futures.ThreadPoolExecutor().submit(graph.execute, *arguments).result()

    Replayed(case, around).check()


@pytest.mark.gpu
def test_a_negative_scale_by_value_runs_from_a_blob_and_in_a_capture():
    case = Case(b=3, sq=100, skv=100, ragged="i32", right=0, scale="host", sign=-1, seed=3)

    def around(_):
        graph = loaded(bytes(plan_attention(cudnn, case).graph.serialize()), None)
        return lambda *arguments: replay(captured(graph, *arguments))

    Replayed(case, around).check()


def captured(graph, addresses, workspace):
    stream, handle = gpu.create("cudaStreamCreate"), cudnn.create_handle()
    cudnn.set_stream(handle, stream)
    gpu.call("cudaStreamBeginCapture", stream, 0)
    graph.execute(addresses, workspace, handle)
    return gpu.create("cudaStreamEndCapture", before=[stream])


def replay(cuda_graph):
    gpu.call("cudaGraphLaunch", gpu.create("cudaGraphInstantiate", cuda_graph, 0), 0)


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_capture_holds_every_step(case):
    Replayed(case, lambda described: lambda *arguments: replay(captured(described.graph, *arguments))).check()


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_cuda_graph_is_populated_and_updated_along_the_chain(case):
    def around(described):
        def execute(addresses, workspace):
            cuda_graph, handle, count = gpu.create("cudaGraphCreate", 0), cudnn.create_handle(), ctypes.c_size_t()
            *others, room = (gpu.Buffer(2**22) for _ in range(len(addresses) + 1))
            elsewhere = {uid: other.address for uid, other in zip(addresses, others)}
            described.graph.populate_cuda_graph(handle, elsewhere, room.address, cuda_graph)
            described.graph.update_cuda_graph(handle, addresses, workspace, cuda_graph)
            gpu.call("cudaGraphGetNodes", cuda_graph, 0, ctypes.byref(count))
            assert count.value > 1
            replay(cuda_graph)

        return execute

    Replayed(case, around).check()


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES, ids=str)
def test_tuning_leaves_the_right_results(case):
    Replayed(case, lambda described: lambda addresses, _: described.graph.tune(addresses, seconds=0.5)).check()


@pytest.mark.gpu
@pytest.mark.parametrize("batch", [3, 700])
def test_pages_are_cured_from_a_workspace_in_another_address_range(batch):
    """An omitted workspace comes from cudaMallocAsync. The larger batch has too many pages for the usual pool."""
    case = Case(b=batch, hq=2, hk=2, sq=2, skv=512, page=16, seed=3)
    Replayed(case, lambda described: lambda addresses, _: described.graph.execute(addresses)).check()


@pytest.mark.gpu
def test_a_saved_plan_of_cublaslt_with_a_plain_relu_loads():
    graph, loaded = new_graph(cudnn, None), new_graph(cudnn, None)
    y = graph.relu(graph.matmul(graph.tensor([1, 16, 16], uid=1), graph.tensor([1, 16, 24], uid=2)))
    y.set_output(True).set_uid(3)
    plan(cudnn, graph, compile_kernels=False)
    graph.select_plan(
        [graph.get_engine_and_knobs_at_index(i)[0] for i in range(graph.get_execution_plan_count())].index(0)
    )
    loaded.deserialize(graph.serialize())
    a, b = (np.random.default_rng(0).integers(-2, 3, (16, n)).astype(np.float16) for n in (16, 24))
    np.testing.assert_array_equal(gpu.run(loaded, {1: a, 2: b}, {3: (b.shape, np.float16)})[0], np.maximum(a @ b, 0))


@pytest.mark.gpu
def test_tuning_drops_a_plan_whose_result_differs_from_the_first(empty_cache):
    """With its cure waived, cuBLASLt's engine is a fast plan that is wrong."""
    graph = new_graph(cudnn, None)
    graph.waive_cures(["cublaslt-clips"])
    a, b = graph.tensor([1, 1024, 1024]), graph.tensor([1, 1024, 1024], [1024 * 1024, 1, 1024])
    y = graph.leaky_relu(graph.matmul(a, b), 0.5).set_output(True)
    offered = new_graph(cudnn, None)
    offered.deserialize(repr(graph))
    plan(cudnn, offered, compile_kernels=False)
    choices = [offered.get_engine_and_knobs_at_index(i) for i in range(offered.get_execution_plan_count())]
    graph.build_operation_graph()
    graph.create_execution_plan(next(engine for engine, _ in reversed(choices) if engine != 0), {})
    graph.create_execution_plan(*next(choice for choice in choices if choice[0] == 0))
    x = np.random.default_rng(0).standard_normal((1024, 1024)).astype(np.float16) / 8
    tables = []
    (found,) = gpu.run(
        graph.build_plans() or graph,
        {a: x, b: x},
        {y: (x.shape, np.float16)},
        lambda at, _: tables.append(graph.tune(at)),
    )
    exact = x.astype(np.float64) @ x.astype(np.float64).T
    np.testing.assert_allclose(found, np.maximum(exact, exact / 2), atol=0.02)
    assert "differs by" in str(tables[0]), str(tables[0])
