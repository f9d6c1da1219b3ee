"""XLA's fusions. The graph has no types: each result states its own, and computes in FLOAT or, for integers, INT32."""

import cudnn

from .registry import T, replay, strides

M, K, N = 64, 96, 128
BF16 = T.BFLOAT16


def step(operation, data_type, *operands, **settings):
    # A predicate is an INT8, but computes in FLOAT.
    is_integer = data_type in (T.INT8, T.INT32) and not settings.pop("predicate", False)
    compute = T.INT32 if is_integer else T.FLOAT
    return operation(*operands, compute_data_type=compute, **settings).set_data_type(data_type)


def constant(graph, value, rank):
    return graph.tensor_scalar(value).set_dim([1] * rank).set_stride([1] * rank)


def fusion(name, **options):
    """The function gives the outputs, each with its dims and strides."""

    def register(function):
        def describe(graph):
            for result, dims, stride in function(graph):
                result.set_output(True).set_dim(dims).set_stride(stride)
            return {}

        replay(name, describe, "NOT_SET", **options)

    return register


def operands(g, left=BF16, right=BF16):
    """With no batch axis, the batch has the stride 1."""
    return g.tensor([1, M, K], [1, K, 1], left), g.tensor([1, K, N], [1, 1, K], right)


def matrix(result):
    return [(result, [1, M, N], [1, N, 1])]


@fusion("a product with converted integers")
def converted(g):
    a, b = operands(g, right=T.INT8)
    return matrix(step(g.matmul, BF16, a, step(g.identity, BF16, b)))


@fusion("a product of integers")
def integers(g):
    return matrix(step(g.matmul, T.INT32, *operands(g, T.INT8, T.INT8)))


@fusion("a product of a slice, with a bias")
def sliced(g):
    whole, b = g.tensor([1, M, 2 * K], [1, 2 * K, 1], BF16), operands(g)[1]
    part = g.slice(whole, [slice(0, 1), slice(0, M), slice(K, 2 * K)])
    return matrix(step(g.add, BF16, step(g.matmul, BF16, part, b), g.tensor([1, 1, N], [1, N, 1], BF16)))


@fusion("a product whose rows are split into a batch")
def split_rows(g):
    a = g.tensor([4, M // 4, K], [K, 4 * K, 1], BF16)
    return [(step(g.matmul, T.FLOAT, a, operands(g)[1]), [4, M // 4, N], [M // 4 * N, N, 1])]


@fusion("a product with a broadcast operand")
def broadcast(g):
    a, b = operands(g)
    widened = step(g.identity, BF16, g.tensor([1, 1, K], [1, K, 1], T.HALF)).set_dim([1, M, K])
    return matrix(step(g.matmul, BF16, step(g.mul, BF16, a, widened), b))


@fusion("a product with a selection")
def selected(g):
    y = step(g.matmul, T.FLOAT, *operands(g))
    is_large = step(g.cmp_gt, T.INT8, g.tensor([1, M, N], [1, N, 1], T.FLOAT), constant(g, 0.5, 3), predicate=True)
    return matrix(step(g.binary_select, T.FLOAT, y, step(g.neg, T.FLOAT, y), is_large))


@fusion("a product with a clamp and expm1")
def clamped(g):
    y = step(g.min, T.FLOAT, step(g.matmul, T.FLOAT, *operands(g)), constant(g, 2.0, 3))
    y = step(g.exp, T.FLOAT, step(g.max, T.FLOAT, y, constant(g, -2.0, 3)))
    return matrix(step(g.sub, T.FLOAT, y, g.tensor_scalar(1)))


@fusion("a product that is clamped in INT8")
def clamped_bytes(g):
    """A constant is made from an int, and then given its type."""
    y = step(g.identity, T.INT8, step(g.matmul, T.INT32, *operands(g, T.INT8, T.INT8)))
    low, high = (constant(g, value, 3).set_data_type(T.INT8) for value in (-90, 100))
    return matrix(step(g.max, T.INT8, step(g.min, T.INT8, y, high), low))


@fusion("a product with block scales", profile="sm100")
def block_scaled(g):
    def dequantized(dims, scale_dims, order):
        values = g.tensor(dims, strides(dims, order, "bmn"), T.FP8_E4M3)
        scales = g.tensor(scale_dims, strides(scale_dims, order, "bmn"), T.FP8_E8M0)
        scales.set_reordering_type(cudnn.tensor_reordering.F8_128x4)
        return g.block_scale_dequantize(values, scales, 32, compute_data_type=T.FLOAT)

    a, b = dequantized([1, 256, 128], [1, 256, 4], "bmn"), dequantized([1, 128, 384], [1, 4, 384], "bnm")
    return [(step(g.matmul, BF16, a, b), [1, 256, 384], [1, 384, 1])]


@fusion("a ragged product", since=92100, profile="sm100")
def ragged(g):
    tokens, weights = g.tensor([1, M, K], data_type=BF16), g.tensor([4, K, N], [K * N, 1, K], BF16)
    y = step(g.moe_grouped_matmul, BF16, tokens, weights, g.tensor([4, 1, 1], data_type=T.INT32), top_k=1)
    return [(y, [1, M, N], [M * N, N, 1])]


X, W, Y = [2, 16, 9, 9], [32, 16, 3, 3], [2, 32, 9, 9]
WINDOW = {"pre_padding": [1, 1], "post_padding": [1, 1], "stride": [1, 1], "dilation": [1, 1]}


def image(g, dims, data_type=BF16):
    return g.tensor(dims, strides(dims, "nhwc", "nchw"), data_type)


def channels_last(result, dims):
    return [(result, dims, strides(dims, "nhwc", "nchw"))]


@fusion("a convolution with a bias and a clamp")
def biased(g):
    """A vector has the stride 0 on the other axes, and a constant that is not broadcast has the rank 3."""
    y = step(g.conv_fprop, BF16, image(g, X), image(g, W), **WINDOW).set_dim(Y)
    y = step(g.add, BF16, y, g.tensor([1, 32, 1, 1], [0, 1, 0, 0], BF16))
    return channels_last(step(g.max, BF16, step(g.min, BF16, y, constant(g, 6.0, 3)), constant(g, 0.0, 4)), Y)


@fusion("a convolution in FP8 with its largest value")
def eight_bits(g):
    y = step(g.conv_fprop, T.FLOAT, image(g, X, T.FP8_E4M3), image(g, W, T.FP8_E4M3), **WINDOW).set_dim(Y)
    scaled = step(g.mul, T.FLOAT, y, g.tensor([1] * 4, data_type=T.FLOAT))
    largest = step(g.reduction, T.FLOAT, y, cudnn.reduction_mode.AMAX)
    return [*channels_last(step(g.identity, T.FP8_E4M3, scaled), Y), (largest, [1] * 4, [1] * 4)]


@fusion("a convolution along one axis")
def one_axis(g):
    """The added axis repeats the stride of the real one."""
    x, w = g.tensor([2, 16, 1, 30], [480, 1, 16, 16], BF16), g.tensor([32, 16, 1, 3], [48, 1, 16, 16], BF16)
    y = step(g.conv_fprop, BF16, x, w, **WINDOW | {"pre_padding": [0, 2], "post_padding": [0, 0]})
    return [(y, [2, 32, 1, 30], [960, 1, 32, 32])]


@fusion("the data gradient of a reversed convolution")
def data_gradient(g):
    mode = cudnn.convolution_mode.CONVOLUTION
    return channels_last(step(g.conv_dgrad, BF16, image(g, Y), image(g, W), convolution_mode=mode, **WINDOW), X)


@fusion("the filter gradient of a convolution")
def filter_gradient(g):
    return channels_last(step(g.conv_wgrad, BF16, image=image(g, X), loss=image(g, Y), **WINDOW), W)
