"""How a call's tensors are shown to cuDNN: as they are, as a ragged batch in a bucket, or as pages for decoding."""

from __future__ import annotations

import threading

import torch
from torch import Tensor

from .._core.call import Call, lengths, sizes
from . import plans
from .graphs import Form, Layout
from .lengths import Constants, bucket, power_of_two

_ONES = (1, 1, 1, 1)


class _Watched(threading.local):
    launches: list[tuple[Exact, plans.Plan]] | None = None


watched = _Watched()


def is_readable(x: Tensor) -> bool:
    """Kernels load 16 bytes at a time, and follow no stride of 0."""
    (b, h, s, _), (sb, sh, ss, sd) = x.shape, x.stride()
    step = 16 // x.element_size()
    bad = (b > 1 and (sb % step or not sb)) or (h > 1 and (sh % step or not sh)) or (s > 1 and (ss % step or not ss))
    return sd == 1 and not bad and x.data_ptr() % 16 == 0


def may_be_short(call: Call) -> bool:
    return call.len_q is not None or call.len_kv is not None or call.cu_q is not None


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
        self.call, self.constants = call, Constants(call.q.device)
        self.batch, self.queries, self.keys = sizes(call)
        self.layouts: list[Layout] = []
        self.buffers: list[Tensor] = []
        self.copies: list[tuple[Tensor, Tensor]] = []  # Targets, and the temporaries that cuDNN writes for them
        self.len_q: Tensor | None = None
        self.len_kv: Tensor | None = None
        self.limits = 0, 0, 0  # The last three fields of the Form
        self.most = self.queries, self.keys  # What the plan is for

    def add(self, role: str, x: Tensor, dims: tuple[int, ...], strides: tuple[int, ...], offsets: str = "") -> None:
        self.layouts.append((role, x.dtype, dims, strides, offsets))
        self.buffers.append(x)

    def column(self, role: str, x: Tensor) -> None:
        self.add(role, x, (x.numel(), 1, 1, 1), _ONES)

    def plain(self, role: str, x: Tensor) -> None:
        dims = tuple(x.shape)
        self.add(role, x, dims, tidy_strides(dims, x.stride()))

    def matrix(self, role: str, x: Tensor, of_keys: bool = False, written: bool = False) -> None:
        self.plain(role, x if is_readable(x) else copied(x))

    def stats(self, lse: Tensor, written: bool) -> None:
        """`lse` is contiguous, [B,H,Sq]."""
        b, h, s = lse.shape
        self.add("stats", lse, (b, h, s, 1), (h * s, s, 1, 1))

    def scores(self, role: str, x: Tensor, written: bool = False) -> None:
        """A tensor that broadcasts to the scores."""
        self.plain(role, x if written or (x.is_contiguous() and x.data_ptr() % 16 == 0) else copied(x))

    def needless_cures(self) -> tuple[str, ...]:
        """Those for values that this call cannot have."""
        return () if may_be_short(self.call) else ("empty-keys", "empty-queries")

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
        plan = plans.plan_for(form, tuple(self.layouts), c.q.get_device())
        plan.run(self.buffers)
        for target, temporary in self.copies:
            target.copy_(temporary)
        if watched.launches is not None:
            watched.launches.append((self, plan))


class Ragged(Exact):
    """A plan for a bucket of lengths. Offsets carry the batch stride, and cuDNN reads nothing beyond a length."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.count = self.batch if call.cu_q is None else power_of_two(self.batch)
        self.most = bucket(self.queries), bucket(self.keys)
        self.starts = self._starts(call.cu_q, call.q), self._starts(call.cu_kv, call.k)
        self.len_q = self._lengths(call.len_q, call.cu_q, self.queries, call.q)
        self.len_kv = self._lengths(call.len_kv, call.cu_kv, self.keys, call.k)
        self.offsets: dict[str, Tensor] = {}
        if call.cu_kv is not None and call.training:
            self.limits = 0, bucket(call.q.shape[2]), bucket(call.k.shape[2])

    def _starts(self, given: Tensor | None, x: Tensor) -> Tensor | None:
        if given is None:
            return None
        starts = given.clamp(0, x.shape[2]).long()
        return starts if self.count == self.batch else torch.cat([starts, starts[-1:].expand(self.count - self.batch)])

    def _lengths(self, given: Tensor | None, starts: Tensor | None, most: int, x: Tensor) -> Tensor:
        found = lengths(given, starts, most, x.shape[2])
        if found is None:
            return self.constants.full(self.count, most)
        return (
            found.contiguous()
            if self.count == self.batch
            else torch.nn.functional.pad(found, (0, self.count - self.batch))
        )

    def _ragged(self, role: str, x: Tensor, of_keys: bool, head_stride: int, token_stride: int) -> None:
        starts, most = self.starts[of_keys], self.most[of_keys]
        step = token_stride if starts is not None else x.stride(0) if x.shape[0] > 1 else x.shape[2] * token_stride
        # Sharing offsets between tensors would put their equality into the plan's key, so each has a role of its own.
        key = f"{of_keys} {step}"
        if key not in self.offsets:
            self.offsets[key] = self.constants.multiples(self.count + 1, step) if starts is None else starts * step
        dims = (self.count, x.shape[1], most, x.shape[3])
        self.add(role, x, dims, (most * token_stride, head_stride, token_stride, 1), f"{role}_offsets")
        self.column(f"{role}_offsets", self.offsets[key])

    def matrix(self, role: str, x: Tensor, of_keys: bool = False, written: bool = False) -> None:
        (b, h, s, d), (sb, sh, ss, _) = x.shape, x.stride()
        sh, ss = sh if h > 1 else d, ss if s > 1 else h * (sh if h > 1 else d)
        # Only with its tokens outermost are a tensor's other strides the same at every length.
        if not (is_readable(x) and ss >= h * sh and (b == 1 or sb >= s * ss)):
            temporary = x.new_empty(b, s, h, d).transpose(1, 2)
            if written:
                self.copies.append((x, temporary))
            if not written or may_be_short(self.call):
                temporary.copy_(x)  # For a result, the zeros that stay where cuDNN writes nothing.
            x, sh, ss = temporary, d, h * d
        return self._ragged(role, x, of_keys, sh, ss)

    def needless_cures(self) -> tuple[str, ...]:
        given = {layout[0]: x for layout, x in zip(self.layouts, self.buffers)}
        shared = all(given.get(f"d{role}_offsets") is given[f"{role}_offsets"] for role in "kv")
        return super().needless_cures() + (("gradient-offsets",) if shared else ())

    def stats(self, lse: Tensor, written: bool) -> None:
        _, h, s = lse.shape
        if self.call.cu_q is not None:
            by_token = lse.transpose(1, 2).contiguous().transpose(1, 2)
            self._ragged("stats", by_token.unsqueeze(3), False, 1, h)
        else:
            padded = torch.nn.functional.pad(lse, (0, self.most[0] - s))
            super().stats(padded, written)
            by_token = padded[:, :, :s]
        if written:
            self.copies.append((lse, by_token))

    def scores(self, role: str, x: Tensor, written: bool = False) -> None:
        rows, columns = (most - size if size > 1 else 0 for size, most in zip(x.shape[2:], self.most))
        padded = torch.nn.functional.pad(
            x, (0, columns, 0, rows, 0, 0, 0, self.count - self.batch if x.shape[0] > 1 else 0)
        )
        super().scores(role, padded.contiguous(), written)
        if written:
            self.copies.append((x, padded[:, :, : x.shape[2], : x.shape[3]]))


class Decode(Exact):
    """One query for each sequence. A cache that is not paged is read as pages of one row, which makes its length and
    strides data, and keeps the kernel that splits the keys among the SMs. A ragged batch would lose that kernel."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.fold = 1  # With heads outermost, each KV head becomes a sequence of its own.
        if call.pages is None:
            k, v = call.k, call.v
            by_token = all(x.data_ptr() % 16 == 0 and self.is_paged(x.shape, x.stride(), False) for x in (k, v))
            self.fold = 1 if by_token else k.shape[1]
            self.width = power_of_two(self.keys, 1024)
            self.limits, self.most = (self.width, 0, 0), (1, self.width)
        self.count = self.batch * self.fold
        self.len_q = self.constants.full(self.count, 1)
        found = lengths(call.len_kv, None, self.keys, 0)
        self.len_kv = self.constants.full(self.count, self.keys) if found is None else self._each_head(found)

    def _each_head(self, x: Tensor) -> Tensor:
        return (x if self.fold == 1 else x[:, None].expand(-1, self.fold)).contiguous()

    @staticmethod
    def is_paged(shape: tuple[int, ...], strides: tuple[int, ...], folded: bool) -> bool:
        """Whether every sequence starts at a whole number of rows, and the kernel's 32 bits reach all of them."""
        (b, h, s, _), (sb, sh, ss, sd) = shape, strides
        if (
            s <= 1
            or sd != 1
            or not ss
            or ss % 8
            or (b - 1) * sb + (h - 1) * sh + s * ss >= 2**31
            or (b > 1 and sb % ss)
        ):
            return False
        return h == 1 or (sh % ss == 0 and (b == 1 or sb == h * sh) if folded else 0 < sh < ss and sh % 8 == 0)

    def matrix(self, role: str, x: Tensor, of_keys: bool = False, written: bool = False) -> None:
        if not of_keys:
            if not x.is_contiguous() or x.data_ptr() % 16:
                x, target = copied(x), x
                if written:
                    self.copies.append((target, x))
            heads, d = x.shape[1] // self.fold, x.shape[3]
            return self.add(role, x, (self.count, heads, 1, d), (heads * d, d, heads * d, 1))
        if self.call.pages is not None:
            super().matrix(role, x)
            return self._pages(self.call.pages) if role == "k" else None
        folded = self.fold > 1 or x.shape[1] == 1
        if folded and (x.data_ptr() % 16 or not self.is_paged(x.shape, x.stride(), True)):
            x = copied(x)
            sb, sh, ss = x.shape[1] * self.keys * x.shape[3], self.keys * x.shape[3], x.shape[3]
        else:
            sb, sh, ss, _ = x.stride()
        step = (sh if self.fold > 1 else sb) // ss if self.count > 1 else 0
        dims = (power_of_two(max(self.count * self.width, self.count * step)), x.shape[1] // self.fold, 1, x.shape[3])
        self.add(role, x, dims, (ss, ss if folded else sh, ss, 1))
        table = self.constants.row_table(self.count, step, self.keys, self.width)[0]
        return self.add(f"{role}_pages", table, (self.count, 1, self.width, 1), (self.width, self.width, 1, 1))

    def _pages(self, table: Tensor) -> None:
        """The user's page table, with a width that many calls share."""
        count, size, width = self.count, self.call.k.shape[2], power_of_two(table.shape[1], 8)
        padded = table.clamp(0, self.call.k.shape[0] - 1).int().contiguous()
        if padded.shape != (count, width):
            padded = torch.nn.functional.pad(padded, (0, width - table.shape[1]))
        for role in ("k_pages", "v_pages"):
            self.add(role, padded, (count, 1, width, 1), (width, width, 1, 1))
        self.limits, self.most = (width * size, 0, 0), (1, width * size)

    def stats(self, lse: Tensor, written: bool) -> None:
        super().stats(lse.view(self.count, -1, 1), written)

    def scores(self, role: str, x: Tensor, written: bool = False) -> None:
        if self.fold > 1 and x.shape[:2] != (1, 1):
            x = x.expand(self.batch, self.fold if x.shape[1] == 1 else -1, -1, -1)
        padded = torch.nn.functional.pad(x, (0, self.limits[0] - x.shape[3] if x.shape[3] > 1 else 0)).contiguous()
        self.plain(
            role, padded if self.fold == 1 or x.shape[:2] == (1, 1) else padded.view(self.count, -1, 1, padded.shape[3])
        )
