"""The handle that `install_sdpa_overrides` gives."""

from __future__ import annotations

from typing import Any

import torch

from ._core import routing
from ._hooks import aten_varlen, overrides

_DEFAULTS = {"is_causal": False}


class SdpaOverrides:
    """Kernels that are installed in PyTorch's dispatcher: those of `torch.library.Library` objects, or of handles."""

    def __init__(self, *libs: Any) -> None:
        self._libs = list(libs)

    def remove(self) -> None:
        """Gives PyTorch its own kernels back. A second call does nothing."""
        while self._libs:
            lib = self._libs.pop()
            lib._destroy() if isinstance(lib, torch.library.Library) else lib.remove()

    def varlen_rejection_reasons(self, *, needs_backward: bool = False, **call: Any) -> list[str]:
        """Why cuDNN would not run a call of `varlen_attn`, whose arguments are given by name; empty if it would."""
        described = aten_varlen._call(_DEFAULTS | call | ({"grad_out": None} if needs_backward else {}))
        return list(routing.objections_at_any_length(routing.facts(described)))


def install_sdpa_overrides() -> SdpaOverrides:
    """`install`, and torch.nn.attention.varlen too."""
    return SdpaOverrides(overrides.install_sdpa_overrides())
