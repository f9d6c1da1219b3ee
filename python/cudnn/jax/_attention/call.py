"""What one call of attention consists of. Arrays have JAX's axes: batch, tokens, heads, head dim."""

from __future__ import annotations

from typing import NamedTuple

from jax import Array


class Form(NamedTuple):
    """What is known when a call is traced."""

    scale: float
    left: int | None  # The keys that a query sees before the diagonal, or None for all.
    right: int | None
    softcap: float
    implementation: str | None
    wants_lse: bool = True
    has_bias: bool = False  # Besides the one that stands for a mask.
    wants_dbias: bool = False


Arrays = dict[str, Array]

# The axes of each array, by its role. An axis of the bias may be 1. Lengths come in pairs, and lie within the arrays.
AXES = {
    **dict.fromkeys(("q", "dq"), "b t n d"),
    **dict.fromkeys(("k", "dk"), "b s k d"),
    **dict.fromkeys(("v", "dv"), "b s k e"),
    **dict.fromkeys(("o", "do"), "b t n e"),
    **dict.fromkeys(("bias", "dbias"), "b n t s"),
    **dict.fromkeys(("len_q", "len_kv"), "b"),
    "lse": "b n t",
}
INPUTS = ("q", "k", "v", "bias", "len_q", "len_kv")


def results_of(form: Form, arrays: Arrays) -> list[str]:
    """A pass is the backward one if it is given the gradient of O."""
    if "do" in arrays:
        return ["dq", "dk", "dv", "dbias"][: 3 + form.wants_dbias]
    return ["o", "lse"][: 1 + form.wants_lse]
