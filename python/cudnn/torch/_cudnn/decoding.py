"""How a call with one query for each sequence is shown to cuDNN."""

from __future__ import annotations

import torch
from torch import Tensor

from .._core.call import Call, lengths
from .arrangements import Exact, copied
from .lengths import extended, power_of_two


class Decode(Exact):
    """A cache that is not paged is read as pages of one row, which makes its length and strides data, and
    keeps the kernel that splits the keys among the SMs. A ragged batch would lose that kernel."""

    def __init__(self, call: Call, batch: int) -> None:
        """The plan is for `batch` sequences. The added ones have a query of zeros, and the pool's first key."""
        super().__init__(call)
        self.fold = 1  # With heads outermost, each KV head becomes a sequence of its own.
        if call.pages is None:
            k, v = call.k, call.v
            by_token = all(x.data_ptr() % 16 == 0 and self.is_paged(x.shape, x.stride(), False) for x in (k, v))
            self.fold = 1 if by_token else k.shape[1]
            self.width = power_of_two(self.keys, 1024)
            self.limits, self.most = (self.width, 0, 0), (1, self.width)
        else:
            keys = self.table_width(call.pages) * call.k.shape[2]
            self.limits, self.most = (keys, 0, 0), (1, keys)
        self.used, self.count = self.batch * self.fold, batch * self.fold
        self.len_q = self.constants.full(self.count, 1)
        if call.len_kv is None:
            self.len_kv = extended(self.constants.full(self.used, self.keys), self.count, 1)
        else:
            self.len_kv = extended(self._each_head(lengths(call.len_kv, None, self.keys)), self.count, 1)

    def _each_head(self, x: Tensor) -> Tensor:
        return x if self.fold == 1 else x[:, None].expand(-1, self.fold).flatten()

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
            x = self._with_all_rows(x, written)
            heads, d = x.shape[1] // self.fold, x.shape[3]
            return self.add(role, x, (self.count, heads, 1, d), (heads * d, d, heads * d, 1))
        if self.call.pages is not None:
            super().matrix(role, x)
            return self.pages(self.call.pages, self.count) if role == "k" else None
        folded = self.fold > 1 or x.shape[1] == 1
        if folded and (x.data_ptr() % 16 or not self.is_paged(x.shape, x.stride(), True)):
            x = copied(x)
            sb, sh, ss = x.shape[1] * self.keys * x.shape[3], self.keys * x.shape[3], x.shape[3]
        else:
            sb, sh, ss, _ = x.stride()
        step = (sh if self.fold > 1 else sb) // ss if self.used > 1 else 0
        dims = (power_of_two(max(self.count * self.width, self.count * step)), x.shape[1] // self.fold, 1, x.shape[3])
        self.add(role, x, dims, (ss, ss if folded else sh, ss, 1))
        table = extended(self.constants.row_table(self.used, step, self.keys, self.width)[0], self.count)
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
        self.plain(role, folded_bias(x, self.batch, self.fold, self.count, self.limits[0]))


def folded_bias(x: Tensor, batch: int, fold: int, count: int, width: int) -> Tensor:
    """A bias for a plan with `count` sequences of `width` keys, `fold` of them for each of the call's."""
    is_folded = fold > 1 and x.shape[:2] != (1, 1)
    if is_folded:
        x = x.expand(batch, fold if x.shape[1] == 1 else -1, -1, -1)
    x = torch.nn.functional.pad(x, (0, width - x.shape[3] if x.shape[3] > 1 else 0)).contiguous()
    if is_folded:
        x = x.view(batch * fold, -1, 1, x.shape[3])
    return extended(x, count) if len(x) > 1 else x
