"""Attention over all keys from attention over blocks of them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import torch
from torch import Tensor


def merge_attention(outs: Sequence[Tensor], lses: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Gives the output and the log-sum-exp over the blocks' keys together. Both have gradients.

    Each output is [...,D] and its log-sum-exp [...], which is infinite for a row that has no key in the block. A row
    with none in any block gives 0 and -inf. The sums are in float32 at least, and the output has the widest type given.
    """
    if len(outs) != len(lses) or len(outs) == 0:
        raise ValueError(f"outs has {len(outs)} blocks and lses {len(lses)}; they need the same number, at least 1")
    for i, (out, lse) in enumerate(zip(outs, lses)):
        if out.shape != outs[0].shape or lse.shape != out.shape[:-1]:
            raise ValueError(
                f"outs[{i}] is {tuple(out.shape)} and lses[{i}] {tuple(lse.shape)}; "
                f"they must be {tuple(outs[0].shape)} and {tuple(outs[0].shape[:-1])}"
            )
    dtype = functools.reduce(torch.promote_types, [out.dtype for out in outs])
    logs = torch.stack([lse.to(torch.promote_types(dtype, torch.float32)) for lse in lses])
    absent = logs.isinf()
    logs, is_empty = logs.masked_fill(absent, -torch.inf), absent.all(0)
    top = logs.detach().amax(0).masked_fill(is_empty, 0)
    weights = (logs - top).exp()
    total = weights.sum(0).masked_fill(is_empty, 1)
    shares = weights / total
    parts = [out.masked_fill(absent[i].unsqueeze(-1), 0) * shares[i].unsqueeze(-1) for i, out in enumerate(outs)]
    return functools.reduce(torch.add, parts).to(dtype), (total.log() + top).masked_fill(is_empty, -torch.inf)
