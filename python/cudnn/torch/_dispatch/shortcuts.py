"""A repeated call goes from its arguments straight to its launch, in native code and in both passes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Callable

import torch
from torch import Tensor

from ... import _compiled_module as native
from .._core.call import Call, new_philox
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
        self.options: Any = Call._make(None if isinstance(x, Tensor) else x for x in call)

    def backward(self, grad: Tensor, out: Tensor, lse: Tensor, *tensors: Tensor) -> Sequence[Tensor]:
        """What it does if it has no shortcut. The gradient of a sum is expanded, and has one once it is copied."""
        is_direct = autograd.may_skip_dispatcher(grad, out, lse, *tensors)
        grad = copied(grad) if is_direct and not is_readable(grad) else grad
        inputs = *tensors, grad, out, lse
        if gradients := self.known.take(*inputs):
            return tuple(gradients)
        call = self.options._replace(**dict(zip(self.fields, tensors)))
        with watching() as launches:
            gradients = autograd.backward(call, grad, out, lse, False)[:3]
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


# `Function.apply` puts a few microseconds of Python in front of this, for torch.func, which takes no shortcut.
_apply = super(torch.autograd.Function, _Repeated).apply


def _with_philox(shortcut: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    return shortcut(*tensors, new_philox(tensors[0]))


def _has_the_tensors(arguments: tuple[Any, ...], call: Call, decodes: bool) -> bool:
    """Decoding reads a mask as the user gave it."""
    given, inputs = ([x for x in each if isinstance(x, Tensor)] for each in (arguments, call))
    return len(given) == len(inputs) and all(
        x is y or (decodes and x is call.bias and y.ndim == 4) for x, y in zip(inputs, given)
    )


def learn(call: Call, launches: _Launches, out: Tensor, asked: tuple[Any, ...] | None) -> None:
    """The launches of `call` gave `out`. The shortcut is for the arguments that the call was made of, if it can be."""
    if not launches:
        return
    a = launches[0][0]
    drawn = [a.call.philox] if call.philox is None and a.call.philox is not None else []
    inputs = [x for x in call if isinstance(x, Tensor)] + drawn
    if a.call.training and any(x.requires_grad for x in inputs[3:]):
        return
    recipe = _recipe(launches, inputs, [out, a.operand("stats")] if a.call.training else [out])
    if recipe is None:
        return
    shortcut = functools.partial(_apply, _Training(recipe, a.call)) if a.call.training else recipe
    arguments = asked if asked and _has_the_tensors(asked, call, type(a) is Decode) else call[:-2]
    grows = type(a) is Decode and call.pages is None
    known.add(arguments, functools.partial(_with_philox, shortcut) if drawn else shortcut, grows)
