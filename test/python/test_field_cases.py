"""Faults that users of cuDNN graph libraries have met, each with its right answer."""

import numpy as np
import pytest

import cudnn
from support import gpu
from support.attention_case import AttentionGraph, Case
from support.attention_run import AttentionRun
from support.graphs import qkv
from support.planning import new_graph, plan, plan_attention

NotSupported = cudnn.cudnnGraphNotSupportedError
TYPE = cudnn.data_type


def test_attention_on_turing_gives_the_architecture_found_and_the_oldest_that_works():
    graph = new_graph(cudnn, None, sm_version=75)
    with pytest.raises(NotSupported, match=r"SM75.*SM80"):
        graph.sdpa(*qkv(graph), generate_stats=False)


def test_the_strides_of_do_are_in_the_key_and_may_be_zero():
    def backward(strides):
        graph = AttentionGraph(cudnn, new_graph(cudnn), Case(training=True), backward=True).graph
        graph.find_tensor("do").set_stride(strides)
        return graph

    assert backward([65536, 16384, 64, 1]).key() != backward([81920, 20480, 80, 1]).key()
    assert plan(cudnn, backward([0, 0, 0, 0]), compile_kernels=False).get_cures() == ["attention-strides"]


@pytest.mark.gpu
@pytest.mark.per_version
def test_do_with_padded_rows_beside_a_packed_o_gives_right_gradients():
    AttentionRun(Case(training=True, do_layout="gaps")).check()


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize(
    "options",
    [
        {"sq": 192, "skv": 192, "bias": "11ss"},
        {"sq": 768, "skv": 768, "bias": "11ss"},
        {"sq": 704, "skv": 704, "right": 0},
    ],
    ids=str,
)
def test_the_neighbours_of_the_nan_at_low_scores(options):
    case = Case(b=1, hq=1, hk=1, training=True, **options)
    noise = np.random.default_rng(0).standard_normal((2, 1, 1, case.sq, case.d))
    AttentionRun(case, q=1 + 0.05 * noise[0], k=-15 + 0.3 * noise[1]).check()


def tiny_sum(profile):
    graph = new_graph(cudnn, profile, "FLOAT")
    a, b = graph.tensor([1, 2, 2], [4, 2, 1]), graph.tensor([1, 2, 1], [2, 1, 1])
    return graph, a, b, graph.add(a, b).set_output(True)


@pytest.mark.gpu
@pytest.mark.per_version
def test_a_tiny_broadcast_sum_is_right_in_every_plan_or_refused():
    graph, a, b, y = tiny_sum(None)
    try:
        plan(cudnn, graph)
    except NotSupported as error:
        assert "no engine" in str(error) or "no plan" in str(error)
        return
    inputs = {a: np.float32([1, 2, 3, 4]), b: np.float32([10, 20])}
    assert y.get_stride() == [4, 2, 1] and gpu.run(graph, inputs, {y: ((4,), np.float32)})[0].tolist() == [
        11,
        12,
        23,
        24,
    ]
    assert cudnn.verify(graph, plans="all")


@pytest.mark.gpu
@pytest.mark.per_version
def test_one_query_over_65536_keys_forward_and_backward():
    AttentionRun(Case(b=1, hq=16, hk=16, sq=1, skv=65536, training=True)).check()


def test_attention_over_an_empty_batch_does_nothing(graph):
    q, k, v = (graph.tensor([0, 10, length, 64]) for length in (3952, 16, 16))
    o = graph.sdpa(q, k, v, generate_stats=False)[0].set_output(True)
    assert plan(cudnn, graph).get_workspace_size() == 0
    graph.execute(dict.fromkeys((q, k, v, o), 0), 0)


def scaled(factor, profile):
    graph = new_graph(cudnn, profile)
    inputs = qkv(graph, d=128)
    return graph, inputs, graph.sdpa(*inputs, generate_stats=False, attn_scale=factor / 128**0.5)[0].set_output(True)


def test_two_scales_have_two_keys():
    assert scaled(1, "h100")[0].key() != scaled(3, "h100")[0].key()


@pytest.mark.gpu
def test_two_scales_give_each_its_own_result():
    values = np.random.default_rng(0).standard_normal((3, 2, 4, 128, 128)).astype(np.float16)
    for factor in (1, 3):
        graph, inputs, _ = scaled(factor, None)
        assert cudnn.verify(graph, dict(zip(inputs, values)))


PACKED = Case(b=4, hq=32, hk=8, d=128, sq=256, skv=256, ragged="i32")


def overridable(case, profile):
    described = AttentionGraph(cudnn, new_graph(cudnn, profile, is_override_shape_enabled=True), case)
    if cudnn.backend_version() >= 92100:
        return plan(cudnn, described.graph) and described
    with pytest.raises(NotSupported, match=r"overriding shapes needs cuDNN 9\.21.*running 9\."):
        described.graph.validate()
    return None


def overrides(case):
    specs = AttentionGraph(cudnn, new_graph(cudnn), case).specs.values()
    return [[getattr(spec, field) for spec in specs] for field in ("uid", "dim", "stride")]


@pytest.mark.per_version
@pytest.mark.parametrize(("built", "asked"), [(1, 64), (64, 1)])
def test_an_override_cannot_move_between_one_query_and_several(built, asked):
    small = {"b": 4, "hq": 32, "hk": 8, "d": 128, "ragged": "i32"}
    if described := overridable(Case(sq=built, **small), "h100"):
        uids, *shapes = overrides(Case(sq=asked, **small))
        with pytest.raises(NotSupported, match=rf"'q'.*\[4,32,{asked},128\].*one query"):
            described.graph.execute(dict.fromkeys(uids, 4096), 4096, None, uids, *shapes)


@pytest.mark.gpu
@pytest.mark.per_version
def test_one_build_of_packed_attention_serves_each_batch_and_length():
    described = overridable(PACKED, None)
    for batch, length in [(3, 100), (6, 300)] if described else []:
        case = Case(b=batch, hq=32, hk=8, d=128, sq=length, skv=length, ragged="i32")
        run, other = AttentionRun(case), plan_attention(cudnn, case, None)
        workspace = gpu.Buffer(2**24)

        def execute(buffers, _, case=case, workspace=workspace):
            described.graph.execute(buffers, workspace.address, None, *overrides(case))

        np.testing.assert_allclose(run.launch(other, execute)["o"], run.launch(other)["o"], atol=2**-6)
