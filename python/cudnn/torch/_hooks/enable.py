"""Sends a program's own calls of F.scaled_dot_product_attention to cudnn.torch."""

from __future__ import annotations

import sys
import threading
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from .._api import sdpa
from .._core.modes import is_plain_eager
from .._dispatch.fallback import allows_cudnn

_PYTORCH = torch._C._nn.scaled_dot_product_attention
_DISPATCH_KEYS = "AutogradCUDA", "CUDA"
_lock = threading.Lock()
_libraries: list[Any] = []
_replaced: list[tuple[dict[str, Any], str]] = []
_holders = 0
_era = 0  # Counts the calls of `disable`, each of which ends every hold.
_is_on = False


def scaled_dot_product_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0,
    is_causal: bool = False, scale: float | None = None, enable_gqa: bool = False,
) -> Tensor:  # fmt: skip
    """PyTorch's function while cudnn.torch is enabled. A reference that outlives that is PyTorch's again.

    TorchScript and torch.fx record PyTorch's operator, which comes here when it runs.
    """
    if not torch.jit.is_scripting():  # noqa: SIM102 - TorchScript skips only a branch with just this condition.
        if _is_on and not isinstance(query, Proxy) and allows_cudnn():
            out: Tensor = sdpa.scaled_dot_product_attention(
                query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
            )
            return out
    return torch._C._nn.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )


def _kernel(*args: Any, **kwargs: Any) -> Any:
    """PyTorch's operator, for the references that no module holds. Compilers get PyTorch's own: they cache what they
    trace by its name, for processes that may lack ours."""
    if is_plain_eager() and allows_cudnn():
        return sdpa.scaled_dot_product_attention(*args, **kwargs)
    return torch.ops.aten.scaled_dot_product_attention.default.decompose(*args, **kwargs)


def _switch_on() -> None:
    global _is_on
    for name, module in list(sys.modules.items()):
        is_internal = name.partition(".")[0] in ("torch", "cudnn") and name != "torch.nn.functional"
        if is_internal or not issubclass(type(module), ModuleType):
            continue
        names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module.
        _replaced.extend((names, key) for key, value in list(names.items()) if value is _PYTORCH)
    for names, key in _replaced:
        names[key] = scaled_dot_product_attention
    _libraries.append(torch.library.Library("aten", "IMPL"))
    for dispatch_key in _DISPATCH_KEYS:
        _libraries[0].impl("scaled_dot_product_attention", _kernel, dispatch_key)
    _is_on = True


def _switch_off() -> None:
    global _is_on, _holders, _era
    _is_on, _holders, _era = False, 0, _era + 1
    for names, key in _replaced:
        if names.get(key) is scaled_dot_product_attention:
            names[key] = _PYTORCH
    _replaced.clear()
    while _libraries:
        _libraries.pop()._destroy()


class _Hold:
    def __init__(self) -> None:
        self._era = _era

    def __enter__(self) -> None:
        if self._era != _era:
            self._era = enable()._era

    def __exit__(self, *_: object) -> None:
        global _holders
        with _lock:
            if self._era == _era:
                _holders -= 1
                if not _holders:
                    _switch_off()
            self._era = -1


def enable() -> _Hold:
    """From now on, in every thread, F.scaled_dot_product_attention is cudnn.torch's, unless `sdpa_kernel` bars cuDNN.

    As a context manager it lasts to the end of the block, unless another `enable` is still in force.
    """
    global _holders
    with _lock:
        if not _holders:
            _switch_on()
        _holders += 1
        return _Hold()


def disable() -> None:
    """Undoes every `enable`."""
    with _lock:
        _switch_off()
