"""Runs one plan on poisoned memory between guards."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np

from .._reference.formats import Array
from .._reference.layout import Layout
from .._reference.structure import Structure, Tensor
from .._runtime import cuda_runtime as cuda
from .unowned import owned

GUARD = 4096
POISON = 0xFF  # NaN in each float type that has one.


class _Buffer:
    def __init__(self, owner: contextlib.ExitStack, nbytes: int) -> None:
        base = cuda.allocate(nbytes + 2 * GUARD)
        owner.callback(cuda.free, base)
        cuda.fill(base, POISON, nbytes + 2 * GUARD)
        self.address, self.nbytes = base + GUARD, nbytes

    def write(self, memory: Array) -> None:
        cuda.copy(self.address, memory.ctypes.data, memory.nbytes)

    def read(self, start: int = 0, nbytes: int | None = None) -> Array:
        memory = np.empty(self.nbytes if nbytes is None else nbytes, np.uint8)
        cuda.copy(memory.ctypes.data, self.address + start, memory.nbytes)
        return memory

    def broken_guards(self) -> list[str]:
        sides = (("before", -GUARD), ("after", self.nbytes))
        return [side for side, start in sides if np.any(self.read(start, GUARD) != POISON)]


@dataclasses.dataclass
class Outcome:
    outputs: dict[Tensor, Array]
    faults: list[str]


class Launcher:
    """Lays the inputs out once. Each run gets fresh memory."""

    def __init__(self, structure: Structure, inputs: Mapping[Tensor, Array], handle: int | None) -> None:
        self.structure, self.handle = structure, handle
        self.layouts = {x: Layout(structure, x, inputs) for x in (*structure.inputs, *structure.outputs)}
        self.inputs = {x: self._bytes(x, inputs[x], owned(structure, x, inputs)) for x in structure.inputs}
        for x in structure.outputs:
            if x.handle.reordering_type.name != "NONE":
                raise NotImplementedError(f"{x} is reordered, and verify cannot read that layout")
            if self.layouts[x].overlaps():
                raise ValueError(f"the offsets of {x}, {x.offsets}, leave too little room for its sequences")
        self.poisoned = {x: self._poisoned(x, inputs) for x in structure.outputs}

    def _bytes(self, tensor: Tensor, values: Array, is_owned: Array) -> Array:
        """Gaps and padding hold NaN, so that a kernel which reads them shows it."""
        layout = self.layouts[tensor]
        flat = layout.pack(values)
        if tensor.handle.reordering_type.name != "NONE" and np.any(values != values.ravel()[:1]):
            raise NotImplementedError(f"{tensor} is reordered, so verify can lay it out only if its values are equal")
        if not np.array_equal(flat[layout.places], values[layout.present], equal_nan=True):
            raise ValueError(f"elements of {tensor} share memory under its strides, but their values differ")
        memory = tensor.format.to_bytes(flat)
        if tensor.format.bits < 8 or not tensor.format.is_float:
            return memory
        kept = np.zeros(layout.size, bool)
        kept[layout.places[is_owned[layout.present]]] = True
        return np.where(kept.repeat(tensor.format.bits // 8), memory, np.uint8(POISON))

    def _poisoned(self, tensor: Tensor, inputs: Mapping[Tensor, Array]) -> Array:
        """An output's bytes before the run. The in-place input of a concatenation is there already."""
        layout, format = self.layouts[tensor], tensor.format
        memory = np.full(-(-layout.size * format.bits // 8), POISON, np.uint8)
        for node in self.structure.nodes:
            if node.outputs.get("Y") is tensor and "in_place_index" in node.fields:
                resident = node.inputs[f"X.{node.fields['in_place_index']}"]
                parts = [
                    inputs[x] if x is resident and x in inputs else np.full(x.dims, np.nan)
                    for x in node.inputs.values()
                ]
                flat = layout.pack(np.concatenate(parts, node.fields["axis"]), np.nan)
                memory = np.where(np.isnan(flat).repeat(format.bits // 8), memory, format.to_bytes(flat))
        return memory

    def _wrote_gaps(self, tensor: Tensor, memory: Array) -> bool:
        layout = self.layouts[tensor]
        if tensor.offsets or tensor.format.bits < 8 or layout.places.size == layout.size:
            return False
        return bool(np.any(memory.reshape(layout.size, -1)[~layout.pack(layout.present)] != POISON))

    def run(self, index: int | None) -> Outcome:
        graph = self.structure.graph
        size = graph.get_workspace_size() if index is None else graph.get_workspace_size_plan_at_index(index)
        with contextlib.ExitStack() as owner:
            contents = {
                x: memory for x, memory in (self.inputs | self.poisoned).items() if not x.handle.is_pass_by_value
            }
            buffers = {x: _Buffer(owner, memory.nbytes) for x, memory in contents.items()}
            for x, buffer in buffers.items():
                buffer.write(contents[x])
            workspace = _Buffer(owner, size)
            addresses = {x.handle: memory.ctypes.data for x, memory in self.inputs.items()}
            addresses.update({x.handle: buffer.address for x, buffer in buffers.items()})
            cuda.synchronize()  # The handle's stream need not wait for the default one.
            if index is None:
                graph.execute(addresses, workspace.address, self.handle)
            else:
                graph.execute_plan_at_index(addresses, workspace.address, index, self.handle)
            cuda.synchronize()

            outcome = Outcome({}, [f"wrote {side} the workspace" for side in workspace.broken_guards()])
            for x, buffer in buffers.items():
                memory = buffer.read()
                outcome.faults += [f"wrote {side} {x}" for side in buffer.broken_guards()]
                if x in self.inputs:
                    outcome.faults += [] if np.array_equal(memory, contents[x]) else [f"changed its input, {x}"]
                    continue
                outcome.faults += [f"wrote between the elements of {x}"] if self._wrote_gaps(x, memory) else []
                outcome.outputs[x] = self.layouts[x].unpack(x.format.from_bytes(memory))
            return outcome
