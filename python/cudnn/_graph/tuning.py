"""pygraph.tune, with its progress bar and its table of results."""

from __future__ import annotations

import dataclasses
import numbers
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Callable, TextIO

from .._compiled_module import _Graph, heur_mode


@dataclasses.dataclass(frozen=True)
class TunedPlan:
    """One plan that tuning looked at."""

    name: str
    microseconds: float | None  # Of one run: the median over its rounds. None if it was not timed.
    rounds: int  # Slow plans leave early.
    workspace: int | None  # In bytes.
    origin: int | None  # Its index before tuning. None if the knob search found it.
    note: str  # Why it was not timed.


class TuningResult(tuple[TunedPlan, ...]):
    """The timed plans, in the order that the graph now has them, then the others. It prints as a table."""

    def __repr__(self) -> str:
        best = self[0].microseconds if self else None
        rows = [("plan", "time (us)", "vs best", "rounds", "workspace", "origin", "")]
        rows += [
            (
                plan.name,
                "-" if plan.microseconds is None else f"{plan.microseconds:.2f}",
                f"{plan.microseconds / best:.2f}x" if plan.microseconds and best else "-",
                str(plan.rounds),
                "-" if plan.workspace is None else str(plan.workspace),
                "search" if plan.origin is None else str(plan.origin),
                plan.note.partition("\n")[0],
            )
            for plan in self
        ]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), note] for name, *figures, note in rows)
        return "\n".join("  ".join(line).rstrip() for line in lines)


class _ProgressBar:
    """One line, which is written over and erased at the end."""

    _WIDTH = 24

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._line = stream, ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        filled = self._WIDTH * done // max(total, 1)
        self._show(f"cudnn: {stage:<9} [{'#' * filled:<{self._WIDTH}}] {done}/{total}")

    def erase(self) -> None:
        self._show("")

    def _show(self, line: str) -> None:
        if line != self._line:
            print(f"\r{line:<{len(self._line)}}\r", end="", file=self._stream, flush=True)
            self._line = line


def _check_type(name: str, value: object, kind: type, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"tune: {name} must be {wanted}, not {type(value).__name__}")


class Tuning(_Graph):
    def tune(
        self,
        tensor_dict: Mapping[Any, Any],
        *,
        handle: int | None = None,
        modes: Sequence[heur_mode] | None = None,
        search_knobs: bool = False,
        seconds: float = 30,
        rounds: int = 25,
        threads: int = 0,
        progress: bool | Callable[[str, int, int], object] = True,
    ) -> TuningResult:
        """Builds all candidates, times them on these buffers, keeps them fastest first and selects index 0.

        It takes the build steps that are left and allocates its own workspace. `modes` are asked only if the graph has
        no candidates. `seconds` is the budget for building and timing. `progress` draws a bar if stderr is a terminal;
        a function gets (stage, done, total) instead, and cancels tuning by raising.
        """
        _check_type("tensor_dict", tensor_dict, Mapping, "a mapping from tensors to buffers")
        _check_type("seconds", seconds, numbers.Real, "a number")
        _check_type("rounds", rounds, numbers.Integral, "an int")
        _check_type("threads", threads, numbers.Integral, "an int")
        if modes is not None:
            _check_type("modes", modes, Sequence, "a list of heur_mode")
            for mode in modes:
                _check_type("each of modes", mode, heur_mode, "a heur_mode")
        if not callable(progress):
            _check_type("progress", progress, bool, "a bool or a function")
        bar = _ProgressBar(sys.stderr) if progress is True and sys.stderr and sys.stderr.isatty() else None
        report = progress if callable(progress) else bar
        try:
            rows = self._tune(tensor_dict, handle, modes, bool(search_knobs), seconds, rounds, threads, report)
        finally:
            if bar:
                bar.erase()
        return TuningResult(
            TunedPlan(name, time if timed else None, timed, None if size < 0 else size, None if at < 0 else at, note)
            for name, time, timed, size, at, note in rows
        )
