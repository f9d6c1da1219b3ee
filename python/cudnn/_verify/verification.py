"""What `cudnn.verify` returns."""

from __future__ import annotations

import dataclasses

from .._compiled_module import tensor
from .._graph.labels import describe


@dataclasses.dataclass(frozen=True)
class OutputCheck:
    """One output of one plan. The worst element is that with the largest error for what it is allowed."""

    plan: str
    plan_index: int | None  # None for the selected plan.
    output: tensor
    compared: int  # All elements but the undefined ones.
    wrong: int
    index: tuple[int, ...] | None  # None if nothing was compared.
    value: float
    expected: float
    allowed: float

    def __bool__(self) -> bool:
        return self.wrong == 0


@dataclasses.dataclass(frozen=True, repr=False)
class Verification:
    """True if every output is right and no plan wrote where it must not. It prints as a table."""

    checks: tuple[OutputCheck, ...]
    faults: tuple[str, ...]  # Writes outside the outputs, and outputs of which nothing could be checked.
    notes: tuple[str, ...]  # What was not checked, and why.

    def __bool__(self) -> bool:
        return all(self.checks) and not self.faults

    def __repr__(self) -> str:
        rows = [("plan", "output", "wrong", "worst element", "value", "expected", "allowed error")]
        for x in self.checks:
            plan = x.plan if x.plan_index is None else f"{x.plan_index}: {x.plan}"
            worst = ("",) * 4
            if x.index is not None:
                worst = (str(list(x.index)), f"{x.value:.8g}", f"{x.expected:.8g}", f"{x.allowed:.3g}")
            rows.append((plan, x.output.name or describe(x.output), f"{x.wrong} of {x.compared}", *worst))
        widths = [max(map(len, column)) for column in zip(*rows)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        remarks = [*(f"Fault: {x}" for x in self.faults), *(f"Note: {x}" for x in self.notes)]
        return "\n".join([*table, *remarks, "PASSED" if self else "FAILED"])
