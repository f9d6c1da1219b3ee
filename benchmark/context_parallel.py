#!/usr/bin/env python3
"""The memory of a rank under context parallelism, beside that of one GPU for the whole sequence. Needs a GPU and torch.

The ranks are processes that share the GPU. A figure is the greatest peak of any rank's tensors over causal attention in
bfloat16, with its inputs, outputs and gradients. The limit is 1.2 times the whole divided by the ranks, plus a rank's
keys and values.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import one_card
import torch
import torch.distributed as dist
from contest import in_turn, require_gpu
from torch.distributed.tensor import DeviceMesh, DTensor, Shard
from torch.distributed.tensor.experimental import _attention, context_parallel
from torch.nn.attention import SDPBackend, sdpa_kernel

import cudnn.torch

HEADS, HEAD_DIM = 32, 128
# The ring's way to move keys, and whose kernels run. With no ring, DTensors go through the all-to-all.
CONTENDERS = {
    "Ring": ("alltoall", True),
    "Ring, `allgather`": ("allgather", True),
    "All-to-all": (None, True),
    "PyTorch's ring": ("alltoall", False),
    "PyTorch's ring, `allgather`": ("allgather", False),
}
Step = Callable[[], None]


def new_step(tokens: int, kv_heads: int, training: bool, mesh: Any = None) -> Step:
    """With a mesh, the function gets DTensors."""
    q, k, v, *grad = (
        torch.randn(1, tokens, heads, HEAD_DIM, dtype=torch.bfloat16, device="cuda").transpose(1, 2)
        for heads in (HEADS, kv_heads, kv_heads, HEADS)[: 3 + training]
    )
    leaves = [x.requires_grad_(training) for x in (q, k, v)]

    def step() -> None:
        inputs = [DTensor.from_local(x, mesh, [Shard(2)]) for x in leaves] if mesh else leaves
        out = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True, enable_gqa=True)
        if training:
            torch.autograd.grad(out.to_local() if mesh else out, leaves, grad)

    return step


@contextlib.contextmanager
def contender(name: str, mesh: Any) -> Iterator[Any]:
    """Gives the mesh for `new_step`."""
    method, is_ours = CONTENDERS[name]
    with cudnn.torch.enable() if is_ours else sdpa_kernel(SDPBackend.CUDNN_ATTENTION), cudnn.torch.strict():
        if method is None:
            yield mesh
            return
        _attention.set_rotate_method(method)
        with context_parallel(mesh, buffers=[torch.zeros(2 * mesh.size(), device="cuda")], buffer_seq_dims=[0]):
            yield None


def peak(*arguments: Any) -> int:
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    new_step(*arguments)()
    return int(torch.cuda.max_memory_allocated() - before)


def milliseconds(step: Step) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    step()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop))


def times(mesh: Any, rounds: int, tokens: int, kv_heads: int, training: bool) -> list[str]:
    found: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    for turn in range(rounds):
        for name in in_turn(list(CONTENDERS), turn):
            with contender(name, mesh) as spread:
                found[name].append(milliseconds(new_step(tokens, kv_heads, training, spread)))
    return [f"{statistics.median(x):.1f}" for x in found.values()]


def run_rank(rank: int, ranks: int, store: Path, arguments: argparse.Namespace) -> None:
    if arguments.alone:
        one_card.act_alone(ranks // 2, ranks)  # A rank in the middle meets every shape of block.
    else:
        one_card.join(rank, ranks, store)
    torch.cuda.set_device(0)
    mesh, tokens = DeviceMesh.from_group(dist.group.WORLD, "cuda"), arguments.tokens // ranks
    for kv_heads, training in itertools.product(arguments.kv_heads, (True, False)):
        peaks = torch.zeros(len(CONTENDERS), dtype=torch.int64)
        for i, name in enumerate(CONTENDERS):
            with contender(name, mesh) as spread:
                peaks[i] = peak(tokens, kv_heads, training, spread)
        dist.all_reduce(peaks, dist.ReduceOp.MAX)
        if rank == 0:
            with cudnn.torch.enable(), cudnn.torch.strict():
                whole = peak(arguments.tokens, kv_heads, training)
            limit = 1.2 * whole / ranks + 2 * tokens * kv_heads * HEAD_DIM * torch.bfloat16.itemsize
            row = f"| {ranks} | {kv_heads} | {'training' if training else 'inference'} |"
            print(row, " | ".join(f"{x / 2**20:.0f}" for x in (whole, limit, *peaks.tolist())), "| MiB |", flush=True)
            if arguments.alone and arguments.rounds:
                print(row, "| |", " | ".join(times(mesh, arguments.rounds, tokens, kv_heads, training)), "| ms |")
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=2**16, help="of the whole sequence")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--kv-heads", type=int, nargs="+", default=[32, 8, 1], help=f"under {HEADS} query heads")
    parser.add_argument("--alone", action="store_true", help="run one rank, with copies for collectives, and time it")
    parser.add_argument("--rounds", type=int, default=5, help="of that timing; 0 leaves it out")
    arguments = parser.parse_args()
    if any(ranks < 2 or arguments.tokens < 1 or arguments.tokens % (2 * ranks) for ranks in arguments.ranks):
        parser.error("--ranks must be 2 or more, and --tokens a multiple of twice each")
    if any(heads < 1 or HEADS % heads for heads in arguments.kv_heads):
        parser.error(f"--kv-heads must divide {HEADS}")
    require_gpu()
    print(f"| Ranks | KV heads | Pass | One GPU | Limit | {' | '.join(CONTENDERS)} | Unit |")
    print("| --- " * (len(CONTENDERS) + 6) + "|", flush=True)
    for ranks in arguments.ranks:
        with tempfile.TemporaryDirectory() as folder:
            given = ranks, Path(folder, "store"), arguments
            torch.multiprocessing.spawn(run_rank, given, 1 if arguments.alone else ranks)


if __name__ == "__main__":
    main()
