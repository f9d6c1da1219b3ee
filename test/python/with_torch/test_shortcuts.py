"""A repeated call goes straight to its plans, and gives what the first one gave."""

import contextlib
import functools
import random
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import cudnn.torch
from cudnn.torch._cudnn import passes
from support import torch_cases
from support.torch_cases import qkv

pytestmark = pytest.mark.parametrize("device", [torch_cases.EMULATED, pytest.param("cuda", marks=pytest.mark.gpu)])
attention = functools.partial(cudnn.torch.scaled_dot_product_attention, enable_gqa=True)


@pytest.fixture
def arranged(monkeypatch):
    """Has an entry for each pass that took the long way."""
    calls, arrange = [], passes._arrange
    monkeypatch.setattr(passes, "_arrange", lambda *args: (calls.append(None), arrange(*args))[1])
    return calls


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"is_causal": True, "softcap": 3.0, "scale": 0.3}])
def test_a_repeated_call_is_not_arranged_again(device, arranged, grad, options):
    for factor in (1, 0.5, -1):
        arranged.clear()
        inputs = [(x * factor).requires_grad_(grad) for x in qkv(device, 128, grad=False)]
        torch_cases.compare(attention, *inputs, options)
    assert not arranged and cudnn.torch.last_route().backend == "cudnn"


def test_options_and_layouts_do_not_share_a_shortcut(device):
    for seed in (*range(len(torch_cases.LAYOUTS)), 0, 1):  # The seed picks the layout of the output's gradient.
        for options in ({}, {"is_causal": True}, {"window_size": (9, 0)}, {"window_size": (9, 2)}):
            torch_cases.compare(attention, *qkv(device, 128, batch=1), options, seed)


def test_one_query_with_a_gradient_has_a_shortcut_for_each_length(device):
    for keys in (70, 71, 70, 71):
        torch_cases.compare(attention, *qkv(device, 1, keys), {})


@pytest.mark.parametrize("kind", ["checkpoint", "reentrant", "transposed"])
def test_the_backward_pass_takes_whatever_autograd_gives_it(device, kind):
    def gradients(kind=None):
        inputs = qkv(device, 128, batch=1)
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().mT.contiguous().mT, lambda x: x)
        with hooks if kind == "transposed" else contextlib.nullcontext():
            if kind in ("checkpoint", "reentrant"):
                out = checkpoint(attention, *inputs, use_reentrant=kind == "reentrant")
            else:
                out = attention(*inputs)
        pull = torch_cases.randn(*out.shape, device=device)
        out.backward(pull)
        return [x.grad for x in inputs]

    expected = gradients()
    for each in (kind, None, kind, kind):
        torch.testing.assert_close(gradients(each), expected)


def test_the_first_and_a_repeated_call_save_alike_for_a_checkpoint(device):
    """The checkpoint's first run takes the long way, and its second the shortcut."""
    inputs = qkv(device, 128, batch=1)
    out = checkpoint(functools.partial(attention, scale=0.07), *inputs, use_reentrant=False)
    expected = torch.autograd.grad(attention(*inputs, scale=0.07).sum(), inputs)
    torch.testing.assert_close(torch.autograd.grad(out.sum(), inputs), expected)


def test_a_second_derivative_is_refused_and_the_result_may_be_changed(device):
    for _ in range(3):
        inputs = qkv(device, 128, batch=1)
        (dq,) = torch.autograd.grad(attention(*inputs).sum(), inputs[0], create_graph=True)
        with pytest.raises(RuntimeError, match="no second derivative"):
            dq.sum().backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            attention(*inputs).mul_(2).sum().backward()


@pytest.mark.parametrize("layout", ["bhsd", "bshd"])
@pytest.mark.parametrize("kind", ["none", "bool", "float", "each head", "one for all", "expanded"])
def test_decoding_step_by_step(device, arranged, layout, kind):
    generator = torch.Generator().manual_seed(0)
    for keys in (40, 41, 42, 43):
        arranged.clear()
        shapes = (2, 4, 1, 16), (2, 2, keys, 16), (2, 2, keys, 16)
        inputs = [torch_cases.tensor(shape, layout, torch.bfloat16, device, generator) for shape in shapes]
        noise = torch_cases.randn(2, 4, 1, keys, device=device, seed=keys)
        masks = {"none": None, "bool": noise[:, :1] > 0, "float": noise[:, :1].float(), "each head": noise}
        masks |= {"one for all": noise[:1, :1], "expanded": noise[:, :1].expand_as(noise)}
        torch_cases.compare(attention, *inputs, {"attn_mask": masks[kind]})
    assert not arranged


def test_an_empty_cache_does_not_take_the_shortcut_of_a_short_one(device):
    q, k, v = qkv(device, 1, 2, grad=False)
    assert attention(q, k, v).any() and not attention(q, k[:, :, :0], v[:, :, :0]).any()


@pytest.mark.parametrize("seed", range(4))
def test_caches_of_any_length_and_layout_share_no_shortcut_wrongly(device, seed):
    """Slices of larger caches, whose strides and lengths cross powers of two."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    q = torch_cases.tensor((2, 4, 1, 16), "bhsd", torch.bfloat16, device, generator)
    for _ in range(25):
        keys = rng.choice([1, 2, 3, 4, 30, 31, 32, 33])

        def cache(layout, room):
            return torch_cases.tensor((2, 2, room, 16), layout, torch.bfloat16, device, generator)[:, :, :keys]  # noqa: B023

        kinds = [(rng.choice(["bhsd", "bshd"]), rng.choice([keys, keys, 40, 1500])) for _ in "kv"]
        mask = torch_cases.randn(2, 1, 1, 40, device=device, seed=keys)[..., :keys] > -0.5 if seed % 2 else None
        torch_cases.compare(attention, q, cache(*kinds[0]), cache(*kinds[seed // 2]), {"attn_mask": mask})


@pytest.mark.parametrize("grad", [False, True])
def test_a_packed_batch_has_a_shortcut_that_reads_its_starts_anew(device, arranged, grad):
    """Tokens before the first sequence, after the last and beyond the longest length belong to none."""
    starts, pull = torch.zeros(4, dtype=torch.int32, device=device), torch_cases.randn(90, 2, 16, device=device)
    for seed, values in enumerate(([0, 30, 60, 90], [0, 40, 50, 90], [0, 40, 40, 70], [5, 60, 61, 80])):
        inputs = [x.requires_grad_(grad) for x in torch_cases.randn(3, 90, 2, 16, device=device, seed=seed).clone()]
        torch.full_like(pull, torch.nan)  # For the results to reuse
        arranged.clear()
        out = cudnn.torch.flash_attn_varlen_func(
            *inputs, starts.copy_(torch.tensor(values)), starts, 40, 40, causal=True
        )
        found = [out, *(torch.autograd.grad(out, inputs, pull) if grad else ())]
        wide, expected = [x.detach().double().requires_grad_() for x in inputs], torch.zeros_like(out).double()
        for first, end in zip(values, values[1:]):
            rows = slice(first, min(end, first + 40))
            parts = (x[rows].transpose(0, 1) for x in wide)
            expected[rows] = torch.nn.functional.scaled_dot_product_attention(*parts, is_causal=True).transpose(0, 1)
        for x, y in zip(found, [expected, *torch.autograd.grad(expected, wide, pull.double())]):
            assert (x - y).abs().max() <= 2**-6 * y.abs().max() and not x[y.abs().sum((1, 2)) == 0].abs().gt(1e-5).any()
    assert not arranged


def test_paged_decoding_has_a_shortcut(device, arranged):
    pool, table = torch_cases.randn(8, 16, 2, 16, device=device), torch.arange(8, device=device).view(2, 4).flip(1)
    q, dense = torch_cases.randn(2, 1, 4, 16, device=device, seed=1), pool[table].flatten(1, 2)
    for used in ([5, 64], [17, 33], [64, 1]):
        lengths = torch.tensor(used, device=device)
        expected = cudnn.torch.flash_attn_with_kvcache(q.double(), *[dense.double()] * 2, cache_seqlens=lengths)
        arranged.clear()
        out = cudnn.torch.flash_attn_with_kvcache(q, pool, pool, cache_seqlens=lengths, block_table=table)
        assert (out - expected).abs().max() <= 2**-7 * expected.abs().max()
    assert not arranged


def test_a_repeated_call_runs_one_python_function(device):
    inputs, frames = qkv(device, 128, grad=False), []
    attention(*inputs)
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_filename))
    try:
        attention(*inputs)
    finally:
        sys.setprofile(None)
    assert sum(Path(cudnn.torch.__file__).parent in Path(x).parents for x in frames) == 1


@pytest.mark.parametrize("kind", ["bool", "float"])
def test_training_with_a_mask_has_a_shortcut_and_a_row_may_have_no_keys(device, arranged, kind):
    for seed in range(3):
        noise = torch_cases.randn(2, 1, 128, 128, device=device, seed=seed)
        kept = (noise > 0).index_fill_(2, torch.tensor([seed], device=device), False)
        arranged.clear()
        mask = kept if kind == "bool" else noise.where(kept, -torch.inf)
        torch_cases.compare(attention, *qkv(device, 128), {"attn_mask": mask})
    assert not arranged


@pytest.mark.parametrize("kv_heads", [4, 2])
@pytest.mark.parametrize("width", [64, 128])
def test_a_packed_batch_with_heads_outermost_is_not_copied(device, arranged, kv_heads, width):
    for seed, values in enumerate(([0, 100, 101, 256], [0, 0, 170, 256], [0, 64, 128, 250])):
        starts = torch.tensor(values, dtype=torch.int32, device=device)
        inputs = [
            torch_cases.randn(n, 256, width, device=device, seed=seed + i)
            for i, n in enumerate((4, kv_heads, kv_heads))
        ]
        inputs = [x.transpose(0, 1).requires_grad_() for x in inputs]
        pull = torch_cases.randn(4, 256, width, device=device, seed=9).transpose(0, 1)

        def results(*tensors, starts=starts, pull=pull):
            out = cudnn.torch.flash_attn_varlen_func(*tensors, starts, starts, 200, 200, causal=True)
            return out, *torch.autograd.grad(out, tensors, pull.to(out.dtype))

        expected = results(*(x.double() for x in inputs))
        arranged.clear()
        for x, y in zip(results(*inputs), expected):
            assert (x - y).abs().max() <= 2**-6 * y.abs().max()
    assert not arranged
