"""Whether cuDNN runs a call, and the record of why not."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import torch

from ... import attention_support, cudnnGraphNotSupportedError
from .call import FP8, Call


class Route(NamedTuple):
    """`backend` is "cudnn", "pytorch" for PyTorch's own kernels, or "math". `reasons` say why it is not cuDNN."""

    backend: str
    reasons: tuple[str, ...] = ()


ON_CUDNN = Route("cudnn")


class _Last(threading.local):
    route: Route | None = None


last = _Last()
_strict_blocks: list[object] = []
_fallbacks: Counter[Route] = Counter()
_counting = threading.Lock()
_MOST_KINDS = 256  # Some reasons name sizes.


def last_route() -> Route | None:
    """Where this thread's last attention call ran."""
    return last.route


@contextlib.contextmanager
def strict() -> Iterator[None]:
    """Within it, in every thread, a call that cuDNN cannot run raises cudnnGraphNotSupportedError with the reasons."""
    _strict_blocks.append(None)
    try:
        yield
    finally:
        _strict_blocks.pop()


def is_strict() -> bool:
    return bool(_strict_blocks)


def fallbacks(clear: bool = False) -> Counter[Route]:
    """How many passes, in all threads, did not run on cuDNN, by route. Compiled code counts as it is traced."""
    with _counting:
        counts = _fallbacks.copy()
        if clear:
            _fallbacks.clear()
    return counts


def fall_back(backend: str, reasons: tuple[str, ...]) -> None:
    if _strict_blocks:
        raise cudnnGraphNotSupportedError("cuDNN cannot run this attention: " + "; ".join(reasons))
    route = last.route = Route(backend, reasons)
    with _counting:
        has_room = route in _fallbacks or len(_fallbacks) < _MOST_KINDS
        _fallbacks[route if has_room else Route(backend, ("other reasons",))] += 1


class Facts(NamedTuple):
    """What the support query is asked, but for the sizes that change from call to call."""

    device: torch.device
    dtype: torch.dtype
    head_dim: int
    head_dim_v: int
    heads: int
    kv_heads: int
    left: int
    right: int
    bottom_right: bool
    dropout: float
    deterministic: bool
    is_training: bool
    score_mod: bool
    bias: bool
    bias_grad: bool
    bias_one_row: bool
    bias_one_column: bool
    packed: bool
    paged: bool
    has_lengths: bool


def facts(c: Call, bias_grad: bool = False) -> Facts:
    """Dropout counts as training: a checkpoint runs a call with and without gradients, and both must drop alike."""
    q, bias, training = c.q, c.bias, c.training or c.dropout > 0
    return Facts(
        q.device, q.dtype, q.shape[3], c.v.shape[3], q.shape[1], c.k.shape[1], c.left, c.right, c.bottom_right,
        c.dropout, c.deterministic, training, bool(c.softcap or c.program) or c.slopes is not None, bias is not None,
        bias_grad, bias is not None and bias.shape[2] == 1, bias is not None and bias.shape[3] == 1, c.cu_q is not None,
        c.pages is not None, c.len_q is not None or c.len_kv is not None,
    )  # fmt: skip


def architecture(device: torch.device) -> tuple[int, int] | None:
    return torch.cuda.get_device_capability(device) if device.type == "cuda" else None


@functools.lru_cache(maxsize=1024)
def objections(
    f: Facts, ragged: bool, paged: bool = False, batch: int = 0, queries: int = 0, keys: int = 0
) -> tuple[str, ...]:
    """Why cuDNN cannot run it with this kind of plan. A size of 0 is unknown."""
    sm = architecture(f.device)
    if sm is None:
        return (f"the tensors are on {f.device}",)
    if f.dtype not in (torch.float16, torch.bfloat16, *FP8):
        return (f"the type is {f.dtype}, and cuDNN takes float16, bfloat16 and FP8",)
    if f.dropout >= 1:
        return ("the dropout probability is 1",)
    if not (ragged or paged) and (f.packed or f.has_lengths):
        return ("sequence lengths need a ragged batch",)
    asked = attention_support(
        sm=sm, dtype=f.dtype, batch=batch, heads=f.heads, kv_heads=f.kv_heads, seq_len_q=queries, seq_len_kv=keys,
        head_dim=f.head_dim, head_dim_v=f.head_dim_v, is_training=f.is_training, deterministic=f.deterministic,
        causal=f.right >= 0, right_bound=max(f.right, 0), bottom_right=f.bottom_right,
        sliding_window=f.left + 1 if f.left >= 0 else None, padding_mask=ragged or paged, ragged=ragged,
        ragged_stats=f.packed, paged=paged, bias=f.bias, bias_grad=f.bias_grad, dropout=f.dropout > 0,
        score_mod=f.score_mod, bias_one_row=f.bias_one_row and not f.bias_grad,
        bias_one_column=f.bias_one_column and f.bias_grad,
    )  # fmt: skip
    return tuple(asked.reasons)


def objections_at_any_length(f: Facts) -> tuple[str, ...]:
    """Empty if some kind of plan may run it. FP8 that cuDNN refuses runs on it in bfloat16."""
    f = f._replace(dtype=torch.bfloat16) if f.dtype in FP8 else f
    ragged = objections(f, True)
    return ragged and (ragged if f.packed or f.has_lengths else objections(f, False))
