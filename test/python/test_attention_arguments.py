"""What attention refuses, and how its Python arguments are read."""

import gc
import json
import weakref

import pytest

import cudnn
from support.attention_case import Case
from support.graphs import qkv
from support.planning import new_graph, plan, plan_attention, usable_version

TYPES = cudnn.data_type
NotSupported = cudnn.cudnnGraphNotSupportedError


def node_of(graph):
    return json.loads(repr(graph))["nodes"][0]


def side(graph, dim, data_type, name="side"):
    return graph.tensor(dim, data_type=data_type, name=name)


def philox(graph, probability):
    return (probability, side(graph, [1] * 4, TYPES.INT64), side(graph, [1] * 4, TYPES.INT64))


def lengths(graph, batch=2, data_type=TYPES.INT32):
    return {"use_padding_mask": True} | {f"seq_len_{x}": side(graph, [batch, 1, 1, 1], data_type) for x in ("q", "kv")}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (lambda g: {"use_padding_mask": True}, ValueError, "set_seq_len_q and set_seq_len_kv"),
        (lambda g: lengths(g) | {"use_padding_mask": False}, ValueError, "set_padding_mask"),
        (lambda g: lengths(g, batch=1), RuntimeError, r"SEQ_LEN_Q 'side' \[1,1,1,1\] must have dims \[2,1,1,1\]"),
        (lambda g: lengths(g, data_type=TYPES.FLOAT), RuntimeError, "SEQ_LEN_Q.*is FLOAT.*INT32"),
        (lambda g: {"dropout": philox(g, -0.5)}, RuntimeError, "dropout probability is -0.5"),
        (lambda g: {"dropout": philox(g, float("nan"))}, RuntimeError, "dropout probability is nan"),
        (lambda g: {"dropout": philox(g, 1.0)}, ValueError, "dropout probability is 1"),
        (lambda g: {"dropout": (0.1, None, None)}, ValueError, "Seed is null"),
        (lambda g: {"bias": side(g, [2, 4, 128, 128], TYPES.BOOLEAN)}, NotSupported, "added to the scores"),
        (lambda g: {"bias": side(g, [2, 3, 128, 128], TYPES.HALF)}, RuntimeError, r"Bias 'side'.*\[2,4,128,128\]"),
        (lambda g: {"sink_token": side(g, [1, 4, 1, 1], TYPES.HALF)}, RuntimeError, "SINK_TOKEN.*must be FLOAT"),
        (lambda g: {"sliding_window_length": 0}, RuntimeError, "left bound .* is 0"),
        (lambda g: {"diagonal_band_right_bound": -1}, RuntimeError, "right bound is -1"),
        (lambda g: {"attn_scale": float("inf")}, RuntimeError, "attn_scale is inf"),
        (
            lambda g: {"score_mod": lambda graph, x: side(g, [2, 4, 128, 128], TYPES.FLOAT)},
            RuntimeError,
            "score_mod must",
        ),
    ],
)
def test_a_faulty_option_is_named_by_validate(graph, options, error, message):
    graph.sdpa(*qkv(graph), generate_stats=False, name="layer3", **options(graph))[0].set_output(True)
    with pytest.raises(error, match=f"^sdpa 'layer3': .*{message}"):
        graph.validate()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda q, k, v, o, s: k.set_dim([2, 4, 128, 32]), RuntimeError, "K has head dim 32 but Q has 64"),
        (lambda q, k, v, o, s: k.set_dim([2, 3, 128, 64]), NotSupported, "Q has 4 heads.* the 3 of K"),
        (lambda q, k, v, o, s: v.set_dim([2, 4, 100, 64]), RuntimeError, "V has sequence length 100 but K has 128"),
        (lambda q, k, v, o, s: v.set_dim([1, 4, 128, 64]), RuntimeError, "V has batch size 1 but Q has 2"),
        (lambda q, k, v, o, s: q.set_dim([8, 128, 64]).set_stride([8192, 64, 1]), ValueError, "Q 'q'.*rank 4"),
        (lambda q, k, v, o, s: q.set_data_type(TYPES.FLOAT), NotSupported, "'q'.*is FLOAT.*HALF or BFLOAT16"),
        (lambda q, k, v, o, s: v.set_data_type(TYPES.BFLOAT16), NotSupported, "'v'.*is BFLOAT16 but Q is HALF"),
        (lambda q, k, v, o, s: s.set_data_type(TYPES.HALF), RuntimeError, "Stats.*must be FLOAT"),
        (lambda q, k, v, o, s: o.set_dim([2, 4, 128, 32]), RuntimeError, r"O .*must have dims \[2,4,128,64\]"),
        (lambda q, k, v, o, s: o.set_stride([0, 8192, 64, 1]), RuntimeError, "O .*overlap"),
    ],
)
def test_a_faulty_tensor_is_named_by_validate(graph, change, error, message):
    inputs = qkv(graph)
    change(*inputs, *(result.set_output(True) for result in graph.sdpa(*inputs, generate_stats=True)))
    with pytest.raises(error, match=message):
        graph.validate()


def test_a_backward_pass_that_cudnn_gets_wrong_is_refused():
    with pytest.raises(NotSupported, match="dBias is taken after score_mod_bprop"):
        plan_attention(cudnn, Case(bias="bhss", dbias=True, softcap=True), backward=True, compile_kernels=False)


@pytest.mark.per_version
def test_strided_stats_are_copied_where_the_backward_pass_ignores_the_strides():
    case = Case(ragged_stats=True, training=True)
    forward, backward = (plan_attention(cudnn, case, backward=x, compile_kernels=False).graph for x in (False, True))
    assert forward.get_cures() == []
    assert ("strided-stats" in backward.get_cures()) == (cudnn.backend_version() < 92600)


@pytest.mark.per_version
def test_no_implementation_raises_at_the_call_and_leaves_the_graph_usable():
    with pytest.raises(
        NotSupported, match=r"sdpa 'layer'.*SM90.*UNIFIED: .*dropout mask.*COMPOSITE: .*cu_seq_len"
    ) as caught:
        plan_attention(cudnn, Case(dropout="mask", ragged="i32", cu_seq=True))
    assert not isinstance(caught.value, RuntimeError)

    turing = cudnn.pygraph(io_data_type=TYPES.HALF, sm_version=75)
    with pytest.raises(NotSupported, match=r"SM75.*SM80"):
        turing.sdpa(*qkv(turing), is_inference=True)
    assert json.loads(repr(turing))["nodes"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one of generate_stats and is_inference"),
        ({"generate_stats": True, "is_inference": False}, "exactly one"),
        ({"is_inference": True, "use_causal_mask": True, "use_causal_mask_bottom_right": True}, "not both"),
        ({"is_inference": True, "use_causal_mask": True, "diagonal_band_right_bound": 3}, "right bound 3"),
        ({"is_inference": True, "sliding_window_length": 8, "diagonal_band_left_bound": 9}, "sliding window 8"),
        ({"is_inference": True, "dropout": (0.1,)}, r"dropout must be \(probability, seed, offset\)"),
    ],
)
def test_contradictory_arguments_raise_at_the_call(graph, options, message):
    with pytest.raises(RuntimeError, match=message):
        graph.sdpa(*qkv(graph), **options)


def test_arguments_of_the_wrong_type_are_named(graph):
    q, k, v = qkv(graph)
    with pytest.raises(TypeError, match=r"K must be a cudnn\.tensor, not int"):
        graph.sdpa(q, 0, v, is_inference=True)
    with pytest.raises(TypeError, match=r'"left_bound" must be an integer, not 2\.5'):
        graph.sdpa(q, k, v, is_inference=True, sliding_window_length=2.5)
    with pytest.raises(TypeError, match="score_mod must be a function"):
        graph.sdpa(q, k, v, is_inference=True, score_mod=3)


@pytest.mark.per_version
def test_stats_in_base_2_need_9_27(graph):
    for result in graph.sdpa(*qkv(graph), generate_stats=True, stats_use_log2=True):
        result.set_output(True)
    if usable_version(cudnn) >= 92700:
        assert plan(cudnn, graph).get_plan_name().startswith("eng")
    else:
        with pytest.raises(NotSupported, match=r"base 2 needs cuDNN 9\.27"):
            graph.validate()


@pytest.mark.per_version
def test_unfuse_fma_is_taken_on_blackwell():
    graph = new_graph(cudnn, "sm100")
    graph.sdpa(*qkv(graph), generate_stats=False, unfuse_fma=True)[0].set_output(True)
    assert plan(cudnn, graph, compile_kernels=False).get_execution_plan_count() > 0


def test_flags_and_aliases_reach_the_node(graph):
    options = {"use_causal_mask": None, "use_causal_mask_bottom_right": True, "sliding_window_length": 7}
    o, stats = graph.scaled_dot_product_flash_attention(*qkv(graph), True, 1, name="a", **options)
    node = node_of(graph)
    assert (o.get_name(), stats) == ("a::O", None)
    assert (node["diagonal_alignment"], node["left_bound"], node["right_bound"]) == ("BOTTOM_RIGHT", 7, 0)
    assert node["attn_scale"] == 1


def test_results_get_packed_shapes_and_stats_is_float(graph):
    o, stats = (result.set_output(True) for result in graph.sdpa(*qkv(graph), generate_stats=True))
    graph.validate()
    assert (o.get_dim(), o.get_stride(), o.get_data_type()) == ([2, 4, 128, 64], [32768, 8192, 64, 1], TYPES.HALF)
    assert (stats.get_dim(), stats.get_stride(), stats.get_data_type()) == (
        [2, 4, 128, 1],
        [512, 128, 1, 1],
        TYPES.FLOAT,
    )


@pytest.mark.per_version
@pytest.mark.parametrize("causal", [False, True])
def test_one_tensor_may_be_q_k_and_v_and_keeps_its_shape(graph, causal):
    x = qkv(graph)[0]
    graph.sdpa(x, x, x, is_inference=True, use_causal_mask=causal)[0].set_output(True)
    assert plan(cudnn, graph, compile_kernels=False).get_execution_plan_count() > 0
    assert (x.get_dim(), x.get_stride()) == ([2, 4, 128, 64], [32768, 8192, 64, 1])


def with_score_mod(score_mod):
    graph = new_graph(cudnn)
    graph.sdpa(*qkv(graph), is_inference=True, score_mod=score_mod)[0].set_output(True)
    return graph


def test_a_callback_runs_once_and_is_part_of_the_key_and_the_json():
    calls = []
    graph = with_score_mod(lambda inner, scores: calls.append(scores.get_dim()) or inner.tanh(scores))
    key = graph.key()
    assert plan(cudnn, graph, compile_kernels=False).key() == key
    assert calls == [[2, 4, 128, 128]]
    assert with_score_mod(lambda inner, scores: inner.sigmoid(scores)).key() != key

    copy = new_graph(cudnn)
    copy.deserialize(repr(graph))
    assert plan(cudnn, copy, compile_kernels=False).key() == key


def test_the_exception_of_a_callback_passes_through():
    with pytest.raises(ZeroDivisionError):
        with_score_mod(lambda inner, scores: 1 / 0).validate()
    with pytest.raises(TypeError, match=r"score_mod must return a cudnn\.tensor, not NoneType"):
        with_score_mod(lambda inner, scores: None).validate()


def test_a_graph_that_its_callback_refers_to_is_collected():
    def make():
        graph = with_score_mod(lambda inner, scores: inner.mul(scores, graph.tensor_scalar(2.0)))
        graph.validate()
        return weakref.ref(graph)

    reference = make()
    gc.collect()
    assert reference() is None
