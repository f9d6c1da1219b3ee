"""cudnn.experimental.ops against PyTorch in float64. With no GPU, cuDNN plans each graph and the reference runs it."""

import pytest
import torch
from torch.nn import functional

import cudnn
from cudnn.experimental import _runner, ops
from support import emulated
from support.planning import new_graph, plan


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(_runner, "new_graph", lambda *_: new_graph(cudnn, io="BFLOAT16"))
        monkeypatch.setattr(_runner, "launch", lambda graph, buffers: emulated.execute(plan(cudnn, graph), buffers))
    yield request.param
    _runner._described.cache_clear()


def _mlp(x, gate, up, down):
    return (functional.silu(x @ gate.T) * (x @ up.T)) @ down.T


# Ours, PyTorch's, and the shapes of the operands.
CASES = {
    "layer_norm": (
        *(lambda x, w, b, f=f: f(x, (8, 16), w, b) for f in (ops.layer_norm, functional.layer_norm)),
        [(2, 5, 8, 16), (8, 16), (8, 16)],
    ),
    "layer_norm_bare": (*(lambda x, f=f: f(x, (64,)) for f in (ops.layer_norm, functional.layer_norm)), [(6, 64)]),
    "rms_norm": (ops.rms_norm, lambda x, w: functional.rms_norm(x, (64,), w, 1e-5), [(2, 5, 64), (64,)]),
    "rms_norm_empty": (ops.rms_norm, lambda x, w: x * w, [(0, 64), (64,)]),
    "swiglu_mlp": (ops.swiglu_mlp, _mlp, [(2, 8, 32), (64, 32), (64, 32), (32, 64)]),
}


def results(function, operands, dtype, device):
    operands = [x.to(device, dtype).requires_grad_() for x in operands]
    y = function(*operands)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(y)
    return [x.cpu().double() for x in (y.detach(), *torch.autograd.grad(y, operands, dy))]


@pytest.mark.parametrize("name", CASES)
def test_the_result_and_the_gradients(name, device):
    ours, theirs, shapes = CASES[name]
    random = torch.Generator().manual_seed(0)
    operands = [torch.randn(shape, generator=random).bfloat16() for shape in shapes]
    right = results(theirs, operands, torch.float64, "cpu")
    for found, wanted in zip(results(ours, operands, torch.bfloat16, device), right, strict=True):
        assert found.shape == wanted.shape and (found - wanted).norm() <= 2**-7 * wanted.norm()


def test_the_grouped_matmul(device):
    random = torch.Generator().manual_seed(0)
    token, weight = (torch.randn(x, generator=random).bfloat16() for x in ((1, 48, 64), (3, 64, 32)))
    starts = torch.tensor([0, 16, 24], dtype=torch.int32).view(3, 1, 1)
    found = ops.moe_grouped_matmul(token.to(device), weight.to(device).requires_grad_(), starts.to(device))
    wanted = torch.cat([x @ w for x, w in zip(token[0].double().split([16, 8, 24]), weight.double())])
    assert (found[0].cpu().double() - wanted).norm() <= 2**-8 * wanted.norm()
    with pytest.raises(NotImplementedError, match="no gradient"):
        found.sum().backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.rms_norm(x, x), r"weight must have the shape \(8,\), not \(4, 8\)"),
        (lambda x: ops.layer_norm(x, (4,)), r"last dims of input must have the shape \(4,\)"),
        (lambda x: ops.swiglu_mlp(x, x, x, x), r"Wd \[H,I\], not .*\(4, 8\)"),
        (lambda x: ops.moe_grouped_matmul(x, x, x, mode="combine"), "not 'combine'"),
        (lambda x: ops.rms_norm(x, x[0]), "on cpu"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.ones(4, 8))


@pytest.mark.gpu
def test_the_default_handle_is_made_again_after_it_is_destroyed():
    first = cudnn.wrapper.get_default_handle()
    cudnn.wrapper.destroy_default_handle()
    assert first.backend_handle is None and cudnn.wrapper.get_default_handle().backend_handle is not None
