"""Graphs that users write and that cuDNN does not run whole. Each function describes one in the graph that it gets.

Tensors are BFLOAT16 and packed unless stated. The graph's intermediate and compute types should be FLOAT.
"""

import functools

import numpy as np

import cudnn
from cudnn._reference.formats import FORMATS

from .attention_case import AttentionGraph, Case
from .generated.layouts import channels_last, row_major

T = cudnn.data_type
INFERENCE = cudnn.norm_forward_phase.INFERENCE


def _input(g, name, dims, strides=None, dtype=T.BFLOAT16):
    return g.tensor(dims, strides, dtype, name=name)


def _output(y, dims=None, strides=None, dtype=T.BFLOAT16, name="y"):
    if dims:
        y.set_dim(dims).set_stride(strides or row_major(dims))
    y.set_output(True).set_data_type(dtype).set_name(name)


def _weight(g, name, inputs, outputs):
    """The transpose of a linear layer's weight, as PyTorch holds it."""
    return _input(g, name, [inputs, outputs], [1, inputs])


def relu(g, dims):
    _output(g.relu(_input(g, "x", dims)))


def broadcast_add(g):
    _output(g.add(_input(g, "x", [4, 32, 64]), _input(g, "bias", [1, 1, 64])))


def reshape(g, mode):
    _output(g.reshape(_input(g, "x", [4, 32, 64]), reshape_mode=mode), [128, 8, 8])


def rng(g):
    seed, offset = (_input(g, name, [1, 1, 1, 1], dtype=T.INT64) for name in ("seed", "offset"))
    _output(g.rng(seed, offset, [2, 4, 32, 64], 0.25))


def two_matmuls(g):
    shapes = {"x": [1, 64, 64], "up": [1, 64, 256], "down": [1, 256, 64]}
    x, up, down = (_input(g, name, dims, dtype=T.HALF) for name, dims in shapes.items())
    _output(g.matmul(g.relu(g.matmul(x, up)), down), dtype=T.HALF)


def rmsnorm_with_gaps(g):
    epsilon = g.tensor([1, 1, 1], data_type=T.FLOAT, is_pass_by_value=True, name="epsilon")
    y = g.rmsnorm(INFERENCE, _input(g, "x", [4, 32, 64]), _input(g, "scale", [1, 1, 64]), epsilon=epsilon)[0]
    _output(y, [4, 32, 64], [32 * 80, 80, 1])


def convolution_nchw(g):
    y = g.conv_fprop(_input(g, "x", [2, 16, 12, 12]), _input(g, "w", [32, 16, 3, 3]), [1, 1], [1, 1], [1, 1])
    _output(g.relu(g.bias(y, _input(g, "bias", [1, 32, 1, 1]))), [2, 32, 12, 12])


def attention(g, backward=False, **options):
    AttentionGraph(cudnn, g, Case(**{"hq": 2, "hk": 2, "sq": 96, "skv": 96, "training": backward} | options), backward)


def _qkv(g):
    return [_input(g, name, [2, 2, 96, 64]) for name in "qkv"]


def attention_stats(g, strides, backward=False):
    q, k, v = _qkv(g)
    if not backward:
        o, stats = g.sdpa(q, k, v, attn_scale=0.125, generate_stats=True)
        _output(o, q.dim, name="o")
        return _output(stats, [2, 2, 96, 1], strides, T.FLOAT, "stats")
    saved = _input(g, "o", q.dim), _input(g, "do", q.dim), _input(g, "stats", [2, 2, 96, 1], strides, T.FLOAT)
    for name, gradient in zip("qkv", g.sdpa_backward(q, k, v, *saved, attn_scale=0.125)):
        _output(gradient, q.dim, name=f"d{name}")
    return None


def boolean_score_mod(g, dtype):
    keep, hidden = _input(g, "keep", [2, 1, 96, 96], dtype=dtype), g.tensor_scalar(-1e4)

    def masked(graph, scores):
        return graph.binary_select(scores, hidden, keep)

    _output(g.sdpa(*_qkv(g), attn_scale=0.125, generate_stats=False, score_mod=masked)[0], [2, 2, 96, 64])


def linear(g):
    y = g.matmul(_input(g, "x", [128, 256]), _weight(g, "w", 256, 512))
    _output(g.gelu(g.bias(y, _input(g, "bias", [512]))))


def unequal_ranks(g):
    _output(g.matmul(_input(g, "x", [4, 32, 64]), _input(g, "w", [64, 48])))


def norm(g, kind, dims):
    x, scale = _input(g, "x", dims), _input(g, "scale", dims[-1:])
    bias = _input(g, "bias", dims[-1:]) if kind == "layernorm" else None
    _output(getattr(g, kind)(INFERENCE, x, scale, bias, epsilon=1e-5)[0])


def rmsnorm_backward(g):
    dy, x, scale = _input(g, "dy", [4, 32, 64]), _input(g, "x", [4, 32, 64]), _input(g, "scale", [64])
    dx, dscale, _ = g.rmsnorm_backward(dy, x, scale, _input(g, "inverse", [4, 32, 1], dtype=T.FLOAT), has_dbias=False)
    _output(dx, name="dx")
    _output(dscale, name="dscale")


def _per_channel(g, count, *names):
    return [_input(g, name, [1, count, 1, 1], dtype=T.FLOAT) for name in names]


def batchnorm(g, layout):
    x = _input(g, "x", [160, 35, 48, 24], layout([160, 35, 48, 24]))
    y, mean, inverse, *_ = g.batchnorm(x, *_per_channel(g, 35, "scale", "bias"), None, None, 1e-5, None)
    _output(y)
    _output(mean, dtype=T.FLOAT, name="mean")
    _output(inverse, dtype=T.FLOAT, name="inverse")


def batchnorm_inference(g, layout):
    x = _input(g, "x", [4, 35, 12, 6], layout([4, 35, 12, 6]))
    _output(g.batchnorm_inference(x, *_per_channel(g, 35, "mean", "inverse", "scale", "bias")))


def residual_convolution(g, strides):
    x, w = _input(g, "x", [1, 1, 8, 8], strides, T.FLOAT), _input(g, "w", [1, 1, 3, 3], dtype=T.FLOAT)
    _output(g.relu(g.add(g.conv_fprop(x, w, [1, 1], [1, 1], [1, 1]), x)), [1, 1, 8, 8], strides, T.FLOAT)


def reduction(g, mode, dims, kept):
    _output(g.reduction(_input(g, "x", dims), getattr(cudnn.reduction_mode, mode)), kept, dtype=T.FLOAT)


def block(g, tokens, width, heads, hidden):
    """A Llama block from "x" to "y", both [1,tokens,width], in BFLOAT16."""
    head_dim, logical = width // heads, cudnn.reshape_mode.LOGICAL
    angles = _input(g, "angles", [tokens, 1, 1, head_dim], dtype=T.FLOAT)

    def narrow(y):
        return y.set_data_type(T.BFLOAT16)

    def normed(x, name):
        return narrow(g.rmsnorm(INFERENCE, x, _input(g, name, [width]), epsilon=1e-5)[0])

    def project(x, name, inputs, outputs):
        return narrow(g.matmul(x, _weight(g, name, inputs, outputs)))

    def reshaped(x, dims):
        return g.reshape(x, reshape_mode=logical).set_dim(dims).set_stride(row_major(dims))

    x = _input(g, "x", [1, tokens, width])
    h = normed(x, "attention_norm")
    q, k, v = (reshaped(project(h, name, width, width), [1, tokens, heads, head_dim]) for name in ("wq", "wk", "wv"))
    q, k, v = (g.transpose(y, [0, 2, 1, 3]) for y in (q, k, v))
    q, k = (narrow(g.rope(y, angles)) for y in (q, k))
    o = narrow(g.sdpa(q, k, v, attn_scale=head_dim**-0.5, use_causal_mask=True, generate_stats=False)[0])
    x = narrow(g.add(x, project(reshaped(g.transpose(o, [0, 2, 1, 3]), [1, tokens, width]), "wo", width, width)))
    h = normed(x, "mlp_norm")
    gated = narrow(g.mul(g.swish(project(h, "w_gate", width, hidden)), project(h, "w_up", width, hidden)))
    _output(g.add(x, project(gated, "w_down", hidden, width)))


def block_weights(g):
    """Inputs for verify. Its own weights are so large that each softmax would pick one key, and hide errors."""
    normal, dtype = np.random.default_rng(0).standard_normal, FORMATS["BFLOAT16"].dtype
    return {x: (normal(x.dim) * x.dim[0] ** -0.5).astype(dtype) for x in g.get_inputs() if x.name.startswith("w")}


_of = functools.partial
_LAYOUTS = {"nchw": row_major, "nhwc": channels_last}
_STATS = {"bshd": [192, 1, 2, 1], "gaps": [416, 208, 2, 1]}
ORDINARY = {
    "relu-matrix": _of(relu, dims=[64, 64]),
    "relu-vector": _of(relu, dims=[128]),
    "relu-nchw": _of(relu, dims=[2, 8, 4, 4]),
    "broadcast-add": broadcast_add,
    "reshape-view": _of(reshape, mode=cudnn.reshape_mode.VIEW_ONLY),
    "reshape-logical": _of(reshape, mode=cudnn.reshape_mode.LOGICAL),
    "rng": rng,
    "two-matmuls": two_matmuls,
    "rmsnorm-with-gaps": rmsnorm_with_gaps,
    "convolution-nchw": convolution_nchw,
    **{f"attention-d{d}": _of(attention, d=d) for d in (36, 100)},
    **{f"attention-d{d}-backward": _of(attention, backward=True, d=d) for d in (36, 100)},
    "attention-sink-decode": _of(attention, sink=True, sq=1),
    "attention-bias-bh11": _of(attention, bias="bh11"),
    **{f"attention-dbias-{x}": _of(attention, backward=True, bias=x, dbias=True) for x in ("11ss", "b11s")},
    "attention-alibi-not-causal": _of(attention, alibi=True),
    "attention-bottom-right-bias": _of(attention, sq=64, right=0, bottom_right=True, bias="bhss"),
    "attention-bottom-right-dropout": _of(attention, sq=64, right=0, bottom_right=True, dropout="philox"),
    "attention-bottom-right-dropout-mask": _of(attention, sq=64, right=0, bottom_right=True, dropout="mask"),
    **{f"attention-stats-{name}": _of(attention_stats, strides=x) for name, x in _STATS.items()},
    **{
        f"attention-stats-{name}-backward": _of(attention_stats, strides=x, backward=True) for name, x in _STATS.items()
    },
    "score-mod-boolean": _of(boolean_score_mod, dtype=T.BOOLEAN),
    "score-mod-byte-boolean": _of(boolean_score_mod, dtype=T.BYTE_BOOLEAN),
    "attention-fp8-backward-100": _of(attention, backward=True, dtype="e4m3", sq=100, skv=100, d=128),
    "linear-bias-gelu": linear,
    "matmul-unequal-ranks": unequal_ranks,
    **{f"{kind}-weight-vector": _of(norm, kind=kind, dims=[4, 32, 64]) for kind in ("rmsnorm", "layernorm")},
    "rmsnorm-backward": rmsnorm_backward,
    **{f"batchnorm-{name}": _of(batchnorm, layout=x) for name, x in _LAYOUTS.items()},
    **{f"batchnorm-inference-{name}": _of(batchnorm_inference, layout=x) for name, x in _LAYOUTS.items()},
    "one-channel-residual-nchw": _of(residual_convolution, strides=[64, 64, 8, 1]),
    "one-channel-residual-nhwc": _of(residual_convolution, strides=[64, 1, 8, 1]),
    **{
        f"reduction-{mode.lower()}": _of(reduction, mode=mode, dims=[4, 32, 64], kept=[4, 32, 1])
        for mode in ("AVG", "NORM1", "NORM2")
    },
    "row-sums": _of(reduction, mode="ADD", dims=[1, 64, 8], kept=[1, 64, 1]),
    "block": _of(block, tokens=40, width=128, heads=2, hidden=256),
    "block-one-token": _of(block, tokens=1, width=128, heads=2, hidden=256),
}

_HUGE = [1, 2**19 + 8, 4096]
# Each has over 2^31 elements, which is too many for the reference.
HUGE = {
    "huge-rmsnorm": _of(norm, kind="rmsnorm", dims=_HUGE),
    "huge-layernorm": _of(norm, kind="layernorm", dims=_HUGE),
    "huge-sum": _of(reduction, mode="ADD", dims=_HUGE, kept=[1, 1, 1]),
    "huge-row-sums": _of(reduction, mode="ADD", dims=_HUGE, kept=[*_HUGE[:2], 1]),
}
