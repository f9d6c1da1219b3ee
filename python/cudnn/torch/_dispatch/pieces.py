"""Runs a call in pieces, between which no score is needed: each document, or the prefix and the rest."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .._core.call import Call, Results
from .attend import attend


class Runs(NamedTuple):
    starts: Tensor  # Of each run, with the batch's rows end to end, and then the end of the last
    longest: int


def _firsts(ids: Tensor) -> Tensor:
    return torch.nn.functional.pad(ids[:, 1:] != ids[:, :-1], (1, 0), value=True).flatten()


def runs_of(ids: Tensor) -> Runs:
    """The runs of equal ids in [B,S]. It waits for the GPU."""
    firsts = _firsts(ids)
    starts = torch.cat([firsts, firsts.new_ones(1)]).nonzero()[:, 0]
    return Runs(starts, int(starts.diff().max()))


def documents_of(ids: Tensor) -> Runs | None:
    """Those runs, unless an id comes in two runs of one row."""
    runs = runs_of(ids)
    return runs if int(_firsts(ids.sort().values).sum()) == len(runs.starts) - 1 else None


def packed(call: Call, wants_lse: bool = False) -> Results:
    """For a call whose `cu_q` and `cu_kv` count through the batch's rows end to end."""
    batch, _, length, _ = call.q.shape
    if batch == 1:
        return attend(call, wants_lse)
    q, k, v = (x.transpose(1, 2).flatten(0, 1).transpose(0, 1)[None] for x in call[:3])
    out, lse = attend(call._replace(q=q, k=k, v=v), wants_lse)

    def by_row(x: Tensor) -> Tensor:
        return x.squeeze(0).unflatten(1, (batch, length)).transpose(0, 1)

    return by_row(out), None if lse is None else by_row(lse)


def by_runs(call: Call, runs: Runs, wants_lse: bool) -> Results:
    return packed(
        call._replace(cu_q=runs.starts, cu_kv=runs.starts, max_q=runs.longest, max_kv=runs.longest), wants_lse
    )


def with_prefix(call: Call, end: Tensor | int, wants_lse: bool) -> Results:
    """The call is causal, and has as many keys as queries. The tokens before `end` see all of each other instead."""
    (batch, _, length, _), whole = call.q.shape, call._replace(right=-1)
    if isinstance(end, Tensor):
        ends = end.flatten().expand(batch)
        is_prefix = torch.arange(length, device=ends.device) < ends[:, None, None]
        out, lse = attend(whole._replace(len_q=ends, len_kv=ends), wants_lse)
        rest, rest_lse = attend(call, wants_lse)
        lse = None if lse is None else torch.where(is_prefix, lse, rest_lse)
        return torch.where(is_prefix[..., None], out, rest), lse
    if end <= 1 or end >= length:
        return attend(call if end <= 1 else whole, wants_lse)
    out, lse = attend(whole._replace(q=call.q[:, :, :end], k=call.k[:, :, :end], v=call.v[:, :, :end]), wants_lse)
    rest, rest_lse = attend(call._replace(q=call.q[:, :, end:], bottom_right=True), wants_lse)
    return torch.cat([out, rest], 2), None if lse is None else torch.cat([lse, rest_lse], 2)
