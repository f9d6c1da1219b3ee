"""A graph's picture as SVG: from Graphviz, or from our own layout."""

from __future__ import annotations

import html
import shutil
import subprocess
import unicodedata

from .svg_layout import GAP, Cell, place

_INK = "#57606a"
_BOX_FONT, _ARROW_FONT = 12, 10
_GRAPHVIZ_SECONDS = 10


def by_graphviz(dot: str) -> str | None:
    """None if `dot` is absent, fails or takes too long."""
    program = shutil.which("dot")
    if not program:
        return None
    try:
        command = [program, "-Tsvg"]
        done = subprocess.run(command, input=dot.encode(), capture_output=True, timeout=_GRAPHVIZ_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    _, tag, rest = done.stdout.decode(errors="replace").partition("<svg")
    return tag + rest or None


def _size(text: str, font: int) -> tuple[float, float]:
    """The font is monospaced, so that widths are known without it."""
    lines = text.split("\n")
    columns = max(sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line) for line in lines)
    return 0.61 * font * columns, 1.25 * font * len(lines)


def _text(text: str, x: float, y: float, font: int, anchor: str = "middle") -> str:
    lines = text.split("\n")
    top = y + font * (0.35 - 0.625 * (len(lines) - 1))
    return "".join(
        f'<text x="{x:.1f}" y="{top + 1.25 * font * i:.1f}" font-size="{font}" text-anchor="{anchor}">'
        f"{html.escape(line)}</text>"
        for i, line in enumerate(lines)
    )


def _rectangle(cell: Cell, top: float, bottom: float, style: str) -> str:
    return (
        f'<rect x="{cell.x - cell.left:.1f}" y="{top:.1f}" width="{cell.left + cell.right:.1f}" '
        f'height="{bottom - top:.1f}" stroke="{_INK}" {style}/>'
    )


def _attachment(box: Cell, neighbors: list[Cell], neighbor: Cell) -> float:
    """Spreads a box's arrows along its side, in the order in which they arrive."""
    position = sorted(neighbors, key=lambda cell: cell.x).index(neighbor)
    return box.x - box.left + (box.left + box.right) * (position + 1) / (len(neighbors) + 1)


def _arrow(path: list[Cell], points_up: bool) -> str:
    """It runs straight through each row and bends only between rows, so it crosses no box."""
    first, last = path[0], path[-1]
    start, end = _attachment(first, first.below, path[1]), _attachment(last, last.above, path[-2])
    x, y = start, first.y + first.row_height / 2
    steps = [f"M{x:.1f},{first.y + first.height / 2:.1f}V{y:.1f}"]
    for cell in path[1:]:
        to, top = end if cell is last else cell.x, cell.y - cell.row_height / 2 - (6 if cell is last else 0)
        bottom = cell.y - cell.height / 2 if cell is last else cell.y + cell.row_height / 2
        middle = (y + top) / 2
        steps.append(f"C{x:.1f},{middle:.1f} {to:.1f},{middle:.1f} {to:.1f},{top:.1f}V{bottom:.1f}")
        x, y = to, bottom
    tip = f"M{start:.1f},{first.y + first.height / 2:.1f}l-3.5,7h7z" if points_up else f"M{x:.1f},{y:.1f}l-3.5,-7h7z"
    return f'<path d="{"".join(steps)}" fill="none" stroke="{_INK}"/><path d="{tip}" fill="{_INK}"/>'


def draw(
    caption: str, clusters: list[str], boxes: list[tuple[str, str, bool, int]], arrows: list[tuple[int, int, str]]
) -> str:
    """Takes what `_Graph._picture` gives, whose text has no character that XML forbids."""

    def centered(text: str, cluster: int = -1) -> Cell:
        width, height = _size(text, _BOX_FONT)
        return Cell(width / 2 + 8, width / 2 + 8, height + 10, cluster)

    cells = [centered(text, cluster) for text, _, _, cluster in boxes]
    titles = [centered(title) for title in clusters]
    labels = [Cell(0, width + 4, height) for width, height in (_size(text, _ARROW_FONT) for *_, text in arrows)]
    paths, width, height = place(cells, [arrow[:2] for arrow in arrows], labels, titles)

    parts = []
    for number, (text, title) in enumerate(zip(clusters, titles)):
        bottom = max(cell.y + cell.height / 2 for cell in cells if cell.cluster == number) + GAP / 2
        frame = _rectangle(title, title.y - title.height / 2, bottom, 'fill="none" stroke-dasharray="5,3"')
        parts.append(f'<g class="cluster">{frame}{_text(text, title.x, title.y, _BOX_FONT)}</g>')
    for (source, _, text), path, label in zip(arrows, paths, labels):
        line = _arrow(path, points_up=path[0] is not cells[source])
        parts.append(f'<g class="edge">{line}{_text(text, label.x + 4, label.y, _ARROW_FONT, "start")}</g>')
    for (text, color, is_tensor, _), cell in zip(boxes, cells):
        style = f'fill="{color}" rx="{10 if is_tensor else 0}"'
        frame = _rectangle(cell, cell.y - cell.height / 2, cell.y + cell.height / 2, style)
        parts.append(f'<g class="node">{frame}{_text(text, cell.x, cell.y, _BOX_FONT)}</g>')

    head = centered(caption)
    whole_width, whole_height = max(width, 2 * head.left) + 2 * GAP, height + head.height + GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{whole_width:.0f}" height="{whole_height:.0f}" '
            f'viewBox="0 0 {whole_width:.0f} {whole_height:.0f}" font-family="monospace" xml:space="preserve">',
            '<rect width="100%" height="100%" fill="white"/>',
            _text(caption, whole_width / 2, (GAP + head.height) / 2, _BOX_FONT),
            f'<g transform="translate({(whole_width - width) / 2:.1f},{head.height + GAP:.1f})">',
            *parts,
            "</g></svg>\n",
        ]
    )
