"""Small floats with one scale for each block."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .estimate import Estimate, apply
from .formats import Array
from .step import Definition, Results, Step


def dequantized(step: Step, port: str, scales: str, block: Sequence[int]) -> Estimate:
    """`block` has a size for each axis. The scales may be padded."""
    x = step[port]
    places = [np.arange(size) // width for size, width in zip(x.shape, block)]
    if any(at[-1] >= count for at, count in zip(places, step[scales].shape)):
        raise ValueError(
            f"{step.node}: {step.tensor(scales)} has too few scales for blocks {list(block)} of {step.tensor(port)}"
        )
    return apply(np.multiply, x, step[scales][np.ix_(*places)])


def block_scale_dequantize(step: Step) -> Results:
    if step.field("is_negative_scale"):
        raise NotImplementedError(f"{step.node}: cuDNN does not document what is_negative_scale computes")
    x, counts, sizes = step.tensor("X"), step.tensor("scale").dims, step.field("block_size")
    block = [1] * (len(x.dims) - len(sizes)) + sizes
    long = [size for size in sizes if size > 1]
    if len(long) == 1:
        # Programs give one size for operands of either orientation, so the scales' dims say where the blocks lie.
        short = [axis for axis, size in enumerate(x.dims) if counts[axis] < size]
        axis = short[0] if len(short) == 1 else min(range(len(x.dims)), key=lambda i: (x.dims[i] == 1, x.strides[i]))
        block = [long[0] if i == axis else 1 for i in range(len(x.dims))]
    return {"Y": dequantized(step, "X", "scale", block)}


def block_scale_quantize(step: Step) -> Results:
    """Each scale is the least number of its type that brings the block into the range of Y."""
    x, size, scales = step["X"], step.field("block_size"), step.tensor("scale")
    axis = step.field("axis", len(x.shape) - 1)
    blocks = [-(-n // size) if i == axis else n for i, n in enumerate(x.shape)]
    if len(scales.dims) != len(blocks) or any(have < need for have, need in zip(scales.dims, blocks)):
        raise ValueError(f"{step.node}: {scales} must have at least the dims {blocks}")

    def round_up(wanted: Array) -> Array:
        if not scales.format.is_float or scales.format.bits > 8:
            return np.where(wanted > 0, wanted, 1.0)
        gap = scales.format.step(wanted)
        return scales.format.saturated(np.maximum(np.ceil(wanted / gap), 1) * gap)

    tail = [(0, -n % size if i == axis else 0) for i, n in enumerate(x.shape)]
    runs, axes = abs(x).moved(lambda values: np.pad(values, tail)).grouped(blocks)
    largest = runs.max(axes).moved(lambda values: values.reshape(blocks))
    scale = apply(lambda top: round_up(top / step.tensor("Y").format.highest), largest)
    spare = [(0, have - need) for have, need in zip(scales.dims, blocks)]
    step.leave_undefined("scale", np.pad(np.zeros(blocks, bool), spare, constant_values=True))
    spread = scale.moved(lambda values: values.take(np.arange(x.shape[axis]) // size, axis))
    y = apply(np.divide, x, spread)
    return {"Y": y.noisy(step.unit, y.value), "scale": scale.moved(lambda values: np.pad(values, spare))}


DEFINITIONS: dict[str, Definition] = {
    "BLOCK_SCALE_DEQUANTIZE": block_scale_dequantize,
    "BLOCK_SCALE_QUANTIZE": block_scale_quantize,
}
