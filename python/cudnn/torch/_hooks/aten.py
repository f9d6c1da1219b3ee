"""Kernels for PyTorch's own operators of cuDNN attention, with the results that its autograd and its fakes expect."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._core import checks
from .._core.call import Call, additive, new_philox
from .._dispatch import ops


def laid_out_like(x: Tensor, model: Tensor) -> Tensor:
    """`x` with the strides of `empty_like(model)`, if they have one shape."""
    if x.shape != model.shape or x.stride() == model.stride():
        return x
    target = torch.empty_like(model)
    return x if target.stride() == x.stride() else target.copy_(x)


def call_of(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, training: bool, dropout: float, is_causal: bool,
    scale: float | None,
) -> Call:  # fmt: skip
    if not q.ndim == k.ndim == v.ndim == 4:
        raise ValueError(f"query, key and value have {q.ndim, k.ndim, v.ndim} axes; each needs 4")
    call = Call(
        q, k, v, max(q.shape[3], 1) ** -0.5 if scale is None else scale, right=0 if is_causal else -1, dropout=dropout,
        deterministic=torch.are_deterministic_algorithms_enabled(), training=training,
        bias=None if bias is None else additive(bias.detach(), q.dtype),
    )  # fmt: skip
    checks.check(call)
    return call


def results(call: Call, out: Tensor, lse: Tensor) -> tuple[Any, ...]:
    q, philox = call.q, call.philox
    seed, offset = (q.new_empty((), dtype=torch.int64) if philox is None else philox[i].clone() for i in range(2))
    return laid_out_like(out, q), lse.float().unsqueeze(-1), None, None, q.shape[2], call.k.shape[2], seed, offset, None


def forward(
    query: Tensor, key: Tensor, value: Tensor, attn_bias: Tensor | None, compute_log_sumexp: bool,
    dropout_p: float = 0.0, is_causal: bool = False, return_debug_mask: bool = False, *, scale: float | None = None,
) -> tuple[Any, ...]:  # fmt: skip
    call = call_of(query, key, value, attn_bias, compute_log_sumexp, dropout_p, is_causal, scale)
    if dropout_p:
        call = call._replace(philox=new_philox(query))
    return results(call, *ops.forward(call, True))


def backward(
    grad_out: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, logsumexp: Tensor, philox_seed: Tensor,
    philox_offset: Tensor, attn_bias: Tensor | None, cum_seq_q: Tensor | None, cum_seq_k: Tensor | None, max_q: int,
    max_k: int, dropout_p: float, is_causal: bool, *, scale: float | None = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    call = call_of(query, key, value, attn_bias, True, dropout_p, is_causal, scale)
    if dropout_p:
        call = call._replace(philox=torch.stack([philox_seed, philox_offset]).to(query.device))
    gradients = ops.backward(call, grad_out, out, logsumexp.reshape(query.shape[:3]), False)
    return tuple(laid_out_like(gradient, x) for gradient, x in zip(gradients, (query, key, value)))
