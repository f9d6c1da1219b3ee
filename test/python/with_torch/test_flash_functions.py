"""flash-attn's functions: dense and packed batches, and decoding against a KV cache."""

import functools
import itertools
import sys

import pytest
import torch

import cudnn.torch as ours
from support import emulated, torch_cases
from support.torch_cases import ALL_DEVICES, on_cudnn, randn

FORMS = {
    "plain": {},
    "causal": {"causal": True},
    "window": {"window_size": (20, 3)},
    "softcap": {"causal": True, "softcap": 5.0},
    "alibi": {"causal": True, "alibi_slopes": [0.5, 0.1, 0.02, 0.0]},
}


def keywords(form, device):
    """For flash-attn's functions, and for the reference."""
    given = {key: torch.tensor(x, device=device) if isinstance(x, list) else x for key, x in FORMS[form].items()}
    return given, given | {"is_causal": given.get("causal"), "bottom_right": True}


def dense(q, k, v, dtype=torch.float64, **options):
    out, lse = torch_cases.reference(*(x.transpose(1, 2) for x in (q, k, v)), dtype=dtype, **options)
    return out.transpose(1, 2), lse


def each_sequence(q, k, v, cuts, dtype=torch.float64, **options):
    parts = [dense(q[None, a:b], k[None, c:d], v[None, c:d], dtype, **options) for (a, b), (c, d) in cuts]
    return torch.cat([out[0] for out, _ in parts]), torch.cat([lse[0] for _, lse in parts], 1)


def compare(found, reference, inputs):
    def evaluate(function):
        out, lse = function()[:2]
        pull = randn(*out.shape, device=out.device, seed=9).to(out.dtype)
        gradients = torch.autograd.grad(out, inputs, pull) if inputs else ()
        return {name: x.detach().double() for name, x in zip(("out", "lse", "dq", "dk", "dv"), (out, lse, *gradients))}

    rounded = functools.partial(reference, dtype=torch.bfloat16)
    torch_cases.check(evaluate(found), evaluate(reference), evaluate(rounded), torch.bfloat16)


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize("form", FORMS)
def test_a_dense_batch_aligns_at_the_bottom_right(device, form):
    q, kv = (
        randn(2, 70, 4, 64, device=device).requires_grad_(),
        randn(2, 131, 2, 2, 64, device=device, seed=1).requires_grad_(),
    )
    given, options = keywords(form, device)
    with on_cudnn(device):
        found = functools.partial(ours.flash_attn_kvpacked_func, q, kv, return_attn_probs=True, **given)
        compare(found, functools.partial(dense, q, *kv.unbind(2), **options), [q, kv])


def starts(lengths, device):
    sums = [0, *itertools.accumulate(lengths)]
    return torch.tensor(sums, dtype=torch.int32, device=device), list(zip(sums, sums[1:]))


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize("form", FORMS)
def test_a_packed_batch_with_empty_sequences_and_more_queries_than_keys(device, form):
    (cu_q, rows), (cu_k, columns) = starts([50, 0, 140, 7, 9], device), starts([200, 5, 33, 0, 9], device)
    q, k, v = (
        randn(n, h, 64, device=device, seed=i).requires_grad_()
        for i, (n, h) in enumerate([(206, 4), (247, 2), (247, 2)])
    )
    given, options = keywords(form, device)
    with on_cudnn(device):
        found = functools.partial(
            ours.flash_attn_varlen_func, q, k, v, cu_q, cu_k, 140, 200, return_attn_probs=True, **given
        )
        compare(found, functools.partial(each_sequence, q, k, v, list(zip(rows, columns)), **options), [q, k, v])


@pytest.mark.parametrize("device", ALL_DEVICES)
def test_packed_qkv_with_padding_after_the_last_sequence(device):
    cu, rows = starts([100, 1, 60], device)
    qkv = (
        randn(170, 3, 4, 64, device=device)
        .index_fill_(0, torch.arange(161, 170, device=device), torch.nan)
        .requires_grad_()
    )
    cuts = [*zip(rows, rows), ((161, 170), (0, 0))]

    def reference(dtype=torch.float64):
        return each_sequence(*qkv.nan_to_num(0.0).unbind(1), cuts, dtype, is_causal=True)

    with on_cudnn(device):
        compare(
            lambda: ours.flash_attn_varlen_qkvpacked_func(qkv, cu, 100, causal=True, return_attn_probs=True),
            reference,
            [qkv],
        )


@pytest.mark.parametrize("device", ALL_DEVICES)
def test_packed_keys_and_values_with_grouped_heads(device):
    cu, rows = starts([100, 30, 110], device)
    q, kv = randn(240, 4, 64, device=device).requires_grad_(), randn(240, 2, 2, 64, device=device).requires_grad_()
    with on_cudnn(device):
        found = functools.partial(ours.flash_attn_varlen_kvpacked_func, q, kv, cu, cu, 110, 110, return_attn_probs=True)
        compare(found, functools.partial(each_sequence, q, *kv.unbind(1), list(zip(rows, rows))), [q, kv])


def paged(cache, size=16):
    """Shuffled pages, after one that nothing uses."""
    order = torch.randperm(cache.shape[0] * cache.shape[1] // size, generator=torch.Generator().manual_seed(0))
    pages = torch.full((len(order) + 1, size, *cache.shape[2:]), torch.nan, dtype=cache.dtype, device=cache.device)
    pages[order + 1] = cache.reshape(-1, size, *cache.shape[2:])
    return pages, (order + 1).view(len(cache), -1).to(cache.device, torch.int32)


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("kind", "queries"), [("dense", 1), ("dense", 5), ("paged", 1), ("paged", 5), ("int", 1), ("rows", 1)]
)
def test_decoding_appends_and_reads_nothing_beyond_a_length(device, form, kind, queries):
    used = torch.tensor([77] * 3 if kind == "int" else [0, 77, 150], dtype=torch.int32, device=device)
    q, whole = randn(3, queries, 4, 64, device=device), randn(2, 3, 160, 2, 64, device=device, seed=1)
    places = torch.arange(160, device=device)[:, None, None]
    new = whole[:, torch.arange(3)[:, None], used[:, None] + torch.arange(queries, device=device)]
    caches, (given, options) = (
        list(whole.masked_fill(places >= used.view(3, 1, 1, 1), torch.nan)),
        keywords(form, device),
    )
    if kind == "paged":
        (caches[0], _), (caches[1], given["block_table"]) = map(paged, caches)
    if kind == "rows":
        caches, given["cache_batch_idx"] = [x.flip(0) for x in caches], torch.tensor([2, 1, 0], device=device)
    given |= {"cache_seqlens": 77 if kind == "int" else used, "return_softmax_lse": True}
    with on_cudnn(device):
        found = functools.partial(ours.flash_attn_with_kvcache, q, *caches, *new, **given)
        compare(found, functools.partial(dense, q, *whole, seq_len_kv=used + queries, **options), [])


@pytest.mark.parametrize("device", ALL_DEVICES)
def test_a_packed_prefill_against_pages(device):
    (cu_q, rows), (cu_k, _) = starts([30, 1, 12], device), starts([160, 45, 12], device)
    q, whole = randn(43, 4, 64, device=device), randn(2, 3, 160, 2, 64, device=device, seed=1)
    (k, table), (v, _) = map(paged, whole)
    cuts = zip(rows, [(0, 160), (160, 205), (320, 332)])
    reference = functools.partial(each_sequence, q, *whole.flatten(1, 2), list(cuts), is_causal=True, bottom_right=True)
    with on_cudnn(device):
        compare(
            lambda: ours.flash_attn_varlen_func(
                q, k, v, cu_q, cu_k, 30, 160, causal=True, return_attn_probs=True, block_table=table
            ),
            reference,
            [],
        )


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize("interleaved", [False, True])
def test_rotary_angles_and_left_padding(device, interleaved):
    q, k, v = (randn(2, 1, h, 64, device=device, seed=i) for i, h in enumerate((4, 2, 2)))
    caches, angles = randn(2, 2, 64, 2, 64, device=device, seed=3), randn(64, 16, device=device, dtype=torch.float32)
    pad = torch.tensor([0, 11], dtype=torch.int32, device=device)

    def turned(x):
        pairs = (
            x[..., :32]
            .double()
            .unflatten(-1, (16, 2) if interleaved else (2, 16))
            .movedim(-1 if interleaved else -2, -1)
        )
        z = torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * torch.exp(1j * angles[40].double()))
        return torch.cat([z.movedim(-1, -1 if interleaved else -2).flatten(-2).to(x.dtype), x[..., 32:]], -1)

    expected = caches[:, :, :41].clone()
    expected[:, :, 40:] = torch.stack([turned(k), v])
    mask = torch.arange(41, device=device) >= pad.view(2, 1, 1, 1)
    given = {"cache_leftpad": pad, "rotary_interleaved": interleaved, "return_softmax_lse": True}
    with on_cudnn(device):
        found = functools.partial(
            ours.flash_attn_with_kvcache, q, *caches, k, v, angles.cos(), angles.sin(), 40, **given
        )
        compare(found, functools.partial(dense, turned(q), *expected, attn_mask=mask), [])
    torch.testing.assert_close(caches[:, :, :41], expected)


def test_mistakes_are_named():
    q, cache, cu = torch.zeros(2, 1, 4, 8), torch.zeros(2, 16, 4, 8), torch.tensor([0, 2], dtype=torch.int32)
    with pytest.raises(ValueError, match="cache_seqlens is 16 and the new length 17"):
        ours.flash_attn_with_kvcache(q, cache, cache, q, q, cache_seqlens=16)
    with pytest.raises(ValueError, match=r"q \(2, 1, 4, 8\) must be \[tokens,H,D\]"):
        ours.flash_attn_varlen_func(q, q, q, cu, cu, 2, 2)
    with pytest.raises(ValueError, match=r"cu_seqlens_k \(1,\).*one more"):
        ours.flash_attn_varlen_func(q[:, 0], q[:, 0], q[:, 0], cu, cu[:1], 2, 2)


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize("queries", [1, 5])
@pytest.mark.parametrize("size", [3, 24, 48, 768])
@pytest.mark.parametrize("heads_first", [False, True])
def test_pages_of_any_size(device, queries, size, heads_first):
    keys = size * max(2, 96 // size)
    q, whole = randn(3, queries, 4, 16, device=device), randn(2, 3, keys, 2, 16, device=device, seed=1)
    used = torch.tensor([keys, 7, size + 5], dtype=torch.int32, device=device)
    (k, table), (v, _) = (paged(x, size) for x in whole)
    if heads_first:
        k, v = (x.transpose(1, 2).contiguous().transpose(1, 2) for x in (k, v))
    given = {"cache_seqlens": used, "block_table": table, "causal": True, "return_softmax_lse": True}
    with on_cudnn(device):
        reference = functools.partial(dense, q, *whole, seq_len_kv=used, is_causal=True, bottom_right=True)
        compare(functools.partial(ours.flash_attn_with_kvcache, q, k, v, **given), reference, [])


@pytest.mark.parametrize("size", [16, 48])
@pytest.mark.parametrize("form", FORMS)
def test_pages_are_read_in_place_for_any_number_of_queries(planner, monkeypatch, size, form):
    pools = []
    monkeypatch.setattr(emulated.Planned, "run", lambda _, buffers: pools.append(buffers))
    (k, table), (v, _) = (paged(x, size) for x in randn(2, 3, 480, 2, 64, device="cpu"))
    used = torch.tensor([480, 200, 300], dtype=torch.int32)
    for queries in (1, 2, 5, 100, 128):
        q = randn(3, queries, 4, 64, device="cpu")
        ours.flash_attn_with_kvcache(q, k, v, cache_seqlens=used, block_table=table, **keywords(form, "cpu")[0])
    assert len(pools) == 5 and all({k.data_ptr(), v.data_ptr()} <= {x.data_ptr() for x in each} for each in pools)
    assert len(set(planner)) <= 2


@pytest.mark.parametrize("device", ALL_DEVICES)
def test_a_huge_window_is_none(device):
    q, k, v = randn(3, 2, 70, 4, 64, device=device)
    with on_cudnn(device):
        found = ours.flash_attn_func(q, k, v, window_size=(sys.maxsize, 0))
        assert torch.equal(found, ours.flash_attn_func(q, k, v, causal=True))
