"""Checks what the caller gives against the graph's tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .arrays import span, to_numpy
from .attention import draws_mask, score_dims
from .formats import Array
from .layout import Layout
from .structure import Node, Structure, Tensor


def _read(what: str, value: Any) -> Array:
    try:
        return np.array(value) if isinstance(value, (int, float, list, tuple)) else to_numpy(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"the value for {what} cannot be used: {error}") from None


def _typed(tensor: Tensor, value: Any) -> Array:
    """Python's numbers are rounded to the tensor's type. An array must have it."""
    array, format = _read(str(tensor), value), tensor.format
    if isinstance(value, (int, float, list, tuple)) and not isinstance(value, np.generic) and array.dtype.kind in "bif":
        rounded = format.round(array.astype(np.int64) if array.dtype.kind == "b" else array)
        if not format.is_float and np.any(rounded != array):
            raise ValueError(f"{tensor} is {format.name}, which cannot hold {array[rounded != array].ravel()[0]}")
        return rounded.astype(format.dtype)
    if array.dtype != format.dtype:
        raise TypeError(f"{tensor} is {format.name}, so its array must be {format.dtype}, not {array.dtype}")
    return array


def _dense(tensor: Tensor, value: Any) -> Array:
    if type(value) is int and tensor.format.is_float and abs(value) >= 2**32:
        raise TypeError(f"the value for {tensor} looks like an address; give an array")
    array = _typed(tensor, value)
    if [n for n in array.shape if n != 1] != [n for n in tensor.dims if n != 1]:
        hint = "; give an array, not its address" if type(value) is int else ""
        raise ValueError(f"the array for {tensor} has the shape {list(array.shape)}{hint}")
    return tensor.format.widen(array).reshape(tensor.dims)


def _ragged(layout: Layout, value: Any) -> Array:
    """The array is the packed memory, as it is for `execute`."""
    tensor, array = layout.tensor, _typed(layout.tensor, value)
    strides = [stride // array.itemsize for stride in array.strides]
    differ = any(size > 1 and a != b for size, a, b in zip(array.shape[1:], strides[1:], tensor.strides[1:]))
    if min(strides, default=0) < 0 or (array.shape == tensor.dims and differ):
        raise ValueError(
            f"{tensor} is ragged, so its array must be the packed tokens with the strides {list(tensor.strides[1:])}, "
            f"not {list(array.shape)} with {strides}"
        )
    codes = array.view(f"u{array.itemsize}")
    memory = np.lib.stride_tricks.as_strided(codes, [span(array.shape, strides)], [array.itemsize])
    return tensor.format.widen(layout.unpack(memory).view(array.dtype))


def read_inputs(structure: Structure, inputs: Mapping[Any, Any] | None) -> dict[Tensor, Array]:
    """The given inputs in their tensors' dims. Entries for outputs and unused tensors are passed over."""
    if inputs is not None and not isinstance(inputs, Mapping):
        raise TypeError(f"inputs must be a dict from tensors, uids or names to arrays, not {type(inputs).__name__}")
    by_handle: dict[Any, Any] = {}
    for key, value in (inputs or {}).items():
        handle = structure.find(key) if key is not None else None
        tensor = structure.tensors.get(handle) if handle is not None else None
        if tensor and handle in by_handle:
            raise ValueError(f"{tensor} is given twice")
        if tensor and (tensor.handle.is_virtual or tensor.held is not None):
            raise ValueError(f"{tensor} takes no value: it is {'virtual' if tensor.held is None else 'a constant'}")
        by_handle[handle] = value
    by_handle = {**structure.graph._bindings, **by_handle}
    given = {x: by_handle[x.handle] for x in structure.inputs if x.handle in by_handle}
    values = {x: _dense(x, value) for x, value in given.items() if not x.offsets}
    return values | {x: _ragged(Layout(structure, x, values), value) for x, value in given.items() if x.offsets}


def require_all(structure: Structure, values: Mapping[Tensor, Array]) -> None:
    missing = [str(x) for x in structure.inputs if x not in values and 0 not in x.dims]
    if missing:
        raise ValueError(f"no value is given for {', '.join(missing)}")


def random_nodes(structure: Structure) -> list[Node]:
    return [node for node in structure.every_node() if node.tag == "RNG" or draws_mask(node)]


def read_masks(structure: Structure, mask: Any) -> dict[Node, Array]:
    """`mask` is an array, or a list with one for each node that draws random numbers."""
    if mask is None:
        return {}
    nodes, masks = random_nodes(structure), mask if isinstance(mask, list) else [mask]
    if len(nodes) != len(masks):
        raise ValueError(f"random_mask holds {len(masks)} masks, but {len(nodes)} operations draw random numbers")
    found = {node: _read(f"the random_mask of {node}", x).astype(np.float64) for node, x in zip(nodes, masks)}
    for node, array in found.items():
        dims = node.outputs["Y"].dims if node.tag == "RNG" else score_dims(node)
        if array.shape != dims:
            raise ValueError(f"the random_mask of {node} must have the shape {list(dims)}, not {list(array.shape)}")
    return found
