"""Has Graphviz draw a picture."""

from __future__ import annotations

import subprocess


def to_svg(dot: str) -> str:
    """The `svg` element alone, which is a whole file and can also stand inside a page."""
    try:
        done = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=False)
    except OSError as error:
        raise RuntimeError(
            f"an SVG picture needs Graphviz, and its program `dot` cannot be run ({error.strerror}). Install it, as "
            "with `apt install graphviz` or `conda install graphviz`; DOT text needs no Graphviz"
        ) from None
    _, tag, rest = done.stdout.decode(errors="replace").partition("<svg")
    if done.returncode or not tag:
        said = done.stderr.decode(errors="replace").strip()
        raise RuntimeError(f"Graphviz's `dot` drew no picture, and ended with status {done.returncode}: {said}")
    return tag + rest
