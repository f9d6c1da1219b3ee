#!/usr/bin/env python3
"""The time to the first attention result in a new process, and to build that graph again. Needs a GPU.

The clock starts with a ready handle and stops when the GPU has finished. The contenders take turns, each time in a new
process, and a figure is the median over the rounds.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from contest import add_nvidia, require_optimized

WORKER = Path(__file__).with_name("startup_worker.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_nvidia(parser, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_args()
    require_optimized(on_gpu=True)

    with tempfile.TemporaryDirectory() as scratch:

        def run(way: str, variables: dict[str, str], repeats: int = 0) -> dict[str, float]:
            environment = os.environ | {"CUDA_CACHE_PATH": f"{scratch}/cuda"} | variables
            command = [sys.executable, str(WORKER), way, f"{scratch}/blob", str(repeats)]
            times: dict[str, float] = json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])
            return times

        off, ours = {"CUDA_CACHE_DISABLE": "1"}, {"CUDNN_FRONTEND_CACHE_DIR": f"{scratch}/plans"}
        nvidia = {"PYTHONPATH": str(arguments.nvidia.resolve())}
        contenders = {
            "A plan blob, by hand": ("load", off),
            "Ours, cache warm": ("build", ours | off),
            "NVIDIA, CUDA's cache warm": ("build", nvidia),
            "NVIDIA, CUDA's cache off": ("build", nvidia | off),
        }
        run("save", ours)
        run("build", nvidia)
        rounds: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
        for _ in range(arguments.rounds):
            for name, (way, variables) in contenders.items():
                rounds[name].append(run(way, variables, 1 if name.endswith("off") else 5))

    figures = {
        name: {step: 1e3 * statistics.median(x[step] for x in times) for step in times[0]}
        for name, times in rounds.items()
    }
    print("| Way | First result, ms | Built again, ms |\n| --- | --- | --- |")
    for name, row in figures.items():
        print(f"| {name} | {row['first']:.1f} | {row['again']:.2f} |")
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
