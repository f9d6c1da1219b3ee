"""The attention function of attn_implementation="cudnn" in Hugging Face Transformers."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._api.sdpa import scaled_dot_product_attention
from .._core.call import Call
from .._core.imports import when_imported
from .._dispatch.context_parallel import current_mesh
from .._dispatch.pieces import packed
from . import transformers_ranks
from .transformers_masks import make_mask, shape_of, unmasked_window


def _same_sequence(q: Tensor, k: Tensor, cu_q: Tensor, cu_kv: Tensor) -> Tensor:
    rows, columns = (
        torch.bucketize(torch.arange(x.shape[0] * x.shape[2], device=x.device), starts, right=True).view(x.shape[0], -1)
        for x, starts in ((q, cu_q), (k, cu_kv))
    )
    return rows[:, None, :, None] == columns[:, None, None, :]


def _both(a: Tensor | None, b: Tensor) -> Tensor:
    """Each is boolean or additive."""
    if a is None:
        return b
    if a.dtype == torch.bool:
        return a & b if b.dtype == torch.bool else torch.where(a, b, -torch.inf)
    return torch.where(b, a, -torch.inf) if b.dtype == torch.bool else a + b


def _chosen(blocks: Tensor, size: int, keys: int) -> Tensor:
    """True for the keys in the blocks that each query lists. -1 is no block."""
    count = -(-keys // size)
    listed = blocks.new_zeros((*blocks.shape[:3], count + 1), dtype=torch.bool)
    return listed.scatter(3, blocks.long() % (count + 1), True).repeat_interleave(size, 3)[..., :keys]


def attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None = None, dropout: float = 0.0,
    scaling: float | None = None, is_causal: bool | None = None, sliding_window: int | None = None,
    softcap: float | None = None, s_aux: Tensor | None = None, position_bias: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None, cu_seq_lens_k: Tensor | None = None, max_length_q: int | None = None,
    max_length_k: int | None = None, indices: Tensor | None = None, block_indices: Tensor | None = None,
    position_ids: Tensor | None = None, **_: Any,
) -> tuple[Tensor, None]:  # fmt: skip
    queries, keys, mask = query.shape[2], key.shape[2], attention_mask
    if indices is not None:  # Sparse models put these into the mask only for "eager" and "sdpa".
        position_bias = _both(position_bias, _chosen(indices[:, None], 1, keys))
    if block_indices is not None:
        chosen = _chosen(block_indices, module.indexer.block_size, keys)
        position_bias = _both(position_bias, chosen.repeat_interleave(query.shape[1] // chosen.shape[1], 1))
    cu_q, cu_kv = cu_seq_lens_q, cu_seq_lens_q if cu_seq_lens_k is None else cu_seq_lens_k

    def as_call(window: tuple[int, int], bottom_right: bool, ranks: int = 1) -> Call:
        scale = float(query.shape[3] ** -0.5 if scaling is None else scaling)
        call = Call(query, key, value, scale, *window, bottom_right, float(softcap or 0), float(dropout), sinks=s_aux)
        if cu_q is None or cu_kv is None:
            return call
        starts = cu_q.to(query.device)
        return call._replace(
            cu_q=starts, cu_kv=starts if cu_kv is cu_q else cu_kv.to(query.device),
            max_q=int(max_length_q or query.shape[0] * queries * ranks),
            max_kv=int(max_length_k or key.shape[0] * keys * ranks),
        )  # fmt: skip

    if (mesh := current_mesh()) is not None:
        if position_bias is not None:
            raise ValueError("under context_parallel, a position bias or sparse attention lacks the other ranks' keys")
        if mask is not None and mask.dtype in (transformers_ranks.REAL_KEYS, transformers_ranks.SEQUENCES):
            is_causal = True
        call = as_call(unmasked_window(module, is_causal, sliding_window), False, mesh.size())
        return transformers_ranks.attention(call, mesh, mask, position_ids).transpose(1, 2).contiguous(), None
    window, bottom_right, has_keys = (-1, -1), False, None
    if mask is None:
        window = unmasked_window(module, is_causal, sliding_window)
        bottom_right = window[1] == 0 and bool(queries != keys)
    elif mask.ndim != 4:
        raise ValueError(f"attention_mask is {tuple(mask.shape)}; a layer takes [batch,1 or heads,queries,keys]")
    else:
        shape = shape_of(mask)
        if shape is None or (shape.starts is not None and position_bias is not None):
            mask = mask[..., :keys]
            if mask.dtype == torch.bool and queries > 1:
                has_keys = mask.any(3, keepdim=True)
        else:
            window, mask, has_keys = shape.window, shape.keys, shape.has_keys
            if cu_q is None:
                cu_q, cu_kv, max_length_q, max_length_k = shape.starts, shape.starts, shape.longest, shape.longest
    if window[0] >= max(queries, keys) - 1:
        window = -1, window[1]
    if position_bias is not None:
        mask = _both(mask, position_bias)
    if cu_q is not None and cu_kv is not None:
        if mask is None:
            return packed(as_call(window, bottom_right))[0].transpose(1, 2).contiguous(), None
        cu_q, cu_kv = cu_q.to(query.device), cu_kv.to(query.device)
        mask = _both(mask, _same_sequence(query, key, cu_q, cu_kv))

    # With none of these but a mask in decoding, a call takes a shortcut to its plan.
    options: dict[str, Any] = {}
    if queries == 1 and mask is None and (bottom_right or keys == 1):
        if window[0] >= 0:
            key, value = key[:, :, -window[0] - 1 :], value[:, :, -window[0] - 1 :]
    elif window == (-1, 0) and mask is None and not bottom_right:
        options["is_causal"] = True
    elif window != (-1, -1):
        options.update(window_size=window, bottom_right=bottom_right)
    if mask is not None:
        options["attn_mask"] = mask
    if dropout:
        options["dropout_p"] = dropout
    if softcap:
        options["softcap"] = softcap
    if s_aux is not None:
        options["sinks"] = s_aux
    out = scaled_dot_product_attention(query, key, value, scale=scaling, enable_gqa=True, **options)
    if has_keys is not None and s_aux is None:  # "eager" hides keys by a finite number, so such a row is uniform.
        mean = value.mean(2, keepdim=True).repeat_interleave(query.shape[1] // value.shape[1], 1)
        out = torch.where(has_keys, out, mean.to(out.dtype))
    return out.transpose(1, 2).contiguous(), None


def register() -> None:
    when_imported("transformers.modeling_utils", lambda found: found.AttentionInterface.register("cudnn", attention))
    when_imported("transformers.masking_utils", lambda found: found.AttentionMaskInterface.register("cudnn", make_mask))
