"""Graphs whose gradients the generated ones do not reach. Each function adds one, and gives inputs of its own."""

import functools

import numpy as np

import cudnn

from .planning import new_graph

FLOAT, INT32, INT64 = cudnn.data_type.FLOAT, cudnn.data_type.INT32, cudnn.data_type.INT64
TRAINING, INFERENCE = cudnn.norm_forward_phase.TRAINING, cudnn.norm_forward_phase.INFERENCE
SCORES = [2, 4, 24, 40]


def softcap(g, scores):
    return g.mul(g.tanh(g.div(scores, g.tensor_scalar(3.0))), g.tensor_scalar(3.0))


def lengths(g):
    q, kv = (g.tensor([2, 1, 1, 1], data_type=INT32, name=name) for name in ("queries", "keys"))
    return {"use_padding_mask": True, "seq_len_q": q, "seq_len_kv": kv}


def philox(g):
    return {"dropout": (0.25, *(g.tensor([1] * 4, data_type=INT64) for _ in range(2)))}


ATTENTION = {
    "causal": lambda g: {"use_causal_mask": True, "generate_stats": True},
    "window": lambda g: {"use_causal_mask_bottom_right": True, "sliding_window_length": 9},
    "alibi": lambda g: {"use_causal_mask": True, "use_alibi_mask": True},
    "lengths": lengths,
    "bias": lambda g: {"bias": g.tensor([1, *SCORES[1:]], name="bias")},
    "float_bias": lambda g: {"bias": g.tensor([1, *SCORES[1:]], data_type=FLOAT, name="bias")},
    "sink": lambda g: {"sink_token": g.tensor([1, 4, 1, 1], data_type=FLOAT, name="sink"), "generate_stats": True},
    "dropout": philox,
    "dropout_mask": lambda g: {"dropout": (g.tensor(SCORES, name="kept"), g.tensor_scalar(2.0))},
    "softcap": lambda g: {"score_mod": softcap},
    "shifted": lambda g: {"score_mod": lambda inner, scores: inner.add(scores, inner.tensor_scalar(0.5))},
}


def attention(option, g, projects=False):
    q, k, v = g.tensor([2, 4, 24, 32], name="q"), g.tensor([2, 2, 40, 32], name="k"), g.tensor([2, 2, 40, 32], name="v")
    o, stats = g.sdpa(q, k, v, attn_scale=0.125, **{"generate_stats": False, **ATTENTION[option](g)})
    (g.matmul(o.set_data_type(cudnn.data_type.HALF), g.tensor([32, 16], name="w")) if projects else o).set_output(True)
    if stats:
        stats.set_output(True)
    given = {"queries": [24, 7], "keys": [13, 40]} if option == "lengths" else {}
    return given | ({"kept": (np.indices(SCORES).sum(0) % 2).tolist()} if option == "dropout_mask" else {})


def mlp(g):
    x, gain = g.tensor([4, 32, 64], name="x"), g.tensor([64], name="gain")
    h = g.gelu(g.matmul(g.rmsnorm(INFERENCE, x, gain, epsilon=1e-5)[0], g.tensor([64, 48], name="up")))
    g.add(g.matmul(h, g.tensor([48, 64], name="down")), x).set_output(True)


def layernorm(g):
    x, scale, bias = g.tensor([16, 64, 1, 1], name="x"), g.tensor([1, 64, 1, 1]), g.tensor([1, 64, 1, 1])
    y, *statistics = g.layernorm(TRAINING, x, scale, bias, 1e-5)
    y.set_output(True)
    for each in statistics:
        each.set_output(True).set_data_type(FLOAT)


def unscaled_norms(g):
    y = g.layernorm(INFERENCE, g.tensor([4, 6, 16], name="x"), bias=g.tensor([16], name="bias"), epsilon=1e-5)[0]
    g.rmsnorm(INFERENCE, y, epsilon=1e-5)[0].set_output(True)


def convolution(g):
    x, w = g.tensor([2, 16, 9, 8], name="x"), g.tensor([8, 8, 3, 2], name="w")
    options = {"pre_padding": [1, 0], "post_padding": [0, 1], "stride": [2, 1], "dilation": [1, 2]}
    y = g.conv_fprop(x, w, convolution_mode=cudnn.convolution_mode.CONVOLUTION, **options)
    g.relu(g.bias(y, g.tensor([1, 8, 1, 1], name="bias"))).set_output(True)


def softmax(g):
    x = g.matmul(g.tensor([2, 8, 16], name="a"), g.tensor([2, 16, 24], name="b"))
    e = g.exp(g.sub(x, g.reduction(x, cudnn.reduction_mode.MAX, out_dims=[2, 8, 1])))
    g.div(e, g.reduction(e, cudnn.reduction_mode.ADD, out_dims=[2, 8, 1])).set_output(True)


def views(g):
    y = g.rope(g.tensor([2, 2, 9, 16], name="x"), g.tensor([9, 1, 1, 8], data_type=FLOAT), rope_dim=8).set_output(True)
    part = g.slice(y, [slice(None), slice(1, 2), slice(1, 8, 3)]).set_dim([2, 1, 3, 16]).set_stride([48, 48, 1, 3])
    g.sin(g.transpose(g.concatenate([g.sin(part), g.cos(part)], 1), [3, 0, 2, 1])).set_output(True)


GRAPHS = {
    **{x.__name__: x for x in (mlp, layernorm, unscaled_norms, convolution, softmax, views)},
    **{f"attention_{option}": functools.partial(attention, option) for option in ATTENTION},
    "projected_lengths": functools.partial(attention, "lengths", projects=True),
}


def trained(name, profile="h100"):
    graph = new_graph(cudnn, profile)
    return graph, GRAPHS[name](graph) or {}
