"""A graph as a call in an XLA program. python/bindings/xla.cpp is the other end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from .. import _compiled_module as native
from .._graph.derived import Ordered
from .._graph.labels import describe
from ._memory import Slot
from ._plans import Plan

TARGETS = {False: "cudnn_frontend", True: "cudnn_frontend_waiting"}  # By whether a call must wait for a scalar.


def register(platform: str) -> None:
    jax.ffi.register_ffi_type("cudnn_frontend.plan", native._xla_state_type(), platform)
    for waits, target in TARGETS.items():
        stages = dict.fromkeys(("instantiate", "initialize", "execute"), native._xla_handler(waits))
        jax.ffi.register_ffi_target(target, stages, platform)


def is_number(argument: Any) -> bool:
    """Such an argument is compiled into the program."""
    return isinstance(argument, np.generic)


def _word(number: Any) -> int:
    """Its bytes, at the start of eight."""
    return int.from_bytes(number.tobytes().ljust(8, b"\0"), "little", signed=True)


def call_plan(plan: Plan, buffers: list[Array], results: list[Any], uids: list[int], waits: bool) -> list[Array]:
    workspace = jax.ShapeDtypeStruct((plan.workspace,), np.uint8)
    call = jax.ffi.ffi_call(TARGETS[waits], [*results, workspace])
    return list(call(*buffers, plan=plan.text, uids=np.array(uids, np.int64))[:-1])


class Pass:
    """A graph that has passed inference. Its plan is built when a call of it is first lowered for a GPU."""

    def __init__(self, ordered: Ordered) -> None:
        self.ordered, self.inputs, self.outputs = (
            ordered,
            [*map(Slot.of, ordered.inputs)],
            [*map(Slot.of, ordered.outputs)],
        )
        self._plans: dict[str, Plan] = {}
        self._resized: dict[object, Pass] = {}
        self._backward: dict[tuple[bool, ...], tuple[Pass, list[int]]] = {}

    def resized(self, sizes: tuple[tuple[int, ...] | None, ...]) -> Pass:
        if sizes not in self._resized:
            self._resized[sizes] = Pass(self.ordered.resized(sizes))
        return self._resized[sizes]

    def backward(self, seeded: Sequence[bool], wanted: Sequence[bool]) -> tuple[Pass, list[int]]:
        key = (*seeded, *wanted)
        if key not in self._backward:
            derived, places = self.ordered.backward(seeded, wanted)
            derived.graph._infer()
            self._backward[key] = Pass(derived), places
        return self._backward[key]

    def _plan(self) -> Plan:
        graph, inputs, outputs = self.ordered
        for x, slot in zip(inputs + outputs, self.inputs + self.outputs):
            if Slot.of(x) != slot:
                raise ValueError(f"tensor {describe(x)} was changed after its graph was made a function")
        plan = Plan(graph).offered()
        return self._plans.setdefault(plan.text, plan)

    def run(self, arguments: Sequence[Any]) -> list[Array]:
        """A tensor that is passed by value may be given a number."""
        results = [jax.numpy.zeros(slot.shape, slot.format.dtype) for slot in self.outputs]
        written = [i for i, slot in enumerate(self.outputs) if slot.span]
        if not written:
            return results
        plan = self._plan()
        read = [entry for entry in zip(self.ordered.inputs, self.inputs, arguments) if entry[0].uid in plan.uids]
        buffers = {x.uid: slot.to_memory(array) for x, slot, array in read if not is_number(array)}
        scalars = [word for x, _, number in read if is_number(number) for word in (x.uid, _word(number))]
        waits = any(slot.by_value and x.uid in buffers for x, slot, _ in read)
        uids = [*buffers, *(self.ordered.outputs[i].uid for i in written), *scalars]
        made = call_plan(plan, [*buffers.values()], [self.outputs[i].buffer for i in written], uids, waits)
        for i, memory in zip(written, made):
            results[i] = self.outputs[i].from_memory(memory)
        return results


register("CUDA")
