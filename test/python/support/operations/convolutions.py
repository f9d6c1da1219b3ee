"""The cases of convolutions, of what fuses with them, and of pooling."""

from fractions import Fraction

import numpy as np

from . import reference
from .case import case

PLAIN = {"pre_padding": [1, 1], "post_padding": [1, 1], "stride": [1, 1], "dilation": [1, 1]}
CONVOLUTIONS = [
    ("1d", {"size": [19], "window": [3]}),
    ("2d", {}),
    ("3d", {"size": [5, 7, 6], "window": [2, 3, 3]}),
    ("groups", {"groups": 2}),
    ("depthwise", {"groups": 16}),
    ("nchw", {"layout": "row", "io": "bf16"}),
    ("strided-dilated", {"step": 2, "dilation": 2}),
    ("asymmetric", {"post": 0}),
    ("flipped", {"flip": True}),
    ("double", {"io": "f64", "layout": "row"}),
]


def convolution(c, size=(11, 9), window=(3, 2), groups=1, layout="nhwc", step=1, dilation=1, post=1, flip=False):
    """Gives the dims of X and W, the layout, the reference's arguments and the graph's."""
    lists = [[value] * len(size) for value in (1, post, step, dilation)]
    options = dict(zip(PLAIN, lists))
    if flip:
        options["convolution_mode"] = c.cudnn._compiled_module.convolution_mode.CONVOLUTION
    if c.io == "f64":
        options["compute_data_type"] = c.type()
    return [3, 16, *size], [32, 16 // groups, *window], layout, lists, options


def flipped(w, form):
    return w[..., ::-1, ::-1] if form.get("flip") else w


@case(*CONVOLUTIONS)
def conv_fprop(c, g, **form):
    image, kernel, layout, lists, options = convolution(c, **form)
    (X, x), (W, w) = c.input("x", image, layout), c.input("w", kernel, layout)
    answer = reference.convolution(x, flipped(w, form), *lists)
    c.expect(g.conv_fprop(X, W, name="conv", **options), answer, layout="row" if layout == "row" else None)


@case(*CONVOLUTIONS)
def conv_dgrad(c, g, **form):
    image, kernel, layout, lists, options = convolution(c, **form)
    W, w = c.input("w", kernel, layout)
    DY, dy = c.input("dy", reference.convolution(np.zeros(image), w, *lists).shape, layout)
    answer = reference.convolution(np.zeros(image), flipped(w, form), *lists, dy)[0]
    c.expect(
        g.conv_dgrad(DY, W, name="conv", **options).set_dim(image), answer, layout="row" if layout == "row" else None
    )


@case(*CONVOLUTIONS)
def conv_wgrad(c, g, **form):
    image, kernel, layout, lists, options = convolution(c, **form)
    X, x = c.input("x", image, layout)
    DY, dy = c.input("dy", reference.convolution(x, np.zeros(kernel), *lists).shape, layout)
    answer = flipped(reference.convolution(x, np.zeros(kernel), *lists, dy)[1], form)
    c.expect(
        g.conv_wgrad(X, DY, name="conv", **options).set_dim(kernel), answer, layout="row" if layout == "row" else None
    )


def convolve(c, g, X, x, filters=32):
    W, w = c.input("w", [filters, x.shape[1], 3, 3], "nhwc")
    return g.conv_fprop(X, W, name="conv", **PLAIN), reference.convolution(x, w, *PLAIN.values())


@case()
def conv_bias_relu(c, g):
    Y, y = convolve(c, g, *c.input("x", [3, 16, 11, 9], "nhwc"))
    B, b = c.input("b", [1, 32, 1, 1], "nhwc")
    c.expect(g.relu(g.bias(Y, B), name="relu"), np.maximum(y + b, 0))


@case(("virtual", {}), ("kept", {"kept": True}))
def concatenate(c, g, kept=False):
    (A, a), (B, b) = (c.input(name, [4, 32, 8, 8], "nhwc") for name in "ab")
    joined = (
        g.concatenate([A, B], axis=1, name="join")
        .set_dim([4, 64, 8, 8])
        .set_stride([4096, 1, 512, 64])
        .set_data_type(c.type())
    )
    c.expect(*convolve(c, g, joined, np.concatenate([a, b], 1)))
    if kept:
        c.expect(joined, np.concatenate([a, b], 1))


@case()
def genstats(c, g):
    Y, y = convolve(c, g, *c.input("x", [4, 64, 16, 16], "nhwc"), 64)
    c.expect(Y, y)
    for result, answer in zip(g.genstats(Y, name="stats"), (y, y * y)):
        c.expect(result, answer.sum((0, 2, 3), keepdims=True), "f32", like="half")


@case(
    ("max", {"mode": "MAXPOOL"}),
    ("max-index", {"mode": "MAXPOOL", "indexed": True}),
    ("average", {"mode": "AVGPOOL_INCLUDE_PADDING"}),
    ("average-inside", {"mode": "AVGPOOL_EXCLUDE_PADDING"}),
)
def resample(c, g, mode, indexed=False):
    distinct = c.random.permuted(np.tile(np.arange(99.0) - 60, (48, 1)), axis=1)  # No window has two maxima.
    X, x = c.input("x", [3, 16, 11, 9], "nhwc", values=distinct)
    Y, index = g.resample(
        X, getattr(c.cudnn.resample_mode, mode), [3, 2], [2, 1], [1, 1], [1, 1], generate_index=indexed
    )
    windows = reference.pooling_windows(x, [3, 2], [2, 1], [1, 1], 0 if "INCLUDE" in mode else np.nan)
    c.expect(Y, (np.nanmax if mode == "MAXPOOL" else np.nanmean)(windows, 0))
    assert (index is not None) == indexed
    if indexed:
        c.expect(index, np.nanargmax(windows, 0), "i8")


@case(io="f32")
def resample_bilinear(c, g):
    X, x = c.input("x", [2, 16, 6, 5], "nhwc")
    half = [Fraction(1, 2)] * 2
    for axis in (2, 3):
        places = np.arange(2 * x.shape[axis]) / 2
        x = np.apply_along_axis(lambda row, at=places: np.interp(at, np.arange(len(row)), row), axis, x)
    c.expect(g.resample(X, c.cudnn.resample_mode.BILINEAR, [2, 2], half, half, [1, 1])[0], x)
