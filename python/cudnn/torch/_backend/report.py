"""What the backend took, and what it left."""

from __future__ import annotations

import dataclasses
from collections import Counter, deque
from collections.abc import Iterable

from ... import pygraph


@dataclasses.dataclass
class Report:
    """One graph of torch.compile, at one size. Views cost nothing, and are not counted."""

    kind: str
    """"forward", "backward" or "inference"."""
    regions: list[pygraph] = dataclasses.field(default_factory=list)
    """The graphs that run in place of the operators in `taken`."""
    taken: Counter[str] = dataclasses.field(default_factory=Counter)
    """The operators that run in regions, by name."""
    left: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    """The operators that run on their own, by name and reason."""
    seconds: float = 0
    """The time that cutting it and building its regions took."""

    def add_region(self, operators: Iterable[str], graph: pygraph) -> None:
        """Counts one more region."""
        self.taken.update(operators)
        self.regions.append(graph)

    def __str__(self) -> str:
        taken, left = sum(self.taken.values()), sum(self.left.values())
        head = f"{self.kind}: operators taken: {taken}, regions: {len(self.regions)}, operators left: {left}"
        return "\n".join([head, *(f"  {count} x {name}: {why}" for (name, why), count in self.left.most_common())])


reports: deque[Report] = deque(maxlen=256)


def compile_reports(clear: bool = False) -> list[Report]:
    """What `torch.compile(backend="cudnn")` did with each of the last 256 graphs that have run, oldest first."""
    found = list(reports)
    if clear:
        reports.clear()
    return found
