"""Runs a function in several processes that form a gloo group, and what such functions share."""

import contextlib
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DeviceMesh

import cudnn.torch

from . import emulated, torch_cases
from .manual import ROOT

_emulated_launches = []


def _main(rank, count, store, device, function, arguments):
    global _emulated_launches
    sys.path.append(str(ROOT / "benchmark"))
    import one_card

    torch.set_num_threads(1)
    one_card.join(rank, count, store)
    if device == "cuda":
        torch.cuda.set_device(0)
    elif device == torch_cases.EMULATED:
        _emulated_launches = emulated.plan_for_an_h100(pytest.MonkeyPatch())
        emulated.run_by_reference(pytest.MonkeyPatch())
    torch.manual_seed(0)  # As most programs do, on every rank alike.
    with torch_cases.on_cudnn(device):
        function(DeviceMesh.from_group(dist.group.WORLD, torch.device(device).type), device, *arguments)
    dist.barrier()
    os._exit(0)  # DTensor's caches keep gloo's threads, which can abort an interpreter that is shutting down.


def run(function, count, device, *arguments):
    """Each rank calls `function(mesh, device, *arguments)`. One that fails ends the others."""
    slow_imports = [__name__, "torch._dynamo", "torch.distributed.tensor.experimental"]
    if not torch.cuda.is_available():  # Transformers starts CUDA, after which a process cannot fork.
        slow_imports.append("transformers.models.llama.modeling_llama")
    multiprocessing.set_forkserver_preload(slow_imports)
    with tempfile.TemporaryDirectory() as folder:
        given = count, Path(folder, "store"), device, function, arguments
        group = torch.multiprocessing.start_processes(_main, given, count, join=False, start_method="forkserver")
        deadline = time.monotonic() + 600
        try:
            while not group.join(1):
                assert time.monotonic() < deadline, "the ranks hang"
        finally:
            for process in group.processes:
                process.kill()


@contextlib.contextmanager
def collectives():
    """Counts, by the end of the block, those that gloo has run. A fallback inside PyTorch cannot hide from this."""
    counts = Counter()
    with torch.autograd.profiler.profile() as profile:
        yield counts
    names = (re.match(r"gloo:(\w+)", event.name()) for event in profile.kineto_results.events())
    counts.update(name[1] for name in names if name)


def inputs(device, heads=4, kv_heads=2, queries=64, keys=None, batch=2):
    """The same on every rank. On the plain CPU they are float32, so that the smallest mistake shows."""
    dtype, keys = torch.float32 if device == "cpu" else torch.bfloat16, keys or queries
    shapes = (batch, heads, queries, 64), *[(batch, kv_heads, keys, 64)] * 2
    return [torch_cases.randn(*x, device=device, seed=i, dtype=dtype).requires_grad_() for i, x in enumerate(shapes)]


def compare(function, q, k, v, options):
    options = {"enable_gqa": True} | options
    if q.dtype == torch.float32:
        found, exact = (torch_cases.results(f, q, k, v, options) for f in (function, torch_cases.reference))
        torch.testing.assert_close(found, exact, atol=1e-4, rtol=1e-4)
    else:
        torch_cases.compare(function, q, k, v, options)


def total(x):
    """The sum over all ranks."""
    x = x.detach().to("cpu", torch.float32, copy=True, memory_format=torch.contiguous_format)
    dist.all_reduce(x)
    return x


class Shared(torch.autograd.Function):
    """A tensor that every rank holds and uses a part of."""

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return total(grad).to(grad)


class Joined(torch.autograd.Function):
    """The ranks' parts as one tensor, in which this rank's has the index `own`."""

    @staticmethod
    def forward(ctx, x, shape, own):
        ctx.own, whole = own, x.new_zeros(shape)
        whole[own] = x
        return total(whole).to(x)

    @staticmethod
    def backward(ctx, grad):
        return grad[ctx.own], None, None


def passes():
    """How many have run on cuDNN so far."""
    counts = cudnn.torch.calls + Counter("bwd" if form.backward else "fwd" for form, _ in _emulated_launches)
    return counts["fwd"], counts["bwd"]
