"""cudnn.torch.enable() and disable()."""

import importlib
import types

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as imported_early

import cudnn.torch
from cudnn.torch._core import routing
from support import torch_cases

PYTORCH = torch._C._nn.scaled_dot_product_attention
SCRIPT = [torch.jit.script] if hasattr(torch.jit, "script") else []  # Later releases have no TorchScript.
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(autouse=True)
def disabled():
    yield
    cudnn.torch.disable()


def comes_here(function=None):
    routing.last.route = None
    x = torch.ones(1, 1, 2, 8)
    (function or F.scaled_dot_product_attention)(x, x, x)
    return cudnn.torch.last_route() is not None


def test_blocks_nest_and_repeat():
    for _ in range(2):
        with cudnn.torch.enable():
            with cudnn.torch.enable():
                assert comes_here()
            assert comes_here() and comes_here(imported_early)
            kept = F.scaled_dot_product_attention
        assert F.scaled_dot_product_attention is imported_early is PYTORCH
        assert not comes_here(kept)


def test_one_disable_undoes_every_enable():
    cudnn.torch.enable()
    cudnn.torch.enable()
    with cudnn.torch.enable():
        pass
    assert comes_here()
    with cudnn.torch.enable():
        cudnn.torch.disable()
        assert not comes_here()
        cudnn.torch.enable()
    assert comes_here()


def test_an_exception_ends_the_block():
    with pytest.raises(ValueError, match="axes"), cudnn.torch.enable():
        F.scaled_dot_product_attention(*[torch.ones(1)] * 3)
    assert not comes_here()


@pytest.mark.parametrize("compiled", [False, True])
def test_multihead_attention_comes_here(compiled):
    layer, x = torch.nn.MultiheadAttention(16, 2), torch.randn(5, 3, 16)
    expected = layer(x, x, x, need_weights=False)[0]
    run = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    routing.last.route = None
    with cudnn.torch.enable():
        torch.testing.assert_close(run(x, x, x, need_weights=False)[0], expected)
    assert cudnn.torch.last_route().backend == "pytorch"


@pytest.mark.parametrize("early", [False, True])
def test_a_compiled_function_follows_the_switch(planner, early):
    graphs = []

    def backend(graph, _):
        graphs.append("cudnn_frontend.attention" in graph.code)
        return graph

    def model(x):
        return (imported_early if early else F.scaled_dot_product_attention)(x, x, x, is_causal=True)

    torch.compiler.reset()
    run, x = torch.compile(model, fullgraph=True, backend=backend), torch.ones(1, 2, 128, 64, dtype=torch.bfloat16)
    run(x)
    with cudnn.torch.enable():
        run(x)
    run(x)
    assert graphs[:2] == [False, True] and len(planner) == 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_results_stay_the_same(device, dtype):
    x = torch.randn(2, 2, 128, 64, device=device, dtype=dtype)
    expected = F.scaled_dot_product_attention(x, x, x, is_causal=True)
    with cudnn.torch.enable():
        torch.testing.assert_close(imported_early(x, x, x, is_causal=True), expected, atol=2e-2, rtol=2e-2)
    assert cudnn.torch.last_route().backend == ("cudnn" if (device, dtype) == ("cuda", torch.bfloat16) else "pytorch")


@pytest.fixture
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(importlib.import_module("cudnn.torch._hooks.enable"), "_DISPATCH_KEYS", ("AutogradCPU", "CPU"))


def test_sdpa_kernel_decides(on_the_cpu):
    held = types.SimpleNamespace(function=PYTORCH)
    with cudnn.torch.enable():
        with sdpa_kernel(SDPBackend.MATH):
            assert not comes_here() and not comes_here(held.function)
        with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH]):
            assert comes_here() and comes_here(held.function)


@pytest.mark.parametrize("device", [torch_cases.EMULATED, DEVICES[1]])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_reference_in_an_object_comes_here(device, mode, request):
    if device != "cuda":
        request.getfixturevalue("on_the_cpu")
    held = types.SimpleNamespace(function=PYTORCH)
    with cudnn.torch.enable(), mode():
        routing.last.route = None
        inputs = torch_cases.qkv(device, grad=mode is torch.enable_grad)
        torch_cases.compare(held.function, *inputs, {"is_causal": True, "enable_gqa": True})
        assert cudnn.torch.last_route().backend == "cudnn"
    assert not comes_here(held.function)


def _causal(x):
    return F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.5)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("record", [torch.fx.symbolic_trace, *SCRIPT])
def test_what_fx_and_torchscript_record_follows_the_switch(on_the_cpu, record):
    x = torch.randn(1, 2, 5, 8)
    expected = _causal(x)
    with cudnn.torch.enable():
        recorded = record(_causal)
        torch.testing.assert_close(recorded(x), expected)
        assert comes_here(lambda x, *_: recorded(x))
    assert not comes_here(lambda x, *_: recorded(x))
