"""DTensors, and a ring of the user's own, in processes that form a gloo group. Each result is that of one process."""

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor, init_device_mesh

import cudnn.torch
from cudnn.torch import scaled_dot_product_attention as sdpa
from cudnn.torch._core.call import Call
from cudnn.torch._dispatch import all_to_all, ops, ring, sharding
from support import ranks
from support.ranks import Joined, Shared, compare, inputs
from support.torch_cases import ALL_DEVICES, DEVICES

CAUSAL = {"is_causal": True}


def own_part(mesh, placements, shape):
    """The index of this rank's shard, as DTensor cuts a tensor."""
    parts = [range(size) for size in shape]
    for i, placement in enumerate(placements):
        if placement.is_shard():
            most, rank = -(-len(parts[placement.dim]) // mesh.size(i)), mesh.get_local_rank(i)
            parts[placement.dim] = parts[placement.dim][rank * most : (rank + 1) * most]
    return tuple(slice(x.start, x.stop) for x in parts)


def sharded(mesh, *axes, function=sdpa):
    """Takes and gives whole tensors, and has `function` see DTensors. Each axis of the mesh cuts one of `axes`."""
    placements = tuple(map(Shard, axes))

    def spread(x):
        if x.ndim == 4 and all(x.shape[axis] > 1 for axis in axes):
            local = Shared.apply(x)[own_part(mesh, placements, x.shape)].contiguous()
            return DTensor.from_local(local, mesh, placements, shape=x.shape, stride=x.contiguous().stride())
        return DTensor.from_local(x, mesh, [Replicate()] * mesh.ndim)

    def whole(x):
        assert x.placements == placements
        return Joined.apply(x.to_local(), x.shape, own_part(mesh, placements, x.shape))

    def run(q, k, v, **options):
        options = {name: spread(x) if torch.is_tensor(x) else x for name, x in options.items()}
        found = function(spread(q), spread(k), spread(v), **options)
        return tuple(map(whole, found)) if options.get("return_lse") else whole(found)

    return run


def learned(device, heads=4, length=64):
    bias = torch.randn(1, heads, length, length).to(inputs(device)[0]).requires_grad_()
    return {"attn_mask": bias, "sinks": torch.randn(heads).to(device).requires_grad_(), "return_lse": True}


class Passed(torch.autograd.Function):
    """One step round a ring of two, which is its own inverse."""

    @staticmethod
    def forward(ctx, x):
        other, sent, received = 1 - dist.get_rank(), x.float().cpu().contiguous(), torch.empty(x.shape)
        for request in (dist.isend(sent, other), dist.irecv(received, other)):
            request.wait()
        return received.to(x)

    backward = forward


def check_a_ring_by_hand(mesh, device):
    def by_hand(q, k, v, **options):
        shape, rows = q.shape, own_part(mesh, [Shard(2)], q.shape[:3])[2]
        q, k, v = (Shared.apply(x)[:, :, rows] for x in (q, k, v))
        own = sdpa(q, k, v, **options)
        # Every row of the first rank is empty in the other's block.
        seen = torch.full((2,), rows.start, device=q.device)
        other = sdpa(q, *Passed.apply(torch.stack([k, v])), **options | {"is_causal": False, "seq_len_kv": seen})
        merged = cudnn.torch.merge_attention(*zip(own, other))
        return tuple(Joined.apply(x, shape[: x.ndim], (slice(None), slice(None), rows)) for x in merged)

    compare(by_hand, *inputs(device, queries=256), CAUSAL | {"return_lse": True})


def check_dropout(mesh, axis, device):
    torch.manual_seed(0)
    local = torch.eye(128, 64).to(inputs(device)[0]).expand(2, 2, -1, -1).contiguous().requires_grad_()
    for placement in (Shard(axis), Replicate()):
        v = DTensor.from_local(local, mesh, [placement])
        weights = sdpa(v.detach(), v.detach(), v, dropout_p=0.5).to_local()  # Those of the first 64 keys
        assert 0.45 < (weights == 0).float().mean() < 0.55
        assert torch.equal(ranks.total(weights), 2 * weights.float().cpu()) == placement.is_replicate()
        (dv,) = torch.autograd.grad(weights, local, local.detach())
        torch.testing.assert_close(dv[:, :, :64], weights[:, :, :64].mT, atol=1e-3, rtol=2e-2)
        torch.manual_seed(dist.get_rank())


def operator(q, k, v, attn_mask=None, sinks=None, **_):
    return ops.attention(True, *Call(q, k, v, 0.125, training=True, bias=attn_mask, sinks=sinks))


def check_batch_and_heads(mesh, device):
    for axis in (0, 1):
        run, (q, k, v) = sharded(mesh, axis), inputs(device)
        masked = {"attn_mask": (torch.rand(2, 1, 64, 64) > 0.5).to(device)}
        lengths = {"window_size": (20, 0), "seq_len_kv": torch.tensor([64, 29], device=device)}
        for options in (CAUSAL, masked, learned(device), masked | lengths):
            compare(run, q, k, v, options)
        compare(run, *inputs(device, kv_heads=1), CAUSAL | {"alibi_slopes": torch.rand(4).to(device)})
        compare(sharded(mesh, axis, function=operator), q, k, v, learned(device))
    # Three KV heads do not split in two, and a plain tensor counts as replicated.
    (q, k, _), mask = inputs(device, 6, 3, 8, batch=1), torch.randn(6, 8, 8).to(device)
    shard = distribute_tensor(q.detach(), mesh, [Shard(1)], src_data_rank=None)
    for keys in (k, k[:, :1]):
        compare(lambda _, *x, **o: sdpa(shard, *x, **o).full_tensor(), q.detach(), keys, keys + 0, {"attn_mask": mask})
    for axis in (0, 1):
        check_dropout(mesh, axis, device)


@pytest.mark.parametrize("device", DEVICES)
def test_shards_of_the_batch_or_the_heads(device):
    ranks.run(check_batch_and_heads, 2, device)


@pytest.mark.parametrize("device", DEVICES)
def test_a_ring_by_hand(device):
    ranks.run(check_a_ring_by_hand, 2, device)


def check_never_replicated(mesh, device):
    """Only all-to-alls run, and each rank attends with the fewest heads that is possible."""
    count, seen = mesh.size(), []

    def attend(call, wants_lse, locally, may_ring, inner=sharding.attend):
        return inner(call, wants_lse, lambda x, wants: seen.append(x.q.shape) or locally(x, wants), may_ring)

    sharding.attend = attend
    # The last two have lengths that the ranks do not divide, and one leaves a rank with no query.
    cases = (1, 8, 4, 64, 64), (1, 8, 1, 64, 64), (1, 7, 7, 32, 32), (1, 6, 3, 32, 64), (4, 3, 1, 16, 16)
    for batch, heads, kv_heads, queries, keys in (*cases, (1, 1, 1, 16, 16), (1, 4, 2, 37, 51), (1, 4, 2, 3, 9)):
        with ranks.collectives() as counts:
            compare(sharded(mesh, 2), *inputs(device, heads, kv_heads, queries, keys, batch), CAUSAL)
        assert counts == {"all_to_all": 8, "all_reduce": 4}  # The latter are the test's own.
        shape = seen.pop()
        assert (shape[0] * shape[1], shape[2]) == (-(-batch * heads // count), queries)


@pytest.mark.parametrize(("count", "device"), [(2, "cpu"), *((4, x) for x in ("cpu", ALL_DEVICES[2]))])
def test_a_sharded_sequence_is_never_replicated(count, device):
    ranks.run(check_never_replicated, count, device)


def check_options(mesh, device):
    run = sharded(mesh, 2)
    for batch, heads, kv_heads in ((2, 6, 3), (4, 3, 1)):
        q, k, v = inputs(device, heads, kv_heads, batch=batch)
        lengths = torch.tensor([64, 29, 0, 50][:batch], device=device)
        compare(run, q, k, v, learned(device, heads))
        compare(run, q, k, v, {"attn_mask": torch.randn(batch, 1, 64, 64).to(q).requires_grad_()})
        compare(run, q, k, v, {"attn_mask": (torch.rand(batch, 1, 1, 64) > 0.3).to(device), "softcap": 2.0})
        compare(run, q, k, v, {"window_size": (20, 3), "seq_len_q": lengths, "seq_len_kv": lengths.flip(0)})
        compare(run, q, k, v, CAUSAL | {"alibi_slopes": torch.rand(batch, heads).to(device) / 8})

    def only(*names):
        """The others are plain tensors."""

        def run(*tensors, **options):
            whole = (DTensor.from_local(x, mesh, [Replicate()]) for x in tensors)
            given = (x.redistribute(mesh, [Shard(2)]) if name in names else x for name, x in zip("qkv", whole))
            return sdpa(*given, **options).full_tensor()

        return run

    compare(only("q"), *inputs(device, keys=7), {})
    compare(only("k", "v"), *inputs(device, queries=1, keys=64), {})
    q, k, v = (x.detach().to(torch.float8_e4m3fn) for x in inputs(device, 3, 3, 128))
    found = sdpa(*(DTensor.from_local(x.chunk(4, 2)[dist.get_rank()], mesh, [Shard(2)]) for x in (q, k, v)))
    assert torch.equal(found.full_tensor(), sdpa(q, k, v))


@pytest.mark.parametrize("device", DEVICES)
def test_every_option_on_a_sharded_sequence(device):
    ranks.run(check_options, 4, device)


@pytest.mark.gpu
@pytest.mark.parametrize("count", [2, 4])
def test_a_sharded_sequence_on_a_gpu(count):
    ranks.run(check_never_replicated, count, "cuda")


def check_two_axes(_, device):
    mesh = init_device_mesh(device, (2, 2))
    for axes in ((0, 2), (1, 2), (2, 1), (2, 2), (0, 1)):
        compare(sharded(mesh, *axes), *inputs(device, 6, 2, 37), CAUSAL)
        compare(sharded(mesh, *axes), *inputs(device, 6, 2), learned(device, 6))


@pytest.mark.parametrize("device", DEVICES)
def test_a_mesh_of_two_axes(device):
    ranks.run(check_two_axes, 4, device)


def check_compiled(mesh, device):
    compiled = torch.compile(sdpa, fullgraph=True, backend="aot_eager", dynamic=False)
    for axis, heads in ((1, 4), (2, 3)):
        compare(sharded(mesh, axis, function=compiled), *inputs(device, heads, heads, batch=1), CAUSAL)
    ring.LEAST_ROWS, tensors = 1, inputs(device, 8, 2, batch=1)
    for given, trades in ((tensors, 12), ([x.detach() for x in tensors], 10)):
        with ranks.collectives() as counts:
            compare(sharded(mesh, 2, function=compiled), *given, CAUSAL)
        assert counts["all_to_all"] == trades


@pytest.mark.parametrize("device", DEVICES)
def test_compiled(device):
    ranks.run(check_compiled, 2, device)


@pytest.mark.parametrize(
    ("batch", "heads", "kv_heads", "division"),
    [(1, 32, 8, (1, 8)), (1, 32, 2, (1, 8)), (1, 28, 4, (1, 28)), (8, 32, 2, (0, 8)), (8, 32, 8, (1, 8))],
)
def test_keys_are_repeated_no_more_than_needed(batch, heads, kv_heads, division):
    q, k = (torch.empty(batch, count, 4, 8) for count in (heads, kv_heads))
    assert all_to_all._division(Call(q, k, k, 1.0), 8) == division
