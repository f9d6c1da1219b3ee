"""Graphs that cuDNN does not run whole: how they are cut, and all that a plan can do."""

import contextlib
import ctypes
import json
from pathlib import Path

import numpy as np
import pytest

import cudnn
from cudnn._verify import session
from cudnn._verify.launch import Launcher
from support import gpu, ordinary, simulated
from support.attention_case import AttentionGraph, Case
from support.generated import generate
from support.graphs import run_python
from support.planning import PROFILES, new_graph, plan, whole

T, SPLIT = cudnn.data_type, cudnn.behavior_note.SPLIT
NotSupported = cudnn.cudnnGraphNotSupportedError
FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "launches_v2" / "split.bin"
LARGE = ("batchnorm-nchw", "batchnorm-nhwc")  # The reference takes seconds for each.


def described(name, profile="h100"):
    graph = new_graph(cudnn, profile, "BFLOAT16")
    (ordinary.ORDINARY | ordinary.HUGE)[name](graph)
    return graph, ordinary.block_weights(graph) if name.startswith("block") else None


def layer(profile="h100", layers=1, **options):
    """Each layer is a norm, which is ours, and a product with its activation, which is cuDNN's."""
    g = new_graph(cudnn, profile, **options)
    x, gain = g.tensor([2, 32, 64], name="x", uid=1), g.tensor([64], name="gain", uid=2)
    w, shift = g.tensor([64, 64], name="w", uid=3), g.tensor([1], data_type=T.FLOAT, is_pass_by_value=True, uid=4)
    for _ in range(layers):
        normed = g.rmsnorm(ordinary.INFERENCE, g.add(x, shift, name="shift"), gain, None, 1e-5, name="norm")[0]
        x = g.relu(g.matmul(normed, w, name="product"), name="act").set_data_type(T.HALF)
    x.set_output(True).set_uid(5)
    return g


@pytest.mark.parametrize("name", ordinary.ORDINARY | ordinary.HUGE)
def test_an_ordinary_graph_builds_and_its_split_plan_is_right(name):
    graph, given = described(name)
    is_split = SPLIT in plan(cudnn, graph).get_behavior_notes()
    assert is_split == graph.get_plan_name().startswith("split")
    if is_split and name in ordinary.ORDINARY and name not in LARGE:
        result = session.verify(graph, given, launcher_type=simulated.Simulator)
        assert result, result


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize("name", ordinary.ORDINARY)
def test_an_ordinary_graph_is_right(name):
    result = cudnn.verify(*described(name, None))
    assert result, result


@pytest.mark.per_version
@pytest.mark.hides_gpu
@pytest.mark.parametrize("profile", PROFILES)
def test_generated_chains_build_on_each_profile(profile):
    for seed in range(100, 106):
        graph = generate(seed + 6 * list(PROFILES).index(profile), profile, "chain")[1]
        assert plan(cudnn, graph).get_plan_name(), seed


def test_a_contraction_keeps_what_cudnn_fuses_and_the_rest_is_one_kernel():
    graph = plan(cudnn, layer())
    found = graph.explain()
    assert [(part.operations, part.plan[:3]) for part in found.parts] == [
        ("pointwise 'shift', rmsnorm 'norm', matmul 'product'", ""),  # It casts the product's operand.
        ("matmul 'product', pointwise 'act'", "eng"),
    ]
    assert "'gain' [64]" in found.reasons[0] and "1. Our kernel for pointwise 'shift'" in str(found)
    assert [part.operations for part in layer().explain().parts] == [part.operations for part in found.parts]
    assert graph.to_dot().count("part 1: our kernel") == 3 and graph.to_dot().count("part 2: eng") == 2
    alone = new_graph(cudnn)
    alone.deserialize(found.parts[1].json)
    assert plan(cudnn, whole(alone)).get_plan_name() == found.parts[1].plan


def test_a_cut_says_what_cudnn_would_not_fuse(graph):
    product = graph.matmul(graph.tensor([64, 64]), graph.tensor([64, 64]))
    graph.add(graph.relu(product), graph.tensor([64, 64], [1, 64], name="turned"), name="sum").set_output(True)
    first = plan(cudnn, graph).explain().parts[0]
    assert "pointwise '1'" in first.operations and first.why.startswith("with pointwise 'sum', 'turned'")


def test_a_prologue_is_fused_too(graph):
    graph.matmul(graph.relu(graph.tensor([64, 64])), graph.tensor([64, 64])).set_output(True)
    assert len(plan(cudnn, graph).explain().parts) == 1


def test_a_graph_that_cudnn_runs_whole_has_no_split_candidate(graph):
    graph.relu(graph.matmul(graph.tensor([1, 64, 64]), graph.tensor([1, 64, 64]))).set_output(True)
    names = [plan(cudnn, graph).get_plan_name_at_index(i) for i in range(plan(cudnn, graph).get_execution_plan_count())]
    assert all(name.startswith("eng") for name in names) and not graph.explain().parts


@pytest.mark.parametrize("step", range(3))
def test_the_filter_bars_a_split_plan_whenever_it_is_set(step):
    graph = layer()
    steps = [graph.build_operation_graph, lambda: graph.create_execution_plans([cudnn.heur_mode.A])]
    with pytest.raises(NotSupported, match=r"'gain' \[64\] to have the rank of X"):
        for take in [*steps[:step], lambda: whole(graph), *steps[step:], graph.check_support]:
            take()


def test_the_other_filters_hold_for_each_part_and_for_the_sum():
    for limit, words in (("deselect_engines", ["eng"]), ("deselect_workspace_greater_than", 64)):
        graph = layer()
        getattr(graph, limit)(words)
        with pytest.raises(NotSupported, match=r"deselected 'eng'|above the limit of 64"):
            plan(cudnn, graph)


@pytest.mark.per_version
@pytest.mark.parametrize("bars_split", [False, True])
def test_check_support_succeeds_only_if_build_plans_will(graph, bars_split):
    hidden = graph.relu(graph.matmul(graph.tensor([1, 64, 64]), graph.tensor([1, 64, 256]))).set_data_type(T.HALF)
    graph.matmul(hidden, graph.tensor([1, 256, 64])).set_output(True)
    plan(cudnn, whole(graph) if bars_split else graph, compile_kernels=False)
    try:
        graph.check_support()
    except NotSupported as error:
        assert bars_split and "COMPILATION_FAILED" in str(error)
    else:
        misses = cudnn.plan_cache.statistics().misses
        graph.build_plans()
        assert cudnn.plan_cache.statistics().misses == misses


@pytest.mark.parametrize("step", ["check_support", "build_plans", "build_plan_at_index"])
def test_a_bad_number_of_threads_is_an_error_and_no_refusal(step, monkeypatch):
    graph = plan(cudnn, layer(), compile_kernels=False)
    monkeypatch.setenv("CUDNN_FRONTEND_BUILD_THREADS", "many")
    with pytest.raises(RuntimeError, match=r"^CUDNN_FRONTEND_BUILD_THREADS is 'many'"):
        getattr(graph, step)(*[0] * step.endswith("index"))


def test_layers_share_their_workspace():
    sizes = [plan(cudnn, layer(layers=count)).get_workspace_size() for count in (2, 300)]
    assert sizes[0] == sizes[1] > 0


def test_a_tensor_that_changes_after_lowering_does_not_change_the_plan():
    graph = layer()
    graph.build_operation_graph()
    graph.find_tensor("w").set_dim([64, 8])
    graph.create_execution_plans([cudnn.heur_mode.A])
    graph.build_plans()
    assert json.loads(graph.explain().parts[1].json)["tensors"][1]["dim"] == [1, 64, 64]


def test_what_only_one_engine_can_do_is_refused_by_name():
    graph = plan(cudnn, layer(is_dynamic_shape_enabled=True))
    for ask in (graph.get_engine_count, lambda: graph.get_engine_and_knobs_at_index(0)):
        with pytest.raises(NotSupported, match=r"takes whole|is split"):
            ask()
    pointers = dict.fromkeys([1, 2, 3, 5], 4096) | {4: np.ones(1, np.float32)}
    with pytest.raises(NotSupported, match="split plan takes no shape overrides"):
        graph.execute(pointers, 4096, None, [1], [[1, 32, 64]], [[2048, 64, 1]])


def test_a_blob_holds_every_part():
    graph, loaded = plan(cudnn, layer()), new_graph(cudnn)
    loaded.deserialize(graph.serialize())
    assert bytes(loaded.serialize()) == bytes(graph.serialize())
    assert (loaded.get_workspace_size(), loaded.key()) == (graph.get_workspace_size(), graph.key())
    assert [part.plan for part in loaded.explain().parts] == [part.plan for part in graph.explain().parts]
    with pytest.raises(NotSupported, match="built for SM90, and this is SM80"):
        new_graph(cudnn, "sm80").deserialize(graph.serialize())


@pytest.mark.per_version
def test_a_saved_split_plan_opens_or_says_which_cudnn_it_is_for(graph):
    if cudnn.backend_version() == 91900:
        graph.deserialize(FIXTURE.read_bytes())
        assert bytes(graph.serialize()) == FIXTURE.read_bytes() and graph._variant_pack_uids() == [1, 2, 3, 4, 5]
    else:
        with pytest.raises(NotSupported, match=r"built with cuDNN 9\.19\.0"):
            graph.deserialize(FIXTURE.read_bytes())


@pytest.mark.hides_gpu
def test_a_new_process_builds_from_the_disk_with_no_compiler(tmp_path):
    program = (
        "import cudnn, test_split as t; g = t.plan(cudnn, t.layer(layers=2));"
        "print(cudnn.plan_cache.statistics().misses)"
    )
    answers = []
    for turn in range(2):
        logging = {"CUDNN_FRONTEND_LOG_INFO": "1", "CUDNN_FRONTEND_LOG_FILE": str(tmp_path / f"{turn}.log")}
        misses = int(run_python("-c", program, CUDNN_FRONTEND_CACHE_DIR=str(tmp_path / "cache"), **logging))
        answers.append((misses > 0, "compiled the kernel" in (tmp_path / f"{turn}.log").read_text()))
    assert answers == [(True, True), (False, False)]


def test_a_bias_that_lines_up_with_the_width_gets_the_dims_it_should_have(graph):
    graph.add(graph.tensor([2, 8, 5, 5]), graph.tensor([8])).set_output(True)
    with pytest.raises(RuntimeError, match=r"give it the dims \[1,8,1,1\]"):
        graph.validate()


def test_a_gradient_with_no_strides_follows_its_input(graph):
    dy, x = graph.tensor([2, 8, 64]), graph.tensor([2, 8, 64])
    dx = graph.rmsnorm_backward(dy, x, graph.tensor([64]), graph.tensor([2, 8, 1], data_type=T.FLOAT), False)[0]
    dx.set_output(True)
    graph.validate()
    assert dx.get_stride() == x.get_stride()


def checked(graph, execute, **options):
    """Verifies the graph, with `execute(addresses, workspace)` in place of its own."""

    class Other(Launcher):
        def execute(self, _, addresses, workspace):
            execute({x.uid: at for x, at in addresses.items()}, workspace)

    result = session.verify(graph, None, launcher_type=Other, **options)
    assert result, result


def replay(cuda_graph):
    gpu.call("cudaGraphLaunch", gpu.create("cudaGraphInstantiate", cuda_graph, 0), 0)


@pytest.mark.gpu
def test_a_blob_from_the_profile_runs():
    loaded = new_graph(cudnn, None)
    loaded.deserialize(FIXTURE.read_bytes() if cudnn.backend_version() == 91900 else plan(cudnn, layer()).serialize())
    checked(plan(cudnn, layer(None)), lambda addresses, _: loaded.execute(addresses))


@pytest.mark.gpu
def test_a_capture_holds_every_part_and_the_copy_of_an_input_that_is_overwritten(gpu_graph):
    x = gpu_graph.tensor([64, 64])
    y = gpu_graph.matmul(x, gpu_graph.transpose(gpu_graph.exp(x), [1, 0])).set_output(True)

    def execute(addresses, workspace):
        stream, handle = gpu.create("cudaStreamCreate"), cudnn.create_handle()
        cudnn.set_stream(handle, stream)
        gpu.call("cudaStreamBeginCapture", stream, 0)
        gpu_graph.execute(addresses, workspace, handle)
        replay(gpu.create("cudaStreamEndCapture", before=[stream]))

    checked(gpu_graph, execute, in_place={y: x})


@pytest.mark.gpu
def test_an_output_may_be_an_operand_of_a_product_that_cudnn_runs_whole(gpu_graph):
    x = gpu_graph.tensor([1, 2048, 1024])
    y = gpu_graph.matmul(x, gpu_graph.tensor([1, 1024, 1024])).set_output(True)
    result = cudnn.verify(gpu_graph, in_place={y: x})
    assert result and gpu_graph.get_plan_name().startswith("eng"), result


@pytest.mark.gpu
def test_a_cuda_graph_is_populated_and_updated_through_the_parts():
    graph = layer(None, 2)
    graph.select_behavior_notes([cudnn.behavior_note.SUPPORTS_CUDA_GRAPH_NATIVE_API])

    def execute(addresses, workspace):
        cuda_graph, handle, count = gpu.create("cudaGraphCreate", 0), cudnn.create_handle(), ctypes.c_size_t()
        *others, room = (gpu.Buffer(2**20) for _ in range(5))
        elsewhere = {uid: other.address for uid, other in zip([1, 2, 3, 5], others)}
        graph.populate_cuda_graph(handle, addresses | elsewhere, room.address, cuda_graph)
        graph.update_cuda_graph(handle, addresses, workspace, cuda_graph)
        gpu.call("cudaGraphGetNodes", cuda_graph, 0, ctypes.byref(count))
        assert count.value == 4
        replay(cuda_graph)

    checked(graph, execute)


@pytest.mark.gpu
def test_tuning_tries_other_cuts_and_a_later_graph_gets_the_winner(empty_cache):
    graph, tables = layer(None), []
    checked(graph, lambda addresses, _: tables.append(graph.tune(addresses, seconds=8)))
    assert "split_all=1" in str(tables[0]) and "split_p0=" in str(tables[0])
    assert plan(cudnn, layer(None)).get_plan_name() == graph.get_plan_name()


@pytest.mark.gpu
def test_a_sum_over_more_than_2_to_the_31_elements_is_exact(gpu_graph):
    rows, width = 2**16 + 3, 2**15
    x = gpu_graph.tensor([rows, width], data_type=T.UINT8)
    y = gpu_graph.reduction(x, cudnn.reduction_mode.ADD, T.INT64).set_dim([1, 1]).set_data_type(T.INT64)
    y.set_output(True)
    ones, total = gpu.Buffer(rows * width), gpu.Buffer(8)
    gpu.call("cudaMemset", ones.address, 1, rows * width)
    gpu.call("cudaMemset", ones.address + rows * width - 5, 3, 5)
    plan(cudnn, gpu_graph).execute({x: ones.address, y: total.address})
    assert total.read(np.int64).tolist() == [rows * width + 10]


@pytest.mark.gpu
@pytest.mark.parametrize("reads_amax_dp", [False, True])
def test_tuning_may_run_the_fp8_backward_pass_in_16_bits(gpu_graph, empty_cache, reads_amax_dp):
    case = Case(b=2, hq=16, hk=16, sq=512, skv=512, d=128, dtype="e4m3", right=0, training=True)
    specs, tables = AttentionGraph(cudnn, gpu_graph, case, backward=True).specs, []
    gpu_graph.find_tensor(specs["amax_dp"].uid).set_output(reads_amax_dp)
    checked(gpu_graph, lambda addresses, _: tables.append(gpu_graph.tune(addresses, seconds=10)))
    widened = [row for row in tables[0] if row.name == "split_all=2"]
    assert len(widened) == (not reads_amax_dp) and all(row.microseconds for row in widened), tables[0]
    result = cudnn.verify(gpu_graph, plans=[tables[0].index(row) for row in widened] or None)
    assert result, result


@pytest.mark.gpu
@pytest.mark.parametrize("name", ordinary.HUGE)
def test_a_graph_of_over_two_billion_elements_is_right(name):
    """Eight rows repeat, so the reference needs only those. They are small integers, whose sums are exact."""
    graph, small = plan(cudnn, described(name, None)[0]), described(name)[0]
    small.find_tensor("x").set_dim([1, 8, 4096]).set_stride([32768, 4096, 1])
    x, (y,), rng = graph.find_tensor("x"), graph.get_outputs(), np.random.default_rng(0)
    if name == "huge-row-sums":
        small.get_outputs()[0].set_dim([1, 8, 1]).set_stride([8, 1, 1])
    arrays = [t for t in small.get_inputs() if not t.is_pass_by_value]
    values = {t.name: rng.integers(-1, 2, t.dim).astype(gpu.DTYPES["bf16"]) for t in arrays}
    (expected,) = cudnn.reference(small, values).values()
    repeats, device = x.dim[1] // 8, Launcher.device

    with contextlib.ExitStack() as owner:

        def allocate(nbytes):
            address = device.allocate(nbytes + 16)
            owner.callback(device.free, address)
            device.fill(address, 0xFF, nbytes)
            return address

        def repeated(array, count):
            address, done, total = allocate(array.nbytes * count), array.nbytes, array.nbytes * count
            device.copy(address, array.ctypes.data, done)
            while done < total:
                device.copy(address + done, address, min(done, total - done))
                done *= 2
            return address

        addresses = {graph.find_tensor(key): repeated(a, repeats if key == "x" else 1) for key, a in values.items()}
        count = 1 if name == "huge-sum" else repeats
        addresses[y] = allocate(expected.nbytes * count)
        graph.execute(addresses, allocate(graph.get_workspace_size()))
        device.synchronize()
        for place in {0, count // 2, max(count - 2, 0), count - 1}:
            found = np.empty_like(expected)
            device.copy(found.ctypes.data, addresses[y] + place * expected.nbytes, expected.nbytes)
            wanted = expected.astype(float) * (repeats // count)
            np.testing.assert_allclose(found.astype(float), wanted, rtol=2**-7 * ("norm" in name), atol=1e-5)


@pytest.mark.per_version
def test_the_result_of_attention_needs_no_type_of_its_own():
    graph = new_graph(cudnn)
    o, _ = graph.sdpa(*(graph.tensor([2, 2, 16, 32]) for _ in range(3)), generate_stats=False)
    graph.relu(o).set_output(True)
    assert len(plan(cudnn, graph).explain().parts) == 2
