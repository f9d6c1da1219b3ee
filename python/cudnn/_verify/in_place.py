"""Checks the pairs of an output and an input that are to share their memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._graph.labels import describe
from .._reference.structure import Structure, Tensor


def read_pairs(structure: Structure, in_place: Mapping[Any, Any] | None) -> dict[Tensor, Tensor]:
    if in_place is not None and not isinstance(in_place, Mapping):
        raise TypeError(f"in_place must be a dict from outputs to inputs, not {type(in_place).__name__}")

    def find(key: object, among: list[Tensor], role: str) -> Tensor:
        handle = structure.find(key)
        found = structure.tensors.get(handle)
        if found is None or found not in among:
            raise ValueError(f"in_place maps outputs to inputs, and tensor {describe(handle)} is no {role}")
        return found

    on_device = [x for x in structure.inputs if not x.handle.is_pass_by_value]
    pairs: dict[Tensor, Tensor] = {}
    for key, value in (in_place or {}).items():
        output, source = find(key, structure.outputs, "output"), find(value, on_device, "input on the device")
        if output in pairs or source in pairs.values():
            raise ValueError(f"in_place names {output if output in pairs else source} twice")
        pairs[output] = source
    return pairs
