"""A BlockMask as compiled FlexAttention reads it: the full blocks, and what mask_mod keeps of the partial ones."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._core.imports import when_imported
from .trace import BATCH, HEAD, KEY, QUERY, Trace, Value


def _origin(block_mask: Any) -> tuple[Any, ...]:
    m = block_mask
    return m.mask_mod, m.kv_num_blocks, m.kv_indices, m.full_kv_num_blocks, m.full_kv_indices


def _mark_derived_masks(module: Any) -> None:
    """Blocks that create_block_mask derived say no more than their mask_mod, which may let the kernel skip tiles. Only
    its maker knows that of a mask: reading the blocks would wait for the GPU, and no compiler could follow it."""
    derive = module._create_sparse_block_from_block_mask

    def derive_and_mark(*args: Any, **kwargs: Any) -> Any:
        block_mask = derive(*args, **kwargs)
        block_mask._cudnn_origin = _origin(block_mask)
        return block_mask

    module._create_sparse_block_from_block_mask = derive_and_mark


def _is_derived(block_mask: Any) -> bool:
    origin = getattr(block_mask, "_cudnn_origin", None)
    if origin is None or not all(a is b for a, b in zip(origin, _origin(block_mask))):
        return False
    return torch.compiler.is_compiling() or all(x.is_inference() or not x._version for x in origin[1:])


def _listed(counts: Tensor, indices: Tensor, columns: int) -> Tensor:
    """[B or 1,H or 1,rows,columns], True for the blocks in each row's list."""
    is_used = (torch.arange(indices.shape[-1], device=indices.device) < counts[..., None]) & (indices < columns)
    table = indices.new_zeros((*indices.shape[:-1], columns + 1), dtype=torch.bool)
    return table.scatter(-1, torch.where(is_used, indices, columns).long(), True)[(None,) * (4 - indices.ndim)]


def with_blocks(trace: Trace, mask: int, block_mask: Any) -> int:
    """The node of the whole mask, from that of its mask_mod."""
    m = block_mask
    if _is_derived(m):
        return mask
    (height, width), (queries, keys) = m.BLOCK_SIZE, m.seq_lengths
    if m.kv_indices.shape[-2] * height < queries:
        raise ValueError(f"block_mask has {m.kv_indices.shape[-2]} rows of {height}, too few for {queries} queries")
    b, h, q, kv = (Value(trace, place) for place in (BATCH, HEAD, QUERY, KEY))

    def holds(counts: Tensor, indices: Tensor) -> Any:
        table = _listed(counts, indices, (keys + width - 1) // width)
        leading = [0 if size == 1 else x % size for x, size in zip((b, h), table.shape)]
        return trace.read(table, (*leading, q // height, kv // width))

    kept = holds(m.kv_num_blocks, m.kv_indices) & Value(trace, mask)
    return trace.place(kept if m.full_kv_indices is None else kept | holds(m.full_kv_num_blocks, m.full_kv_indices))


def register() -> None:
    when_imported("torch.nn.attention.flex_attention", _mark_derived_masks)
