"""The commonest calls, with no gradient, mask or other option, go from their shapes straight to a plan."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Callable

import torch
from torch import Tensor

from .._core import routing
from . import plans
from .arrangements import Exact, watched
from .decoding import Decode
from .lengths import Constants

Shortcut = Callable[[Tensor, Tensor, Tensor], "Tensor | None"]
_known: dict[object, Shortcut] = {}


def key_of(q: Tensor, k: Tensor, v: Tensor, *options: Any) -> tuple[Any, ...]:
    """For one query it leaves out what changes with the number of keys. The shortcut checks that part."""
    shape, keys, values = q.shape, k.shape, v.shape
    if len(shape) == len(keys) == len(values) == 4 and shape[2] == 1:
        rest: Any = keys[0], keys[1], keys[3], (keys[2] - 1).bit_length(), k.stride(2)
    else:
        rest = keys, k.stride(), values, v.stride()
    types = q.dtype, k.dtype, v.dtype, q.get_device(), k.get_device(), v.get_device()
    return shape, q.stride(), rest, types, options, torch._C._get_deterministic_algorithms()


def take(key: object, q: Tensor, k: Tensor, v: Tensor) -> Tensor | None:
    shortcut = _known.get(key)
    if (
        shortcut is None
        or (q.data_ptr() | k.data_ptr() | v.data_ptr()) % 16
        or q.get_device() != plans.current_device()
    ):
        return None
    routing.last.route = routing.ON_CUDNN
    return shortcut(q, k, v)


def _exact(plan: plans.Plan, model: Tensor) -> Shortcut:
    size, stride, dtype = tuple(model.shape), model.stride(), model.dtype

    def run(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out = plans.empty_strided(size, stride, dtype)
        plan.run((q, k, v, out))
        return out

    return run


def _decode(plan: plans.Plan, model: Tensor, a: Decode) -> Shortcut:
    size, stride, dtype, device = tuple(model.shape), model.stride(), model.dtype, model.device
    count, width, folded, rows, head_stride = a.count, a.width, a.fold > 1, a.layouts[1][2][0], a.layouts[1][3][1]
    by_head = folded or a.call.k.shape[1] == 1

    def run(q: Tensor, k: Tensor, v: Tensor) -> Tensor | None:
        shape, strides = k.shape, k.stride()
        if shape != v.shape or strides != v.stride() or not Decode.is_paged(shape, strides, by_head):
            return None
        step = strides[folded] // strides[2] if count > 1 else 0
        if count * step > rows or not (by_head or strides[1] == head_stride):
            return None
        constants = Constants(device, is_direct=True)
        table, keys = constants.row_table(count, step, shape[2], width)
        out = plans.empty_strided(size, stride, dtype)
        plan.run((q, k, table, v, table, out, constants.full(count, 1), keys))
        return out

    return run


@contextlib.contextmanager
def watching() -> Iterator[list[tuple[Exact, plans.Plan]]]:
    """Collects this thread's launches."""
    watched.launches = []
    try:
        yield watched.launches
    finally:
        watched.launches = None


def learn(key: object, launches: list[tuple[Exact, plans.Plan]], q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> None:
    """Makes a shortcut of a launch that used these tensors as they are."""
    if len(launches) != 1:
        return
    a, plan = launches[0]
    if a.copies or [id(x) for x in a.buffers if x.is_floating_point()] != [id(x) for x in (q, k, v, out)]:
        return
    if len(_known) >= plans.CAPACITY:
        _known.clear()
    if type(a) is Exact and q.shape[2] > 1:
        _known[key] = _exact(plan, out)
    elif type(a) is Decode and k.shape == v.shape and k.stride() == v.stride():
        _known[key] = _decode(plan, out, a)
