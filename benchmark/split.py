#!/usr/bin/env python3
"""Graphs that cuDNN does not run whole, beside PyTorch eager, torch.compile and a copy; and the time to build them.

All rows compile side by side, each in a process of its own with empty caches, so the times to a first result are those
of a busy machine. Then they are timed one at a time, with the contenders in turns. A time is the GPU's alone, and the
median over the turns. The group `builds`, and --check, need no GPU.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contest import Contender, require_optimized

Report = dict[str, Any]
GROUPS = {
    "bandwidth": ["relu", "chain", "broadcast", "channel-bias", "transpose", "to-nhwc", "row-sums", "column-sums"],
    "layers": ["swiglu", "residual-rmsnorm", "softmax", "cross-entropy", "resnet-nchw", "resnet-nhwc", "fp8-linear"],
    "blocks": ["block-1", "block-4096"],
    "builds": ["build-10", "build-layers", "build-chain"],
}
CACHES = ("CUDNN_FRONTEND_CACHE_DIR", "CUDA_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
HEADS = {
    "bandwidth": "Row | MB | Ours, GB/s | Of a copy's | Of torch.compile's | Of eager's",
    "layers": "Row | Eager, µs | torch.compile | Ours | Tuned | Ours, tuned: times eager | times torch.compile",
}
HEADS["blocks"] = HEADS["layers"] + " | First result, s: ours | torch.compile | times as soon"


def empty_caches(folder: Path) -> dict[str, str]:
    folder.mkdir()
    return {name: str(folder / name.lower()) for name in CACHES}


class Row(Contender):
    """A row whose process dies or is late keeps its last report, and is asked nothing more."""

    WORKER = "split_worker.py"

    def __init__(self, name: str, scratch: Path) -> None:
        os.environ.update(empty_caches(scratch / name), TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1")
        super().__init__(name, name, worker=self.WORKER)
        self.report: Report = {"failures": {}, "first": {}, "microseconds": {}}

    def begin(self, *requests: Sequence[object]) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.send(*requests)

    def finish(self, deadline: float, stage: str) -> None:
        assert self.process.stdout
        ready = select.select([self.process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]
        if ready and (line := self.process.stdout.readline()):
            self.report = json.loads(line)
        else:
            self.report["failures"].setdefault("the process", f"{'ended' if ready else 'ran out of time'} in {stage}")
            self.close()

    def close(self) -> None:
        assert self.process.stdin
        self.process.kill()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()


def together(rows: Sequence[Row], seconds: float, *requests: Sequence[object]) -> None:
    rows, deadline = [row for row in rows if "the process" not in row.report["failures"]], time.monotonic() + seconds
    for row in rows:
        row.begin(*requests)
    for row in rows:
        row.finish(deadline, " and ".join(str(request[0]) for request in requests))


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def show(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def line(group: str, name: str, report: Report) -> str:
    time_of, first = report["microseconds"].get, report["first"].get
    if group == "bandwidth":
        cells = [
            show(ratio(report.get("bytes"), 1e6), 0),
            show(ratio(report.get("bytes", 0) / 1e3, time_of("ours")), 0),
        ]
        cells += [show(ratio(time_of(rival), time_of("ours"))) for rival in ("copy", "compile", "eager")]
    else:
        cells = [show(time_of(x), 1) for x in ("eager", "compile", "ours", "tuned")]
        for rival in ("eager", "compile"):
            cells.append(", ".join(show(ratio(time_of(rival), time_of(x))) for x in ("ours", "tuned")))
    if group == "blocks":
        cells += [show(first("ours")), show(first("compile")), show(ratio(first("compile"), first("ours")), 1)]
    plans = [f"{x}: {report[x]['plan']}, off by {report[x]['error']:.0e}" for x in ("ours", "tuned") if x in report]
    plans += [f"{report['tuned']['timed']} plans timed"] if "tuned" in report else []
    failures = [f"FAILED, {x}: {' '.join(text.split())}" for x, text in report["failures"].items()]
    return f"| {' | '.join([name, *cells, '; '.join(plans + failures)])} |"


def means(reports: Sequence[Report]) -> str:
    parts = []
    for x in ("ours", "tuned"):
        ratios = [r for y in reports if (r := ratio(y["microseconds"].get("compile"), y["microseconds"].get(x)))]
        parts += [f"{x} {statistics.geometric_mean(ratios):.2f} over {len(ratios)} rows"] if ratios else []
    return f"Times as fast as torch.compile, in geometric mean: {', '.join(parts) or '-'}"


def on_gpu(names: Sequence[str], scratch: Path, options: argparse.Namespace) -> dict[str, Report]:
    start, rows = time.monotonic(), [Row(name, scratch) for name in names]
    tuned = [row for row in rows if row.name not in GROUPS["bandwidth"] and options.tune > 0]
    try:
        together(rows, options.patience, ["build"], ["compile"])
        print(f"Built and compiled after {time.monotonic() - start:.0f} s", flush=True)
        # The default plans are timed before any other is built, so that a fault in tuning loses none of their times.
        for row in rows:
            copy = [["add_copy"]] * (row.name in GROUPS["bandwidth"])
            together([row], 15, *copy, ["time", options.turns])
            print(f"{row.name}: {json.dumps(row.report['microseconds'])}", file=sys.stderr, flush=True)
        together(tuned, options.warm + 15, ["warm", options.warm])
        for group, head in HEADS.items():
            members = [row for row in rows if row.name in GROUPS[group]]
            if members:
                print(f"\n| {head} | Plans |\n|{' --- |' * (head.count('|') + 2)}")
            for row in members:
                together([row] * (row in tuned), options.tune + 15, ["tune", options.tune], ["time", options.turns])
                print(line(group, row.name, row.report), flush=True)
            if members and group == "layers":
                print("\n" + means([row.report for row in members]))
    finally:
        for row in rows:
            row.close()
        for row in rows:
            row.process.wait()
    machine = next((row.report["machine"] for row in rows if "machine" in row.report), "Nothing was timed")
    print(f"\n{machine}; {time.monotonic() - start:.0f} s in all")
    return {row.name: row.report for row in rows}


def build(shape: str, nodes: int, caches: dict[str, str], patience: float) -> Report:
    """The steps that a new process finished."""
    command = [sys.executable, str(Path(__file__).with_name("split_builds.py")), shape, str(nodes)]
    try:
        done = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, timeout=patience, check=False)
        text, failure = done.stdout, f"exit code {done.returncode}" if done.returncode else ""
    except subprocess.TimeoutExpired as late:
        text, failure = late.stdout or b"", f"not done in {patience:.0f} s"
    steps = {key: value for answer in text.splitlines() for key, value in json.loads(answer).items()}
    return steps | {"failures": {"the process": failure} if failure else {}}


def builds(name: str, scratch: Path, patience: float) -> dict[str, Report]:
    def milliseconds(report: Report, step: str) -> str:
        return show(ratio(report.get(step), 1e-3), 1)

    caches, reports = empty_caches(scratch / name), {}
    if name == "build-10":
        cold, warm = (build("layers", 10, caches | {"CUDA_CACHE_DISABLE": "1"}, patience) for _ in range(2))
        print(f"\nTen nodes, plan {cold.get('plan', '-')}, ms: {milliseconds(cold, 'first')} cold;", end=" ")
        print(f"from the disk {milliseconds(warm, 'first')} in a new process, which loads cuDNN,", end=" ")
        print(f"and {milliseconds(warm, 'build')} after that; {warm.get('misses', '-')} misses")
        return {"build-10 cold": cold, "build-10 warm": warm}
    print(f"\n| {name}, nodes | Build, ms | Times the last | explain, ms | Times the last |\n|{' --- |' * 5}")
    last: Report = {}
    for nodes in (100, 1000, 10000):
        reports[f"{name} {nodes}"] = now = build(name.removeprefix("build-"), nodes, caches, patience)
        cells = [f"{milliseconds(now, x)} | {show(ratio(now.get(x), last.get(x)), 1)}" for x in ("build", "explain")]
        print(f"| {nodes} | {' | '.join(cells)} |", *now["failures"].values(), flush=True)
        last = now
    return reports


def main() -> None:
    every = [name for names in GROUPS.values() for name in names]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*GROUPS, *every], default=every, help="groups and rows")
    parser.add_argument("--check", action="store_true", help="time nothing: check small graphs, and build large ones")
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--warm", type=float, default=12, help="the seconds in which all rows compile their candidates")
    parser.add_argument("--tune", type=float, default=1.5, help="the seconds of tuning for each row; 0 for none")
    parser.add_argument("--patience", type=float, default=90, help="the seconds after which a build is given up")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    chosen = {name for x in options.only for name in GROUPS.get(x, [x])}
    timed = [name for name in every if name in chosen and name not in GROUPS["builds"]]
    if options.check:
        from split_worker import check  # The other ways load no torch in this process.

        sys.exit(not check(timed))
    require_optimized()
    with tempfile.TemporaryDirectory() as scratch:
        reports = on_gpu(timed, Path(scratch), options) if timed else {}
        for name in GROUPS["builds"]:
            reports |= builds(name, Path(scratch), options.patience) if name in chosen else {}
        if options.json:
            options.json.write_text(json.dumps(reports, indent=1) + "\n")
    failed = [name for name, report in reports.items() if report["failures"]]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
