"""cudnn.reference: what it covers, what it takes and what it refuses. with_torch/ holds its values against PyTorch."""

import json
import re

import ml_dtypes
import numpy as np
import pytest

import cudnn
from cudnn._reference.evaluation import DEFINITIONS
from cudnn._reference.formats import FORMATS
from cudnn._reference.philox import philox
from support.attention_case import AttentionGraph
from support.attention_case import Case as Attention
from support.graphs import matmul_bias_gelu, qkv, run_python
from support.operations import CASES, Case
from support.planning import new_graph, plan
from support.sampled import Sampled
from support.small_graphs import HEADERS, POINTWISE_MODES, output

TYPES = cudnn.data_type


def test_every_tag_of_the_registry_has_a_definition():
    assert len(DEFINITIONS) == (HEADERS / "node" / "registry.h").read_text().count(" KIND<")
    for tag in DEFINITIONS:
        graph = cudnn.pygraph()
        graph.deserialize(json.dumps({"json_version": 1, "context": {}, "tensors": [], "nodes": [{"tag": tag}]}))
        assert json.loads(repr(graph))["nodes"][0]["tag"] == tag
    assert len(POINTWISE_MODES) == 50


@pytest.mark.parametrize("name", [name for name in CASES if name != "block_scale_quantize"])
def test_it_gives_the_answers_of_the_cases(name):
    """Those for a newer cuDNN or another GPU too."""
    case = Case(cudnn, name)
    found = cudnn.reference(case.graph, dict(case.inputs + case.scalars), rounded=False)
    assert len(found) == len(case.outputs)
    for tensor, answer, _, _ in case.outputs:
        # These cases' answers leave out the rounding of a HALF tensor that a later operation reads.
        rounds = re.match("genstats|rope_into|dbn_weight|batchnorm_inference", name)
        assert np.abs(found[tensor] - answer).max() <= (1e-3 if rounds else 1e-6) * np.abs(answer).max()


@pytest.fixture
def doubling(graph):
    x = graph.tensor([2, 3], name="x", uid=5)
    return x, output(graph.add(x, x), TYPES.HALF).set_name("y").set_uid(6)


VALUES = np.arange(6, dtype=np.float16).reshape(2, 3)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "value",
    [VALUES, np.asfortranarray(VALUES), VALUES[None], VALUES.tolist(), OnlyDLPack(VALUES[::-1].copy()[::-1])],
    ids=["plain", "other strides", "more ones", "list", "dlpack"],
)
def test_keys_and_values(graph, doubling, value):
    x, y = doubling
    for key in (x, 5, np.int64(5), "x"):
        found = cudnn.reference(graph, {key: value, y: None})
        assert list(found) == [y] and found[y] is found[6] is found["y"] and "x" not in found
        np.testing.assert_array_equal(found[y], 2 * VALUES, strict=True)


def test_arrays_that_operations_were_given(graph):
    y = output(graph.neg(np.array([3], np.float32)))
    assert cudnn.reference(graph)[y].tolist() == [-3]


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({}, ValueError, r"no value is given for tensor 'x' \[2, 3\]"),
        ({"x": VALUES.T}, ValueError, r"'x' \[2, 3\] has the shape \[3, 2\]"),
        ({"x": VALUES.astype(np.float32)}, TypeError, "'x'.* is HALF, so its array must be float16, not float32"),
        ({"x": "text"}, TypeError, "'x'.* is a str"),
        ({"x": [[1], [2, 3]]}, TypeError, "'x'"),
        ({"x": VALUES.ctypes.data}, (TypeError, ValueError), "'x'.*address"),
        ({"x": VALUES, 5: VALUES}, ValueError, "'x'.* is given twice"),
        ({"z": VALUES}, KeyError, "no tensor 'z'"),
        ({9: VALUES}, KeyError, "no tensor with uid 9"),
        ({1.5: VALUES}, TypeError, "a key must be .* not float"),
        ([VALUES], TypeError, "inputs must be a dict"),
    ],
)
def test_a_bad_input_is_named(graph, doubling, inputs, error, message):
    with pytest.raises(error, match=message):
        cudnn.reference(graph, inputs)


@pytest.mark.parametrize("function", [cudnn.reference, cudnn.verify])
def test_a_bad_graph_is_named(graph, function):
    with pytest.raises(TypeError, match="not str"):
        function("graph")
    with pytest.raises(ValueError, match="no operations"):
        function(graph)
    y = graph.relu(graph.tensor([4], name="x"))
    with pytest.raises(ValueError, match="no tensor is an output"):
        function(graph)
    output(y, TYPES.COMPLEX_FP32).set_name("y")
    with pytest.raises(NotImplementedError, match="'y' is COMPLEX_FP32"):
        function(graph)


def test_a_plan_has_no_structure(graph):
    matmul_bias_gelu(graph)
    loaded = new_graph(cudnn)
    loaded.deserialize(plan(cudnn, graph).serialize())
    for function in (cudnn.reference, cudnn.verify):
        with pytest.raises(ValueError, match="deserialized plan"):
            function(loaded)
    name = graph.get_plan_name()
    cudnn.reference(graph, Sampled(graph).inputs)
    assert graph.get_plan_name() == name


def test_a_refusal_that_is_not_about_support_stays_an_error(graph):
    q, k, v = qkv(graph)
    o = graph.sdpa(q, k.set_dim([2, 3, 128, 64]), v, generate_stats=False)[0]
    output(o, TYPES.HALF).set_dim(q.dim).set_stride(q.stride)
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="no multiple of the 3"):
        cudnn.reference(graph)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("INT8", [-128, -2, 0, 2, 127]),
        ("UINT8", [0, 0, 0, 2, 255]),
        ("INT64", [-1000000, -2, 0, 2, 2**63 - 1024]),
        ("BOOLEAN", [1, 1, 0, 1, 1]),
        ("FP4_E2M1", [-6, -2, 0, 1.5, 6]),
        ("FP8_E4M3", [-448, -2.5, 0, 1.5, 448]),
        ("HALF", [-np.inf, -2.5, 0, 1.5, np.inf]),
    ],
)
def test_outputs_round_and_saturate(graph, dtype, expected):
    y = output(graph.identity(graph.tensor([5], data_type=TYPES.FLOAT, name="x")), getattr(TYPES, dtype))
    found = cudnn.reference(graph, {"x": [-1e6, -2.5, 0, 1.5, 1e30]})[y]
    assert found.dtype == FORMATS[dtype].dtype and found.astype(np.float64).tolist() == expected


@pytest.mark.parametrize(
    ("name", "values", "memory"),
    [("BOOLEAN", [1, 0, 0, 1, 0, 0, 0, 0], [9]), ("FP4_E2M1", [0.5, -6], [0xF1]), ("INT4", [-1, 2], [0x2F])],
)
def test_small_elements_fill_a_byte_from_its_lowest_bit(name, values, memory):
    assert FORMATS[name].to_bytes(np.array(values)).tolist() == memory
    assert FORMATS[name].from_bytes(np.array(memory, np.uint8)).tolist() == values


def test_a_zero_element_graph(graph):
    y = output(graph.matmul(graph.tensor([0, 4, 8]), graph.tensor([0, 8, 2])))
    assert cudnn.reference(graph)[y].shape == (0, 4, 2)


def attention(backward=False, **options):
    return AttentionGraph(cudnn, new_graph(cudnn), Attention(sq=8, skv=16, d=8, **options), backward).graph


def test_ragged_tensors_are_their_packed_memory():
    ragged, dense = attention(ragged="i32"), attention(padding=True)
    lengths = {"seq_len_q": [3, 8], "seq_len_kv": [16, 5]}
    inputs = {x.name: value for x, value in Sampled(dense, lengths).inputs.items()}

    def packed(x, counts):
        return np.concatenate([entry.swapaxes(0, 1)[:count] for entry, count in zip(x, counts)]).copy()

    given = lengths | {x: packed(inputs[x], lengths["seq_len_q" if x == "q" else "seq_len_kv"]) for x in "qkv"}
    given |= {f"{x}_offsets": [0, 96, 352] if x in "qo" else [0, 512, 672] for x in "qkvo"}
    expected = packed(cudnn.reference(dense, inputs)["layer::O"], [3, 8])
    assert np.array_equal(cudnn.reference(ragged, given)["layer::O"], expected.ravel())
    for change, message in [
        ({"q": inputs["q"]}, "'q'.* must be the packed tokens"),
        ({"k": given["k"][:-1]}, "'k'.* has 640 elements, but its offsets reach 672"),
        ({"v_offsets": [0, 512, 4]}, "'v_offsets'.* must not be negative or fall"),
    ]:
        with pytest.raises(ValueError, match=message):
            cudnn.reference(ragged, given | change)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"seq_len_q": [3, 9]}, "sdpa 'layer': SEQ_LEN_Q, tensor 'seq_len_q'.* length 9; it must be from 0 to 8"),
        ({"seq_len_kv": [-1, 9]}, "'seq_len_kv'.* length -1"),
        ({"seq_len_kv": [1.5, 9]}, "'seq_len_kv'.* is INT32, which cannot hold 1.5"),
        ({"seq_len_kv": [8, 9], "v_table": [[0, 99], [2, 4]]}, "'v_table'.* page 4; it must be from 0 to 3"),
    ],
)
def test_an_index_out_of_range_is_named(given, message):
    graph = attention(page=8)
    with pytest.raises(ValueError, match=message):
        cudnn.reference(graph, Sampled(graph, given).inputs)


def test_hidden_rows_give_zeros_and_padding_is_not_read():
    bias = np.zeros((1, 1, 8, 16), ml_dtypes.bfloat16)
    bias[:, :, 3] = -np.inf
    for backward, name in ((False, "layer::O"), (True, "layer::dQ")):
        graph = attention(backward, bias="11ss", padding=True, training=True)
        inputs = Sampled(graph, {"bias": bias, "seq_len_q": [8, 8], "seq_len_kv": [16, 4]}).inputs
        inputs[graph.find_tensor("v")][1, :, 4:] = np.nan
        found = cudnn.reference(graph, inputs, rounded=False)[name]
        assert np.isfinite(found).all() and (found != 0).any((0, 1, 3)).tolist() == [row != 3 for row in range(8)]


def test_stats_in_base_2(graph):
    q, k, v = qkv(graph, s=4)
    stats = [output(graph.sdpa(q, k, v, generate_stats=True, stats_use_log2=x)[1]) for x in (False, True)]
    for o in graph._results()[::2]:
        output(o, TYPES.HALF)
    found = cudnn.reference(graph, Sampled(graph).inputs, rounded=False)
    np.testing.assert_allclose(2 ** found[stats[1]], np.exp(found[stats[0]]))


def test_philox_is_not_guessed():
    graph = attention(dropout="philox")
    inputs = Sampled(graph).inputs
    with pytest.raises(ValueError, match=r"sdpa 'layer': .*Philox.*random_mask"):
        cudnn.reference(graph, inputs)
    with pytest.raises(ValueError, match=r"must have the shape \[2, 4, 8, 16\], not \[8, 16\]"):
        cudnn.reference(graph, inputs, random_mask=np.ones((8, 16)))
    with pytest.raises(ValueError, match="holds 2 masks, but 1 operations"):
        cudnn.reference(graph, inputs, random_mask=[np.ones(1)] * 2)


def test_what_has_no_definition_is_refused():
    x, scale = ([2, 8, 4, 32], [2, 8, 4, 1])
    graph = new_graph(cudnn)
    output(graph.identity(graph.block_scale_dequantize(graph.tensor(x), graph.tensor(scale), 32, True, name="n")))
    with pytest.raises(NotImplementedError, match=r"'n': .*is_negative_scale"):
        cudnn.reference(graph, Sampled(graph).inputs)
    graph = new_graph(cudnn)
    small = [graph.tensor([1, 8, 1, 1]) for _ in range(4)]
    output(graph.batchnorm_backward(graph.tensor(x), graph.tensor(x), *small[:3], peer_stats=small[3:], name="n")[0])
    with pytest.raises(NotImplementedError, match=r"'n': .*other GPUs"):
        cudnn.reference(graph, Sampled(graph).inputs)


WITHOUT = """
import sys, cudnn
assert not {"numpy", "ml_dtypes"} & set(sys.modules)
for missing, function in (("ml_dtypes", cudnn.verify), ("numpy", cudnn.reference)):
    sys.modules[missing] = None
    try:
        function(None)
    except ImportError as error:
        print(error)
"""


def test_numpy_is_imported_late_and_missed_clearly():
    first, second = run_python("-c", WITHOUT).splitlines()
    assert "cudnn.verify needs" in first and "ml_dtypes cannot be imported" in first
    assert "cudnn.reference needs" in second and "numpy cannot be imported" in second


@pytest.mark.parametrize(
    ("counter", "key", "words"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_its_published_answers(counter, key, words):
    assert philox(counter, key) == words


def test_rng_counts_its_elements_in_row_major_order(graph):
    seed, offset = (graph.tensor([1, 1, 1], data_type=TYPES.INT64) for _ in range(2))
    drawn = graph.rng(seed, offset, [3, 5, 7], 0.3).set_output(True)
    settings = {"dim": [3, 5, 7], "distribution": "BERNOULLI", "bernoulli_probability": 0.3}
    fixed = graph._one("rng", "", None, {}, seed=2**60 + 9, **settings).set_output(True)
    found = cudnn.reference(graph, {seed: -2, offset: 2**33 + 4})
    for y, key, rest in ((drawn, [2**32 - 2, 2**32 - 1], [4, 2]), (fixed, [9, 2**28], [0, 0])):
        assert found[y].ravel().tolist() == [philox([i, 0, *rest], key)[0] < 0.3 * 2**32 for i in range(105)]


def test_epsilon_may_be_a_number(graph):
    x, scale = graph.tensor([2, 4]), graph.tensor([1, 4])
    y = graph.rmsnorm(cudnn.norm_forward_phase.INFERENCE, x, scale, epsilon=3)[0].set_output(True)
    assert (cudnn.reference(graph, {x: [[1] * 4] * 2, scale: [[1] * 4]})[y] == 0.5).all()


def test_operands_of_lower_rank_broadcast_as_in_numpy():
    graph, noise = cudnn.pygraph(io_data_type=TYPES.DOUBLE), np.random.default_rng(0).standard_normal
    arrays = [noise(dims) for dims in ([2, 3, 4, 5], [5, 6], [3, 7, 4], [6], [2, 3, 7, 6], [2, 3, 7, 1])]
    x, w, left, scale, dy, inverse = tensors = [graph.tensor(array.shape) for array in arrays]
    inputs = dict(zip(tensors, arrays))
    product = graph.add(graph.matmul(left, graph.matmul(x, w)), graph.neg(scale))
    y = graph.rmsnorm(cudnn.norm_forward_phase.INFERENCE, product, scale, epsilon=0.25)[0].set_output(True)
    dscale = graph.rmsnorm_backward(dy, product, scale, inverse, has_dbias=False)[1].set_output(True)
    found = cudnn.reference(graph, inputs)

    z = inputs[left] @ (inputs[x] @ inputs[w]) - inputs[scale]
    np.testing.assert_allclose(found[y], z / np.sqrt((z**2).mean(3, keepdims=True) + 0.25) * inputs[scale])
    np.testing.assert_allclose(found[dscale].ravel(), (inputs[dy] * z * inputs[inverse]).sum((0, 1, 2)))
