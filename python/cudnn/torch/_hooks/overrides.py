"""PyTorch's hooks for a provider of attention kernels: installing ours in its dispatcher, and removing them."""

from __future__ import annotations

import threading
import warnings
from collections import Counter
from typing import Any

import torch
import torch.nn.attention

from . import aten, aten_ring, aten_varlen

_DISPATCH_KEY = "CUDA"
_lock = threading.Lock()
_libraries: dict[str, Any] = {}
_users: Counter[str] = Counter()


def _is_flash() -> bool:
    return bool(torch.nn.attention.current_flash_attention_impl() == "CUDNN")


def _override(namespace: str) -> Any:
    library = torch.library.Library(namespace, "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        if namespace == "aten":
            library.impl("_scaled_dot_product_cudnn_attention", aten.forward, _DISPATCH_KEY)
            library.impl("_scaled_dot_product_cudnn_attention_backward", aten.backward, _DISPATCH_KEY)
        else:
            for name, kernel in aten_varlen.kernels(_DISPATCH_KEY, _is_flash).items():
                library.impl(name, kernel, _DISPATCH_KEY, with_keyset=True)
    return library


class _Handle:
    def __init__(self, *namespaces: str) -> None:
        self._namespaces = list(namespaces)
        with _lock:
            for namespace in namespaces:
                if namespace not in _libraries:
                    _libraries[namespace] = _override(namespace)
            _users.update(namespaces)
            aten_ring.switch("aten" in _libraries)

    def remove(self) -> None:
        """PyTorch's kernels return when the last handle is removed. Removing one twice does nothing."""
        with _lock:
            while self._namespaces:
                namespace = self._namespaces.pop()
                _users[namespace] -= 1
                if not _users[namespace]:
                    _libraries.pop(namespace)._destroy()
            aten_ring.switch("aten" in _libraries)


def install() -> _Handle:
    """Runs what PyTorch sends to its cuDNN backend. Gives a handle with `remove()`."""
    return _Handle("aten")


def install_sdpa_overrides() -> _Handle:
    """`install`, and torch.nn.attention.varlen too."""
    return _Handle("aten", "torch_attn")


def register_provider() -> None:
    """A later PyTorch also has a switch of its own, `enable_cudnn_sdp_python`, that calls `install_sdpa_overrides`."""
    torch.nn.attention.register_flash_attention_impl("CUDNN", register_fn=install_sdpa_overrides)
