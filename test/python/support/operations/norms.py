"""The cases of the norms, and of what fuses with them."""

from . import reference
from .case import case
from .convolutions import PLAIN

EPSILON, MOMENTUM = 0.01, 0.125
# The dims of X and of the scale, the normalized axes, and the layout.
NORMS = {
    "layernorm": ([37, 96, 1, 1], [1, 96, 1, 1], (1,), "nhwc"),
    "rmsnorm": ([37, 96, 1, 1], [1, 96, 1, 1], (1,), "nhwc"),
    "adalayernorm": ([3, 13, 96], [3, 1, 96], (2,), "row"),
    "instancenorm": ([3, 16, 7, 5], [1, 16, 1, 1], (2, 3), "nhwc"),
    "batchnorm": ([3, 16, 7, 5], [1, 16, 1, 1], (0, 2, 3), "nhwc"),
}


def norm_inputs(c, kind, shape=None):
    dims, parameters, axes, layout = shape or NORMS[kind]
    X, x = c.input("x", dims, layout, values=c.random.normal(1, 2, dims))
    weights = "f32" if kind in ("instancenorm", "batchnorm") else None
    mean, inverse = reference.statistics(x, axes, EPSILON, kind != "rmsnorm")
    return X, x, lambda name: c.input(name, parameters, layout, weights), mean, inverse


TOKENS = ([3, 13, 96], [1, 1, 96], (2,), "row")


@case(
    *(
        (f"{kind}{suffix}", {"kind": kind, "training": not suffix})
        for kind in list(NORMS)[:4]
        for suffix in ("", "-inference")
    ),
    ("layernorm-rank-3", {"kind": "layernorm", "shape": TOKENS, "io": "bf16"}),
    ("layernorm-float", {"kind": "layernorm", "io": "f32"}),
    ("rmsnorm-no-bias", {"kind": "rmsnorm", "biased": False}),
    ("adalayernorm-no-bias", {"kind": "adalayernorm", "biased": False}),
)
def norm(c, g, kind, training=True, biased=True, shape=None):
    X, x, parameter, mean, inverse = norm_inputs(c, kind, shape)
    (S, s), (B, b) = parameter("scale"), parameter("bias") if biased else (None, 0)
    phase = getattr(c.cudnn.norm_forward_phase, "TRAINING" if training else "INFERENCE")
    epsilon = c.scalar("epsilon", EPSILON, x.ndim)
    Y, *saved = getattr(g, kind)(norm_forward_phase=phase, input=X, scale=S, bias=B, epsilon=epsilon, name="norm")
    c.expect(Y, (x - mean) * inverse * s + b)
    assert all((result is not None) == training for result in saved)
    for result, answer in zip(saved[::-1] if training else (), (inverse, mean)):
        c.expect(result, answer, "f32")


def layernorm(c, X, S, B):
    phase, epsilon = c.cudnn.norm_forward_phase.INFERENCE, c.scalar("epsilon", EPSILON, 4)
    return c.graph.layernorm(norm_forward_phase=phase, input=X, scale=S, bias=B, epsilon=epsilon, name="norm")[0]


@case()
def layernorm_zero_centered_gamma(c, g):
    X, x, parameter, mean, inverse = norm_inputs(c, "layernorm")
    (S, s), (B, b) = parameter("scale"), parameter("bias")
    scale = g.add(S, c.scalar("one", 1, 4), name="shift")
    c.expect(layernorm(c, X, scale, B), (x - mean) * inverse * (s + 1) + b)


@case(*((kind, {"kind": kind}) for kind in NORMS), ("rmsnorm-no-bias", {"kind": "rmsnorm", "biased": False}))
def norm_backward(c, g, kind, biased=True):
    dims, _, axes, layout = NORMS[kind]
    X, x, parameter, mean, inverse = norm_inputs(c, kind)
    (S, s), (DY, dy) = parameter("scale"), c.input("dy", dims, layout)
    saved = {"inv_variance": c.input("inverse", inverse.shape, layout, "f32", inverse)[0]}
    saved |= (
        {"has_dbias": biased} if kind == "rmsnorm" else {"mean": c.input("mean", mean.shape, layout, "f32", mean)[0]}
    )
    DX, *small = getattr(g, f"{kind}_backward")(grad=DY, input=X, scale=S, name="norm", **saved)
    dx, *answers = reference.norm_gradients(dy, x, s, mean, inverse, axes, kind != "rmsnorm")
    c.expect(DX, dx)
    assert (small[1] is not None) == biased
    for result, answer in zip(small[: 1 + biased], answers):
        c.expect(result, answer, "f32" if kind in ("instancenorm", "batchnorm") else None)


def running_statistics(c, parameter, x):
    """Gives the three inputs, and the next mean and variance."""
    (M, m), (V, v) = parameter("running_mean"), parameter("running_variance")
    batch = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), ddof=1, keepdims=True)
    return M, V, c.scalar("momentum", MOMENTUM, 4), [old + MOMENTUM * (new - old) for old, new in zip((m, v), batch)]


@case(("running", {}), ("plain", {"running": False}))
def batchnorm(c, g, running=True):
    X, x, parameter, mean, inverse = norm_inputs(c, "batchnorm")
    (S, s), (B, b) = parameter("scale"), parameter("bias")
    M, V, momentum, following = running_statistics(c, parameter, x) if running else (None, None, None, [])
    Y, *small = g.batchnorm(X, S, B, M, V, c.scalar("epsilon", EPSILON, 4), momentum, name="norm")
    c.expect(Y, (x - mean) * inverse * s + b)
    for result, answer in zip(small, [mean, inverse, *following]):
        c.expect(result, answer, "f32")


@case()
def batchnorm_inference(c, g):
    """It recomputes the activation's input for the backward pass."""
    X, x, parameter, mean, inverse = norm_inputs(c, "batchnorm")
    (S, s), (B, b), (DY, dy) = parameter("scale"), parameter("bias"), c.input("dy", x.shape, "nhwc")
    M, V = (
        c.input(name, mean.shape, "nhwc", "f32", value)[0] for name, value in (("mean", mean), ("inverse", inverse))
    )
    gated = g.relu_backward(DY, g.batchnorm_inference(X, M, V, S, B, name="again")).set_data_type(c.type())
    answers = reference.norm_gradients(dy * ((x - mean) * inverse * s + b > 0), x, s, mean, inverse, (0, 2, 3))
    for result, answer, dtype in zip(
        g.batchnorm_backward(gated, X, S, M, V, name="norm"), answers, (None, "f32", "f32")
    ):
        c.expect(result, answer, dtype)


@case()
def bn_finalize(c, g):
    x = c.random.normal(1, 2, [3, 16, 7, 5])
    mean, inverse = reference.statistics(x, (0, 2, 3), EPSILON)

    def parameter(name, values=None):
        return c.input(name, mean.shape, "nhwc", "f32", values)

    sums = [parameter(name, values.sum((0, 2, 3)))[0] for name, values in (("sum", x), ("squares", x * x))]
    (S, s), (B, b) = parameter("scale"), parameter("bias")
    *running, following = running_statistics(c, parameter, x)
    results = g.bn_finalize(*sums, S, B, c.scalar("epsilon", EPSILON, 4), c.scalar("count", 105, 4, "i64"), *running)
    for result, answer in zip(results, [s * inverse, b - s * inverse * mean, mean, inverse, *following]):
        c.expect(result, answer, "f32")


@case()
def dbn_weight(c, g):
    """A convolution's gradient, then that of the ReLU and the batch norm in front of it."""
    X, x, parameter, mean, inverse = norm_inputs(c, "batchnorm", ([4, 64, 16, 16], [1, 64, 1, 1], (0, 2, 3), "nhwc"))
    (S, s), (B, b) = parameter("scale"), parameter("bias")
    M, V = (
        c.input(name, mean.shape, "nhwc", "f32", value)[0] for name, value in (("mean", mean), ("inverse", inverse))
    )
    (DY, dy), (W, w) = c.input("dy", x.shape, "nhwc"), c.input("w", [64, 64, 3, 3], "nhwc")
    gradient = g.conv_dgrad(DY, W, **PLAIN).set_dim(x.shape)
    gated = g.relu_backward(gradient, g.add(g.mul(g.mul(g.sub(X, M), V), S), B))
    d = reference.convolution(x, w, *PLAIN.values(), dy)[0] * ((x - mean) * inverse * s + b > 0)
    c.expect(gated, d)
    _, dscale, dbias = reference.norm_gradients(d, x, s, mean, inverse, (0, 2, 3))
    of_x = -s * inverse**2 * dscale / 1024
    answers = dscale, dbias, s * inverse, of_x, -s * inverse * dbias / 1024 - of_x * mean
    for result, answer in zip(g.dbn_weight(gated, X, M, V, S), answers):
        c.expect(result, answer, "f32", like="half")


@case(profile="sm100", io="bf16")
def block_scale_quantize(c, g):
    """For Blackwell, so its values are not checked."""
    X, x, parameter, _, _ = norm_inputs(c, "layernorm", ([128, 256, 1, 1], [1, 256, 1, 1], (1,), "nhwc"))
    Y = layernorm(c, X, parameter("scale")[0], parameter("bias")[0])
    for result, dtype in zip(g.block_scale_quantize(Y, block_size=32, axis=1, name="quantize"), ("e4m3", "e8m0")):
        c.expect(result, x, dtype)
