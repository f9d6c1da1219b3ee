"""The element-wise operations."""

from __future__ import annotations

import functools
import math
from typing import Callable

import numpy as np

from .estimate import DEVIATIONS, Estimate, apply
from .formats import Array
from .philox import bernoulli
from .step import Definition, Results, Step

Function = Callable[..., Array]
_erf, _erfc = (np.vectorize(function, otypes=[np.float64]) for function in (math.erf, math.erfc))
_GELU_SLOPE, _GELU_CUBE = math.sqrt(2 / math.pi), 0.044715
_TANH_ERROR = 2.0**-11  # Kernels use the tanh.approx instruction, for which PTX states this relative error.


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _normal_share(x: Array) -> Array:
    return _erfc(-x / math.sqrt(2)) / 2


def _activations(step: Step) -> dict[str, tuple[Function, Function]]:
    """Each function, and its derivative."""
    low, high = step.number("relu_lower_clip", 0), step.number("relu_upper_clip", math.inf)
    leak, alpha = step.number("relu_lower_clip_slope", 0), step.number("elu_alpha", 1)
    soft, beta = step.number("softplus_beta", 1), step.number("swish_beta", 1)
    return {
        "RELU": (
            lambda x: np.where(x < low, low + leak * (x - low) if leak else low, np.minimum(x, high)),
            lambda x: np.where(x <= low, leak, x < high),
        ),
        "SIGMOID": (_sigmoid, lambda x: _sigmoid(x) * _sigmoid(-x)),
        "ELU": (lambda x: np.where(x > 0, x, alpha * np.expm1(x)), lambda x: np.where(x > 0, 1, alpha * np.exp(x))),
        "GELU": (
            lambda x: x * _normal_share(x),
            lambda x: _normal_share(x) + x * np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi),
        ),
        "SOFTPLUS": (lambda x: np.logaddexp(0, soft * x) / soft, lambda x: _sigmoid(soft * x)),
        "SWISH": (
            lambda x: x * _sigmoid(beta * x),
            lambda x: _sigmoid(beta * x) * (1 + beta * x * _sigmoid(-beta * x)),
        ),
    }


_PREDICATES: dict[str, Function] = {
    "CMP_EQ": np.equal,
    "CMP_NEQ": np.not_equal,
    "CMP_GT": np.greater,
    "CMP_GE": np.greater_equal,
    "CMP_LT": np.less,
    "CMP_LE": np.less_equal,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
    "LOGICAL_NOT": np.logical_not,
}
# These round once at most, and take integers too.
_PLAIN: dict[str, Function] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "MOD": np.fmod,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "ABS": np.abs,
    "NEG": np.negative,
    "IDENTITY": np.positive,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
}
_INTEGER: dict[str, Function] = {
    **_PLAIN,
    "DIV": lambda a, b: (a - np.fmod(a, b)) // b,
    "ADD_SQUARE": lambda a, b: a + b * b,
}
# Kernels approximate these: the first kind to a few steps of the result, the second to a few steps of 1.
_RELATIVE: dict[str, Function] = {
    "DIV": np.divide,
    "RECIPROCAL": np.reciprocal,
    "SQRT": np.sqrt,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "EXP": np.exp,
    "POW": np.power,
}
_ABSOLUTE: dict[str, Function] = {"LOG": np.log, "SIN": np.sin, "COS": np.cos, "TAN": np.tan, "ERF": _erf}


def _predicate(mode: str, *operands: Estimate) -> Estimate:
    return apply(lambda *x: _PREDICATES[mode](*x).astype(np.int64), *operands)


def _integer_arithmetic(step: Step, mode: str) -> Estimate:
    """As in C: operands and quotients are cut towards zero, and results wrap around."""

    def compute(*operands: Array) -> Array:
        return _INTEGER[mode](*(x.astype(np.int64) for x in operands)).astype(step.compute.dtype).astype(np.int64)

    if mode in ("DIV", "MOD"):
        step.leave_undefined("OUT_0", step.integers("IN_1") == 0)
    return apply(compute, *map(step.exactly, step.node.inputs))


def _tanh(step: Step, x: Estimate) -> Estimate:
    y = apply(np.tanh, x)
    return y.noisy(2 * step.unit if step.compute.bits == 64 else max(2 * step.unit, _TANH_ERROR / DEVIATIONS), y.value)


def _activation(step: Step, name: str, x: Estimate, derivative: bool) -> Estimate:
    if name == "TANH":
        return -_tanh(step, x).power(2) + 1 if derivative else _tanh(step, x)
    if name == "GELU_APPROX_TANH":
        t = _tanh(step, (x + x.power(3) * _GELU_CUBE) * _GELU_SLOPE)
        if not derivative:
            return x * (t + 1) / 2
        return (t + 1 + x * (-t.power(2) + 1) * (x.power(2) * (3 * _GELU_CUBE) + 1) * _GELU_SLOPE) / 2
    y = apply(_activations(step)[name][derivative], x)
    if name != "RELU":
        return y.noisy(2 * step.unit, 1 + np.abs(y.value) + np.abs(x.value) * (name != "SIGMOID"))
    if derivative or not step.number("relu_lower_clip_slope", 0):
        return y
    return y.noisy(step.unit, np.abs(y.value) + abs(step.number("relu_lower_clip", 0)))


def _element_wise(step: Step, mode: str) -> Estimate:
    if mode == "GEN_INDEX":
        dims = step.tensor("OUT_0").dims
        return Estimate(np.indices(dims, sparse=True)[step.field("axis", -1)], None, step.unit)
    if mode in _PREDICATES:
        return _predicate(mode, *map(step.exactly, step.node.inputs))
    if mode == "BINARY_SELECT":
        return apply(lambda a, b, keep: np.where(np.abs(keep) > 0, a, b), *map(step.exactly, step.node.inputs))
    if mode in _INTEGER and not step.compute.is_float and not step.compute.is_boolean:
        return _integer_arithmetic(step, mode)
    operands = [step[port] for port in step.node.inputs]
    if mode in _PLAIN:
        y = apply(_PLAIN[mode], *operands)
        if mode == "MUL" and all(x.variance is not None for x in operands):
            y = y.noisy(1 / DEVIATIONS, operands[0].bound * operands[1].bound)  # All that is left if both are near 0.
        return y if not step.unit else y.noisy(step.unit, y.value * (step.compute.round(y.value) != y.value))
    if mode == "ADD_SQUARE":
        return operands[0] + operands[1].power(2)
    if mode.endswith("_FWD"):
        return _activation(step, mode.removesuffix("_FWD"), operands[0], False)
    if mode.endswith("_BWD"):
        return operands[0] * _activation(step, mode.removesuffix("_BWD"), operands[1], True)
    # The approximations first scale their arguments, which rounds them.
    y = apply({**_RELATIVE, **_ABSOLUTE}[mode], *(x.noisy(step.unit, x.value) for x in operands))
    return y.noisy(2 * step.unit, np.abs(y.value) + (mode in _ABSOLUTE) * (1 + (mode == "TAN") * y.value**2))


def pointwise(step: Step) -> Results:
    y, undefined = _element_wise(step, step.field("mode")), step.evaluation.undefined
    inherited = [undefined[x] for x in (*step.node.inputs.values(), step.tensor("OUT_0")) if x in undefined]
    if inherited:
        step.leave_undefined("OUT_0", functools.reduce(np.logical_or, inherited))
    return {"OUT_0": y}


def diagonal_band_mask(step: Step) -> Results:
    def lengths(side: str) -> Array:
        batch = step["X"].shape[0]
        if f"CU_SEQ_LEN_{side}" in step:
            return np.diff(step.integers(f"CU_SEQ_LEN_{side}").ravel())[:batch].reshape(-1, 1, 1, 1)
        return step.get(f"SEQ_LEN_{side}", 0).value.ravel()[:batch].reshape(-1, 1, 1, 1)

    row, column = np.indices(step["X"].shape[2:], sparse=True)
    diagonal, compare = row + lengths("KV") - lengths("Q"), _PREDICATES[step.field("comparison_mode")]
    if "LeftBound" in step:
        keep = compare(column + step["LeftBound"].value, diagonal)
    else:
        keep = compare(diagonal + step.get("ShiftRightBound", 0).value, column)
    return {"Y": apply(lambda x, fill: np.where(keep, x, fill), step["X"], step["B"])}


def rng(step: Step) -> Results:
    if step.node in step.evaluation.masks or step.evaluation.structure.is_in_callback(step.node):
        return {"Y": step.constant(step.random_mask())}
    given = [step.integers(port).item() for port in ("Seed", "Offset") if port in step]
    seed, offset = given or (int(step.field("seed")), 0)
    return {"Y": step.constant(bernoulli(step.tensor("Y").dims, step.number("bernoulli_probability", 0), seed, offset))}


DEFINITIONS: dict[str, Definition] = {"POINTWISE": pointwise, "DIAGONAL_BAND_MASK": diagonal_band_mask, "RNG": rng}
