"""The operators that are written out in simpler ones before the forward and backward passes are told apart."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions

aten = torch.ops.aten
# With `detach` as it is, what a backward pass reads through one would be saved, and never computed again.
_BY_PYTORCH = """
    _fused_rms_norm _fused_rms_norm_backward _log_softmax _log_softmax_backward_data _native_batch_norm_legit
    _native_batch_norm_legit_no_training _safe_softmax _softmax _softmax_backward_data addcdiv addcmul
    cudnn_batch_norm cudnn_batch_norm_backward detach elu_backward glu glu_backward hardsigmoid hardsigmoid_backward
    hardswish hardswish_backward hardtanh hardtanh_backward leaky_relu leaky_relu_backward lerp mse_loss
    mse_loss_backward native_batch_norm_backward native_group_norm native_group_norm_backward softplus_backward stack
"""
_MEAN, _SUM = 1, 2  # Of a loss's `reduction`.


def _is_class(x: Tensor, target: Tensor) -> Tensor:
    return torch.arange(x.shape[1], device=x.device) == target.unsqueeze(1)


def _nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int) -> Any:
    """A sum over the classes in place of a gather, so that it joins the kernel of the softmax before it."""
    if weight is not None or x.ndim != 2 or reduction not in (_MEAN, _SUM) or target.dtype != torch.int64:
        return NotImplemented
    counts = target != ignore_index
    is_outside = counts & ((target < 0) | (target >= x.shape[1]))
    aten._assert_async.msg(is_outside.sum() == 0, "nll_loss: a target is no class, and is not ignore_index")
    picked = torch.where(_is_class(x, target), x, 0).sum(1, keepdim=True, dtype=torch.float32)
    total, count = -torch.where(counts.unsqueeze(1), picked, 0).sum(), counts.sum().float()
    return (total / count if reduction == _MEAN else total).to(x.dtype), count.to(x.dtype)


def _nll_loss_backward(
    gradient: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int, count: Tensor
) -> Any:
    if weight is not None or x.ndim != 2 or reduction not in (_MEAN, _SUM) or target.dtype != torch.int64:
        return NotImplemented
    each = -(gradient / count if reduction == _MEAN else gradient)
    return torch.where(_is_class(x, target), torch.where(target.unsqueeze(1) != ignore_index, each, 0), 0)


def _var_mean(x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
    if x.dtype not in (torch.float16, torch.bfloat16, torch.float32) or x.ndim == 0:
        return NotImplemented
    axes = dim or range(x.ndim)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    mean = x.mean([*axes], keepdim=True, dtype=torch.float32)
    variance = (x.float() - mean).square().sum([*axes], keepdim=keepdim) / torch.sym_max(freedom, 0)
    return variance.to(x.dtype), mean.view(variance.shape).to(x.dtype)


def _var(*args: Any, **kwargs: Any) -> Any:
    both = _var_mean(*args, **kwargs)
    return both if both is NotImplemented else both[0]


def _cat(parts: list[Tensor], dim: int = 0) -> Any:
    """Leaves out the empty list with which a KV cache begins."""
    kept = [x for x in parts if not (x.ndim == 1 and isinstance(x.shape[0], int) and x.shape[0] == 0)]
    has_one_type = len({x.dtype for x in parts}) == 1
    return torch.cat(kept, dim) if has_one_type and 0 < len(kept) < len(parts) else NotImplemented


@functools.cache
def decompositions() -> dict[Any, Any]:
    table = dict(get_decompositions([getattr(aten, name) for name in _BY_PYTORCH.split()]))
    del table[aten._native_batch_norm_legit.no_stats]
    table |= {aten.var_mean.correction: _var_mean, aten.var.correction: _var, aten.cat.default: _cat}
    written_out = table[aten.native_batch_norm_backward.default]
    table[aten.native_batch_norm_backward.default] = lambda *args: NotImplemented if args[7] else written_out(*args)
    return table | {aten.nll_loss_forward.default: _nll_loss, aten.nll_loss_backward.default: _nll_loss_backward}
