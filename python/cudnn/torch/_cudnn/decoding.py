"""How a call with one query for each sequence is shown to cuDNN."""

from __future__ import annotations

from torch import Tensor

from ... import _compiled_module as native
from .._core.call import Call
from . import tables
from .arrangements import Exact, copied, tidy_strides
from .lengths import extended, power_of_two


def _is_paged(x: Tensor, folded: bool) -> bool:
    return x.data_ptr() % 16 == 0 and native._is_paged(x.shape, x.stride(), folded)


class Decode(Exact):
    """A cache that is not paged is read as pages of one row, which makes its length and strides data, and
    keeps the kernel that splits the keys among the SMs. A ragged batch would lose that kernel.

    One shortcut serves a cache while it grows. Its key, in bindings/shortcuts.cpp, must decide all of this.
    """

    def __init__(self, call: Call, batch: int) -> None:
        """The plan is for `batch` sequences. The added ones have a query of zeros, and the pool's first key."""
        super().__init__(call)
        self.fold = 1  # With heads outermost, each KV head becomes a sequence of its own.
        if call.pages is None:
            self.fold = 1 if _is_paged(call.k, False) and _is_paged(call.v, False) else call.k.shape[1]
            self.width = power_of_two(self.keys, 1024)
        else:
            self.width = self.table_width(call.pages) * call.k.shape[2]
        self.limits, self.most = (self.width, 0, 0), (1, self.width)
        self.used, self.count = self.batch * self.fold, batch * self.fold
        keys = tables.Sequences(
            self.used, -1 if call.pages is None else self.keys, call.k, call.len_kv, None, self.fold
        )
        self.len_q, self.len_kv = tables.Sequences(self.count, 1).counts(self.count), keys.counts(self.count, 1)
        self.row_tables: dict[tuple[int, ...], tables.Table] = {}

    def matrix(self, role: str, x: Tensor, of_keys: bool = False, written: bool = False) -> None:
        if not of_keys:
            x = self._with_all_rows(x, written)
            heads, d = x.shape[1] // self.fold, x.shape[3]
            return self.add(role, x, (self.count, heads, 1, d), (heads * d, d, heads * d, 1))
        if self.call.pages is not None:
            super().matrix(role, x)
            return self.pages(self.call.pages, self.count) if role == "k" else None
        folded = self.fold > 1 or x.shape[1] == 1
        if folded and not _is_paged(x, True):
            x = copied(x)
            sb, sh, ss = x.shape[1] * self.keys * x.shape[3], self.keys * x.shape[3], x.shape[3]
        else:
            sb, sh, ss, _ = x.stride()
        step = (sh if self.fold > 1 else sb) // ss if self.used > 1 else 0
        dims = (power_of_two(max(self.count * self.width, self.count * step)), x.shape[1] // self.fold, 1, x.shape[3])
        self.add(role, x, dims, (ss, ss if folded else sh, ss, 1))
        table = self.row_tables.setdefault(x.stride(), tables.rows(x, self.used, self.fold, self.count, self.width))
        return self.add(f"{role}_pages", table, (self.count, 1, self.width, 1), (self.width, self.width, 1, 1))

    def _with_all_rows(self, x: Tensor, written: bool) -> Tensor:
        """Contiguous, and with room for the plan's batch."""
        if self.count > self.used:
            shape = self.count // self.fold, *x.shape[1:]
            whole = x.new_empty(shape) if written else extended(x, shape[0])
        else:
            whole = x if x.is_contiguous() and x.data_ptr() % 16 == 0 else copied(x)
        if written and whole is not x:
            self.copies.append((x, whole[: self.batch]))
        return whole

    def stats(self, lse: Tensor, written: bool) -> None:
        super().stats(self._with_all_rows(lse, written).view(self.count, -1, 1), written)

    def scores(self, role: str, x: Tensor, written: bool = False) -> None:
        fold = 1 if x.shape[:2] == (1, 1) else self.fold
        batch, count = (self.batch, self.count) if len(x) > 1 or fold > 1 else (1, 1)
        heads, width = max(x.shape[1], fold), self.width if x.shape[3] > 1 else 1
        dims = count, heads // fold, 1, width
        table = tables.bias(x, batch, heads, count * dims[1], width)
        self.add(role, table, dims, tidy_strides(dims, (dims[1] * width, width, width, 1)))
