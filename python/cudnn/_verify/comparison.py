"""Holds one output against the reference."""

from __future__ import annotations

import numpy as np

from .._reference.formats import FLOAT, Array
from .._reference.step import Evaluation
from .._reference.structure import Tensor
from .verification import OutputCheck

_SLACK = 1 + 1e-9  # For the roundings of float64 itself, where an error is exactly at its bound.


class Expectation:
    """An element may be off by the bound of its computation, and then be rounded to the output's type."""

    def __init__(self, evaluation: Evaluation, tensor: Tensor) -> None:
        estimate, format = evaluation.unrounded[tensor], tensor.format
        self.tensor, self.expected, self.rounded = tensor, estimate.value, evaluation.values[tensor].value
        bound, size = estimate.bound, np.abs(estimate.value)
        inexact = (bound > 0) | (self.rounded != self.expected)
        # Kernels flush what is below the normal numbers of FLOAT to zero.
        flushed = 2.0**FLOAT.least_exponent * (format.is_float and format.bits < 64)
        allowed = _SLACK * bound + inexact * np.maximum(format.step(size + bound) / 2, flushed)
        self.allowed = np.where(np.isfinite(self.expected), allowed, 0.0)
        self.defined = np.broadcast_to(~evaluation.undefined.get(tensor, np.False_), tensor.dims)
        self.unbounded = self.defined & ~np.isfinite(self.allowed)

    def is_blind(self, present: Array) -> bool:
        """Whether there are elements to check, and an output that was never written would pass."""
        due = self.defined & present
        return bool(due.any() and not (due & ~self.unbounded & ~np.isnan(self.expected)).any())

    def check(self, found: Array, present: Array, plan: str, plan_index: int | None) -> OutputCheck:
        counts = self.defined & present & ~self.unbounded
        if not counts.any():
            return OutputCheck(plan, plan_index, self.tensor.handle, 0, 0, None, np.nan, np.nan, np.nan)
        error = np.abs(found - self.expected)
        # An overflow is right where the allowed error reaches beyond the type's range.
        beyond = self.expected * np.sign(found) + self.allowed > self.tensor.format.highest
        same = (found == self.expected) | (np.isnan(found) & np.isnan(self.expected)) | (np.isinf(found) & beyond)
        excess = np.where(same, 0.0, np.nan_to_num(error / self.allowed, nan=np.inf, posinf=np.inf))
        excess = np.where(counts, excess, -1.0)
        index = tuple(int(i) for i in np.unravel_index(excess.argmax(), excess.shape))
        worst = (x[index].item() for x in (found, self.expected, self.allowed))
        return OutputCheck(
            plan, plan_index, self.tensor.handle, int(counts.sum()), int((excess > 1).sum()), index, *worst
        )
