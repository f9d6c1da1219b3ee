"""Keeps a graph's results from silently dropping out of torch's backward pass."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Mapping
from typing import Any

from .._compiled_module import tensor
from ..datatypes import _is_torch_tensor
from .labels import describe


@functools.cache
def _refusal() -> Any:
    """An autograd function that marks a result in place. It is made late, since torch is optional."""

    def forward(context: Any, result: Any, message: str, *_: Any) -> Any:
        context.mark_dirty(result)
        context.cudnn_message = message
        return result

    def backward(context: Any, _: Any) -> None:
        raise RuntimeError(context.cudnn_message)

    base = importlib.import_module("torch").autograd.Function
    return type("CudnnGraph", (base,), {"forward": staticmethod(forward), "backward": staticmethod(backward)})


def refuse_gradients(inputs: Mapping[tensor, Any], results: Iterable[Any]) -> None:
    """If an input requires a gradient, a backward pass that reaches a result raises an error that names it."""
    learned = {x: array for x, array in inputs.items() if getattr(array, "requires_grad", False)}
    if not learned or not importlib.import_module("torch").is_grad_enabled():
        return
    message = (
        f"this call has no backward pass, but torch needs the gradient of {', '.join(map(describe, learned))}. "
        "Call the cudnn.Graph with only torch tensors, by position and with no keywords, or pass detach() of it"
    )
    for result in filter(_is_torch_tensor, results):
        # A buffer that is used again has the mark already, and a leaf that requires a gradient cannot take it.
        if hasattr(result.grad_fn, "cudnn_message") or (result.is_leaf and result.requires_grad):
            continue
        try:
            _refusal().apply(result, message, *learned.values())
        except RuntimeError as error:  # torch tracks no writes to some views.
            raise RuntimeError(message) from error
