"""Trades each rank's tokens of all heads for all tokens of some heads or batch entries, and the results back."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .._core.call import FP8, Call

BATCH, HEADS, TOKENS = 0, 1, 2
# Each tensor's batch axis and head axis. Those not listed have neither.
AXES: dict[str, tuple[int | None, int | None]] = {
    "q": (0, 1), "k": (0, 1), "v": (0, 1), "bias": (0, 1), "slopes": (0, 1), "sinks": (None, 0), "len_q": (0, None),
    "len_kv": (0, None),
}  # fmt: skip


def shard_lengths(length: int, ranks: int) -> list[int]:
    """As DTensor cuts an axis."""
    most = -(-length // ranks)
    return [max(0, min(most, length - rank * most)) for rank in range(ranks)]


def _division(call: Call, ranks: int) -> tuple[int, int]:
    """The axis to divide and the number of units on it, for which the busiest rank has the least work.

    A unit of heads is a key head, or a repeat of one, with the query heads that read it.
    """
    batch, heads = call.q.shape[:2]
    fewest = max(call.k.shape[1] * call.v.shape[1] // max(math.gcd(call.k.shape[1], call.v.shape[1]), 1), 1)
    counts = [n for n in range(fewest, max(heads, 1) + 1, fewest) if heads % n == 0]
    choices = [(HEADS, n) for n in counts] + [(BATCH, batch)] * (batch > 1 and call.cu_q is None)
    # Equal work is settled by the keys that a rank gets.
    costs = [(-(-n // ranks) / n, -(-n // ranks) / (fewest if axis == HEADS else n)) for axis, n in choices]
    return choices[costs.index(min(costs))]


def _padded(x: Tensor, axis: int, size: int) -> Tensor:
    if x.shape[axis] == size:
        return x
    return torch.cat([x, x.new_zeros(*x.shape[:axis], size - x.shape[axis], *x.shape[axis + 1 :])], axis)


class Trade:
    """Along one axis of a mesh. Where the ranks do not divide the units, the last ranks get units of zeros."""

    def __init__(self, call: Call, mesh: Any, dim: int, lengths: dict[str, int]) -> None:
        """`lengths` has the tensors that are sharded by tokens, with their lengths over these ranks together."""
        self._group, self._ranks, self._rank = (mesh, dim), mesh.size(dim), mesh.get_local_rank(dim)
        self._lengths, self._call = lengths, call
        self._split, self._units = _division(call, self._ranks)

    def _exchanged(self, x: Tensor, received: list[int], sent: list[int]) -> Tensor:
        from torch.distributed._functional_collectives import AsyncCollectiveTensor, all_to_all_single_autograd

        if x.dtype in FP8:  # gloo does not know these types.
            return self._exchanged(x.view(torch.uint8), received, sent).view(x.dtype)
        x = all_to_all_single_autograd(x.contiguous(), received, sent, self._group)
        return x.wait() if isinstance(x, AsyncCollectiveTensor) else x

    def _by_rank(self, x: Tensor, axis: int) -> Tensor:
        """With a first axis of ranks."""
        size = x.shape[axis]
        if size % self._units:
            x = x.repeat_interleave(math.lcm(size, self._units) // size, axis)
        each = -(-self._units // self._ranks) * (x.shape[axis] // self._units)
        return _padded(x, axis, each * self._ranks).unflatten(axis, (self._ranks, each)).movedim(axis, 0)

    def _own(self, name: str, x: Any) -> Any:
        axis = AXES.get(name, (None, None))[self._split]
        if x is None or axis is None:
            return x
        if name not in self._lengths:
            return x if x.shape[axis] == 1 else self._by_rank(x, axis)[self._rank]
        is_broadcast = name == "bias" and x.shape[axis] == 1
        parts = x.expand(self._ranks, *x.shape) if is_broadcast else self._by_rank(x, axis)
        lengths = shard_lengths(self._lengths[name], self._ranks)
        rows = parts.movedim(TOKENS + 1, 1).flatten(0, 1)
        return self._exchanged(rows, lengths, [lengths[self._rank]] * self._ranks).movedim(0, TOKENS)

    def call(self) -> Call:
        return Call(*[self._own(name, x) for name, x in zip(Call._fields, self._call)])

    def back(self, x: Tensor) -> Tensor:
        """For the output or the log-sum-exp."""
        lengths, axis = shard_lengths(self._lengths["q"], self._ranks), self._split
        rows = self._exchanged(x.movedim(TOKENS, 0), [lengths[self._rank]] * self._ranks, lengths)
        parts = rows.unflatten(0, (self._ranks, lengths[self._rank])).movedim(1, TOKENS + 1)
        return parts.movedim(0, axis).flatten(axis, axis + 1).narrow(axis, 0, self._call.q.shape[axis])
