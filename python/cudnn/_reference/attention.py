"""Attention and its gradients, in 16 bits, FP8 and MXFP8."""

from __future__ import annotations

import math

import numpy as np

from .block_scales import dequantized
from .estimate import DEVIATIONS, Accumulator, Estimate
from .formats import FLOAT, FORMATS, Array
from .layout import ragged_ports
from .matrices import product
from .step import Definition, Results, Step
from .structure import Node

_ALL = range(4)
_MX_BLOCK, _MASK_TILE = 32, 128
_BFLOAT16 = FORMATS["BFLOAT16"]


def score_dims(node: Node) -> tuple[int, int, int, int]:
    inputs = node.inputs
    batch, heads, queries, _ = inputs["Q"].dims
    dense = [inputs[x].dims[2] for x in "KV" if f"Page_table_{x}" not in inputs]
    wide = [x.dims[3] for x in (inputs.get("Bias"), node.outputs.get("RNG_DUMP")) if x and x.dims[3] > 1]
    paged = [inputs[f"Page_table_{x}"].dims[2] * inputs[x].dims[2] for x in "KV" if f"Page_table_{x}" in inputs]
    return (
        batch,
        heads,
        queries,
        (paged and node.fields.get("max_seq_len_kv")) or [*dense, *wide, min(paged, default=0)][0],
    )


def draws_mask(node: Node) -> bool:
    return bool(node.fields.get("dropout_probability"))


def _alibi_slopes(heads: int) -> Array:
    """A geometric series for a power of two of heads. Further heads take every other slope of the next series."""
    power = 1 << heads.bit_length() - 1
    return np.exp2(-8 / power * np.concatenate([np.arange(1, power + 1), np.arange(heads - power) + 0.5]))


class Attention:
    """What both passes share. Operands are the real numbers that they stand for, and zero beyond their lengths."""

    def __init__(self, step: Step) -> None:
        step.work_in(FLOAT)
        self.step, self.dims, self.format = step, score_dims(step.node), step.tensor("Q").format
        self.mx = "MXFP8" in step.node.tag
        self.accumulator = Accumulator(FLOAT.unit, math.inf if self.format.bits == 8 else 0)
        self.row, self.column = np.indices(self.dims[2:], sparse=True)
        self.queries, self.keys = self._lengths("Q", self.dims[2]), self._lengths("KV", self.dims[3])
        self.real_rows, self.real_keys = self.row < self.queries, self.keys > self.column.T
        self.scale = step.scalar("Attn_scale", step.number("attn_scale", 1))
        self.visible = self._visible()

    def _lengths(self, side: str, full: int) -> Array:
        step, batch, port = self.step, self.dims[0], f"SEQ_LEN_{side}"
        if f"CU_{port}" in step:
            port = f"CU_{port}"
            lengths = np.diff(step.integers(port).ravel())
        else:
            lengths = step.integers(port).ravel() if port in step else np.full(batch, full)
        lengths = step.require_within(port, lengths[:batch], full, "length")
        total = step.field(f"max_total_seq_len_{side.lower()}")
        if total and ragged_ports(step.node, side):
            step.require_within(port, lengths.sum(keepdims=True), total, "total length")
        return lengths.reshape(-1, 1, 1, 1)

    def _visible(self) -> Array:
        step, column = self.step, self.column
        visible = self.real_rows & (column < self.keys)
        diagonal = self.row + (self.keys - self.queries) * (step.field("diagonal_alignment") == "BOTTOM_RIGHT")
        if step.field("right_bound") is not None:
            visible = visible & (column - diagonal <= step.field("right_bound"))
        if step.field("left_bound") is not None:
            visible = visible & (diagonal - column < step.field("left_bound"))
        if "Block_mask" in step:
            tiles = np.unpackbits(step.integers("Block_mask").astype(np.uint8), axis=3, bitorder="little")
            visible = visible & (tiles[:, :, self.row // _MASK_TILE, column // _MASK_TILE] == 1)
        return visible

    def _from_pages(self, port: str) -> Estimate:
        step, table = self.step, f"Page_table_{port}"
        blocks, _, size, _ = step.tensor(port).dims
        position, pages = np.arange(self.dims[3]), step.integers(table)[:, 0, :, 0]
        step.require_within(table, -(-self.keys // size), pages.shape[1], "page count")
        pages = np.where(self.real_keys[:, 0, :, 0], pages.take(position // size, 1, mode="clip"), 0)
        step.require_within(table, pages, blocks - 1, "page")
        return step[port].moved(lambda x: x[pages, :, position % size].swapaxes(1, 2))

    def operand(self, port: str, scaled_along_sequence: bool = False) -> Estimate:
        step, scales = self.step, f"Descale_{port}"
        if self.mx and scales in step:
            x = dequantized(step, port, scales, (1, 1, _MX_BLOCK, 1) if scaled_along_sequence else (1, 1, 1, _MX_BLOCK))
        else:
            x = self._from_pages(port) if f"Page_table_{port}" in step else step[port]
            x = self.widened(x * step.scalar(scales)) if scales in step else x
        return x.where(self.real_keys if port[0] in "KV" else self.real_rows)

    def widened(self, x: Estimate) -> Estimate:
        """Where a cure runs FP8's backward pass in BFLOAT16, it rounds the true operands and dS to that type."""
        return x.through(_BFLOAT16) if "dO" in self.step and self.step.evaluation.structure.is_widened else x

    def product(self, a: Estimate, b: Estimate) -> Estimate:
        return product(a, b, self.accumulator)

    def scores(self) -> Estimate:
        step = self.step
        s = step.callback("score_mod", self.product(self.operand("Q"), self.operand("K").transposed()) * self.scale)
        if "Bias" in step:
            s = s + step["Bias"]
        if step.field("alibi_mask"):
            s = s + step.constant(_alibi_slopes(self.dims[1])[:, None, None]) * (self.column - self.row)
        return s.where(self.visible, -math.inf)

    def dropped(self, x: Estimate) -> Estimate:
        step = self.step
        if "Dropout_mask" in step:
            return x * step["Dropout_mask"] * step.scalar("Dropout_scale")
        if not draws_mask(step.node):
            return x
        return x.where(self.mask() != 0) / (1 - step.number("dropout_probability", 0))

    def mask(self) -> Array:
        return np.where(self.visible, self.step.random_mask(), 0.0)

    def narrowed(self, x: Estimate, name: str, like: str = "Q") -> Estimate:
        """A matrix of the scores' dims on its way into a product, which takes it in the operands' type."""
        step, format = self.step, self.step.tensor(like).format
        if f"Scale_{name}" not in step:
            return x.through(format)
        return (x * step.scalar(f"Scale_{name}")).saturated(format).through(format) * step.scalar(f"Descale_{name}")

    def results(self, port: str, x: Estimate, real: Array) -> dict[str, Estimate]:
        self.step.leave_undefined(port, ~real)
        scaled = x * self.step.scalar(f"Scale_{port}") if f"Scale_{port}" in self.step else x
        # With block scales, the largest value is read from the stored result.
        largest = abs(x.through(self.step.tensor(port).format) if self.mx else x).max(_ALL)
        return {port: scaled, f"Amax_{port}": largest}

    def dump(self) -> dict[str, Estimate]:
        if "RNG_DUMP" not in self.step.node.outputs:
            return {}
        self.step.leave_undefined("RNG_DUMP", ~self.visible)
        return {"RNG_DUMP": self.step.constant(self.mask())}

    def softmax(self) -> tuple[Estimate, dict[str, Estimate]]:
        """The probabilities before dropout, and the statistics of each row."""
        s, sink = self.scores(), self.step.get("SINK_TOKEN", -math.inf)
        top = s.max([3])
        top = Estimate(np.maximum(top.value, sink.value), top.variance, top.unit)
        blind = np.isneginf(top.value)
        shift = np.where(blind, 0, top.value)  # Any shift gives the same softmax, so its own error does not count.
        weights = (s - shift).exp()
        total = weights.sum([3]) + (sink - shift).exp()
        for port in ("Stats", "Max", "Sum_exp"):
            self.step.leave_undefined(port, blind | ~self.real_rows)
        rows = {
            "Stats": total.log() + shift,
            "Max": top,
            "Sum_exp": total.noisy(1 / DEVIATIONS, top.bound * total.value),
        }
        return weights / total.where(~blind, 1), rows


def forward(step: Step) -> Results:
    a = Attention(step)
    whole, rows = a.softmax()
    p = a.dropped(whole)
    if step.field("stats_use_log2"):
        rows["Stats"] = rows["Stats"] / math.log(2)
    o = a.product(a.narrowed(p, "S"), a.operand("V", True))
    # Amax_S may count the probabilities that dropout removes.
    largest, keep_rate = p.max(_ALL), 1 - step.number("dropout_probability", 0)
    most = (whole * step.scalar("Dropout_scale", 1 / keep_rate)).max(_ALL)
    largest = largest.noisy(
        1 / DEVIATIONS, np.where(most.value > largest.value, most.value + most.bound - largest.value, 0)
    )
    return {**rows, **a.results("O", o, a.real_rows), "Amax_S": largest, **a.dump()}


def _log_weights(s: Estimate, stats: Estimate) -> Estimate:
    """Huge Stats that only rounding parts from the row's own log-sum-exp stand for that."""
    size = np.abs(stats.value)
    if not (size > 2**16).any():
        return s - stats
    top = s.value.max(3, keepdims=True)
    rest = np.log(np.exp(s.value - top).sum(3, keepdims=True))
    near = size * np.where(size > 2.0**126, 2**-18, 2**-21)
    is_own = (size > 2**16) & np.isfinite(size) & (np.abs(top - stats.value + rest) <= near)
    return s - stats.where(~is_own) - np.where(is_own, top, 0) - np.where(is_own, rest, 0)


def backward(step: Step) -> Results:
    """The probabilities follow from the given Stats, and each row's mean gradient from the given O."""
    a = Attention(step)
    s, stats, d_out = a.scores(), step["Stats"].where(a.real_rows), a.operand("dO")
    seen = ~np.isneginf(s.value)
    p = _log_weights(s, stats).exp().where(seen)
    mean = ((a.operand("dO_f16") if a.mx else d_out) * a.operand("O")).sum([3])
    ds = p * (a.dropped(a.product(d_out, a.operand("V").transposed())) - mean)
    results = a.dump()
    if "dBias" in step.node.outputs:
        dbias = step.tensor("dBias")
        # Kernels round the gradient with the scale in it, which in HALF can underflow, and divide by the scale then.
        size = np.where(a.scale.value == 0, 1, np.abs(a.scale.value))
        results["dBias"] = ((ds * size).through(a.format) / size).sum_to(dbias.dims)
    if "DSINK_TOKEN" in step.node.outputs:
        results["DSINK_TOKEN"] = -((step["SINK_TOKEN"] - stats).exp() * mean).sum([0, 2])
    ds = step.callback("score_mod_bprop", ds).where(seen) * a.scale
    results["Amax_dP"] = abs(a.widened(a.widened(ds))).max(_ALL)  # With the scale in it, and then without
    ds, p = a.narrowed(ds, "dP", "dO"), a.narrowed(a.dropped(p), "S")

    def times(weights: Estimate, port: str) -> Estimate:
        return a.product(weights, a.operand(f"{port}_T", True) if a.mx else a.operand(port))

    results.update(a.results("dQ", times(ds, "K"), a.real_rows))
    for port, heads in (("dK", times(ds.transposed(), "Q")), ("dV", times(p.transposed(), "dO"))):
        target = step.tensor(port)
        # In 16 bits, each head's share is stored before the heads of a group are summed.
        if target.dims != heads.shape and a.format.bits == 16:
            heads = heads.through(a.format)
        results.update(a.results(port, heads.sum_to(target.dims), a.real_keys))
    return results


_KINDS = ("SDPA", "SDPA_FP8", "SDPA_MXFP8")
DEFINITIONS: dict[str, Definition] = {**dict.fromkeys(_KINDS, forward), **{f"{x}_BACKWARD": backward for x in _KINDS}}
