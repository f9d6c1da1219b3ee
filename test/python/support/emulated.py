"""Runs a graph on the memory of CPU tensors, as a GPU would: the reference follows the dims and strides."""

from collections import Counter

import numpy as np
import torch

import cudnn
from cudnn._reference.evaluation import evaluate
from cudnn._reference.layout import Layout
from cudnn._reference.structure import Structure
from cudnn.torch._core import routing
from cudnn.torch._cudnn import lengths, plans
from cudnn.torch._cudnn.graphs import describe
from cudnn.torch._dispatch import shortcuts

from .planning import plan


def _memory(x):
    """All that lies from the tensor's address to the end of its storage."""
    assert x.data_ptr() % 16 == 0 or x.numel() == 1, "a kernel would need an aligned address"
    return x.detach().as_strided((x.untyped_storage().nbytes() // x.element_size() - x.storage_offset(),), (1,))


def _read(layout, x, is_pool):
    flat = _memory(x)[: layout.size]
    flat = (flat.double() if flat.is_floating_point() else flat).numpy()
    if is_pool:  # It may be described with more pages than it has.
        flat = np.concatenate([flat, np.full(layout.size - flat.size, np.nan)])
    return layout.unpack(flat)


@np.errstate(all="ignore")
def execute(graph, buffers):
    """A tensor's uid is its position in `buffers`."""
    structure, values = Structure(graph), {}
    pools = [node.inputs[x] for node in structure.nodes for x in "KV" if f"Page_table_{x}" in node.inputs]
    for x in sorted(structure.inputs, key=lambda x: x.offsets is not None):
        values[x] = _read(Layout(structure, x, values), buffers[x.handle.uid], x in pools)
    evaluation = evaluate(structure, values, {})
    for x in structure.outputs:
        layout, memory = Layout(structure, x, values), _memory(buffers[x.handle.uid])
        # Nothing is written beyond a length. The statistics of a row with no keys are -inf.
        written = layout.present & ~(evaluation.undefined.get(x, np.False_) & (x.handle.name != "stats"))
        result = torch.from_numpy(np.ascontiguousarray(evaluation.values[x].value[written]))
        memory[torch.from_numpy(layout.places[written[layout.present]])] = result.to(memory.dtype)


class Planned:
    """Stands for a graph that cudnn.torch has built. It notes its key at each launch, and runs nothing."""

    def __init__(self, graph, key, launches):
        self.graph, self.key, self.launches = graph, key, launches

    def get_plan_name(self):
        return self.graph.get_plan_name_at_index(0)

    def get_workspace_size(self):
        return 100

    def execute(self, operands, scratch, *_):
        types = [layout[1] for layout in self.key[1]]
        buffers = [_table(scratch, x, dtype) if type(x) is int else x for x, dtype in zip(operands, types)]
        assert [x.dtype for x in buffers] == types
        self.launches.append(self.key)
        self.run(buffers)

    def run(self, buffers):
        pass


def _table(scratch, address, dtype):
    rest = scratch[address - scratch.data_ptr() :]
    assert 100 <= address - scratch.data_ptr() < len(scratch)
    return rest[: len(rest) // dtype.itemsize * dtype.itemsize].view(dtype)


def plan_for_an_h100(monkeypatch):
    """Gives the list of launches."""
    launches, device = [], cudnn.create_device_properties(cudnn.device_profile("h100"))

    def build(form, layouts):
        graph = plan(cudnn, describe(form, layouts, device_property=device), compile_kernels=False)
        return Planned(graph, (form, layouts), launches)

    def empty_strided(size, stride, dtype):
        return torch.empty_strided(size, stride, dtype=dtype)

    monkeypatch.setattr(routing, "architecture", lambda _: (9, 0))
    for name, value in {"build": build, "calls": Counter(), "empty_strided": empty_strided}.items():
        monkeypatch.setattr(plans, name, value)
    for name in ("_exact", "_uses"):
        monkeypatch.setattr(lengths, name, {})
    routing.objections.cache_clear()
    plans._plan_or_reason.cache_clear()
    return launches


def run_by_reference(monkeypatch):
    monkeypatch.setattr(Planned, "run", lambda self, buffers: execute(self.graph, buffers))
    monkeypatch.setattr(shortcuts, "is_on_current_gpu", lambda x: x.is_cpu)
