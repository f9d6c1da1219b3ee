"""Runs a graph's nodes in order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable

import numpy as np

from . import (
    attention,
    block_scales,
    convolutions,
    custom_reductions,
    matrices,
    norms,
    pointwise,
    reductions,
    resampling,
    views,
)
from .estimate import Estimate
from .formats import Array
from .step import Definition, Evaluation, Step
from .structure import Node, Structure, Tensor

_FAMILIES = (
    attention,
    block_scales,
    convolutions,
    custom_reductions,
    matrices,
    norms,
    pointwise,
    reductions,
    resampling,
    views,
)
DEFINITIONS: dict[str, Definition] = {tag: x for family in _FAMILIES for tag, x in family.DEFINITIONS.items()}


def evaluate(
    structure: Structure,
    inputs: Mapping[Tensor, Array],
    masks: Mapping[Node, Array],
    follow_errors: bool = False,
    before: Callable[[Step], bool] | None = None,
) -> Evaluation:
    """`inputs` have their tensors' dims. `before` sees each node first, and ends the evaluation by returning False."""
    held = {x: x.format.round(np.full(x.dims, x.held)) for x in structure.tensors.values() if x.held is not None}
    values = {x: Estimate(value) for x, value in {**held, **inputs}.items()}
    evaluation = Evaluation(structure, DEFINITIONS, masks, follow_errors, values)
    if all(0 in x.dims for x in structure.outputs):
        for x in structure.outputs:
            evaluation.write(x, Estimate(np.zeros(x.dims)))
        return evaluation
    for node in structure.nodes:
        if before and not before(Step(node, evaluation)):
            break
        evaluation.run(node)
    return evaluation
