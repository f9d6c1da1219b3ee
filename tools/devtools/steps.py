"""Runs commands, times them and adds up their results."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from .project import CORES, ROOT, say

# The last line of pytest, and the two forms of Catch2's.
_SUMMARY = re.compile(r"^(?:[= ]*\d+ \w+.* in [\d.]+s.*|test cases:.*|All tests passed.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Step:
    name: str
    command: Sequence[str | Path]
    variables: Mapping[str, str] = field(default_factory=dict)
    shows_output: bool = False  # The output of a failed step is always shown.


@dataclass(frozen=True)
class Result:
    step: Step
    status: int
    output: str
    seconds: float

    @property
    def summary(self) -> str:
        return str((_SUMMARY.findall(self.output) or [""])[-1]).strip("= ")

    def counts(self) -> tuple[int, int]:
        """Tests passed and failed. A step with no summary is one test, and the exit status has the last word."""
        passed = sum(map(int, re.findall(r"(\d+) (?:passed|test case)", self.summary)))
        failed = sum(map(int, re.findall(r"(\d+) (?:failed|error)", self.summary)))
        if self.status:
            return passed, max(failed, 1)
        return passed if self.summary else 1, 0


def capture(
    command: Sequence[str | Path], variables: Mapping[str, str], cwd: Path | None
) -> subprocess.CompletedProcess[str]:
    """Runs it with no input. `stdout` has both of its streams."""
    return subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def execute(step: Step) -> Result:
    start = time.monotonic()
    try:
        process = capture(step.command, {"CUDNN_FRONTEND_CACHE_DIR": "", **step.variables}, ROOT)
    except OSError as error:
        return Result(step, 127, str(error), 0)
    return Result(step, process.returncode, process.stdout, time.monotonic() - start)


class Runner:
    def __init__(self) -> None:
        self.results: list[Result] = []

    def record(self, result: Result) -> bool:
        self.results.append(result)
        verdict = "FAILED" if result.status else "ok"
        detail = result.summary or (f"exit status {result.status}" if result.status else "")
        line = f"{verdict:6} {result.seconds:6.1f} s  {result.step.name}{': ' if detail else ''}{detail}"
        shown = result.output.rstrip() if result.status or result.step.shows_output else ""
        say(f"{shown}\n{line}" if shown else line)
        return result.status == 0

    def run(self, step: Step) -> bool:
        say(f"{'...':16} {step.name}")
        return self.record(execute(step))

    def run_together(self, steps: Iterable[Step]) -> None:
        with ThreadPoolExecutor(CORES) as pool:
            for result in pool.map(execute, steps):
                self.record(result)

    def finish(self, other_failures: int) -> int:
        """Prints the totals and returns the exit status."""
        for result in self.results:
            if result.status:
                say(f"FAILED {result.step.name}")
        passed = sum(result.counts()[0] for result in self.results)
        failed = sum(result.counts()[1] for result in self.results) + other_failures
        say(f"{passed} passed, {failed} failed")
        return 1 if failed else 0
