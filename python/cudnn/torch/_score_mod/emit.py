"""Writes a program: its steps, the functions that are several steps, and its derivative by the score."""

from __future__ import annotations

import json
import math
from typing import Any, Callable

from .._core.program import COMPARISONS, LEAVES, OPERATIONS


class Steps:
    """An int is the place of a step, and a float is a constant."""

    def __init__(self) -> None:
        self.steps: list[tuple[Any, ...]] = []
        self.places: dict[tuple[Any, ...], int] = {}
        self.zero, self.one = self.place(0.0), self.place(1.0)

    def leaf(self, *step: Any) -> int:
        if step not in self.places:
            self.places[step] = len(self.steps)
            self.steps.append(step)
        return self.places[step]

    def place(self, x: float) -> int:
        return self.leaf("constant", x) if isinstance(x, float) else x

    def __call__(self, op: str, *operands: float) -> int:
        args = [self.place(x) for x in operands]
        if op in COMPOSITE:
            return COMPOSITE[op](self, *args)
        if op in ("add", "mul") and (neutral := self.zero if op == "add" else self.one) in args:
            return args[args[0] == neutral]
        if op == "where" and args[1] == args[2]:
            return args[1]
        if op == "pow" and self.steps[args[1]][0] == "constant" and (n := self.steps[args[1]][1]) in range(-8, 9):
            product = self.one  # The kernel's power need not take a negative base.
            for _ in range(abs(int(n))):
                product = self("mul", product, args[0])
            return product if n >= 0 else self("div", 1.0, product)
        return self.leaf(op, *args)

    def _slope(self, y: int, slopes: list[int]) -> int:
        op, *args = self.steps[y]
        if op in LEAVES:
            return self.one if op == "score" else self.zero
        if op in (*COMPARISONS, "floor", "ceil") or all(slopes[x] == self.zero for x in args):
            return self.zero
        if op == "where":
            return self("where", args[0], slopes[args[1]], slopes[args[2]])
        total = self.zero
        for x, partial in zip(args, _PARTIALS[op]):
            if slopes[x] != self.zero:
                total = self("add", total, self("mul", self.place(partial(self, y, *args)), slopes[x]))
        return total

    def text(self, value: int, sloped: int) -> str:
        """The program of `value`, with the slope of `sloped`, from which it differs only where it is hidden."""
        slopes: list[int] = []
        for place in range(sloped + 1):
            slopes.append(self._slope(place, slopes))
        used = {value, slopes[sloped]}
        for place in reversed(range(len(self.steps))):
            if place in used and self.steps[place][0] not in LEAVES:
                used.update(self.steps[place][1:])
        new = {place: i for i, place in enumerate(sorted(used))}
        steps = [
            [op, *(args if op in LEAVES else map(new.get, args))] for op, *args in map(self.steps.__getitem__, new)
        ]
        slope = None if slopes[sloped] == self.one else new[slopes[sloped]]
        return json.dumps([steps, new[value], slope], separators=(",", ":"))


COMPOSITE: dict[str, Callable[..., int]] = {
    "exp2": lambda s, x: s("exp", s("mul", x, math.log(2))),
    "expm1": lambda s, x: s("sub", s("exp", x), 1.0),
    "log2": lambda s, x: s("mul", s("log", x), 1 / math.log(2)),
    "log10": lambda s, x: s("mul", s("log", x), 1 / math.log(10)),
    "log1p": lambda s, x: s("log", s("add", x, 1.0)),
    "reciprocal": lambda s, x: s("div", 1.0, x),
    "square": lambda s, x: s("mul", x, x),
    "tan": lambda s, x: s("div", s("sin", x), s("cos", x)),
    "sinh": lambda s, x: s("mul", s("sub", s("exp", x), s("exp", s("neg", x))), 0.5),
    "cosh": lambda s, x: s("mul", s("add", s("exp", x), s("exp", s("neg", x))), 0.5),
    "relu": lambda s, x: s("where", s("gt", x, 0.0), x, 0.0),
    "sign": lambda s, x: s("sub", s("gt", x, 0.0), s("lt", x, 0.0)),
    "trunc": lambda s, x: s("where", s("lt", x, 0.0), s("ceil", x), s("floor", x)),
    # The operands of these are 0 or 1.
    "logical_not": lambda s, x: s("eq", x, 0.0),
    "logical_and": lambda s, x, y: s("mul", x, y),
    "logical_or": lambda s, x, y: s("maximum", x, y),
    "logical_xor": lambda s, x, y: s("ne", x, y),
}
KNOWN = {*OPERATIONS, *COMPOSITE}


def _share(s: Steps, wins: int, ties: int) -> int:
    return s("add", wins, s("mul", ties, 0.5))


# The derivative of y by each operand.
_PARTIALS: dict[str, tuple[Callable[..., float], ...]] = {
    "add": (lambda s, y, a, b: 1.0, lambda s, y, a, b: 1.0),
    "sub": (lambda s, y, a, b: 1.0, lambda s, y, a, b: -1.0),
    "mul": (lambda s, y, a, b: b, lambda s, y, a, b: a),
    "div": (lambda s, y, a, b: s("div", 1.0, b), lambda s, y, a, b: s("neg", s("div", y, b))),
    "pow": (
        lambda s, y, a, b: s("mul", b, s("pow", a, s("sub", b, 1.0))),
        lambda s, y, a, b: s("mul", y, s("log", a)),
    ),
    "minimum": (
        lambda s, y, a, b: _share(s, s("lt", a, b), s("eq", a, b)),
        lambda s, y, a, b: _share(s, s("gt", a, b), s("eq", a, b)),
    ),
    "maximum": (
        lambda s, y, a, b: _share(s, s("gt", a, b), s("eq", a, b)),
        lambda s, y, a, b: _share(s, s("lt", a, b), s("eq", a, b)),
    ),
    "neg": (lambda s, y, a: -1.0,),
    "abs": (lambda s, y, a: s("sign", a),),
    "exp": (lambda s, y, a: y,),
    "log": (lambda s, y, a: s("div", 1.0, a),),
    "sqrt": (lambda s, y, a: s("div", 0.5, y),),
    "rsqrt": (lambda s, y, a: s("mul", s("div", y, a), -0.5),),
    "sin": (lambda s, y, a: s("cos", a),),
    "cos": (lambda s, y, a: s("neg", s("sin", a)),),
    "tanh": (lambda s, y, a: s("add", s("neg", s("mul", y, y)), 1.0),),
    "sigmoid": (lambda s, y, a: s("mul", y, s("add", s("neg", y), 1.0)),),
    "erf": (lambda s, y, a: s("mul", s("exp", s("neg", s("mul", a, a))), 2 / math.sqrt(math.pi)),),
}
