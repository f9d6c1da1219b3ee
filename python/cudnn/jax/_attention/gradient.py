"""Attention under grad, and its sinks."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from .._meshes import sharded_like
from . import batching
from .call import INPUTS, Arrays, Form

# What jax.nn.dot_product_attention puts in the place of a score that is hidden.
HIDDEN = -0.7 * float(jnp.finfo(jnp.float32).max)


def with_sinks(made: Arrays, sinks: Array) -> Arrays:
    lse = jnp.logaddexp(made["lse"], sinks[:, None])
    share = jnp.exp(made["lse"] - jnp.where(lse == -jnp.inf, 0, lse))
    return {"o": (made["o"] * share.mT[..., None]).astype(made["o"].dtype), "lse": lse}


def _attend(form: Form, a: Arrays) -> Arrays:
    """Besides INPUTS, `a` may have "sinks", and "blind", which is true for the rows that see no key."""
    made = batching.run(form, {role: a[role] for role in INPUTS if role in a})
    made["o"] = sharded_like(made["o"], a["q"])
    if "blind" in a:
        made["o"] = jnp.where(a["blind"].mT[..., None], 0, made["o"])
        if "lse" in made:
            made["lse"] = jnp.where(a["blind"], -jnp.inf, made["lse"])
    return with_sinks(made, a["sinks"]) if "sinks" in a else made


def _forward(form: Form, primals: dict[str, Any]) -> Any:
    a = {role: x.value for role, x in primals.items()}
    made = _attend(form._replace(wants_lse=True), a)
    wanted = {role: () for role, x in primals.items() if x.perturbed}  # Only a tree's structure stays static.
    return made if form.wants_lse else {"o": made["o"]}, (a, made, wanted)


def _backward(form: Form, saved: Any, seeds: dict[str, Any]) -> tuple[dict[str, Any]]:
    """The log-sum-exp has no gradient, as in JAX's function."""
    (a, made, wanted), do = saved, seeds["o"]
    if isinstance(do, SymbolicZero):
        return (dict.fromkeys(a),)
    lse = jnp.where(made["lse"] <= HIDDEN, 0, made["lse"]) if "blind" in a or "bias" in a else made["lse"]
    given = {role: a[role] for role in INPUTS if role in a} | {"o": made["o"], "lse": lse, "do": do}
    gradients = batching.run(form._replace(wants_lse=True, wants_dbias="bias" in wanted), given)
    if "sinks" in wanted:
        pull = (do.astype(lse.dtype) * made["o"]).sum(-1).mT
        gradients["dsinks"] = -(jnp.exp(a["sinks"][:, None] - lse) * pull).sum((0, 2))
    return (
        {role: sharded_like(gradients[f"d{role}"], x) if f"d{role}" in gradients else None for role, x in a.items()},
    )


attend = jax.custom_vjp(_attend, nondiff_argnums=(0,))
attend.defvjp(_forward, _backward, symbolic_zeros=True)
