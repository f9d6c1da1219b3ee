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


@pytest.mark.parametrize("seed", range(120))
def test_what_cudnn_is_given_means_the_call(emulator, seed, monkeypatch):
    monkeypatch.setattr(lengths, "FIRST_EXACT", seed % 2)
    torch_cases.compare(sdpa, *torch_cases.sample(seed, "cpu"), seed)
