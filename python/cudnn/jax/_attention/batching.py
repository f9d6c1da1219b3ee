"""Under vmap, the mapped axis joins the batch, so that there is still one launch."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from .._meshes import names, reshaped
from . import sharding
from .call import Arrays, Form


def _fold(form: Form, count: int, are_mapped: Any, a: Arrays) -> tuple[Arrays, dict[str, bool]]:
    is_mapped = are_mapped[0]
    batch = a["q"].shape[is_mapped["q"]]

    def widened(role: str, x: Array) -> Array:
        return jnp.broadcast_to(x, (count, batch, *x.shape[1 + is_mapped[role] :]))

    def folded(role: str, x: Array) -> Array:
        if role == "bias" and not is_mapped[role] and x.shape[0] == 1 and not form.wants_dbias:
            return x
        x = widened(role, x)
        outer, inner, *rest = jax.typeof(x).sharding.spec
        return reshaped(x, (count * batch, *x.shape[2:]), (names(outer) + names(inner), *rest))

    def unfolded(x: Array) -> Array:
        leading = jax.typeof(widened("q", a["q"])).sharding.spec[:2]
        return reshaped(x, (count, batch, *x.shape[1:]), (*leading, *jax.typeof(x).sharding.spec[1:]))

    made = jax.tree.map(unfolded, run(form, {role: folded(role, x) for role, x in a.items()}))
    if "dbias" in made and a["bias"].shape[-4] == 1:
        made["dbias"] = made["dbias"].sum(1, keepdims=True)
    return made, dict.fromkeys(made, True)


def run(form: Form, a: Arrays) -> Arrays:
    call = custom_vmap(lambda arrays: sharding.run(form, arrays))
    call.def_vmap(functools.partial(_fold, form))
    return dict(call(a))
