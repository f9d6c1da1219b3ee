"""Names the backend to torch.compile where the package's entry point is missing, as it is in a checkout."""

from __future__ import annotations

from typing import Any

from .._core.imports import when_imported


def _add(registry: Any) -> None:
    from importlib.metadata import EntryPoint

    point = EntryPoint("cudnn", f"{__package__}.compiler:backend", "torch_dynamo_backends")
    registry._BACKENDS.setdefault("cudnn", point)  # As one, it imports the compiler only when it is asked for.


def register() -> None:
    when_imported("torch._dynamo.backends.registry", _add)
