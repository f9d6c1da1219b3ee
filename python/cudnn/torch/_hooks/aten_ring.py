"""What context_parallel calls for PyTorch's operators of cuDNN attention, while ours are installed under them.

Left alone, its ring would also run on our kernels. But it would copy all heads at once, refuse a call that is not
causal, and give every block the dropout seed of one block in the backward pass.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from .._core.call import Call, new_philox
from .._core.imports import when_imported
from .._core.modes import are_in_memory
from .._dispatch import context_parallel, ring, sharding
from . import aten

_NAMES = "_scaled_dot_product_ring_cudnn_attention", "_scaled_dot_product_ring_cudnn_attention_backward"


def _is_left_to_pytorch(call: Call) -> bool:
    """Compilers cache what they trace by the name of PyTorch's operator, for processes that may lack ours."""
    return not (ring.carries(call, 1) and (call.dropout or are_in_memory(call.q)))


def _forward(
    mesh: Any, query: Tensor, key: Tensor, value: Tensor, attn_bias: Tensor | None = None,
    compute_log_sumexp: bool = True, dropout_p: float = 0.0, is_causal: bool = False, return_debug_mask: bool = False,
    *, scale: float | None = None,
) -> tuple[Any, ...] | None:  # fmt: skip
    call = aten.call_of(query, key, value, attn_bias, compute_log_sumexp, dropout_p, is_causal, scale)
    if _is_left_to_pytorch(call):
        return None
    context_parallel.require_equal_shards(query.shape[2], query.device)
    if dropout_p:
        call = call._replace(philox=new_philox(query) + sharding.SEEDS_APART * mesh.get_local_rank())
    return aten.results(call, *ring.attention(*ring.on(mesh, 0, query.shape[2] * mesh.size()), *call))


def _backward(
    mesh: Any, grad_out: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, logsumexp: Tensor,
    philox_seed: Tensor, philox_offset: Tensor, attn_bias: Tensor | None, cum_seq_q: Any, cum_seq_k: Any, max_q: int,
    max_k: int, dropout_p: float, is_causal: bool, *, scale: float | None = None,
) -> tuple[Any, ...] | None:  # fmt: skip
    call = aten.call_of(query, key, value, attn_bias, True, dropout_p, is_causal, scale)
    if _is_left_to_pytorch(call):
        return None
    if dropout_p:
        call = call._replace(philox=torch.stack([philox_seed, philox_offset]).to(query.device))
    setting, lse = ring.on(mesh, 0, query.shape[2] * mesh.size()), logsumexp.reshape(query.shape[:3])
    gradients = ring.attention_backward(*setting, grad_out, out, lse, *call)
    return tuple(aten.laid_out_like(gradient, x) for gradient, x in zip(gradients, call))


def _ours_first(ours: Any, theirs: Any) -> Any:
    @functools.wraps(theirs)
    def run(*args: Any, **kwargs: Any) -> Any:
        return ours(*args, **kwargs) or theirs(*args, **kwargs)

    return run


def switch(is_on: bool) -> None:
    def act(module: Any) -> None:
        for name, ours in zip(_NAMES, (_forward, _backward)):
            theirs = getattr(getattr(module, name), "__wrapped__", getattr(module, name))
            setattr(module, name, _ours_first(ours, theirs) if is_on else theirs)

    when_imported(context_parallel.MODULE, act)
