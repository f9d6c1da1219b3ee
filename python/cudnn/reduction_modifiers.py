"""Reducers for `pygraph.custom_reduction`. Each function gives keywords: `custom_reduction(inputs, **sum(), ...)`."""

from __future__ import annotations

import enum
import math
import operator
import struct
from typing import Any, Callable

from ._compiled_module import data_type, tensor

__all__ = ["ArgNanRule", "argmax", "argmin", "max", "min", "sum"]

_T = data_type
_CODES = {_T.FLOAT: "f", _T.DOUBLE: "d", _T.HALF: "e", _T.BFLOAT16: "f", _T.BYTE_BOOLEAN: "?"}
_CODES |= {_T.INT8: "b", _T.UINT8: "B", _T.INT32: "i", _T.UINT32: "I", _T.INT64: "q"}
_BYTES = {x: struct.calcsize(f">{code}") for x, code in _CODES.items()} | {
    _T.BFLOAT16: 2,
    _T.FP8_E4M3: 1,
    _T.FP8_E5M2: 1,
}


class custom_reduction_identity:
    """A value of one type that a reducer leaves its other argument unchanged by. BFLOAT16 is cut towards zero."""

    def __init__(self, dtype: data_type, value: Any) -> None:
        if dtype not in _CODES:
            raise ValueError(f"an identity of {dtype} cannot be made from a number; FP8 needs from_bits")
        try:
            packed = struct.pack(f">{_CODES[dtype]}", value if _CODES[dtype] in "fde?" else operator.index(value))
        except (struct.error, OverflowError):
            raise ValueError(f"the identity {value!r} is no value of {dtype}") from None
        self._type, self._bytes = dtype, packed[: _BYTES[dtype]]

    @classmethod
    def from_bits(cls, dtype: data_type, bits: int) -> custom_reduction_identity:
        """The value with these bits."""
        if dtype not in _BYTES or not 0 <= bits < 256 ** _BYTES[dtype]:
            raise ValueError(f"{bits:#x} are not the bits of an identity of {dtype}")
        made = cls.__new__(cls)
        made._type, made._bytes = dtype, bits.to_bytes(_BYTES[dtype], "big")
        return made

    @property
    def data_type(self) -> data_type:
        """Its type."""
        return self._type

    @property
    def raw_hex(self) -> str:
        """Its bits, the highest first."""
        return self._bytes.hex().upper()

    def __repr__(self) -> str:
        return f"<cudnn.custom_reduction_identity {self._type} raw_hex={self.raw_hex!r}>"


class ArgNanRule(enum.Enum):
    """Where a NaN ranks. TORCH and XLA put it above every number; IGNORE_NAN below. The lowest index wins a tie."""

    TORCH = "torch"
    XLA = "xla"
    IGNORE_NAN = "ignore_nan"


def _keywords(name: str, reducer: Callable[..., list[tensor]]) -> dict[str, Any]:
    return {"reducer": reducer, "reducer_semantic_key": f"cudnn_frontend.reduction_modifiers.{name}.v1"}


def sum() -> dict[str, Any]:
    """The sum of one input."""
    return _keywords("sum", lambda g, left, right: [g.add(left[0], right[0])])


def max() -> dict[str, Any]:
    """The largest value of one input, or NaN if it has one."""
    return _keywords("max", lambda g, left, right: [g.max(left[0], right[0])])


def min() -> dict[str, Any]:
    """The smallest value of one input, or NaN if it has one."""
    return _keywords("min", lambda g, left, right: [g.min(left[0], right[0])])


def _position(name: str, value_type: data_type, index_type: data_type, rule: ArgNanRule) -> dict[str, Any]:
    ignores = ArgNanRule(rule) is ArgNanRule.IGNORE_NAN

    def reducer(g: Any, left: list[tensor], right: list[tensor]) -> list[tensor]:
        (a, i), (b, j) = left, right
        nans = g.cmp_neq(a, a), g.cmp_neq(b, b)
        by_nan = g.logical_and(nans[ignores], g.logical_not(nans[not ignores]))
        is_tie = g.logical_or(g.cmp_eq(a, b), g.logical_and(*nans))
        is_better = g.logical_or((g.cmp_gt if name == "argmax" else g.cmp_lt)(a, b), by_nan)
        wins = g.logical_or(is_better, g.logical_and(is_tie, g.cmp_lt(i, j)))
        return [g.binary_select(a, b, wins), g.binary_select(i, j, wins)]

    value_type = value_type if value_type in (_T.HALF, _T.BFLOAT16, _T.DOUBLE) else _T.FLOAT
    index_type = index_type if index_type is _T.INT64 else _T.INT32
    worst = math.nan if ignores else -math.inf if name == "argmax" else math.inf
    last = 2 ** (8 * _BYTES[index_type] - 1) - 1
    identities = [custom_reduction_identity(value_type, worst), custom_reduction_identity(index_type, last)]
    return _keywords(f"{name}.{ArgNanRule(rule).value}", reducer) | {"identity_values": identities}


def argmax(
    value_type: data_type, index_type: data_type = _T.INT32, rule: ArgNanRule = ArgNanRule.TORCH
) -> dict[str, Any]:
    """Of the inputs (values, indices): the largest value and its index. It gives the identities too."""
    return _position("argmax", value_type, index_type, rule)


def argmin(
    value_type: data_type, index_type: data_type = _T.INT32, rule: ArgNanRule = ArgNanRule.TORCH
) -> dict[str, Any]:
    """The same, for the smallest value."""
    return _position("argmin", value_type, index_type, rule)
