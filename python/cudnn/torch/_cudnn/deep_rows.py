"""Keeps the gradients right in a row whose scores are all huge, as under a mask of -1e9 on all of its keys.

The backward pass takes each weight to be exp(score - log-sum-exp). In such a row float32 rounds the log-sum-exp so
coarsely that the weights do not add up to 1. Every gradient is linear in that of the output, so dividing the row there
by the sum of its weights puts them right.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from ... import _compiled_module as native
from .._core import program
from .._core.call import DEEP, Call, is_deep, like


def _from_bias(call: Call, grad: Tensor, lse: Tensor) -> Tensor:
    sums = lse.new_empty(lse.shape)
    slopes = None if call.slopes is None else call.slopes.float()
    native._sum_deep_rows(
        (sums, lse, grad, call.q, call.k, call.bias, slopes, call.len_q, call.len_kv),
        call.left, call.right, call.bottom_right, call.q.dtype == torch.float16, call.scale, call.softcap, DEEP,
    )  # fmt: skip
    return sums


def _from_cudnn(call: Call, lse: Tensor, forward: Callable[[Call, bool], Any]) -> Tensor:
    """Our kernel runs no score_mod, so this takes a forward pass over the scores less the log-sum-exp."""
    deep = is_deep(lse)
    shift = torch.where(deep, -lse, 0)
    if call.cu_q is not None:  # What a program reads has a row for each query of each sequence.
        tokens = call.cu_q[:-1, None] + torch.arange(call.max_q, device=lse.device)
        shift = shift[0][:, tokens.clamp(0, lse.shape[2] - 1)].transpose(0, 1)
    added = [x.float() for x in (call.bias, shift.unsqueeze(3)) if x is not None]
    shifted = call._replace(
        program=program.plus_inputs(call.program, len(call.captured), len(added)),
        captured=[*call.captured, *added], bias=None, dropout=0.0, philox=None,
    )  # fmt: skip
    sums = forward(shifted, True)[1].exp_()
    return torch.where(deep & (sums > 0), sums, 1)


def may_occur(call: Call) -> bool:
    is_biased = call.bias is not None and call.bias.dtype != torch.float16
    return (is_biased or bool(call.program)) and not call.is_shallow


def rescaled(call: Call, grad: Tensor, lse: Tensor, forward: Callable[[Call, bool], Any]) -> Tensor:
    """The gradient of the output as cuDNN's backward pass needs it."""
    if not may_occur(call):
        return grad
    sums = _from_cudnn(call, lse, forward) if call.program or call.cu_q is not None else _from_bias(call, grad, lse)
    return torch.div(grad.detach(), sums.unsqueeze(3), out=like(grad, grad.shape[3], grad.dtype))
