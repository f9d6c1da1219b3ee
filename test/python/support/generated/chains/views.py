"""The operations that rearrange elements, RoPE, and block scaling."""

import math

import cudnn

from ..layouts import channels_last, packed
from .draft import FP8, compute_type, fits
from .elements import arithmetic, cast


def _moved(d, tensor, dims, x, **facts):
    d.node(x)
    return d.result(tensor, dims, x.top, x.type, low=x.low, exact=x.exact, keeps_type=True, **facts)


def _factored(d, count, rank):
    dims, prime = [1] * rank, 2
    while count > 1:
        prime = prime if prime * prime <= count else count
        while count % prime == 0:
            dims[d.rng.randrange(rank)] *= prime
            count //= prime
        prime += 1
    return dims


def reshaped(d, x, rank):
    dims = _factored(d, math.prod(x.dims), rank)
    tensor = d.graph.reshape(x.tensor, reshape_mode=cudnn.reshape_mode.LOGICAL).set_dim(dims)
    y = _moved(d, tensor, dims, x, inherits=True)
    if d.chance(0.7) or rank < 3:
        d.lay_out(y, d.scrambled(dims, d.layout(dims)))
    return y


def _is_packed(x):
    order = sorted(range(x.rank), key=lambda axis: -x.strides[axis])
    return all(n == 1 or a == b for n, a, b in zip(x.dims, x.strides, packed(x.dims, order)))


def reshape(d):
    x, rank = d.operand(), d.rng.randint(1, 6)
    if d.chance(0.5) or x.source == "view" or (x.strides and not _is_packed(x)):
        return reshaped(d, x, rank)
    if not x.strides:
        d.lay_out(x, d.layout(x.dims))
    dims = _factored(d, math.prod(x.dims), rank)
    y = _moved(d, d.graph.reshape(x.tensor).set_dim(dims), dims, x)
    if rank > 2 and d.chance(0.3):
        y.strides = channels_last(dims)  # The default.
    else:
        d.lay_out(y, d.layout(dims))
    return y


def transpose(d):
    x = d.operand()
    order = d.rng.sample(range(x.rank), x.rank)
    _moved(d, d.graph.transpose(x.tensor, order), [x.dims[axis] for axis in order], x, inherits=True)


def slice_(d):
    x, ranges = d.operand(), []
    for n in x.dims:
        start = d.rng.choice([0, n // 2, d.rng.randrange(n)])
        stop = d.rng.choice([n, d.rng.randint(start + 1, n)])
        ranges.append(slice(start, stop, d.rng.choice([1, 1, 2, 3])) if d.chance(0.6) else slice(None))
    dims, source = (
        [len(range(n)[part]) for n, part in zip(x.dims, ranges)],
        "result" if x.source == "result" else "view",
    )
    _moved(d, d.graph.slice(x.tensor, ranges), dims, x, inherits=True, source=source)


def concatenate(d):
    x = d.operand()
    axis, parts = d.rng.randrange(x.rank), [x]

    def along(n, dims=x.dims):
        return [*dims[:axis], n, *dims[axis + 1 :]]

    for _ in range(d.rng.choice([1, 1, 2, 3])):
        y = d.find(lambda y: y.type == x.type and y.rank == x.rank and along(1, y.dims) == along(1))
        n = y.dims[axis] if y and d.chance(0.4) else d.size(max(x.dims[axis], 8))
        if fits(along(n + sum(part.dims[axis] for part in parts))):
            parts.append(y if y and y.dims[axis] == n else d.input(along(n), x.type))
    d.rng.shuffle(parts)
    d.node(*parts)
    tensor, dims = d.graph.concatenate([y.tensor for y in parts], axis), along(sum(y.dims[axis] for y in parts))
    d.result(tensor, dims, max(y.top for y in parts), x.type, exact=all(y.exact for y in parts), keeps_type=True)


def rope(d):
    def new():
        return d.input([d.size(3), d.size(4), d.size(33), 2 * d.size(40)], d.float_type())

    x = d.operand(lambda x: x.rank == 4 and x.dims[3] % 2 == 0 and x.is_float and x.top < 1e8, new)
    width = d.rng.choice([0, 0, 2 * d.rng.randint(1, x.dims[3] // 2)])
    angles = d.input([x.dims[2] + d.rng.choice([0, 0, 3]), 1, 1, width or x.dims[3]], "FLOAT")
    method = d.graph.rope if d.chance(0.7) else d.graph.rope_backward
    tensor = method(x.tensor, angles.tensor, d.rng.choice([1.0, 1.0, 0.5]), width, compute_type(x))
    d.node(x)
    d.result(tensor, x.dims, 1.5 * x.top, compute_type(x).name, x.type if d.chance(0.6) else None, inherits=True)


def _blocks(d, dims):
    """An axis, a block size, and the dims of the scales."""
    axis = d.rng.choice([axis for axis, n in enumerate(dims) if n > 1][-d.rng.choice([1, 6]) :])
    size = d.rng.choice([16, 32, 32, 4])
    return axis, size, [-(-n // size) if i == axis else n for i, n in enumerate(dims)]


def _dequantize(d, x, scales, axis, size, top):
    sizes = [size if i == axis else 1 for i in range(axis, x.rank)]
    d.node(x, scales)
    y = d.result(d.graph.block_scale_dequantize(x.tensor, scales.tensor, sizes), x.dims, top, hidden=True)
    if d.left > 1 and d.chance(0.5):
        arithmetic(d)
    if not y.read:
        cast(d, y, d.io)


def _small_types(d):
    return d.rng.choice([*FP8, "FP8_E4M3", "FP4_E2M1"]), d.rng.choice(["FP8_E8M0", "FP8_E8M0", "FP8_E4M3", "FLOAT"])


def quantize(d):
    def suits(x):
        return x.is_float and x.type != "DOUBLE" and x.top < 400 and math.prod(x.dims) > 1

    x = d.operand(suits, lambda: d.input([d.size(), 8 * d.size(12)], "BFLOAT16"))
    (axis, size, blocks), (small, of_scales) = _blocks(d, x.dims), _small_types(d)
    first, second = d.graph.block_scale_quantize(x.tensor, size, axis, d.chance(0.2))
    d.node(x)
    facts = {"keeps_type": True, "inherits": True, "final": True}
    y, scales = d.result(first, x.dims, 448, small, **facts), d.result(second, blocks, 1, of_scales, **facts)
    if x.exact and d.left > 1 and d.chance(0.5):
        _dequantize(d, y, scales, axis, size, 2 * x.top)


def dequantize(d):
    dims = d.values[-1].dims if d.values else d.shape(d.rng.randint(1, 4))
    if d.left > 1 and math.prod(dims) > 1:
        (axis, size, blocks), (small, of_scales) = _blocks(d, dims), _small_types(d)
        _dequantize(d, d.input(dims, small), d.positive(blocks, of_scales), axis, size, 14)
