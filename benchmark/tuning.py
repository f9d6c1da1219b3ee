#!/usr/bin/env python3
"""What tuning gains on matmul + bias + GELU, and how long it takes, beside NVIDIA's frontend. Needs a GPU and torch.

Each frontend lives in a process of its own, with CUDA's own kernel cache off, and only one of them works at a time.
Our plan cache meets each shape for the first time in tuning; the knob search follows, and reuses those plans.
The kernels take turns, round after round. A time is the median of its rounds, and a ratio that of the rounds' ratios.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
from pathlib import Path
from typing import Any

from contest import Contender, add_nvidia, in_turn, require_optimized
from tuning_shapes import SHAPES

BASELINE = "NVIDIA default"


def measure(ours: Contender, nvidia: Contender, shape: str, arguments: argparse.Namespace) -> dict[str, Any]:
    entries = {BASELINE: (nvidia, "default"), "tuned": (ours, "tune")}
    if not arguments.no_search:
        entries["tuned with knobs"] = (ours, "search")
    entries["cuBLASLt"] = (ours, "cublaslt")
    for contender in (ours, nvidia):
        contender.ask("shape", shape)
    builds = {name: contender.ask("prepare", way) for name, (contender, way) in entries.items()}
    if not arguments.build_all or shape in arguments.build_all:
        builds["NVIDIA all"] = nvidia.ask("prepare", "all")
    if builds[BASELINE]["candidates"] != builds["tuned"]["candidates"]:
        sys.exit(f"{shape}: the frontends have different candidates: {builds}")

    names = list(entries)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(arguments.rounds):
        for name in in_turn(names, turn):
            contender, way = entries[name]
            times[name].append(contender.ask("time", way))
    return {
        "mnk": SHAPES[shape],
        "microseconds": {name: statistics.median(times[name]) * 1e6 for name in names},
        "speedup": {name: statistics.median(a / b for a, b in zip(times[BASELINE], times[name])) for name in names},
        "builds": {name: build for name, build in builds.items() if build},
    }


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def report_kernels(results: dict[str, Any]) -> dict[str, float]:
    """Gives the geometric mean of each contender's speed over the baseline's."""
    names = list(next(iter(results.values()))["speedup"])
    means = {name: statistics.geometric_mean(r["speedup"][name] for r in results.values()) for name in names}
    rows = [
        [shape, "x".join(map(str, r["mnk"])), *(f"{r['microseconds'][n]:.1f} ({r['speedup'][n]:.2f})" for n in names)]
        for shape, r in results.items()
    ]
    rows.append(["geometric mean", "", *(f"({means[name]:.3f})" for name in names)])
    print_table(["Microseconds (speed-up)", "M x N x K", *names], rows)
    return means


def report_builds(results: dict[str, Any]) -> float | None:
    """Gives the geometric mean of NVIDIA's time to build and tune over ours."""
    rows, ratios = [], []
    for shape, result in results.items():
        ours, theirs, search = (result["builds"].get(name) for name in ("tuned", "NVIDIA all", "tuned with knobs"))
        if theirs:
            ratios.append(theirs["seconds"] / ours["seconds"])
        compared = [f"{theirs['seconds']:.2f}", f"{ratios[-1]:.1f}"] if theirs else ["", ""]
        searched = f"{search['seconds']:.2f} ({search['tried']} plans)" if search else ""
        rows.append([shape, str(len(ours["candidates"])), f"{ours['seconds']:.2f}", *compared, searched])
    mean = statistics.geometric_mean(ratios) if ratios else None
    if mean:
        rows.append(["geometric mean", "", "", "", f"{mean:.1f}", ""])
    print_table(["Seconds to build and tune", "Plans", "ours", "NVIDIA", "NVIDIA / ours", "then the knobs"], rows)
    return mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_nvidia(parser, required=True)
    parser.add_argument("--rounds", type=int, default=24)
    parser.add_argument("--no-search", action="store_true", help="leave out the knob search")
    parser.add_argument(
        "--build-all",
        action="append",
        choices=SHAPES,
        metavar="SHAPE",
        help="have NVIDIA's frontend build all plans of only these shapes; may be repeated",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")
    parser.add_argument("shapes", nargs="*", help=f"of {', '.join(SHAPES)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.shapes) - set(SHAPES):
        parser.error(f"there is no shape {', '.join(sorted(unknown))}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent}")
    require_optimized(on_gpu=True)

    os.environ["CUDA_CACHE_DISABLE"] = "1"
    worker = "tuning_worker.py"
    ours, nvidia = Contender("ours", "graph", None, worker), Contender("NVIDIA", "graph", arguments.nvidia, worker)
    setup = {contender.name: contender.ask("describe") for contender in (ours, nvidia)}
    for name, text in setup.items():
        print(f"{name}: {text}")
    results = {}
    for shape in arguments.shapes or SHAPES:
        results[shape] = measure(ours, nvidia, shape, arguments)
        speedups = {name: round(ratio, 3) for name, ratio in results[shape]["speedup"].items()}
        seconds = {name: round(build["seconds"], 2) for name, build in results[shape]["builds"].items()}
        print(f"{shape}: speed-ups {speedups}, seconds {seconds}", file=sys.stderr)
    figures = {"setup": setup, "speedup": report_kernels(results), "build_speedup": report_builds(results)}
    if arguments.json:
        arguments.json.write_text(json.dumps(figures | {"shapes": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
