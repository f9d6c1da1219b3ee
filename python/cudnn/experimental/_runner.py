"""Runs a graph on torch tensors. The graph is described once for each set of layouts."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any, Callable, Optional

import torch

from .._compiled_module import data_type, tensor
from .._graph.pygraph import pygraph
from ..datatypes import _cudnn_to_torch_data_type

# Takes the graph, a tensor or None for each operand, and the constants. Gives the results.
Describe = Callable[..., Sequence[Optional[tensor]]]


def new_graph(io: torch.dtype, device: torch.device) -> pygraph:
    if device.type != "cuda":
        raise ValueError(f"the tensors are on {device}; they must be on a GPU")
    return pygraph("cudnn.experimental.ops", io, data_type.FLOAT, data_type.FLOAT)


def launch(graph: pygraph, buffers: list[torch.Tensor]) -> None:
    """A tensor's uid is its position in `buffers`."""
    with torch.cuda.device(buffers[0].device):
        graph._finish_build()
        workspace = buffers[0].new_empty(graph.get_workspace_size(), dtype=torch.uint8)
        graph.execute(dict(enumerate(buffers)), workspace)


@functools.lru_cache(256)
def _described(describe: Describe, device: torch.device, layouts: tuple[Any, ...], *constants: Hashable) -> Any:
    graph = new_graph(layouts[0][2], device)
    operands = [x and graph.tensor(*x) for x in layouts]
    results = [x and x.set_output(True) for x in describe(graph, *operands, *constants)]
    for uid, x in enumerate(filter(None, (*operands, *results))):
        x.set_uid(uid)
    graph.validate()
    return graph, [x and (x.dim, x.stride, _cudnn_to_torch_data_type(x.data_type)) for x in results]


def run(describe: Describe, operands: Sequence[torch.Tensor | None], *constants: Hashable) -> list[Any]:
    """New tensors with the results. The first operand gives the graph its type and its GPU."""
    given = [x if x.data_ptr() % 16 == 0 else x.clone() for x in operands if x is not None]
    aligned = iter(given)
    layouts = tuple(x if x is None else (x.shape, next(aligned).stride(), x.dtype) for x in operands)
    graph, shapes = _described(describe, given[0].device, layouts, *constants)
    results = [x and given[0].new_empty_strided(x[0], x[1], dtype=x[2]) for x in shapes]
    launch(graph, [x.detach() for x in (*given, *results) if x is not None])
    return results
