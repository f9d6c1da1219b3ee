"""A BlockMask as compiled FlexAttention reads it: the full blocks, and what mask_mod keeps of the partial ones."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

import torch
from torch import Tensor

from .._core.imports import when_imported
from .._core.modes import is_plain_eager, is_transformed, may_read
from .trace import BATCH, HEAD, KEY, QUERY, Trace, Value

_Fact = TypeVar("_Fact")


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


def _may_wait(*tensors: Tensor) -> bool:
    """A mode or a transform would see the reading in some calls and not in others."""
    return is_plain_eager() and not is_transformed() and all(map(may_read, tensors))


def density(block_mask: Any) -> float | None:
    """The share of the scores that PyTorch's kernels compute. It is read once for each mask, where that is possible."""
    if not hasattr(block_mask, "_cudnn_density") and _may_wait(block_mask.kv_num_blocks):
        block_mask._cudnn_density = 1 - float(block_mask.sparsity()) / 100
    return getattr(block_mask, "_cudnn_density", None)


def remembered(block_mask: Any, trace: Trace, batch: int, find: Callable[[], _Fact]) -> _Fact | None:
    """What `find` reads from the trace's tensors, once for each mask and state of those. None where nothing may wait,
    as in a capture, whose replays have new values."""
    if not _may_wait(block_mask.kv_num_blocks, *trace.tensors):
        return None
    # A tensor of inference mode does not count its changes.
    tensors = [(x.data_ptr(), x.shape, x.stride(), object() if x.is_inference() else x._version) for x in trace.tensors]
    state = trace.nodes, batch, tensors
    if getattr(block_mask, "_cudnn_found", (None,))[0] != state:
        block_mask._cudnn_found = state, find(), trace.tensors  # Held, so that no other tensor takes their addresses.
    fact: _Fact = block_mask._cudnn_found[1]
    return fact


def register() -> None:
    when_imported("torch.nn.attention.flex_attention", _mark_derived_masks)
