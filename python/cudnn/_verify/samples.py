"""Seeded values for the inputs that the caller leaves out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._reference.attention import score_dims
from .._reference.formats import Array
from .._reference.layout import Layout, ragged_ports, ragged_starts, rows_between, stated_lengths
from .._reference.structure import Node, Structure, Tensor

KEEP_RATE = 0.75
_CONSTANTS = {"EPSILON": 1e-3, "MOMENTUM": 0.125, "ACCUM_COUNT": 256}
# FP8 scales that keep usual results in range. Each has its own value, so that one taken for another shows.
_CONSTANTS |= {"Scale_O": 6, "Descale_O": 0.125, "Scale_dQ": 3, "Scale_dK": 5, "Scale_dV": 7}
_INVERSES = (
    ("Scale_S", "Descale_S", 128),
    ("Scale_dP", "Descale_dP", 16),
    ("Dropout_scale", "Dropout_scale_inv", 1 / KEEP_RATE),
)
_POSITIVE = {"LOG": "IN_0", "SQRT": "IN_0", "RSQRT": "IN_0", "RECIPROCAL": "IN_0", "POW": "IN_0"}
_POSITIVE |= {"DIV": "IN_1", "MOD": "IN_1"}


class Sampler:
    """An input gets values that suit the first port with a need. Data without one is normally distributed."""

    def __init__(self, structure: Structure, given: Mapping[Tensor, Array], seed: int) -> None:
        self.structure, self.values, self.random = structure, dict(given), np.random.default_rng(seed)

    def fill(self) -> dict[Tensor, Array]:
        for node in self.structure.every_node():
            self._parameters(node)
            if node.tag.startswith("SDPA"):
                self._attention(node)
            self._groups(node)
        for x in self.structure.tensors.values():
            if x.offsets:
                self._put(x.offsets, np.arange(x.offsets.dims[0]) * x.strides[0] // x.handle.ragged_offset_multiplier)
        for x in self.structure.inputs:
            if self._wanted(x):
                self._put(x, self._plain(x))
        return self.values

    def _wanted(self, tensor: Tensor | None) -> bool:
        return tensor in self.structure.inputs and tensor not in self.values

    def _put(self, tensor: Tensor | None, values: Any) -> None:
        """The last value is repeated if there are too few."""
        if tensor is None or not self._wanted(tensor):
            return
        count, flat = math.prod(tensor.dims), np.ravel(values)
        flat = flat.take(np.arange(count) * (tensor.handle.reordering_type.name == "NONE"), mode="clip")
        values = tensor.format.round(flat).reshape(tensor.dims)
        if not tensor.offsets:
            layout = Layout(self.structure, tensor, {})
            values = layout.unpack(layout.pack(values))  # Elements may share memory.
        self.values[tensor] = values

    def _plain(self, x: Tensor) -> Array:
        if x.format.name == "FP8_E8M0":
            return np.exp2(self.random.integers(-2, 1, x.dims))
        if not x.format.is_float:
            return self.random.integers(max(int(x.format.lowest), -7), min(int(x.format.highest), 7) + 1, x.dims)
        return self._positive(x) if math.prod(x.dims) == 1 else self.random.standard_normal(x.dims)

    def _positive(self, x: Tensor) -> Array:
        return self.random.uniform(0.5, 1.5, x.dims) if x.format.is_float else self.random.integers(1, 8, x.dims)

    def _is_a_scale(self, tensor: Tensor | None) -> bool:
        return any("SCALE" in node.inputs and node.inputs["SCALE"] is tensor for node in self.structure.nodes)

    def _parameters(self, node: Node) -> None:
        inputs, mode = node.inputs, node.fields.get("mode", "")
        for port, value in _CONSTANTS.items():
            self._put(inputs.get(port), value)
        for first, second, value in _INVERSES:
            known = self.values.get(inputs[second]) if second in inputs else None
            self._put(inputs.get(first), value if known is None else 1 / known)
            if first in inputs:
                self._put(inputs.get(second), 1 / self.values.get(inputs[first], np.float64(value)))
        for port, x in inputs.items():
            if not self._wanted(x):
                continue
            if port in ("PREV_RUNNING_VAR", "INV_VARIANCE", "scale", _POSITIVE.get(mode)):
                self._put(x, self._positive(x))
            elif port in ("Seed", "Offset"):
                self._put(x, 4 * self.random.integers(1, 2**20))
            elif port.endswith("_override"):
                full = node.inputs["A"].dims[-1] if port[0] == "K" else node.outputs["C"].dims[-1 - (port[0] == "M")]
                self._put(x, self.random.integers(1, full + 1, x.dims))
            elif mode == "ADD" and x.handle.is_pass_by_value and self._is_a_scale(node.outputs.get("OUT_0")):
                self._put(x, 1)  # cuDNN takes no other shift of a norm's scale.
            elif port == "Dropout_mask":
                self._put(x, 1.0 * (self.random.random(x.dims) < KEEP_RATE))
            elif port == "Block_mask":
                self._put(x, self.random.integers(0, 256, x.dims) | 1)
            elif port == "IN_2" or mode.startswith("LOGICAL"):
                self._put(x, self.random.integers(0, 2, x.dims))
            elif mode.startswith("MUL") and node.tag == "REDUCTION" and x.format.is_float:
                self._put(x, np.exp(self.random.normal(0, 0.1, x.dims)) * self.random.choice([-1, 1], x.dims))

    def _groups(self, node: Node) -> None:
        inputs = node.inputs
        starts = inputs.get("FirstTokenOffset") or inputs.get("GROUP_OFFSET")
        if starts is None:
            return
        rows = (node.outputs.get("Output") or inputs.get("Token") or inputs["X"]).dims[1]
        self._put(starts, [0, *np.sort(self.random.integers(0, rows + 1, starts.dims[0] - 1))])
        order, top_k = self.random.permutation(rows), node.fields.get("top_k", 1)
        if node.fields.get("mode") == "SCATTER":
            self._put(inputs["TokenIndex"], order // top_k)
            self._put(inputs["TokenKs"], order % top_k)
        elif "TokenIndex" in inputs:
            self._put(inputs["TokenIndex"], order % inputs["Token"].dims[1])

    def _lengths(self, node: Node, side: str, full: int) -> Array:
        """From what is given, if anything is. Otherwise one sequence is full, and none is empty."""
        batch, inputs = node.inputs["Q"].dims[0], node.inputs
        lengths, sums = inputs.get(f"SEQ_LEN_{side}"), inputs.get(f"CU_SEQ_LEN_{side}")
        if (stated := stated_lengths(node, side, self.values, batch)) is not None:
            return stated
        for x in ragged_ports(node, side):
            if x.offsets in self.values:
                return rows_between(x, ragged_starts(x, self.values))
        if (lengths or sums) is (inputs.get("SEQ_LEN_KV") or inputs.get("CU_SEQ_LEN_KV")):
            full = min(full, score_dims(node)[3])
        drawn = self.random.integers(1, max(full, 1) + 1, batch)
        if batch > 1:
            drawn[self.random.integers(batch)] = full
        total = node.fields.get(f"max_total_seq_len_{side.lower()}")
        return drawn if not total or drawn.sum() <= total else 1 + (drawn - 1) * max(total - batch, 0) // drawn.sum()

    def _attention(self, node: Node) -> None:
        inputs, dims = node.inputs, score_dims(node)
        self._put(inputs.get("Attn_scale"), max(inputs["Q"].dims[3], 1) ** -0.5)
        for side, full in (("Q", dims[2]), ("KV", dims[3])):
            lengths = self._lengths(node, side, full)
            sums = np.concatenate([[0], np.cumsum(lengths)])
            self._put(inputs.get(f"SEQ_LEN_{side}"), lengths)
            self._put(inputs.get(f"CU_SEQ_LEN_{side}"), sums)
            for x in ragged_ports(node, side):
                # Sequences follow each other token by token, unless that would run into the next head.
                if x.dims[1] == 1 or x.strides[1] <= x.strides[2] or sums[-1] * x.strides[2] <= x.strides[1]:
                    self._put(x.offsets, sums * x.strides[2] // x.handle.ragged_offset_multiplier)
        for port in "KV":
            table = inputs.get(f"Page_table_{port}")
            if table:
                self._put(table, np.resize(self.random.permutation(inputs[port].dims[0]), table.dims))
