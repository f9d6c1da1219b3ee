"""Divides a trace among cuDNN's own band and soft-capping, a bias, a program, and PyTorch."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._core.program import COMPARISONS
from . import shapes
from .analysis import CONSTANTS, EXACT, LONGEST, facts_of, may_be_deep
from .emit import KNOWN, Steps
from .trace import KEY, QUERY, SCORE, Node

_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_FINITE = frozenset((*CONSTANTS, "read", "to", "add", "sub", "mul", "neg", "abs"))


class Recipe(NamedTuple):
    left: int = -1
    right: int = -1
    softcap: float = 0.0
    program: str = ""
    # The nodes that PyTorch computes for the program. One with a partner is passed as its rank among the two's values.
    inputs: tuple[tuple[int, int | None], ...] = ()
    terms: tuple[tuple[int, int], ...] = ()  # The nodes of the bias, and their signs
    guards: tuple[tuple[int, bool], ...] = ()  # Where these nodes lack these values, the bias is hidden and may be NaN.
    stranded: int | None = None  # A captured tensor whose gradient cannot be had
    factors: tuple[tuple[int, int], ...] = ()  # The nodes by which the query is scaled, and their powers
    documents: int | None = None  # The node of each token's document. The rest then holds within each run of those.
    prefix: tuple[int, int] | None = None  # A node and a constant. Keys before their sum are kept beside causal ones.
    is_sparse: bool = False  # The program hides scores, and so does work that a block mask could skip.
    is_shallow: bool = True


class _Division:
    def __init__(self, nodes: tuple[Node, ...], is_long: bool) -> None:
        self.nodes, self.facts = nodes, facts_of(nodes, math.inf if is_long else LONGEST)
        self.steps, self.lowered = Steps(), dict[int, int]()
        self.inputs: list[tuple[int, int | None]] = []
        self.conditions: list[tuple[int, bool]] = []  # A score is kept where each of these nodes has this value.
        self.terms: list[tuple[int, int]] = []
        self.low, self.high = -math.inf, math.inf  # Of kv_idx - q_idx
        self.documents: int | None = None
        self.unknowns: list[Any] = []

    def constant(self, place: int) -> Any:
        op, held, args = self.nodes[place]
        if op in ("to", "like") and (value := self.constant(args[0])) is not None:
            return value if value in (0, 1) or (math.isinf(value) and self.facts[place].kind == "float") else None
        return held if op in CONSTANTS else None

    def peel(self, place: int) -> list[tuple[int, int]]:
        """Takes masks and learned terms off the outside. What is left is the sum of these nodes with these signs."""
        op, _, args = self.nodes[place]
        if op == "where":
            for kept, hidden, truth in ((args[1], args[2], True), (args[2], args[1], False)):
                if self.constant(hidden) == -math.inf:
                    self.conditions += self.conjuncts(args[0], truth)
                    return self.peel(kept)
        if op in ("add", "sub"):
            for side in (0, 1) if op == "add" else (0,):
                other, sign = args[1 - side], 1 if op == "add" else -1
                if "score" in self.facts[args[side]].sources and "score" not in self.facts[other].sources:
                    if self.facts[other].learned is None:
                        return [*self.peel(args[side]), (other, sign)]
                    self.terms.append((other, sign))
                    return self.peel(args[side])
        return [(place, 1)]

    def conjuncts(self, place: int, truth: bool) -> Iterator[tuple[int, bool]]:
        op, _, args = self.nodes[place]
        name = op.replace("bitwise_", "logical_") if all(self.facts[i].kind == "bool" for i in args) else ""
        if name in ("logical_not", "logical_and" if truth else "logical_or"):
            for i in args:
                yield from self.conjuncts(i, truth != (name == "logical_not"))
        elif self.constant(place) != truth:
            yield place, truth

    def linear(self, place: int) -> tuple[int, int, int] | None:
        """The factors of q_idx and kv_idx, and the constant."""
        op, held, args = self.nodes[place]
        if place in (QUERY, KEY) or op == "int":
            return int(place == QUERY), int(place == KEY), held if op == "int" else 0
        if (
            self.documents is not None
            and op == "read"
            and (form := shapes.within_document(self.nodes, place, self.documents))
        ):
            # Such as a document's start. It counts as a huge number of its own, so a band is left only if it cancels.
            self.unknowns += [] if form in self.unknowns else [form]
            return (0, 0, 2 ** (64 * (1 + self.unknowns.index(form)))) if self.facts[place].kind == "int" else None
        if op == "neg":
            return self.combined(None, args[0], -1)
        return self.combined(args[0], args[1], 1 if op == "add" else -1) if op in ("add", "sub") else None

    def combined(self, first: int | None, second: int, sign: int) -> tuple[int, int, int] | None:
        a, b = (0, 0, 0) if first is None else self.linear(first), self.linear(second)
        return a and b and (a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2])

    def band(self, place: int, truth: bool) -> tuple[float, float] | None:
        """The least and the greatest kv_idx - q_idx, if the condition says just that."""
        op, _, args = self.nodes[place]
        if op not in _OPPOSITE:
            return None
        op = op if truth else _OPPOSITE[op]
        (small, large), strict = args if op[0] == "l" else args[::-1], int(op[1] == "t")
        if self.nodes[small][0] == "abs" and self.nodes[large][0] == "int":
            inner, width = self.linear(self.nodes[small][2][0]), self.nodes[large][1] - strict
            if inner and inner[:2] in ((1, -1), (-1, 1)):
                return -inner[1] * inner[2] - width, -inner[1] * inner[2] + width
        gap = self.combined(large, small, -1)
        if gap and gap[:2] == (1, -1):
            return -math.inf, gap[2] - strict
        return (strict - gap[2], math.inf) if gap and gap[:2] == (-1, 1) else None

    def is_band(self, place: int, truth: bool, shift: int) -> bool:
        """Narrows the band, which always holds its diagonal, and says whether that is all of the condition."""
        low, high = self.band(place, truth) or (math.nan, math.nan)
        if not all(math.isinf(x) or abs(x) < 2**30 for x in (low, high)):
            return False
        self.low, self.high = max(self.low, min(low - shift, 0)), min(self.high, max(high - shift, 0))
        return low <= shift <= high

    def prefix(self, place: int, truth: bool) -> tuple[int, int] | None:
        """Where the prefix ends, if the condition is that or causal."""
        hidden = list(self.conjuncts(place, not truth))  # A score is hidden where all of these hold.
        for (causal, hides), (other, is_negated) in (hidden, hidden[::-1]) if len(hidden) == 2 else ():
            if self.band(causal, not hides) == (-math.inf, 0) and not is_negated:
                return shapes.prefix_end(self.nodes, self.facts, other)
        return None

    def scaled(self, place: int) -> tuple[int, float]:
        """A node as another times a constant."""
        op, _, args = self.nodes[place]
        for side in {"mul": (0, 1), "div": (0,)}.get(op, ()):
            if factor := self.constant(args[1 - side]):
                return args[side], factor if op == "mul" else 1 / factor
        return place, 1.0

    def softcap(self, core: int) -> float:
        """Finds c * tanh(score / c), and has it stand for the score if nothing else uses that."""
        uses = [i for op, _, args in self.nodes for i in (args[:1] if op == "like" else args)]
        for place in range(len(self.nodes)):
            tanh, cap = self.scaled(place)
            if self.nodes[tanh][0] == "tanh" and cap > 0:
                inner = self.nodes[tanh][2][0]
                source, factor = self.scaled(inner)
                alone = all(uses.count(i) == 1 for i in {SCORE, inner, tanh} - {place})
                if source == SCORE and alone and core >= place and math.isclose(cap * factor, 1, rel_tol=1e-12):
                    self.lowered[place] = self.steps.leaf("score")
                    return float(cap)
        return 0.0

    def is_wide(self, place: int) -> bool:
        return self.facts[place].kind == "int" and self.facts[place].bound >= EXACT

    def operation(self, place: int) -> str | None:
        """The kernel's name for a node's operation, if it does that exactly."""
        op, held, args = self.nodes[place]
        kind, kinds = self.facts[place].kind, {self.facts[i].kind for i in args}
        if self.is_wide(place):
            return None
        if op == "to":
            return "to" if kind != "float" or held.itemsize >= 4 or "score" in self.facts[place].sources else None
        if kind == "bool" and op not in COMPARISONS and op != "where":
            op = {"add": "logical_or", "mul": "logical_and"}.get(op, op.replace("bitwise_", "logical_"))
            return op if op in KNOWN and kinds == {"bool"} else None
        return op if op in KNOWN else None

    def input(self, place: int, partner: int | None = None) -> int:
        if (place, partner) not in self.inputs:
            self.inputs.append((place, partner))
        return self.steps.leaf("input", self.inputs.index((place, partner)))

    def lower(self, place: int) -> int:
        if place not in self.lowered:
            self.lowered[place] = self._lower(place)
        return self.lowered[place]

    def _lower(self, place: int) -> int:
        (op, held, args), fact, s = self.nodes[place], self.facts[place], self.steps
        if (value := self.constant(place)) is not None:
            return s.place(float(value))
        if place == SCORE or (place in (QUERY, KEY) and not self.is_wide(place)):
            return s.leaf("score") if place == SCORE else s.leaf("index", held)
        name = self.operation(place)
        if "score" in fact.sources:
            if name is None:
                raise NotImplementedError(
                    f"cudnn.torch.flex_attention cannot express the operation '{op}' giving {fact.kind} on a value "
                    "that depends on the score"
                )
        elif name is None or not (fact.sources >= {2, 3} or fact.sources in ({2}, {3})):
            return self.input(place)
        elif name in COMPARISONS and all(map(self.is_wide, args)):
            # Rounding could make two large integers equal. Their ranks are small, and are ordered alike.
            if any(self.facts[i].sources >= {2, 3} for i in args):
                return self.input(place)
            return s(name, self.input(args[0], args[1]), self.input(args[1], args[0]))
        operands = [self.lower(i) for i in args]
        if name == "to":
            return s("ne", operands[0], 0.0) if fact.kind == "bool" else operands[0]
        return s(name, *operands)

    def is_finite(self, place: int) -> bool:
        op, _, args = self.nodes[place]
        return self.facts[place].kind != "float" or (op in _FINITE and all(map(self.is_finite, args)))


@functools.lru_cache(maxsize=256)
def recipe(nodes: tuple[Node, ...], score: int, mask: int | None, shift: int, is_long: bool, cuts: str = "") -> Recipe:
    """`score` and `mask` are the nodes that the two functions returned. The band is about kv_idx - q_idx = shift.

    `cuts` may name "documents" and "prefix", if the caller can cut the sequence at those.
    """
    if score != SCORE and (scaled := shapes.without_factor(nodes, facts_of(nodes, math.inf))):
        rest, product, factor = scaled
        r = recipe(tuple(rest), SCORE if score == product else score, mask, shift, is_long, cuts)
        return r._replace(factors=(*r.factors, (factor, 1 if nodes[product][0] == "mul" else -1)))
    r = _recipe(nodes, score, mask, shift, is_long, cuts)
    # A part of the sequence has positions of its own, so nothing else may depend on them.
    if (r.documents is not None or r.prefix) and (r.inputs or r.terms or '"index"' in r.program):
        return _recipe(nodes, score, mask, shift, is_long, "")
    return r


def _recipe(nodes: tuple[Node, ...], score: int, mask: int | None, shift: int, is_long: bool, cuts: str) -> Recipe:
    d = _Division(nodes, is_long)
    if mask is not None:
        if d.facts[mask].kind != "bool":
            raise TypeError(f"mask_mod must return a bool, not a value of kind {d.facts[mask].kind}")
        d.conditions += d.conjuncts(mask, True)
    (core, _), *addends = d.peel(score)
    if d.facts[core].learned is not None:
        return Recipe(stranded=d.facts[core].learned)
    softcap, s = d.softcap(core), d.steps
    value = d.lower(core)
    for place, sign in addends:
        value = s("add" if sign > 0 else "sub", value, d.lower(place))
    prefix, conditions = None, list(d.conditions)
    for condition in d.conditions if "documents" in cuts else ():
        if d.documents is None and (ids := shapes.document_ids(nodes, d.facts, *condition)) is not None:
            d.documents = ids
            conditions.remove(condition)
    if "prefix" in cuts and len(d.conditions) == 1 and (prefix := d.prefix(*d.conditions[0])):
        d.high, conditions = 0, []
    conditions = [x for x in conditions if not d.is_band(*x, shift)]
    keep = s.one
    for place, truth in conditions:
        keep = s("logical_and", keep, d.lower(place) if truth else s("logical_not", d.lower(place)))
    masked = s("where", keep, value, -math.inf) if conditions else value
    guards = [x for x in conditions if "score" not in d.facts[x[0]].sources]
    return Recipe(
        -1 if math.isinf(d.low) else int(-d.low),
        -1 if math.isinf(d.high) else int(d.high),
        softcap,
        "" if s.steps[masked] == ("score",) else s.text(masked, value),
        tuple(d.inputs),
        tuple(d.terms),
        () if all(d.is_finite(place) for place, _ in d.terms) else tuple(guards),
        documents=d.documents,
        prefix=prefix,
        is_sparse=bool(conditions),
        is_shallow=not may_be_deep(nodes, d.facts, score),
    )
