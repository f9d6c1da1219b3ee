"""Attention with the arguments of JAX's function, and its gradients, in NumPy and float64."""

import jax.numpy as jnp
import numpy as np

HIDDEN = -0.7 * float(np.finfo(np.float32).max)
LEARNED = ("query", "key", "value", "bias", "sinks")


def random(seed, *shape, dtype=jnp.bfloat16):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def operands(batch=2, queries=24, keys=40, heads=4, groups=2, width=16, dtype=jnp.bfloat16):
    sizes = {"query": (queries, heads), "key": (keys, groups), "value": (keys, groups)}
    return {name: random(i, batch, *size, width, dtype=dtype) for i, (name, size) in enumerate(sizes.items())}


def exact(seed, rounding=np.float64, *, query, key, value, bias=None, mask=None, sinks=None, softcap=None, **options):
    """Gives "out", "residual" and the gradients. With `rounding`, each matrix is rounded to that type."""

    def rounded(x):
        return x.astype(rounding).astype(np.float64)

    (batch, queries, heads, width), (_, keys, groups, _) = query.shape, key.shape
    q, k, v, do = (np.asarray(x, np.float64).swapaxes(1, 2) for x in (query, key, value, seed))
    k, v = (x.repeat(heads // groups, 1) for x in (k, v))
    rows, columns = np.indices((queries, keys))
    window = options.get("local_window_size", max(queries, keys))
    left, right = (window, window) if isinstance(window, int) else window
    real = rows[:, :1] < np.reshape(options.get("query_seq_lengths", queries), (-1, 1, 1, 1))
    keep = real & (columns < np.reshape(options.get("key_value_seq_lengths", keys), (-1, 1, 1, 1)))
    keep = keep & (rows - columns <= left) & (columns - rows <= right) & (True if mask is None else mask)
    keep = keep & (columns <= rows if options.get("is_causal") else True)
    added = np.asarray(0 if bias is None else bias, np.float64)
    keep = keep & (added > HIDDEN)

    scale = options.get("scale", width**-0.5)
    scores = rounded(q @ k.swapaxes(2, 3) * scale)
    slope = 1 - np.tanh(scores / softcap) ** 2 if softcap else 1
    scores = softcap * np.tanh(scores / softcap) if softcap else scores
    scores = np.where(keep, np.where(added <= -(2**28), 0, scores) + added, HIDDEN)  # As in JAX's float32.
    sink = np.broadcast_to(np.reshape(-np.inf if sinks is None else sinks, (-1, 1, 1)), (batch, heads, queries, 1))
    scores = np.concatenate([scores, sink], 3)
    top = scores.max(3, keepdims=True)
    total = np.exp(scores - top).sum(3, keepdims=True)
    p, p_sink = np.split(np.exp(scores - top) / total * real, [keys], 3)
    out = rounded(rounded(p) @ v)
    mean = (do * out).sum(3, keepdims=True)
    ds = rounded(p * (rounded(do @ v.swapaxes(2, 3)) - mean) * keep)

    def shared(x):
        return rounded(x).reshape(batch, groups, -1, keys, x.shape[3]).sum(2).swapaxes(1, 2)

    made = {"out": out.swapaxes(1, 2), "residual": (top + np.log(total))[..., 0].swapaxes(1, 2)}
    made["query"] = (ds * slope @ k * scale).swapaxes(1, 2)
    made["key"] = shared((ds * slope).swapaxes(2, 3) @ q * scale)
    made["value"] = shared(rounded(p).swapaxes(2, 3) @ do)
    if bias is not None:
        ones = tuple(axis for axis in range(4) if ((1,) * 4 + added.shape)[axis - 4] == 1)
        made["bias"] = ds.sum(ones).reshape(added.shape)
    if sinks is not None:
        made["sinks"] = -(p_sink * mean).sum((0, 2, 3))
    with np.errstate(over="ignore"):
        return {name: rounded(x) for name, x in made.items()}


def check(made, seed, arguments):
    """The largest error may be twice that of an unfused computation in the same type, plus half a rounding step."""
    dtype = arguments["query"].dtype
    wanted, rough = exact(seed, **arguments), exact(seed, dtype, **arguments)
    for name, x in made.items():
        x, y, z = np.asarray(x, np.float64), wanted[name], rough[name]
        assert x.shape == y.shape, name
        if name == "residual":
            assert (x[y <= HIDDEN] == z[y <= HIDDEN]).all()
            x, y, z = (array[y > HIDDEN] for array in (x, y, z))
        limit = 2 * np.abs(z - y).max(initial=0) + float(jnp.finfo(dtype).eps) / 2 * np.abs(y).max(initial=0)
        assert np.abs(x - y).max(initial=0) <= limit, (
            f"{name} is off by {np.abs(x - y).max()}, and the limit is {limit}"
        )
