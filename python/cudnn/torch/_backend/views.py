"""The rules of the operators that rearrange elements.

A view belongs to no region. Each region that reads one takes it again, and so does PyTorch, at no cost.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Callable

from ..._graph.strides import packed_like
from .draft import Draft, Left, Operand, Rule, Value, operators, rule

VIEWS: dict[Any, Callable[..., Any]] = {}


def _view(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        VIEWS.update(dict.fromkeys(operators(names), function))
        return function

    return register


@_view("view _unsafe_view alias as_strided detach unsqueeze squeeze squeeze.dim squeeze.dims")
def _reshape(d: Draft, x: Value, *_: Any) -> Value:
    return d.reshape(x, d.result.shape)


@_view("permute")
def permute(d: Draft, x: Value, dims: Sequence[int]) -> Value:
    order = [axis % len(x.shape) for axis in dims]
    if order == sorted(order):
        return x
    return d.viewed(x, d.graph.transpose(x.tensor, order), [x.shape[axis] for axis in order])


@_view("transpose.int t")
def _transpose(d: Draft, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(len(x.shape)))
    if order:
        order[first], order[second] = order[second], order[first]
    return permute(d, x, order)


@_view("expand")
def _expand(d: Draft, x: Value, *_: Any, **__: Any) -> Value:
    return x if x.shape == d.result.shape else d.viewed(x, d.cast(x, d.result.shape, x.dtype).tensor, d.result.shape)


@_view("slice.Tensor")
def _slice(d: Draft, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Value:
    shape, kept = list(x.shape), range(x.shape[dim])[start:end:step]
    if len(kept) == shape[dim]:
        return x
    parts = [slice(None)] * len(shape)
    shape[dim], parts[dim] = len(kept), slice(kept[0], kept[-1] + 1, step)
    return d.viewed(x, d.graph.slice(x.tensor, parts), shape)


@_view("select.int")
def _select(d: Draft, x: Value, dim: int, index: int) -> Value:
    return _reshape(d, _slice(d, x, dim, index, index + 1 or None))


@_view("split.Tensor split_with_sizes")
def _split(d: Draft, x: Value, _: Any, dim: int = 0) -> list[Value]:
    parts, start = [], 0
    for meta in d.result:
        parts.append(_slice(d, x, dim, start, start := start + meta.shape[dim]))
    return parts


@_view("unbind.int")
def _unbind(d: Draft, x: Value, dim: int = 0) -> list[Value]:
    return [d.reshape(_slice(d, x, dim, i, i + 1), meta.shape) for i, meta in enumerate(d.result)]


VIEWS[operator.getitem] = lambda d, parts, index: parts[index]


@rule("cat", exact=True)
def _cat(d: Draft, parts: Sequence[Value], dim: int = 0) -> Value:
    """The result is laid out like its largest part, which is then copied in its own order."""
    model = max(parts, key=lambda x: (all(x.strides or [0]), x.shape[dim])).strides
    parts = [x if x.dtype == d.result.dtype else d.cast(x, x.shape, d.result.dtype) for x in parts]
    if len(parts) == 1:
        return parts[0]
    shape = list(parts[0].shape)
    shape[dim] = sum(x.shape[dim] for x in parts)
    joined = d.graph.concatenate([x.tensor for x in parts], dim % len(shape))
    joined.set_stride(packed_like(shape, model if model and all(model) else d.result.strides))
    return d.made(joined, shape, d.result.dtype)


def _padded(d: Draft, x: Value, dim: int, before: int, after: int, fill: Operand = 0) -> Value:
    def margin(size: int) -> list[Value]:
        shape = list(x.shape)
        shape[dim] = size
        return [d.cast(fill, shape, x.dtype)] if size > 0 else []

    x = _slice(d, x, dim, max(-before, 0), after if after < 0 else None)
    return _cat(d, [*margin(before), x, *margin(after)], dim)


@rule("constant_pad_nd", exact=True)
def _constant_pad(d: Draft, x: Value, pad: Sequence[int], value: float = 0) -> Value:
    if any(-min(before, 0) - min(after, 0) >= size for before, after, size in zip(pad[::2], pad[1::2], x.shape[::-1])):
        raise Left("it crops all of its input")
    for i in range(len(pad) // 2):
        x = _padded(d, x, -1 - i, pad[2 * i], pad[2 * i + 1], value)
    return x


@rule("slice_backward")
def _slice_backward(
    d: Draft, gradient: Value, sizes: Sequence[int], dim: int, start: int, end: int, step: int
) -> Value:
    if step != 1:
        raise Left("its slice has a step")
    kept = range(sizes[dim])[start:end]
    return _padded(d, gradient, dim, kept[0], sizes[dim] - kept[-1] - 1)


@rule("select_backward")
def _select_backward(d: Draft, gradient: Value, sizes: Sequence[int], dim: int, index: int) -> Value:
    shape = list(sizes)
    shape[dim], index = 1, index % sizes[dim]
    return _slice_backward(d, d.reshape(gradient, shape), sizes, dim, index, index + 1, 1)
