"""Attention in JAX's own operations, for the calls that cuDNN cannot run. It stores all of the scores."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from .call import INPUTS, Arrays, Form, results_of


def visible(form: Form, a: Arrays) -> Array:
    """Whether the window and the lengths let each query see each key, as [B or 1, 1, T, S]."""
    rows, columns = jnp.indices((1, 1, a["q"].shape[1], a["k"].shape[1]))[2:]
    keep = jnp.ones_like(rows, bool)
    if form.left is not None:
        keep &= rows - columns <= form.left
    if form.right is not None:
        keep &= columns - rows <= form.right
    if "len_q" in a:
        keep &= (rows < a["len_q"][:, None, None, None]) & (columns < a["len_kv"][:, None, None, None])
    return keep


def within(lengths: Array, x: Array) -> Array:
    """With zeros beyond each sequence's length."""
    return jnp.where((jnp.arange(x.shape[1]) < lengths[:, None])[:, :, None, None], x, 0)


def forward(form: Form, a: Arrays) -> Arrays:
    """A row that sees no key gives zeros, and a log-sum-exp of -inf."""
    q, k, v = (within(a[f"len_{side}"], a[x]) if "len_q" in a else a[x] for x, side in zip("qkv", ("q", "kv", "kv")))
    (batch, queries, heads, _), (_, keys, groups, _) = q.shape, k.shape
    wide = jnp.float64 if q.dtype == jnp.float64 else jnp.float32
    q = q.reshape(batch, queries, groups, heads // groups, q.shape[3])
    scores = jnp.einsum("btkgd,bskd->bkgts", q, k, preferred_element_type=wide) * form.scale
    scores = scores.reshape(batch, heads, queries, keys)
    if form.softcap:
        scores = form.softcap * jnp.tanh(scores / form.softcap)
    scores = jnp.where(visible(form, a), scores + a["bias"].astype(wide) if "bias" in a else scores, -jnp.inf)
    top = jax.lax.stop_gradient(scores.max(-1, keepdims=True, initial=-jnp.inf))
    is_blind = top == -jnp.inf
    weights = jnp.exp(scores - jnp.where(is_blind, 0, top))
    total = jnp.where(is_blind, 1, weights.sum(-1, keepdims=True))
    weights = (weights / total).astype(v.dtype).reshape(batch, groups, heads // groups, queries, keys)
    o = jnp.einsum("bkgts,bske->btkge", weights, v).reshape(batch, queries, heads, v.shape[3])
    return {"o": o, "lse": (top + jnp.log(total))[..., 0]}


def run(form: Form, a: Arrays) -> Arrays:
    """Either pass. As for cuDNN, the backward one is given O and the log-sum-exp, which may count a sink."""
    if "do" not in a:
        return forward(form, a)

    def weighted(learned: Arrays) -> Array:
        mine = forward(form, {role: a[role] for role in INPUTS if role in a} | learned)
        share = jnp.exp(mine["lse"] - a["lse"]).mT[..., None]
        return (share * (mine["o"] - a["o"].astype(share.dtype)) * a["do"]).sum()

    gradients = jax.grad(weighted)({role[1:]: a[role[1:]] for role in results_of(form, a)})
    return {f"d{role}": x for role, x in gradients.items()}
