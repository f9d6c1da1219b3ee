"""PyTorch's operators with our kernels under them. With no GPU, the kernels are installed for the CPU."""

import pytest
import torch
from torch.nn import attention
from torch.nn.attention.varlen import AuxRequest, varlen_attn

import cudnn.torch
from cudnn.torch._hooks import aten_varlen, overrides
from support import torch_cases

FORWARD = torch.ops.aten._scaled_dot_product_cudnn_attention.default
BACKWARD = torch.ops.aten._scaled_dot_product_cudnn_attention_backward.default


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    monkeypatch.setattr(overrides, "_DISPATCH_KEY", request.param.upper())
    before = cudnn.torch.calls["fwd"]
    attention.activate_flash_attention_impl("CUDNN")
    yield request.param
    attention.restore_flash_attention_impl()
    assert (cudnn.torch.calls["fwd"] > before) == (request.param == "cuda")


def inputs(device, layout="bshd", keys=128):
    generator = torch.Generator().manual_seed(0)
    return [
        torch_cases.tensor((2, 4, length, 64), layout, torch.bfloat16, device, generator).requires_grad_()
        for length in (128, keys, keys)
    ]


@pytest.mark.parametrize("masked", [False, True])
def test_dense_values_and_gradients(device, masked):
    def run(q, k, v, attn_mask=None, is_causal=False):
        return FORWARD(q, k, v, attn_mask, True, 0.0, is_causal)[0]

    mask = torch.randn(2, 1, 128, 256, device=device).bfloat16().expand(2, 4, -1, -1)
    torch_cases.compare(run, *inputs(device, keys=256), {"attn_mask": mask} if masked else {"is_causal": True})


@pytest.mark.parametrize("layout", ["bhsd", "slice", "transposed"])
def test_dense_results_are_laid_out_as_the_fakes_say(device, layout):
    def described(q, k, v):
        found = FORWARD(q, k, v, None, True)
        gradients = BACKWARD(found[0], q, k, v, *found[:2], *found[6:8], None, None, None, 128, 128, 0.0, False)
        return [(x.shape, x.stride(), x.dtype) if torch.is_tensor(x) else x for x in (*found, *gradients)]

    real = [x.detach() for x in inputs(device, layout)]
    fakes = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta") for x in real]
    assert described(*real) == described(*fakes)


def test_the_backward_pass_meets_the_same_dropout(device):
    q, k, _ = inputs(device)
    v = torch.eye(128, 64, device=device, dtype=q.dtype).expand(2, 4, -1, -1).contiguous().requires_grad_()
    weights = FORWARD(q, k, v, None, True, 0.5)[0]  # Those of the first 64 keys
    assert 0.45 < (weights == 0).float().mean() < 0.55
    (dv,) = torch.autograd.grad(weights, v, v.detach())
    torch.testing.assert_close(dv[:, :, :64], weights[:, :, :64].mT, atol=1e-3, rtol=2e-2)


@pytest.mark.parametrize(("window", "keys"), [((-1, 0), [0, 40, 41, 128]), ((9, 0), [0, 50, 70, 200])])
def test_varlen_values_and_gradients(device, window, keys):
    queries = [0, 40, 41, 128]
    cu_q, cu_k = (torch.tensor(x, dtype=torch.int32, device=device) for x in (queries, keys))

    def packed(q, k, v):
        tokens = (x[0].transpose(0, 1) for x in (q, k, v))
        out, lse = varlen_attn(*tokens, cu_q, cu_k, 87, 130, window_size=window, return_aux=AuxRequest(lse=True))
        assert (lse.shape, lse.dtype, lse.is_contiguous()) == ((4, 128), torch.float32, True)
        return out.transpose(0, 1)[None]

    def one_by_one(dtype):
        def run(q, k, v):
            parts = zip(q.tensor_split(queries[1:-1], 2), *(x.tensor_split(keys[1:-1], 2) for x in (k, v)))
            return torch.cat(
                [torch_cases.reference(*x, dtype, window_size=window, bottom_right=True)[0] for x in parts], 2
            )

        return run

    q, k, v = (x[:1].detach().requires_grad_() for x in inputs(device, keys=keys[-1]))
    ways = packed, one_by_one(torch.float64), one_by_one(q.dtype)
    torch_cases.check(*(torch_cases.results(way, q, k, v, {}, 1) for way in ways), q.dtype)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_cudnn_has_plans_for_the_operators(device, planner):
    q, k, v = inputs(device, keys=256)
    cu_q, cu_k = torch.tensor([0, 40, 128], dtype=torch.int32), torch.tensor([0, 50, 256], dtype=torch.int32)
    with cudnn.torch.strict():
        FORWARD(q, k, v, q.new_zeros(2, 1, 128, 256).expand(2, 4, -1, -1), True)[0].sum().backward()
        FORWARD(q, k, v, None, True, 0.5, True)[0].sum().backward()
        for window in ((-1, 0), (9, 0)):
            varlen_attn(
                *(x[0].transpose(0, 1) for x in (q, k, v)), cu_q, cu_k, 88, 206, window_size=window
            ).sum().backward()
    assert [form.backward for form, _ in planner] == [False, True] * 4


@pytest.mark.parametrize("backend", [1, 3])
def test_later_varlen_schemas_are_read_by_name(backend):
    """These are the arguments that PyTorch has added since 2.11."""
    library = torch.library.Library("later_attn", "FRAGMENT")
    library.define(
        "into(Tensor(a!) out, Tensor query, Tensor key, Tensor value, Tensor cu_seq_q, Tensor? cu_seq_k, SymInt max_q, "
        "SymInt max_k, bool is_causal=False, float? scale=None, SymInt[]? window_size=None, bool enable_gqa=False, "
        "Tensor? seqused_k=None, Tensor? block_table=None, SymInt? num_splits=None, int backend=1) -> Tensor"
    )
    library.impl("into", lambda out, *_: out.fill_(7).clone(), "CompositeExplicitAutograd")
    operator = torch.ops.later_attn.into.default
    library.impl(
        "into", aten_varlen._kernel(operator, aten_varlen._forward_into, "CPU", lambda: False), "CPU", with_keyset=True
    )
    q, pages, out = torch.randn(3, 4, 8), torch.randn(2, 16, 2, 8), torch.empty(3, 4, 8)
    paged = {"seqused_k": torch.tensor([20]), "block_table": torch.tensor([[1, 0]]), "backend": backend}
    operator(out, q, pages, pages, torch.tensor([0, 3]), None, 3, 20, True, **paged)
    library._destroy()
    k = pages.flip(0).flatten(0, 1)[None, :20].transpose(1, 2)
    exact, _ = torch_cases.reference(q.transpose(0, 1)[None], k, k, is_causal=True, bottom_right=True)
    torch.testing.assert_close(out, exact[0].transpose(0, 1).float() if backend == 3 else torch.full_like(out, 7))


@pytest.mark.gpu
def test_pytorchs_cudnn_backend_comes_here():
    def run(q, k, v, **options):
        with attention.sdpa_kernel(attention.SDPBackend.CUDNN_ATTENTION):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, **options)

    before, handle = cudnn.torch.calls.copy(), cudnn.torch.install()
    try:
        torch_cases.compare(run, *inputs("cuda"), {"is_causal": True})
    finally:
        handle.remove()
    run(*inputs("cuda"))
    assert cudnn.torch.calls - before == {"fwd": 1, "bwd": 1}


def test_the_kernels_stay_until_the_last_handle_is_removed(monkeypatch):
    monkeypatch.setattr(overrides, "_DISPATCH_KEY", "CPU")
    x = torch.ones(1, 1, 2, 8)
    first = cudnn.torch.install()
    attention.activate_flash_attention_impl("CUDNN")
    assert attention.current_flash_attention_impl() == "CUDNN"
    first.remove()
    first.remove()
    assert torch.equal(FORWARD(x, x, x, None, False)[0], x)
    attention.restore_flash_attention_impl()
    with pytest.raises(NotImplementedError):
        FORWARD(x, x, x, None, False)


def test_the_handle_of_the_overrides_removes_them_and_explains_a_call(monkeypatch):
    monkeypatch.setattr(overrides, "_DISPATCH_KEY", "CPU")
    x, starts = torch.ones(4, 2, 8), torch.tensor([0, 4], dtype=torch.int32)
    handle = cudnn.torch.install_sdpa_overrides()
    assert isinstance(handle, cudnn.torch.SdpaOverrides)
    assert torch.equal(FORWARD(x[None], x[None], x[None], None, False)[0], x[None])
    call = {"query": x, "key": x, "value": x, "cu_seq_q": starts, "cu_seq_k": starts, "max_q": 4, "max_k": 4}
    assert handle.varlen_rejection_reasons(**call, needs_backward=True) == ["the tensors are on cpu"]
    handle.remove()
    with pytest.raises(NotImplementedError):
        FORWARD(x[None], x[None], x[None], None, False)


if hasattr(attention, "enable_cudnn_sdp_python"):  # Later releases have these.

    def test_pytorchs_own_switch(monkeypatch):
        monkeypatch.setattr(overrides, "_DISPATCH_KEY", "CPU")
        x = torch.ones(1, 1, 2, 8)
        attention.enable_cudnn_sdp_python(True)
        assert torch.equal(FORWARD(x, x, x, None, False)[0], x)
        attention.enable_cudnn_sdp_python(False)
        with pytest.raises(NotImplementedError):
            FORWARD(x, x, x, None, False)

    def test_the_varlen_operator_takes_a_gradient_of_the_log_sum_exp(device):
        starts, operators = torch.tensor([0, 128], dtype=torch.int32, device=device), torch.ops.torch_attn
        q, k, v = (x[:1].detach().requires_grad_() for x in inputs(device))
        pull = torch_cases.randn(4, 128, device=device).float()
        tokens = [x.detach()[0].transpose(0, 1) for x in (q, k, v)]
        out, lse, state = operators._varlen_attn(*tokens, starts, starts, 128, 128, backend=3, return_lse=True)
        found = operators._varlen_attn_backward(
            torch.zeros_like(out), *tokens, out, lse, starts, starts, 128, 128, False, state, backend=3, grad_lse=pull
        )
        expected = torch.autograd.grad(torch_cases.reference(q, k, v)[1], (q, k), pull[None].double())
        torch.testing.assert_close([x.transpose(0, 1)[None] for x in found[:2]], list(expected), atol=2e-2, rtol=2e-2)
