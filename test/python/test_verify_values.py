"""cudnn.verify on a GPU: it passes for all that runs there, and fails for one wrong element."""

import dataclasses
import itertools

import ml_dtypes
import numpy as np
import pytest

import cudnn
from cudnn._verify.launch import Launcher
from support import gpu
from support.attention_case import AttentionGraph
from support.attention_case import Case as Attention
from support.attention_features import FEATURES
from support.attention_sampler import ask, sample
from support.graphs import matmul_bias_gelu
from support.operations import CASES, Case
from support.planning import new_graph
from support.small_graphs import GRAPHS, TYPES, output, product

pytestmark = [pytest.mark.gpu, pytest.mark.per_version]
OPERATIONS = [x for x, case in CASES.items() if case["profile"] == "h100" and x != "moe_grouped_matmul_bwd"]
RANDOM_CASES = 60


def passes(graph, **options):
    result = cudnn.verify(graph, **options)
    assert result, result
    assert all(check.compared for check in result.checks), result
    return result


def attention_passes(case):
    for backward in (False, True)[: 1 + case.training]:
        passes(AttentionGraph(cudnn, new_graph(cudnn, None), case, backward).graph, seed=case.seed)


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation(name):
    graph = Case(cudnn, name, on_gpu=True).graph
    if cudnn.backend_version() < CASES[name]["since"] and name.startswith("moe"):  # The others are split.
        with pytest.raises(cudnn.cudnnGraphNotSupportedError):
            cudnn.verify(graph)
    else:
        passes(graph)


@pytest.mark.parametrize("name", GRAPHS)
def test_small_graph(gpu_graph, name):
    GRAPHS[name](gpu_graph)
    passes(gpu_graph)


@pytest.mark.parametrize("name", [name for name, case in FEATURES.items() if not (case.mx or case.block_mask)])
def test_attention_feature(name):
    case = dataclasses.replace(FEATURES[name], seed=1)
    try:
        attention_passes(case)
    except cudnn.cudnnGraphNotSupportedError as error:
        assert not ask(cudnn, case), error


@pytest.mark.parametrize("position", range(RANDOM_CASES))
def test_random_attention(position):
    attention_passes(next(case for case in map(sample, itertools.count(position, RANDOM_CASES)) if ask(cudnn, case)))


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("kind", ["flat", "peaked", "negative", "positive"])
def test_attention_whose_roundings_do_not_average_out(gpu_graph, kind, backward):
    case = Attention(b=1, hq=2, hk=1, sq=384, skv=384, right=None if kind == "flat" else 0, training=True)
    q, k, v = (np.random.default_rng(i).standard_normal((1, heads, 384, 64)) for i, heads in enumerate((2, 1, 1)))
    inputs = {
        "flat": {"q": 0 * q, "v": v + 3},
        "peaked": {"q": 8 * q, "k": 3 * k},
        "negative": {"q": 1 + 0.05 * q, "k": -15 + 0.3 * k},
        "positive": {"q": abs(q), "k": abs(k), "v": abs(v)},
    }[kind]
    AttentionGraph(cudnn, gpu_graph, case, backward)
    passes(gpu_graph, inputs={name: x.astype(ml_dtypes.bfloat16) for name, x in inputs.items()})


def test_a_long_sum_of_positive_products(gpu_graph):
    output(product(gpu_graph, k=4096))
    random = np.random.default_rng(0)
    passes(gpu_graph, inputs={x: abs(random.standard_normal(x.dim)).astype(np.float16) for x in gpu_graph.get_inputs()})


@pytest.mark.parametrize("name", ["norm-layernorm-float", "norm-instancenorm", "batchnorm-running"])
def test_a_norm_of_data_far_from_zero(name):
    case = Case(cudnn, name, on_gpu=True)
    x, values = case.inputs[0]
    passes(case.graph, inputs={x: values + 100})


@pytest.mark.parametrize("role", ["input", "output"])
def test_booleans_are_bits(gpu_graph, role):
    x, y = product(gpu_graph), gpu_graph.tensor([2, 32, 64])
    if role == "input":
        output(gpu_graph.binary_select(x, y, gpu_graph.tensor([2, 32, 64], data_type=TYPES.BOOLEAN)))
    else:
        output(gpu_graph.cmp_gt(x, y), TYPES.BOOLEAN)
    passes(gpu_graph)


def test_a_concatenation_in_place(gpu_graph):
    parts = [gpu_graph.tensor([4, 32, 8, 8], [2048, 1, 256, 32]) for _ in range(2)]
    joined = gpu_graph.concatenate(parts, 1, in_place_index=0).set_dim([4, 64, 8, 8]).set_stride([4096, 1, 512, 64])
    weights, ones = gpu_graph.tensor([32, 64, 3, 3], [576, 1, 192, 64]), [1, 1]
    gpu_graph.conv_fprop(joined.set_output(True), weights, padding=ones, stride=ones, dilation=ones).set_output(True)
    passes(gpu_graph)


@pytest.mark.parametrize("name", ["conv_fprop-2d", "conv_wgrad-2d", "conv_dgrad-2d"])
def test_all_plans(name):
    graph = Case(cudnn, name, on_gpu=True).graph
    graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    selected = graph.get_plan_name()
    assert len({check.plan for check in passes(graph, plans="all").checks}) > 1
    assert graph.get_plan_name() == selected


def test_it_finds_the_plans_that_sum_in_half_precision():
    graph = Case(cudnn, "conv_wgrad-2d", on_gpu=True).graph
    graph.waive_cures(["wgrad-in-16-bits", "wgrad-in-parts"])
    failed = [check.plan_index for check in cudnn.verify(graph, plans="all").checks if not check]
    assert failed
    graph.deselect_numeric_notes([cudnn.numerical_note.REDUCED_PRECISION_REDUCTION])
    for index in failed:
        with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="REDUCED_PRECISION_REDUCTION"):
            graph.build_plan_at_index(index)


def described(name):
    if name in CASES:
        return Case(cudnn, name, on_gpu=True).graph
    feature, _, backward = name.partition("/")
    return AttentionGraph(cudnn, new_graph(cudnn, None), FEATURES[feature], bool(backward)).graph


@pytest.mark.parametrize(
    "name",
    ["conv_bias_relu", "norm-layernorm", "norm_backward-batchnorm", "slice_into_matmul", "ragged", "causal-gqa/back"],
)
def test_one_element_that_is_a_tenth_off_fails(name, monkeypatch):
    graph, run, planted = described(name), Launcher.run, {}

    def faulty(self, index):
        outcome = run(self, index)
        for tensor, values in outcome.outputs.items():
            sizes = np.abs(np.nan_to_num(values)).ravel()
            typical = np.argsort(sizes)[-np.count_nonzero(sizes) // 4]
            planted[tensor.handle] = tuple(map(int, np.unravel_index(typical, values.shape)))
            values[planted[tensor.handle]] *= 1.1
        return outcome

    monkeypatch.setattr(Launcher, "run", faulty)
    result = cudnn.verify(graph)
    assert not result
    assert {check.output: (check.wrong, check.index) for check in result.checks} == {
        tensor: (1, index) for tensor, index in planted.items()
    }


@pytest.mark.parametrize(("offset", "wrong", "faults"), [(2 * 57, 1, 0), (2 * 2 * 72 * 56, 0, 1)])
def test_a_stray_write_on_the_gpu_fails(gpu_graph, monkeypatch, offset, wrong, faults):
    y, execute = matmul_bias_gelu(gpu_graph).y, gpu_graph.execute

    def faulty(addresses, *rest):
        execute(addresses, *rest)
        gpu.call("cudaDeviceSynchronize")
        gpu.call("cudaMemset", addresses[y] + offset, 0x5A, 2)

    monkeypatch.setattr(gpu_graph, "execute", faulty)
    result = cudnn.verify(gpu_graph)
    assert (bool(result), result.checks[0].wrong, len(result.faults)) == (False, wrong, faults)
    assert not wrong or (result.checks[0].index, result.checks[0].value) == ((0, 1, 1), 203.25)


def test_given_inputs_and_a_handle_on_another_stream():
    case, handle = Case(cudnn, "conv_bias_relu", on_gpu=True), cudnn.create_handle()
    cudnn.set_stream(handle, gpu.create("cudaStreamCreateWithFlags", 1))
    (check,) = passes(case.graph, inputs=dict(case.inputs), handle=handle, plans=0).checks
    assert check.expected == pytest.approx(case.outputs[0][1][check.index])
    cudnn.destroy_handle(handle)
