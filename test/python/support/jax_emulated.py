"""Has JAX's CPU stand for an H100: graphs are planned for its profile, and the reference runs them on XLA's buffers."""

import functools
import importlib.util
import json

import jax
import numpy as np
import pytest
from jax.interpreters import mlir

import cudnn
from cudnn._reference.evaluation import evaluate
from cudnn._reference.layout import Layout
from cudnn._reference.structure import Structure
from cudnn.jax import _launch, _plans, _platforms
from cudnn.jax._attention import fused

from . import gpu
from .planning import plan

DEVICES = ["emulated", pytest.param("gpu", marks=pytest.mark.gpu)]
HAS_GPU = gpu.available() and importlib.util.find_spec("jax_plugins") is not None
_code_on_cpu = {"is": "elsewhere"}
mlir.register_lowering(
    _platforms._primitive, lambda *args, **kwargs: _platforms.lower(_code_on_cpu["is"], *args, **kwargs), platform="cpu"
)


def forget():
    jax.clear_caches()
    fused._describe.cache_clear()


def lower_as_for_an_h100(monkeypatch):
    profile = cudnn.create_device_properties(cudnn.device_profile("h100"))
    create = functools.partialmethod(cudnn.pygraph.__init__, device_property=profile)
    monkeypatch.setattr(cudnn.pygraph, "__init__", create)
    monkeypatch.setattr(_plans, "on_gpu", lambda work: work())
    monkeypatch.setitem(_code_on_cpu, "is", "on_gpu")


def emulate(monkeypatch):
    lower_as_for_an_h100(monkeypatch)
    monkeypatch.setattr(_launch, "Plan", _Uncompiled)
    monkeypatch.setattr(_launch, "call_plan", _call_reference)


class _Uncompiled(_plans.Plan):
    def __init__(self, graph):
        if not graph._has_plan():
            plan(cudnn, graph, compile_kernels=False)
        self.uids, self.text = set(graph._variant_pack_uids()), json.dumps({"graph": json.loads(repr(graph))})


def _call_reference(plan, buffers, results, uids, waits):
    graph = cudnn.pygraph()
    graph.deserialize(json.dumps(json.loads(plan.text)["graph"]))
    return jax.pure_callback(functools.partial(_execute, Structure(graph), results, uids, waits), results, *buffers)


@np.errstate(all="ignore")
def _execute(structure, results, uids, waits, *buffers):
    """What a GPU need not write is left as NaN."""
    made = [np.full(x.size * x.dtype.itemsize, 0xFF, np.uint8) for x in results]
    memory = dict(zip(uids, [np.array(x, order="C").ravel().view(np.uint8) for x in buffers] + made))
    scalars = uids[len(memory) :]
    memory |= {uid: np.array([word], np.int64).view(np.uint8) for uid, word in zip(scalars[::2], scalars[1::2])}
    by_value, values = {x.handle.uid for x in structure.inputs if x.handle.is_pass_by_value}, {}
    assert by_value >= set(scalars[::2]) and waits == (by_value != set(scalars[::2]))
    for x in sorted(structure.inputs, key=lambda x: x.offsets is not None):
        values[x] = Layout(structure, x, values).unpack(x.format.from_bytes(memory[x.handle.uid]))
    evaluation = evaluate(structure, values, {})
    attended = [x for node in structure.nodes if node.tag.startswith("SDPA") for x in node.outputs.values()]
    for x in structure.outputs:
        layout, value = Layout(structure, x, values), evaluation.values[x].value
        if x in evaluation.undefined and x in attended:  # The statistics of a row with no keys are -inf.
            value = np.where(evaluation.undefined[x] & ~np.isneginf(value), np.nan, value)
        written = x.format.to_bytes(layout.pack(value))
        memory[x.handle.uid][: written.size] = written
    return [x.view(like.dtype).reshape(like.shape) for x, like in zip(made, results)]


def on(*devices):
    return pytest.mark.parametrize("device", devices or DEVICES, indirect=True)


def whole(seed, *shape):
    """Small whole numbers, whose sums of products are exact."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


def new_graph(io=cudnn.data_type.HALF, **options):
    return cudnn.pygraph("graph", io, cudnn.data_type.FLOAT, cudnn.data_type.FLOAT, **options)


def linear(x=None, w=None, y=None, **options):
    """relu(x @ w) with these strides, as the arguments of cudnn.jax.function."""
    graph = new_graph(**options)
    inputs = [graph.tensor([2, 8, 16], x, name="x"), graph.tensor([1, 16, 24], w, name="w")]
    result = graph.relu(graph.matmul(*inputs, name="product")).set_output(True).set_name("y")
    return graph, inputs, [result.set_dim([2, 8, 24]).set_stride(y) if y else result]
