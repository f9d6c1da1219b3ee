"""Runs one plan on poisoned memory between guards."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _compiled_module as native
from .._reference.formats import Array
from .._reference.layout import Layout
from .._reference.structure import Structure, Tensor
from .._runtime import cuda_runtime
from .unowned import owned

GUARD = 4096
POISON = 0xFF  # NaN in each float type that has one.


class _Buffer:
    def __init__(self, device: Any, owner: contextlib.ExitStack, nbytes: int) -> None:
        base = device.allocate(nbytes + 2 * GUARD)
        owner.callback(device.free, base)
        device.fill(base, POISON, nbytes + 2 * GUARD)
        self.device, self.address, self.nbytes = device, base + GUARD, nbytes

    def write(self, memory: Array) -> None:
        self.device.copy(self.address, memory.ctypes.data, memory.nbytes)

    def read(self, start: int = 0, nbytes: int | None = None) -> Array:
        memory = np.empty(self.nbytes if nbytes is None else nbytes, np.uint8)
        self.device.copy(memory.ctypes.data, self.address + start, memory.nbytes)
        return memory

    def broken_guards(self) -> list[str]:
        sides = (("before", -GUARD), ("after", self.nbytes))
        return [side for side, start in sides if np.any(self.read(start, GUARD) != POISON)]


@dataclasses.dataclass
class Outcome:
    outputs: dict[Tensor, Array]
    faults: list[str]


class Launcher:
    """Lays the inputs out once. Each run gets fresh memory.

    Only `device`, `workspace_size` and `execute` know the GPU, so a subclass can run plans elsewhere.
    """

    device: Any = cuda_runtime  # It has require_gpu, allocate, free, fill, copy and synchronize.

    def __init__(
        self,
        structure: Structure,
        inputs: Mapping[Tensor, Array],
        handle: int | None,
        in_place: Mapping[Tensor, Tensor] | None = None,
    ) -> None:
        self.structure, self.handle, self.in_place = structure, handle, in_place or {}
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

    def _wrote_gaps(self, tensor: Tensor, before: Array, after: Array) -> bool:
        """The buffer of an output that shares it with an input may go on after the last element."""
        layout = self.layouts[tensor]
        if tensor.offsets or tensor.format.bits < 8:
            return False
        changed, own = before != after, layout.pack(layout.present).repeat(tensor.format.bits // 8)
        return bool(changed[own.size :].any() or changed[: own.size][~own].any())

    def _contents(self) -> dict[Tensor, Array]:
        """The bytes of each buffer before the run. One that is shared is listed under its input."""
        contents = {x: memory for x, memory in (self.inputs | self.poisoned).items() if not x.handle.is_pass_by_value}
        for output, source in self.in_place.items():
            contents[source] = np.concatenate([contents[source], contents.pop(output)[contents[source].size :]])
        return contents

    def workspace_size(self, index: int | None) -> int:
        graph = self.structure.graph
        return graph.get_workspace_size() if index is None else graph.get_workspace_size_plan_at_index(index)

    def execute(self, index: int | None, addresses: Mapping[native.tensor, int], workspace: int) -> None:
        if index is None:
            self.structure.graph.execute(addresses, workspace, self.handle)
        else:
            self.structure.graph.execute_plan_at_index(addresses, workspace, index, self.handle)

    def run(self, index: int | None) -> Outcome:
        with contextlib.ExitStack() as owner:
            contents = self._contents()
            buffers = {x: _Buffer(self.device, owner, memory.nbytes) for x, memory in contents.items()}
            for x, buffer in buffers.items():
                buffer.write(contents[x])
            workspace = _Buffer(self.device, owner, self.workspace_size(index))
            for output, source in self.in_place.items():
                buffers[output], contents[output] = buffers[source], contents[source]
            addresses = {x.handle: memory.ctypes.data for x, memory in self.inputs.items()}
            addresses.update({x.handle: buffer.address for x, buffer in buffers.items()})
            self.device.synchronize()  # The handle's stream need not wait for the default one.
            self.execute(index, addresses, workspace.address)
            self.device.synchronize()

            outcome = Outcome({}, [f"wrote {side} the workspace" for side in workspace.broken_guards()])
            for x, buffer in buffers.items():
                if x in self.in_place.values():
                    continue
                memory = buffer.read()
                outcome.faults += [f"wrote {side} {x}" for side in buffer.broken_guards()]
                if x in self.inputs:
                    outcome.faults += [] if np.array_equal(memory, contents[x]) else [f"changed its input, {x}"]
                    continue
                if self._wrote_gaps(x, contents[x], memory):
                    outcome.faults.append(f"wrote between the elements of {x}")
                outcome.outputs[x] = self.layouts[x].unpack(x.format.from_bytes(memory[: self.poisoned[x].size]))
            return outcome
