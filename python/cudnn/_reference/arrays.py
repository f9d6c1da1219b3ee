"""Reads the arrays of NumPy, torch and other DLPack producers, on the host or on a GPU."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _compiled_module as native
from .._runtime import cuda_runtime
from ..datatypes import _is_torch_tensor, _torch_to_cudnn_data_type
from .formats import FORMATS, Array


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_rank_and_type", ctypes.c_int32 * 4),
        ("shape_and_strides", ctypes.c_void_p * 2),
        ("byte_offset", ctypes.c_uint64),
    )


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))


def _copy(address: int, on_host: bool, shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Array:
    """Keeps the strides, and what lies between the elements."""
    first = sum((size - 1) * stride for size, stride in zip(shape, strides) if stride < 0 and size)
    memory = np.empty(span(shape, [abs(stride) for stride in strides]), dtype)
    start = address + first * memory.itemsize
    if on_host:
        ctypes.memmove(memory.ctypes.data, start, memory.nbytes)
    elif memory.size:
        cuda_runtime.synchronize()
        cuda_runtime.copy(memory.ctypes.data, start, memory.nbytes)
    return np.ndarray(
        shape, dtype, memory.view(np.uint8), -first * memory.itemsize, [memory.itemsize * x for x in strides]
    )


def _dtype(found: native.data_type | None, array: Any) -> Any:
    format = FORMATS.get(found.name if found is not None else "")
    if format is None or format.bits == 4:
        hint = "; give 4-bit values one to an element, as a NumPy array of ml_dtypes" if format else ""
        raise TypeError(f"its type {getattr(array, 'dtype', 'in DLPack')} cannot be read{hint}")
    return format.dtype


def to_numpy(array: Any) -> Array:
    if isinstance(array, (np.ndarray, np.generic)):
        return np.asarray(array)
    if _is_torch_tensor(array):
        if array.device.type not in ("cpu", "cuda") or str(array.layout) != "torch.strided":
            raise TypeError(f"it is {array.layout} on {array.device}; only strided CPU and CUDA tensors can be read")
        dtype, array = _dtype(_torch_to_cudnn_data_type(array.dtype), array), array.resolve_neg()
        return _copy(array.data_ptr(), array.is_cpu, array.shape, array.stride(), dtype)
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"it is a {type(array).__name__}, not a NumPy array, a torch tensor or a DLPack producer")
    shape, strides, found, on_host = native._describe_dlpack(array)
    capsule = array.__dlpack__()  # It owns the memory while that is copied.
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    described = _DLTensor.from_address(pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))
    return _copy(described.data + described.byte_offset, on_host, shape, strides, _dtype(found, array))
