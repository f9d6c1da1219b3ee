"""A graph's tensors and nodes, read from its JSON."""

from __future__ import annotations

import dataclasses
import functools
import json
import operator
from collections.abc import Iterator
from typing import Any

from .. import _compiled_module as native
from .._graph.labels import describe
from .._graph.pygraph import pygraph
from ..wrapper import Graph
from .formats import FORMATS, Format


@dataclasses.dataclass(eq=False)
class Tensor:
    handle: native.tensor
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    format: Format
    held: float | None  # The value of a scalar that the graph holds.
    offsets: Tensor | None  # Of a ragged tensor.

    def __str__(self) -> str:
        return f"tensor {describe(self.handle)} {list(self.dims)}"


@dataclasses.dataclass(eq=False)
class Body:
    """What a callback added."""

    input: Tensor
    output: Tensor
    nodes: list[Node]


@dataclasses.dataclass(eq=False)
class Node:
    """The members of a list of inputs are the ports `X.0`, `X.1` and so on."""

    tag: str
    fields: dict[str, Any]
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    bodies: dict[str, Body]

    def __str__(self) -> str:
        return f"{self.tag.lower()} {self.fields['name']!r}"


class Structure:
    """Checks the graph and infers its shapes. What only this GPU or cuDNN lacks is no obstacle."""

    def __init__(self, graph: object) -> None:
        self._labels = graph._labels if isinstance(graph, Graph) else None
        graph = graph._graph if isinstance(graph, Graph) else graph
        if not isinstance(graph, pygraph):
            raise TypeError(f"the graph must be a cudnn.pygraph or a cudnn.Graph, not {type(graph).__name__}")
        if not graph._results():
            raise ValueError(
                "the graph is a deserialized plan, which holds no operations; deserialize the text of repr(graph)"
                if graph._has_plan()
                else "the graph has no operations"
            )
        graph._infer()
        text = json.loads(repr(graph))
        self.graph, self.io = graph, FORMATS.get(text["context"].get("io_data_type"))
        self._records, self._handles = text["tensors"], graph._tensors()
        self._used: dict[int, Tensor] = {}
        self.nodes = [self._node(x) for x in text["nodes"]]
        self.tensors = {x.handle: x for _, x in sorted(self._used.items())}
        results = set(graph._results())
        self.inputs = [x for x in self.tensors.values() if x.handle not in results and x.held is None]
        self.outputs = [self.tensors[x] for x in graph.get_outputs()]
        if not self.outputs:
            raise ValueError("no tensor is an output; call set_output(True) on the results that you need")

    def every_node(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            yield from (inner for body in node.bodies.values() for inner in body.nodes)

    def is_in_callback(self, node: Node) -> bool:
        return node not in self.nodes

    def find(self, key: object) -> native.tensor:
        """The tensor that a key of `execute` stands for."""
        if self._labels and (key in self._labels.by_port if isinstance(key, str) else hasattr(key, "__dlpack__")):
            return self._labels.find(key)
        if isinstance(key, native.tensor):
            if any(key is x for x in self._handles):
                return key
            found, shown = self.graph.find_tensor(key.uid) if key._has_uid() else None, describe(key)
        elif isinstance(key, str):
            # A name may be shared with tensors that `execute` never sees.
            real = [x for x in self.tensors if x.name == key and not x.is_virtual]
            found, shown = real[0] if len(real) == 1 else self.graph.find_tensor(key), repr(key)
        elif hasattr(key, "__index__"):
            found, shown = self.graph.find_tensor(operator.index(key)), f"with uid {key}"
        else:
            raise TypeError(f"a key must be a cudnn.tensor, a uid or a name, not {type(key).__name__}")
        if found is None:
            raise KeyError(f"the graph has no tensor {shown}")
        return found

    def _tensor(self, position: int) -> Tensor:
        if position not in self._used:
            record, handle = self._records[position], self._handles[position]
            if record["data_type"] not in FORMATS or "vector_count" in record:
                kind = "vectorized" if "vector_count" in record else record["data_type"]
                raise NotImplementedError(f"tensor {describe(handle)} is {kind}, which the reference does not have")
            held = record.get("value", record.get("constant"))
            self._used[position] = Tensor(
                handle,
                tuple(record["dim"]),
                tuple(record["stride"]),
                FORMATS[record["data_type"]],
                float(held) if isinstance(held, str) else held,
                self._tensor(record["ragged_offset"]) if "ragged_offset" in record else None,
            )
        return self._used[position]

    def _ports(self, record: dict[str, Any]) -> dict[str, Tensor]:
        ports = {}
        for name, entry in record.items():
            members = {f"{name}.{i}": x for i, x in enumerate(entry)} if isinstance(entry, list) else {name: entry}
            ports.update({port: self._tensor(x) for port, x in members.items()})
        return ports

    @functools.cached_property
    def is_widened(self) -> bool:
        """Whether the graph's plan computes FP8 attention in BFLOAT16."""
        rows = {row for row, cure, *_ in native._faults(True) if cure == "WIDEN"}
        return self.graph._has_plan() and not rows.isdisjoint(self.graph.get_cures())

    def _node(self, record: dict[str, Any]) -> Node:
        bodies = {
            name: Body(self._tensor(x["input"]), self._tensor(x["output"]), [self._node(n) for n in x["nodes"]])
            for name, x in record.items()
            if isinstance(x, dict) and "nodes" in x
        }
        return Node(record["tag"], record, self._ports(record["inputs"]), self._ports(record["outputs"]), bodies)
