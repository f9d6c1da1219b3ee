"""dot_product_attention, with JAX's signature and results."""

from __future__ import annotations

import math
import numbers
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .._meshes import varying_like
from . import deep_bias, fused, gradient, plain
from .call import Arrays, Form
from .gradient import HIDDEN


def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
    softcap: float | None = None,
    sinks: ArrayLike | None = None,
) -> Any:
    """jax.nn.dot_product_attention on cuDNN. What that cannot run is computed in plain JAX.

    Args:
        implementation: "cudnn" raises cudnnGraphNotSupportedError in place of falling back; "xla" is plain JAX.
        softcap: c for c * tanh(score / c), before the bias and the masks.
        sinks: [heads], one more logit in each row's softmax. It has a gradient.
    """
    if implementation not in (None, "cudnn", "xla"):
        raise ValueError(f"implementation is {implementation!r}; it must be None, 'cudnn' or 'xla'")
    if not 0 <= (softcap or 0) < math.inf:
        raise ValueError(f"softcap is {softcap}; it must be a finite number above 0, or 0 for none")
    given = {"query": query, "key": key, "value": value, "bias": bias, "mask": mask, "sinks": sinks}
    given |= {"query_seq_lengths": query_seq_lengths, "key_value_seq_lengths": key_value_seq_lengths}
    if isinstance(scale, jax.core.Tracer):
        given["scale"], scale = scale, 1.0
    arrays = {name: jnp.asarray(x) for name, x in given.items() if x is not None}
    if scale is None:
        scale = max((1, *arrays["query"].shape[-1:])) ** -0.5
    left, right = _window(local_window_size)
    right = min(right or 0, 0) if is_causal else right
    form = Form(float(scale), left, right, float(softcap or 0), implementation, bool(return_residual))
    return _compiled(form, arrays)


def _window(size: Any) -> tuple[int | None, int | None]:
    if size is None:
        return None, None
    try:
        left, right = (size, size) if isinstance(size, numbers.Integral) else size
        return operator.index(left), operator.index(right)
    except (TypeError, ValueError):
        raise TypeError(f"local_window_size must be an int or a pair of ints, not {size!r}") from None


def _check(given: Arrays) -> None:
    """All that may have four axes have them by now."""

    def require(name: str, *sizes: Any, dtype: Any = None) -> None:
        """A size may be a set of them, or None for any."""
        x, allowed = given.get(name), [{size} if isinstance(size, int) else size for size in sizes]
        if x is not None and (x.ndim != len(sizes) or any(a and n not in a for n, a in zip(x.shape, allowed))):
            shown = ", ".join(" or ".join(map(str, sorted(a))) if a else "any" for a in allowed)
            raise ValueError(f"{name} has the shape {x.shape}, and must have ({shown})")
        if x is not None and dtype is not None and not jnp.issubdtype(x.dtype, dtype):
            raise ValueError(f"{name} is {x.dtype}, and must be {getattr(dtype, '__name__', dtype)}")

    require("query", None, None, None, None, dtype=jnp.floating)
    (batch, queries, heads, width), dtype = given["query"].shape, given["query"].dtype
    require("key", batch, None, None, width, dtype=dtype)
    _, keys, groups, _ = given["key"].shape
    require("value", batch, keys, groups, None, dtype=dtype)
    if not groups or heads % groups:
        raise ValueError(f"query has {heads} heads, which is no multiple of the {groups} of key and value")
    scores = [{1, size} for size in (batch, heads, queries, keys)]
    require("bias", *scores)
    require("mask", *scores, dtype=jnp.bool)
    require("sinks", heads)
    require("query_seq_lengths", batch, dtype=jnp.integer)
    require("key_value_seq_lengths", batch, dtype=jnp.integer)


def _blind_rows(form: Form, a: Arrays, mask: Array | None) -> Array | None:
    """Which queries see no key, with the axes of the log-sum-exp. None if all are known to see one."""
    queries, keys = a["q"].shape[1], a["k"].shape[1]
    if mask is not None:
        return ~(mask & plain.visible(form, a)).any(-1)
    has_diagonal = min(form.left or 0, form.right or 0) >= 0 and (form.left is None or queries <= keys + form.left)
    if has_diagonal and keys and "len_q" not in a:
        return None
    rows = jnp.arange(queries)[None, None]
    len_q, len_kv = (a[role][:, None, None] for role in ("len_q", "len_kv")) if "len_q" in a else (queries, keys)
    first = 0 if form.left is None else jnp.maximum(rows - form.left, 0)
    last = len_kv - 1 if form.right is None else jnp.minimum(rows + form.right, len_kv - 1)
    return (first > last) | (rows >= len_q)


def _operands(form: Form, given: Arrays) -> Arrays:
    q, k, mask = given["query"], given["key"], given.get("mask")
    a = {"q": (q * given["scale"]).astype(q.dtype) if "scale" in given else q, "k": k, "v": given["value"]}
    wide = jnp.float64 if q.dtype == jnp.float64 else jnp.float32
    if "bias" in given:
        a["bias"] = given["bias"] if given["bias"].dtype == q.dtype else given["bias"].astype(wide)
    if mask is not None:
        a["bias"] = jnp.where(mask, a.get("bias", jnp.zeros((), q.dtype)), -jnp.inf)
    if "sinks" in given:
        a["sinks"] = given["sinks"].astype(wide)
    if "query_seq_lengths" in given or "key_value_seq_lengths" in given:
        for role, name, x in ("len_q", "query_seq_lengths", q), ("len_kv", "key_value_seq_lengths", k):
            a[role] = given.get(name, jnp.full(len(x), x.shape[1])).astype(jnp.int32).clip(0, x.shape[1])
    if (blind := _blind_rows(form, a, mask)) is not None:
        a["blind"] = blind
    return a


def _objection(form: Form, a: Arrays) -> str | None:
    """What keeps a call from cuDNN on any GPU."""
    if form.implementation == "xla":
        return "it was not asked for"
    if a["q"].dtype not in (jnp.float16, jnp.bfloat16):
        return f"the type is {a['q'].dtype}, and cuDNN takes float16 and bfloat16"
    if min(form.left or 0, form.right or 0) < 0:
        return "local_window_size is negative"
    return "an array is empty" if 0 in a["q"].shape + a["v"].shape else None


def _attention(form: Form, given: Arrays) -> Any:
    rows = given["query"].shape[:-1]
    for name in {"query", "key", "value", "bias", "mask"} & given.keys():
        given[name] = given[name][(None,) * (4 - given[name].ndim)]
    _check(given)
    (_, queries, heads, _), (_, keys, groups, _) = given["query"].shape, given["key"].shape
    left = None if form.left is None or form.left >= queries - 1 else form.left
    form = form._replace(left=left, right=None if form.right is None or form.right >= keys - 1 else form.right)
    a = _operands(form, given)

    if reason := _objection(form, a):
        made = fused.fall_back(form, a, reason)
        made = gradient.with_sinks(made, a["sinks"]) if "sinks" in a else made
    else:
        needs_lse = form.wants_lse or "bias" in given or "sinks" in a
        inner, a = form._replace(wants_lse=needs_lse, has_bias="bias" in given), varying_like(a, a)
        made = deep_bias.with_lifted_bias(gradient.attend, inner, a) if inner.has_bias else gradient.attend(inner, a)

    # JAX hides a score with a finite number, so a row with no keys gives the mean of all the values.
    out, blind = made["o"], made["lse"] <= HIDDEN if "bias" in given else a.get("blind")
    if blind is not None and keys and "sinks" not in a:
        mean = jnp.mean(a["v"], 1, a["v"].dtype if out.dtype == jnp.float64 else jnp.float32, keepdims=True)
        mean = mean[:, :, :, None] * jnp.ones((heads // groups, 1), mean.dtype)
        out = jnp.where(blind.mT[..., None], mean.reshape(len(out), 1, *out.shape[2:]).astype(out.dtype), out)
    out = (plain.within(a["len_q"], out) if "len_q" in a else out).reshape(*rows, out.shape[3])
    if not form.wants_lse:
        return out
    return out, jax.lax.stop_gradient(jnp.maximum(made["lse"], HIDDEN)).astype(out.dtype).mT.reshape(rows)


_compiled = jax.jit(_attention, static_argnums=0)
