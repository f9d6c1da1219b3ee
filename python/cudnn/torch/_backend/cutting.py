"""Cuts a listing into regions, and what is left to PyTorch."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from .listing import Line, Listing, lines_in, replaced
from .region import Region
from .report import Report
from .translation import is_view, metas_in, reason_to_leave, root
from .views import VIEWS

_COPY = torch.ops.aten.copy_.default


def _mutates(line: Line) -> bool:
    """What has no schema, such as a loop, may. Nor may anything pass a change of streams."""
    schema = getattr(line.target, "_schema", None)
    return not line.is_pure and (schema is None or schema.is_mutable or schema.name.startswith("streams::"))


def _left(lines: list[Line]) -> dict[Line, str]:
    """With the reasons. A model's layers repeat, and each kind of call is tried once."""
    reasons: dict[str, str | None] = {}
    left = {}
    for line in lines:
        kind = repr((line.target, line.meta, line.is_fixed, replaced((line.args, line.kwargs), _what_it_holds)))
        if kind not in reasons:
            reasons[kind] = None if line.target is operator.getitem else reason_to_leave(line)
        if why := reasons[kind]:
            left[line] = why
    return left


def _what_it_holds(line: Line) -> Any:
    return line.meta, line.is_fixed


def _runs(lines: list[Line], left: dict[Line, str]) -> list[list[Line]]:
    """The lines in runs, of which the even ones are PyTorch's and the odd ones are regions.

    A region keeps its lines in the program's order, so that memory is freed as early as the program meant it to be.
    It grows until a line needs something that PyTorch can compute only after it.
    """
    runs: list[list[Line]] = [[], [], []]
    place: dict[Line, int] = {}
    barrier = -1  # The last run with a line that nothing may pass
    for line in lines:
        earliest = max([place.get(root(x), 0) for x in line.operands], default=0)
        last = len(runs) - 1
        if line.target is operator.getitem:
            at = earliest
        elif line not in left:
            is_elsewhere = runs[-2] and next(metas_in(runs[-2][0].meta)).device != next(metas_in(line.meta)).device
            at = last + 1 if last in (earliest, barrier) or is_elsewhere else last - 1
        elif _mutates(line):
            at = barrier = last
        else:
            at = last if earliest >= last - 1 or barrier == last or (runs[-1] and not line.is_pure) else last - 2
        runs += [[], []] * (at > last)
        runs[at].append(line)
        place[line] = at
    return runs


def _join_copies(lines: list[Line], fresh: set[Line], read: set[Line]) -> None:
    """The copies that end a graph update buffers, such as a batch norm's statistics. One call does many."""
    groups = defaultdict(list)
    while lines and lines[-1].target is _COPY and lines[-1].args[1] in fresh and lines[-1] not in read:
        if lines[-1].args[0].target is not None or lines[-1].args[0].meta != lines[-1].args[1].meta:
            break
        groups[lines[-1].meta[2:]].append(lines.pop().args[:2])
    pairs = ([*map(list, zip(*group))] for group in groups.values())
    lines += [Line(torch._foreach_copy_, tuple(pair), is_pure=False) for pair in pairs]


def cut(listing: Listing, deterministic: bool, report: Report) -> Listing:
    """The same program, in which each region is one line."""
    own = [line for line in listing.lines if not is_view(line)]
    left = _left(own)
    runs = _runs(own, left)
    needed = {root(x) for x in lines_in(listing.outputs)}
    for run in runs:
        inside = set(run)
        needed.update(root(x) for line in run for x in line.operands if root(x) not in inside)
    regions = {i: Region(run, [x for x in run if x in needed]) for i, run in enumerate(runs) if i % 2 and run}
    with ThreadPoolExecutor(8) as pool:  # Each thread takes a handle of cuDNN.
        refusals = dict(zip(regions, pool.map(lambda region: region.build(deterministic), regions.values())))

    stand_ins: dict[Line, Line] = {line: line for line in listing.inputs}
    lines: list[Line] = []

    def emitted(line: Line) -> Line:
        """Each view comes just before its first reader."""
        if line not in stand_ins:
            args, kwargs = replaced((line.args, line.kwargs), emitted)
            stand_ins[line] = Line(line.target, args, kwargs, line.meta, line.is_pure)
            lines.append(stand_ins[line])
        return stand_ins[line]

    fresh: set[Line] = set()
    for i, run in enumerate(runs):
        if i in regions and not refusals[i]:
            lines.append(call := Line(regions[i], tuple(map(emitted, regions[i].inputs))))
            results = [Line(operator.getitem, (call, j), meta=x.meta) for j, x in enumerate(regions[i].outputs)]
            stand_ins.update(zip(regions[i].outputs, results))
            lines += results
            fresh.update(results)
            report.add_region(_names(run), regions[i].graph)
            continue
        for line in run:
            emitted(line)
            for name in _names([line]):
                report.left[name, left.get(line) or f"its region was refused: {refusals[i]}"] += 1
    read = {*(stand_ins[root(x)] for x in lines_in(listing.outputs)), *(x for line in lines for x in line.operands)}
    _join_copies(lines, fresh, read)
    return Listing(listing.inputs, lines, replaced(listing.outputs, emitted))


def _names(lines: Iterable[Line]) -> list[Any]:
    """Of those that do work. The others are views, pick a result, or compute a size."""
    targets = (line.target for line in lines if isinstance(line.target, torch._ops.OperatorBase))
    return [str(target) for target in targets if not getattr(target, "is_view", False) and target not in VIEWS]
