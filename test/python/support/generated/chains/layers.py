"""Products, convolutions, norms and attention."""

import math

import cudnn

from ..layouts import channels_last, packed, row_major
from .draft import FP8, MOST, USUAL, compute_type, fits
from .elements import cast
from .views import reshaped


def _operand(d, ranks, new, suits=lambda x: True):
    """A float of moderate size and one of these ranks. The latest value may be reshaped for it."""

    def usable(x):
        return x.is_float and x.top < 1e3

    latest = d.find(usable)
    if latest and latest.rank not in ranks and d.left > 1 and d.chance(0.6):
        reshaped(d, latest, d.rng.choice(ranks))
    return d.operand(lambda x: usable(x) and x.rank in ranks and suits(x), new)


def _factor(d, x):
    """A FLOAT result is mostly narrowed before a contraction, as users do."""
    if x.source == "result" and x.type == "FLOAT" and not (x.read or x.keeps_type) and d.chance(0.7):
        d.retype(x, d.io)
    return x.type if not d.chance(d.oddity) else d.rng.choice([*USUAL, *USUAL, *FP8, "INT8"])


def matmul(d):
    x = _operand(d, (2, 3, 3, 4, 5), lambda: d.input(d.shape(d.rng.choice([2, 3, 3, 4, 5])), d.float_type()))
    dtype, is_left = _factor(d, x), d.chance(0.8)
    k, kept = x.dims[-1 if is_left else -2], x.dims[-2 if is_left else -1]

    def product_dims(dims):
        """None unless these go with x."""
        rank = max(x.rank, len(dims))
        a, b = ([1] * (rank - len(y)) + y for y in ((x.dims, dims) if is_left else (dims, x.dims)))
        if len(dims) < 2 or rank > 5 or a[-1] != b[-2] or any(max(p) % min(p) for p in zip(a[:-2], b[:-2])):
            return None
        result = [*map(max, a[:-2], b[:-2]), a[-2], b[-1]]
        return result if fits(result) else None

    other = d.find(lambda y: y.is_float and y.top * x.top * k < 1e6 and y.top < 1e3 and product_dims(y.dims))
    if other and d.chance(0.6):
        top = x.top * other.top * k
    else:
        batch = [d.rng.choice([n, n, 1, n // 2 if n % 2 == 0 else n]) if n > 1 else d.size(3) for n in x.dims[:-2]]
        batch = d.rng.choice([batch, batch, batch, [], batch[1:], [2, *batch][-3:]])
        batch = batch if product_dims([*batch, *([k, 1] if is_left else [1, k])]) and fits([*batch, k]) else []
        rows = math.prod(product_dims([*batch, *([k, 1] if is_left else [1, k])])) // kept
        n = d.size(min(MOST // (rows * kept), MOST // math.prod([*batch, k])))
        dims = [*batch, *([k, n] if is_left else [n, k])]
        by_columns = packed(dims, [*range(len(batch)), len(batch) + 1, len(batch)])
        other = d.weights(dims, k, dtype, by_columns if d.chance(0.5) else row_major(dims))
        top = 3 * x.top * (2 * math.sqrt(k) if dtype == "INT8" else 1)
    a, b = (x, other) if is_left else (other, x)
    d.node(a, b)
    compute = compute_type(a, b)
    d.result(d.graph.matmul(a.tensor, b.tensor, compute), product_dims(other.dims), top, compute.name)


def convolution(d):
    layout = d.rng.choice([row_major, channels_last])

    def new():
        axes = d.rng.choice([2] * 6 + [1, 3])
        dims = [d.size(3), d.size(32), *(d.rng.randint(1, 20 // axes) for _ in range(axes))]
        return d.input(dims, d.float_type(), strides=layout(dims))

    x = _operand(d, (4, 4, 4, 3, 5), new, lambda x: x.dims[1] <= 256)
    dtype, kind = _factor(d, x), d.rng.choice(["fprop"] * 4 + ["dgrad", "wgrad"])
    batch, channels, *sizes = x.dims
    groups = d.rng.choice([n for n in (1, 1, 1, 1, 1, 2, channels) if channels % n == 0])
    window, stride, dilation = ([d.rng.choice(x) for _ in sizes] for x in ([1, 2, 3, 3], [1, 1, 2], [1] * 6 + [2]))
    spans = [gap * (w - 1) + 1 for gap, w in zip(dilation, window)]
    padding = [span // 2 if span > n or d.chance(0.6) else 0 for span, n in zip(spans, sizes)]
    axes = list(zip(sizes, spans, padding, stride))
    if kind == "dgrad":
        far = [(n - 1) * step + span - 2 * pad for n, span, pad, step in axes]
    else:
        far = [(n + 2 * pad - span) // step + 1 for n, span, pad, step in axes]
    room = min(MOST // max(batch * math.prod(far), 1), MOST // (channels // groups * math.prod(window))) // groups
    if min(far) < 1 or room < 1:
        return
    features = groups * d.size(min(room, 64 // groups))
    image = [batch, features, *far]
    kernel = [channels, features // groups] if kind == "dgrad" else [features, channels // groups]
    second, dims = (image, kernel + window) if kind == "wgrad" else (kernel + window, image)
    terms = batch * math.prod(far) if kind == "wgrad" else channels // groups * math.prod(window)
    other = d.weights(second, terms, x.type if dtype == "INT8" else dtype, layout(second))
    compute = compute_type(x, other)
    tensor = getattr(d.graph, f"conv_{kind}")(
        x.tensor, other.tensor, padding, stride, dilation, compute_data_type=compute
    )
    d.node(x)
    y = d.result(tensor.set_dim(dims), dims, 3 * x.top, compute.name, inherits=True)
    if d.chance(0.7):
        d.lay_out(y, d.scrambled(dims, layout(dims)))


def _norm_shapes(d, kind, dims):
    """The dims of the scale and of the statistics."""
    channels = [1, dims[1], *[1] * (len(dims) - 2)]
    if kind in ("batchnorm", "instancenorm"):
        return channels, channels if kind == "batchnorm" else [dims[0], *channels[1:]]
    first = d.rng.choice([len(dims) - 1, d.rng.randint(1, len(dims) - 1)])
    while math.prod(dims[first:]) == 1:
        first -= 1
    scale, statistics = [1] * first + dims[first:], dims[:first] + [1] * (len(dims) - first)
    if kind == "adalayernorm":
        return [d.rng.choice([dims[0], dims[0], 1]), *scale[1:]], statistics
    return scale[d.rng.choice([0, first, d.rng.randint(0, first)]) :], statistics


def norm(d):
    kind = d.rng.choice(["layernorm"] * 3 + ["rmsnorm"] * 3 + ["adalayernorm", "instancenorm", "batchnorm"])
    first = 2 if kind in ("instancenorm", "batchnorm") else 1

    def new():
        return d.input([d.size(4), d.size(33), *[d.size(3)] * d.chance(0.5), max(d.size(100), 2)], d.float_type())

    x = _operand(d, range(first + 1, 7), new, lambda x: math.prod(x.dims[first:]) > 1)
    parameters, statistics = _norm_shapes(d, kind, x.dims)
    wide, g = compute_type(x).name, d.graph
    dtype = d.rng.choice([wide, wide if first == 2 or wide == "DOUBLE" else d.io])
    scale, operands = d.input(parameters, dtype).tensor, [x]

    def saved():
        return d.input(statistics, wide, expands=False).tensor

    if d.chance(0.35):
        dy = d.find(lambda y: y is not x and y.dims == x.dims and y.is_float and y.top < 1e3)
        operands.append(dy if dy and (dy.type == "DOUBLE") == (x.type == "DOUBLE") else d.input(x.dims, x.type))
        more = {"has_dbias": d.chance(0.5)} if kind == "rmsnorm" else {"mean": saved()}
        y, *small = getattr(g, f"{kind}_backward")(operands[1].tensor, x.tensor, scale, inv_variance=saved(), **more)
        top, facts = 100 * operands[1].top, {"dims": parameters, "top": 8 * operands[1].top * math.prod(statistics)}
        facts["top"] *= math.prod(x.dims[2:]) * x.dims[0] if first == 2 else 1
    else:
        bias = d.input(parameters, dtype).tensor if kind != "rmsnorm" or d.chance(0.3) else None
        epsilon = d.rng.choice([1e-5, 1e-3]) if d.chance(0.6) else g.tensor([1] * x.rank, is_pass_by_value=True)
        top, facts = 50, {"dims": statistics, "top": x.top + 320}
        if kind == "batchnorm" and d.chance(0.4):
            mean, inverse = (d.positive(statistics, wide).tensor for _ in range(2))
            y, small, top = g.batchnorm_inference(x.tensor, mean, inverse, scale, bias), [], 10 * x.top + 80
        elif kind == "batchnorm":
            y, *small = g.batchnorm(x.tensor, scale, bias, None, None, epsilon, None)
        else:
            phase = d.rng.choice([cudnn.norm_forward_phase.TRAINING, *[cudnn.norm_forward_phase.INFERENCE] * 2])
            y, *small = getattr(g, kind)(phase, x.tensor, scale, bias, epsilon)
    d.node(*operands)
    for tensor in filter(None, small):
        d.result(tensor, natural=wide, dtype=wide, inherits=True, **facts)
    d.result(y, x.dims, top, wide, x.type if d.chance(0.6) else None, inherits=True)


def attention(d):
    dtype = d.io if d.io in ("HALF", "BFLOAT16") else "BFLOAT16"

    def suits(x):
        is_ready = x.type in ("HALF", "BFLOAT16")
        return x.rank == 4 and 8 <= x.dims[3] <= 128 and x.top < 100 and (is_ready or (x.is_float and d.left > 1))

    q = d.operand(suits, lambda: d.input([d.size(2), d.size(4), d.size(40), d.rng.choice([8, 24, 36, 64, 100])], dtype))
    q = q if q.type in ("HALF", "BFLOAT16") else cast(d, q, dtype)
    batch, heads, length, width = q.dims
    keys = d.size(MOST // (batch * heads * max(length, width)))
    dims = [batch, d.rng.choice([heads, heads, 1]), keys, width]
    k, v = (q, q) if d.chance(0.15) and fits([*q.dims[:3], length]) else (d.input(dims, q.type) for _ in range(2))
    options = {"attn_scale": width**-0.5, "use_causal_mask": d.chance(0.5), "generate_stats": d.chance(0.25)}
    o, stats = d.graph.sdpa(q.tensor, k.tensor, v.tensor, **options)
    d.node(q)
    if stats:
        d.result(stats, [*q.dims[:3], 1], 100 * q.top, keeps_type=True, inherits=True)
    d.result(o, q.dims, v.top, q.type, keeps_type=True, inherits=True)
