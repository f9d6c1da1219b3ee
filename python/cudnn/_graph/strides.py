"""Arithmetic on a tensor's strides."""

from __future__ import annotations

from collections.abc import Sequence


def row_major(dim: Sequence[int]) -> list[int]:
    stride = [1] * len(dim)
    for axis in reversed(range(len(dim) - 1)):
        stride[axis] = min(stride[axis + 1] * max(dim[axis + 1], 1), 2**63 - 1)  # validate names an overflow.
    return stride


def packed_like(dims: Sequence[int], model: Sequence[int]) -> list[int]:
    """Strides with no gaps, and with the axes in the order of the strides `model`."""
    strides, step = [1] * len(dims), 1
    for axis in sorted(range(len(dims)), key=lambda axis: (model[axis], -axis)):
        strides[axis], step = step, step * dims[axis]
    return strides


def is_packed(dims: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the elements have neither gaps nor overlaps."""
    return all(size == 1 or own == packed for size, own, packed in zip(dims, strides, packed_like(dims, strides)))


def stored_once(strides: Sequence[int]) -> tuple[slice, ...]:
    """The index that keeps one entry of each expanded axis."""
    return tuple(slice(None if stride else 1) for stride in strides)
