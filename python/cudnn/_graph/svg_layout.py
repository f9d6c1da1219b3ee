"""A small layered layout, for drawing graphs where Graphviz is absent.

Boxes take the even rows. An arrow has a cell in each row that it crosses, and the last of those holds its text, so
nothing overlaps. Clusters lie in lanes of their own, beside that of the other boxes.
"""

from __future__ import annotations

import dataclasses
import heapq
import itertools
from collections.abc import Sequence

GAP = 16.0
ROW_GAP = 22.0
_SWEEPS = 8
_MOST_CROSSED = 1_000_000  # Each row that an arrow crosses is a cell.


@dataclasses.dataclass(eq=False)
class Cell:
    """`x` and `y` are its center. Arrows pass at `x`, with `left` and `right` of the cell to either side."""

    left: float
    right: float
    height: float
    cluster: int = -1
    row: int = 0
    x: float = 0.0
    y: float = 0.0
    row_height: float = 0.0
    above: list[Cell] = dataclasses.field(default_factory=list, repr=False)
    below: list[Cell] = dataclasses.field(default_factory=list, repr=False)


def _rank(count: int, links: Sequence[tuple[int, int]]) -> list[int]:
    """Each box's layer, as near to its readers as can be. In the cycle of an invalid graph, one link points up."""
    readers: list[list[int]] = [[] for _ in range(count)]
    waiting = [0] * count
    for source, target in links:
        readers[source].append(target)
        waiting[target] += 1
    ready = [box for box in range(count) if not waiting[box]]
    position: dict[int, int] = {}
    unplaced = iter(range(count))
    while len(position) < count:
        box = heapq.heappop(ready) if ready else next(unplaced)
        if box not in position:
            position[box] = len(position)
            for reader in readers[box]:
                waiting[reader] -= 1
                if not waiting[reader]:
                    heapq.heappush(ready, reader)

    later: list[list[int]] = [[] for _ in range(count)]
    for link in links:
        first, second = sorted(link, key=position.__getitem__)
        if first != second:
            later[first].append(second)
    ranks = [0] * count
    for box in position:
        for other in later[box]:
            ranks[other] = max(ranks[other], ranks[box] + 1)
    for box in reversed(position):
        ranks[box] = min((ranks[other] - 1 for other in later[box]), default=ranks[box])
    return ranks


def _pack(row: list[Cell], wishes: list[float]) -> None:
    """Puts the cells in order, as near to their wishes as they can be: those that would overlap move as one."""
    steps = (before.right + GAP + after.left for before, after in zip(row, row[1:]))
    offsets = list(itertools.accumulate(steps, initial=0.0))
    groups: list[tuple[float, int]] = []
    for wish, offset in zip(wishes, offsets):
        total, size = wish - offset, 1
        while groups and groups[-1][0] / groups[-1][1] > total / size:
            other_total, other_size = groups.pop()
            total, size = total + other_total, size + other_size
        groups.append((total, size))
    starts = (total / size for total, size in groups for _ in range(size))
    for cell, start, offset in zip(row, starts, offsets):
        cell.x = start + offset


def _arrange(cells: list[Cell]) -> float:
    """Moves each cell of one cluster towards its neighbors, sweeping down and up. Returns their width, from x = 0."""
    rows = [list(row) for _, row in itertools.groupby(sorted(cells, key=lambda x: x.row), key=lambda x: x.row)]
    for row in rows:
        _pack(row, [0.0] * len(row))
    for sweep in range(_SWEEPS):
        upward = sweep % 2 == 1
        for row in reversed(rows) if upward else rows:
            wishes = {}
            for cell in row:
                near = (cell.below or cell.above) if upward else (cell.above or cell.below)
                places = [other.x for other in near if other.cluster == cell.cluster]
                wishes[cell] = sum(places) / len(places) if places else cell.x
            row.sort(key=wishes.__getitem__)
            _pack(row, [wishes[cell] for cell in row])
    start = min((cell.x - cell.left for cell in cells), default=0.0)
    for cell in cells:
        cell.x -= start
    return max((cell.x + cell.right for cell in cells), default=0.0)


def _route(source: Cell, target: Cell, label: Cell) -> list[Cell]:
    """The cells of an arrow, from its upper end to its lower one."""
    upper, lower = sorted((source, target), key=lambda cell: cell.row)
    label.cluster = lower.cluster
    lane = lower.cluster if upper.cluster >= 0 else -1
    label.row = lower.row - 1 if upper is not lower else lower.row + 1
    path = [upper, *(Cell(0, 0, 0, lane, row) for row in range(upper.row + 1, label.row)), label, lower]
    for first, second in zip(path, path[1:]):
        first.below.append(second)
        second.above.append(first)
    return path


def place(
    boxes: list[Cell], links: Sequence[tuple[int, int]], labels: list[Cell], titles: list[Cell]
) -> tuple[list[list[Cell]], float, float]:
    """Positions the boxes, each link's label and each cluster's title. Returns the links' paths, width and height.

    A title's `left` and `right` grow to the sides of its cluster.
    """
    for box, rank in zip(boxes, _rank(len(boxes), links)):
        box.row = 2 * rank
    crossed = sum(abs(boxes[source].row - boxes[target].row) for source, target in links)
    if crossed > _MOST_CROSSED:
        raise ValueError(f"the arrows cross {crossed} rows, too many to lay out here; give to_dot() to Graphviz")
    paths = [_route(boxes[source], boxes[target], label) for (source, target), label in zip(links, labels)]
    groups: list[list[Cell]] = [[] for _ in range(len(titles) + 1)]
    for cell in (*boxes, *(cell for path in paths for cell in path[1:-1])):
        groups[cell.cluster].append(cell)

    width = _arrange(groups[-1])
    start, lane_end = width, -2
    for title, cells in sorted(zip(titles, groups), key=lambda pair: min(cell.row for cell in pair[1])):
        title.row = min(cell.row for cell in cells) - 1
        if title.row <= lane_end:
            start = width
        lane_end = max(lane_end, *(cell.row for cell in cells))
        inner = _arrange(cells)
        title.left = title.right = max(inner / 2, title.left) + GAP / 2
        title.x = start + GAP + title.left
        for cell in cells:
            cell.x += title.x - inner / 2
        width = max(width, title.x + title.right)

    top = 0.0
    everything = sorted(itertools.chain(titles, *groups), key=lambda cell: cell.row)
    for _, members in itertools.groupby(everything, key=lambda cell: cell.row):
        row = list(members)
        height = max(cell.height for cell in row)
        for cell in row:
            cell.y, cell.row_height = top + height / 2, height
        top += height + ROW_GAP
    return paths, width, top
