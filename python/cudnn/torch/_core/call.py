"""One attention call in full. Every public function makes one, and it is also the argument list of the operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)
DEEP = 2.0**16  # Beyond this size, float32 rounds a log-sum-exp by more than bfloat16 rounds a weight.
Results = tuple[Tensor, "Tensor | None"]  # The output and the log-sum-exp


class Call(NamedTuple):
    """The scores pass through `scale`, `softcap`, `slopes`, `program`, `bias` and the masks, in that order."""

    q: Tensor  # [B,H,Sq,D]; for a packed batch [1,H,tokens,D]
    k: Tensor  # [B,Hk,Skv,D], packed likewise; with `pages`, [blocks,Hk,page size,D]
    v: Tensor
    scale: float
    left: int = -1  # The keys that are kept before the diagonal; -1 is all.
    right: int = -1  # Those after it; 0 is causal.
    bottom_right: bool = False
    softcap: float = 0.0
    dropout: float = 0.0
    deterministic: bool = False
    training: bool = False  # A backward pass may follow.
    bias: Tensor | None = None  # Rank 4, and broadcasts to [B,H,Sq,Skv]
    sinks: Tensor | None = None  # [H]
    slopes: Tensor | None = None  # ALiBi, [B or 1,H]
    len_q: Tensor | None = None  # [B]
    len_kv: Tensor | None = None
    cu_q: Tensor | None = None  # [B+1], in tokens
    cu_kv: Tensor | None = None
    max_q: int = 0  # The longest sequence of a packed batch
    max_kv: int = 0
    pages: Tensor | None = None  # [B,pages]
    philox: Tensor | None = None  # Dropout's seed and offset, int64 [2]
    descale: Tensor | None = None  # Of FP8 q, k and v, float32 [3]
    is_shallow: bool = False  # No finite mask makes a row's scores huge, so their cures are waived.
    program: str = ""  # A traced score_mod: see program.py
    captured: Sequence[Tensor] = ()  # What it reads, each shaped like a bias


SCHEMA = (
    "Tensor q, Tensor k, Tensor v, float scale, int left, int right, bool bottom_right, float softcap, float dropout, "
    "bool deterministic, bool training, Tensor? bias, Tensor? sinks, Tensor? slopes, Tensor? len_q, Tensor? len_kv, "
    "Tensor? cu_q, Tensor? cu_kv, SymInt max_q, SymInt max_kv, Tensor? pages, Tensor? philox, Tensor? descale, "
    "bool is_shallow, str program, Tensor[] captured"
)


def sizes(call: Call) -> tuple[int, int, int]:
    """The number of sequences, and the most queries and keys that one can have."""
    batch, queries = (call.q.shape[0], call.q.shape[2]) if call.cu_q is None else (call.cu_q.shape[0] - 1, call.max_q)
    if call.pages is not None:
        return batch, queries, call.pages.shape[1] * call.k.shape[2]
    return batch, queries, call.k.shape[2] if call.cu_kv is None else call.max_kv


def shifts_rows(call: Call) -> bool:
    """Whether its bias has one column. Only the sink and the log-sum-exp notice that, so it needs no dBias."""
    return call.bias is not None and call.bias.shape[3] == 1 and call.cu_q is None


def lengths(given: Tensor | None, starts: Tensor | None, most: int) -> Tensor:
    """Each sequence's int32 length, from one or both of these. Whatever they hold, it fits between its starts."""
    room: Any = given if starts is None else starts.diff()
    return (room if given is None or starts is None else torch.minimum(room, given)).clamp(0, most).int()


def like(x: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    """A dense tensor with `width` channels innermost, whose other axes are in the order of the strides of `x`."""
    order = [0, 1, 2]
    for i, j in ((0, 1), (1, 2), (0, 1)):
        if x.stride(order[i]) != 0 and x.stride(order[i]) < x.stride(order[j]):
            order[i], order[j] = order[j], order[i]
    return torch.empty_permuted((*x.shape[:3], width), (*order, 3), dtype=dtype, device=x.device)


def new_output(call: Call) -> Tensor:
    return like(call.q, call.v.shape[3], torch.bfloat16 if call.q.dtype in FP8 else call.q.dtype)


def new_lse(call: Call) -> Tensor:
    """[B,H,Sq]. cuDNN writes that of a packed batch with the heads innermost."""
    order = (0, 1, 2) if call.cu_q is None else (0, 2, 1)
    return torch.empty_permuted(call.q.shape[:3], order, dtype=torch.float32, device=call.q.device)


def new_philox(q: Tensor) -> Tensor:
    """A random operator follows manual_seed and checkpointing, and draws anew at each replay of a CUDA graph."""
    return torch.randint(2**40, (2,), device=q.device)


def wide(x: Tensor) -> torch.dtype:
    """The type of the scores and of the log-sum-exp."""
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def is_deep(lse: Tensor) -> Tensor:
    return (lse.abs() > DEEP) & lse.isfinite()


def additive(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """A mask as a bias of rank 4, in which an axis that was expanded has size 1 again."""
    mask = mask[(None,) * (4 - mask.ndim)] if mask.ndim < 4 else mask
    if not mask.requires_grad:
        for axis in range(mask.ndim):
            if mask.stride(axis) == 0 and mask.shape[axis] > 1:
                mask = mask.narrow(axis, 0, 1)
    if mask.dtype != torch.bool:
        return mask
    # Only -inf makes a row with no keys zero; a large negative number would make it the mean of V.
    return torch.where(mask, mask.new_zeros((), dtype=torch.bfloat16 if dtype in FP8 else dtype), -torch.inf)


def dequantized(call: Call) -> Call:
    q, k, v = (x.float() if call.descale is None else x.float() * call.descale[i] for i, x in enumerate(call[:3]))
    return call._replace(q=q.bfloat16(), k=k.bfloat16(), v=v.bfloat16(), descale=None)


def with_small_pages(call: Call) -> Call:
    """cuDNN takes pages whose size is a power of two, so each is seen as several of those. Some layouts need a copy."""
    blocks, _, size, _ = call.k.shape
    small = size & -size
    (page, head, token, _), strides = call.k.stride(), call.v.stride()
    is_by_token = token >= call.k.shape[1] * head and strides[2] >= call.v.shape[1] * strides[1]
    if (
        call.pages is None
        or not (is_by_token and token)
        or page % (small * token)
        or page * strides[2] != strides[0] * token
    ):
        return without_pages(call)
    step, parts = page // (small * token), size // small
    k, v = (
        x.as_strided(
            ((blocks - 1) * step + parts, x.shape[1], small, x.shape[3]), (small * x.stride(2), *x.stride()[1:])
        )
        for x in (call.k, call.v)
    )
    table = call.pages.clamp(0, blocks - 1)[:, :, None] * step + torch.arange(parts, device=k.device)
    return call._replace(k=k, v=v, pages=table.flatten(1))


def bound(size: int) -> int:
    """One side of a window. Programs give `sys.maxsize` for none."""
    return -1 if size >= 2**30 else size


def without_pages(call: Call) -> Call:
    """With a copy of each sequence's pages, tokens outermost."""
    if call.pages is None:
        return call
    used = -(-call.max_kv // call.k.shape[2]) if call.max_kv else None
    table = call.pages[:, :used].clamp(0, call.k.shape[0] - 1).long()
    k, v = (x.transpose(1, 2)[table].flatten(1, 2).transpose(1, 2) for x in (call.k, call.v))
    return call._replace(k=k, v=v, pages=None)
