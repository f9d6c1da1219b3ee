"""cudnn.torch's attention against PyTorch's math backend in float64."""

import pytest
import torch

import cudnn.torch
from cudnn.torch import scaled_dot_product_attention as sdpa
from cudnn.torch._cudnn import lengths
from support import torch_cases


@pytest.mark.parametrize("seed", range(150))
def test_the_fallbacks_have_the_same_semantics(seed):
    q, k, v, options = torch_cases.sample(seed, "cpu", torch.float64)
    found, exact = (torch_cases.results(f, q, k, v, options, seed) for f in (sdpa, torch_cases.reference))
    # The slopes and some masks are float32.
    torch.testing.assert_close(found, exact, rtol=1e-5, atol=1e-5)
    assert cudnn.torch.last_route().backend in ("pytorch", "math")


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(400))
def test_values_and_gradients(seed, monkeypatch):
    monkeypatch.setattr(lengths, "_exact", {})
    monkeypatch.setattr(lengths, "FIRST_EXACT", seed % 2)  # Exact plans and buckets in turn.
    q, k, v, options = torch_cases.sample(seed, "cuda")
    torch_cases.compare(sdpa, q, k, v, options, seed)
    promised, taken = cudnn.torch.route(q, k, v, **options), cudnn.torch.last_route()
    assert taken.backend == promised.backend or q.numel() == 0 or promised.backend == "math", taken


@pytest.mark.parametrize("seed", range(400))
def test_what_cudnn_is_given_means_the_call(emulator, seed, monkeypatch):
    monkeypatch.setattr(lengths, "FIRST_EXACT", seed % 2)
    torch_cases.compare(sdpa, *torch_cases.sample(seed, "cpu"), seed)


@pytest.mark.parametrize("device", [torch_cases.EMULATED, pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("queries", [1, 37])
@pytest.mark.parametrize("layout", ["bhsd", "bshd"])
@pytest.mark.parametrize("form", ["plain", "mask", "mask for each head", "lengths", "alibi"])
def test_a_batch_in_a_bucket(device, queries, layout, form, monkeypatch):
    monkeypatch.setattr(lengths, "FIRST_EXACT", 0)
    generator = torch.Generator().manual_seed(0)
    shapes = (5, 4, queries, 16), (5, 2, 50, 16), (5, 2, 50, 16)
    q, k, v = (torch_cases.tensor(shape, layout, torch.bfloat16, device, generator) for shape in shapes)
    options = {
        "plain": {"is_causal": True, "bottom_right": True},
        "mask": {"attn_mask": torch_cases.randn(5, 1, queries, 50, device=device) > -1},
        "mask for each head": {"attn_mask": torch_cases.randn(1, 4, queries, 50, device=device)},
        "lengths": {"seq_len_kv": torch.tensor([50, 0, 3, 17, 49], device=device)},
        "alibi": {"alibi_slopes": torch.linspace(0, 0.2, 20, device=device).view(5, 4)},
    }[form]
    with cudnn.torch.strict():
        torch_cases.compare(sdpa, q, k, v, options | {"enable_gqa": True, "return_lse": True})


@pytest.mark.parametrize("device", torch_cases.ALL_DEVICES)
def test_a_mask_beside_is_causal_applies_too(device):
    mask = torch_cases.randn(2, 1, 150, 150, device=device) > -1
    with torch_cases.on_cudnn(device):
        torch_cases.compare(sdpa, *torch_cases.qkv(device), {"attn_mask": mask, "is_causal": True, "enable_gqa": True})
