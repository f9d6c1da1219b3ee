"""A cudnn.Graph as a layer of a model: one graph for each size, their gradients, and the operators that run them.

Only a cudnn.Graph imports this, since it needs torch.
"""

from __future__ import annotations

import hashlib
import itertools
import threading
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Optional

import torch
from torch import Tensor

from .._compiled_module import cudnnGraphNotSupportedError, tensor
from ..datatypes import _cudnn_to_torch_data_type
from .derived import Ordered
from .labels import describe
from .strides import stored_once

if TYPE_CHECKING:
    from ..wrapper import Graph

Sizes = tuple[Optional[tuple[int, ...]], ...]  # Of each argument; None stands for the example's dims and strides.
Flags = tuple[bool, ...]
_layers: weakref.WeakValueDictionary[str, Layer] = weakref.WeakValueDictionary()
_building = threading.Lock()
_numbers = itertools.count()


def _axes(dims: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    return [(int(size), int(stride)) for size, stride in zip(dims, strides) if size != 1]


class Slot:
    """What an argument or a result must look like. Reading that from the tensor on each call would be slow."""

    def __init__(self, x: tensor) -> None:
        self.tensor, self.dims, self.strides = x, tuple(x.dim), tuple(x.stride)
        self.dtype: Any = _cudnn_to_torch_data_type(x.data_type)
        self.is_dense = x.ragged_offset is None and x.reordering_type.name == "NONE"
        self.is_resizable = self.is_dense and not x.is_pass_by_value
        self.axes = _axes(self.dims, self.strides)

    def is_laid_out(self, array: Tensor) -> bool:
        return _axes(array.shape, array.stride()) == self.axes

    def has_dims(self, array: Tensor) -> bool:
        """Whether its elements are the tensor's, one for one."""
        sizes = [size for size in array.shape if size != 1]
        return self.is_dense and array.dtype == self.dtype and sizes == [size for size, _ in self.axes]

    def other_size(self, array: Tensor) -> tuple[int, ...] | None:
        """An array of another rank or type is bare memory, as is one that lists the axes in their order there."""
        if not self.is_resizable or array.dtype != self.dtype or array.ndim != len(self.dims):
            return None
        if array.shape == self.dims:
            return None if self.is_laid_out(array) else self.dims
        in_memory = sorted(self.axes, key=lambda axis: -axis[1])
        return None if self.axes != in_memory == _axes(array.shape, array.stride()) else tuple(map(int, array.shape))

    def empty(self, like: Tensor) -> Tensor:
        return like.new_empty_strided(self.dims, self.strides, dtype=self.dtype)

    def fitted(self, array: Tensor) -> Tensor:
        """The array or, if its strides or its address do not suit, a copy."""
        array = array.detach() if array.requires_grad else array
        is_own = self.is_resizable and array.dtype == self.dtype and array.shape == self.dims
        if not is_own or (self.is_laid_out(array) and array.data_ptr() % 16 == 0):
            return array
        copy = self.empty(array)
        once = stored_once(self.strides)
        copy[once].copy_(array[once])
        return copy


class Pass:
    """A graph with its arguments and results in order. It is built by its first run."""

    def __init__(self, owner: Graph, ordered: Ordered) -> None:
        self.ordered, self.inputs, self.outputs = ordered, [*map(Slot, ordered.inputs)], [*map(Slot, ordered.outputs)]
        self._runner = owner._around(ordered.graph)

    def run(self, arrays: Sequence[Tensor]) -> list[Tensor]:
        if not self._runner._built:
            with _building:
                self._runner._build()
        buffers = {slot.tensor: slot.fitted(array) for slot, array in zip(self.inputs, arrays)}
        return self._runner._run(buffers, [slot.tensor for slot in self.outputs], {})


class Layer:
    """No graph is dropped while the layer lives, since a captured CUDA graph may run its kernels."""

    def __init__(self, owner: Graph, inputs: list[tensor], outputs: list[tensor]) -> None:
        self._owner, self._example = owner._around(owner._graph), Pass(owner, Ordered(owner._graph, inputs, outputs))
        self._forward: dict[Sizes, Pass] = {(None,) * len(inputs): self._example}
        self._backward: dict[tuple[Pass, Flags, Flags], tuple[Pass, list[int]]] = {}
        self.dtypes = [slot.dtype for slot in self._example.inputs]
        # torch.compile keeps its code on disk under the operator's arguments, so the key tells graphs apart.
        facts = [owner._graph.key(), *((x.uid, x.dim, x.stride) for x in inputs + outputs)]
        self.key = f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.{next(_numbers)}"
        _layers[self.key] = self

    def _sizes(self, arrays: Sequence[Tensor]) -> Sizes:
        compares = self._example.ordered.graph.check_buffers
        return tuple(slot.other_size(x) if compares else None for slot, x in zip(self._example.inputs, arrays))

    def forward(self, arrays: Sequence[Tensor]) -> Pass:
        sizes = self._sizes(arrays)
        if sizes not in self._forward:
            self._forward[sizes] = Pass(self._owner, self._example.ordered.resized(sizes))
        return self._forward[sizes]

    def backward(self, arrays: Sequence[Tensor], seeded: Flags, wanted: Flags) -> tuple[Pass, list[int]]:
        """The pass, and the positions of its arguments among the forward pass's inputs, outputs and seeds."""
        forward = self.forward(arrays)
        key = forward, seeded, wanted
        for slot, array in itertools.compress(zip(forward.inputs, arrays), wanted):
            if not slot.has_dims(array):
                raise ValueError(
                    f"{describe(slot.tensor)} has no gradient here, since it is ragged or reordered, or its argument "
                    f"does not have the dims {list(slot.dims)} and the type {slot.dtype}"
                )
        if key not in self._backward:
            derived, places = forward.ordered.backward(seeded, wanted)
            self._backward[key] = Pass(self._owner, derived), places
        return self._backward[key]


def call(key: str, dtypes: list[Any], arrays: Sequence[Tensor]) -> list[Tensor]:
    """torch.compile traces this, so it leaves all that concerns the graph to the operator."""
    arrays = [_autocast(array, dtype) for array, dtype in zip(arrays, dtypes)]
    if torch.compiler.is_compiling() or (torch.is_grad_enabled() and any(x.requires_grad for x in arrays)):
        return list(torch.ops.cudnn_frontend.graph(key, arrays))
    return _run(key, arrays)


def _autocast(array: Tensor, dtype: Any) -> Tensor:
    floats = (torch.float16, torch.bfloat16, torch.float32)
    converts = array.dtype != dtype and array.dtype in floats and dtype in floats
    return array.to(dtype) if converts and torch.is_autocast_enabled(array.device.type) else array


def _on_device(arrays: Sequence[Tensor]) -> Tensor:
    """Scalars that are passed by value lie on the host."""
    return next((x for x in arrays if not x.is_cpu), arrays[0])


def _run(key: str, arrays: Sequence[Tensor]) -> list[Tensor]:
    return _layers[key].forward(arrays).run(arrays)


def _results(key: str, arrays: Sequence[Tensor]) -> list[Tensor]:
    return [slot.empty(_on_device(arrays)) for slot in _layers[key].forward(arrays).outputs]


def _backward_pass(key: str, arrays: list[Tensor], seeds: list[Any], wanted: Sequence[bool]) -> tuple[Pass, list[int]]:
    return _layers[key].backward(arrays, tuple(x is not None for x in seeds), tuple(wanted))


def _run_backward(key: str, arrays: list[Tensor], results: list[Any], seeds: list[Any], wanted: list[bool]) -> Any:
    backward, places = _backward_pass(key, arrays, seeds, wanted)
    offered = [*arrays, *results, *seeds]
    return backward.run([offered[place] for place in places])


def _gradients(key: str, arrays: list[Tensor], _: list[Any], seeds: list[Any], wanted: list[bool]) -> list[Tensor]:
    return [slot.empty(_on_device(arrays)) for slot in _backward_pass(key, arrays, seeds, wanted)[0].outputs]


def _save(ctx: Any, inputs: tuple[str, list[Tensor]], output: list[Tensor]) -> None:
    """A result is kept only if the backward pass may read it, so the others may be changed in place."""
    key, arrays = inputs
    ctx.layer, ctx.wanted = _layers[key], [x.requires_grad for x in arrays]
    try:
        places = _backward_pass(key, arrays, [y if y.is_floating_point() else None for y in output], ctx.wanted)[1]
    except (ValueError, RuntimeError, cudnnGraphNotSupportedError):  # It matters only if a gradient gets there.
        places = list(range(len(arrays) + len(output)))
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*arrays, *(y if place in places else None for place, y in enumerate(output, len(arrays))))


def _differentiate(ctx: Any, seeds: list[Any]) -> tuple[None, list[Any]]:
    saved, count = list(ctx.saved_tensors), len(ctx.wanted)
    if all(seed is None for seed in seeds):
        return None, [None] * count
    found = iter(
        torch.ops.cudnn_frontend.graph_backward(ctx.layer.key, saved[:count], saved[count:], seeds, ctx.wanted)
    )
    return None, [next(found).view(x.shape).to(x.device) if wanted else None for x, wanted in zip(saved, ctx.wanted)]


def _refuse_second_gradient(*_: Any) -> None:
    raise RuntimeError("the gradient of a cudnn.Graph cannot be differentiated again")


def _define(name: str, arguments: str, run: Any, describe_results: Any) -> str:
    name = f"cudnn_frontend::{name}"
    torch.library.define(name, f"(str key, Tensor[] arrays{arguments}) -> Tensor[]")
    torch.library.impl(name, "default", run)
    torch.library.register_fake(name, describe_results)
    return name


torch.library.register_autograd(_define("graph", "", _run, _results), _differentiate, setup_context=_save)
torch.library.register_autograd(
    _define("graph_backward", ", Tensor?[] results, Tensor?[] seeds, bool[] wanted", _run_backward, _gradients),
    _refuse_second_gradient,
)
