"""A traced score_mod, as text that can pass through an operator.

It is the JSON of [steps, value, slope]. A step is ["score"], ["index", axis], ["input", number], ["constant", value],
or an operation and the places of its operands. `value` is the place of the new score, and `slope` that of its
derivative, or null for 1. Every step is a float; a truth value is 0 or 1.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor

COMPARISONS = {"eq": "cmp_eq", "ne": "cmp_neq", "lt": "cmp_lt", "le": "cmp_le", "gt": "cmp_gt", "ge": "cmp_ge"}
# Their names in torch, and in pygraph.
OPERATIONS = {
    **{name: name for name in ("add", "sub", "mul", "div", "pow", "neg", "abs", "floor", "ceil")},
    **{name: name for name in ("exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "sigmoid", "erf")},
    **{"minimum": "min", "maximum": "max", "where": "binary_select", **COMPARISONS},
}
LEAVES = ("score", "index", "input", "constant")


@functools.lru_cache(maxsize=256)
def _parsed(program: str) -> tuple[list[list[Any]], int, int | None]:
    steps, value, slope = json.loads(program)
    return steps, value, slope


def _compute(steps: list[list[Any]], wanted: int, scores: Tensor, captured: Sequence[Tensor]) -> Tensor:
    last_use = {x: place for place, (op, *args) in enumerate(steps[: wanted + 1]) if op not in LEAVES for x in args}
    values: dict[int, Tensor] = {}
    for place, (op, *args) in enumerate(steps[: wanted + 1]):
        if op == "score":
            x = scores
        elif op == "index":
            x = torch.arange(scores.shape[args[0]], device=scores.device).view((-1, 1) if args[0] == 2 else -1)
        elif op == "input":
            x = captured[args[0]]
        elif op == "constant":
            x = scores.new_full((), args[0])
        else:
            first, *others = (values[i] for i in args)
            x = getattr(torch, op)(first != 0 if op == "where" else first, *others)
            values = {i: value for i, value in values.items() if last_use.get(i, 0) > place}
        values[place] = x.to(scores.dtype)
    return values[wanted].expand(scores.shape)


def evaluate(program: str, scores: Tensor, captured: Sequence[Tensor]) -> Tensor:
    steps, value, _ = _parsed(program)
    return _compute(steps, value, scores, captured)


def derivative(program: str, scores: Tensor, captured: Sequence[Tensor]) -> Tensor:
    steps, _, slope = _parsed(program)
    return scores.new_ones(()) if slope is None else _compute(steps, slope, scores, captured)


class _Emitter:
    """cuDNN's engines want the first operand of each operation to be computed, with the dims of the scores. They also
    take a comparison of indices that feeds a selection for a mask, so no index or comparison is used as it is."""

    def __init__(self, steps: list[list[Any]], scores: Any, captured: Sequence[Any]) -> None:
        self.steps, self.scores, self.captured = steps, scores, captured
        self.made: dict[int, Any] = {}
        self.zeros: Any = None

    def operand(self, g: Any, place: int, adds: bool = False) -> Any:
        """A later operand, which may be a constant. Only an addition reads memory, as it does for a bias."""
        op, *args = self.steps[place]
        if op == "constant":
            return g.tensor_scalar(float(args[0]))
        return self.captured[args[0]] if op == "input" and adds else self.full(g, place)

    def full(self, g: Any, place: int) -> Any:
        if place not in self.made:
            self.made[place] = self._make(g, place)
        return self.made[place]

    def _make(self, g: Any, place: int) -> Any:
        op, *args = self.steps[place]
        if op == "score":
            return self.scores
        if op == "index":
            return g.abs(g.gen_index(self.scores, args[0]))
        if op in LEAVES:
            if self.zeros is None:
                self.zeros = g.mul(g.abs(g.gen_index(self.scores, 3)), g.tensor_scalar(0.0))
            return g.add(self.zeros, self.operand(g, place, True))
        if op == "where":
            return select(g, self.full(g, args[0]), self.full(g, args[1]), self.operand(g, args[2]))
        if op in ("add", "mul") and self.steps[args[0]][0] in ("constant", "input"):
            args.reverse()
        return getattr(g, OPERATIONS[op])(self.full(g, args[0]), *(self.operand(g, i, op == "add") for i in args[1:]))


def select(g: Any, condition: Any, chosen: Any, other: Any) -> Any:
    return g.binary_select(chosen, other, g.cmp_neq(condition, g.tensor_scalar(0.0)).set_data_type(torch.bool))


def emit(
    program: str, graph: Any, scores: Any, captured: Sequence[Any]
) -> tuple[Any, Callable[[Any, Any], Any] | None]:
    """Gives the new scores, and what takes their gradient to that of `scores`, or None if they are the same."""
    steps, value, slope = _parsed(program)
    emitter = _Emitter(steps, scores, captured)
    result = emitter.full(graph, value)
    if slope is None:
        return result, None

    def gradient(g: Any, d: Any) -> Any:
        if steps[slope][0] == "constant":
            return g.mul(d, emitter.operand(g, slope))
        # Some programs have an engine only with a product first. Where a score is hidden, its slope may be NaN.
        d = g.mul(d, g.tensor_scalar(1.0))
        return select(g, d, g.mul(d, emitter.full(g, slope)), g.tensor_scalar(0.0))

    # The slope may read the result, and what the padding mask selects from must have no other reader.
    return graph.mul(result, graph.tensor_scalar(1.0)), gradient
