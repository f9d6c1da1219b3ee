"""A graph in the making, whose tensors have PyTorch's shapes and types."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, Callable, TypeVar, Union

import torch

from ... import data_type, pygraph, reduction_mode, reshape_mode, tensor
from ..._graph.strides import row_major
from .listing import Meta

TYPES = {
    torch.float16: data_type.HALF,
    torch.bfloat16: data_type.BFLOAT16,
    torch.float32: data_type.FLOAT,
    torch.int64: data_type.INT64,
    torch.bool: data_type.BYTE_BOOLEAN,
}
Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[Any, Callable[..., Any]] = {}
EXACT: set[Any] = set()  # The operators whose rule is also right for results that are integers or booleans.


class Left(Exception):
    """Says why an operator is left to PyTorch."""


def operators(names: str) -> list[Any]:
    """ATen's, each written as `add.Tensor` or, for the default overload, as `relu`."""
    pairs = (name.partition(".")[::2] for name in names.split())
    return [getattr(getattr(torch.ops.aten, name), overload or "default") for name, overload in pairs]


def rule(names: str, exact: bool = False) -> Callable[[Rule], Rule]:
    """A rule takes the Draft and the operator's arguments, and gives its results in any type."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(operators(names), function))
        EXACT.update(operators(names) if exact else ())
        return function

    return register


@dataclasses.dataclass(eq=False)
class Value:
    tensor: tensor
    shape: tuple[int, ...]  # The graph has no rank 0, so the tensor has the dims [1] for ().
    dtype: torch.dtype
    is_new: bool = True  # Whether the present rule computed it, so that its type and place are still open.
    same_memory: Value | None = None  # What it is a reshape of, if the two differ only in axes of size 1.
    strides: Sequence[int] = ()  # Those that it would have in PyTorch, if it is the value of a line.


Operand = Union[Value, float]


def broadcast(*shapes: Sequence[int]) -> tuple[int, ...]:
    return tuple(max(sizes) for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1))[::-1]


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


class Draft:
    def __init__(self, **machine: Any) -> None:
        self.graph: Any = pygraph("region", data_type.FLOAT, **machine)
        self.result: Any = None  # The meta that the present rule must give.
        self.work = torch.float32  # The type of its arithmetic.

    def input(self, meta: Meta, uid: int) -> Value:
        made = self.graph.tensor(meta.shape or [1], meta.strides or [1], TYPES[meta.dtype], uid=uid)
        return Value(made, meta.shape, meta.dtype, False)

    def output(self, x: Value, meta: Meta, uid: int) -> None:
        x = x.same_memory or x
        strides = iter([stride for size, stride in zip(meta.shape, meta.strides) if size != 1])
        own = [1 if size == 1 else next(strides) for size in x.shape]
        x.tensor.set_output(True).set_uid(uid).set_stride(meta.strides or [1] if x.shape == meta.shape else own or [1])

    def made(self, result: tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Value:
        dtype = dtype or self.work
        return Value(result.set_dim([*shape] or [1]).set_data_type(TYPES[dtype]), tuple(shape), dtype)

    def viewed(self, x: Value, result: tensor, shape: Sequence[int]) -> Value:
        """`result` is a view of `x`, so its type and its place are not open."""
        return dataclasses.replace(self.made(result, shape, x.dtype), is_new=False)

    def value(self, x: Operand) -> Value:
        if isinstance(x, Value):
            return x
        if not isinstance(x, (int, float)):
            raise Left(f"it takes a {type(x).__name__}")
        if isinstance(x, float) and not (self.work.is_floating_point or x.is_integer()):
            raise Left("it puts a fraction into integers or booleans")
        number = float(x) if self.work.is_floating_point else int(x)
        return Value(self.graph.tensor_scalar(number), (), self.work, False)

    def map(self, mode: str, *operands: Operand, shape: Sequence[int] = (), **fields: Any) -> Value:
        """A pointwise operation, under its name in C++."""
        values = [*map(self.value, operands)]
        ports = {f"IN_{i}": x.tensor for i, x in enumerate(values)}
        result = self.graph._one("pointwise", "", TYPES[self.work], ports, mode=mode, **fields)
        dtype = torch.bool if mode.startswith(("CMP_", "LOGICAL_")) else self.work
        return self.made(result, broadcast(shape, *(x.shape for x in values)), dtype)

    def cast(self, x: Operand, shape: Sequence[int], dtype: torch.dtype) -> Value:
        """Always a tensor of its own."""
        return self.made(self.map("IDENTITY", x, shape=shape).tensor, shape, dtype)

    def settled(self, x: Operand, meta: Meta) -> Value:
        """`x` as the result of an operator: a computed tensor, of the right shape and type."""
        x = self.value(x)
        source = x.same_memory or x
        if not source.is_new or _long_axes(source.shape) != _long_axes(meta.shape):
            source = self.cast(x, meta.shape, meta.dtype)
        source.tensor.set_data_type(TYPES[meta.dtype])
        source.dtype, source.is_new = meta.dtype, False
        if source is not x and x.same_memory is source:
            x.tensor.set_data_type(TYPES[meta.dtype])
        return dataclasses.replace(self.reshape(source, meta.shape), is_new=False)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if x.shape == tuple(shape):
            return x
        result = self.graph.reshape(x.tensor, reshape_mode=reshape_mode.LOGICAL)
        made = self.viewed(x, result.set_stride(row_major(shape or [1])), shape)
        made.same_memory = (x.same_memory or x) if _long_axes(x.shape) == _long_axes(shape) else None
        return made

    def reduce(self, mode: str, x: Value, axes: Sequence[int] | None) -> Value:
        """Keeps the axes, at size 1. None or no axes stands for all."""
        folded = {axis % max(len(x.shape), 1) for axis in axes or range(len(x.shape))}
        shape = [1 if axis in folded else size for axis, size in enumerate(x.shape)]
        if math.prod(shape) == math.prod(x.shape):
            return self.cast(x, shape, self.work)
        return self.made(self.graph.reduction(x.tensor, getattr(reduction_mode, mode), TYPES[self.work]), shape)
