"""Products, convolutions and chains of elementwise operations, with prologues, epilogues and reductions."""

import cudnn

from .layouts import channels_last, packed, row_major, size

T = cudnn.data_type
UNARY = ("relu", "gelu", "tanh", "sigmoid", "swish", "neg", "abs", "elu", "softplus", "identity", "gelu_approx_tanh")
BINARY = ("add", "add", "add", "mul", "sub", "max", "relu_backward")


def _other_type(rng, chance):
    return rng.choice([T.FLOAT, T.FLOAT, T.HALF, T.BFLOAT16]) if rng.random() < chance else T.NOT_SET


def _part(dims, rng):
    """Dims that broadcast to these."""
    kept = rng.choice([range(len(dims)), [1], [len(dims) - 1], [], rng.sample(range(len(dims)), len(dims) // 2 + 1)])
    return [n if axis in kept else 1 for axis, n in enumerate(dims)]


def _chain(g, x, dims, layout, rng, length):
    for _ in range(length):
        if rng.random() < 0.45:
            x = g.leaky_relu(x, 0.25) if rng.random() < 0.08 else getattr(g, rng.choice(UNARY))(x)
            continue
        name = rng.choice(BINARY)
        part = dims if name == "relu_backward" else _part(dims, rng)
        x = getattr(g, name)(x, g.tensor(part, layout(part), _other_type(rng, 0.3), name="operand"))
    return x


def _finish(g, x, dims, layout, rng, least=0):
    x = _chain(g, x, dims, layout, rng, rng.choice([least, least, 1, 1, 2, 3]))
    reduces = rng.random() < 0.25
    if not reduces or rng.random() < 0.25:
        x.set_dim(dims).set_stride(layout(dims)).set_data_type(_other_type(rng, 0.25)).set_output(True)
    if reduces:
        part = _part(dims, rng)
        y = g.reduction(x, getattr(cudnn.reduction_mode, rng.choice(["ADD", "ADD", "ADD", "AMAX", "MAX", "MIN"])))
        y.set_dim(part).set_stride(layout(part)).set_data_type(T.FLOAT).set_output(True)


def _operand(g, dims, layout, rng, name, dtype):
    x = g.tensor(dims, layout(dims), dtype, name=name)
    if rng.random() < 0.1:
        io = getattr(T, rng.choice(["HALF", "BFLOAT16"])) if dtype == T.NOT_SET else dtype
        x = _chain(g, x, dims, layout, rng, rng.choice([1, 2])).set_data_type(io)
    return x


def product(g, rng):
    batch, m, k, n = rng.choice([1, 1, 2, 3]), size(rng), size(rng), size(rng)
    dtype = rng.choice([T.NOT_SET] * 8 + [T.HALF, T.FP8_E4M3])
    by_columns = dtype == T.FP8_E4M3 or rng.random() < 0.5
    a = _operand(g, [rng.choice([batch] * 5 + [1]), m, k], row_major, rng, "a", dtype)
    layout = (lambda dims: packed(dims, [0, 2, 1])) if by_columns else row_major
    b = _operand(g, [batch, k, n], layout, rng, "b", dtype if rng.random() < 0.95 else T.HALF)
    _finish(g, g.matmul(a, b), [batch, m, n], row_major, rng)


def convolution(g, rng):
    axes, groups = rng.choice([2] * 8 + [1, 3]), rng.choice([1] * 7 + [2])
    window, stride, dilation = ([rng.choice(x) for _ in range(axes)] for x in ([1, 2, 3, 3], [1, 1, 2], [1] * 6 + [2]))
    padding = [rng.choice([0, n // 2]) for n in window]
    reach = [d * (w - 1) + 1 - 2 * p for d, w, p in zip(dilation, window, padding)]
    image = [rng.choice([1, 2, 5]), groups * size(rng, 64), *(max(r, rng.randint(1, 18 // axes)) for r in reach)]
    kernel = [groups * size(rng, 64), image[1] // groups, *window]
    result = [image[0], kernel[0], *((n - r) // s + 1 for n, r, s in zip(image[2:], reach, stride))]
    kind = rng.choice(["fprop", "fprop", "fprop", "dgrad", "wgrad"])
    *inputs, dims = {"fprop": (image, kernel, result), "dgrad": (result, kernel, image)}.get(
        kind, (image, result, kernel)
    )
    layout = rng.choice([channels_last] * 4 + [row_major])
    operands = [_operand(g, x, layout, rng, name, T.NOT_SET) for x, name in zip(inputs, ("first", "second"))]
    y = getattr(g, f"conv_{kind}")(*operands, padding, stride, dilation).set_dim(dims)
    _finish(g, y, dims, layout, rng)


def elementwise(g, rng):
    if rng.random() < 0.5:
        dims, layout = [rng.choice([1, 1, 2, 3]), size(rng), size(rng)], row_major
    else:
        dims, layout = [rng.choice([1, 2, 5]), size(rng, 72), rng.randint(1, 9), rng.randint(1, 9)], channels_last
    _finish(g, g.tensor(dims, layout(dims), name="x"), dims, layout, rng, least=1)
