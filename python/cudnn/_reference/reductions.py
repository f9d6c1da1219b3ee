"""Reductions, whole and by groups of rows."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Callable

import numpy as np

from .estimate import Axes, Estimate, join
from .step import Definition, Results, Step


def _product(x: Estimate, axes: Axes) -> Estimate:
    value = x.value.prod(tuple(axes), keepdims=True)
    roundings = math.sqrt(math.prod(x.shape[axis] for axis in axes))
    y = Estimate(value, None, x.unit).noisy(x.unit * roundings, value)
    if x.variance is None:
        return y
    # Each factor's error is multiplied by all the others.
    zero = x.value == 0
    filled, zeros = np.where(zero, 1, x.value), zero.sum(tuple(axes), keepdims=True)
    others = filled.prod(tuple(axes), keepdims=True) / filled * (zeros == zero)
    return y.noisy(1, np.sqrt((x.variance * others**2).sum(tuple(axes), keepdims=True)))


_MODES: dict[str, Callable[[Estimate, Axes], Estimate]] = {
    "ADD": Estimate.sum,
    "AVG": Estimate.mean,
    "MAX": Estimate.max,
    "MIN": lambda x, axes: -(-x).max(axes),
    "AMAX": lambda x, axes: abs(x).max(axes) if x.value.size else x.sum(axes),
    "NORM1": lambda x, axes: abs(x).sum(axes),
    "NORM2": lambda x, axes: x.power(2).sum(axes).power(0.5),
    "MUL": _product,
    "MUL_NO_ZEROS": lambda x, axes: _product(x.where(x.value != 0, 1), axes),
}


def _reduce(step: Step, x: Estimate, dims: Sequence[int]) -> Estimate:
    return _MODES[step.field("mode")](*x.grouped(dims)).moved(lambda y: y.reshape(dims))


def _with_origin(step: Step) -> Estimate:
    """X, with the product from which pointwise operations made it."""
    x, sources = step["X"], {step.tensor("X")}
    for node in reversed(step.evaluation.structure.nodes):
        for result in sources.intersection(node.outputs.values()):
            if node.tag.startswith(("MATMUL", "CONV")) and result.dims == x.shape:
                return dataclasses.replace(x, origin=step.evaluation.values[result].value)
            sources.update(node.inputs.values() if node.tag == "POINTWISE" else ())
    return x


def reduction(step: Step) -> Results:
    x, dims = _with_origin(step), step.tensor("Y").dims
    if "GROUP_OFFSET" not in step:
        return {"Y": _reduce(step, x, dims)}
    runs = step.runs("GROUP_OFFSET", x.shape[1]) if len(dims) > 1 else []
    if x.shape[0] != 1 or dims[:2] != (len(runs), 1):
        raise ValueError(
            f"{step.node}: with groups, X must be [1,rows,...] and Y [groups,1,...], "
            f"not {step.tensor('X')} and {step.tensor('Y')} with {step.tensor('GROUP_OFFSET')}"
        )
    empty = np.array([run.start == run.stop for run in runs]).reshape(-1, *[1] * (len(dims) - 1))
    step.leave_undefined("Y", empty & (step.field("mode") in ("AVG", "MAX", "MIN", "AMAX")))
    return {"Y": join([_reduce(step, x[:, run], (1, *dims[1:])) for run in runs], 0)}


DEFINITIONS: dict[str, Definition] = {"REDUCTION": reduction}
