"""A repeated call goes straight to its plans, and gives what the first one gave."""

import contextlib
import functools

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
