"""The rules of the operators that work element by element, and of reductions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from .draft import Draft, Left, Operand, Value, rule

_UNARY = {name: name.upper() for name in "ceil cos erf exp floor log reciprocal rsqrt sin sqrt tan".split()}  # noqa: SIM905
_UNARY |= {"tanh": "TANH_FWD", "sigmoid": "SIGMOID_FWD", "relu": "RELU_FWD", "silu": "SWISH_FWD"}
_EXACT = {
    "abs": "ABS", "neg": "NEG", "mul.Tensor mul.Scalar": "MUL", "maximum": "MAX", "minimum": "MIN",
    "logical_and": "LOGICAL_AND", "logical_or": "LOGICAL_OR", "logical_not": "LOGICAL_NOT",
}  # fmt: skip
_COMPARISONS = {"eq": "EQ", "ne": "NEQ", "gt": "GT", "ge": "GE", "lt": "LT", "le": "LE"}


def _plain(mode: str, d: Draft, *operands: Operand) -> Value:
    return d.map(mode, *operands)


def _compare(mode: str, d: Draft, a: Value, b: Operand) -> Value:
    """PyTorch first converts both to one type, in which a number, or a tensor with no axes, may round."""
    examples = (torch.empty([1] * len(x.shape), dtype=x.dtype) if isinstance(x, Value) else x for x in (a, b))
    common = torch.result_type(*examples)
    d.work = torch.float32 if common.is_floating_point else torch.int64
    left, right = (x if x.dtype == common else d.cast(x, x.shape, common) for x in map(d.value, (a, b)))
    return d.map(mode, left, right)


def _bitwise(mode: str, d: Draft, *operands: Operand) -> Value:
    if d.result.dtype != torch.bool:
        raise Left("it works on the bits of integers")
    return d.map(mode, *operands)


for _names, _mode in (_UNARY | {"div.Tensor div.Scalar": "DIV", "silu_backward": "SWISH_BWD"}).items():
    rule(_names)(functools.partial(_plain, _mode))
for _names, _mode in _EXACT.items():
    rule(_names, exact=True)(functools.partial(_plain, _mode))
for _names, _mode in _COMPARISONS.items():
    rule(f"{_names}.Tensor {_names}.Scalar", exact=True)(functools.partial(_compare, f"CMP_{_mode}"))
for _names in ("and.Tensor", "or.Tensor", "not"):
    rule(f"bitwise_{_names}", exact=True)(functools.partial(_bitwise, f"LOGICAL_{_names.split('.')[0].upper()}"))


def scaled(d: Draft, x: Operand, factor: float) -> Operand:
    return x if factor == 1 else d.map("MUL", x, factor)


@rule("add.Tensor add.Scalar", exact=True)
def _add(d: Draft, a: Value, b: Operand, alpha: float = 1) -> Value:
    return d.map("ADD", a, scaled(d, b, alpha))


@rule("sub.Tensor sub.Scalar", exact=True)
def _sub(d: Draft, a: Operand, b: Operand, alpha: float = 1) -> Value:
    return d.map("SUB", a, scaled(d, b, alpha))


@rule("rsub.Tensor rsub.Scalar", exact=True)
def _rsub(d: Draft, a: Value, b: Operand, alpha: float = 1) -> Value:
    return _sub(d, b, a, alpha)


@rule("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def _pow(d: Draft, x: Operand, exponent: Operand) -> Operand:
    if exponent in (1, 2, 3):
        return x if exponent == 1 else d.map("MUL", x if exponent == 2 else d.map("MUL", x, x), x)
    special = {0.5: "SQRT", -0.5: "RSQRT", -1: "RECIPROCAL"}.get(exponent)  # type: ignore[arg-type]
    return d.map(special, x) if special else d.map("POW", x, exponent)


@rule("where.self", exact=True)
def _where(d: Draft, condition: Value, a: Operand, b: Operand) -> Value:
    # Between an integer and a float, the graph would choose in DOUBLE.
    a, b = (x if x.dtype != torch.int64 or d.work == x.dtype else d.map("IDENTITY", x) for x in map(d.value, (a, b)))
    return d.map("BINARY_SELECT", a, b, condition)


@rule("masked_fill.Scalar masked_fill.Tensor", exact=True)
def _masked_fill(d: Draft, x: Value, mask: Value, value: Operand) -> Value:
    return _where(d, mask, _copy(d, value) if isinstance(value, Value) else value, x)


@rule("clamp clamp.Tensor clamp_min clamp_min.Tensor", exact=True)
def _clamp(d: Draft, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    x = x if min is None else d.map("MAX", x, min)
    return x if max is None else d.map("MIN", x, max)


@rule("clamp_max clamp_max.Tensor", exact=True)
def _clamp_max(d: Draft, x: Value, max: Operand) -> Value:
    return _clamp(d, x, None, max)


@rule("gelu gelu_backward")
def _gelu(d: Draft, *operands: Value, approximate: str = "none") -> Value:
    form = "GELU_APPROX_TANH" if approximate == "tanh" else "GELU"
    return d.map(f"{form}_{'FWD' if len(operands) == 1 else 'BWD'}", *operands)


@rule("threshold_backward")
def _threshold_backward(d: Draft, gradient: Value, x: Value, threshold: float) -> Value:
    return _where(d, d.map("CMP_LE", x, threshold), 0, gradient)


@rule("tanh_backward")
def _tanh_backward(d: Draft, gradient: Value, y: Value) -> Value:
    return d.map("MUL", gradient, d.map("SUB", 1, d.map("MUL", y, y)))


@rule("sigmoid_backward")
def _sigmoid_backward(d: Draft, gradient: Value, y: Value) -> Value:
    return d.map("MUL", d.map("MUL", gradient, d.map("SUB", 1, y)), y)


@rule("native_dropout_backward")
def _dropout_backward(d: Draft, gradient: Value, mask: Value, scale: float) -> Operand:
    return scaled(d, d.map("MUL", gradient, mask), scale)


@rule("_to_copy clone", exact=True)
def _copy(d: Draft, x: Value, **_: Any) -> Value:
    if x.dtype.is_floating_point and d.result.dtype == torch.int64:
        raise Left("it rounds toward zero")
    return d.map("CMP_NEQ", x, 0) if d.result.dtype == torch.bool != x.dtype else x


@rule("copy", exact=True)
def _copy_into(d: Draft, _: Value, x: Value, non_blocking: bool = False) -> Value:
    return _copy(d, x)


@rule("scalar_tensor full full_like new_full fill.Scalar", exact=True)
def _full(d: Draft, *arguments: Any, **_: Any) -> Any:
    return arguments[-1]


for _number, _kind in enumerate(("zeros", "ones")):
    rule(f"{_kind} {_kind}_like new_{_kind}", exact=True)(functools.partial(lambda number, *_, **__: number, _number))


@rule("arange arange.start arange.start_step", exact=True)
def _arange(d: Draft, *bounds: int, **_: Any) -> Operand:
    if d.result.dtype != torch.int64 or not all(isinstance(x, int) for x in bounds):
        raise Left("it counts in floats")
    start, _end, step = (*bounds, 1)[:3] if len(bounds) > 1 else (0, bounds[0], 1)
    index = scaled(d, d.map("GEN_INDEX", d.cast(0, d.result.shape, d.work), axis=0), step)
    return d.map("ADD", index, start) if start else index


@rule("sum sum.dim_IntList", exact=True)
def _sum(d: Draft, x: Value, dim: Sequence[int] | None = None, keepdim: bool = False, **_: Any) -> Value:
    return d.reduce("ADD", _copy(d, x), dim)


@rule("mean mean.dim")
def _mean(d: Draft, x: Value, dim: Sequence[int] | None = None, keepdim: bool = False, **_: Any) -> Value:
    return d.reduce("AVG", x, dim)


def _extreme(mode: str, d: Draft, x: Value, dim: Sequence[int] = (), keepdim: bool = False) -> Value:
    return d.reduce(mode, x, dim)


rule("amax max")(functools.partial(_extreme, "MAX"))
rule("amin min")(functools.partial(_extreme, "MIN"))
