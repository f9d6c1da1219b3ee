#!/usr/bin/env python3
"""Draws docs/performance.svg from the first table of docs/performance.md."""

from __future__ import annotations

import math
from html import escape
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
LEFT, DECADE, ROW = 380, 190, 26


def ratios(page: str) -> list[tuple[str, float]]:
    """Each step, and NVIDIA's cost over ours."""
    table = next(block for block in page.split("\n\n") if block.startswith("| Step | Unit | Ours | NVIDIA |"))
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in table.splitlines()[2:]]
    return [(step.replace("`", ""), float(theirs) / float(ours)) for step, _, ours, theirs, *_ in rows]


def picture(page: str) -> str:
    rows = ratios(page)
    width, bottom = LEFT + 2 * DECADE + 40, 36 + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 28}" font-family="sans-serif" '
        'font-size="13"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="20" font-weight="bold">NVIDIA\'s cost over ours, on a log scale</text>',
    ]
    for tick in (1, 3, 10, 30, 100):
        x = LEFT + DECADE * math.log10(tick)
        parts.append(f'<path d="M{x:.0f} 32V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x:.0f}" y="{bottom + 16}" text-anchor="middle">{tick}</text>')
    for i, (step, ratio) in enumerate(rows):
        y, length = 36 + ROW * i, max(DECADE * math.log10(ratio), 0)
        parts.append(f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(step)}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="18" fill="#2a6fb0"/>')
        parts.append(f'<text x="{LEFT + length + 5:.0f}" y="{y + 14}">{ratio:.{2 if ratio < 10 else 0}f}</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    PAGE.with_suffix(".svg").write_text(picture(PAGE.read_text()))
