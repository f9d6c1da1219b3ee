"""One node as its definition sees it, and the state that the nodes of one evaluation share."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, Callable

import numpy as np

from .estimate import Estimate
from .formats import FLOAT, FORMATS, Array, Format
from .structure import Node, Structure, Tensor

Results = Mapping[str, Estimate]
Definition = Callable[["Step"], Results]


@dataclasses.dataclass
class Evaluation:
    structure: Structure
    definitions: Mapping[str, Definition]
    masks: Mapping[Node, Array]  # What Philox gives each node.
    follows_errors: bool
    values: dict[Tensor, Estimate]  # As later nodes read them.
    unrounded: dict[Tensor, Estimate] = dataclasses.field(default_factory=dict)  # Of the outputs.
    undefined: dict[Tensor, Array] = dataclasses.field(default_factory=dict)

    def run(self, node: Node) -> None:
        results = self.definitions[node.tag](Step(node, self))
        for port, tensor in node.outputs.items():
            self.write(tensor, results[port])

    def write(self, tensor: Tensor, result: Estimate) -> None:
        result = result.moved(lambda x: np.broadcast_to(x, tensor.dims))
        self.values[tensor] = result.stored(tensor.format)
        if not tensor.handle.is_virtual:
            self.unrounded[tensor] = result.saturated(tensor.format)


class Step:
    def __init__(self, node: Node, evaluation: Evaluation) -> None:
        self.node, self.evaluation = node, evaluation
        self.compute: Format = FORMATS.get(node.fields.get("compute_data_type", ""), FLOAT)
        self.work_in(self.compute if self.compute.is_float and self.compute.bits >= 16 else FLOAT)

    def work_in(self, format: Format) -> None:
        self.unit = format.unit if self.evaluation.follows_errors else 0.0

    def __contains__(self, port: str) -> bool:
        return port in self.node.inputs

    def __getitem__(self, port: str) -> Estimate:
        """An input, as floats."""
        x = self.exactly(port)
        return Estimate(x.value.astype(np.float64, copy=False), x.variance, self.unit)

    def exactly(self, port: str) -> Estimate:
        """An input, whose integers stay integers."""
        x = self.evaluation.values[self.node.inputs[port]]
        return Estimate(x.value, x.variance, self.unit)

    def constant(self, value: Any) -> Estimate:
        return Estimate(np.asarray(value, np.float64), None, self.unit)

    def get(self, port: str, otherwise: float) -> Estimate:
        return self[port] if port in self else self.constant(otherwise)

    def scalar(self, port: str, otherwise: float = 1.0) -> Estimate:
        return self.get(port, otherwise).moved(lambda x: x.reshape(()))

    def field(self, name: str, otherwise: Any = None) -> Any:
        return self.node.fields.get(name, otherwise)

    def number(self, name: str, otherwise: float) -> float:
        return float(self.field(name, otherwise))  # JSON has infinities as text.

    def tensor(self, port: str) -> Tensor:
        return self.node.inputs.get(port) or self.node.outputs[port]

    def integers(self, port: str) -> Array:
        return self.exactly(port).value.astype(np.int64)

    def require_within(self, port: str, values: Array, highest: int, meaning: str) -> Array:
        """Indices and lengths are checked here, before a kernel can follow them out of its memory."""
        wrong = values[(values < 0) | (values > highest)]
        if wrong.size:
            raise ValueError(
                f"{self.node}: {port}, {self.tensor(port)}, gives the {meaning} {wrong[0]}; "
                f"it must be from 0 to {highest}"
            )
        return values

    def runs(self, port: str, total: int) -> list[slice]:
        """The ranges of `total` rows whose starts are in `port`."""
        starts = self.require_within(port, self.integers(port).ravel(), total, "start")
        self.require_within(port, np.diff(starts), total, "length")
        return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], total])]

    def leave_undefined(self, port: str, where: Array) -> None:
        if port in self.node.outputs:
            tensor = self.node.outputs[port]
            self.evaluation.undefined[tensor] = np.broadcast_to(where, tensor.dims)

    def callback(self, name: str, x: Estimate) -> Estimate:
        body = self.node.bodies.get(name)
        if body is None:
            return x
        self.evaluation.write(body.input, x)
        for node in body.nodes:
            self.evaluation.run(node)
        y = self.evaluation.values[body.output]
        return Estimate(y.value.astype(np.float64, copy=False), y.variance, self.unit)

    def random_mask(self) -> Array:
        if self.node not in self.evaluation.masks:
            raise ValueError(
                f"{self.node}: cuDNN does not document its Philox stream, so the CPU cannot draw it; "
                "pass the ones and zeros that the GPU draws (attention's rng_dump) as random_mask"
            )
        return self.evaluation.masks[self.node]
