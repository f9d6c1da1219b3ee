"""attn_implementation="cudnn" under PyTorch's context_parallel, where a layer holds a part of each sequence.

A boolean or additive mask is complete, with one row or this rank's rows, and the columns of all ranks. A causal mask is
never built. In its place, `make_mask` gives one row of integers, whose type says what they are.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._core.call import Call, additive
from .._core.modes import may_read
from .._dispatch import context_parallel
from .._dispatch.attend import across_ranks, attend
from .._dispatch.pieces import Runs, packed, runs_of

REAL_KEYS = torch.int8  # 1 for each token of the whole sequence that is no padding
SEQUENCES = torch.int64  # The packed sequences that Transformers has found in this rank's tokens, or zeros


def _find_sequences(found: Tensor, positions: Tensor | None, mesh: Any) -> Runs | None:
    """Transformers misses a start at the edge of a rank's run of tokens, and takes such an edge for a start."""
    if positions is None or positions.ndim != 2:
        runs = 1 + context_parallel.is_balanced(found.shape[1] * mesh.size(), mesh.size())
        is_plain = ~found.unflatten(1, (runs, -1)).diff().any()
    else:
        # With a KV cache, and in some models, Transformers looks for no packing.
        is_ignored = (positions.diff() != 1).any() & ~found.any()
        places, ignored = context_parallel.whole(torch.stack(torch.broadcast_tensors(positions, is_ignored)), mesh)
        firsts = places - torch.arange(places.shape[1], device=places.device)  # The same throughout a sequence
        is_plain = (firsts == firsts[:, :1]).all() | ignored.any()
        if may_read(is_plain):
            return None if is_plain else runs_of(firsts.expand(len(found), -1))
    torch._assert_async(is_plain, "under context_parallel, packed sequences need cu_seq_lens_q in compiled code")
    return None


def _with_sequences(call: Call, mask: Tensor, positions: Tensor | None, mesh: Any) -> Call:
    """Finding them waits for the GPU, so only the first layer that gets this mask does."""
    if not may_read(mask):
        runs = _find_sequences(mask[:, 0, 0], positions, mesh)
    elif hasattr(mask, "_cudnn_sequences"):
        runs = mask._cudnn_sequences
    else:
        told = getattr(mask, "_cudnn_positions", None)
        runs = mask._cudnn_sequences = _find_sequences(mask[:, 0, 0], positions if told is None else told, mesh)
    if runs is None:
        return call
    return call._replace(cu_q=runs.starts, cu_kv=runs.starts, max_q=runs.longest, max_kv=runs.longest)


def attention(call: Call, mesh: Any, mask: Tensor | None, positions: Tensor | None) -> Tensor:
    """`call` has this rank's tokens, and the starts and lengths of whole sequences."""
    from torch.distributed.tensor import DTensor, Shard

    def sharded(x: Tensor) -> Any:
        return DTensor.from_local(x, mesh, [Shard(2)], run_check=False)

    if call.right == 0 and call.q.shape[2] != call.k.shape[2]:
        raise ValueError("under context_parallel, a causal layer takes no keys from a KV cache")
    if mask is not None and mask.dtype == SEQUENCES:
        call = _with_sequences(call, mask, positions, mesh) if call.cu_q is None else call
    elif mask is not None:
        keys = call.k.shape[2] * mesh.size()
        if mask.ndim != 4 or mask.shape[3] != keys or call.cu_q is not None:
            raise ValueError(
                f"under context_parallel, attention_mask is {tuple(mask.shape)} and lacks the other ranks' keys; "
                f"it needs {keys} columns, and no cu_seq_lens_q"
            )
        bias = additive(mask.bool() if mask.dtype == REAL_KEYS else mask, call.q.dtype)
        call = call if mask.dtype == REAL_KEYS else call._replace(left=-1, right=-1)
        call = call._replace(bias=sharded(bias) if bias.shape[2] > 1 else bias, is_shallow=not mask.is_floating_point())
    sinks = None if call.sinks is None else context_parallel.shared(call.sinks, mesh.size())
    call = call._replace(q=sharded(call.q), k=sharded(call.k), v=sharded(call.v), sinks=sinks)
    out: Any = across_ranks(call, False, attend if call.cu_q is None else packed)[0]
    local: Tensor = out.to_local()
    return local
