#!/usr/bin/env python3
"""The host time of one execute, from C++ and from Python, beside the bare backend calls. Needs a GPU and torch.

Each frontend has a process of its own, in which its forms of execute take turns with the floor: create a variant pack,
set it, finalize it, execute and destroy it. A time is the median over the rounds, and its excess is the median of the
rounds' differences from the floor. Other arguments, such as -I and -L for CUDA, cuDNN and nlohmann_json, go to the
compiler.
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
from typing import Any

from contest import add_nvidia, require_optimized

HERE = Path(__file__).resolve().parent


def compile_library(root: Path, library: Path, flags: list[str]) -> None:
    command = [os.environ.get("CXX", "g++"), "-std=c++17", "-O2", "-fPIC", "-shared", "-fvisibility=hidden"]
    command += [f"-I{root / 'include'}", str(HERE / "calls.cpp"), "-o", str(library), *flags]
    command += ["-Wl,--wrap=cudnnBackendExecute,--wrap=cudnnBackendSetAttribute,--as-needed"]
    if subprocess.run([*command, "-lcudnn", "-lcudart", "-lnvrtc"], check=False).returncode:
        sys.exit("the compiler failed; pass -I and -L for CUDA, cuDNN and nlohmann_json")


def measure(name: str, module: Path | None, library: Path, rounds: int) -> Any:
    environment = os.environ | ({"PYTHONPATH": str(module.resolve())} if module else {})
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        command = [sys.executable, str(HERE / "calls_worker.py"), str(library.resolve()), str(rounds), str(answer)]
        if subprocess.run(command, env=environment, check=False).returncode:
            sys.exit(f"the process of {name} failed")
        return json.loads(answer.read_text(encoding="utf-8"))


def summarize(seconds: list[float], floor: list[float]) -> dict[str, float]:
    low, excess, high = statistics.quantiles((1e6 * (x - bare) for x, bare in zip(seconds, floor)), n=4)
    return {"us": 1e6 * statistics.median(seconds), "excess_us": excess, "excess_q1_us": low, "excess_q3_us": high}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_nvidia(parser)
    parser.add_argument("--libraries", type=Path, help="keeps the compiled libraries, and uses those that it holds")
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--json", type=Path, help="a file for the figures")
    arguments, flags = parser.parse_known_args()
    if arguments.rounds < 2:
        parser.error("--rounds must be at least 2")
    require_optimized(on_gpu=True)

    answers = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.libraries or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name, module in [("ours", None), ("NVIDIA", arguments.nvidia)][: 2 if arguments.nvidia else 1]:
            library = folder / f"calls_{name}.so"
            if not library.exists():
                compile_library(module or HERE.parent, library, flags)
            answers[name] = measure(name, module, library, arguments.rounds)
            print(f"{name}: {answers[name]['setup']}", flush=True)

    rows = []
    print(f"\n| Pass | Call | {' | '.join(f'{name}, µs | over its floor' for name in answers)} |")
    print("| --- " * (2 + 2 * len(answers)) + "|")
    for direction, forms in answers["ours"]["seconds"].items():
        for form in forms:
            cells = [direction, form]
            for name, answer in answers.items():
                seconds = answer["seconds"][direction]
                figures = summarize(seconds[form], seconds["floor"])
                rows.append({"frontend": name, "pass": direction, "call": form, **figures})
                cells += [f"{figures['us']:.2f}", "" if form == "floor" else f"{figures['excess_us']:.2f}"]
            print(f"| {' | '.join(cells)} |")
    if arguments.json:
        setup = {name: answer["setup"] for name, answer in answers.items()}
        arguments.json.write_text(json.dumps({"setup": setup, "rows": rows}, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
