"""Attention and its gradients from their definitions, in NumPy float64."""

import numpy as np

from .attention_case import SOFTCAP


def alibi_slopes(heads):
    power = 2 ** int(np.log2(heads))
    steps = [i + 1 if i < power else i - power + 0.5 for i in range(heads)]
    return 2.0 ** (-8 * np.array(steps) / power)


def visible(case, len_q, len_kv):
    """Which scores count, as [B,1,S_q,S_kv]."""
    row, column = np.arange(case.sq)[:, None], np.arange(case.skv)[None, :]
    len_q, len_kv = (np.reshape(n, (-1, 1, 1, 1)) for n in (len_q, len_kv))
    diagonal = row + (len_kv - len_q) * case.bottom_right
    keep = (row < len_q) & (column < len_kv)
    if case.right is not None:
        keep = keep & (column <= diagonal + case.right)
    if case.left is not None:
        keep = keep & (column > diagonal - case.left)
    return keep


def _sum_to(x, shape):
    return x.sum(axis=tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True)


def attention(case, x, len_q, len_kv, rounded=lambda name, value: value):
    """`x` has the inputs by name. `rounded` is applied wherever an unfused computation would store a tensor."""
    q = x["q"]
    k, v = (np.repeat(x[name], case.hq // x[name].shape[1], axis=1) for name in "kv")
    raw = rounded("s", q @ k.swapaxes(-1, -2) * case.scale_value)
    s = SOFTCAP * np.tanh(raw / SOFTCAP) if case.softcap else raw
    s = s + x.get("bias", 0)
    if case.alibi:
        s = s + alibi_slopes(case.hq)[:, None, None] * (np.arange(case.skv)[None, :] - np.arange(case.sq)[:, None])
    s = np.where(visible(case, len_q, len_kv), s, -np.inf)

    sink = x.get("sink", -np.inf)
    top = np.maximum(s.max(axis=-1, keepdims=True), sink)
    shift = np.where(np.isfinite(top), top, 0)
    total = np.exp(s - shift).sum(axis=-1, keepdims=True) + np.exp(sink - shift)
    divisor = np.where(total > 0, total, 1)
    p = np.exp(s - shift) / divisor
    drop = x.get("keep", 1) / (1 - case.dropout_probability)
    weights = rounded("p", p * drop)
    out = {"o": rounded("o", weights @ v), "stats": top + np.log(divisor), "max": top, "sum_exp": total, "p": p * drop}
    if not case.training:
        return out

    d_o = x["do"]
    row_sums = (d_o * out["o"]).sum(axis=-1, keepdims=True)
    ds = p * (rounded("s", d_o @ v.swapaxes(-1, -2)) * drop - row_sums)
    if case.dbias:
        out["dbias"] = rounded("dbias", _sum_to(rounded("dbias", ds), x["bias"].shape))
    if case.sink:
        out["dsink"] = -_sum_to(np.exp(sink - shift) / divisor * row_sums, sink.shape)
    if case.softcap:
        ds = ds * (1 - np.tanh(raw / SOFTCAP) ** 2)
    out["dp"] = ds = rounded("dp", ds * case.scale_value)
    out["dq"] = rounded("dq", ds @ k)
    for name, heads, every in (
        ("dk", case.hk, ds.swapaxes(-1, -2) @ q),
        ("dv", case.hv, weights.swapaxes(-1, -2) @ d_o),
    ):
        grouped = rounded(name, every).reshape(case.b, heads, case.hq // heads, case.skv, -1)
        out[name] = rounded(name, grouped.sum(axis=2))
    return out
