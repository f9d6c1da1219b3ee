"""Between a JAX array, which has no strides, and the memory that a tensor describes."""

from __future__ import annotations

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._compiled_module import tensor
from .._graph.labels import describe
from .._graph.strides import is_packed, stored_once
from .._reference.formats import FORMATS, Format


class Slot(NamedTuple):
    """An argument or a result of a graph. Its array has the tensor's dims, unless it is bare memory."""

    dims: tuple[int, ...]
    strides: tuple[int, ...]
    format: Format
    is_bare: bool
    by_value: bool

    @classmethod
    def of(cls, x: tensor) -> Slot:
        if x.data_type.name not in FORMATS:
            raise TypeError(f"tensor {describe(x)} is {x.data_type.name}, for which JAX has no dtype")
        is_bare = x.ragged_offset is not None or x.reordering_type.name != "NONE"
        return cls(tuple(x.dim), tuple(x.stride), FORMATS[x.data_type.name], is_bare, x.is_pass_by_value)

    @property
    def span(self) -> int:
        """The elements from its first to its last, with the gaps."""
        return 0 if 0 in self.dims else 1 + sum((size - 1) * stride for size, stride in zip(self.dims, self.strides))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its array. In bare memory, the axes are in their order there, and the first two are one."""
        if not self.is_bare:
            return self.dims
        sizes = [self.dims[axis] for axis in self._order]
        return (math.prod(sizes[:2]), *sizes[2:]) if self._is_packed else (self.span,)

    @property
    def buffer(self) -> jax.ShapeDtypeStruct:
        """What XLA allocates for it as a result."""
        if self.format.bits < 8:
            return jax.ShapeDtypeStruct((-(-self.span * self.format.bits // 8),), np.uint8)
        shape = [self.dims[axis] for axis in self._order] if self._is_packed else [self.span]
        return jax.ShapeDtypeStruct(shape, self.format.dtype)

    @property
    def _order(self) -> list[int]:
        return sorted(range(len(self.dims)), key=lambda axis: -self.strides[axis])

    @property
    def _is_packed(self) -> bool:
        return is_packed(self.dims, self.strides)

    def _places(self) -> Array:
        axes = jnp.indices(self.dims, int, sparse=True)
        return sum(index * stride for index, stride, size in zip(axes, self.strides, self.dims) if size > 1)

    def to_memory(self, x: Array) -> Array:
        """XLA makes no copy for a transposition if it can lay out the array that way from the start."""
        if not self.is_bare and 0 in self.strides:  # An expanded axis is stored once.
            x = x[stored_once(self.strides)]
            return self._replace(dims=x.shape, strides=tuple(max(stride, 1) for stride in self.strides)).to_memory(x)
        if not self.is_bare:
            x = x.transpose(self._order) if self._is_packed else jnp.zeros(self.span, x.dtype).at[self._places()].set(x)
        if self.format.name == "INT64" and x.dtype == np.int32:  # Unless it is told to, JAX has no 64-bit types.
            return jnp.stack([x, x >> 31], -1)
        if self.format.bits == 1:
            return jnp.packbits(x.ravel(), bitorder="little")
        if self.format.bits == 4:
            return jax.lax.bitcast_convert_type(jnp.pad(x.ravel(), (0, x.size % 2)).reshape(-1, 2), np.uint8)
        return x

    def from_memory(self, x: Array) -> Array:
        if self.format.bits == 1:
            x = jnp.unpackbits(x, count=self.span, bitorder="little").astype(bool)
        elif self.format.bits == 4:
            x = jax.lax.bitcast_convert_type(x, self.format.dtype).ravel()[: self.span]
        if self.is_bare:
            return x.reshape(self.shape)
        if not self._is_packed:
            return x[self._places()]
        return x.reshape([self.dims[axis] for axis in self._order]).transpose(np.argsort(self._order))
