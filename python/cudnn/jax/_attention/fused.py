"""One pass of attention on one device: on cuDNN if it can run it, and else in plain JAX."""

from __future__ import annotations

import functools
from typing import Any, Callable

import jax.numpy as jnp
from jax import Array

from ... import cudnnGraphNotSupportedError, data_type, pygraph
from ..._graph.derived import Ordered
from .. import _plans
from .._launch import Pass
from .._platforms import by_platform
from . import plain
from .call import INPUTS, Arrays, Form, results_of

_TOKENS_FIRST = ("q", "k", "v", "o", "do", "dq", "dk", "dv")


def _to_cudnn(role: str, x: Array) -> Array:
    """With cuDNN's axes: batch, heads, tokens, head dim. The strides undo the swap."""
    return x.swapaxes(1, 2) if role in _TOKENS_FIRST else x.reshape(x.shape + (1,) * (4 - x.ndim))


def _from_cudnn(role: str, x: Array) -> Array:
    return x.swapaxes(1, 2) if role in _TOKENS_FIRST else x[..., 0] if role == "lse" else x


def _strides(dims: Any) -> list[int]:
    _, heads, tokens, width = dims
    return [tokens * heads * width, width, heads * width, 1]


@functools.lru_cache(maxsize=256)
def _describe(form: Form, types: tuple[tuple[str, tuple[int, ...], Any], ...]) -> Pass:
    graph = pygraph("cudnn.jax", types[0][2], data_type.FLOAT, data_type.FLOAT)
    if not form.has_bias:  # A boolean mask has only 0 and -inf.
        graph.waive_cures(["lowest-scores", "deep-rows"])
    t = {
        role: graph.tensor(dims, _strides(dims) if role in _TOKENS_FIRST else None, dtype, name=role)
        for role, dims, dtype in types
    }
    o, lse = graph.sdpa(
        t["q"],
        t["k"],
        t["v"],
        attn_scale=form.scale / (form.softcap or 1),
        score_mod=(lambda g, x: g.mul(g.tanh(x), g.tensor_scalar(form.softcap))) if form.softcap else None,
        bias=t.get("bias"),
        use_padding_mask="len_q" in t,
        seq_len_q=t.get("len_q"),
        seq_len_kv=t.get("len_kv"),
        diagonal_band_left_bound=None if form.left is None else form.left + 1,
        diagonal_band_right_bound=form.right,
        generate_stats=form.wants_lse,
    )
    dims = [*t["q"].dim[:3], t["v"].dim[3]]
    outputs = [o.set_dim(dims).set_stride(_strides(dims)), lse][: 1 + form.wants_lse]
    for y in outputs:
        y.set_output(True)
    graph._infer()
    return Pass(Ordered(graph, [*t.values()], outputs))


def _on_cudnn(form: Form, a: Arrays) -> Arrays:
    results, a = results_of(form, a), {role: _to_cudnn(role, x) for role, x in a.items()}
    inputs = [role for role in INPUTS if role in a]
    types = tuple((role, a[role].shape, a[role].dtype) for role in inputs)
    step = _plans.on_gpu(lambda: _describe(form._replace(implementation=None, wants_dbias=False), types))
    if "do" in a:
        step, places = step.backward([True, False], [f"d{role}" in results for role in inputs])
        inputs = [[*inputs, "o", "lse", "do"][place] for place in places]
    return {role: _from_cudnn(role, x) for role, x in zip(results, step.run([a[role] for role in inputs]))}


def fall_back(form: Form, a: Arrays, reason: object) -> Arrays:
    if form.implementation == "cudnn":
        raise cudnnGraphNotSupportedError(f"cuDNN cannot run this attention: {reason}")
    return plain.run(form, a)


def _on_gpu(form: Form, a: Arrays) -> Arrays:
    try:
        return _on_cudnn(form, a)
    except cudnnGraphNotSupportedError as error:
        return fall_back(form, a, error)


def _model(_: Form, a: Arrays) -> Arrays:
    rows = a["q"][..., :1]
    made = {"o": rows * jnp.ones(a["v"].shape[3], rows.dtype), "lse": rows[..., 0].mT.astype(jnp.float32)}
    return made | {f"d{role}": x for role, x in a.items()}


def run(form: Form, a: Arrays) -> Arrays:
    """The rows beyond a sequence's length are undefined in O, and so is the log-sum-exp of a row with no keys."""
    roles, results = [*a], results_of(form, a)

    def by_position(code: Callable[[Form, Arrays], Arrays]) -> Callable[..., list[Array]]:
        return lambda *arrays: [*map(code(form, dict(zip(roles, arrays))).__getitem__, results)]

    elsewhere = functools.partial(fall_back, reason="the program is not compiled for an NVIDIA GPU")
    return dict(
        zip(results, by_platform([*a.values()], by_position(_on_gpu), by_position(elsewhere), by_position(_model)))
    )
