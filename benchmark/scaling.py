#!/usr/bin/env python3
"""Time and memory of the steps that need no GPU, for graphs of 1,000 and 10,000 nodes. Linux only.

Each round of each graph has a new process, and the contenders take turns. A figure is the median of the rounds: CPU
time, and the growth of the peak of the heap (C++) or of resident memory (Python). Linear growth is a factor of 10.
Other arguments, such as -I and -L for CUDA, cuDNN and nlohmann_json, go to the compiler.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from contest import add_nvidia, require_optimized

HERE = Path(__file__).resolve().parent
SHAPES, SIZES = ("chain", "wide"), (1000, 10000)
STEPS = ("add nodes", "validate", "key", "write JSON", "read JSON", "destroy")


def compile_program(program: Path, flags: list[str]) -> None:
    command = [os.environ.get("CXX", "g++"), "-std=c++17", "-O2", f"-I{HERE.parent / 'include'}"]
    command += [str(HERE / "scaling.cpp"), "-o", str(program), *flags, "-lcudnn", "-lcudart"]
    if subprocess.run(command, check=False).returncode:
        sys.exit("the compiler failed; pass -I and -L for CUDA, cuDNN and nlohmann_json")


def run_once(command: list[str], module: Path | None, limit: float) -> dict[str, tuple[float, float]]:
    """Milliseconds and megabytes of the steps that ended within the limit."""
    environment = os.environ | ({"PYTHONPATH": str(module.resolve())} if module else {})
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = process.communicate(timeout=limit)[0]
            if process.returncode:
                sys.exit(f"{' '.join(command)} ended with status {process.returncode}")
        except subprocess.TimeoutExpired:
            process.kill()
            output = process.communicate()[0]
            print(f"{' '.join(command)} was stopped after {limit:g} s", file=sys.stderr)
    lines = (line.split("\t") for line in output.splitlines())
    return {x[0]: (1e3 * float(x[1]), float(x[2]) / 1e6) for x in lines if x[0] in STEPS}


def print_table(rows: list[dict[str, Any]], names: list[str]) -> None:
    found = {(row["contender"], row["shape"], row["step"], row["nodes"]): row for row in rows}
    columns = [f"{unit} at {size:,}" for unit in ("ms", "MB") for size in SIZES]
    print(f"| Contender | Shape | Step | {' | '.join(columns)} | Growth of time |\n" + "| --- " * 8 + "|")
    for key in itertools.product(names, SHAPES, STEPS):
        small, large = (found.get((*key, size)) for size in SIZES)
        cells = [f"{row[unit]:.2f}" if row else "" for unit in ("ms", "mb") for row in (small, large)]
        growth = f"{large['ms'] / small['ms']:.1f}" if small and large and small["ms"] else ""
        print(f"| {' | '.join([*key, *cells, growth])} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_nvidia(parser)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--limit", type=float, default=60, help="seconds, after which a graph is given up")
    parser.add_argument("--json", type=Path, help="a file for the figures")
    arguments, flags = parser.parse_known_args()
    require_optimized()

    samples: dict[tuple[str, str, int, str], list[tuple[float, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        program, worker = Path(folder, "scaling"), [sys.executable, str(HERE / "scaling_worker.py")]
        compile_program(program, flags)
        contenders: dict[str, tuple[list[str], Path | None]] = {"ours, C++": ([str(program)], None)}
        contenders["ours, Python"] = (worker, None)
        if arguments.nvidia:
            contenders["NVIDIA, Python"] = (worker, arguments.nvidia)
        graphs = list(itertools.product(SHAPES, SIZES, contenders))
        for _ in range(arguments.rounds):
            for shape, size, name in list(graphs):
                command, module = contenders[name]
                steps = run_once([*command, shape, str(size)], module, arguments.limit)
                for step, figures in steps.items():
                    samples[name, shape, size, step].append(figures)
                if STEPS[-1] not in steps:
                    graphs.remove((shape, size, name))

    rows = []
    for (name, shape, size, step), rounds in samples.items():
        ms, mb = map(statistics.median, zip(*rounds))
        rows.append(
            {"contender": name, "shape": shape, "nodes": size, "step": step, "ms": ms, "mb": mb, "rounds": len(rounds)}
        )
    print_table(rows, list(contenders))
    if arguments.json:
        arguments.json.write_text(json.dumps({"rows": rows}, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
