"""scaled_dot_product_attention, with PyTorch's signature and results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import routing
from .._core.call import Call, additive
from .._dispatch import fallback, shortcuts
from .._dispatch.attend import attend, objections, prepare, reasons_for_pytorch


def _four_axes(x: Tensor, batch: Sequence[int], expand: bool = True) -> Tensor:
    """[...,H,S,D] as [B,H,S,D], where `batch` are the sizes that the leading axes broadcast to."""
    x = x[(None,) * (len(batch) + 3 - x.ndim)]
    if not expand and all(size == 1 for size in x.shape[:-3]):
        return x.reshape(1, *x.shape[-3:])
    return x.expand(*batch, -1, -1, -1).reshape(math.prod(batch), *x.shape[-3:])


def _make_call(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0,
    is_causal: bool = False, scale: float | None = None, enable_gqa: bool = False, *,
    window_size: tuple[int, int] = (-1, -1), bottom_right: bool = False, softcap: float = 0.0,
    sinks: Tensor | None = None, alibi_slopes: Tensor | None = None, seq_len_q: Tensor | None = None,
    seq_len_kv: Tensor | None = None, descale: Any = None,
) -> tuple[Call, Sequence[int] | None]:  # fmt: skip
    """Also gives the result's axes in front of its last two, unless those are the call's own."""
    if attn_mask is not None and type(attn_mask).__name__ == "CausalBias":
        if is_causal:
            raise ValueError("attn_mask is a CausalBias, which has a diagonal of its own; leave out is_causal=True")
        is_causal, bottom_right, attn_mask = True, attn_mask.variant.name == "LOWER_RIGHT", None
    leading = None
    if not (query.ndim == key.ndim == value.ndim == 4 and query.shape[0] == key.shape[0] == value.shape[0]):
        if min(query.ndim, key.ndim, value.ndim) < 2:
            raise ValueError(f"query, key and value have {query.ndim, key.ndim, value.ndim} axes; each needs 2 or more")
        rank = max(query.ndim, key.ndim, value.ndim)
        batch = torch.broadcast_shapes(query.shape[:-3], key.shape[:-3], value.shape[:-3])
        query, key, value = (_four_axes(x, batch) for x in (query, key, value))
        attn_mask = attn_mask if attn_mask is None or attn_mask.ndim > rank else _four_axes(attn_mask, batch, False)
        leading = (*batch, -1)[: rank - 2]
    heads = query.shape[1]
    if not enable_gqa and (key.shape[1] != heads or value.shape[1] != heads):
        counts = heads, key.shape[1], value.shape[1]
        if any(count not in (1, max(counts)) for count in counts):
            raise ValueError(f"query, key and value have {counts} heads; pass enable_gqa=True for grouped heads")
        query = query.expand(-1, max(counts), -1, -1) if heads == 1 else query
    if descale is not None and not isinstance(descale, Tensor):
        descale = torch.stack(
            [x.reshape(()) if isinstance(x, Tensor) else query.new_full((), x, dtype=torch.float32) for x in descale]
        )
    call = Call(
        query, key, value, float(max(query.shape[3], 1) ** -0.5 if scale is None else scale), window_size[0],
        0 if is_causal else window_size[1], bool(bottom_right), float(softcap or 0), float(dropout_p), False, False,
        None if attn_mask is None else additive(attn_mask, query.dtype), sinks,
        alibi_slopes[None] if alibi_slopes is not None and alibi_slopes.ndim == 1 else alibi_slopes,
        seq_len_q, seq_len_kv, descale=None if descale is None else descale.float(),
        is_shallow=attn_mask is not None and attn_mask.dtype == torch.bool,
    )  # fmt: skip
    return call, leading and tuple(query.shape[1] if size == -1 else size for size in leading)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    return_lse: bool = False,
    **options: Any,
) -> Any:
    """torch.nn.functional.scaled_dot_product_attention on cuDNN. What that cannot run falls back; see `last_route`.

    Args:
        window_size: (left, right), the keys kept on each side of the diagonal; -1 is all.
        bottom_right: the diagonal ends at the last key and query, as it must with a KV cache.
        softcap: c for c * tanh(score / c), before the mask.
        sinks: [H], one more logit in each row's softmax. It has a gradient.
        alibi_slopes: [H] or [B,H]; slope * |distance from the bottom-right diagonal| is subtracted.
        seq_len_q, seq_len_kv: [B] integers. Nothing beyond them is read, and rows beyond them are 0.
        descale: the three factors of an FP8 query, key and value. The result is then bfloat16.
        return_lse: also return each row's natural log-sum-exp, float32 [B,H,Sq]; -inf for a row with no keys.
    """
    asked = None
    if not (return_lse or options or torch.compiler.is_compiling()):
        asked = query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
        if (out := shortcuts.take(*asked)) is not None:
            routing.last.route = routing.ON_CUDNN
            return out
    if query.is_nested and not (options or return_lse):
        routing.fall_back("pytorch", ("the tensors are nested",))
        return fallback.pytorch_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    call, leading = _make_call(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa, **options)
    out, lse = attend(call, return_lse, asked)
    if leading is not None:
        out = out.reshape(*leading, *out.shape[2:])
        lse = lse if lse is None else lse.reshape(*leading, lse.shape[2])
    return (out, lse) if return_lse else out


def route(
    query: Tensor, key: Tensor, value: Tensor, *args: Any, return_lse: bool = False, **kwargs: Any
) -> routing.Route:
    """Where `scaled_dot_product_attention` would run this call, backward pass included, and why. It runs nothing."""
    call = prepare(_make_call(query, key, value, *args, **kwargs)[0])
    if reasons := reasons_for_pytorch(call, return_lse):
        return routing.Route("pytorch", reasons)
    reasons = objections(call)
    return routing.Route("math", reasons) if reasons else routing.ON_CUDNN
