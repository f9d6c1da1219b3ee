"""The few calls of the CUDA runtime that checking a graph needs."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

from .loader import _WINDOWS, _open

_NAMES = ("cudart64_13.dll", "cudart64_12.dll") if _WINDOWS else ("libcudart.so.13", "libcudart.so.12")
_ANY_DIRECTION = 4  # cudaMemcpyDefault


@functools.cache
def _library() -> ctypes.CDLL:
    """The one that the extension module uses: the named one, else one that is loaded, else the newest."""
    chosen = os.environ.get("CUDNN_FRONTEND_CUDART_LIB_NAME")
    names = (chosen,) if chosen else _NAMES
    library = next(filter(None, (_open(name, loaded) for loaded in (True, False) for name in names)), None)
    if library is None:
        raise RuntimeError(f"cannot load the CUDA runtime {' or '.join(names)}")
    library.cudaGetErrorString.restype = ctypes.c_char_p
    return library


def _call(name: str, *arguments: Any) -> None:
    """Ints are passed at the width of a pointer."""
    status = getattr(_library(), name)(*(ctypes.c_size_t(x) if isinstance(x, int) else x for x in arguments))
    if status:
        _library().cudaGetLastError()
        raise RuntimeError(f"{name} failed: {_library().cudaGetErrorString(status).decode()}")


def require_gpu() -> None:
    try:
        _call("cudaGetDeviceCount", ctypes.byref(ctypes.c_int()))
    except RuntimeError as error:
        raise RuntimeError(f"cudnn.verify needs a GPU ({error}); cudnn.reference needs none") from None


def allocate(nbytes: int) -> int:
    address = ctypes.c_size_t()
    _call("cudaMalloc", ctypes.byref(address), nbytes)
    return address.value


def free(address: int) -> None:
    _library().cudaFree(ctypes.c_size_t(address))  # After a kernel's fault this fails too, and would hide it.


def fill(address: int, byte: int, nbytes: int) -> None:
    _call("cudaMemset", address, ctypes.c_int(byte), nbytes)


def copy(target: int, source: int, nbytes: int) -> None:
    _call("cudaMemcpy", target, source, nbytes, ctypes.c_int(_ANY_DIRECTION))


def synchronize() -> None:
    _call("cudaDeviceSynchronize")
