"""The graphs of the grid and the mutants, by name."""

import functools
import re

from .fusion_grid import GRID
from .mutants import mutants

MUTANTS = functools.cache(mutants)


def describe(graph, name):
    """A mutant's name may leave out the number of its tensor."""
    if name in GRID:
        GRID[name](graph)
    else:
        found = MUTANTS(99)
        graph.deserialize(found.get(name) or next(found[key] for key in found if re.sub(r"#\d+", "", key) == name))
