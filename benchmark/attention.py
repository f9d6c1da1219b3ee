#!/usr/bin/env python3
"""Attention throughput beside NVIDIA's frontend and PyTorch, in one run. Needs a GPU and torch.

Each contender lives in a process of its own. They take turns, round after round and in rotating order, so that all
of them see the same clocks and temperature. A figure is the median over the rounds.
"""

from __future__ import annotations

import argparse
import statistics
import sys

from contest import Contender, add_nvidia, in_turn, require_optimized
from workloads import WORKLOADS


def measure(contenders: list[Contender], workload: str, backward: bool, rounds: int) -> dict[str, list[float]]:
    """The seconds of one call in each round, for those that can run the workload."""
    for contender in contenders:
        contender.send("prepare", workload, backward)
    checksums = {contender: contender.receive() for contender in contenders}
    able = [contender for contender in contenders if checksums[contender] is not None]
    for contender in able:
        if not abs(checksums[contender] / checksums[able[0]] - 1) < 0.01:
            sys.exit(f"{workload}: {contender.name} and {able[0].name} compute different results")
    times: dict[str, list[float]] = {contender.name: [] for contender in able}
    for turn in range(rounds):
        for contender in in_turn(able, turn):
            times[contender.name].append(contender.ask("time"))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_nvidia(parser, required=True)
    parser.add_argument("--rounds", type=int, default=48)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")

    require_optimized(on_gpu=True)
    contenders = [Contender("ours", "graph"), Contender("NVIDIA", "graph", arguments.nvidia)]
    contenders += [Contender("PyTorch cuDNN", "CUDNN_ATTENTION"), Contender("PyTorch flash", "FLASH_ATTENTION")]
    for contender in contenders:
        print(f"{contender.name}: {contender.ask('describe')}")
    print(f"\n| Workload | Pass | Unit | {' | '.join(contender.name for contender in contenders)} | ours / NVIDIA |")
    print("| --- " * (len(contenders) + 4) + "|")
    for name in arguments.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        for backward in (False, True)[: 1 + workload.training]:
            times = measure(contenders, name, backward, arguments.rounds)
            work, unit = workload.work(backward)
            rates = [f"{work / statistics.median(times[c.name]):.0f}" if c.name in times else "" for c in contenders]
            ratio = statistics.median(theirs / ours for ours, theirs in zip(times["ours"], times["NVIDIA"]))
            print(
                f"| {name} | {'backward' if backward else 'forward'} | {unit} | {' | '.join(rates)} | {ratio:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
