#!/usr/bin/env python3
"""cudnn.torch beside PyTorch's backends, FlexAttention and NVIDIA's torch operator, in one run. Needs a GPU.

Contenders take turns in rotating order, and a figure is the median of its rounds. Only NVIDIA's operator has a process
of its own. Tensors are bfloat16, with 32 query heads, 8 KV heads and head dim 128.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import torch
from contest import add_nvidia, in_turn, require_optimized
from torch.nn.attention import SDPBackend, sdpa_kernel

Work = Callable[[], object]
Figures = dict[str, dict[str, float]]
HEADS, KV_HEADS, WIDTH = 32, 8, 128
BACKENDS = {"PyTorch cuDNN": SDPBackend.CUDNN_ATTENTION, "PyTorch flash": SDPBackend.FLASH_ATTENTION}
pytorch = torch.nn.functional.scaled_dot_product_attention


def tensors(batch: int, queries: int, keys: int, grad: bool = False, kv_heads: int = KV_HEADS) -> list[torch.Tensor]:
    shapes = [(HEADS, queries), (kv_heads, keys), (kv_heads, keys)]
    return [
        torch.randn(batch, *shape, WIDTH, dtype=torch.bfloat16, device="cuda", requires_grad=grad) for shape in shapes
    ]


def gpu_time(work: Work, calls: int = 10) -> float:
    """Microseconds. A long kernel in front lets the host get ahead."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(4_000_000)
    start.record()
    for _ in range(calls):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / calls


def host_time(work: Work, calls: int = 20) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) * 1e6 / calls


def race(works: dict[str, Work], clock: Callable[[Work], float], rounds: int) -> dict[str, float]:
    names = list(works)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(-1, rounds):
        for name in in_turn(names, turn):
            with sdpa_kernel(BACKENDS.get(name, list(BACKENDS.values()))):
                times[name].append(clock(works[name]))
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def agree(found: torch.Tensor, expected: torch.Tensor) -> None:
    if not (found - expected).abs().max() <= 0.02 * expected.abs().max():
        sys.exit("the contenders compute different results")


def training(ours: Any) -> Figures:
    inputs = tensors(2, 8192, 8192, True)
    forward = {
        name: functools.partial(ours if name == "ours" else pytorch, *inputs, is_causal=True, enable_gqa=True)
        for name in ("ours", *BACKENDS)
    }
    backward: dict[str, Work] = {}
    pull = torch.randn_like(inputs[0])
    for name, work in forward.items():
        with sdpa_kernel(BACKENDS.get(name, SDPBackend.FLASH_ATTENTION)):
            out = work()
        agree(out, forward["ours"]())
        backward[name] = functools.partial(torch.autograd.grad, out, inputs, pull, retain_graph=True)
    return {
        "Causal, 8k tokens: forward": race(dict(forward), gpu_time, 30),
        "Causal, 8k tokens: backward": race(backward, functools.partial(gpu_time, calls=4), 30),
    }


def small_call(ours: Any, nvidia: list[Path]) -> Figures:
    inputs = tensors(1, 128, 128, kv_heads=HEADS)
    works: dict[str, Work] = {"ours": lambda: ours(*inputs, is_causal=True)}
    times = race(works | dict.fromkeys(BACKENDS, lambda: pytorch(*inputs, is_causal=True)), host_time, 300)
    for folder in nvidia:
        command = [sys.executable, __file__, "--as-nvidia"]
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(folder.resolve())})
        times |= json.loads(printed.splitlines()[-1])
    return {"Host time of a small call": times}


def small_call_of_nvidia() -> dict[str, float]:
    """Up to some version its operator is a function. Later ones put it behind PyTorch's cuDNN backend."""
    theirs = getattr(importlib.import_module("cudnn.experimental.ops"), "scaled_dot_product_attention", pytorch)
    if theirs is pytorch:
        importlib.import_module("cudnn.torch").install()
    inputs = tensors(1, 128, 128, kv_heads=HEADS)
    times = race({"PyTorch cuDNN": lambda: theirs(*inputs, is_causal=True)}, host_time, 300)
    return {f"NVIDIA {importlib.import_module('cudnn').__version__}": times["PyTorch cuDNN"]}


def decoding(ours: Any) -> Figures:
    """Batch 8. Each call has a length that none had before, in a cache that is contiguous at that length."""
    q, k, v = tensors(8, 1, 8192)

    def caches(first: int) -> Iterator[list[torch.Tensor]]:
        views = [
            [x.view(-1)[: 8 * KV_HEADS * n * WIDTH].view(8, KV_HEADS, n, WIDTH) for x in (k, v)]
            for n in range(first, 8192)
        ]
        return iter(views)

    def stepper(function: Any, first: int) -> Work:
        steps = caches(first)
        return lambda: function(q, *next(steps), enable_gqa=True)

    host = race({"ours": stepper(ours, 7000), "PyTorch flash": stepper(pytorch, 7000)}, host_time, 40)
    host |= race({"PyTorch cuDNN": stepper(pytorch, 7000)}, functools.partial(host_time, calls=1), 8)
    exact = functools.partial(pytorch, q, *next(caches(8000)), enable_gqa=True)
    agree(stepper(ours, 8000)(), exact())
    # From 7,900 to 8,110 keys, against the plan for exactly 8,000.
    device = race({"ours": stepper(ours, 7900), "PyTorch cuDNN": exact, "PyTorch flash": exact}, gpu_time, 20)
    return {"Decoding, a new length each step: host": host, "Decoding: GPU, the others at one length": device}


def soft_capping(ours: Any) -> Figures:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    inputs = tensors(2, 8192, 8192)
    causal = create_block_mask(lambda b, h, row, column: row >= column, None, None, 8192, 8192)

    def cap(score: torch.Tensor, *indices: torch.Tensor) -> torch.Tensor:
        return 30 * torch.tanh(score / 30)

    flex = functools.partial(torch.compile(flex_attention, dynamic=False), *inputs, cap, causal, enable_gqa=True)
    capped = functools.partial(ours, *inputs, is_causal=True, enable_gqa=True, softcap=30.0)
    agree(capped(), flex())
    return {
        "Soft-capped causal, 8k tokens: forward": race(
            {"ours": capped, "FlexAttention": flex}, functools.partial(gpu_time, calls=5), 20
        )
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_nvidia(parser, nargs="*", default=[])
    parser.add_argument("--json", type=Path, help="also write the figures here")
    parser.add_argument("--as-nvidia", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_nvidia:
        print(json.dumps(small_call_of_nvidia()))
        return
    require_optimized(on_gpu=True)

    import cudnn.torch

    figures: Figures = {}
    print("| Work | Microseconds (ours is this many times as fast) |\n| --- | --- |")
    with cudnn.torch.strict():
        for measure in (training, decoding, soft_capping, functools.partial(small_call, nvidia=arguments.nvidia)):
            for work, times in measure(cudnn.torch.scaled_dot_product_attention).items():
                figures[work] = times
                cells = ", ".join(f"{name} {value:.1f} ({value / times['ours']:.2f})" for name, value in times.items())
                print(f"| {work} | {cells} |", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
