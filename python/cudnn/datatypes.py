"""Conversion between cuDNN's data types and those of other libraries. Nothing here imports torch unasked."""

from __future__ import annotations

import importlib
import importlib.util
import math
import sys
from typing import Any

from ._compiled_module import data_type

# torch, NumPy, ml_dtypes and JAX agree on these names.
_BY_NAME = {
    "float16": data_type.HALF,
    "bfloat16": data_type.BFLOAT16,
    "float32": data_type.FLOAT,
    "float64": data_type.DOUBLE,
    "int8": data_type.INT8,
    "int32": data_type.INT32,
    "int64": data_type.INT64,
    "uint8": data_type.UINT8,
    "bool": data_type.BOOLEAN,
    "float8_e4m3fn": data_type.FP8_E4M3,
    "float8_e5m2": data_type.FP8_E5M2,
    "float8_e8m0fnu": data_type.FP8_E8M0,
    "float4_e2m1fn_x2": data_type.FP4_E2M1,
}
_KINDS = {"f": "float", "i": "int", "u": "uint"}


def is_torch_available() -> bool:
    """Whether torch can be imported."""
    return sys.modules.get("torch") is not None or importlib.util.find_spec("torch") is not None


def _is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _torch_to_cudnn_data_type(dtype: object) -> data_type | None:
    library, _, name = str(dtype).partition(".")
    return _BY_NAME.get(name) if library == "torch" else None


def torch_to_cudnn_data_type(torch_data_type: object) -> data_type:
    """The data_type of a torch dtype. One that cuDNN lacks is a TypeError."""
    return _to_data_type(torch_data_type)


def _cudnn_to_torch_data_type(dtype: data_type) -> Any:
    names = (name for name, candidate in _BY_NAME.items() if candidate == dtype)
    return getattr(importlib.import_module("torch"), next(names, ""), None)


def _to_data_type(dtype: object) -> data_type:
    """Takes a data_type, None, or a dtype of torch, NumPy or JAX."""
    if isinstance(dtype, data_type):
        return dtype
    if dtype is None:
        return data_type.NOT_SET
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", "")
    found = _torch_to_cudnn_data_type(dtype) or _BY_NAME.get(str(name))
    if found is None:
        raise TypeError(f"cuDNN has no data type for {dtype!r}; pass a cudnn.data_type or one of {', '.join(_BY_NAME)}")
    return found


def _describe_torch_tensor(value: Any) -> tuple[data_type, int, bool, Any, Any, int] | None:
    """The type, its bits, whether it is an integer, the dims, the strides and the GPU. C++ calls this in `execute`."""
    if not _is_torch_tensor(value) or type(value).data_ptr is not sys.modules["torch"].Tensor.data_ptr:
        return None
    dtype = value.dtype
    plain = not dtype.is_floating_point and not dtype.is_complex
    known = _torch_to_cudnn_data_type(dtype) or data_type.NOT_SET
    return known, 8 * value.element_size(), plain, value.shape, value.stride(), value.get_device()


def _is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def _describe_cuda_array(value: Any) -> tuple[int, tuple[data_type, int, bool, list[int], list[int]]]:
    """From `__cuda_array_interface__`: the address; the type, its bits, whether it is plain bits, dims and strides."""
    found = value.__cuda_array_interface__
    code, dims = found["typestr"], list(found["shape"])
    size = int(code[2:])
    strides = found.get("strides") or [size * math.prod(dims[i + 1 :]) for i in range(len(dims))]
    if code[0] == ">" or found.get("mask") is not None or any(x % size for x in strides):
        raise ValueError(
            f"the {type(value).__name__} of type {code} and byte strides {strides} must be little-endian, "
            "with no mask and with strides of whole elements"
        )
    name = "bool" if code[1] == "b" else f"{_KINDS.get(code[1])}{8 * size}"
    known = _BY_NAME.get(name, data_type.NOT_SET)
    return found["data"][0], (known, 8 * size, code[1] in "iubV", dims, [x // size for x in strides])
