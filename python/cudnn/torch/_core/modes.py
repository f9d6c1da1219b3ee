"""What torch's modes and tensor kinds allow a call to skip."""

from __future__ import annotations

from typing import TypeVar

import torch
from torch import Tensor

_Function = TypeVar("_Function")
_PLAIN = Tensor, torch.nn.Parameter


def constant_when_compiled(function: _Function) -> _Function:
    """torch.compiler.assume_constant_result, without importing the compiler, which takes seconds."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def is_plain_eager() -> bool:
    """Whether nothing watches operators, so that the dispatcher can be left out."""
    return not (torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())


def are_in_memory(*tensors: Tensor | None) -> bool:
    """Whether their memory holds their values. The dispatcher resolves the others: lazy views, and subclasses."""
    for x in tensors:  # noqa: SIM110 - A generator would slow the shortcuts.
        if x is not None and (type(x) not in _PLAIN or x.is_neg() or x._is_zerotensor()):
            return False
    return True


def is_transformed() -> bool:
    return bool(torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0)


def may_read(x: Tensor) -> bool:
    """Whether the host may wait for its values: not while a compiler, a trace or a CUDA graph records the call."""
    is_recorded = torch.compiler.is_compiling() or torch._C._is_tracing() or type(x) not in _PLAIN or x.is_meta
    return not (is_recorded or (x.is_cuda and torch.cuda.is_current_stream_capturing()))
