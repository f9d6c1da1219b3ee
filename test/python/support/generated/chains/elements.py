"""Every pointwise mode, with its operands inside its domain; reductions; random numbers."""

import math

import numpy as np

import cudnn

from .draft import BOOLEANS, INTEGERS, compute_type, data_type, fits

_ACTIVATIONS = ("RELU", "TANH", "SIGMOID", "ELU", "GELU", "GELU_APPROX_TANH", "SOFTPLUS", "SWISH")
_ORDERS = ("CMP_GT", "CMP_GE", "CMP_LT", "CMP_LE")
_LOGIC = ("LOGICAL_AND", "LOGICAL_OR")
# The largest magnitude that each mode is given, and that of its result.
_SMOOTH = {
    **{f"{name}_FWD": (1e4, lambda top: top + 2) for name in _ACTIVATIONS},
    **dict.fromkeys(("TANH_FWD", "SIGMOID_FWD", "ERF"), (1e4, lambda top: 1)),
    **dict.fromkeys(("SIN", "COS"), (100, lambda top: 1)),
    "TAN": (1.3, lambda top: 4),
    "EXP": (9, math.exp),
}
# These rise or fall on the positive numbers.
_POSITIVE = {"LOG": math.log, "SQRT": math.sqrt, "RSQRT": lambda x: x**-0.5, "RECIPROCAL": lambda x: 1 / x}
_TOPS = {
    "ADD": lambda a, b: a + b,
    "SUB": lambda a, b: a + b,
    "MUL": lambda a, b: a * b,
    "ADD_SQUARE": lambda a, b: a + b * b,
    "MAX": max,
    "MIN": max,
}


def _broadcast(*shapes):
    try:
        return list(np.broadcast_shapes(*map(tuple, shapes)))
    except ValueError:
        return None


def _widest(*operands):
    return compute_type(*operands).name


def pointwise(d, mode, operands, top, fields=None, compute=None, natural=None, dims=None, **facts):
    ports = {f"IN_{i}": x.tensor for i, x in enumerate(operands)}
    tensor = d.graph._one("pointwise", "", compute or compute_type(*operands), ports, mode=mode, **(fields or {}))
    if dims:
        tensor.set_dim(dims)
    d.node(*operands)
    dims = dims or _broadcast(*(x.dims for x in operands))
    return d.result(tensor, dims, top, natural or _widest(*operands), **facts)


def cast(d, x, dtype):
    return pointwise(d, "IDENTITY", [x], x.top, low=x.low, exact=x.exact, dtype=dtype)


def bounded(d, most, suits=lambda x: True, make=None):
    """A value of at most this magnitude. It may take a node, and is None if none can be spared."""
    x = d.operand(suits, make)
    if x.top <= most:
        return x
    return pointwise(d, "TANH_FWD", [x], 1) if d.left > 1 else None


def _positive(d, most):
    x = d.operand()
    if x.low > 0.01 and x.top <= most:
        return x
    if d.left > 1 and x.top**2 + 1 <= most:
        return pointwise(d, "ADD_SQUARE", [d.scalar(x.rank, 0.5), x], x.top**2 + 0.5, low=0.5)
    return d.operand(lambda y: y.low > 0.01 and y.top <= most, lambda: d.positive(x.dims))


def _partner_dims(d, dims):
    """Dims that broadcast with these, either way."""
    if d.chance(0.4):
        return dims
    part = [n if d.chance(0.55) else 1 for n in dims]
    if d.chance(0.25):
        wider = [d.size(8) if n == 1 else kept for n, kept in zip(dims, part)]
        wider = [d.size(4)] * (len(dims) < 6 and d.chance(0.3)) + wider
        return wider if fits(_broadcast(wider, dims)) else part
    return part[d.rng.randrange(len(part)) :] if d.chance(0.45) else part


def _partner(d, x, suits=lambda y: True, make=None, numbers=(0.5, -1.25, 2.0, 0.1, 3, -2)):
    """An earlier value, a scalar or a new input."""

    def goes_with(y):
        dims = _broadcast(x.dims, y.dims)
        return dims and fits(dims) and suits(y) and (y is not x or d.chance(0.15))

    if d.chance(0.5) and (y := d.find(goes_with)):
        return y
    if d.chance(0.2):
        return d.scalar(x.rank, d.rng.choice(numbers))
    y = (make or d.input)(_partner_dims(d, x.dims))
    d.values.insert(0, y)
    return y


def _settings(d, mode):
    name = mode.rpartition("_")[0]
    if d.chance(0.5):
        return {}
    if name == "RELU":
        drawn = {"relu_lower_clip_slope": 0.25, "relu_lower_clip": d.rng.choice([-0.5, 0.25]), "relu_upper_clip": 1.5}
        return {key: value for key, value in drawn.items() if d.chance(0.5)}
    return {"SWISH": {"swish_beta": 1.75}, "SOFTPLUS": {"softplus_beta": 0.5}}.get(name, {})


def smooth(d):
    mode = d.rng.choice([*_SMOOTH, "RELU_FWD", "RELU_FWD"])
    (most, top), fields = _SMOOTH[mode], _settings(d, mode)
    if x := bounded(d, most):
        exact = x.exact and mode == "RELU_FWD" and "relu_lower_clip_slope" not in fields
        low = math.exp(-x.top) if mode == "EXP" else 0
        pointwise(d, mode, [x], top(x.top), fields, exact=exact, low=low * (low > 0.01))


def plain(d):
    x, mode = d.operand(), d.rng.choice(["ABS", "NEG", "IDENTITY", "IDENTITY", "CEIL", "FLOOR", "GEN_INDEX"])
    if mode == "GEN_INDEX":
        axis, dtype = d.rng.randrange(x.rank), d.rng.choice(["INT32", "INT32", "FLOAT"])
        return pointwise(d, mode, [x], x.dims[axis], {"axis": axis}, data_type(dtype), dtype, exact=True)
    if mode in ("CEIL", "FLOOR"):
        return pointwise(d, mode, [x], x.top + 1, exact=x.exact, final=not x.exact)
    wider = [d.size(8) if n == 1 else n for n in x.dims]
    dims = wider if d.chance(0.3) and fits(wider) else None
    return pointwise(d, mode, [x], x.top, dims=dims, exact=x.exact, low=x.low * (mode != "NEG"))


def of_positive(d):
    x, mode = _positive(d, 1e4), d.rng.choice([*_POSITIVE, "POW", "DIV", "DIV"])
    if mode in _POSITIVE:
        ends = [_POSITIVE[mode](end) for end in (x.low, x.top)]
        return pointwise(d, mode, [x], max(map(abs, ends)), low=max(min(ends), 0))
    if mode == "DIV":
        above = _partner(d, x, lambda y: y.top < 1e8)
        return pointwise(d, mode, [above, x], above.top / x.low)
    power = _partner(d, x, lambda y: y.top <= 2, d.positive, (2.0, 0.5, -1.0, 1.5, 2))
    return pointwise(d, mode, [x, power], max(x.top, 1 / x.low) ** power.top)


def arithmetic(d):
    mode, x = d.rng.choice([*_TOPS, "ADD", "ADD", "MUL", "MUL"]), d.operand(lambda x: x.top < 1e6)
    operands = [x, _partner(d, x, lambda y: y.top < 1e6)][:: d.rng.choice([1, 1, -1])]
    exact = mode in ("MAX", "MIN") and all(y.exact for y in operands)
    pointwise(d, mode, operands, _TOPS[mode](*(y.top for y in operands)), exact=exact)


def gradient(d):
    mode, loss = f"{d.rng.choice(_ACTIVATIONS)}_BWD", d.operand()
    x = _partner(d, loss, lambda y: y.top < 1e3 and (y.exact or mode != "RELU_BWD"))
    pointwise(d, mode, [loss, x], 1.2 * loss.top, _settings(d, mode))


def remainder(d):
    x = d.operand(lambda x: x.exact)
    divisor = _partner(d, x, lambda y: y.exact and y.low > 0.01, d.positive, (0.75, 2.0, 3))
    pointwise(d, "MOD", [x, divisor], divisor.top, exact=True)


def predicate(d):
    mode = d.rng.choice([*_ORDERS, "CMP_EQ", "CMP_NEQ", *_LOGIC, "LOGICAL_NOT"])
    loose = mode in _ORDERS and d.chance(0.3)
    x = d.operand(lambda x: x.exact or loose)

    def alike(dims):
        """Small whole numbers, so that some are equal and some are 0."""
        dtype = d.rng.choice(BOOLEANS) if mode in _LOGIC and d.chance(0.5) else d.any_type()
        return d.input(dims, dtype, d.noise.integers(0, 3, dims))

    operands = [x] if mode == "LOGICAL_NOT" else [x, _partner(d, x, lambda y: y.exact, alike, (0.0, 1.0, 0, 1))]
    compute = data_type("BOOLEAN") if all(y.type in BOOLEANS for y in operands) and "LOGICAL" in mode else None
    natural = d.rng.choice(["BOOLEAN", "BOOLEAN", "BYTE_BOOLEAN", "FLOAT", d.io])
    return pointwise(d, mode, operands, 1, None, compute, natural, exact=x.exact, final=not x.exact)


def select(d):
    mask = d.find(lambda x: x.exact and x.type in BOOLEANS)
    x = _partner(d, mask) if mask else d.operand()
    if not mask:
        dims = [n if d.chance(0.7) else 1 for n in x.dims]
        mask = d.input(dims, d.rng.choice([*BOOLEANS, "BOOLEAN", "INT32", d.io]), d.noise.integers(0, 2, dims))
    dims = _broadcast(x.dims, mask.dims)
    other = d.find(lambda y: y is not x and _broadcast(y.dims, dims) == dims) or d.scalar(len(dims), -1.5)
    operands = [x, other][:: d.rng.choice([1, -1])]
    pointwise(d, "BINARY_SELECT", [*operands, mask], max(x.top, other.top), exact=x.exact and other.exact)


def integers(d):
    def suits(y):
        return y.is_integer and y.exact and y.top < 2000

    def new(dims):
        return d.input(dims, d.rng.choice(INTEGERS))

    x = d.operand(suits, lambda: new(d.values[-1].dims if d.values else d.shape(d.rng.randint(1, 6))))
    mode, dtype = d.rng.choice([*_TOPS, "DIV", "MOD", "ABS", "NEG"]), d.rng.choice(["INT32", "INT32", "INT64"])
    operands, top = [x], x.top
    if mode in ("DIV", "MOD"):
        operands.append(_partner(d, x, lambda y: suits(y) and y.low, lambda dims: d.positive(dims, dtype), (2, 3)))
    elif mode in _TOPS:
        operands.append(_partner(d, x, suits, new, (2, -3)))
        top = _TOPS[mode](x.top, operands[1].top)
    pointwise(d, mode, operands, top, None, data_type(dtype), dtype, exact=True)


def _reduce(d, x, mode, dims, top, **facts):
    whole = x.is_integer and x.exact and mode in ("ADD", "MAX", "MIN", "AMAX") and top < 1e4 and d.chance(0.5)
    natural = "INT32" if whole else _widest(x)
    tensor = d.graph.reduction(x.tensor, getattr(cudnn.reduction_mode, mode), data_type(natural)).set_dim(dims)
    d.node(x)
    y = d.result(tensor, dims, top, natural, exact=x.exact and mode in ("MAX", "MIN", "AMAX"), **facts)
    if d.chance(0.6):
        d.lay_out(y, d.scrambled(dims, d.layout(dims)))
    else:
        y.inherits = True
    return y


def reduction(d):
    mode = d.rng.choice(["ADD", "ADD", "ADD", "AVG", "MAX", "MIN", "AMAX", "NORM1", "NORM2", "MUL", "MUL_NO_ZEROS"])
    x = d.operand(lambda x: x.top < 1e8 and (x.exact or mode != "MUL_NO_ZEROS"))
    axes = d.rng.sample(range(x.rank), d.rng.choice([1, 1, d.rng.randint(1, x.rank), x.rank]))
    dims = list(x.dims)
    for axis in [x.rank - 1] if d.chance(0.25) else axes:
        factors = [k for k in (2, 3, 4, 8, 32) if dims[axis] % k == 0]
        dims[axis] = dims[axis] // d.rng.choice(factors) if factors and d.chance(0.2) else 1
    terms = math.prod(x.dims) // math.prod(dims)
    if not mode.startswith("MUL"):
        return _reduce(d, x, mode, dims, x.top * {"ADD": terms, "NORM1": terms, "NORM2": terms**0.5}.get(mode, 1))
    if terms <= 12 and x.top**terms < 1e12:
        return _reduce(d, x, mode, dims, max(x.top**terms, 1))
    # Long products stay finite only if their factors are near 1.
    factors = np.exp(d.noise.normal(0, terms**-0.5, x.dims)) * d.noise.choice([-1, 1], x.dims)
    factors *= d.noise.random(x.dims) > 0.2 * (mode == "MUL_NO_ZEROS")
    return _reduce(d, d.input(x.dims, d.rng.choice(["HALF", "FLOAT"]), factors), mode, dims, 1e3)


def softmax(d):
    """It is no operation of its own, so this is how users write it."""
    if d.left < 5:
        return
    x = d.operand(lambda x: x.top < 1e3)
    axis, wide = d.rng.choice([x.rank - 1, d.rng.randrange(x.rank)]), {"dtype": _widest(x)}
    dims = [1 if i == axis else n for i, n in enumerate(x.dims)]
    shifted = pointwise(d, "SUB", [x, _reduce(d, x, "MAX", dims, x.top, **wide)], 2 * x.top, **wide)
    powers = pointwise(d, "EXP", [shifted], 1, **wide)
    pointwise(d, "DIV", [powers, _reduce(d, powers, "ADD", dims, x.dims[axis], low=1, **wide)], 1)


def random(d):
    """Alone, or as the mask of a dropout."""
    x = d.find()
    dims = x.dims if x else d.shape(d.rng.randint(1, 6))
    probability, ones = d.rng.choice([0.5, 0.1, 0.9, 0.75, 0.3, 0.0, 1.0]), [1] * len(dims)
    if d.chance(0.25):
        fields = {"distribution": "BERNOULLI", "bernoulli_probability": probability, "seed": d.rng.getrandbits(50)}
        tensor = d.graph._one("rng", "", None, {}, dim=dims, **fields)
    else:
        dtype, bits = d.rng.choice([("INT64", 62), ("INT64", 62), ("INT32", 31)])
        seed, offset = (d.input(ones, dtype, np.full(ones, d.rng.getrandbits(bits))).tensor for _ in range(2))
        tensor = d.graph.rng(seed, offset, dims, probability)
    d.node()
    mask = d.result(tensor, dims, 1, exact=True)
    if x and d.left and d.chance(0.7):
        pointwise(d, "MUL", [x, mask], x.top, exact=x.exact)
