"""Pooling and interpolation."""

from __future__ import annotations

import math

import numpy as np

from .estimate import Estimate
from .formats import Array
from .step import Definition, Results, Step


def _per_axis(step: Step, name: str) -> Array:
    axes = len(step.field("window"))
    return np.divide(step.field(name) or [0] * axes, step.field(f"{name}_denominators") or [1] * axes)


def _take(step: Step, x: Estimate, axis: int, places: Array) -> Estimate:
    """The elements at `places`, whose axes replace `axis`. Those outside are what the padding mode says."""
    inside = np.clip(places, 0, x.shape[axis] - 1)
    taken = x.moved(lambda values: values.take(inside, axis))
    if step.field("padding_mode") == "EDGE_VAL_PAD":
        return taken
    keep = (inside == places).reshape(places.shape + (1,) * (len(x.shape) - axis - 1))
    return taken.where(keep, -math.inf if step.field("padding_mode") == "NEG_INF_PAD" else 0.0)


def _starts(step: Step) -> list[Array]:
    """For each axis: where each window begins."""
    axes = zip(step.tensor("Y").dims[2:], _per_axis(step, "stride"), _per_axis(step, "pre_padding"))
    return [np.arange(count) * stride - before for count, stride, before in axes]


def _interpolate(step: Step) -> Estimate:
    """Each result is the input at the centre of its window. NEAREST takes the earlier of two equally near elements."""
    x = step["X"]
    for axis, (starts, width) in enumerate(zip(_starts(step), _per_axis(step, "window")), 2):
        centres = np.round(starts + (width - 1) / 2, 9)
        if step.field("resampling_mode") == "NEAREST":
            x = _take(step, x, axis, np.ceil(centres - 0.5).astype(np.int64))
            continue
        low, high = (_take(step, x, axis, side(centres).astype(np.int64)) for side in (np.floor, np.ceil))
        share = (centres % 1).reshape(-1, *[1] * (len(x.shape) - axis - 1))
        x = low * (1 - share) + (high * share).where(share > 0)
    return x


def _pool(step: Step) -> Results:
    x, mode, dims = step["X"], step.field("resampling_mode"), step.tensor("Y").dims
    places = [starts[:, None] + np.arange(width) for starts, width in zip(_starts(step), _per_axis(step, "window"))]
    if any(np.any(at % 1) for at in (*places, _per_axis(step, "window"))):
        raise NotImplementedError(f"{step.node}: {mode} is defined only for whole windows, strides and paddings")
    inside = np.ones((), bool)
    for axis, at in reversed(list(enumerate(places, 2))):
        inside = np.logical_and.outer((at >= 0) & (at < x.shape[axis]), inside)
        x = _take(step, x, axis, at.astype(np.int64))

    def by_window(values: Array) -> Array:
        order = [0, 1, *range(2, values.ndim, 2), *range(3, values.ndim, 2)]
        return values.transpose(order).reshape(*values.shape[:2], *dims[2:], -1)

    x, inside = x.moved(by_window), by_window(inside[None, None])
    if mode == "AVGPOOL_INCLUDE_PADDING":
        return {"Y": x.mean([-1])[..., 0]}
    if mode == "AVGPOOL_EXCLUDE_PADDING":
        step.leave_undefined("Y", ~inside.any(-1))
        return {"Y": x.where(inside).sum([-1])[..., 0] / inside.sum(-1)}
    top = x.max([-1])
    # Of several equal maxima, a kernel may name any.
    step.leave_undefined("Index", (x.value + x.bound >= top.value - top.bound).sum(-1) > 1)
    return {"Y": top[..., 0], "Index": step.constant(x.value.argmax(-1))}


def resample(step: Step) -> Results:
    return {"Y": _interpolate(step)} if step.field("resampling_mode") in ("NEAREST", "BILINEAR") else _pool(step)


DEFINITIONS: dict[str, Definition] = {"RESAMPLE": resample}
