"""PyTorch's context_parallel on our kernels, in processes that form a gloo group."""

import contextlib
import importlib
import itertools
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from torch.distributed.tensor import DTensor, Shard, init_device_mesh
from torch.distributed.tensor.experimental import _attention, context_parallel
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import cudnn.torch
from cudnn.torch._core.call import Call
from cudnn.torch._dispatch import ring
from cudnn.torch._hooks import overrides
from support import ranks, torch_cases
from support.ranks import Joined, Shared, compare, inputs
from support.torch_cases import DEVICES, EMULATED

CAUSAL = {"is_causal": True}
# Here cuDNN's graphs run, on a GPU or by the reference.
ON_CUDNN = [EMULATED, DEVICES[1]]
METHODS = "allgather", "alltoall"


def configure(balanced, method):
    _attention._cp_options.enable_load_balance = balanced
    _attention.set_rotate_method(method)


def enabled(*tensors, **options):
    return F.scaled_dot_product_attention(*tensors, **options)


def with_dtensors(mesh, function):
    def run(*tensors, **options):
        found = function(*(DTensor.from_local(x, mesh, [Shard(2)]) for x in tensors), **options)
        return tuple(x.to_local() for x in found) if isinstance(found, tuple) else found.to_local()

    return run


def installed(mesh, device):
    """PyTorch picks its cuDNN backend only on a GPU, so elsewhere that backend's operator is called."""
    overrides._DISPATCH_KEY = torch.device(device).type.upper()

    def operator(q, k, v, dropout_p=0.0, is_causal=False, enable_gqa=True):
        return torch.ops.aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, dropout_p, is_causal)[0]

    def chosen(*tensors, **options):
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(*tensors, **options)

    return chosen if device == "cuda" else with_dtensors(mesh, operator)


@contextlib.contextmanager
def dealt(mesh, *lengths, device):
    """Inside context_parallel. Gives the positions that PyTorch deals to this rank, for a sequence of each length."""
    own = []
    for length in lengths[1:]:
        places = torch.arange(length, device=device)
        with context_parallel(mesh, buffers=[places], buffer_seq_dims=[0]):
            own.append(places.clone())
    places = torch.arange(lengths[0], device=device)
    with context_parallel(mesh, buffers=[places], buffer_seq_dims=[0]):
        yield places.clone(), *own


def check(mesh, function, q, k, v, options, mask_axis=2):
    """Compares with one process. Gives the collectives but for the test's own, and the passes on cuDNN."""

    def run(q, k, v, **options):
        if (mask := options.get("attn_mask")) is not None:
            mask = Shared.apply(mask) if mask.requires_grad else mask
            options["attn_mask"] = mask if mask_axis is None else mask.index_select(mask_axis, rows)
        own = (Shared.apply(x)[:, :, places] for x, places in zip((q, k, v), (rows, columns, columns)))
        found, index = function(*own, **options), (slice(None), slice(None), rows)
        found = found if isinstance(found, tuple) else [found]
        whole = [Joined.apply(x, q.shape[: x.ndim], index) for x in found]
        return tuple(whole) if len(whole) > 1 else whole[0]

    before = ranks.passes()
    with dealt(mesh, q.shape[2], k.shape[2], device=q.device) as (rows, columns), ranks.collectives() as counts:
        compare(run, q, k, v, options)
    del counts["all_reduce"]
    return counts, tuple(now - then for now, then in zip(ranks.passes(), before))


def of_a_ring(count, method, pieces=1):
    """The keys go round in both passes, and their gradients go round and home."""
    keys = {"all_gather": 2} if method == "allgather" else {"all_to_all": 2 * (count - 1)}
    return {name: n * pieces for name, n in (Counter(keys) + Counter(all_to_all=count)).items()}


def check_the_ring(mesh, device, hook):
    count, function = mesh.size(), enabled if hook == "enable" else installed(mesh, device)
    getattr(cudnn.torch, hook)()
    for balanced, method, is_causal in itertools.product((True, False), METHODS, (True, False)):
        configure(balanced, method)
        length = 256 if device == "cuda" else 16 * count
        q, k, v = inputs(device, queries=length, keys=length if is_causal else 2 * length, batch=1 + balanced)
        blocks = mesh.get_local_rank() + 1 if is_causal and not balanced else count
        found = check(mesh, function, q, k, v, {"is_causal": is_causal})
        assert found == (of_a_ring(count, method), (blocks, blocks)), (balanced, method, is_causal, found)
        assert _attention._cp_options.enable_load_balance == balanced
    configure(True, "alltoall")
    with torch.inference_mode() if hook == "enable" else torch.no_grad():  # In the former, PyTorch picks no backend.
        q, k, v = (x.detach() for x in inputs(device, queries=24))
        assert check(mesh, function, q, k, v, CAUSAL) == ({"all_to_all": count - 1}, (count, 0))
    configure(False, "alltoall")
    with dealt(mesh, 4 * count - 1, device=device) as (own,), pytest.raises(ValueError, match=r"4, 3\] tokens"):
        function(*inputs(device, queries=len(own)), is_causal=True, enable_gqa=True)
    configure(True, "alltoall")
    ring.LEAST_ROWS = 1
    for batch, heads, kv_heads in ((2, 2, 2), (1, 4, 1)):
        found = check(mesh, function, *inputs(device, heads, kv_heads, 32, batch=batch), CAUSAL)
        assert found == (of_a_ring(count, "alltoall", 4), (4 * count, 4 * count))


@pytest.mark.parametrize("device", ON_CUDNN)
@pytest.mark.parametrize("hook", ["enable", "install"])
@pytest.mark.parametrize("count", [2, 4])
def test_the_ring_runs_on_our_kernels(count, hook, device):
    ranks.run(check_the_ring, count, device, hook)


def check_options(mesh, device):
    function, (q, k, v) = with_dtensors(mesh, cudnn.torch.scaled_dot_product_attention), inputs(device, 6, 3)
    cudnn.torch.enable()
    sinks = torch.randn(6).to(device).requires_grad_()
    for balanced in (True, False):
        configure(balanced, "allgather")
        carried = CAUSAL | {"softcap": 2.0, "sinks": sinks, "window_size": (63, 0), "return_lse": True, "scale": 0.2}
        assert check(mesh, function, q, k, v, carried)[0] == of_a_ring(4, "allgather") | {
            "all_gather": 3,  # The gradient of the log-sum-exp takes one more backward pass.
            "all_to_all": 8,
        }
        for options in ({"window_size": (20, 0)}, CAUSAL | {"alibi_slopes": torch.rand(6).to(device) / 8}):
            assert check(mesh, function, q, k, v, options)[0] == {"all_to_all": 8}
        assert check(mesh, function, *inputs(device, 6, 3, 32, 64), CAUSAL)[0] == {"all_to_all": 8}
        for shape, axis in (((1, 1, 64, 64), 2), ((2, 6, 64, 64), 2), ((2, 1, 1, 64), None), ((2, 1, 1, 64), 3)):
            check(mesh, enabled, q, k, v, {"attn_mask": (torch.rand(shape) > 0.3).to(device)}, axis)
            check(mesh, enabled, q, k, v, {"attn_mask": torch.randn(shape).to(q).requires_grad_()}, axis)
    q, k, v = (x.detach().float().requires_grad_() for x in (q, k, v))
    if device == "cpu":  # PyTorch's own kernels store no scores, and only the all-to-all can use them.
        assert check(mesh, enabled, q, k, v, CAUSAL)[0] == {"all_to_all": 8}
        assert cudnn.torch.last_route().backend == "pytorch"
    check_trades_in_pieces(mesh, function, device)


def check_trades_in_pieces(mesh, function, device):
    """The keys move once. Each piece moves its queries and its results."""
    ring.LEAST_ROWS = 1
    configure(True, "alltoall")
    window = {"window_size": (20, 0)}
    for batch, heads, kv_heads, most in ((1, 16, 4, 4), (1, 16, 16, 4), (1, 16, 1, 4), (8, 3, 1, 2), (1, 7, 7, 2)):
        q, k, v = inputs(device, heads, kv_heads, batch=batch)
        assert check(mesh, function, q, k, v, window)[0] == {"all_to_all": 2 * (2 + 2 * 2)}
        assert check(mesh, function, q.detach(), k.detach(), v.detach(), window)[0] == {"all_to_all": 2 + 2 * most}
        own = {
            "alibi_slopes": torch.rand(batch, heads).to(device) / 8,
            "sinks": torch.randn(heads).to(device).requires_grad_(),
            "seq_len_kv": torch.randint(1, 65, (batch,)).to(device),
        }
        check(mesh, function, q, k, v, CAUSAL | own | {"return_lse": True})
        check(mesh, enabled, q, k, v, {"attn_mask": torch.randn(batch, heads, 64, 64).to(q).requires_grad_()})
    with dealt(mesh, 64, device=device) as (own,):
        eye = torch.eye(64).to(q).expand(1, 8, 64, 64)[:, :, own].contiguous()
        kept = function(eye, eye, eye, dropout_p=0.5, **window) != 0
    assert len(kept[0].unique(dim=0)) == 8, "two heads dropped alike"


@pytest.mark.parametrize("device", DEVICES)
def test_options_go_by_the_ring_or_by_the_all_to_all(device):
    ranks.run(check_options, 4, device)


def check_dropout(mesh, device):
    """With the identity for V, the output is the weights. The gradient of V must come from the same ones."""
    ring.LEAST_ROWS = 1
    q, k, _ = inputs(device, 2, 2, batch=1)
    eye = torch.eye(64).to(q).expand_as(q)

    def with_lse(*tensors, **options):
        return cudnn.torch.scaled_dot_product_attention(*tensors, **options, return_lse=True)[0]

    for hook, is_causal in itertools.product(("enable", "install"), (True, False)):
        function = with_dtensors(mesh, with_lse) if hook == "enable" else installed(mesh, device)
        handle = cudnn.torch.install()
        with dealt(mesh, 64, device=device) as (own,), ranks.collectives() as counts:
            v = eye[:, :, own].clone().requires_grad_()
            out = function(q[:, :, own], k[:, :, own], v, dropout_p=0.5, is_causal=is_causal)
            (dv,) = torch.autograd.grad(out, v, v.detach())
        handle.remove()
        assert counts["all_gather"] == 4
        weights, dv = (Joined.apply(x.detach(), q.shape, (slice(None), slice(None), own)) for x in (out, dv))
        torch.testing.assert_close(dv, weights.mT, atol=1e-3, rtol=2e-2)
        undropped = torch_cases.reference(q, k, eye, is_causal=is_causal)[0]
        kept = weights != 0
        torch.testing.assert_close(weights.double(), 2 * undropped * kept, atol=1e-3, rtol=2e-2)
        assert 0.45 < kept[undropped > 0].float().mean() < 0.55
        blocks = kept.unflatten(3, (4, 16)).unflatten(2, (4, 16)).transpose(3, 4).flatten(0, 3).flatten(1)
        blocks = blocks[blocks.any(1)]
        assert len(blocks.unique(dim=0)) == len(blocks), "two blocks dropped alike"


@pytest.mark.parametrize("device", DEVICES)
def test_both_passes_drop_the_same_weights(device):
    ranks.run(check_dropout, 2, device)


def check_modes(mesh, device):
    (q, k, v), ring_only = inputs(device), of_a_ring(2, "allgather")

    def twice(*tensors, **options):
        return checkpoint(enabled, *tensors, use_reentrant=False, **options)

    def autocast(*tensors, **options):
        with torch.autocast(torch.device(device).type, torch.bfloat16):
            return enabled(*(x.float() for x in tensors), **options)

    with cudnn.torch.enable():
        assert check(mesh, twice, q, k, v, CAUSAL)[1] == (4, 2)
        assert check(mesh, autocast, q, k, v, CAUSAL) == (ring_only, (2, 2))
        compiled = torch.compile(enabled, fullgraph=True, backend="inductor" if q.is_cuda else "aot_eager")
        for balanced in (True, False):
            configure(balanced, "allgather")
            assert check(mesh, compiled, q, k, v, CAUSAL)[0] == ring_only
        configure(True, "allgather")
        with FlopCounterMode(display=False) as whole:
            enabled(q, k, v, enable_gqa=True).sum().backward()
        with dealt(mesh, 64, device=device) as (own,), FlopCounterMode(display=False) as part:
            enabled(*(x[:, :, own] for x in (q, k, v)), enable_gqa=True).sum().backward()
        assert 2 * part.get_total_flops() == whole.get_total_flops() > 0

        def late(q, k, v, **options):
            """Its backward pass runs after the block, and after the settings have changed."""
            with dealt(mesh, 64, device=device) as (own,):
                out = enabled(*(Shared.apply(x)[:, :, own] for x in (q, k, v)), **options)
            configure(False, "alltoall")
            return Joined.apply(out, q.shape, (slice(None), slice(None), own))

        compare(late, q, k, v, CAUSAL)

    def enabled_inside(*tensors, **options):
        with cudnn.torch.enable():
            return enabled(*tensors, **options)

    if device != "cuda":
        importlib.import_module("cudnn.torch._hooks.enable")._DISPATCH_KEYS = "AutogradCPU", "CPU"
    configure(True, "allgather")
    assert check(mesh, enabled_inside, q, k, v, CAUSAL) == (ring_only, (2, 2))
    compiled = torch.compile(installed(mesh, device), backend="aot_eager")
    cudnn.torch.install()
    assert check(mesh, compiled, q, k, v, CAUSAL)[1] == (2, 2)


@pytest.mark.parametrize("device", ON_CUDNN)
def test_checkpoints_autocast_and_the_compiler(device):
    ranks.run(check_modes, 2, device)


def check_beside_other_ranks(_, device):
    """Two rings, each for half of the batch."""
    mesh = init_device_mesh(torch.device(device).type, (2, 2), mesh_dim_names=("tokens", "batch"))
    entry = slice(mesh.get_local_rank("batch"), mesh.get_local_rank("batch") + 1)

    def run(q, k, v, **options):
        out = enabled(*(Shared.apply(x)[entry, :, own] for x in (q, k, v)), **options)
        return Joined.apply(out, q.shape, (entry, slice(None), own))

    for method in METHODS:
        configure(True, method)
        with cudnn.torch.enable(), dealt(mesh["tokens"], 64, device=device) as (own,), ranks.collectives() as counts:
            compare(run, *inputs(device), CAUSAL)
        assert counts == of_a_ring(2, method) | {"all_reduce": 4}


@pytest.mark.parametrize("device", ON_CUDNN)
def test_a_ring_on_one_axis_of_a_mesh(device):
    ranks.run(check_beside_other_ranks, 4, device)


def test_removing_the_last_handle_gives_pytorch_its_ring_back():
    module = importlib.import_module("torch.distributed.tensor.experimental._context_parallel._attention")
    before = dict(vars(module))
    first, second = cudnn.torch.install(), cudnn.torch.install()
    first.remove()
    assert vars(module) != before
    second.remove()
    assert vars(module) == before


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("batch", "heads", "kv_heads"), [(1, 32, 8), (3, 28, 4), (2, 7, 1), (5, 6, 6), (1, 1, 1)])
def test_the_pieces_cover_each_head_once(batch, heads, kv_heads, training):
    for length in (128, 2**13, 2**17):
        q, k = (torch.empty(batch, count, length, 128, device="meta") for count in (heads, kv_heads))
        read, rows = torch.zeros(batch, heads), set()
        for keys, readers in ring._pieces(Call(q, k, k, 1.0, training=training), ring.Ring("", True, True), 4):
            for piece in readers:
                own = torch.arange(heads)[piece[1]] // (heads // kv_heads)
                assert piece[0] == keys[0] and own.unique().tolist() == list(range(kv_heads))[keys[1]]
                read[piece] += 1
                rows.add(read[piece].numel() * length)
        assert (read == 1).all() and len(rows) == 1
        assert rows.pop() >= min(ring.LEAST_ROWS, batch * heads * length)


def check_memory(mesh, device):
    """The benchmark's limit, and the values of one GPU, at a size that the ring and the all-to-all cut into pieces."""
    count, (q, k, v) = mesh.size(), (torch.randn(1, n, 2**15, 128, device=device).bfloat16() for n in (32, 8, 8))

    def step(function, *tensors):
        """Gives the results, and the peak of memory that includes the inputs."""
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        *leaves, grad = (x.clone().requires_grad_() for x in (*tensors, tensors[0]))
        out = function(*leaves, is_causal=True, enable_gqa=True)
        return (out, *torch.autograd.grad(out, leaves, grad)), torch.cuda.max_memory_allocated() - before

    def verify(function, own):
        found, peak = step(function, q[:, :, own], k[:, :, own], v[:, :, own])
        assert peak <= (1.2 * whole + k.nbytes + v.nbytes) / count
        for x, wanted in zip(found, expected):
            assert (x - wanted[:, :, own]).float().norm() < torch.finfo(x.dtype).eps * x.float().norm()

    with cudnn.torch.enable():
        expected, whole = step(enabled, q, k, v)
        with dealt(mesh, q.shape[2], device=device) as (own,):
            verify(enabled, own)
        verify(with_dtensors(mesh, enabled), torch.arange(q.shape[2]).chunk(count)[mesh.get_local_rank()])


@pytest.mark.gpu
def test_a_rank_needs_little_more_than_its_share_of_memory():
    ranks.run(check_memory, 4, "cuda")
