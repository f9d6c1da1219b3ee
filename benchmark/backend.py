#!/usr/bin/env python3
"""Training steps under torch.compile(backend="cudnn"), beside eager PyTorch and Inductor. Needs a GPU.

The models are Transformers' Llama with 4 layers, ViT-B/16 and ResNet-50, with FLOAT weights, BFLOAT16 autocast and
AdamW. Each has a process for each contender, with empty caches. The three models of a contender take their first step
side by side, and nothing else runs meanwhile. Later steps are timed in turns, and a time is a median.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from contest import Contender, in_turn, parse_for_models, require_optimized

MODELS = "llama", "vit", "resnet"
# "cached" finds the folders that "cudnn" has filled, and "dynamo" only traces.
BACKENDS = {"eager": "none", "inductor": "inductor", "cudnn": "cudnn", "cached": "cudnn", "dynamo": "eager"}
TIMED = "eager", "inductor", "cudnn"
FOLLOWED, STEPS = 20, 4  # The steps whose losses are compared, and those of one turn.


def start(model: str, contender: str, folder: str, options: argparse.Namespace) -> Contender:
    for variable in ("CUDNN_FRONTEND_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
        os.environ[variable] = str(Path(folder, f"{model}-{BACKENDS[contender]}-{variable}"))
    job = json.dumps([model, BACKENDS[contender], options.device, options.tiny])
    return Contender(f"{contender} for {model}", job, worker="backend_worker.py")


def first_steps(workers: dict[str, dict[str, Contender]], rows: dict[str, Any]) -> None:
    for contender in BACKENDS:
        for model in workers:
            workers[model][contender].send(1)
        for model in workers:
            found = workers[model][contender].receive()
            rows[model][contender] = {"first": found["seconds"], "losses": found["losses"], "times": []}
        for model in workers:
            rows[model][contender] |= workers[model][contender].ask(0)
            if contender not in TIMED:
                workers[model][contender].process.kill()


def later_steps(workers: dict[str, Contender], row: dict[str, Any], rounds: int) -> None:
    for contender in TIMED:
        row[contender]["losses"] += workers[contender].ask(FOLLOWED - 1)["losses"]
    for turn in range(rounds):
        for contender in in_turn(TIMED, turn):
            row[contender]["times"].append(workers[contender].ask(STEPS)["seconds"])
    for contender in TIMED:
        own = row[contender]
        own |= workers[contender].ask(0) | {"step": statistics.median(own["times"])}
        own["gap"] = max(abs(x / y - 1) for x, y in zip(own["losses"], row["eager"]["losses"]))


def show(model: str, row: dict[str, Any]) -> None:
    for contender, own in row.items():
        text = f"{model:7} {contender:9} first step {own['first']:6.2f} s, {own['building']:4.2f} of it for regions"
        if "step" in own:
            text += f"  step {1000 * own['step']:7.2f} ms  {own['step'] / row['cudnn']['step']:5.2f} x ours"
            text += f"  peak {own['peak'] / 2**30:5.1f} GiB  loss {own['losses'][0]:.3f} to {own['losses'][-1]:.3f}"
            text += f", at most {own['gap']:.2%} from eager's"
        print(text)
    print(row["cudnn"]["report"], flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS)
    options = parse_for_models(parser, rounds=5)
    require_optimized()
    rows: dict[str, Any] = {model: {} for model in options.only}
    with tempfile.TemporaryDirectory() as folder:
        workers = {model: {name: start(model, name, folder, options) for name in BACKENDS} for model in rows}
        everyone = [worker for group in workers.values() for worker in group.values()]
        try:
            for worker in everyone:
                worker.ask(0)
            first_steps(workers, rows)
            for model, row in rows.items():
                later_steps(workers[model], row, options.rounds)
                show(model, row)
        finally:
            for worker in everyone:
                worker.process.kill()
                worker.process.wait()
    for rival in TIMED[:2]:
        ratio = statistics.geometric_mean(row["cudnn"]["step"] / row[rival]["step"] for row in rows.values())
        print(f"geometric mean of our step over that of {rival}: {ratio:.3f}")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
