"""Small fusions in every layout and with every broadcast. Each must be refused, or give right values."""

import functools
import itertools

import cudnn

FLOAT = cudnn.data_type.FLOAT
ROW, COLUMN, SWAPPED = "012", "021", "102"


def strides(dims, order):
    """`order` lists the axes from the slowest."""
    result, step = [0] * len(dims), 1
    for axis in map(int, reversed(order)):
        result[axis], step = step, step * dims[axis]
    return result


def _tensor(g, dims, order, name=""):
    return g.tensor(dims, strides(dims, order), name=name)


def _output(y, dims, order):
    return y.set_dim(dims).set_stride(strides(dims, order)).set_name("y").set_output(True)


def _sum(g, x, dims, order):
    _output(g.reduction(x, cudnn.reduction_mode.ADD).set_data_type(FLOAT), dims, order)


def _parts(dims):
    """All dims that broadcast to these."""
    return [list(part) for part in itertools.product(*({1, size} for size in dims))]


def elementwise(g, dims, order, operand):
    x = _tensor(g, dims, order, "x")
    (g.add(x, _tensor(g, operand, order, "operand")) if operand else g.tanh(x)).set_name("y").set_output(True)


def lone_sum(g, dims, order, result):
    _sum(g, _tensor(g, dims, order, "x"), result, order)


def _product(g, dims):
    return g.matmul(g.tensor([*dims[:2], 64]), g.tensor([dims[0], 64, dims[2]]))


def product_epilogue(g, dims, order, operand, operand_order):
    _output(g.tanh(g.add(_product(g, dims), _tensor(g, operand, operand_order, "operand"))), dims, order)


def product_sum(g, dims, result, order):
    _sum(g, _product(g, dims), result, order)


def product_operands(g, sizes, first, second):
    m, k, n = sizes
    g.tanh(g.matmul(_tensor(g, [2, m, k], first), _tensor(g, [2, k, n], second))).set_output(True)


def convolution(g, kind, channels, layouts, ending):
    """`layouts` are those of both inputs and the output. `ending` is None, "gelu", "sum" or an operand's full axes."""
    image, kernel, result = [2, channels, 6, 8], [32, channels, 3, 3], [2, 32, 6, 8]
    *inputs, dims = {
        "fprop": (image, kernel, result),
        "dgrad": (result, kernel, image),
        "wgrad": (image, result, kernel),
    }[kind]
    operands = [_tensor(g, size, order, name) for size, order, name in zip(inputs, layouts, ("first", "second"))]
    y = getattr(g, f"conv_{kind}")(*operands, [1, 1], [1, 1], [1, 1]).set_dim(dims)
    if ending == "sum":
        return _sum(g, y, [1, dims[1], 1, 1], layouts[2])
    if isinstance(ending, tuple):
        y = g.add(y, _tensor(g, [size if kept else 1 for size, kept in zip(dims, ending)], layouts[2], "operand"))
    _output(g.gelu(y) if ending else y, dims, layouts[2])


def _rows():
    orders = {1: ["0"], 2: ["01", "10"], 3: [ROW, COLUMN, SWAPPED], 4: ["0123", "0231", "1230"]}
    for dims in (
        [48],
        [32, 48],
        [2, 32, 48],
        [1, 32, 48],
        [3, 7, 5],
        [8, 16, 1],
        [8, 1, 16],
        [2, 32, 6, 8],
        [3, 5, 7, 9],
    ):
        for order, part in itertools.product(orders[len(dims)], _parts(dims)):
            yield elementwise, dims, order, part
            yield (elementwise, dims, order, None) if part == dims else (lone_sum, dims, order, part)
    for dims in ([2, 32, 48], [3, 17, 9]):
        for order, part in itertools.product(orders[3], _parts(dims)):
            yield from ((product_epilogue, dims, output, part, order) for output in orders[3])
            yield from [(product_sum, dims, part, order)] * (part != dims)
    for sizes in ((32, 64, 48), (17, 33, 9), (1, 64, 48), (32, 64, 1)):
        yield from ((product_operands, sizes, *pair) for pair in itertools.product(orders[3], repeat=2))
    for kind, channels, layouts in itertools.product(
        ("fprop", "dgrad", "wgrad"), (16, 12, 3), itertools.product(orders[4], repeat=3)
    ):
        plain = set(layouts) == {"0231"}
        masks = list(itertools.product((0, 1), repeat=4)) if plain else [(0, 1, 0, 0)]
        if channels == 16 or "1230" not in layouts:
            yield from (
                (convolution, kind, channels, layouts, ending) for ending in (None, "gelu", *["sum"] * plain, *masks)
            )


GRID = {
    " ".join([make.__name__, *(str(x).replace(" ", "").replace("'", "") for x in arguments)]): functools.partial(
        lambda graph, make, arguments: make(graph, *arguments), make=make, arguments=arguments
    )
    for make, *arguments in _rows()
}
