"""Trades each rank's tokens of all heads for all tokens of some heads or batch entries, and the results back."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch import Tensor

from .._core.call import FP8, Call, Results
from . import ring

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


def _cut(x: Any, axis: int | None, count: int) -> list[Any]:
    """What each of `count` pieces of the queries reads."""
    if x is None or axis is None or min(count, x.shape[axis]) <= 1:
        return [x] * count
    parts = x.chunk(min(count, x.shape[axis]), axis)
    return [parts[i * len(parts) // count] for i in range(count)]


class _Joined:
    """Joins pieces along an axis. With no gradient they go straight into place, which saves a copy of the whole."""

    def __init__(self, axis: int, count: int) -> None:
        self._axis, self._count, self._done = axis, count, 0
        self._parts: list[Tensor] = []

    def add(self, x: Tensor) -> None:
        axis, size = self._axis, x.shape[self._axis]
        if x.requires_grad or self._count == 1:
            self._parts.append(x)
            return
        if not self._parts:
            self._parts.append(x.new_empty(*x.shape[:axis], size * self._count, *x.shape[axis + 1 :]))
        self._parts[0].narrow(axis, self._done, size).copy_(x)
        self._done += size

    def whole(self) -> Tensor:
        return self._parts.pop() if len(self._parts) == 1 else torch.cat(self._parts, self._axis)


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

    def _all_tokens(self, name: str, parts: Tensor) -> Tensor:
        """`parts` has what each rank is to get."""
        lengths = shard_lengths(self._lengths[name], self._ranks)
        rows = parts.movedim(TOKENS + 1, 1).flatten(0, 1)
        return self._exchanged(rows, lengths, [lengths[self._rank]] * self._ranks).movedim(0, TOKENS)

    def _own_tokens(self, x: Tensor) -> Tensor:
        """Of the output or the log-sum-exp, with an axis of ranks before the one that they divide."""
        lengths = shard_lengths(self._lengths["q"], self._ranks)
        rows = self._exchanged(x.movedim(TOKENS, 0), [lengths[self._rank]] * self._ranks, lengths)
        return rows.unflatten(0, (self._ranks, lengths[self._rank])).movedim(1, TOKENS + 1).movedim(0, self._split)

    def _axis(self, name: str) -> int | None:
        return AXES.get(name, (None, None))[self._split]

    def _own(self, name: str, x: Any) -> Any:
        axis = self._axis(name)
        if x is None or axis is None or name == "q":
            return x
        if name not in self._lengths:
            return x if x.shape[axis] == 1 else self._by_rank(x, axis)[self._rank]
        is_broadcast = name == "bias" and x.shape[axis] == 1
        return self._all_tokens(name, x.expand(self._ranks, *x.shape) if is_broadcast else self._by_rank(x, axis))

    def all_but_queries(self) -> Call:
        return Call(*[self._own(name, x) for name, x in zip(Call._fields, self._call)])

    def _count(self, call: Call, queries: Tensor) -> int:
        """Enough pieces for their copies to fit in a fifth of what one GPU would need for the shard."""
        # A checkpoint runs with and without gradients, and both must drop alike.
        wanted, size = 2 if call.training or call.dropout else 8, queries.shape[self._split + 1]
        most = max(min(size, queries.shape[1] * queries.shape[2] * self._lengths["q"] // ring.LEAST_ROWS), 1)
        keys = [x.shape[self._split] for x in (call.k, call.v)]
        counts = [n for n in range(1, most + 1) if size % n == 0 and all(x % n == 0 or n % x == 0 for x in keys)]
        return next((n for n in counts if n >= wanted), counts[-1])

    def run(self, call: Call, attend: Callable[[Call], Results], in_pieces: bool) -> Results:
        """`call` is from `all_but_queries`. Trades the queries, has `attend` run, and trades its results back."""
        axis, queries = self._split, self._by_rank(call.q, self._split)
        count = self._count(call, queries) if in_pieces else 1
        fields = [_cut(x, None if name == "q" else self._axis(name), count) for name, x in zip(Call._fields, call)]
        outs, lses = _Joined(axis + 1, count), _Joined(axis + 1, count)
        for i, parts in enumerate(_cut(queries, axis + 1, count)):
            piece = Call(*[x[i] for x in fields])._replace(philox=None if call.philox is None else call.philox + i)
            out, lse = attend(piece._replace(q=self._all_tokens("q", parts)))
            outs.add(self._own_tokens(out))
            if lse is not None:
                lses.add(self._own_tokens(lse))
            del out

        def whole(x: _Joined) -> Tensor:
            return x.whole().flatten(axis, axis + 1).narrow(axis, 0, call.q.shape[axis])

        return whole(outs), None if lse is None else whole(lses)
