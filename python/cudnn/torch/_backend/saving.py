"""Decides what the forward pass saves, and what the backward pass computes again."""

from __future__ import annotations

from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

aten = torch.ops.aten
_MOVES = aten.gather.default, aten.index_select.default, aten.abs.default


def _source(node: Node) -> Node:
    """The node whose values it has, apart from their places and signs."""
    while getattr(node.target, "is_view", False) or node.target in _MOVES:
        node = node.all_input_nodes[0]
    return node


def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's choice, except that the operand of a maximum is saved.

    The gradient looks for the elements that equal the result. Another kernel may round them otherwise, and find none.
    """
    for comparison in joint.graph.find_nodes(op="call_function", target=aten.eq.Tensor):
        sides = {*map(_source, comparison.all_input_nodes)}
        for operand in {_source(x) for side in sides for x in side.all_input_nodes} & sides:
            operand.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)  # A checkpoint computes both again.
    return min_cut_rematerialization_partition(joint, *args, **kwargs)
