"""The faults of attention."""

import random

import numpy as np

import cudnn

from .. import gpu
from ..attention_case import AttentionGraph, Case
from ..clients.transformer_engine import current_scaling
from ..generated import attention as edges
from .registry import FATAL, REFUSED, faulty

T = cudnn.data_type


def column(*values, dtype=np.int32):
    return np.array(values, dtype).reshape(-1, 1, 1, 1)


def attention(queries=None, keys=None, backward=False, level=0, change=None, **options):
    """`change(graph, tensors by name)` may alter the tensors, and give more inputs."""

    def describe(graph):
        case = Case(**{"b": 3, "hq": 2, "hk": 2, "sq": 150, "skv": 200, "training": backward} | options)
        specs = AttentionGraph(cudnn, graph, case, backward).specs
        given = edges.inputs(case, specs, random.Random(1), level, empty=0)
        if case.padding and not case.cu_seq:
            given["seq_len_q"] = np.minimum(column(*queries or (150, 70, 3)), case.sq)
            given["seq_len_kv"] = column(*keys or (200, 33, 130))
        tensors = {name: graph.find_tensor(spec.uid) for name, spec in specs.items()}
        return given | ((change and change(graph, tensors)) or {})

    return describe


def restrided(**strides):
    def change(_, tensors):
        for name, stride in strides.items():
            tensors[name].set_stride(stride)

    return change


def one_statistic(keyword):
    def describe(graph):
        rows = graph.tensor([2, 2, 100, 1], data_type=T.FLOAT).set_output(True)
        q, k, v = (graph.tensor([2, 2, 100, 64]) for _ in range(3))
        graph.sdpa(q, k, v, attn_scale=0.125, generate_stats=False, **{keyword: rows})[0].set_output(True)
        return {}

    return describe


FP8 = {"dtype": "e4m3", "d": 128}
NO_KEYS, NO_QUERIES = {"keys": (200, 0, 130)}, {"queries": (150, 0, 3)}
PADDED = {"padding": True}

for name, options in {"": {}, "causal": {"right": 0, "layout": "bshd"}, "fp8": FP8, "stats": {"stats": True}}.items():
    faulty("padded-tail", name=name)(attention(**PADDED, **options))
for name, options in {
    "": {},
    "grouped": {"hk": 1, "right": 0, "layout": "sbhd"},
    "wide": {"d": 256},
    "sink": {"sink": True, "d": 72},
    "fp8": FP8 | {"sq": 160},
}.items():
    faulty("padded-tail-backward", name=name)(attention(backward=True, **PADDED, **options))
for name, options in {
    "": {"page": 16},
    "causal": {"page": 256, "right": 0, "layout": "bshd"},
    "fp8": FP8 | {"page": 32},
    "whole tiles": {"page": 16, "skv": 256},
    "bias": {"page": 16, "bias": "11ss"},
    "heads outermost": {"page": 16, "change": restrided(v=[1024, 39 * 1024, 64, 1])},
}.items():
    faulty("paged-tail", name=name, since=91900)(attention(**options))
for name, options in {"": PADDED | {"stats": True}, "ragged": {"ragged": "i32", "right": 0}}.items():
    faulty("empty-keys", name=name)(attention(**NO_KEYS, **options))
faulty("empty-keys", name="paged", since=91900)(attention(**NO_KEYS, page=16))
faulty("empty-keys", name="sink", before=91900)(attention(**NO_KEYS, **PADDED, sink=True, stats=True))
for name, options in {"": PADDED, "grouped and ragged": {"ragged": "i32", "hk": 1}}.items():
    faulty("empty-queries", name=name, before=91900)(attention(backward=True, **NO_QUERIES, **options))
faulty("fp8-empty-sequence", FATAL)(attention(**NO_KEYS, **PADDED, **FP8))
for name, options in {
    "": {"ragged": "i32"},
    "long offsets": {"ragged": "i64", "stats": True, "ragged_stats": True},
}.items():
    faulty("fp8-ragged-empty", FATAL, name, before=92700)(attention((0, 150, 0), (0, 130, 33), **options, **FP8))
    faulty("fp8-empty-sequence", FATAL, f"ragged {name}")(attention(**NO_KEYS, **options, **FP8))
faulty("fp8-padded-result", None)(attention(**PADDED, dtype="e4m3", d=192, dv=128))
faulty("decode-padded-result", None)(attention((1, 0, 1), sq=1, stats=True, **PADDED))
faulty("lowest-scores", None)(attention(bias="b1ss", stats=True))  # test_finite_masks.py shows these two.
faulty("deep-rows", None)(attention(backward=True, bias="b1ss"))
faulty("gapped-gradients", before=91900)(attention(backward=True, ragged="i32", sliced="k v"))


def _apart(graph, tensors):
    lengths = np.array([0, 200, 33, 130])
    return {f"{name}_offsets": column(*(lengths.cumsum() + 8 * np.arange(4)) * 128) for name in ("dk", "dv")}


faulty("gradient-offsets", before=91900)(attention(backward=True, ragged="i32", change=_apart))
faulty("strided-stats", before=92600)(attention(backward=True, change=restrided(stats=[300, 1, 2, 1])))
for name, stride in {"zero": [0, 0, 0, 0], "broadcast rows": [128, 64, 0, 1], "odd": [20100, 10050, 67, 1]}.items():
    faulty("attention-strides", FATAL, f"dO {name}")(attention(backward=True, change=restrided(do=stride)))
faulty("attention-strides", FATAL, "ragged")(attention(ragged="i32", change=restrided(k=[40000, 67, 134, 1])))
faulty("length-strides")(attention(**PADDED, change=restrided(seq_len_kv=[2, 1, 1, 1])))
_transposed_bias = attention(bias="11ss", sq=152, change=restrided(bias=[30400, 30400, 1, 152]))
faulty("bias-strides", FATAL, before=92100)(_transposed_bias)
faulty("bias-strides", REFUSED, "unified", since=92100)(_transposed_bias)
faulty("dbias-strides", REFUSED)(
    attention(backward=True, bias="1hss", dbias=True, sq=152, change=restrided(dbias=[60800, 30400, 1, 152]))
)
for bias in ("111s", "b11s", "11s1", "1h11"):
    faulty("broadcast-dbias", FATAL, bias)(attention(backward=True, bias=bias, dbias=True))
for name, options in {"causal": {"right": 0}, "padded": PADDED}.items():
    faulty("broadcast-dbias", FATAL, name)(attention(backward=True, bias="b11s", dbias=True, **options))
faulty("batch-scalars")(attention(bias="bh11", stats=True))
faulty("batch-scalars", name="one head")(attention(bias="b111", stats=True))
faulty("row-bias")(attention(backward=True, bias="b11s"))


def _hidden_rows(graph, tensors):
    bias = np.zeros(tensors["bias"].dim, gpu.DTYPES["bf16"])
    bias[:, :, 3] = -np.inf
    return {"bias": bias}


faulty("bias-column")(attention(backward=True, bias="bhs1", sq=128, skv=128, change=_hidden_rows))
faulty("fp8-odd-queries")(attention(backward=True, sq=100, skv=100, **FP8))
faulty("fp8-odd-queries", name="padded")(attention(backward=True, right=0, **PADDED, **FP8))
faulty("decode-ragged-stats", before=92000)(attention(sq=1, hk=1, ragged="i32", ragged_stats=True, stats=True))
faulty("decode-ragged-stats", name="Max", before=92000)(
    attention(sq=1, hk=1, ragged="i32", ragged_stats=True, max_sum=True)
)
faulty("single-query", before=92601)(attention(backward=True, b=1, hq=1, hk=1, sq=1, skv=128, level=-120))
for name, options in {"": {"stats": True}, "paged": {"page": 16, "right": 0, "bottom_right": True}}.items():
    faulty("sink-decode", None, name)(attention(sq=1, sink=True, **options))
PHILOX, RAGGED, BACKWARD = {"dropout": "philox"}, {"ragged": "i32"}, {"backward": True}
for name, options in {"": {"stats": True}, "grouped and padded": {"hk": 1, **NO_KEYS, **PADDED}}.items():
    faulty("sink-decode-dropout", FATAL, name)(attention(sq=1, sink=True, **PHILOX, **options))
for name, options in {
    "Stats": {"stats": True},
    "sink": {"sink": True},
    "blind rows": {"stats": True, "sq": 300, "right": 0, "bottom_right": True},
    "padded": NO_KEYS | PADDED | {"stats": True, "dtype": "half"},
    "ragged": NO_KEYS | RAGGED | {"stats": True, "ragged_stats": True},
    "paged": {"sink": True, "page": 16, "d": 36},
    "decode": {"stats": True, "sq": 1, "hk": 1},
    "dropout": PHILOX | {"stats": True},
    "fp8": FP8 | {"stats": True},
}.items():
    waived = REFUSED if "sink" in options else FATAL
    faulty("softmax-outputs", waived, name, before=92100)(attention(max_sum=True, **options))
for name in ("score_max", "score_sum_exp"):
    faulty("softmax-outputs", FATAL, name, before=92100)(one_statistic(name))
for name, options in {
    "": {},
    "0": {"sign": 0},
    "negative": {"sign": -1, "right": 0, "d": 36},
    "ragged": RAGGED | {"totals": True, "hk": 1},
    "padded": NO_KEYS | PADDED | {"bias": "b11s"},
    "dropout": PHILOX | {"sq": 1},
}.items():
    faulty("dbias-device-scale", REFUSED, name)(
        attention(**BACKWARD | {"scale": "device", "bias": "1hss", "dbias": True} | options)
    )
for name, options in {"": {}, "padded": NO_KEYS | PADDED, "ragged": RAGGED | {"ragged_stats": True}}.items():
    faulty("deterministic-dsink", None, name)(attention(**BACKWARD, sink=True, deterministic=True, **options))
for name, options in {"": {}, "decode": {"sq": 1, "hk": 1}, "ragged": RAGGED | NO_KEYS, "fp8": FP8}.items():
    faulty("page-size", FATAL, name, since=91500 * (name == "fp8"))(attention(page=24, skv=240, **options))
faulty("dropout-dsink", FATAL)(attention(**BACKWARD, sink=True, **PHILOX))
faulty("ragged-dsink", FATAL, before=92600)(attention(**BACKWARD, **RAGGED, sink=True, d=72))
for row, kinds in {
    "fp8-dropout": {
        "": PHILOX | {"stats": True},
        "mask": {"dropout": "mask"},
        "backward": PHILOX | BACKWARD,
        "padded backward": PHILOX | BACKWARD | PADDED | {"right": 0, "hk": 1, "layout": "sbhd"},
    },
    "fp8-sink": {"": {"sink": True, "stats": True}, "ragged": NO_KEYS | RAGGED | {"sink": True, "max_sum": True}},
    "fp8-sink-backward": {"": BACKWARD | {"sink": True, "sq": 160}},
    "fp8-wide-output": {
        "": {"result": "half", "stats": True, "scale": "host"},
        "padded": NO_KEYS | PADDED | {"result": "bf16", "right": 0, "layout": "bshd", "sign": -1},
        "ragged": RAGGED | {"result": "bf16", "stats": True, "ragged_stats": True, "hk": 1},
        "paged": {"result": "bf16", "page": 16, "right": 0, "bottom_right": True},
        "backward": BACKWARD | {"result": "bf16", "right": 0, "hk": 1},
        "backward with a scale on the device": BACKWARD | {"result": "half", "scale": "device", "dtype": "e5m2"},
    },
    "fp8-decode": {"": {"sq": 1, "hk": 1, "stats": True}, "paged": {"sq": 1, "page": 16}},
    "fp8-bias": {"": {"bias": "1hss"}, "backward": BACKWARD | {"bias": "1hss"}},
    "fp8-score-mod": {"": {"softcap": True}},
    "fp8-padded-window": {"": PADDED | {"left": 40, "right": 0}},
    "fp8-long-queries": {
        "": {"sq": 300, "left": 40, "right": 0, "stats": True},
        "bottom right": {"sq": 300, "right": 0, "bottom_right": True, "stats": True},
        "backward": BACKWARD | {"sq": 304, "left": 40, "right": 0},
    },
    "fp8-head-dim-hopper-backward": {"": BACKWARD | {"d": 64}},
    "fp8-ragged-backward": {"": BACKWARD | RAGGED | {"right": 0}},
}.items():
    for name, options in kinds.items():
        faulty(row, FATAL, name)(attention(**FP8 | options))
faulty("fp8-host-scales", FATAL, io="FP8_E4M3")(lambda graph: current_scaling(graph, T.FP8_E4M3))
faulty("fp8-cumulative", FATAL, since=92400)(attention(cu_seq=True, **FP8))
faulty("fp8-max-unknown", FATAL, since=92000)(attention(max_sum=True, **FP8))
faulty("fp8-paged-hopper", FATAL, before=91500)(attention(page=16, **FP8))
for name, options in {"": {"stats": True}, "backward": BACKWARD}.items():
    faulty("single-score-dropout", None, name)(attention(b=40, sq=1, skv=1, **PHILOX, **options))
faulty("ragged-wide", before=91900)(attention(**BACKWARD, **RAGGED, **NO_KEYS, ragged_stats=True, totals=True, d=256))
faulty("single-score", None)(attention(backward=True, sq=1, skv=1))
for name, options in {
    "36": {"d": 36},
    "100 backward": {"d": 100, "dv": 36, "backward": True},
    "ragged backward": {"d": 100, "ragged": "i32", "totals": True, "backward": True},
    "paged": {"d": 36, "page": 16},
}.items():
    faulty("head-dim", REFUSED, name)(attention(**options))
faulty("fp8-head-dim", REFUSED)(attention(dtype="e4m3", d=72))
for sign in (0, -1):
    faulty("scale-sign", name=f"{sign}")(attention(sign=sign, right=0))
    faulty("scale-sign-backward", name=f"{sign}", shown_from=91900)(attention(backward=True, sign=sign, scale="host"))
faulty("scale-sign", name="on the device")(attention(sign=-1, scale="device"))
for name, options in {"-1": {}, "0": {"sign": 0}, "on the device": {"scale": "device", "ragged": "i32"}}.items():
    faulty("fp8-scale-sign", name=name)(attention(**{"sign": -1} | options, **FP8))
faulty("zero-scale")(attention(backward=True, sign=0, bias="11ss", dbias=True))
faulty("zero-scale", name="on the device", shown_from=91900)(
    attention(backward=True, sign=0, scale="device", softcap=True)
)
faulty("zero-scale", name="ragged")(attention(backward=True, sign=0, bias="1hss", dbias=True, ragged="i32"))
HOST = {"scale": "host", "sign": -1, "stats": True}
faulty("scale-by-value")(attention(**HOST, right=0))
faulty("scale-by-value", name="0")(attention(**HOST | {"sign": 0}, right=0))
for name, options in {
    "padded": PADDED | NO_KEYS | {"layout": "sbhd"},
    "ragged": RAGGED | {"sliced": "q"},
    "ragged 0": {"ragged": "i64", "sign": 0},
    "fp8": FP8 | {"right": 0},
    "padded head": {"d": 36},
}.items():
    faulty("scale-by-value", None, name)(attention(**HOST | options))
faulty("zero-scale-by-value")(attention(**BACKWARD, scale="host", sign=0, bias="11ss", dbias=True))
faulty("zero-scale-by-value", None, "padded", since=91900)(
    attention(**BACKWARD, **PADDED, scale="host", sign=0, softcap=True)
)


@faulty("scale-by-value", None, "one tensor for Q, K and V")
def _self_attention(graph):
    x, scale = graph.tensor([2, 2, 100, 64]), graph.tensor([1] * 4, data_type=T.FLOAT, is_pass_by_value=True)
    graph.sdpa(x, x, x, generate_stats=False, attn_scale=scale, use_causal_mask=True)[0].set_output(True)
    return {scale: -0.125}


faulty("fp8-wide-values", FATAL)(attention(dv=192, **FP8))
faulty("strided-stats-forward", since=91900)(
    attention(sq=129, skv=129, keys=(129, 2, 65), ragged="i32", stats=True, change=restrided(stats=[516, 258, 1, 258]))
)
faulty("decode-stride", FATAL)(
    attention(sq=1, skv=200, ragged="i32", change=restrided(**{x: [2**31 - 1, 64, 128, 1] for x in "qo"}))
)
TINY = {"sq": 2, "skv": 2, "d": 8, "backward": True}
faulty("grid", FATAL, "batch")(attention(**TINY, b=65537, hq=1, hk=1))
faulty("grid", FATAL, "heads")(attention(**TINY, b=1, hq=65538, hk=32769))
faulty("grid", FATAL, "decoding")(attention(b=257, hq=256, hk=64, sq=1, skv=2, d=8))


def _modified(graph, modify, backward=False, **options):
    q, k, v = (graph.tensor([2, 2, 128, 64]) for _ in range(3))
    options |= {"attn_scale": 0.125, "score_mod": modify}
    if backward:
        saved = [
            graph.tensor([2, 2, 128, 64]),
            graph.tensor([2, 2, 128, 64]),
            graph.tensor([2, 2, 128, 1], data_type=T.FLOAT),
        ]
        results = graph.sdpa_backward(q, k, v, *saved, **options)
    else:
        results = graph.sdpa(q, k, v, generate_stats=False, **options)[:1]
    for result in results:
        result.set_output(True)


def _masked(dims, backward=False):
    def describe(graph):
        mask = graph.tensor(dims, data_type=T.BOOLEAN)
        _modified(graph, lambda g, x: g.binary_select(x, g.tensor_scalar(-30.0), mask), backward)

    return describe


faulty("score-mod-boolean", FATAL)(_masked([2, 1, 128, 128]))
faulty("score-mod-boolean", FATAL, "of keys")(_masked([2, 1, 1, 128]))
faulty("unfuse-fma", None)(lambda graph: _modified(graph, None, unfuse_fma=True))


@faulty("row-bias", name="score_mod")
def _row_operand(graph):
    row = graph.tensor([2, 1, 1, 128])
    _modified(graph, lambda g, x: g.add(x, row), backward=True)


faulty("half-tile", before=92600, hidden_by=["partial-tile"])(attention(backward=True, level=-120, sq=128, skv=192))
faulty("partial-tile", before=91501)(attention(backward=True, level=-120, sq=128, skv=100))
faulty("token-totals")(attention(backward=True, ragged="i32", totals=True, d=72))
faulty("gapped-totals")(attention(backward=True, ragged="i32", totals=True, sliced="dq"))
for name, options in {"": {}, "ragged": NO_KEYS | {"ragged": "i32", "ragged_stats": True}}.items():
    faulty("fp8-max", name=name, before=92000)(attention(max_sum=True, **options, **FP8))
faulty("unequal-wide-heads", shown_from=91900)(
    attention((129, 62, 3), (129, 5, 129), True, d=256, dv=72, sq=129, skv=129, **PADDED)
)
faulty("padded-tail-backward", None, "fp8 with empty sequences")(
    attention((3, 30, 0), (36, 0, 100), True, sq=33, skv=100, **PADDED, **FP8)
)
faulty("padded-tail-backward", name="fp8 with short sequences")(
    attention((80, 30, 3), (191, 1, 130), True, sq=400, skv=520, **PADDED, **FP8)
)
faulty("padded-tail-backward", None, "with a sink that cuDNN gets wrong if ragged")(
    attention(backward=True, sink=True, d=72, **PADDED)
)
faulty("fp8-partial-tile")(attention(backward=True, sq=16, skv=1, **FP8))
faulty("bias-strides", FATAL, "one column")(
    attention(bias="bhs1", sq=129, skv=1, change=restrided(bias=[516, 258, 1, 258]))
)
faulty("bias-strides", name="one value for each head")(
    attention(bias="1h11", sq=63, skv=1, change=restrided(bias=[1, 2, 4, 1]))
)
faulty("general-decode", before=92900)(attention(sq=1, bias="1h11", stats=True, **NO_KEYS, **PADDED))
faulty("dsink-stats", before=92600)(attention(backward=True, sink=True, ragged="i32", ragged_stats=True))
for name, options in {"": {"page": 16}, "grouped": {"page": 16, "hk": 1, "right": 0, "bottom_right": True}}.items():
    faulty("decode-positions", name=name, shown_from=91900)(attention(sq=1, skv=520, d=128, alibi=True, **options))


@faulty("decode-positions", name="score_mod", shown_from=91900)
def _index_of_each_key(graph):
    def modify(g, x):
        return g.add(x, g.mul(g.gen_index(x, 3), g.tensor_scalar(0.03)))

    q, k, v = (graph.tensor([3, 2, length, 128]) for length in (1, 528, 528))
    lengths = {name: graph.tensor([3, 1, 1, 1], data_type=T.INT32) for name in ("seq_len_q", "seq_len_kv")}
    o, _ = graph.sdpa(q, k, v, generate_stats=False, attn_scale=0.1, use_padding_mask=True, score_mod=modify, **lengths)
    o.set_output(True)
