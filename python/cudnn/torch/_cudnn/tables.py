"""The small operands that tell a shared plan the true sizes. The kernel in bindings/tables.inc writes them."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ... import _compiled_module as native
from .plans import Plan

_LENGTHS, _OFFSETS, _ROWS, _PAGES, _BIAS, _CLEAR, _ENTRY, _FINITE = range(8)


class Table(NamedTuple):
    """A job of that kernel. Only the first `used` of its rows stand for the caller's sequences."""

    kind: int
    dtype: torch.dtype
    rows: int
    columns: int
    used: int
    fold: int = 1
    most: int = -1
    filler: int = 0
    lengths: Tensor | None = None
    starts: Tensor | None = None
    tensor: Tensor | None = None


class Sequences(NamedTuple):
    """The queries or the keys of a batch. Whatever `lengths` and `starts` hold, each sequence stays inside `tensor`."""

    used: int
    most: int  # -1 is the length of `tensor`.
    tensor: Tensor | None = None
    lengths: Tensor | None = None
    starts: Tensor | None = None
    fold: int = 1  # So many sequences share each of `lengths`.

    def _table(self, kind: int, dtype: torch.dtype, rows: int, filler: int, tensor: Tensor | None) -> Table:
        return Table(kind, dtype, rows, 1, self.used, self.fold, self.most, filler, self.lengths, self.starts, tensor)

    def counts(self, count: int, added: int = 0) -> Table:
        """The lengths, and then that of each added sequence."""
        return self._table(_LENGTHS, torch.int32, count, added, self.tensor)

    def offsets(self, count: int, step: int) -> Table:
        """`step` times each start and the last end. With no starts, the sequences are `step` apart."""
        return self._table(_OFFSETS, torch.int64, count + 1, step, self.tensor)

    def cleared(self, result: Tensor, value: float = 0.0) -> Table:
        """No operand: it sets the rows that belong to no sequence. Any value but 0 needs a float32 result."""
        return self._table(_CLEAR, torch.int32, 0, _bits(value), result)


def _bits(value: float) -> int:
    return int(struct.unpack("i", struct.pack("f", value))[0])


def scalar(value: float) -> Table:
    return Table(_LENGTHS, torch.float32, 1, 1, 0, filler=_bits(value))


def entry(x: Tensor, index: int) -> Table:
    return Table(_ENTRY, x.dtype, 1, 1, 1, filler=index, tensor=x)


def finite(x: Tensor) -> Table:
    """A dense float32 tensor, in its own layout, with 0 for -inf."""
    return Table(_FINITE, x.dtype, x.numel(), 1, 0, filler=_bits(-torch.inf), tensor=x)


def rows(cache: Tensor, used: int, fold: int, count: int, width: int) -> Table:
    """The page table of a cache whose pages are its rows. Past its length, the last one is repeated."""
    return Table(_ROWS, torch.int32, count, width, used, fold, tensor=cache)


def pages(table: Tensor, pool: int, count: int, width: int) -> Table:
    """The user's page table, padded, and with no entry outside the pool."""
    return Table(_PAGES, torch.int32, count, width, len(table), most=pool - 1, tensor=table)


def bias(x: Tensor, batch: int, heads: int, rows: int, width: int) -> Table:
    """The bias of one query as [batch * heads, keys], padded. A shortcut may put a boolean mask in place of `x`."""
    hidden = {torch.float16: -0x400, torch.bfloat16: -0x80}.get(x.dtype, 0)  # The bits of -inf
    return Table(_BIAS, x.dtype, rows, width, batch * heads, heads, filler=hidden, tensor=x)


class Launch(NamedTuple):
    plan: Plan
    operands: Sequence[Tensor | Table]
    clearing: Sequence[Table]

    def _jobs(self) -> list[Table]:
        return list({id(x): x for x in (*self.operands, *self.clearing) if type(x) is Table}.values())

    def run(self) -> None:
        """The plan's device must be the current one."""
        jobs = self._jobs()
        tensors = [x for x in self.operands if type(x) is not Table] + [x for job in jobs for x in job[-3:]]
        self._recipe(jobs, tensors, ())(*tensors)

    def recipe(self, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> native._Recipe | None:
        """A function that does the same with other inputs, and gives new results. None if it used further tensors."""
        try:
            return self._recipe(self._jobs(), inputs, results)
        except KeyError:
            return None

    def _recipe(self, jobs: list[Table], inputs: Sequence[object], results: Sequence[Tensor]) -> native._Recipe:
        places = {id(x): i for i, x in enumerate((*inputs, *results))} | {id(x): ~i for i, x in enumerate(jobs)}
        views: dict[int, int] = {}
        words = [
            (job.kind, job.dtype.itemsize, *job[2:-3],
             *[-1 if x is None else views.setdefault(places[id(x)], len(views)) for x in job[-3:]])
            for job in jobs
        ]  # fmt: skip
        layouts = [(tuple(x.shape), x.stride(), x.dtype) for x in results]
        return native._Recipe(self.plan, layouts, [places[id(x)] for x in self.operands], words, list(views))
