"""The operations that rearrange elements, and RoPE, which turns them in pairs."""

from __future__ import annotations

import math

import numpy as np

from .estimate import apply, join
from .formats import FLOAT
from .layout import strided
from .step import Definition, Results, Step


def reshape(step: Step) -> Results:
    x, y = step.tensor("X"), step.tensor("Y")
    if step.field("reshape_mode") == "LOGICAL":
        return {"Y": step.exactly("X").moved(lambda values: values.reshape(y.dims))}
    written, read = strided(x.dims, x.strides).ravel(), strided(y.dims, y.strides)
    order = np.argsort(written)
    sources = order[np.searchsorted(written, read, sorter=order).clip(0, written.size - 1)]
    if not np.array_equal(written[sources], read):
        raise ValueError(f"{step.node}: the strides of {y} reach memory that holds no element of {x}")
    return {"Y": step.exactly("X").moved(lambda values: values.ravel()[sources])}


def transpose(step: Step) -> Results:
    return {"Y": step.exactly("X").moved(lambda values: values.transpose(step.field("permutation")))}


def slice_(step: Step) -> Results:
    steps = [*step.field("steps"), *[1] * len(step.tensor("X").dims)]
    return {"Y": step.exactly("X")[tuple(map(slice, step.field("starts"), step.field("limits"), steps))]}


def concatenate(step: Step) -> Results:
    return {"Y": join([step.exactly(port) for port in step.node.inputs], step.field("axis"))}


def rope(step: Step) -> Results:
    step.work_in(step.compute if step.compute.name == "DOUBLE" else FLOAT)
    backward = "DY" in step
    x = step["DY" if backward else "INPUT"]
    half = (step.field("rope_dim") or x.shape[3]) // 2
    first = x.shape[3] - 2 * half
    angles = step["FREQS"][: x.shape[2], 0, 0, :half] * (-1 if backward else 1)
    cos, sin = (apply(function, angles).noisy(math.pi * step.unit) for function in (np.cos, np.sin))
    low, high = x[..., first : first + half], x[..., first + half :]
    y = join([x[..., :first], low * cos - high * sin, high * cos + low * sin], 3) * step.number("output_scale", 1)
    return {"DX" if backward else "OUTPUT": y}


DEFINITIONS: dict[str, Definition] = {
    "RESHAPE": reshape,
    "TRANSPOSE": transpose,
    "SLICE": slice_,
    "CONCATENATE": concatenate,
    "ROPE": rope,
    "ROPE_BACKWARD": rope,
}
