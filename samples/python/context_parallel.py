"""One long sequence over two ranks: PyTorch's context_parallel runs its ring on cudnn.torch, forward and backward.

With two GPUs the ranks use NCCL. With one they share it over gloo, and with none PyTorch's CPU kernels run.
"""

import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from _common import HAS_GPU, attention, check
from torch.distributed.tensor import DeviceMesh
from torch.distributed.tensor.experimental import context_parallel
from torch.distributed.tensor.experimental._attention import set_rotate_method

import cudnn.torch

RANKS, TOKENS = 2, 512


def run_rank(rank: int, store: str) -> None:
    gpus = torch.cuda.device_count()
    device = torch.device("cuda", rank % gpus) if HAS_GPU else torch.device("cpu")
    if HAS_GPU:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if gpus >= RANKS else "gloo", init_method=store, rank=rank, world_size=RANKS)
    mesh = DeviceMesh.from_group(dist.group.WORLD, device.type)
    set_rotate_method("alltoall")  # Each rank passes a block of keys to the next. The default gathers all blocks.

    torch.manual_seed(0)  # Every rank starts with the whole sequence.
    q, k, v, do = (torch.randn(1, heads, TOKENS, 128).to(device, torch.bfloat16) for heads in (8, 2, 2, 8))
    whole = [x.double().requires_grad_() for x in (q, k, v)]
    exact = attention(whole[0], whole[1], whole[2], causal=True)
    expected = [exact.detach(), *torch.autograd.grad(exact, whole, do.double())]

    # Inside the block, each buffer holds only this rank's tokens.
    buffers = [q, k, v, do, *expected]
    with cudnn.torch.enable(), context_parallel(mesh, buffers=buffers, buffer_seq_dims=[2] * len(buffers)):
        inputs = [x.detach().requires_grad_() for x in (q, k, v)]
        out = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True, enable_gqa=True)
        results = [out, *torch.autograd.grad(out, inputs, do)]
        print(f"rank {rank} has {out.shape[2]} of {TOKENS} tokens: {cudnn.torch.last_route()}")
        for name, result, wanted in zip(("O", "dQ", "dK", "dV"), results, expected):
            check(f"rank {rank}'s {name}", result, wanted, tolerance=0.02)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (Path(folder, "store").as_uri(),), RANKS)
