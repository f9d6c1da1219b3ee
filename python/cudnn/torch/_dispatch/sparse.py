"""PyTorch's compiled FlexAttention, for the masks whose blocks it skips and cuDNN does not."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import flex_attention as _pytorch

from .._core import routing

# Below this share of the scores that cuDNN would compute, PyTorch's slower kernel finishes first.
BREAK_EVEN = 0.45
_LEAST_SCORES = 2**26  # Fewer take less time than a call of compiled code.
_DEVICE = "cuda"
_refused: set[object] = set()


@functools.cache
def _compiled() -> Any:
    """With `fullgraph` it never falls back to eager code, which would store the scores and ignore the blocks."""
    return torch.compile(_pytorch.flex_attention, fullgraph=True)


def may_take(query: Tensor, keys: int) -> bool:
    is_large = query.shape[:3].numel() * keys >= _LEAST_SCORES
    return is_large and query.device.type == _DEVICE and query.element_size() == 2 and not routing.is_strict()


def attend(reason: str, wants_lse: bool, *tensors: Tensor, **options: Any) -> tuple[Tensor, Tensor | None] | None:
    """None if PyTorch cannot compile it, as with no Triton or after too many variants."""
    functions = options["score_mod"], options["block_mask"].mask_mod
    kind = *(getattr(x, "__code__", type(x)) for x in functions), *(x.shape[3] for x in tensors)
    if kind in _refused:
        return None
    try:
        out, more = _compiled()(*tensors, **options, return_aux=_pytorch.AuxRequest(lse=wants_lse))
    except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit):
        _refused.add(kind)
        return None
    routing.fall_back("pytorch", (reason,))
    options["block_mask"]._cudnn_reason = reason
    return out, more.lse


def attend_again(wants_lse: bool, *tensors: Tensor, **options: Any) -> tuple[Tensor, Tensor | None] | None:
    """A mask that went to PyTorch once goes there untraced, since its blocks do not change."""
    reason = getattr(options["block_mask"], "_cudnn_reason", "")
    return (
        attend(reason, wants_lse, *tensors, **options) if reason and may_take(tensors[0], tensors[1].shape[2]) else None
    )
