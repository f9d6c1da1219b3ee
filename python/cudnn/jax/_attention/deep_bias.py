"""Keeps the scores of a row whose keys all have a very negative bias from being rounded coarsely in float32."""

from __future__ import annotations

from typing import Callable

import jax
import jax.numpy as jnp

from . import plain
from .call import Arrays, Form

_DEEP = -(2.0**16)
_SWALLOWS = -(2.0**28)  # From here on, the numbers of float32 are 32 or more apart, so JAX loses the scores too.
_GAP = 2.0**14  # No score makes up for this.


def with_lifted_bias(attend: Callable[[Form, Arrays], Arrays], form: Form, a: Arrays) -> Arrays:
    """Moves the deep values in each row of the bias up together, to a gap below its others. No softmax changes.

    The bias keeps its shape. Where queries share one of its rows but see different keys, each may need another level
    of it lifted. There are three turns for that, as for a sum of three masks.
    """
    if a["bias"].dtype == jnp.float16 or "sinks" in a:  # A sink takes all the weight of such a row.
        return attend(form, a)
    has_rows = a["bias"].shape[2:] == (a["q"].shape[1], a["k"].shape[1])
    seen = plain.visible(form, {role: a[role] for role in "qk"}) if has_rows else True
    bias, lifts = a["bias"].astype(jnp.float32), []
    for _ in range(1 if has_rows and "len_q" not in a else 3):
        fixed = jax.lax.stop_gradient(bias)
        is_deep = seen & (fixed < _DEEP) & (fixed > _SWALLOWS)
        top = jnp.where(is_deep, fixed, _SWALLOWS).max(-1, keepdims=True)
        floor = jnp.where(seen & (fixed >= _DEEP), fixed, 0).min(-1, keepdims=True, initial=0)
        target = jnp.maximum(floor - _GAP, top)
        bias = jnp.where(is_deep, bias - top + target, bias)
        lifts.append((floor[..., 0], jnp.where(top > _SWALLOWS, target - top, 0)[..., 0]))
    made = attend(form, a | {"bias": bias.astype(a["bias"].dtype)})
    lse = made["lse"]
    for floor, lift in reversed(lifts):
        lse = jnp.where((lse < floor - _GAP / 2) & (lse > _SWALLOWS), lse - lift, lse)
    return made | {"lse": lse}
