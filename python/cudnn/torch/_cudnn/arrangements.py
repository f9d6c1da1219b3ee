"""How a call's tensors are shown to cuDNN: as they are, or as a ragged batch in a bucket."""

from __future__ import annotations

import threading
from typing import Any

import torch
from torch import Tensor

from .._core.call import Call, sizes
from . import plans, tables
from .graphs import Form, Layout
from .lengths import bucket, is_exact, power_of_two
from .tables import Launch, Sequences, Table

_ONES = (1, 1, 1, 1)


class _Watched(threading.local):
    launches: list[tuple[Exact, Launch]] | None = None


watched = _Watched()


def is_readable(x: Tensor) -> bool:
    """Kernels load 16 bytes at a time, and follow no stride of 0."""
    (b, h, s, _), (sb, sh, ss, sd) = x.shape, x.stride()
    step = 16 // x.element_size()
    bad = (b > 1 and (sb % step or not sb)) or (h > 1 and (sh % step or not sh)) or (s > 1 and (ss % step or not ss))
    return sd == 1 and not bad and x.data_ptr() % 16 == 0


def may_be_short(call: Call) -> bool:
    return call.len_q is not None or call.len_kv is not None or call.cu_q is not None


def is_adaptive(call: Call) -> bool:
    """Whether its plan may depend on earlier calls. Dropout's mask follows the plan, in both passes."""
    return not (call.dropout or call.deterministic)


def _is_square(call: Call) -> bool:
    """Whether each sequence has as many keys as queries."""
    is_whole = call.len_q is None and call.len_kv is None and call.pages is None
    return is_whole and call.cu_q is call.cu_kv and call.q.shape[2] == call.k.shape[2] and call.max_q == call.max_kv


def _may_lack_keys(call: Call) -> bool:
    """Whether some query may see no key. No window hides a query's own position."""
    is_cut = may_be_short(call) or call.bottom_right or call.left >= 0
    return call.bias is not None or bool(call.program) or (is_cut and not _is_square(call))


def copied(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def tidy_strides(dims: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...]:
    """The stride of an axis of size 1 is arbitrary. It must neither make a new plan nor be one that cuDNN refuses."""
    if 1 not in dims:
        return strides
    reach = max(size * stride if size > 1 else 1 for size, stride in zip(dims, strides))
    return (*(stride if size > 1 else reach for size, stride in zip(dims[:3], strides)), 1)


class Exact:
    """A plan for these very shapes. The subclasses change how each kind of operand is described."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.batch, self.queries, self.keys = sizes(call)
        self.layouts: list[Layout] = []
        self.buffers: list[Tensor | Table] = []
        self.clearing: list[Table] = []
        self.copies: list[tuple[Tensor, Tensor]] = []  # Targets, and the temporaries that cuDNN writes for them
        self.len_q: Table | None = None
        self.len_kv: Table | None = None
        self.limits = 0, 0, 0  # The last three fields of the Form
        self.most = self.queries, self.keys  # What the plan is for

    def add(
        self, role: str, x: Tensor | Table, dims: tuple[int, ...], strides: tuple[int, ...], offsets: str = ""
    ) -> None:
        self.layouts.append((role, x.dtype, dims, strides, offsets))
        self.buffers.append(x)

    def operand(self, role: str) -> Any:
        return next((x for layout, x in zip(self.layouts, self.buffers) if layout[0] == role), None)

    def column(self, role: str, x: Tensor | Table) -> None:
        self.add(role, x, (x.rows if isinstance(x, Table) else x.numel(), 1, 1, 1), _ONES)

    def plain(self, role: str, x: Tensor) -> None:
        dims = tuple(x.shape)
        self.add(role, x, dims, tidy_strides(dims, x.stride()))

    def matrix(self, role: str, x: Tensor, of_keys: bool = False, written: bool = False) -> None:
        self.plain(role, x if is_readable(x) else copied(x))

    def stats(self, lse: Tensor, written: bool) -> None:
        """`lse` is [B,H,Sq]. One that is written comes from `new_lse`."""
        b, h, s = lse.shape
        self.add("stats", self._as_stats(lse.contiguous(), written), (b, h, s, 1), (h * s, s, 1, 1))

    def _as_stats(self, lse: Tensor, written: bool) -> Tensor | Table:
        """In the backward pass, the weights of a row with no keys would be exp(-inf + inf)."""
        return tables.finite(lse) if not written and _may_lack_keys(self.call) else lse

    def scores(self, role: str, x: Tensor, written: bool = False) -> None:
        """A tensor that broadcasts to the scores."""
        self.plain(role, x if written or (x.is_contiguous() and x.data_ptr() % 16 == 0) else copied(x))

    def table_width(self, table: Tensor) -> int:
        """One that many calls share. It ends with a whole tile of keys, so that no cure needs to widen it."""
        size = self.call.k.shape[2]
        return power_of_two(table.shape[1], max(8, 256 // size))

    def pages(self, table: Tensor, count: int) -> None:
        """The user's page table, for `count` sequences."""
        width = self.table_width(table)
        padded = tables.pages(table, self.call.k.shape[0], count, width)
        for role in ("k_pages", "v_pages"):
            self.add(role, padded, (count, 1, width, 1), (width, width, 1, 1))

    def needless_cures(self) -> tuple[str, ...]:
        """Those for values that this call cannot have."""
        may_be_empty = may_be_short(self.call) and not _is_square(self.call)
        may_be_deep = (self.call.bias is not None or self.call.program) and not self.call.is_shallow
        return (
            "decode-padded-result",
            *(() if may_be_empty else ("empty-keys", "empty-queries")),
            *(() if may_be_deep else ("lowest-scores", "deep-rows")),
        )

    def run(self, backward: bool) -> None:
        c = self.call
        if self.len_q is not None and self.len_kv is not None:
            self.column("len_q", self.len_q)
            self.column("len_kv", self.len_kv)
        form = Form(
            backward,
            c.scale,
            c.left,
            c.right,
            c.bottom_right,
            c.softcap,
            c.dropout,
            c.deterministic,
            c.program,
            self.needless_cures(),
            *self.limits,
        )
        launch = Launch(plans.plan_for(form, tuple(self.layouts), c.q.get_device()), self.buffers, self.clearing)
        launch.run()
        for target, temporary in self.copies:
            target.copy_(temporary)
        if watched.launches is not None:
            watched.launches.append((self, launch))


class Ragged(Exact):
    """A plan for a bucket of lengths. Offsets carry the batch stride, and cuDNN reads nothing beyond a length."""

    def __init__(self, call: Call, count: int) -> None:
        """The plan is for `count` sequences, of which those beyond the batch are empty."""
        super().__init__(call)
        self.count, self.most = count, (bucket(self.queries), bucket(self.keys))
        if call.pages is not None:
            self.most = self.most[0], self.table_width(call.pages) * call.k.shape[2]
            self.limits = self.most[1], 0, 0
        self.sides = (
            Sequences(self.batch, self.queries, call.q, call.len_q, call.cu_q),
            Sequences(self.batch, self.keys, call.k, call.len_kv, call.cu_kv),
        )
        self.len_q, self.len_kv = (side.counts(count) for side in self.sides)
        self.offsets: dict[tuple[bool, int], Table] = {}
        if call.cu_kv is not None and call.training:
            self.limits = 0, bucket(call.q.shape[2]), bucket(call.k.shape[2])

    def _ragged(self, role: str, x: Tensor, of_keys: bool, head_stride: int, token_stride: int, written: bool) -> None:
        side, most = self.sides[of_keys], self.most[of_keys]
        step = token_stride if side.starts is not None else x.stride(0) if len(x) > 1 else x.shape[2] * token_stride
        # Sharing offsets between tensors would put their equality into the plan's key, so each has a role of its own.
        if (of_keys, step) not in self.offsets:
            self.offsets[of_keys, step] = side.offsets(self.count, step)
        dims = (self.count, x.shape[1], most, x.shape[3] if x.ndim == 4 else 1)
        operand = self._as_stats(x, written) if role == "stats" else x
        self.add(role, operand, dims, (most * token_stride, head_stride, token_stride, 1), f"{role}_offsets")
        self.column(f"{role}_offsets", self.offsets[of_keys, step])

    def matrix(self, role: str, x: Tensor, of_keys: bool = False, written: bool = False) -> None:
        if of_keys and self.call.pages is not None:
            super().matrix(role, x)
            return self.pages(self.call.pages, self.count) if role == "k" else None
        (b, h, s, d), (sb, sh, ss, _) = x.shape, x.stride()
        sh, ss = sh if h > 1 else d, ss if s > 1 else h * (sh if h > 1 else d)
        # Only with its tokens outermost are a tensor's other strides the same at every length.
        is_by_token = ss >= h * sh and (b == 1 or sb >= s * ss)
        if not (is_readable(x) and (is_by_token or self._may_keep_heads_outside(x, of_keys))):
            temporary = x.new_empty(b, s, h, d).transpose(1, 2)
            if written:
                self.copies.append((x, temporary))
            else:
                temporary.copy_(x)
            x, sh, ss = temporary, d, h * d
        side = self.sides[of_keys]
        if written and (side.lengths is not None or side.starts is not None):  # cuDNN writes nothing beyond a length.
            self.clearing.append(side.cleared(x))
        return self._ragged(role, x, of_keys, sh, ss, written)

    def _may_keep_heads_outside(self, x: Tensor, of_keys: bool) -> bool:
        """That takes a plan for each number of tokens in a packed batch."""
        _, heads, tokens, width = x.shape
        if self.sides[of_keys].starts is None or x.stride()[1:3] != (tokens * width, width):
            return False
        return is_exact(("tokens", heads, width), (tokens,), (bucket(tokens),), is_adaptive(self.call))

    def needless_cures(self) -> tuple[str, ...]:
        shared = all(self.operand(f"d{role}_offsets") is self.operand(f"{role}_offsets") for role in "kv")
        return super().needless_cures() + (("gradient-offsets",) if shared else ())

    def stats(self, lse: Tensor, written: bool) -> None:
        _, h, s = lse.shape
        if self.call.cu_q is not None:
            if written:
                self.clearing.append(self.sides[0].cleared(lse, -torch.inf))
            by_token = lse if lse.mT.is_contiguous() else lse.mT.contiguous().mT
            return self._ragged("stats", by_token, False, 1, h, written)
        padded = torch.nn.functional.pad(lse, (0, self.most[0] - s, 0, 0, 0, self.count - self.batch)).contiguous()
        if written:
            self.copies.append((lse, padded[: self.batch, :, :s]))
        return super().stats(padded, written)

    def scores(self, role: str, x: Tensor, written: bool = False) -> None:
        rows, columns = (most - size if size > 1 else 0 for size, most in zip(x.shape[2:], self.most))
        padded = torch.nn.functional.pad(
            x, (0, columns, 0, rows, 0, 0, 0, self.count - self.batch if x.shape[0] > 1 else 0)
        )
        super().scores(role, padded.contiguous(), written)
        if written:
            self.copies.append((x, padded[: len(x), :, : x.shape[2], : x.shape[3]]))
