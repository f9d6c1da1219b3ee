"""The graphs that a function needs besides the user's: one for each other size, and their gradients."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from .._compiled_module import cudnnGraphNotSupportedError, tensor
from .labels import describe
from .pygraph import pygraph


class Ordered(NamedTuple):
    """A graph with its arguments and its results in order."""

    graph: pygraph
    inputs: list[tensor]
    outputs: list[tensor]

    def resized(self, sizes: Sequence[Sequence[int] | None]) -> Ordered:
        """A copy whose arguments have these dims. None keeps an argument's dims and strides."""
        graph, changed = pygraph(), [(x, size) for x, size in zip(self.inputs, sizes) if size is not None]
        try:
            graph._resize(self.graph, changed)
        except (RuntimeError, cudnnGraphNotSupportedError) as error:
            shown = ", ".join(f"{list(size)} for {describe(x)}" for x, size in changed)
            raise ValueError(f"the graph cannot take the dims {shown}: {error}") from None
        copies = dict(zip(self.graph._tensors(), graph._tensors()))
        return Ordered(graph, [copies[x] for x in self.inputs], [copies[y] for y in self.outputs])

    def backward(self, seeded: Sequence[bool], wanted: Sequence[bool]) -> tuple[Ordered, list[int]]:
        """The gradient, and the positions of its arguments among this graph's inputs, outputs and seeds."""
        graph = self.graph.backward(
            [*itertools.compress(self.outputs, seeded)], [*itertools.compress(self.inputs, wanted)]
        )
        offered = [*map(graph.saved.get, self.inputs + self.outputs), *map(graph.seeds.get, self.outputs)]
        read = {place: x for place, x in enumerate(offered) if x is not None}
        return Ordered(graph, [*read.values()], [*graph.gradients.values()]), [*read]
