"""Arithmetic in float64 that also follows how far the same steps stray in a kernel's own types.

Each rounding adds its variance, and each operation passes on those of its operands. So every element has its own
bound, which is large where terms cancel and zero where nothing rounds.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Callable

import numpy as np

from .formats import Array, Format

DEVIATIONS = 6.0  # A bound is this many standard deviations.
UNIFORM = 1 / math.sqrt(3)  # The deviation of an error that is spread evenly over [-1, 1].
Axes = Sequence[int]


def with_rank(dims: Sequence[int], rank: int) -> tuple[int, ...]:
    """With leading ones, as NumPy broadcasts."""
    return (1,) * (rank - len(dims)) + tuple(dims)


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """`unit` is the relative error of one step of arithmetic. With 0, no errors are followed."""

    value: Array
    variance: Array | None = None
    unit: float = 0.0
    origin: Array | None = None  # An earlier result, whose errors it inherited element for element.

    __array_ufunc__ = None  # Makes NumPy leave `array * estimate` to this class.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.value))

    @property
    def bound(self) -> Array:
        return np.zeros(self.shape) if self.variance is None else DEVIATIONS * np.sqrt(self.variance)

    def _with(self, value: Array, *variances: Array | None) -> Estimate:
        known = [x for x in variances if x is not None]
        if not known or not self.unit:
            return Estimate(value, None, self.unit)
        return Estimate(value, np.where(np.isfinite(value), sum(known[1:], known[0]), 0.0), self.unit)

    def _rounded(self, value: Array, *variances: Array | None) -> Estimate:
        return self._with(value, *variances, (UNIFORM * self.unit * value) ** 2 if self.unit else None)

    def _scaled_variance(self, factor: Array) -> Array | None:
        return None if self.variance is None else self.variance * factor**2

    def _lift(self, other: Any) -> Estimate:
        return other if isinstance(other, Estimate) else Estimate(np.asarray(other, np.float64), None, self.unit)

    def __neg__(self) -> Estimate:
        return Estimate(-self.value, self.variance, self.unit)

    def __abs__(self) -> Estimate:
        return Estimate(np.abs(self.value), self.variance, self.unit)

    def __add__(self, other: Any) -> Estimate:
        y = self._lift(other)
        return self._rounded(self.value + y.value, self.variance, y.variance)

    def __sub__(self, other: Any) -> Estimate:
        return self + -self._lift(other)

    def __mul__(self, other: Any) -> Estimate:
        y = self._lift(other)
        return self._rounded(self.value * y.value, self._scaled_variance(y.value), y._scaled_variance(self.value))

    def __truediv__(self, other: Any) -> Estimate:
        y = self._lift(other)
        inverse = 1 / y.value
        return self * y._rounded(inverse, y._scaled_variance(inverse**2))

    def exp(self) -> Estimate:
        value = np.exp(self.value)
        return self._with(value, self._scaled_variance(value)).noisy(2 * self.unit, value)

    def log(self) -> Estimate:
        return self._rounded(np.log(self.value), self._scaled_variance(1 / self.value)).noisy(2 * self.unit)

    def power(self, exponent: float) -> Estimate:
        return apply(lambda x: x**exponent, self).noisy(2 * self.unit, self.value**exponent)

    def noisy(self, deviation: float, scale: Array = 1.0) -> Estimate:
        """With one more error, whose standard deviation is deviation * scale."""
        return self._with(self.value, self.variance, (deviation * scale) ** 2) if self.unit else self

    def through(self, format: Format) -> Estimate:
        """The same value, where a kernel may round it to `format` at a scale of its own choice."""
        if not self.unit:
            return self
        size = np.abs(self.value)
        underflow = np.minimum(size, format.step(0.0) / 2)
        return self.noisy(UNIFORM, np.maximum(format.unit * size, underflow))

    def saturated(self, format: Format) -> Estimate:
        if format.is_boolean:
            return apply(format.saturated, self)
        return self._with(format.saturated(self.value), self.variance)

    def stored(self, format: Format) -> Estimate:
        """Rounded to `format`. A kernel may keep more digits, or meet a tie from the other side."""
        if not format.is_float:
            return apply(format.round, self)
        value = format.round(self.value)
        if not self.unit:
            return Estimate(value)
        inexact = (value != format.saturated(self.value)) | (self.variance is not None and self.variance > 0)
        if not np.any(inexact):
            return Estimate(value, None, self.unit)
        return self._with(value, self.variance, inexact * (UNIFORM * format.step(value) / 2) ** 2)

    def moved(self, move: Callable[[Array], Array]) -> Estimate:
        """`move` only rearranges, repeats or drops elements, or adds zeros."""
        variance, origin = (None if x is None else move(x) for x in (self.variance, self.origin))
        return Estimate(move(self.value), variance, self.unit, origin)

    def __getitem__(self, index: Any) -> Estimate:
        return self.moved(lambda x: x[index])

    def where(self, keep: Array, otherwise: float = 0.0) -> Estimate:
        variance = None if self.variance is None else np.where(keep, self.variance, 0.0)
        return Estimate(np.where(keep, self.value, otherwise), variance, self.unit)

    def with_rank(self, rank: int) -> Estimate:
        return self.moved(lambda x: x.reshape(with_rank(x.shape, rank)))

    def transposed(self) -> Estimate:
        return self.moved(lambda x: x.swapaxes(-1, -2))

    def _lean(self) -> Array:
        """The errors if all have the sign of their values, as those of truncation or of equal values do."""
        return np.copysign(np.sqrt(self.variance), self.value)  # type: ignore[arg-type, unused-ignore]

    def _repeats(self, axes: Axes) -> Array:
        """How many terms of a sum share each one's error. An expanded input gives runs of equal terms."""
        count: Array = 1
        x = self.value if self.origin is None else self.origin
        for axis in axes:
            if self.shape[axis] > 1:
                same = np.abs(x - np.roll(x, 1, axis)) <= 1e-13 * np.abs(x)
                count = count * np.where(same & (x != 0), same.sum(axis, keepdims=True), 1)
        return count

    def sum(self, axes: Axes) -> Estimate:
        def total(x: Array) -> Array:
            return x.sum(tuple(axes), keepdims=True)

        value, terms = total(self.value), math.prod(self.shape[axis] for axis in axes)
        if not self.unit or terms == 1:
            return self.moved(total)
        passed = None
        if self.variance is not None:
            passed = np.maximum(total(self.variance * self._repeats(axes)), total(self._lean()) ** 2)
        partial_sums = np.abs(value) + np.sqrt(total(self.value**2))
        return self._with(value, passed).noisy(UNIFORM * self.unit * math.sqrt(terms), partial_sums)

    def mean(self, axes: Axes) -> Estimate:
        return self.sum(axes) / math.prod(self.shape[axis] for axis in axes)

    def max(self, axes: Axes) -> Estimate:
        value = self.value.max(tuple(axes), keepdims=True, initial=-np.inf)
        if self.variance is None:
            return self._with(value)
        highest = (self.value + self.bound).max(tuple(axes), keepdims=True, initial=-np.inf)
        return self._with(value, ((highest - value) / DEVIATIONS) ** 2)

    def grouped(self, dims: Sequence[int]) -> tuple[Estimate, Axes]:
        """Splits each axis into `dims[axis]` runs. Gives the axes along the runs too."""
        split = [n for full, kept in zip(self.shape, dims) for n in (kept, full // max(kept, 1))]
        return self.moved(lambda x: x.reshape(split)), range(1, len(split), 2)

    def sum_to(self, dims: Sequence[int]) -> Estimate:
        runs, axes = self.grouped(with_rank(dims, len(self.shape)))
        return runs.sum(axes).moved(lambda x: x.reshape(dims))

    def repeat_to(self, dims: Sequence[int]) -> Estimate:
        """Repeats each entry of the leading axes until they have these sizes."""

        def repeat(x: Array) -> Array:
            for axis, size in enumerate(dims):
                x = x if x.shape[axis] == size else x.repeat(size // x.shape[axis], axis)
            return x

        return self.moved(repeat)


def apply(function: Callable[..., Array], *operands: Estimate) -> Estimate:
    """An element-wise function. It is tried at both ends of each operand's bound, so jumps count in full."""
    values = [x.value for x in operands]
    value, variances = function(*values), []
    for i, x in enumerate(operands):
        if x.variance is not None:
            ends = (function(*values[:i], x.value + reach, *values[i + 1 :]) for reach in (x.bound, -x.bound))
            changes = [np.abs(end - value) for end in ends]
            variances.append((np.fmax(np.fmax(changes[0], changes[1]), 0.0) / DEVIATIONS) ** 2)
    return operands[0]._with(value, *variances)


def join(parts: Sequence[Estimate], axis: int) -> Estimate:
    exact = all(x.variance is None for x in parts)
    variances = [np.zeros(x.shape) if x.variance is None else x.variance for x in parts]
    value = np.concatenate([x.value for x in parts], axis)
    return Estimate(value, None if exact else np.concatenate(variances, axis), parts[0].unit)


@dataclasses.dataclass(frozen=True)
class Accumulator:
    """It rounds by `unit`. Hopper's tensor cores first sum runs of `fp8_terms` products, and keep 14 bits of those."""

    unit: float
    fp8_terms: float = 0

    def deviation(self, terms: int) -> float:
        """Relative to the partial sums. Tensor cores truncate, so a part of it grows in step with the terms."""
        stages = ((self.unit, terms), (2.0**-14, min(terms, self.fp8_terms)))
        return sum(unit * (UNIFORM * math.sqrt(count) + count / 32) for unit, count in stages)


def contract(
    product: Callable[[Array, Array], Array], a: Estimate, b: Estimate, terms: int, accumulator: Accumulator
) -> Estimate:
    """A sum of `terms` products for each element, as in a matmul."""
    value = product(a.value, b.value)
    if not a.unit:
        return Estimate(value)
    a2, b2, passed = a.value**2, b.value**2, []
    if a.variance is not None:
        passed.append(np.maximum(product(a.variance, b2), product(a._lean(), b.value) ** 2))
    if b.variance is not None:
        passed.append(np.maximum(product(a2, b.variance), product(a.value, b._lean()) ** 2))
    return a._with(value, *passed).noisy(accumulator.deviation(terms), np.abs(value) + np.sqrt(product(a2, b2)))
