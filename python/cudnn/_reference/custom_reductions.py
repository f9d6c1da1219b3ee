"""A reduction by the user's reducer, whose steps are pointwise operations on whole arrays."""

from __future__ import annotations

import dataclasses

import numpy as np

from .. import _compiled_module as native
from .estimate import Estimate, join
from .formats import FLOAT, FORMATS, Format
from .pointwise import pointwise
from .step import Definition, Results, Step
from .structure import Node

_Value = tuple[Estimate, Format]


def _as(x: Estimate, format: Format) -> _Value:
    """Narrow floats are combined in FLOAT."""
    format = FLOAT if format.is_float and format.bits < 32 else format
    return x.stored(format), format


def _apply(step: Step, mode: str, operands: list[_Value]) -> _Value:
    tensors = [dataclasses.replace(step.tensor("Y0"), format=x) for _, x in operands]
    fields = {"name": step.field("name"), "mode": mode, "compute_data_type": operands[0][1].name}
    node = Node("POINTWISE", fields, {f"IN_{i}": x for i, x in enumerate(tensors)}, {"OUT_0": tensors[0]}, {})
    inner = dataclasses.replace(step.evaluation, values=dict(zip(tensors, (x for x, _ in operands))), undefined={})
    is_truth = mode.startswith(("CMP", "LOGICAL"))
    return _as(pointwise(Step(node, inner))["OUT_0"], FORMATS["BOOLEAN"] if is_truth else operands[0][1])


def custom_reduction(step: Step) -> Results:
    """Neighbours are combined in pairs, which is another order than that of the kernels."""
    count, program = len(step.node.outputs), step.field("reducer_steps")
    types = [native.data_type(x).name for x in step.field("compute_data_types") or [0] * count]
    formats = [FORMATS.get(name) or step.tensor(f"Y{i}").format for i, name in enumerate(types)]
    ports = [x for x in step.node.inputs if x.startswith("CONSTANTS")]
    constants = [(step.exactly(x).moved(lambda y: y.reshape(())), step.tensor(x).format) for x in ports]

    def combine(arguments: list[Estimate]) -> list[Estimate]:
        values = [*map(_as, arguments, 2 * formats), *constants]
        for at in range(0, len(program), 4):
            operands = [values[x] for x in program[at + 1 : at + 4] if x >= 0]
            values.append(_apply(step, native._pointwise_mode(program[at]), operands))
        results = (_as(values[x][0], format)[0] for x, format in zip(step.field("reducer_results"), formats))
        return [x.moved(lambda y: np.broadcast_to(y, arguments[0].shape)) for x in results]

    streams = [step.exactly(f"X.{i}") for i in range(count)]
    for axis in step.field("reduction_dims"):
        before = (slice(None),) * axis
        while (size := streams[0].shape[axis]) > 1:
            pairs = combine([x[(*before, slice(side, size // 2 * 2, 2))] for side in (0, 1) for x in streams])
            streams = [join([x, odd[(*before, slice(size // 2 * 2, size))]], axis) for x, odd in zip(pairs, streams)]
    return {f"Y{i}": x for i, x in enumerate(streams)}


DEFINITIONS: dict[str, Definition] = {"CUSTOM_REDUCTION": custom_reduction}
