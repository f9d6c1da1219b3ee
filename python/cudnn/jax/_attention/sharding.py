"""Lets each device compute its own part of the batch and of the heads."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from .._meshes import names, varying_like
from . import fused
from .call import AXES, Arrays, Form, results_of


def _letters(role: str, bias: Sequence[int]) -> list[str]:
    """An axis along which the bias is broadcast is an axis of its own."""
    letters = AXES[role].split()
    return [x if size > 1 else f"one_{x}" for x, size in zip(letters, bias)] if role.endswith("bias") else letters


class _Split:
    """Follows the sharding of Q. The other arrays are moved to match, and the tokens are gathered."""

    def __init__(self, form: Form, mesh: Any, a: Any) -> None:
        spec = (*a["q"].sharding.spec, None, None, None)
        axes = {"b": names(spec[0]), "n": names(spec[2])}
        for letter, size in ("b", a["k"].shape[0]), ("n", a["k"].shape[2]):
            while size % math.prod(mesh.shape[name] for name in axes[letter]):
                axes[letter] = axes[letter][:-1]
        self._form, self._mesh, self._axes = form, mesh, axes | {"k": axes["n"]}
        self._bias = a["bias"].shape if "bias" in a else ()

    def spec(self, role: str) -> Any:
        return PartitionSpec(*(self._axes.get(letter) for letter in _letters(role, self._bias)))

    def shardings(self, roles: Iterable[str]) -> dict[str, Any]:
        return {role: NamedSharding(self._mesh, self.spec(role)) for role in roles}

    def on_each_device(self, a: Arrays) -> Arrays:
        made = fused.run(self._form, varying_like(a, a))
        if "dbias" in made:
            shared = [
                name for letter in "bn" if letter not in _letters("bias", self._bias) for name in self._axes[letter]
            ]
            made["dbias"] = jax.lax.psum(made["dbias"].astype("float32"), tuple(shared)).astype(a["bias"].dtype)
        return made


def _partition(form: Form, mesh: Any, arguments: Any, results: Any) -> Any:
    split = _Split(form, mesh, *arguments)
    return mesh, split.on_each_device, split.shardings(results), (split.shardings(*arguments),)


def _split_by_compiler(form: Form, a: Arrays) -> Arrays:
    bias = a["bias"].shape if "bias" in a else ()
    sides = ([" ".join(_letters(role, bias)) for role in sorted(roles)] for roles in (a, results_of(form, a)))
    call = custom_partitioning(lambda arrays: fused.run(form, arrays))
    call.def_partition(functools.partial(_partition, form), sharding_rule=" -> ".join(map(", ".join, sides)))
    return dict(call(a))


def _split_by_types(form: Form, mesh: Any, a: Arrays) -> Arrays:
    split = _Split(form, mesh, jax.tree.map(jax.typeof, a))
    inputs, outputs = ({role: split.spec(role) for role in roles} for roles in (a, results_of(form, a)))
    rest = set(mesh.axis_names) - set(mesh.manual_axes) if mesh.manual_axes else set()  # The empty set means all.
    call = jax.shard_map(split.on_each_device, mesh=mesh, in_specs=(inputs,), out_specs=outputs, axis_names=rest)
    return dict(call(jax.sharding.reshard(a, split.shardings(a)) if mesh.explicit_axes else a))


def run(form: Form, a: Arrays) -> Arrays:
    """The shardings on explicit axes are known now. The others only the compiler knows, and not inside shard_map."""
    mesh = jax.typeof(a["q"]).sharding.mesh
    if mesh.explicit_axes or (mesh.manual_axes and mesh.auto_axes):
        return _split_by_types(form, mesh, a)
    return _split_by_compiler(form, a)
