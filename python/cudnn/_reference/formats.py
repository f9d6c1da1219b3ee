"""The element types: how each rounds, and how it lies in memory."""

from __future__ import annotations

import dataclasses
from typing import Any

import ml_dtypes
import numpy as np

Array = Any  # An ndarray, or the NumPy scalar that stands for one of rank 0.


@dataclasses.dataclass(frozen=True)
class Format:
    """Values of a float format are held as float64, and all others as int64."""

    name: str
    dtype: Any
    bits: int
    lowest: float
    highest: float
    fraction_bits: int | None = None
    least_exponent: int = 0

    @property
    def is_float(self) -> bool:
        return self.fraction_bits is not None

    @property
    def is_boolean(self) -> bool:
        return self.highest == 1

    @property
    def unit(self) -> float:
        """The largest relative error of one rounding."""
        return 0.0 if self.fraction_bits is None else 2.0 ** -(self.fraction_bits + 1)

    def step(self, x: Array) -> Array:
        """The distance between the format's numbers around x."""
        if self.fraction_bits is None:
            return np.ones(np.shape(x))
        exponent = np.frexp(np.maximum(np.abs(x), 2.0**self.least_exponent))[1]
        return np.ldexp(1.0, exponent - 1 - self.fraction_bits)

    def saturated(self, x: Array) -> Array:
        """Integers and the floats of 8 bits or fewer stop at their limits. Wider floats overflow."""
        if self.is_boolean:
            return (x != 0).astype(np.int64)
        if self.is_float:
            return np.clip(x, self.lowest, self.highest) if self.bits <= 8 else x.astype(np.float64, copy=False)
        # The largest INT64 is no float64, so floats stop at the one below it.
        highest = min(self.highest, 2**63 - 1024) if x.dtype.kind == "f" else self.highest
        return np.clip(np.nan_to_num(x), self.lowest, highest)

    def round(self, x: Array) -> Array:
        """To the nearest, with ties to even."""
        x = self.saturated(np.asarray(x))
        if not self.is_float:
            return (np.rint(x) if x.dtype.kind == "f" else x).astype(np.int64)
        if self.bits >= 32:
            return x.astype(self.dtype).astype(np.float64)
        step = self.step(x)
        x = np.rint(x / step) * step
        return np.where(np.abs(x) > self.highest, np.copysign(np.inf, x), x)

    def widen(self, typed: Array) -> Array:
        return typed.astype(np.float64 if self.is_float else np.int64)

    def to_bytes(self, flat: Array) -> Array:
        """Elements of less than a byte fill it from its lowest bit."""
        codes = flat.astype(self.dtype).view(np.uint8)
        if self.bits >= 8:
            return codes
        return np.packbits(np.unpackbits(codes[:, None], axis=1, count=self.bits, bitorder="little"), bitorder="little")

    def from_bytes(self, memory: Array) -> Array:
        if self.bits < 8:
            bits = np.unpackbits(memory, bitorder="little").reshape(-1, self.bits)
            memory = np.packbits(bits, axis=1, bitorder="little")[:, 0]
        return self.widen(memory.view(np.uint8 if self.is_boolean else self.dtype))


def _float(name: str, dtype: Any, bits: int) -> Format:
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call, unused-ignore]
    return Format(name, np.dtype(dtype), bits, float(info.min), float(info.max), int(info.nmant), int(info.minexp))


def _integer(name: str, dtype: Any, bits: int, signed: bool) -> Format:
    lowest = -(2 ** (bits - 1)) if signed else 0
    return Format(name, np.dtype(dtype), bits, lowest, lowest + 2**bits - 1)


FORMATS = {
    x.name: x
    for x in (
        _float("DOUBLE", np.float64, 64),
        _float("FLOAT", np.float32, 32),
        _float("FAST_FLOAT_FOR_FP8", np.float32, 32),
        _float("HALF", np.float16, 16),
        _float("BFLOAT16", ml_dtypes.bfloat16, 16),
        _float("FP8_E4M3", ml_dtypes.float8_e4m3fn, 8),
        _float("FP8_E5M2", ml_dtypes.float8_e5m2, 8),
        _float("FP8_E8M0", ml_dtypes.float8_e8m0fnu, 8),
        _float("FP4_E2M1", ml_dtypes.float4_e2m1fn, 4),
        _integer("INT64", np.int64, 64, True),
        _integer("INT32", np.int32, 32, True),
        _integer("UINT32", np.uint32, 32, False),
        _integer("INT8", np.int8, 8, True),
        _integer("UINT8", np.uint8, 8, False),
        _integer("INT4", ml_dtypes.int4, 4, True),
        Format("BOOLEAN", np.dtype(bool), 1, 0, 1),
        Format("BYTE_BOOLEAN", np.dtype(bool), 8, 0, 1),
    )
}
FLOAT = FORMATS["FLOAT"]
TF32 = dataclasses.replace(FLOAT, name="TF32", fraction_bits=10)  # What tensor cores read of a FLOAT.
