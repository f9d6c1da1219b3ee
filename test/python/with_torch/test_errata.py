"""With no GPU: what cudnn.torch hands an older cuDNN's backward pass, and what it makes of the results."""

import pytest
import torch

import cudnn.torch
from cudnn.torch._cudnn import errata, plans
from cudnn.torch._cudnn import lengths as _lengths
from cudnn.torch._cudnn.graphs import describe
from support.planning import plan


@pytest.fixture(params=[91400, 91900])
def old(request, planner, monkeypatch):
    """Whether cuDNN is taken for an old one. Its kernels fill every gradient with 7."""

    def run(plan, buffers):
        planner.append({layout[0]: x for layout, x in zip(plan.key[1], buffers)})
        for role in {"dq", "dk", "dv"} & planner[-1].keys():
            planner[-1][role].fill_(7)

    monkeypatch.setattr(plans.Plan, "run", run)
    monkeypatch.setattr(errata, "backend_version", lambda: request.param)
    monkeypatch.setattr(_lengths, "FIRST_EXACT", 0)
    return request.param < 91900


def leaf(*shape):
    return torch.randn(shape, dtype=torch.bfloat16).requires_grad_()


@pytest.mark.parametrize("kv_heads", [4, 2])
def test_slices_of_one_tensor_get_the_offsets_of_their_gradients(old, planner, kv_heads):
    q, k, v = leaf(3, 37, 4 + 2 * kv_heads, 64).transpose(1, 2).split([4, kv_heads, kv_heads], 1)
    cudnn.torch.scaled_dot_product_attention(q, k, v, enable_gqa=True).sum().backward()
    given = planner[-1]
    for role, x in zip("qkv", (q, k, v)):
        is_copied = old and role != "q" and kv_heads == 4
        assert torch.equal(given[role], x)
        assert torch.equal(given[f"{role}_offsets"], given[f"d{role}_offsets"]) == is_copied
        assert (given[role].data_ptr() != x.data_ptr()) == is_copied


def test_a_sequence_with_no_queries_has_no_gradient_of_its_keys(old):
    q, k, v = leaf(3, 4, 9, 64), leaf(3, 2, 5, 64), leaf(3, 2, 5, 64)
    lengths = torch.tensor([9, 0, 1], dtype=torch.int32)
    cudnn.torch.scaled_dot_product_attention(q, k, v, enable_gqa=True, seq_len_q=lengths).sum().backward()
    for x in (k, v):
        assert [part.unique().tolist() for part in x.grad] == [[7], [0 if old else 7], [7]]


def test_a_packed_sequence_with_no_queries_has_no_gradient_of_its_keys(old):
    cu_q, cu_k = (torch.tensor(x, dtype=torch.int32) for x in ([0, 0, 2, 2, 5, 9, 9], [0, 1, 3, 6, 6, 8, 9]))
    q, k, v = leaf(9, 4, 64), leaf(9, 2, 64), leaf(9, 2, 64)
    cudnn.torch.flash_attn_varlen_func(q, k, v, cu_q, cu_k, 4, 3).sum().backward()
    wanted = [0, 7, 7, 0, 0, 0, 7, 7, 0] if old else [7] * 9
    for x in (k, v):
        assert [row.unique().item() for row in x.grad] == wanted


def test_padded_plans_keep_the_fast_engine_since_their_results_are_cleared(planner):
    q, lengths = leaf(2, 4, 128, 64).detach(), torch.tensor([128, 0], dtype=torch.int32)
    out = cudnn.torch.scaled_dot_product_attention(q, q, q, seq_len_kv=lengths)
    device = cudnn.create_device_properties(cudnn.device_profile("h100"))
    graph = plan(cudnn, describe(*planner[-1], device_property=device), compile_kernels=False)
    assert graph.get_plan_name_at_index(0).startswith("eng9_") and not out.any()
