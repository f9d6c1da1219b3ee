"""Finds the parts of a trace that need no program: documents, a prefix, and a factor that the query can take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .analysis import Fact
from .trace import BATCH, KEY, QUERY, SCORE, Node


def _form(nodes: Sequence[Node], place: int, stand_ins: dict[int, str]) -> Any:
    """Equal for two nodes that compute the same from what the stand-ins name."""
    op, held, args = nodes[place]
    return stand_ins.get(place) or (op, held, tuple(_form(nodes, i, stand_ins) for i in args))


def document_ids(nodes: Sequence[Node], facts: Sequence[Fact], place: int, truth: bool) -> int | None:
    """If the condition is f(b, q_idx) == f(b, kv_idx), the node of its left side."""
    op, _, args = nodes[place]
    if op != ("eq" if truth else "ne"):
        return None
    rows, columns = args if 2 in facts[args[0]].sources else args[::-1]
    if facts[rows].sources - {0, "tensor"} != {2} or facts[columns].sources - {0, "tensor"} != {3}:
        return None
    is_same = _form(nodes, rows, {QUERY: "token"}) == _form(nodes, columns, {KEY: "token"})
    return rows if is_same and facts[rows].kind != "float" else None


def within_document(nodes: Sequence[Node], place: int, ids: int) -> Any:
    """For a node that depends on the tokens only through their document, a value that is equal for equal such nodes."""
    document = _form(nodes, ids, {QUERY: "token"})

    def form(at: int) -> Any:
        op, held, args = nodes[at]
        if document in (_form(nodes, at, {QUERY: "token"}), _form(nodes, at, {KEY: "token"})):
            return "document"
        parts = tuple(map(form, args))
        return None if at in (SCORE, QUERY, KEY) or None in parts else (op, held, parts)

    return form(place)


def prefix_end(nodes: Sequence[Node], facts: Sequence[Fact], place: int) -> tuple[int, int] | None:
    """If the condition is kv_idx < n + c, where n depends at most on b: the node of n, and c."""
    op, _, args = nodes[place]
    if op not in ("lt", "le", "gt", "ge"):
        return None
    small, large = args if op[0] == "l" else args[::-1]
    is_length = facts[large].kind == "int" and facts[large].sources <= {BATCH - 1, "tensor"}
    return (large, int(op[1] == "e")) if small == KEY and is_length else None


def without_factor(nodes: Sequence[Node], facts: Sequence[Fact]) -> tuple[list[Node], int, int] | None:
    """If the score's only use is to be scaled by a learned factor that is the same for all keys, the query can take
    that factor. Gives the nodes with the score in place of the scaled one, then that node, and the factor's."""
    users = [place for place, (op, _, args) in enumerate(nodes) if SCORE in (args[:1] if op == "like" else args)]
    if len(users) != 1:
        return None
    op, _, args = nodes[users[0]]
    if op not in ("mul", "div") or (op == "div" and args[0] != SCORE):
        return None
    factor = args[args[0] == SCORE]
    if facts[factor].learned is None or facts[factor].sources & {3, "score"}:
        return None
    rest: list[Node] = [(op, held, tuple(SCORE if i == users[0] else i for i in args)) for op, held, args in nodes]
    rest[users[0]] = "int", 0, ()
    return rest, users[0], factor
