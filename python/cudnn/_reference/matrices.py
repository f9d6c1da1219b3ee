"""Matrix products: plain, scaled, and by experts."""

from __future__ import annotations

import math

import numpy as np

from .estimate import Accumulator, Estimate, contract, join
from .formats import FLOAT, TF32, Array
from .step import Definition, Results, Step

_FP8_RUN = 128  # The FP8 products that are summed before FLOAT takes over. FAST_FLOAT_FOR_FP8 sets no limit.


def factors(step: Step, left: str, right: str) -> tuple[Estimate, Estimate, Accumulator]:
    """The operands as tensor cores read them, which is in one type, and what sums their products."""
    tensors, io = [step.tensor(port) for port in (left, right)], step.evaluation.structure.io
    formats = [x.format for x in tensors if x.format.is_float]
    if io and io.bits == 16 and all(x.handle.is_virtual for x in tensors):
        formats.append(io)
    if not formats:
        return step[left], step[right], Accumulator(step.unit * step.compute.is_float)
    common = min(formats, key=lambda x: x.bits)
    common = TF32 if common == FLOAT else common
    a, b = (
        step[port].through(common) if x.format.bits > common.bits or common == TF32 else step[port]
        for port, x in zip((left, right), tensors)
    )
    run = math.inf if step.compute.name == "FAST_FLOAT_FOR_FP8" else _FP8_RUN
    return a, b, Accumulator(step.unit, run if common.bits <= 8 else 0)


def product(a: Estimate, b: Estimate, accumulator: Accumulator) -> Estimate:
    """Batch dims may differ by a whole factor: each entry of the smaller then serves a run of the larger."""
    a, b = a.with_rank(len(b.shape)), b.with_rank(len(a.shape))
    batch = [max(pair) for pair in zip(a.shape[:-2], b.shape[:-2])]
    return contract(np.matmul, a.repeat_to(batch), b.repeat_to(batch), a.shape[-1], accumulator)


def matmul(step: Step) -> Results:
    a, b, accumulator = factors(step, "A", "B")
    rank = len(step.tensor("C").dims)

    def inside(port: str, size: int) -> Array:
        """Which positions of an axis count, along the last axis."""
        if port not in step:
            return np.ones((1, size), bool)
        sizes = step.require_within(port, step.integers(port), size, "size")
        return np.arange(size) < sizes.reshape(sizes.shape + (1,) * (rank - sizes.ndim))

    if "K_override" in step:
        inner = inside("K_override", a.shape[-1])
        a, b = a.where(inner), b.where(inner.swapaxes(-1, -2))
    keep = inside("M_override", a.shape[-2]).swapaxes(-1, -2) & inside("N_override", b.shape[-1])
    return {"C": product(a, b, accumulator).where(keep, step.number("padding", 0))}


def matmul_fp8(step: Step) -> Results:
    real = product(*factors(step, "A", "B")) * step["Descale_A"] * step["Descale_B"]
    return {"C": real * step.get("Scale_C", 1), "Amax_C": abs(real).max(range(len(real.shape)))}


def moe_grouped_matmul(step: Step) -> Results:
    tokens, weights, accumulator = factors(step, "Token", "Weight")
    mode, count = step.field("mode"), step.tensor("Output").dims[1]
    if mode == "GATHER":
        index = step.require_within("TokenIndex", step.integers("TokenIndex").ravel(), tokens.shape[1] - 1, "token")
        tokens = tokens[:, index]
    runs = step.runs("FirstTokenOffset", count)
    # With a batch, the groups go through the experts once for each of its entries.
    parts = [product(tokens[0, run], weights[i % weights.shape[0]], accumulator) for i, run in enumerate(runs)]
    rows = join([step.constant(np.zeros((runs[0].start, weights.shape[2]))), *parts], 0)
    unused = np.arange(count) < runs[0].start
    if mode == "SCATTER":
        top_k = step.field("top_k")
        token = step.require_within("TokenIndex", step.integers("TokenIndex").ravel(), (count - 1) // top_k, "token")
        places = token * top_k + step.require_within("TokenKs", step.integers("TokenKs").ravel(), top_k - 1, "choice")
        if not np.array_equal(np.sort(places), np.arange(count)):
            raise ValueError(f"{step.node}: TokenIndex * top_k + TokenKs must name each of the {count} rows once")
        rows, unused = rows[np.argsort(places)], unused[np.argsort(places)]
    step.leave_undefined("Output", unused[:, None])
    return {"Output": rows}


def moe_grouped_matmul_bwd(step: Step) -> Results:
    tokens, gradient, accumulator = factors(step, "Token", "DOutput")
    runs = step.runs("FirstTokenOffset", tokens.shape[1])
    return {"DWeight": join([product(tokens[:, run].transposed(), gradient[:, run], accumulator) for run in runs], 0)}


DEFINITIONS: dict[str, Definition] = {
    "MATMUL": matmul,
    "MATMUL_FP8": matmul_fp8,
    "MOE_GROUPED_MATMUL": moe_grouped_matmul,
    "MOE_GROUPED_MATMUL_BWD": moe_grouped_matmul_bwd,
}
