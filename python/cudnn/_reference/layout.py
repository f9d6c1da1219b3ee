"""Where a tensor's elements lie in its memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from .formats import Array
from .structure import Node, Structure, Tensor


def strided(dims: Sequence[int], strides: Sequence[int]) -> Array:
    """Each element's position."""
    return np.asarray(sum(index * stride for index, stride in zip(np.indices(dims, sparse=True), strides)))


def ragged_ports(node: Node, side: str) -> list[Tensor]:
    """The ragged tensors of attention whose rows are its queries ("Q") or its keys ("KV")."""
    ports = {"Q": "Q O dO dQ Stats Max Sum_exp Q_T dO_T dO_f16", "KV": "K V dK dV K_T"}[side].split()
    return [x for port, x in (*node.inputs.items(), *node.outputs.items()) if port in ports and x.offsets]


def ragged_starts(tensor: Tensor, values: Mapping[Tensor, Array]) -> Array:
    """Where each batch entry begins, and where the last ends."""
    if tensor.offsets is None or tensor.offsets not in values:
        raise ValueError(f"{tensor} is ragged, so its offsets, {tensor.offsets}, must be given too")
    starts = values[tensor.offsets].ravel()[: tensor.dims[0] + 1] * tensor.handle.ragged_offset_multiplier
    if starts[0] < 0 or np.any(np.diff(starts) < 0):
        raise ValueError(f"the offsets of {tensor}, {tensor.offsets}, must not be negative or fall: {starts.tolist()}")
    return starts


def rows_between(tensor: Tensor, starts: Array) -> Array:
    return np.minimum(np.diff(starts) // max(tensor.strides[-2], 1), tensor.dims[-2])


def stated_lengths(node: Node, side: str, values: Mapping[Tensor, Array], batch: int) -> Array | None:
    """The lengths of attention's "Q" or "KV" side, if `values` has them or their sums."""
    lengths, sums = (node.inputs.get(f"{prefix}SEQ_LEN_{side}") for prefix in ("", "CU_"))
    if lengths and lengths in values:
        return values[lengths].ravel()[:batch]
    return np.diff(values[sums].ravel())[:batch] if sums and sums in values else None


def _stated_rows(structure: Structure, tensor: Tensor, values: Mapping[Tensor, Array]) -> Array | None:
    for node in structure.nodes:
        for side in ("Q", "KV") if node.tag.startswith("SDPA") else ():
            rows = stated_lengths(node, side, values, tensor.dims[0]) if tensor in ragged_ports(node, side) else None
            if rows is not None:
                return rows
    return None


class Layout:
    """`places` has the position of each element for which `present` is true, in row-major order."""

    def __init__(self, structure: Structure, tensor: Tensor, values: Mapping[Tensor, Array]) -> None:
        self.tensor, dims = tensor, tensor.dims
        if tensor.offsets is None:
            self.present, self.places = np.ones(dims, bool), strided(dims, tensor.strides).ravel()
            self.size = int(self.places.max(initial=-1)) + 1
            return
        if len(dims) < 3:
            raise NotImplementedError(f"{tensor} is ragged, which the reference knows only for rank 3 and above")
        starts, rows = ragged_starts(tensor, values), _stated_rows(structure, tensor, values)
        rows = rows_between(tensor, starts) if rows is None else rows
        by_entry = (-1, *[1] * (len(dims) - 1))
        self.present = np.broadcast_to(np.arange(dims[-2])[:, None] < rows.reshape(by_entry), dims)
        self.places = (starts[:-1].reshape(by_entry) + strided((1, *dims[1:]), tensor.strides))[self.present]
        self.size = int(self.places.max(initial=-1)) + 1

    def pack(self, values: Array, fill: float = 0) -> Array:
        flat = np.full(self.size, fill, values.dtype)
        flat[self.places] = values[self.present]
        return flat

    def unpack(self, flat: Array) -> Array:
        if flat.size < self.size:
            raise ValueError(f"the array for {self.tensor} has {flat.size} elements, but its offsets reach {self.size}")
        values = np.zeros(self.tensor.dims, flat.dtype)
        values[self.present] = flat[self.places]
        return values

    def overlaps(self) -> bool:
        return int(np.count_nonzero(self.pack(self.present))) < len(self.places)
