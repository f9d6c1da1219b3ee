"""A traced score_mod, as text that can pass through an operator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from torch import Tensor


def evaluate(program: str, scores: Tensor, captured: Sequence[Tensor]) -> Tensor:
    raise NotImplementedError


def derivative(program: str, scores: Tensor, captured: Sequence[Tensor]) -> Tensor:
    raise NotImplementedError


def emit(
    program: str, graph: Any, scores: Any, captured: Sequence[Any]
) -> tuple[Any, Callable[[Any, Any], Any] | None]:
    raise NotImplementedError
