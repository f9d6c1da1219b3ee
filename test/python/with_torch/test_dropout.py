"""Dropout has one mask in the forward pass, in its repeat under checkpointing and in the backward pass."""

import functools

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import cudnn.torch
from cudnn.torch import last_route
from cudnn.torch import scaled_dot_product_attention as sdpa
from cudnn.torch._cudnn import passes
from cudnn.torch._dispatch import math
from support import torch_cases
from support.torch_cases import DEVICES, qkv, randn

# The head dim, the length, whether a bias learns, determinism and options. Only the first has a fused backward pass.
CASES = {
    "bias": (64, 150, True, False, {}),
    "wide": (512, 128, False, False, {}),
    "wide and capped": (512, 128, False, False, {"softcap": 5.0}),
    "deterministic bias": (64, 128, True, True, {}),
    "capped bias": (64, 128, True, False, {"softcap": 5.0}),
    "capped bias in a bucket": (64, 150, True, False, {"softcap": 5.0, "window_size": (70, 9)}),
}


@pytest.fixture(params=CASES)
def case(request):
    width, length, learns, deterministic, options = CASES[request.param]

    def make(device):
        shapes = [(2, 2, length, width)] * 3 + [(1, 2, length, length)] * learns
        return [randn(*shape, device=device, seed=i).requires_grad_() for i, shape in enumerate(shapes)]

    def drop(q, k, v, bias=None):
        # A bias that is computed under a checkpoint requires a gradient only in the repeat.
        return sdpa(q, k, v, bias if bias is None else bias * 1, dropout_p=0.5, **options)

    torch.use_deterministic_algorithms(deterministic, warn_only=True)
    yield make, drop, options
    torch.use_deterministic_algorithms(False)


def test_the_route_and_the_plan_are_the_same_without_gradients(planner, case):
    make, drop, _ = case
    seen = []
    for mode in (torch.no_grad, torch.enable_grad):
        with mode():
            out = drop(*make("cpu"))
        seen.append((last_route(), planner[:]))
        planner.clear()
    assert seen[0] == seen[1]
    assert (seen[0][0].backend == "cudnn") == (out.shape[3] == 64)
    out.sum().backward()
    assert all(layouts[0][2] == seen[0][1][0][1][0][2] for _, layouts in planner)  # The dims of Q


def test_the_route_tells_of_an_unfused_backward_pass(planner):
    q, bias = randn(2, 2, 128, 64, device="cpu"), torch.zeros(128, 128, requires_grad=True)
    assert cudnn.torch.route(q, q, q, bias, 0.5, softcap=5.0).backend == "math"
    assert cudnn.torch.route(q, q, q, bias.detach(), 0.5, softcap=5.0).backend == "cudnn"


def check_gradients(make, drop, options, device, reentrant):
    q, k, v, *bias = make(device)
    length, width = v.shape[2:]

    def seeded(*inputs):
        torch.manual_seed(1)
        return drop(*inputs)

    def checkpointed(*inputs, **_):
        out = checkpoint(seeded, *inputs, *bias, use_reentrant=reentrant)
        out.backward(pull)
        return out.detach(), *(x.grad for x in (*inputs, *bias))

    # With columns of the identity for V, the output is the weights that were kept.
    eye, pull = torch.eye(length, length + width).to(v).expand(2, 2, -1, -1), randn(*v.shape, device=device, seed=9)
    with torch.no_grad():
        parts = [seeded(q, k, eye[..., i : i + width].contiguous(), *bias) for i in range(0, length, width)]
    kept = torch.cat(parts, 3)[..., :length] != 0

    def unfused(dtype):
        masked = options | {"attn_mask": bias[0] if bias else None}
        out = torch_cases.reference(q, k, eye[..., :length], dtype, **masked)[0] * kept * 2 @ v.to(dtype)
        return out.detach(), *torch.autograd.grad(out, (q, k, v, *bias), pull.to(dtype))

    found = checkpointed(q, k, v), unfused(torch.float64), unfused(q.dtype)
    torch_cases.check(*({i: x.double() for i, x in enumerate(results)} for results in found), q.dtype)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("reentrant", [False, True])
def test_the_gradients_are_those_of_the_mask_that_made_the_output(case, device, reentrant):
    check_gradients(*case, device, reentrant)


@pytest.fixture
def foreign_mask(monkeypatch):
    """A forward kernel for the CPU that, like cuDNN's, has a mask of its own."""

    def forward(call, _):
        out, lse = math.Attention(call._replace(philox=call.philox + 1)).forward()
        return out.to(call.q.dtype), lse

    monkeypatch.setattr(passes, "forward", forward)


@pytest.mark.parametrize("case", ["capped bias", "capped bias in a bucket"], indirect=True)
def test_an_unfused_backward_pass_finds_the_kernels_mask(foreign_mask, case):
    check_gradients(*case, "cpu", True)


@pytest.mark.parametrize("device", DEVICES)
def test_it_finds_the_mask_of_a_packed_batch(device, request, monkeypatch):
    def refuse(*_):
        raise cudnn.cudnnGraphNotSupportedError("no plan")

    if device == "cpu":
        request.getfixturevalue("foreign_mask")
    monkeypatch.setattr(passes, "backward", refuse)
    starts, q = torch.tensor([0, 40, 40, 60], device=device), randn(60, 4, 64, device=device) / 4
    v = torch.eye(60, 64).to(q)[:, None].repeat(1, 4, 1).requires_grad_()
    drop = functools.partial(cudnn.torch.flash_attn_varlen_func, dropout_p=0.5, alibi_slopes=q.new_ones(4).float() / 8)
    weights = drop(q, q, v, starts, starts, 40, 40)
    (dv,) = torch.autograd.grad(weights, v, v.detach())
    torch.testing.assert_close(dv[..., :60], weights[..., :60].transpose(0, 2), atol=0, rtol=2e-2)


@pytest.mark.gpu
def test_a_repeated_call_draws_as_the_first_one_did():
    inputs, results = qkv("cuda", 128), []
    for seed in (1, 1, 1, 2):
        torch.manual_seed(seed)
        out = cudnn.torch.scaled_dot_product_attention(*inputs, dropout_p=0.37, enable_gqa=True)
        results.append((out, *torch.autograd.grad(out.sum(), inputs)))
    torch.testing.assert_close(results[1:3], results[:1] * 2)
    assert not torch.equal(results[3][0], results[0][0])
