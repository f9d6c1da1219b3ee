"""Any graph as a function of JAX arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap, sequential_vmap
from jax.custom_derivatives import SymbolicZero

from .._compiled_module import tensor
from .._graph.derived import Ordered
from .._graph.labels import Labels, describe
from .._graph.pygraph import pygraph
from ._launch import Pass, is_number
from ._memory import Slot
from ._meshes import gathered, sharded_like, varying_like
from ._platforms import by_platform

Numbers = tuple[bytes, ...]  # Of each argument: the bytes of a number that is passed by value, or none.


def function(graph: pygraph, inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    """The graph as a function that takes an array for each of `inputs`, and returns one for each of `outputs`.

    The lists hold tensors, names or uids. Several results come as a tuple. The function works under jit, grad and vmap,
    and takes other sizes than the graph's. Its arrays have their tensors' dims, whatever the strides are.
    """
    if not isinstance(graph, pygraph):
        raise TypeError(f"graph must be a cudnn.pygraph, not {type(graph).__name__}")
    labels = Labels(graph)
    ordered = Ordered(graph, labels.find_all(inputs), labels.find_all(outputs))
    if graph._results():  # A plan that was loaded has no operations.
        graph._infer()
    _check_ends(ordered)
    example = Pass(ordered)
    compiled = jax.jit(functools.partial(_trace, example), static_argnums=0)

    def cudnn_graph(*arguments: Any) -> Any:
        if len(arguments) != len(ordered.inputs):
            names = ", ".join(map(describe, ordered.inputs))
            raise TypeError(f"the graph takes {names}, but got {len(arguments)} arguments")
        numbers = tuple(map(_bytes_of_number, ordered.inputs, example.inputs, arguments))
        return compiled(numbers, [None if number else x for number, x in zip(numbers, arguments)])

    return cudnn_graph


def _check_ends(ordered: Ordered) -> None:
    graph, inputs, outputs = ordered
    listed, results = inputs + outputs, graph._results()
    for x in listed:
        if x.is_virtual:
            raise ValueError(f"tensor {describe(x)} is virtual; call set_output(True) on it or leave it out")
        if listed.count(x) > 1:
            raise ValueError(f"tensor {describe(x)} is listed more than once in inputs and outputs")
        if results and (x in results) != (x in outputs):
            place, writers = ("outputs", "no") if x in outputs else ("inputs", "an")
            raise ValueError(f"tensor {describe(x)} is listed in {place}, but {writers} operation writes it")
    if not outputs:
        raise ValueError("outputs is empty")
    needed = graph._arguments() or [x for x in graph._tensors() if x._has_uid() and x.uid in graph._variant_pack_uids()]
    if left_out := [describe(x) for x in needed if x not in listed]:
        raise ValueError(f"inputs and outputs leave out {', '.join(left_out)}")


def _bytes_of_number(x: tensor, slot: Slot, given: Any) -> bytes:
    if not (
        slot.by_value and isinstance(given, (int, float, np.generic, np.ndarray)) and np.size(given) == slot.span == 1
    ):
        return b""
    number = np.asarray(given).astype(slot.format.dtype)
    if not slot.format.is_float and number != given:
        raise ValueError(f"{describe(x)} is {slot.format.name}, which cannot hold {given}")
    return number.tobytes()


def _fitted(x: tensor, slot: Slot, given: Any) -> Array:
    """The argument as an array of the tensor's rank."""
    dtype = slot.format.dtype
    array = jnp.asarray(given)
    held = jax.dtypes.canonicalize_dtype(dtype)
    if jax.typeof(array).weak_type and jnp.result_type(array, held) == held:
        array = array.astype(held)
    if array.dtype != dtype and (array.dtype, dtype) != (np.int32, np.int64):
        hint = "; set jax_enable_x64" if held != dtype else ""
        raise TypeError(f"the argument for {describe(x)} must be {dtype}, not {array.dtype}{hint}")
    if slot.is_bare:
        if x.ragged_offset is None and array.size < slot.span:
            raise ValueError(f"the argument for {describe(x)} has {array.size} elements, and needs {slot.span}")
        return array
    if array.ndim == len(slot.dims):
        return array
    if [size for size in array.shape if size != 1] != [size for size in slot.dims if size != 1]:
        raise ValueError(f"the argument for {describe(x)} has the shape {array.shape}, and not its dims {slot.dims}")
    return array.reshape(slot.dims)


def _run(step: Pass, arguments: Sequence[Any]) -> list[Array]:
    numbers = [x if is_number(x) else None for x in arguments]

    def on_gpu(*arrays: Array) -> list[Array]:
        rest = iter(arrays)
        return step.run([next(rest) if x is None else x for x in numbers])

    def elsewhere(*_: Array) -> list[Array]:
        raise RuntimeError("a graph runs only on an NVIDIA GPU, and this program is compiled for another platform")

    def model(*arrays: Array) -> Any:
        return varying_like(arrays, [jnp.zeros(slot.shape, slot.format.dtype) for slot in step.outputs])

    def once(*arrays: Array) -> list[Array]:
        return by_platform([*map(gathered, arrays)], on_gpu, elsewhere, model)

    def in_a_loop(_: int, are_mapped: list[bool], *arrays: Array) -> Any:
        """JAX's loop refuses a mapped axis that is explicitly sharded."""
        axes = [0 if is_mapped else None for is_mapped in are_mapped]
        return jax.vmap(sequential_vmap(once), axes)(*map(gathered, arrays)), [True] * len(step.outputs)

    call = custom_vmap(once)
    call.def_vmap(in_a_loop)
    return list(call(*(x for x in arguments if not is_number(x))))


def _differentiable(step: Pass, numbers: Sequence[Any]) -> Any:
    """A function of the list of arguments, which has None in the places of `numbers`."""

    def merged(arrays: Sequence[Any]) -> list[Any]:
        return [number if array is None else array for array, number in zip(arrays, numbers)]

    def forward(primals: list[Any]) -> Any:
        arrays = [x and x.value for x in primals]
        wanted = [() if x and x.perturbed else None for x in primals]  # Only a tree's structure stays static.
        results = _run(step, merged(arrays))
        return results, (arrays, results, wanted)

    def backward(saved: Any, seeds: list[Any]) -> Any:
        arrays, results, marks = saved
        wanted = [mark is not None and slot.format.is_float for mark, slot in zip(marks, step.inputs)]
        seeded = [not isinstance(x, SymbolicZero) and slot.format.is_float for x, slot in zip(seeds, step.outputs)]
        if not any(wanted) or not any(seeded):
            return ([None] * len(wanted),)
        for x, slot in itertools.compress(zip(step.ordered.inputs, step.inputs), wanted):
            if slot.is_bare or not step.ordered.graph._results():
                raise ValueError(f"{describe(x)} has no gradient, since it is ragged or reordered, or of a loaded plan")
        derived, places = step.backward(seeded, wanted)
        offered = [*merged(arrays), *results, *seeds]
        gradients = iter(_run(derived, [offered[place] for place in places]))
        return ([sharded_like(next(gradients), x) if is_wanted else None for x, is_wanted in zip(arrays, wanted)],)

    call = jax.custom_vjp(lambda arrays: _run(step, merged(arrays)))
    call.defvjp(forward, backward, symbolic_zeros=True)
    return call


def _sized(example: Pass, arrays: Sequence[Any]) -> Pass:
    ends = [*zip(example.ordered.inputs, example.inputs, arrays)]
    sizes = tuple(None if x is None or slot.is_bare or x.shape == slot.dims else x.shape for _, slot, x in ends)
    changed = [x for x, size in zip(example.ordered.inputs, sizes) if size is not None]
    if changed and not example.ordered.graph._results():
        raise ValueError(f"the plan was loaded, so {describe(changed[0])} must have the shape {tuple(changed[0].dim)}")
    return example.resized(sizes) if changed else example


def _trace(example: Pass, numbers: Numbers, arguments: Sequence[Any]) -> Any:
    ends = [*zip(example.ordered.inputs, example.inputs)]
    arrays = [None if number else _fitted(*end, x) for end, number, x in zip(ends, numbers, arguments)]
    values = [np.frombuffer(x, slot.format.dtype)[0] if x else None for slot, x in zip(example.inputs, numbers)]
    step = _sized(example, arrays)
    for y, slot in zip(step.ordered.outputs, step.outputs):
        if jax.dtypes.canonicalize_dtype(slot.format.dtype) != slot.format.dtype:
            raise TypeError(f"the result {describe(y)} is {slot.format.dtype}; set jax_enable_x64")
    results = _differentiable(step, values)(varying_like(arrays, arrays))
    return results[0] if len(results) == 1 else tuple(results)
