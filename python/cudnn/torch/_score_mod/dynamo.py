"""Tracing under torch.compile. Dynamo overlooks a stand-in that is among several indices or compared with a symbolic
integer, so there the user's function gets tensors that double for the stand-ins. No kernel reads them."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from .trace import KEY, Row, Trace, Value, dispatch

_AUGMENTED = ("add_", "sub_", "mul_", "div_", "pow_", "floor_divide_", "remainder_")


class Doubles(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace
        self.originals: dict[Tensor, Any] = {}

    def call(self, function: Callable[..., Any], *arguments: Value) -> Any:
        doubles = [self._double(x) for x in arguments]
        with self:
            result = function(*doubles)
        return self._original(result)

    def _double(self, x: Any) -> Any:
        if not isinstance(x, (Value, Row)):
            return x
        dtype = x.dtype if isinstance(x, Value) and x.place <= KEY else self.trace.dtype
        double = torch.empty((), dtype=dtype, device=self.trace.device)
        self.originals[double] = x
        return double

    def _original(self, x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple([self._original(part) for part in x])
        return self.originals.get(x, x) if isinstance(x, Tensor) else x

    def __torch_function__(self, function: Any, types: Any, args: tuple[Any, ...] = (), options: Any = None) -> Any:
        found = self._original(tuple(args))
        if found and isinstance(found[0], Row):
            return self._double(getattr(found[0], function.__name__)(*found[1:]))
        if function.__name__ == "__get__" and isinstance(found[0], Value):
            return function(*args)
        options = {name: self._original(x) for name, x in (options or {}).items()}
        if function.__name__ in _AUGMENTED and isinstance(found[0], Value):  # Dynamo turns `+=` into `add_`.
            self.originals[args[0]] = self.trace.apply(function.__name__[:-1], found, options)
            return args[0]
        return self._double(dispatch(function, found, options))
