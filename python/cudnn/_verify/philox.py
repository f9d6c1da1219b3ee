"""Gets attention's dropout mask from the GPU, since the CPU cannot draw it."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from .._compiled_module import data_type
from .._graph.pygraph import pygraph
from .._reference.attention import score_dims
from .._reference.estimate import DEVIATIONS
from .._reference.formats import Array
from .._reference.structure import Node, Structure, Tensor
from .launch import Launcher


def dumped_mask(node: Node, values: Mapping[Tensor, Array], handle: int | None, launcher_type: type[Launcher]) -> Array:
    """The mask that a plain forward pass of the same sizes, seed and offset dumps."""
    dims, wide = score_dims(node), data_type.FLOAT
    graph = pygraph("dropout mask", data_type.HALF, wide, wide, handle)
    q, k, v = (graph.tensor([*dims[:2], length, 64]) for length in (dims[2], dims[3], dims[3]))
    seed, offset = (graph.tensor([1, 1, 1, 1], data_type=data_type.INT64) for _ in range(2))
    dump = graph.tensor(dims, data_type=wide)
    dropout = (node.fields["dropout_probability"], seed, offset)
    graph.sdpa(q, k, v, generate_stats=False, dropout=dropout, rng_dump=dump)[0].set_output(True)
    graph._finish_build()

    structure = Structure(graph)
    inputs = {x: np.zeros(x.dims) for x in structure.inputs}
    for port, x in (("Seed", seed), ("Offset", offset)):
        source = node.inputs[port]
        if source not in values and source.held is None:
            raise NotImplementedError(f"{node}: {port}, {source}, is computed in the graph; pass random_mask")
        inputs[structure.tensors[x]] = np.reshape(values.get(source, source.held), [1, 1, 1, 1])
    return launcher_type(structure, inputs, handle).run(None).outputs[structure.tensors[dump]]


def mask_faults(node: Node, mask: Array) -> list[str]:
    """All that is known of a right mask: it has ones and zeros, and about as many zeros as were asked for."""
    chance, dropped = node.fields["dropout_probability"], float(np.mean(mask == 0))
    if not np.isin(mask, (0, 1)).all():
        return [f"the dropout mask of {node} holds more than ones and zeros"]
    # Kernels compare 8 or 16 random bits with the probability.
    if abs(dropped - chance) > DEVIATIONS * math.sqrt(chance * (1 - chance) / mask.size) + 2**-8:
        return [f"the dropout mask of {node} drops {dropped:.4f} of the scores, not {chance:.4f}"]
    return []
