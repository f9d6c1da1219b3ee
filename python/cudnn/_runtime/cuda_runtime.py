"""The few calls of the CUDA runtime that checking a graph needs."""

from __future__ import annotations

import contextlib

from .. import _compiled_module as native

allocate, fill, copy = native._cuda_allocate, native._cuda_fill, native._cuda_copy
synchronize = native._cuda_synchronize


def require_gpu() -> None:
    try:
        native._cuda_device_count()
    except RuntimeError as error:
        raise RuntimeError(f"cudnn.verify needs a GPU ({error}); cudnn.reference needs none") from None


def free(address: int) -> None:
    with contextlib.suppress(RuntimeError):  # After a kernel's fault this fails too, and would hide it.
        native._cuda_free(address)
