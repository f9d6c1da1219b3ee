"""Two processes in a gloo group. This file is also their program."""

import contextlib
import datetime
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import cudnn.torch
from cudnn.torch import scaled_dot_product_attention as sdpa
from cudnn.torch._core.call import Call
from cudnn.torch._dispatch import ops
from cudnn.torch._hooks import transformers
from support import torch_cases


def inputs(device, kv_heads=2):
    torch.manual_seed(0)
    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    return [torch.randn(2, heads, 256, 64).to(device, dtype).requires_grad_() for heads in (4, kv_heads, kv_heads)]


class Shared(torch.autograd.Function):
    """A tensor that every rank holds and uses a part of."""

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        total = grad.float().cpu().contiguous().clone()
        dist.all_reduce(total)
        return total.to(grad)


class Joined(torch.autograd.Function):
    """The ranks' parts along an axis, by way of the CPU."""

    @staticmethod
    def forward(ctx, x, axis):
        ctx.axis, parts = axis, [torch.empty(x.shape) for _ in range(2)]
        dist.all_gather(parts, x.float().cpu().contiguous())
        return torch.cat(parts, axis).to(x)

    @staticmethod
    def backward(ctx, grad):
        return grad.chunk(2, ctx.axis)[dist.get_rank()], None


class Passed(torch.autograd.Function):
    """One step round a ring of two, which is its own inverse."""

    @staticmethod
    def forward(ctx, x):
        other, sent, received = 1 - dist.get_rank(), x.float().cpu().contiguous(), torch.empty(x.shape)
        for request in (dist.isend(sent, other), dist.irecv(received, other)):
            request.wait()
        return received.to(x)

    backward = forward


def ring(q, k, v, **options):
    rank = dist.get_rank()
    q, k, v = (Shared.apply(x).chunk(2, 2)[rank] for x in (q, k, v))
    own = sdpa(q, k, v, **options)
    # Every row of the first rank is empty in the other's block.
    seen = torch.full((2,), 128 * rank, device=q.device)
    other = sdpa(q, *Passed.apply(torch.stack([k, v])), **options | {"is_causal": False, "seq_len_kv": seen})
    return tuple(Joined.apply(x, 2) for x in cudnn.torch.merge_attention(*zip(own, other)))


def sharded(mesh, axis, function=sdpa):
    """Takes and gives whole tensors, and has `function` see DTensors."""
    from torch.distributed.tensor import DTensor, Replicate, Shard

    def spread(x):
        if x.ndim == 4 and x.shape[axis] > 1:
            return DTensor.from_local(Shared.apply(x).chunk(2, axis)[dist.get_rank()], mesh, [Shard(axis)])
        return DTensor.from_local(x, mesh, [Replicate()])

    def whole(x):
        assert x.placements == (Shard(axis),)
        return Joined.apply(x.to_local(), axis)

    def run(q, k, v, **options):
        options = {name: spread(x) if torch.is_tensor(x) else x for name, x in options.items()}
        found = function(spread(q), spread(k), spread(v), **options)
        return tuple(map(whole, found)) if options.get("return_lse") else whole(found)

    return run


def operator(q, k, v, attn_mask=None, sinks=None, **_):
    return ops.attention(True, *Call(q, k, v, 0.125, training=True, bias=attn_mask, sinks=sinks))


def check_dropout(mesh, axis, device):
    from torch.distributed.tensor import DTensor, Replicate, Shard

    torch.manual_seed(0)  # As most programs do, on every rank alike.
    dtype = inputs(device)[0].dtype
    local = torch.eye(128, 64, device=device, dtype=dtype).expand(2, 2, -1, -1).contiguous().requires_grad_()
    for placement in (Shard(axis), Replicate()):
        v = DTensor.from_local(local, mesh, [placement])
        weights = sdpa(v.detach(), v.detach(), v, dropout_p=0.5).to_local()  # Those of the first 64 keys
        assert 0.45 < (weights == 0).float().mean() < 0.55
        assert torch.equal(*Joined.apply(weights, 0).chunk(2)) == placement.is_replicate()
        (dv,) = torch.autograd.grad(weights, local, local.detach())
        torch.testing.assert_close(dv[:, :, :64], weights[:, :, :64].mT, atol=1e-3, rtol=2e-2)
        torch.manual_seed(dist.get_rank())


def compare(function, q, k, v, options):
    if q.is_cuda:
        torch_cases.compare(function, q, k, v, options)
    else:
        found, exact = (torch_cases.results(f, q, k, v, options) for f in (function, torch_cases.reference))
        torch.testing.assert_close(found, exact, atol=1e-4, rtol=1e-4)


def check_context_parallel(mesh, heads, balanced, **options):
    """Each rank gives the rows of its own tokens, which PyTorch deals out from both ends to balance a causal mask."""
    from torch.distributed.tensor.experimental import _attention, context_parallel

    torch.manual_seed(0)
    whole = [torch.randn(1, count, 128, 64, requires_grad=True) for count in (2, heads, heads, 2)]
    out = torch_cases.reference(*whole[:3], **options)[0].float()
    expected = [out.detach(), *torch.autograd.grad(out, whole[:3], whole[3])]
    masks = [options.pop("attn_mask").clone()] if "attn_mask" in options else []
    buffers = [x.detach().clone() for x in whole] + expected + masks
    _attention._cp_options.enable_load_balance = balanced
    with cudnn.torch.enable(), context_parallel(mesh, buffers=buffers, buffer_seq_dims=[2] * len(buffers)):
        own = [x.clone().requires_grad_() for x in buffers[:3]]
        out = torch.nn.functional.scaled_dot_product_attention(*own, *masks, enable_gqa=True, **options)
        assert out.shape == (1, 2, 64, 64)
        torch.testing.assert_close([out, *torch.autograd.grad(out, own, buffers[3])], expected, atol=1e-4, rtol=1e-4)
        if masks:
            with pytest.raises(ValueError, match="other ranks' keys"):
                transformers.attention(None, *own, *masks)
        else:
            torch.testing.assert_close(transformers.attention(None, *own)[0].transpose(1, 2), out)


def check_all(device):
    from torch.distributed.tensor import DeviceMesh, DTensor, Shard

    mesh = DeviceMesh.from_group(dist.group.WORLD, device)
    causal = {"is_causal": True, "enable_gqa": True}
    compare(ring, *inputs(device), causal | {"return_lse": True})
    for axis in (0, 1):
        q, k, v = inputs(device)
        compare(sharded(mesh, axis), q, k, v, causal)
        masked = {"attn_mask": (torch.rand(2, 1, 256, 256) > 0.5).to(device), "enable_gqa": True}
        compare(sharded(mesh, axis), q, k, v, masked)
        check_dropout(mesh, axis, device)
        if device == "cuda":
            continue  # What follows gathers DTensors, which needs NCCL and a GPU for each rank.
        torch.manual_seed(1)
        sinks, bias = torch.randn(4, requires_grad=True), torch.randn(1, 4, 256, 256, requires_grad=True)
        learned = {"attn_mask": bias, "sinks": sinks, "enable_gqa": True, "return_lse": True}
        compare(sharded(mesh, axis), q, k, v, learned)
        compare(sharded(mesh, axis), q, k, v, masked | {"window_size": (50, 0), "seq_len_kv": torch.tensor([256, 99])})
        compare(sharded(mesh, axis), *inputs(device, 1), causal | {"alibi_slopes": torch.rand(4)})
        compare(sharded(mesh, axis, operator), q, k, v, learned)
    if device == "cpu":
        compiled = torch.compile(sdpa, fullgraph=True, backend="aot_eager", dynamic=False)
        for axis in (1, 2):
            compare(sharded(mesh, axis, compiled), q, k, v, causal)
        for heads, balanced in ((2, True), (2, False), (1, True)):
            check_context_parallel(mesh, heads, balanced, is_causal=True)
        check_context_parallel(mesh, 2, True, attn_mask=torch.randn(1, 1, 128, 128))
        compare(sharded(mesh, 2), q, k, v, causal | {"window_size": (50, 0), "return_lse": True})
        compare(sharded(mesh, 2), *inputs(device, 1), causal)
        # Three KV heads do not split in two, and a plain tensor counts as replicated.
        q, k, mask = torch.randn(1, 6, 5, 8), torch.randn(1, 3, 5, 8), torch.randn(6, 5, 5)
        shard = DTensor.from_local(q.chunk(2, 1)[dist.get_rank()], mesh, [Shard(1)])
        found = sdpa(shard, k, k, mask, enable_gqa=True).full_tensor()
        torch.testing.assert_close(found, sdpa(q, k, k, mask, enable_gqa=True))
        k = k[:, :1].requires_grad_()
        found = sdpa(shard, k, k, mask).full_tensor()
        torch.testing.assert_close(*(torch.autograd.grad(x.sum(), k) for x in (found, sdpa(q, k, k, mask))))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_shards_and_a_ring_match_one_process(device, tmp_path):
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), device, str(tmp_path / "store")], env=environment)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(150) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    rank, device, store = sys.argv[1:]
    patience = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", store=dist.FileStore(store, 2), rank=int(rank), world_size=2, timeout=patience)
    with cudnn.torch.strict() if device == "cuda" else contextlib.nullcontext():
        check_all(device)
    dist.barrier()
    dist.destroy_process_group()
    os._exit(0)  # DTensor's caches keep gloo's threads, which can abort an interpreter that is shutting down.
