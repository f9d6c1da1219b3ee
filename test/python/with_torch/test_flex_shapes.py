"""Masks that let work be skipped: documents and prefixes run in pieces, and sparse ones on PyTorch's kernel."""

import functools

import pytest
import torch
from torch.nn.attention import flex_attention as pytorch

import cudnn.torch
from cudnn.torch import flex_attention
from cudnn.torch._dispatch import sparse
from support import torch_cases
from support.flex_cases import fused, unfused
from support.torch_cases import ALL_DEVICES, on_cudnn, qkv

LENGTH = 150


def masks(device):
    lengths = torch.tensor([[40, 1, 70, 39], [100, 20, 25, 5]], device=device)
    ids = torch.stack([torch.tensor([3, 0, 7, 1], device=device).repeat_interleave(x) for x in lengths])
    doc, ends = ids[0], torch.tensor([0, 61], device=device)
    starts = torch.tensor([40, 111, 0, 0, 0, 0, 0, 41], device=device)

    def logical(b, h, q, kv):
        first, second = q - starts[doc[q]], kv - starts[doc[kv]]
        return (doc[q] == doc[kv]) & (first >= second) & (first - second < 9)

    return {
        "documents": lambda b, h, q, kv: doc[kv] == doc[q],
        "causal documents": pytorch.and_masks(lambda b, h, q, kv: doc[q] == doc[kv], lambda b, h, q, kv: q >= kv),
        "documents of each row": lambda b, h, q, kv: ~(ids[b, q] != ids[b][kv]) & ((q - kv).abs() <= 12),
        "chunks": lambda b, h, q, kv: (q // 64 == kv // 64) & (kv <= q),
        "positions within documents": logical,
        "prefix": lambda b, h, q, kv: (kv < 50) | (q >= kv),
        "whole prefix": lambda b, h, q, kv: (q >= kv) | (kv <= 500),
        "prefix of each row": pytorch.or_masks(lambda b, h, q, kv: ends[b] > kv, lambda b, h, q, kv: q >= kv),
    }


def agree(device, mask_mod, score_mod=None, block_mask=None, **learned):
    block_mask = block_mask or pytorch.create_block_mask(mask_mod, 2, None, LENGTH, LENGTH, device)
    inputs, options = qkv(device, LENGTH), {"return_lse": True, **learned}
    functions = (
        fused(flex_attention, score_mod, block_mask),
        *(unfused(score_mod, mask_mod, x) for x in (torch.float64, torch.bfloat16)),
    )
    with on_cudnn(device):
        torch_cases.check(*(torch_cases.results(f, *inputs, options) for f in functions), torch.bfloat16)


def softcap(score, b, h, q, kv):
    return 3 * torch.tanh(score / 3)


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize("score_mod", [None, softcap, lambda s, b, h, q, kv: s + q.float() / 64 * (kv % 2)])
@pytest.mark.parametrize("name", masks("cpu"))
def test_values_and_gradients(device, name, score_mod):
    agree(device, masks(device)[name], score_mod)


@pytest.mark.parametrize("name", masks("cpu"))
def test_they_need_no_program(planner, name):
    block_mask = pytorch.create_block_mask(masks("cpu")[name], 2, None, LENGTH, LENGTH, "cpu")
    flex_attention(*qkv("cpu", LENGTH), softcap, block_mask, enable_gqa=True).sum().backward()
    assert planner and not any(form.program for form, _ in planner)
    assert "prefix" in name or all("q_offsets" in [layout[0] for layout in layouts] for _, layouts in planner)


@pytest.mark.parametrize("device", ALL_DEVICES)
def test_what_only_looks_like_documents(device):
    doc, other = (torch.arange(LENGTH, device=device) // n for n in (40, 50))
    agree(device, lambda b, h, q, kv: doc[q] % 2 == doc[kv] % 2)
    agree(device, lambda b, h, q, kv: doc[q] == other[kv])
    agree(device, lambda b, h, q, kv: (doc[q] == doc[kv]) & (q - other[q] >= kv - other[kv]))
    agree(device, lambda b, h, q, kv: (doc[q] == doc[kv]) & (q >= kv + other[doc[q] * 40]))
    agree(device, lambda b, h, q, kv: (doc[q] == doc[kv]) & (other[q] == other[kv]))
    agree(device, lambda b, h, q, kv: (q + h) // 40 == (kv + h) // 40)
    agree(device, lambda b, h, q, kv: (kv < 50) | (q > kv))


@pytest.mark.parametrize("device", ALL_DEVICES)
def test_changed_documents_are_read_again(device):
    doc = torch.arange(LENGTH, device=device) // 40

    def mask_mod(b, h, q, kv):
        return doc[q] == doc[kv]

    block_mask = pytorch.create_block_mask(mask_mod, 2, None, LENGTH, LENGTH, device)
    for _ in range(2):
        agree(device, mask_mod, block_mask=block_mask)
        doc[30:50] = 9


@pytest.mark.parametrize("device", ALL_DEVICES)
def test_a_learned_temperature(device):
    temperature, gain = (torch.linspace(0.5, 1.5, n, device=device).requires_grad_() for n in (4, LENGTH))
    causal = masks(device)["causal documents"]
    agree(device, causal, lambda s, b, h, q, kv: s * temperature[h], temperature=temperature)
    agree(device, causal, lambda s, b, h, q, kv: softcap(gain[q] * (s / temperature[h]), b, h, q, kv), gain=gain)


@pytest.fixture
def compiled(planner, monkeypatch):
    """Eager FlexAttention stands in for the compiled one, which needs a GPU."""
    monkeypatch.setattr(pytorch, "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG", True)
    monkeypatch.setattr(sparse, "_compiled", lambda: pytorch.flex_attention)
    for name, value in {"_refused": set(), "_DEVICE": "cpu", "_LEAST_SCORES": 2**20}.items():
        monkeypatch.setattr(sparse, name, value)


def call(mask_mod, device="cpu", **options):
    block_mask = pytorch.create_block_mask(mask_mod, None, None, 1024, 1024, device)
    return flex_attention(*qkv(device, 1024, batch=1, grad=False), block_mask=block_mask, enable_gqa=True, **options)


def strip(b, h, q, kv):
    return (kv < 100) | (q == kv)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("mask_mod", "reason"),
    [
        (strip, "hides most"),
        (lambda b, h, q, kv: (q + kv) % 3 > 0, "written out"),
        (lambda b, h, q, kv: (kv < 900) | (q == kv), None),
        (lambda b, h, q, kv: (q - kv < 100) & (q >= kv) & (kv != 5), None),
    ],
)
def test_a_sparse_mask_goes_to_the_kernel_that_skips_its_blocks(compiled, planner, mask_mod, reason):
    out, lse = call(mask_mod, return_lse=True)
    route = cudnn.torch.last_route()
    assert (route.backend, len(planner)) == (("pytorch", 0) if reason else ("cudnn", 1))
    assert (out.shape[2], lse.shape[2]) == (1024, 1024) and (not reason or reason in route.reasons[0])


def test_it_stays_on_cudnn_if_strict_or_if_pytorch_cannot_compile_it(compiled, planner, monkeypatch):
    with cudnn.torch.strict():
        call(strip)
    attempts = []

    def backend(*_):
        attempts.append(None)
        raise RuntimeError("no Triton")

    monkeypatch.setattr(pytorch, "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG", False)
    monkeypatch.setattr(sparse, "_compiled", functools.partial(torch.compile, pytorch.flex_attention, backend=backend))
    call(strip), call(strip)
    assert len(planner) == 3 and len(attempts) == 1


@pytest.mark.gpu
def test_pytorchs_compiled_kernel_gives_the_same_results(monkeypatch):
    monkeypatch.setattr(sparse, "_LEAST_SCORES", 0)
    block_mask = pytorch.create_block_mask(strip, None, None, 1024, 1024, "cuda")
    functions = (
        fused(flex_attention, None, block_mask),
        *(unfused(None, strip, x) for x in (torch.float64, torch.bfloat16)),
    )
    results = [torch_cases.results(f, *qkv("cuda", 1024), {"return_lse": True}) for f in functions]
    assert cudnn.torch.last_route().backend == "pytorch"
    torch_cases.check(*results, torch.bfloat16)
