"""The faults of types and strides, outside attention."""

import numpy as np

import cudnn

from ..generated.layouts import channels_last, row_major
from .registry import FATAL, faulty

T = cudnn.data_type


def _product(graph, a=None, b=None, sizes=(2, 64, 32, 48), **types):
    batch, m, k, n = sizes
    return graph.matmul(graph.tensor([batch, m, k], a, name="a", **types), graph.tensor([batch, k, n], b, **types))


faulty("expanded-matrix")(lambda g: _product(g, a=[32, 0, 1]).set_output(True) and None)
faulty("expanded-batch", None)(lambda g: _product(g, b=[0, 48, 1]).set_output(True) and None)
faulty("cublaslt-batch", before=91500)(
    lambda g: g.matmul(g.tensor([2, 64, 32]), g.tensor([1, 32, 48])).set_output(True) and None
)
faulty("cublaslt-narrowing")(lambda g: _product(g, b=[1536, 1, 32], data_type=T.FLOAT).set_output(True) and None)


@faulty("cublaslt-gelu", since=91900)
def _gelu(graph):
    graph.gelu(_product(graph, b=[1024, 1, 64], sizes=(1, 72, 64, 16))).set_data_type(T.FLOAT).set_output(True)


def _sum(graph, x, dims):
    y = graph.reduction(x, cudnn.reduction_mode.ADD).set_dim(dims).set_stride([dims[1] * dims[2], dims[2], 1])
    y.set_data_type(T.FLOAT).set_output(True)


faulty("idle-reduction")(lambda graph: _sum(graph, graph.tanh(_product(graph)), [2, 64, 48]))


@faulty("expanded-operand", hidden_by=["expanded-matrix"])
def _expanded_bias(graph):
    bias = graph.tensor([1, 520, 24], [24, 0, 1], T.FLOAT)
    _sum(graph, graph.add(_product(graph, sizes=(1, 520, 120, 24)), bias), [1, 520, 1])


@faulty("product-reduction", FATAL)
def _batch_sum(graph):
    transposed = graph.tensor([2, 2, 16], [32, 1, 2], T.FLOAT)
    _sum(graph, graph.add(_product(graph, sizes=(2, 2, 64, 16)), transposed), [1, 2, 16])


def _convolved(graph, layout=channels_last):
    x, w = (graph.tensor(dims, layout(dims), name=name) for name, dims in (("x", [5, 16, 4, 8]), ("w", [64, 16, 3, 3])))
    return graph.conv_fprop(x, w, [1, 1], [1, 1], [1, 1])


@faulty("convolution-results")
def _cropped(graph):
    graph.gelu(_convolved(graph)).set_dim([5, 64, 4, 8]).set_stride(channels_last([5, 64, 7, 11])).set_output(True)


def _tanh(layout, dtype):
    def describe(graph):
        y = graph.tanh(graph.add(_convolved(graph, layout), graph.tensor([1, 64, 1, 1], layout([1, 64, 1, 1]))))
        y.set_dim([5, 64, 4, 8]).set_stride(layout([5, 64, 4, 8])).set_output(True)
        return {"x": (np.random.default_rng(0).standard_normal([5, 16, 4, 8]) * 30).astype(dtype)}

    return describe


faulty("convolution-tanh")(_tanh(channels_last, np.float16))
faulty("convolution-tanh", name="NCHW", io="FLOAT")(_tanh(row_major, np.float32))


@faulty("bfloat16-pooling", io="BFLOAT16")
def _pooled(graph):
    x = graph.tensor([1, 8, 12, 6], channels_last([1, 8, 12, 6]))
    mode, fill = cudnn.resample_mode.MAXPOOL, cudnn.padding_mode.NEG_INF_PAD
    graph.resample(x, mode, [2, 2], [2, 2], [0, 0], [0, 0], fill)[0].set_output(True)


@faulty("dgrad-in-16-bits")
def _strided_dgrad(graph):
    dy, w = (graph.tensor(dims, channels_last(dims)) for dims in ([5, 16, 5, 3, 3], [16, 64, 1, 3, 2]))
    graph.conv_dgrad(dy, w, [0, 0, 0], [1, 1, 2], [1, 1, 2]).set_dim([5, 64, 5, 5, 7]).set_output(True)


@faulty("filter-gaps", FATAL)
def _cropped_filter(graph):
    x = graph.tensor([5, 16, 4, 8], channels_last([5, 16, 4, 8]))
    w = graph.tensor([64, 16, 3, 3], channels_last([64, 24, 3, 5]))
    graph.conv_fprop(x, w, [1, 1], [1, 1], [1, 1]).set_output(True)


@faulty("norm-layouts", FATAL)
def _cropped_norm(graph):
    x, scale = graph.tensor([8, 64, 1, 1], [80, 1, 1, 1]), graph.tensor([1, 64, 1, 1])
    epsilon = graph.tensor([1, 1, 1, 1], data_type=T.FLOAT, is_pass_by_value=True)
    y = graph.rmsnorm(cudnn.norm_forward_phase.INFERENCE, x, scale, None, epsilon)[0]
    y.set_dim([8, 64, 1, 1]).set_stride([64, 1, 1, 1]).set_output(True)


@faulty("expanded-matrix", None, "slices")
def _expanded_slices(graph):
    """Their copies must not be written back."""
    x = graph.tensor([4, 96, 80], [0, 160, 2])
    parts = (graph.slice(x, at).set_data_type(T.HALF) for at in (np.s_[::2, 8:40, 16:64], np.s_[1:3, 48:, 8:72]))
    graph.matmul(*parts).set_output(True)


@faulty("cublaslt-clips", since=91900)
def _clipped(graph):
    graph.relu(_product(graph, b=[1024, 1, 64], sizes=(1, 72, 64, 16)), upper_clip=0.5).set_output(True)


faulty("cublaslt-long-sums", io="BFLOAT16")(lambda g: _product(g, sizes=(1, 8, 3001, 4)).set_output(True) and None)
faulty("cublaslt-long-sums", name="short", io="BFLOAT16", shown_from=91900)(
    lambda g: _product(g, sizes=(1, 8, 16, 130)).set_output(True) and None
)


@faulty("same-operands")
def _squared(graph):
    x = graph.tensor([1, 8, 8])
    graph.neg(graph.matmul(x, x)).set_output(True)


@faulty("float-prologue")
def _scaled_rows(graph):
    rows = graph.mul(graph.tensor([1, 4, 33]), graph.tensor([1, 4, 1]))
    graph.matmul(rows, graph.tensor([1, 33, 16], [528, 1, 33], T.FLOAT)).set_data_type(T.FLOAT).set_output(True)


@faulty("prologue-poles")
def _reciprocals(graph):
    inverse = graph.reciprocal(graph.tensor([1, 8, 4], name="x")).set_data_type(T.HALF)
    graph.matmul(inverse, graph.tensor([1, 4, 16], [64, 1, 4])).set_output(True)
    return {"x": np.linspace(1, 2, 32, dtype=np.float16).reshape(1, 8, 4)}


@faulty("product-reduction", name="one column")
def _sum_of_a_column(graph):
    y = _product(graph, b=[24, 1, 24], sizes=(2, 8, 24, 1))
    _sum(graph, graph.relu_backward(y, graph.tensor([2, 8, 1], [8, 1, 16], T.FLOAT)), [1, 1, 1])


@faulty("product-vectors", io="FLOAT")
def _column(graph):
    y = graph.sub(_product(graph, b=[64, 1, 64], sizes=(1, 8, 64, 1)), graph.tensor([1, 1, 1]))
    y.set_dim([1, 8, 1]).set_stride([32, 1, 8]).set_output(True)


@faulty("elementwise-vectors", FATAL, io="FLOAT")
def _odd_batches(graph):
    graph.neg(graph.tensor([16, 1, 8])).set_dim([16, 1, 8]).set_stride([11, 187, 1]).set_output(True)


@faulty("single-pixel-strides", io="FLOAT")
def _thin_filter(graph):
    x, w = graph.tensor([5, 16, 4, 9], channels_last([5, 16, 4, 9])), graph.tensor([8, 16, 3, 1], [48, 1, 16, 1])
    graph.conv_fprop(x, w, [1, 0], [1, 1], [1, 1]).set_output(True)


@faulty("convolution-inputs", name="gradient of a filter")
def _cropped_gradient(graph):
    dy, x = graph.tensor([1, 32, 3, 2], [384, 1, 128, 32]), graph.tensor([1, 16, 3, 4], [192, 1, 64, 16])
    dw = graph.conv_wgrad(x, dy, [1, 1], [1, 1], [1, 2]).set_dim([32, 16, 3, 3])
    graph.sigmoid(dw).set_dim([32, 16, 3, 3]).set_stride([144, 1, 48, 16]).set_output(True)


@faulty("convolution-broadcast", name="gradient of an image", io="FLOAT")
def _pixels_of_a_gradient(graph):
    dy, w = (graph.tensor(dims, channels_last(dims)) for dims in ([1, 64, 2, 1], [64, 64, 3, 3]))
    dx = graph.conv_dgrad(dy, w, [0, 1], [2, 1], [1, 1]).set_dim([1, 64, 5, 1])
    y = graph.add(dx, graph.tensor([1, 1, 5, 1])).set_dim([1, 64, 5, 1]).set_stride([320, 1, 64, 64])
    y.set_data_type(T.HALF).set_output(True)


@faulty("convolution-result-types", shown_from=91900)
def _two_types(graph):
    x, w = (graph.tensor(dims, channels_last(dims)) for dims in ([3, 6, 5, 1], [32, 3, 3, 3]))
    y = graph.conv_fprop(x, w, [0, 1], [2, 2], [2, 1]).set_data_type(T.FLOAT).set_output(True)
    graph.gelu_approx_tanh(y).set_output(True)


@faulty("channel-extent", None)
def _short_channels(graph):
    x = graph.tensor([4, 32, 8, 8], channels_last([4, 32, 8, 8]))
    scale, bias = (graph.tensor([1, 32, 1, 1], [1, 1, 1, 1], T.FLOAT) for _ in range(2))
    graph.instancenorm(cudnn.norm_forward_phase.INFERENCE, x, scale, bias, 1e-5)[0].set_output(True)


@faulty("special-convolution")
def _cropped_statistics(graph):
    x, w = (graph.tensor(dims, channels_last(dims)) for dims in ([4, 64, 16, 16], [64, 64, 3, 3]))
    y = graph.conv_fprop(x, w, [1, 1], [1, 1], [1, 1]).set_dim([4, 64, 16, 16]).set_stride([21641, 1, 1273, 67])
    for result in graph.genstats(y.set_output(True)):
        result.set_data_type(T.FLOAT).set_output(True)


def _reduced(graph, x, dims):
    y = graph.reduction(x, cudnn.reduction_mode.MAX).set_dim(dims).set_stride(channels_last(dims))
    y.set_data_type(T.FLOAT).set_output(True)


@faulty("convolution-reduction", io="FLOAT")
def _maxima_of_columns(graph):
    x, w = (graph.tensor(dims, channels_last(dims)) for dims in ([5, 24, 1, 3, 4], [40, 24, 1, 3, 2]))
    _reduced(graph, graph.elu(graph.conv_fprop(x, w, [0, 1, 0], [2, 2, 1], [2, 2, 1])), [1, 40, 1, 1, 3])


@faulty("convolution-reduction", name="gradient of a filter")
def _maxima_of_windows(graph):
    x, dy = (graph.tensor(dims, channels_last(dims)) for dims in ([1, 8, 3, 6, 6], [1, 16, 2, 6, 6]))
    dw = graph.conv_wgrad(x, dy, [0, 1, 0], [2, 1, 1], [1, 1, 1]).set_dim([16, 8, 1, 3, 1])
    _reduced(graph, dw.set_stride(channels_last(dw.dim)).set_output(True), [16, 8, 1, 1, 1])


@faulty("cublaslt-batched-bias", io="FLOAT")
def _bias_of_each_matrix(graph):
    graph.add(_product(graph, sizes=(2, 1, 40, 1)), graph.tensor([2, 1, 1])).set_output(True)


@faulty("fp8-prologue", shown_from=91900)
def _shifted_operand(graph):
    a, b = graph.tensor([1, 64, 17], [1, 1, 64], T.FP8_E4M3), graph.tensor([3, 17, 24], [408, 1, 17], T.FP8_E4M3)
    graph.matmul(graph.add(a, graph.tensor([1, 64, 17], [1, 17, 1])).set_data_type(T.FP8_E4M3), b).set_output(True)


@faulty("scaled-fp8-gradient", FATAL)
def _gradient_of_a_product(graph):
    y = graph.mul(_product(graph, b=[1536, 1, 32], data_type=T.FP8_E4M3), graph.tensor([1, 1, 1], data_type=T.FLOAT))
    graph.relu_backward(y, graph.tensor([2, 64, 48])).set_output(True)


@faulty("wgrad-in-16-bits")
def _grouped_wgrad(graph):
    x, dy = (graph.tensor(dims, channels_last(dims)) for dims in ([8, 2, 3, 4, 3], [8, 2, 2, 4, 3]))
    graph.conv_wgrad(x, dy, [1, 0, 0], [2, 1, 1], [1, 1, 1]).set_dim([2, 1, 2, 1, 1]).set_output(True)


@faulty("convolution-inputs", name="NCHW", io="BFLOAT16")
def _cropped_planes(graph):
    x, w = graph.tensor([1, 64, 9, 2], [2304, 36, 2, 1]), graph.tensor([12, 64, 3, 1], [192, 3, 1, 1])
    y = graph.conv_fprop(x, w, [1, 0], [2, 2], [1, 1]).set_dim([1, 12, 5, 1]).set_stride([60, 5, 1, 1])
    y.set_data_type(T.HALF).set_output(True)


@faulty("norm-rows")
def _transposed_square(graph):
    dy, x, scale = (
        graph.tensor(dims, by) for dims, by in zip([[1, 64, 64]] * 2 + [[1, 1, 64]], [[4096, 1, 64]] * 2 + [None])
    )
    saved = {name: graph.tensor([1, 64, 1], data_type=T.FLOAT) for name in ("mean", "inv_variance")}
    for result in graph.layernorm_backward(dy, x, scale, **saved):
        result.set_output(True)


def _plain_convolution(kind, image, groups, window, layout):
    def describe(graph):
        kernel = [image[1], image[1] // groups, window, window]
        *operands, dims = {"fprop": (image, kernel, image), "dgrad": (image, kernel, image)}.get(
            kind, (image, image, kernel)
        )
        x, w = (graph.tensor(x, layout(x)) for x in operands)
        y = getattr(graph, f"conv_{kind}")(x, w, [window // 2] * 2, [1, 1], [1, 1])
        y.set_dim(dims).set_stride(layout(dims)).set_output(True)

    return describe


for _row, _form in {
    "depthwise-wgrad": ("wgrad", [16, 16, 12, 12], 16, 3, channels_last),
    "direct-dgrad": ("dgrad", [8, 32, 14, 14], 1, 3, row_major),
    "fourier-dgrad": ("dgrad", [4, 64, 28, 28], 64, 3, row_major),
    "fourier-fprop": ("fprop", [16, 16, 12, 12], 16, 3, channels_last),
    **{f"winograd-{kind}": (kind, [3, 32, 11, 9], 32, 5, row_major) for kind in ("fprop", "dgrad", "wgrad")},
}.items():
    faulty(_row, shown_from=91900)(_plain_convolution(*_form))


@faulty("wgrad-in-parts")
def _depthwise_wgrad(graph):
    x, dy = (graph.tensor([7, 4, 4, 5], channels_last([7, 4, 4, 5])) for _ in range(2))
    dw = graph.conv_wgrad(x, dy, [1, 1], [1, 1], [1, 1]).set_dim([4, 1, 3, 3])
    dw.set_stride(channels_last(dw.dim)).set_output(True)


@faulty("convolution-inputs", name="NCHW gradient", io="BFLOAT16", shown_from=91900)
def _gradient_of_planes(graph):
    dy, w = (graph.tensor(dims, row_major(dims)) for dims in ([2, 40, 5, 6], [40, 64, 3, 3]))
    dx = graph.conv_dgrad(dy, w, [1, 1], [1, 1], [1, 1]).set_dim([2, 64, 5, 6]).set_stride([1920, 30, 6, 1])
    dx.set_data_type(T.FLOAT).set_output(True)


@faulty("elementwise-order", name="cropped pixels")
def _cropped_pixels(graph):
    x, shift = graph.tensor([2, 12, 5, 3], [180, 1, 36, 12]), graph.tensor([2, 1, 5, 3], [88, 176, 11, 1], T.FLOAT)
    graph.add(x, shift).set_dim(x.dim).set_stride(x.stride).set_output(True)
