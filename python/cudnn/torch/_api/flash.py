"""flash-attn 2's functions. Tensors are [B,S,H,D], or [tokens,H,D] if packed, and masks align at the bottom right."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._core.call import Call
from .._dispatch.attend import attend


def heads_first(rank: int, **tensors: Tensor) -> list[Tensor]:
    """As [B,H,S,D], where a packed batch has B = 1."""
    for name, x in tensors.items():
        if x.ndim != rank:
            raise ValueError(f"{name} {tuple(x.shape)} must be {'[tokens,H,D]' if rank == 3 else '[B,S,H,D]'}")
    return [(x if rank == 4 else x[None]).transpose(1, 2) for x in tensors.values()]


def make_call(
    qkv: list[Tensor],
    scale: float | None,
    causal: bool,
    window: tuple[int, int],
    softcap: float,
    slopes: Tensor | None,
    **rest: Any,
) -> Call:
    q, k, v = qkv
    scale = max(q.shape[3], 1) ** -0.5 if scale is None else scale
    slopes = slopes[None] if slopes is not None and slopes.ndim == 1 else slopes
    left, right = max(window[0], -1), 0 if causal else max(window[1], -1)
    return Call(q, k, v, float(scale), left, right, True, max(float(softcap), 0.0), slopes=slopes, **rest)


def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0, alibi_slopes: Tensor | None = None,
    deterministic: bool = False, return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    """With `return_attn_probs` it gives (output, log-sum-exp [B,H,Sq], None): the weights are never stored."""
    options = softmax_scale, causal, window_size, softcap, alibi_slopes
    call = make_call(heads_first(4, q=q, k=k, v=v), *options, dropout=float(dropout_p), deterministic=deterministic)
    out, lse = attend(call, return_attn_probs)
    return (out.transpose(1, 2), lse, None) if return_attn_probs else out.transpose(1, 2)


def flash_attn_varlen_func(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0, alibi_slopes: Tensor | None = None,
    deterministic: bool = False, return_attn_probs: bool = False, block_table: Tensor | None = None,
) -> Any:  # fmt: skip
    """A packed batch, whose log-sum-exp is [H,tokens]. With `block_table`, k and v are [blocks,page size,H,D]."""
    qkv = heads_first(3, q=q) + heads_first(3 if block_table is None else 4, k=k, v=v)
    keys: dict[str, Any] = (
        {"cu_kv": cu_seqlens_k} if block_table is None else {"len_kv": cu_seqlens_k.diff(), "pages": block_table}
    )
    longest_q, longest_kv = (int(x) if isinstance(x, torch.Tensor) else x for x in (max_seqlen_q, max_seqlen_k))
    call = make_call(
        qkv, softmax_scale, causal, window_size, softcap, alibi_slopes, dropout=float(dropout_p),
        deterministic=deterministic, cu_q=cu_seqlens_q, max_q=longest_q, max_kv=longest_kv, **keys,
    )  # fmt: skip
    out, lse = attend(call, return_attn_probs)
    out = out.squeeze(0).transpose(0, 1)  # The gradient of `out[0]` would be a copy.
    return out if lse is None else (out, lse.squeeze(0), None)


def flash_attn_qkvpacked_func(qkv: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`qkv` is [B,S,3,H,D]. The other arguments are those of `flash_attn_func`."""
    q, k, v = qkv.unbind(2)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`kv` is [B,S,2,H,D]."""
    k, v = kv.unbind(2)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *args: Any, **kwargs: Any
) -> Any:
    """`qkv` is [tokens,3,H,D]. The other arguments are those of `flash_attn_varlen_func`."""
    q, k, v = qkv.unbind(1)
    return flash_attn_varlen_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **kwargs)


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`kv` is [tokens,2,H,D]."""
    k, v = kv.unbind(1)
    return flash_attn_varlen_func(q, k, v, *args, **kwargs)
