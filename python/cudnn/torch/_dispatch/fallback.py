"""PyTorch's own attention, for the calls that cuDNN refuses and that a mask can express."""

from __future__ import annotations

import threading
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._core.call import FP8, Call
from .._core.modes import constant_when_compiled
from .math import band

_OTHERS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_switching = threading.Lock()  # PyTorch's choice of backends is one setting for all threads.


class _Inside(threading.local):
    fallback = False


_inside = _Inside()


@constant_when_compiled
def allows_cudnn() -> bool:
    """Whether `sdpa_kernel` does, and this is no fallback. Another thread's fallback does not count."""
    if _inside.fallback or torch.backends.cuda.cudnn_sdp_enabled():
        return not _inside.fallback
    with _switching:
        return bool(torch.backends.cuda.cudnn_sdp_enabled())


def _without_cudnn(*args: Any, **kwargs: Any) -> Tensor:
    with _switching:
        was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
        torch.backends.cuda.enable_cudnn_sdp(False)
        try:
            return torch._C._nn.scaled_dot_product_attention(*args, **kwargs)
        finally:
            torch.backends.cuda.enable_cudnn_sdp(was_enabled)


def pytorch_attention(*args: Any, **kwargs: Any) -> Tensor:
    """F.scaled_dot_product_attention, whether or not `enable` replaced it, and never on PyTorch's cuDNN backend."""
    attention = torch._C._nn.scaled_dot_product_attention
    if torch.compiler.is_compiling():
        if not args[0].is_cuda:
            return attention(*args, **kwargs)
        with sdpa_kernel(_OTHERS):
            return attention(*args, **kwargs)
    _inside.fallback = True
    try:
        return (_without_cudnn if args[0].is_cuda else attention)(*args, **kwargs)
    finally:
        _inside.fallback = False


def can_run(call: Call) -> bool:
    extras = call.sinks, call.len_q, call.len_kv, call.cu_q, call.pages
    return not (call.softcap or call.program or call.q.dtype in FP8) and all(x is None for x in extras)


def run(call: Call) -> Tensor:
    q, k, mask = call.q, call.k, call.bias
    is_causal = call.right == 0 and call.left < 0 and not call.bottom_right and mask is None and call.slopes is None
    if not is_causal and (call.left >= 0 or call.right >= 0 or call.slopes is not None):
        rows, columns = torch.arange(q.shape[2], device=q.device)[:, None], torch.arange(k.shape[2], device=q.device)
        shift = k.shape[2] - q.shape[2]
        mask = q.new_zeros(()) if mask is None else mask
        if call.slopes is not None:
            mask = mask - call.slopes.float()[:, :, None, None] * (rows + shift - columns).abs()
        mask = torch.where(band(call, rows, columns, shift), mask, -torch.inf)
    # On a GPU the fused kernels want the mask in the query's type.
    mask = mask if mask is None or (not q.is_cuda and q.dtype != torch.float64) else mask.to(q.dtype)
    grouped = False
    if k.shape[1] != q.shape[1] or call.v.shape[1] != q.shape[1]:  # When compiled, only a branch gives a plain bool.
        grouped = True
    return pytorch_attention(q, k, call.v, mask, call.dropout, is_causal, scale=call.scale, enable_gqa=grouped)
