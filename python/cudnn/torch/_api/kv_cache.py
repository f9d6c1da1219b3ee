"""flash-attn 2's decoding against a contiguous or paged KV cache."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._core.call import additive
from .._dispatch.attend import attend
from .flash import heads_first, make_call
from .sdpa import scaled_dot_product_attention


def _rotated(x: Tensor, cos: Tensor, sin: Tensor, places: Tensor, interleaved: bool) -> Tensor:
    """Turns the first channels of [B,S,H,D] by the angles of `places`, [B,S] or [B,1]."""
    width = 2 * cos.shape[1]
    cos, sin = cos[places][:, :, None].float(), sin[places][:, :, None].float()
    first, second = (x[..., 0:width:2], x[..., 1:width:2]) if interleaved else x[..., :width].chunk(2, -1)
    turned = torch.stack([first * cos - second * sin, second * cos + first * sin], -1 if interleaved else -2)
    return torch.cat([turned.flatten(-2).to(x.dtype), x[..., width:]], -1)


def _append(cache: Tensor, new: Tensor, places: Tensor, rows: Tensor | None, table: Tensor | None) -> None:
    if new.shape[2:] != cache.shape[2:] or new.shape[:2] != places.shape:
        raise ValueError(
            f"the new keys or values {tuple(new.shape)} do not fit the cache {tuple(cache.shape)} and the batch"
        )
    if table is not None:
        cache[table.gather(1, places // cache.shape[1]), places % cache.shape[1]] = new
    else:
        cache[(torch.arange(len(new), device=new.device) if rows is None else rows)[:, None], places] = new


@torch.no_grad()  # type: ignore[untyped-decorator]
def flash_attn_with_kvcache(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Tensor | None = None, v: Tensor | None = None,
    rotary_cos: Tensor | None = None, rotary_sin: Tensor | None = None, cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None, cache_leftpad: Tensor | None = None, block_table: Tensor | None = None,
    softmax_scale: float | None = None, causal: bool = False, window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0, rotary_interleaved: bool = True, alibi_slopes: Tensor | None = None, num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:  # fmt: skip
    """Writes `k` and `v`, if given, into the caches at `cache_seqlens`, and attends to all that those then hold.

    The caches are [B,S,H,D] or, with `block_table` [B,pages], [blocks,page size,H,D]. cuDNN chooses `num_splits`.
    """
    heads_first(4, q=q, k_cache=k_cache, v_cache=v_cache)
    batch, room = len(q), k_cache.shape[1] * (1 if block_table is None else block_table.shape[1])
    if (k is None) != (v is None) or (rotary_cos is None) != (rotary_sin is None):
        raise ValueError("k and v come together, and so do rotary_cos and rotary_sin")
    if (k is not None and cache_seqlens is None) or (rotary_cos is not None and k is None):
        raise ValueError("new keys need cache_seqlens, and rotary_cos needs new keys")
    if block_table is not None and cache_batch_idx is not None:
        raise ValueError("a paged cache takes no cache_batch_idx")
    used: Any = room if cache_seqlens is None else cache_seqlens
    total = used if k is None else used + k.shape[1]
    if not isinstance(used, Tensor) and not 0 <= used <= total <= room:
        raise ValueError(f"cache_seqlens is {used} and the new length {total}, but the cache has room for {room}")

    if k is not None and v is not None:
        starts = used[:, None].long() if isinstance(used, Tensor) else torch.full((batch, 1), used, device=q.device)
        places = starts + torch.arange(k.shape[1], device=q.device)
        if rotary_cos is not None and rotary_sin is not None:
            steps = torch.arange(q.shape[1], device=q.device) if causal or tuple(window_size) != (-1, -1) else 0
            q = _rotated(q, rotary_cos, rotary_sin, starts + steps, rotary_interleaved)
            k = _rotated(k, rotary_cos, rotary_sin, places, rotary_interleaved)
        _append(k_cache, k, places, cache_batch_idx, block_table)
        _append(v_cache, v, places, cache_batch_idx, block_table)

    lengths = total if isinstance(total, Tensor) else None
    if block_table is None:
        index = slice(batch) if cache_batch_idx is None else cache_batch_idx, slice(total if lengths is None else room)
        k_cache, v_cache = k_cache[index], v_cache[index]
    elif lengths is None:
        lengths = torch.full((batch,), total, dtype=torch.int32, device=q.device)
    qkv, bias = heads_first(4, q=q, k_cache=k_cache, v_cache=v_cache), None
    if cache_leftpad is not None:
        keys = torch.arange(room if block_table is not None else k_cache.shape[1], device=q.device)
        bias = additive(keys >= cache_leftpad.view(-1, 1, 1, 1), q.dtype)
    plain = bias is None and lengths is None and alibi_slopes is None and not (softcap or return_softmax_lse)
    if plain and q.shape[1] == 1 and window_size[0] < 0:
        return scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], scale=softmax_scale, enable_gqa=True).transpose(
            1, 2
        )
    options = softmax_scale, causal, window_size, softcap, alibi_slopes
    out, lse = attend(make_call(qkv, *options, bias=bias, len_kv=lengths, pages=block_table), return_softmax_lse)
    return (out.transpose(1, 2), lse) if return_softmax_lse else out.transpose(1, 2)
