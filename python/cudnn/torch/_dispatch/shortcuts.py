"""A repeated call goes from its arguments straight to its launch, in both passes. The look-up and the launch are native."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from ... import _compiled_module as native
from .._core.call import Call
from .._core.modes import is_plain_eager, is_transformed
from .._cudnn import plans
from .._cudnn.arrangements import Exact, Ragged, copied, is_readable, may_be_short, watched
from .._cudnn.decoding import Decode
from .._cudnn.tables import Launch
from . import autograd

_Launches = list[tuple[Exact, Launch]]

# All that decides how a call runs, besides its arguments. None of these runs Python.
_MODES = (
    torch.is_grad_enabled,
    (torch.is_autocast_enabled, functools.partial(torch.get_autocast_dtype, "cuda")),
    torch._C._get_deterministic_algorithms,
    torch._C._len_torch_dispatch_stack,
    torch._C._is_tracing,
    torch._C._are_functorch_transforms_active,
    functools.partial(getattr, torch.autograd.forward_ad, "_current_level"),
)


class _Known:
    """`take` gives the result for some arguments, or None. The query, the key and the value come first."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.shortcuts = capacity, dict[bytes, Callable[..., Any]]()
        self.native = native._Shortcuts(_MODES, self.shortcuts)
        self.take = self.native.take

    def add(self, arguments: tuple[Any, ...], shortcut: Callable[..., Any], grows: bool = False) -> None:
        if len(self.shortcuts) >= self.capacity:
            self.shortcuts.clear()
        if key := self.native.key_of(arguments, grows):
            self.shortcuts[key] = shortcut


known = _Known(plans.CAPACITY)
take = known.take


def is_on_current_gpu(x: Tensor) -> bool:
    return bool(x.is_cuda and x.get_device() == plans.current_device())


@contextlib.contextmanager
def watching() -> Iterator[_Launches]:
    """Collects this thread's launches."""
    watched.launches = []
    try:
        yield watched.launches
    finally:
        watched.launches = None


def _recipe(launches: _Launches, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> native._Recipe | None:
    """None unless one launch made the results from the inputs as they are, and the same sizes will take its plan."""
    if len(launches) != 1 or not is_plain_eager() or is_transformed() or not is_on_current_gpu(inputs[0]):
        return None
    ((a, launch),) = launches
    may_get_its_own_plan = type(a) is Ragged and not may_be_short(a.call)
    is_written = all(any(x is operand for operand in launch.operands) for x in results)
    return launch.recipe(inputs, results) if is_written and not (a.copies or may_get_its_own_plan) else None


class _Training:
    """The backward pass has a launch for each layout of its inputs, which hooks on saved tensors may change."""

    def __init__(self, forward: native._Recipe, call: Call) -> None:
        self.forward, self.known = forward, _Known(8)
        self.fields = [name for name, x in zip(call._fields, call) if isinstance(x, Tensor)]
        self.options = call._replace(**dict.fromkeys(self.fields))

    def backward(self, grad: Tensor, out: Tensor, lse: Tensor, *tensors: Tensor) -> Sequence[Tensor]:
        """What it does if it has no shortcut. The gradient of a sum is expanded, and has one once it is copied."""
        is_direct = autograd.may_skip_dispatcher(grad, out, lse, *tensors)
        inputs = *tensors, copied(grad) if is_direct and not is_readable(grad) else grad, out, lse
        if gradients := self.known.take(*inputs):
            return tuple(gradients)
        call = self.options._replace(**dict(zip(self.fields, tensors)))
        with watching() as launches:
            gradients = autograd.backward(call, *inputs[-3:], False)[:3]
        if is_direct and (recipe := _recipe(launches, inputs, gradients)):
            self.known.add(inputs, recipe)
        return tuple(gradients)


class _Repeated(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, training: _Training, *tensors: Tensor) -> Any:
        out, lse = training.forward(*tensors)
        ctx.training = training
        ctx.save_for_backward(out, lse, *tensors)  # In the order of the long way, which a checkpoint may mix with this.
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out, lse, *tensors = ctx.saved_tensors
        gradients = ctx.training.known.take(*tensors, grad, out, lse) or ctx.training.backward(grad, out, lse, *tensors)
        return None, *gradients, *[None] * (len(tensors) - 3)


def learn(arguments: tuple[Any, ...], call: Call, launches: _Launches, out: Tensor) -> None:
    """`call` was made of these arguments of `take`, and its launches gave `out`."""
    inputs = [x for x in call if isinstance(x, Tensor)]
    given = [x for x in arguments if isinstance(x, Tensor)]
    if not launches or len(given) != len(inputs):
        return
    a = launches[0][0]
    # Decoding reads its mask as the user gave it.
    if not all(x is y or (type(a) is Decode and x is call.bias and y.ndim == 4) for x, y in zip(inputs, given)):
        return
    if not a.call.training:
        if recipe := _recipe(launches, inputs, [out]):
            known.add(arguments, recipe, type(a) is Decode and call.pages is None)
    elif not any(x.requires_grad for x in inputs[3:]):
        if recipe := _recipe(launches, inputs, [out, a.operand("stats")]):
            known.add(arguments, functools.partial(_Repeated.apply, _Training(recipe, a.call)))
