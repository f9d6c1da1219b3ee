"""A repeated call goes from its shapes straight to its plans, if it has only q, k, v and, in decoding, a mask."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from .._core import routing
from .._core.call import Call, additive
from .._core.modes import are_in_memory, is_plain_eager, is_transformed
from .._cudnn import plans
from .._cudnn.arrangements import Exact, watched
from .._cudnn.decoding import Decode, folded_bias
from .._cudnn.lengths import Constants
from . import autograd

Shortcut = Callable[..., "Tensor | None"]
_Launches = list[tuple[Exact, plans.Plan]]
_known: dict[object, Shortcut] = {}


def is_bare(call: Call) -> bool:
    tensors = call.bias, call.sinks, call.slopes, call.len_q, call.len_kv, call.cu_q, call.pages, call.descale
    return not (call.dropout or call.program) and all(x is None for x in tensors)


def is_on_current_gpu(x: Tensor) -> bool:
    return bool(x.is_cuda and x.get_device() == plans.current_device())


def key_of(
    q: Tensor, k: Tensor, v: Tensor, options: tuple[Any, ...], mask: Tensor | None = None
) -> tuple[Any, ...] | None:
    """None if the call can have no shortcut. For one query it leaves out what changes with the number of keys, and the
    shortcut checks that part."""
    if not (is_plain_eager() and are_in_memory(q, k, v) and is_on_current_gpu(q)) or q.is_nested or is_transformed():
        return None
    shape, keys, values = q.shape, k.shape, v.shape
    training = torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad)
    if len(shape) == len(keys) == len(values) == 4 and shape[2] == 1 and not training:
        rest: Any = keys[0], keys[1], keys[3], (keys[2] - 1).bit_length(), k.stride(2)
        if mask is not None:
            if not are_in_memory(mask) or mask.requires_grad or mask.ndim != 4 or mask.shape[3] != keys[2]:
                return None
            if torch.is_autocast_enabled() and mask.is_floating_point():
                return None
            rest = rest, mask.shape[:3], mask.dtype, mask.device, tuple([not stride for stride in mask.stride()])
    elif mask is not None:
        return None
    else:
        rest = keys, k.stride(), values, v.stride()
    types = q.dtype, k.dtype, v.dtype, q.get_device(), k.get_device(), v.get_device()
    cast = torch.is_autocast_enabled() and torch.get_autocast_dtype("cuda")
    return shape, q.stride(), rest, types, options, training, cast, torch._C._get_deterministic_algorithms()


def take(key: object, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor | None:
    shortcut = _known.get(key)
    if shortcut is None or (q.data_ptr() | k.data_ptr() | v.data_ptr()) % 16:
        return None
    routing.last.route = routing.ON_CUDNN
    return shortcut(q, k, v) if mask is None else shortcut(q, k, v, mask)


class _Replay:
    """A launch whose plan took `inputs` as they were, and then wrote `outputs`."""

    def __init__(self, plan: plans.Plan, outputs: Sequence[Tensor]) -> None:
        self.plan, self.outputs = plan, [(tuple(x.shape), x.stride(), x.dtype) for x in outputs]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        outputs = [plans.empty_strided(*each) for each in self.outputs]
        self.plan.run((*inputs, *outputs))
        return outputs


class _Training:
    """The backward pass has a launch for each layout of its inputs, which hooks on saved tensors may change."""

    def __init__(self, plan: plans.Plan, a: Exact) -> None:
        self.forward, self.options = _Replay(plan, a.buffers[3:]), a.call[3:]
        self.known: dict[object, _Replay] = {}

    def __call__(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out: Tensor = _Repeated.apply(q, k, v, self)
        return out

    def backward(self, q: Tensor, k: Tensor, v: Tensor, out: Tensor, grad: Tensor, lse: Tensor) -> Sequence[Tensor]:
        inputs, key = (q, k, v, out, grad, lse), None
        if autograd.may_skip_dispatcher(*inputs) and is_on_current_gpu(q):
            key = tuple([(x.stride(), x.dtype, x.data_ptr() % 16) for x in inputs])
            if replay := self.known.get(key):
                return replay(*inputs)
        with watching() as launches:
            gradients = autograd.backward(Call(q, k, v, *self.options), grad, out, lse, False)[:3]
        if key and len(self.known) < 8 and _is_plain(launches, (*inputs, *gradients)) and type(launches[0][0]) is Exact:
            self.known[key] = _Replay(launches[0][1], gradients)
        return gradients


class _Repeated(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, training: _Training) -> Tensor:
        out, lse = training.forward(q, k, v)
        ctx.training = training
        ctx.save_for_backward(out, lse, q, k, v)  # In the order of the long way, which a checkpoint may mix with this.
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out, lse, q, k, v = ctx.saved_tensors
        return *ctx.training.backward(q, k, v, out, grad, lse), None


def _decode(plan: plans.Plan, model: Tensor, a: Decode) -> Shortcut:
    size, stride, dtype, device = tuple(model.shape), model.stride(), model.dtype, model.device
    count, width, folded, rows, head_stride = a.count, a.width, a.fold > 1, a.layouts[1][2][0], a.layouts[1][3][1]
    batch, fold = a.batch, a.fold
    by_head = folded or a.call.k.shape[1] == 1

    def run(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor | None:
        shape, strides = k.shape, k.stride()
        if shape != v.shape or strides != v.stride() or not Decode.is_paged(shape, strides, by_head):
            return None
        step = strides[folded] // strides[2] if count > 1 else 0
        if count * step > rows or not (by_head or strides[1] == head_stride):
            return None
        constants = Constants(device, is_direct=True)
        table, keys = constants.row_table(count, step, shape[2], width)
        out = plans.empty_strided(size, stride, dtype)
        bias = () if mask is None else (folded_bias(additive(mask, dtype), batch, fold, count, width),)
        plan.run((q, k, table, v, table, *bias, out, constants.full(count, 1), keys))
        return out

    return run


@contextlib.contextmanager
def watching() -> Iterator[_Launches]:
    """Collects this thread's launches."""
    watched.launches = []
    try:
        yield watched.launches
    finally:
        watched.launches = None


def _is_plain(launches: _Launches, operands: Sequence[Tensor]) -> bool:
    """Whether there was one launch, which used these tensors as they are."""
    if len(launches) != 1 or launches[0][0].copies:
        return False
    return [id(x) for x in launches[0][0].buffers if x.is_floating_point()] == [id(x) for x in operands]


def learn(key: object, launches: _Launches, inputs: Sequence[Any], out: Tensor) -> None:
    if not launches:
        return
    (a, plan), (q, k, v) = launches[0], inputs
    statistics = a.buffers[-1:] if a.call.training else []
    bias = [x for layout, x in zip(a.layouts, a.buffers) if layout[0] == "bias" and type(a) is Decode]
    if not _is_plain(launches, (q, k, v, *bias, out, *statistics)):
        return
    if len(_known) >= plans.CAPACITY:
        _known.clear()
    if type(a) is Exact and a.call.training:
        _known[key] = _Training(plan, a)
    elif type(a) is Exact and q.shape[2] > 1:
        replay = _Replay(plan, [out])
        _known[key] = lambda *tensors: replay(*tensors)[0]
    elif type(a) is Decode and k.shape == v.shape and k.stride() == v.stride():
        _known[key] = _decode(plan, out, a)
