"""Computes in PyTorch the nodes of a trace that do not depend on the score, each at its own broadcast shape."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .analysis import CONSTANTS
from .trace import BATCH, KEY, SCORE, Trace

_ONE = (1, 1, 1, 1)
# These take a Python number in any place, with its weak type.
_TAKE_NUMBERS = ("add", "sub", "mul", "div", "pow", "remainder", "floor_divide", "where")


class Outside:
    def __init__(self, trace: Trace, sizes: tuple[int, int, int, int]) -> None:
        self.trace, self.sizes = trace, sizes
        self.values: dict[int, Any] = {}

    def value(self, place: int) -> Any:
        if place not in self.values:
            self.values[place] = self._compute(place)
        return self.values[place]

    def tensor(self, place: int, shape: tuple[int, ...] = _ONE) -> Tensor:
        x = self.value(place)
        if isinstance(x, Tensor):
            return x
        return torch.full(shape, x, dtype=torch.float64 if isinstance(x, float) else None, device=self.trace.device)

    def ranks(self, place: int, partner: int) -> Tensor:
        """How many elements of the two nodes are below each element of the first."""
        first, second = min(place, partner), max(place, partner)
        key = -1 - first * len(self.trace.nodes) - second
        if key not in self.values:
            self.values[key] = torch.cat([self.tensor(i).flatten().long() for i in (first, second)]).sort().values
        return torch.searchsorted(self.values[key], self.tensor(place).long().contiguous())

    def _compute(self, place: int) -> Any:
        op, held, args = self.trace.nodes[place]
        if op in CONSTANTS:
            return held
        if op == "axis":
            shape = [self.sizes[axis] if axis == held else 1 for axis in range(4)]
            return torch.arange(self.sizes[held], device=self.trace.device).view(shape)
        if op == "read":
            return self._read(self.trace.tensors[held[0]], args)
        if op == "like":
            held = self.trace.dtype if self._has_score(args[1]) else self.tensor(args[1]).dtype
        if op in ("to", "like"):
            return self.tensor(args[0]).to(held)
        if op in _TAKE_NUMBERS:
            return getattr(torch, op)(*[self.value(i) for i in args])
        return getattr(torch, op)(*[self.tensor(i, ()) for i in args])

    def _has_score(self, place: int) -> bool:
        return place == SCORE or any(self._has_score(i) for i in self.trace.nodes[place][2])

    def _read(self, x: Tensor, index: tuple[int, ...]) -> Tensor:
        if not all(BATCH <= place <= KEY and index.count(place) == 1 for place in index):
            return x[tuple([self.tensor(place).long() for place in index])]
        shape = [1, 1, 1, 1]
        for dim, place in enumerate(index):  # The plain indices need only a view.
            size = shape[place - BATCH] = self.sizes[place - BATCH]
            if x.shape[dim] < size:
                name = ("b", "h", "q_idx", "kv_idx")[place - BATCH]
                raise IndexError(f"{name} reaches {size - 1}, beyond axis {dim} of a captured tensor {tuple(x.shape)}")
            x = x if x.shape[dim] == size else x.narrow(dim, 0, size)
        return (x.permute([index.index(place) for place in sorted(index)]) if len(index) > 1 else x).reshape(shape)
