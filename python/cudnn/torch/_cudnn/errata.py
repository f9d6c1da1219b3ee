"""Cures for the ragged backward pass of cuDNN before 9.19. The rules of these names in the support table say more."""

from __future__ import annotations

import torch
from torch import Tensor

from ... import backend_version
from .._core.call import Call


def are_needed() -> bool:
    return backend_version() < 91900


def without_gaps(call: Call, dk: Tensor, dv: Tensor) -> Call:
    """gapped-gradients: a K or V with the heads of Q gets the strides of its gradient."""

    def placed(x: Tensor, gradient: Tensor) -> Tensor:
        is_safe = x.shape[1] != call.q.shape[1] or x.stride() == gradient.stride()
        return x if is_safe else torch.empty_like(gradient).copy_(x)

    return call._replace(k=placed(call.k, dk), v=placed(call.v, dv))


def clear_unqueried(call: Call, len_q: Tensor, dk: Tensor, dv: Tensor) -> None:
    """empty-queries: with grouped heads, a sequence with no queries gets sums of whatever the workspace held."""
    if call.k.shape[1] == call.v.shape[1] == call.q.shape[1] or (call.len_q is None and call.cu_q is None):
        return
    if call.cu_kv is None:
        unqueried = (len_q[: dk.shape[0]] == 0).view(-1, 1, 1, 1)
    else:
        tokens = torch.arange(dk.shape[2], device=dk.device)
        sequence = torch.searchsorted(call.cu_kv[1:-1].long().contiguous(), tokens, right=True)
        unqueried = (len_q[sequence] == 0).view(-1, 1)
    dk.masked_fill_(unqueried, 0)
    dv.masked_fill_(unqueried, 0)
