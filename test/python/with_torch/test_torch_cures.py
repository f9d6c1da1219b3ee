"""With no GPU: which cures the plans of cudnn.torch take, and which they can do without."""

import pytest
import torch

import cudnn.torch
from cudnn.torch._cudnn import lengths as _lengths
from cudnn.torch._cudnn.graphs import describe
from support.planning import plan

pytestmark = pytest.mark.per_version
OLD = cudnn.backend_version() < 91900


@pytest.fixture(autouse=True)
def buckets(monkeypatch):
    monkeypatch.setattr(_lengths, "FIRST_EXACT", 0)


def leaf(*shape):
    return torch.randn(shape, dtype=torch.bfloat16).requires_grad_()


def cures(key):
    device = cudnn.create_device_properties(cudnn.device_profile("h100"))
    return plan(cudnn, describe(*key, device_property=device), compile_kernels=False).get_cures()


@pytest.mark.parametrize("kv_heads", [4, 2])
def test_slices_of_one_tensor_are_copied_where_their_gradients_would_be_misplaced(planner, kv_heads):
    q, k, v = leaf(3, 37, 4 + 2 * kv_heads, 64).transpose(1, 2).split([4, kv_heads, kv_heads], 1)
    cudnn.torch.scaled_dot_product_attention(q, k, v, enable_gqa=True).sum().backward()
    assert ("gapped-gradients" in cures(planner[-1])) == (OLD and kv_heads == 4)


def test_a_bucket_of_full_sequences_takes_no_step_of_a_cure(planner):
    q, k, v = (leaf(3, 37, 4, 64).transpose(1, 2) for _ in range(3))
    cudnn.torch.scaled_dot_product_attention(q, k, v).sum().backward()
    assert [cures(key) for key in planner[-2:]] == [[], []]


def test_given_lengths_may_be_zero(planner):
    q, k, v = leaf(3, 4, 9, 64), leaf(3, 2, 5, 64), leaf(3, 2, 5, 64)
    lengths = torch.tensor([5, 0, 1], dtype=torch.int32)
    cudnn.torch.scaled_dot_product_attention(q, k, v, enable_gqa=True, seq_len_kv=lengths).sum().backward()
    assert "empty-keys" in cures(planner[-2]) and ("empty-queries" in cures(planner[-1])) == OLD


@pytest.mark.parametrize(("shape", "row"), [((3, 4, 1, 1), "batch-scalars"), ((1, 1, 37, 1), "bias-column")])
def test_a_narrow_bias_is_left_to_the_graph(planner, shape, row):
    q, k, v = (leaf(3, 4, 37, 64) for _ in range(3))
    cudnn.torch.scaled_dot_product_attention(q, k, v, leaf(*shape).detach()).sum().backward()
    assert row in cures(planner[-1])
