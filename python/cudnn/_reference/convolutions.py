"""Convolution and its two gradients, as one matrix product for each tap of the filter."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .estimate import contract
from .formats import Array
from .matrices import factors
from .step import Definition, Results, Step


class _Convolution:
    """Works on images [N,groups,channels,spatial...] and filters [groups,K,channels,taps...]."""

    def __init__(self, step: Step, image: str, filter: str, result: str) -> None:
        self.x, self.w, self.y = (step.tensor(port).dims for port in (image, filter, result))
        self.step, self.groups = step, self.x[1] // self.w[1] if self.w[1] else 1
        self.padding = [(0, 0)] * 3 + list(zip(step.field("pre_padding"), step.field("post_padding")))

    def _taps(self) -> Iterator[tuple[Any, Any]]:
        """Each tap's index in the filter, and that of the elements of the padded image that it meets."""
        flipped = self.step.field("convolution_mode") == "CONVOLUTION"
        for tap in np.ndindex(*self.w[2:]):
            axes = zip(tap, self.step.field("dilation"), self.step.field("stride"), self.y[2:])
            met = [slice(at * gap, at * gap + (count - 1) * stride + 1, stride) for at, gap, stride, count in axes]
            yield (..., *(-1 - at if flipped else at for at in tap)), (..., *met)

    def _split(self, x: Array, axis: int) -> Array:
        return x.reshape(*x.shape[:axis], self.groups, x.shape[axis] // self.groups, *x.shape[axis + 1 :])

    def _padded(self, x: Array) -> Array:
        return np.pad(self._split(x, 1), self.padding)

    @staticmethod
    def _flat(x: Array) -> Array:
        return x.reshape(*x.shape[:3], math.prod(x.shape[3:]))

    def forward(self, x: Array, w: Array) -> Array:
        x, w = self._padded(x), self._split(w, 0)
        return np.reshape(sum(w[tap] @ self._flat(x[met]) for tap, met in self._taps()), self.y)

    def to_image(self, dy: Array, w: Array) -> Array:
        dx, dy, w = self._padded(np.zeros(self.x)), self._flat(self._split(dy, 1)), self._split(w, 0)
        for tap, met in self._taps():
            dx[met] += (w[tap].swapaxes(1, 2) @ dy).reshape(dx[met].shape)
        inside = [slice(before, size - after) for (before, after), size in zip(self.padding, dx.shape)]
        return dx[tuple(inside)].reshape(self.x)

    def to_filter(self, dy: Array, x: Array) -> Array:
        dw, dy, x = self._split(np.zeros(self.w), 0), self._flat(self._split(dy, 1)), self._padded(x)
        for tap, met in self._taps():
            dw[tap] = (dy @ self._flat(x[met]).swapaxes(2, 3)).sum(0)
        return dw.reshape(self.w)


def conv_fprop(step: Step) -> Results:
    c, (x, w, accumulator) = _Convolution(step, "X", "W", "Y"), factors(step, "X", "W")
    return {"Y": contract(c.forward, x, w, math.prod(c.w[1:]), accumulator)}


def conv_dgrad(step: Step) -> Results:
    c, (dy, w, accumulator) = _Convolution(step, "DX", "W", "DY"), factors(step, "DY", "W")
    return {"DX": contract(c.to_image, dy, w, c.w[0] // c.groups * math.prod(c.w[2:]), accumulator)}


def conv_wgrad(step: Step) -> Results:
    c, (dy, x, accumulator) = _Convolution(step, "X", "DW", "DY"), factors(step, "DY", "X")
    return {"DW": contract(c.to_filter, dy, x, c.y[0] * math.prod(c.y[2:]), accumulator)}


DEFINITIONS: dict[str, Definition] = {"CONV_FPROP": conv_fprop, "CONV_DGRAD": conv_dgrad, "CONV_WGRAD": conv_wgrad}
