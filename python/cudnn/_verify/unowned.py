"""The elements of an input that no result may depend on: padding, and what no page table leads to."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .._reference.formats import Array
from .._reference.layout import stated_lengths
from .._reference.structure import Node, Structure, Tensor

_SIDES = dict.fromkeys(("Q", "O", "dO", "Stats"), "Q") | dict.fromkeys(("K", "V"), "KV")


def _in_pages(container: Tensor, table: Array, lengths: Array) -> Array:
    size = container.dims[2]
    owned = np.zeros((container.dims[0], 1, size, 1), bool)
    for pages, length in zip(table[:, 0, :, 0], lengths):
        position = np.arange(length)
        owned[pages[position // size], 0, position % size] = True
    return owned


def _owned(node: Node, port: str, tensor: Tensor, values: Mapping[Tensor, Array]) -> Array:
    if not node.tag.startswith("SDPA") or "MXFP8" in node.tag or port not in _SIDES:
        return np.ones((), bool)
    lengths = stated_lengths(node, _SIDES[port], values, node.inputs["Q"].dims[0])
    if lengths is None or not node.fields["padding_mask"]:
        return np.ones((), bool)
    if table := node.inputs.get(f"Page_table_{port}"):
        return _in_pages(tensor, values[table], lengths)
    return np.arange(tensor.dims[2])[:, None] < lengths.reshape(-1, 1, 1, 1)


def owned(structure: Structure, tensor: Tensor, values: Mapping[Tensor, Array]) -> Array:
    """True for each element that some operation reads."""
    found = np.zeros(tensor.dims, bool)
    uses = [(node, port) for node in structure.every_node() for port, x in node.inputs.items() if x is tensor]
    for node, port in uses:
        found |= _owned(node, port, tensor, values)
    return found if uses else ~found
