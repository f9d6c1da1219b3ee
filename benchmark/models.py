#!/usr/bin/env python3
"""Transformers models with attn_implementation="cudnn" beside the built-in implementations. Needs a GPU.

The models have real widths, two layers and random weights. A training step is a forward and a backward pass, and
`generate` makes 256 tokens at lengths that its process has not seen. Contenders take turns, and a time is a median.
flex_attention compiles in processes of its own meanwhile, and then takes turns with "cudnn".
"""

from __future__ import annotations

import argparse
import json
import os
import select
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from contest import parse_for_models, require_optimized

FLEX = "flex_attention"
WORKLOADS = {
    "llama-train": ["cudnn", "sdpa", "sdpa-no-cudnn", "eager"],
    "gemma2-train": ["cudnn", "sdpa", "sdpa-no-cudnn", "eager"],
    "gpt-oss-train": ["cudnn", "eager"],  # Transformers has no sdpa with sinks.
    "llama-generate": ["cudnn", "sdpa", "sdpa-no-cudnn", "eager"],
}
DIFFERENT = {("gemma2-train", name): "ignores soft-capping" for name in ("sdpa", "sdpa-no-cudnn")}
Row = dict[str, Any]


class Worker:
    def __init__(self, workload: str, warmed: list[str], options: argparse.Namespace, deadline: float) -> None:
        program = str(Path(__file__).with_name("models_worker.py"))
        self.process = subprocess.Popen(
            [sys.executable, program, workload, options.device, "tiny" if options.tiny else "real", *warmed],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
            env=os.environ | {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1", "HF_HUB_OFFLINE": "1"},
        )  # fmt: skip
        self.requests: Any = self.process.stdin
        self.answers: Any = self.process.stdout
        self.deadline, self.turns = deadline, 0

    def answer(self) -> Row:
        if not select.select([self.answers], [], [], max(self.deadline - time.monotonic(), 0))[0]:
            self.process.kill()
            return {"error": "not finished within --seconds"}
        found: Row = json.loads(self.answers.readline() or '{"error": "its process ended"}')
        return found

    def ask(self, contender: str | None, turn: int | None = None) -> Row:
        """With no contender it frees its spare memory, and with no turn it warms up."""
        if time.monotonic() > self.deadline:
            return {"error": "not finished within --seconds"}
        try:
            self.requests.write(json.dumps([contender, turn]).encode() + b"\n")
        except BrokenPipeError:
            return {"error": "its process ended"}
        return self.answer()


def take_turns(workload: str, contenders: dict[str, Worker], rounds: int) -> list[Row]:
    """A contender that fails, or is cut off at over three times our time, gets no more turns."""
    runs: dict[str, list[Row]] = {name: [] for name in contenders}
    playing, ours = list(contenders), contenders["cudnn"]
    for name, worker in contenders.items():
        if workload.endswith("train"):  # The allocator's memory was given back.
            worker.ask(name)
    for turn in range(ours.turns, ours.turns + rounds):
        for name in playing[turn % len(playing) :] + playing[: turn % len(playing)] if playing else []:
            runs[name].append(contenders[name].ask(name, turn))
        limit = 3 * runs["cudnn"][-1].get("seconds", float("inf"))
        last = {name: runs[name][-1] for name in playing}
        playing = [n for n, x in last.items() if not ("error" in x or ("cut_off_after" in x and x["seconds"] > limit))]
    ours.turns += rounds
    for worker in set(contenders.values()):
        worker.ask(None)
    rows: list[Row] = []
    for name, found in runs.items():
        timed = [run for run in found if "seconds" in run]
        row: Row = {"workload": workload, "contender": name, "rounds": len(timed)} | (timed or found)[-1]
        if timed:
            row["seconds"] = statistics.median(run["seconds"] for run in timed)
            if "seconds" in (rows[0] if rows else row):
                row["speedup"] = row["seconds"] / (rows[0] if rows else row)["seconds"]
        rows.append(row | ({"differs": DIFFERENT[workload, name]} if (workload, name) in DIFFERENT else {}))
    return rows


def show(row: Row) -> None:
    parts = [f"{row['workload']:15} {row['contender']:15}"]
    for key, form in {
        "seconds": "{ms:9.1f} ms", "speedup": "{:6.2f} x ours", "rounds": "{} rounds", "loss": "loss {:.4f}",
        "cut_off_after": "extrapolated from {} tokens", "differs": "NOT THE SAME: {}", "error": "FAILED: {}",
    }.items():  # fmt: skip
        if key in row:
            parts.append(form.format(row[key], ms=1000 * row.get("seconds", 0)))
    print("  ".join(parts), flush=True)


def summary(rows: list[Row], workload: str) -> Row:
    others = [row for row in rows if row["workload"] == workload and row["contender"] != "cudnn"]
    rivals = [row for row in others if "speedup" in row and "differs" not in row]
    best = min(rivals, key=lambda row: row["speedup"], default={})
    missing = [row["contender"] for row in others if "speedup" not in row]
    return {"workload": workload, "best": best.get("contender"), "speedup": best.get("speedup"), "untimed": missing}


def measure(main: dict[str, Worker], flex: dict[str, Worker], turns: int, report: Row) -> None:
    def add(rows: list[Row]) -> None:
        for row in rows:
            show(row)
        report["rows"] += rows

    ready = {workload: worker.answer() for workload, worker in main.items()}
    report["machine"] = next((x["machine"] for x in ready.values() if "machine" in x), None)
    report["tokens"] = {workload: x.get("tokens") for workload, x in ready.items()}
    print(f"{report['machine']}; tokens in a step or prompt: {report['tokens']}", flush=True)
    for workload, worker in main.items():
        if workload.endswith("generate"):
            worker.ask("eager")
        add(take_turns(workload, dict.fromkeys(WORKLOADS[workload], worker), turns))
    waiting = dict(flex)
    while waiting:
        left = max(min(worker.deadline for worker in waiting.values()) - time.monotonic(), 0)
        done = select.select([worker.answers for worker in waiting.values()], [], [], left)[0]
        workload = next(name for name, worker in waiting.items() if worker.answers in done or not done)
        worker = waiting.pop(workload)
        if "error" in (found := worker.answer()):
            add([{"workload": workload, "contender": FLEX} | found])
        else:
            add(take_turns(workload, {"cudnn": main[workload], FLEX: worker}, min(turns, 3))[1:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--only", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=200, help="report what there is by then (default 200)")
    parser.add_argument("--no-flex", action="store_true", help="leave out flex_attention, which is slow to compile")
    options = parse_for_models(parser, rounds=15)
    require_optimized()
    deadline = time.monotonic() + options.seconds
    # "eager" warms up later, because several at once would not fit in memory.
    workers = {name: Worker(name, WORKLOADS[name][:-1], options, deadline) for name in dict.fromkeys(options.only)}
    flex = {name: Worker(name, [FLEX], options, deadline) for name in workers if not options.no_flex}
    report: Row = {"rows": []}
    try:
        measure(workers, flex, options.rounds, report)
    finally:
        for worker in (*workers.values(), *flex.values()):
            worker.process.kill()
    report["summary"] = [summary(report["rows"], workload) for workload in workers]
    for line in report["summary"]:
        result = f"{line['speedup']:.2f} times the speed of {line['best']}" if line["best"] else "no ratio"
        untimed = f" (no time for {', '.join(line['untimed'])})" if line["untimed"] else ""
        print(f"{line['workload']:15} cudnn: {result}{untimed}")
    if options.json:
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    return 0 if all(line["best"] for line in report["summary"]) else 1


if __name__ == "__main__":
    sys.exit(main())
