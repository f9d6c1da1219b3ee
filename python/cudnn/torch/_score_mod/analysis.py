"""What is known of each node of a trace without computing it."""

from __future__ import annotations

import math
from typing import NamedTuple

from .._core.call import DEEP
from .._core.program import COMPARISONS
from .trace import Node, kind_of

LONGEST = 2**22  # The most queries or keys for which the kernel does arithmetic on their indices.
EXACT = 2**24  # The kernel computes in float32, which holds every integer below this.
CONSTANTS = ("bool", "int", "float")
_KEEP_KIND = (
    "abs", "neg", "square", "relu", "floor", "ceil", "round", "trunc", "sign", "detach", "add", "sub", "mul",
    "floor_divide", "remainder", "fmod", "pow", "minimum", "maximum", "where",
)  # fmt: skip


class Fact(NamedTuple):
    kind: str  # One of CONSTANTS
    sources: frozenset[int | str]  # The axes that it varies along, "score", and "tensor" if it reads one
    learned: int | None  # A captured tensor that needs a gradient through it
    bound: float  # Of an integer's magnitude


def _kind(node: Node, operands: list[Fact]) -> str:
    op, held, _ = node
    if op in CONSTANTS:
        return op
    if op in COMPARISONS or op.startswith("logical_"):
        return "bool"
    if op in ("axis", "read", "to", "like"):
        return "int" if op == "axis" else held[1] if op == "read" else kind_of(held) if op == "to" else operands[1].kind
    if op in _KEEP_KIND or op.startswith("bitwise_"):
        return max((x.kind for x in operands[op == "where" :]), key=CONSTANTS.index)
    return "float"


def _bound(node: Node, bounds: list[float], longest: float) -> float:
    op, held, _ = node
    if op in ("axis", "int"):
        return longest if op == "axis" else abs(held)
    if op in ("add", "sub", "mul"):
        return math.inf if math.inf in bounds else math.prod(bounds) if op == "mul" else sum(bounds)
    if op in ("abs", "neg", "relu", "sign", "minimum", "maximum", "where") or (op == "to" and held.itemsize >= 4):
        return max(bounds)
    if op in ("remainder", "fmod") and bounds[0] < math.inf:  # What comes from a tensor may be of a type that wraps.
        return bounds[1]
    return bounds[0] if op in ("floor_divide", "like") else math.inf


def facts_of(nodes: tuple[Node, ...], longest: float) -> list[Fact]:
    facts: list[Fact] = []
    for node in nodes:
        op, held, args = node
        operands = [facts[i] for i in args]
        kind = _kind(node, operands)
        if op == "read" and any(x.kind != "int" for x in operands):
            raise TypeError("score_mod and mask_mod can index a tensor only with integers")
        if op == "where" and operands[0].kind != "bool":
            raise TypeError(f"the condition of 'where' must be a bool, not of kind {operands[0].kind}")
        if op.startswith("bitwise_") and kind == "float":
            raise TypeError(f"'{op}' takes no floats; put the comparisons beside &, | and ~ in parentheses")
        operands = operands[:1] if op == "like" else operands
        own = {"score": ["score"], "axis": [held], "read": ["tensor"]}.get(op, [])
        learned = (
            held[0] if op == "read" and held[2] else next((x.learned for x in operands if x.learned is not None), None)
        )
        facts.append(
            Fact(
                kind,
                frozenset(own).union(*(x.sources for x in operands)),
                learned if kind == "float" and op != "detach" else None,
                _bound(node, [x.bound for x in operands], longest)
                if kind == "int"
                else 1
                if kind == "bool"
                else math.inf,
            )
        )
    return facts


def may_be_deep(nodes: tuple[Node, ...], facts: list[Fact], score: int) -> bool:
    """Whether a huge finite constant, or a tensor's value, may reach that node as a mask would.

    A tensor that multiplies the score or a position, as ALiBi's slopes do, does not count.
    """
    reaching: list[set[str]] = []
    for (op, held, args), fact in zip(nodes[: score + 1], facts):
        found = [reaching[i] for i in (args[:1] if op == "like" else args)]
        if op in ("score", "axis"):
            found = [{"scaled"}]
        elif op in ("int", "float"):
            found = [{"constant"}] if DEEP <= abs(held) < math.inf else []
        elif op == "read":
            found = [{"tensor"}] if fact.kind == "float" else []
        elif fact.kind == "bool" or op in ("sin", "cos", "tanh", "sigmoid", "erf", "sign"):
            found = []
        elif op in ("mul", "div") and any("scaled" in x for x in found):
            found = [x if "scaled" in x else x - {"tensor"} for x in found]
        reaching.append(set().union(*found))
    return bool(reaching[score] - {"scaled"})
