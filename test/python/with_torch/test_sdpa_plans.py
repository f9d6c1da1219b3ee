"""With no GPU: cuDNN has an engine for every graph that cudnn.torch makes for an H100."""

import gc

import pytest
import torch

import cudnn.torch
from cudnn.torch._cudnn import lengths as _lengths
from cudnn.torch._cudnn.plans import build
from support import torch_cases


@pytest.mark.parametrize("seed", range(400))
def test_what_is_routed_to_cudnn_has_a_plan(planner, seed, monkeypatch):
    monkeypatch.setattr(_lengths, "FIRST_EXACT", seed % 2)
    q, k, v, options = torch_cases.sample(seed, "cpu")
    promised = cudnn.torch.route(q, k, v, **options)
    torch_cases.results(cudnn.torch.scaled_dot_product_attention, q, k, v, options, seed)
    if promised.backend == "cudnn" and q.numel():
        assert cudnn.torch.last_route() == promised
        assert [form.backward for form, _ in planner][:2] == [False, True][: 1 + q.requires_grad]


@pytest.mark.parametrize(("queries", "layout"), [(1, "bhsd"), (1, "bshd"), (None, "bhsd"), (None, "bshd")])
def test_ten_thousand_lengths_need_few_plans(planner, queries, layout):
    storage = torch.zeros(2 * 10000 * 8, dtype=torch.bfloat16)

    def tensor(length):
        x = storage[: 2 * length * 8]
        return x.view(1, 2, length, 8) if layout == "bhsd" else x.view(1, length, 2, 8).transpose(1, 2)

    with cudnn.torch.strict():
        for length in range(1, 10001):
            cudnn.torch.scaled_dot_product_attention(tensor(queries or length), tensor(length), tensor(length))
    assert len(planner) == 10000 and len(set(planner)) <= (7 if queries else 32)
    assert len(_lengths._uses) <= 64


@pytest.mark.parametrize(("queries", "layout"), [(1, "bhsd"), (1, "bshd"), (100, "bhsd"), (100, "bshd")])
def test_a_shrinking_batch_needs_few_plans(planner, queries, layout):
    generator = torch.Generator()
    q, k = (torch_cases.tensor((64, 2, n, 8), layout, torch.bfloat16, "cpu", generator) for n in (queries, 300))
    with cudnn.torch.strict():
        for batch in range(64, 0, -1):
            cudnn.torch.scaled_dot_product_attention(q[:batch], k[:batch], k[:batch])
    assert len(planner) == 64 and len(set(planner)) <= 9


@pytest.mark.parametrize("sm", [80, 90, 100])
def test_the_kernel_that_prepares_a_launch_compiles(sm):
    assert cudnn._compiled_module._compile_tables(sm).startswith(b"\x7fELF")


@pytest.mark.parametrize(("length", "has_workspace"), [(128, False), (1024, True)])
def test_a_small_call_takes_an_engine_that_needs_no_workspace(planner, length, has_workspace):
    q = torch.zeros(1, 4, length, 64, dtype=torch.bfloat16)
    cudnn.torch.scaled_dot_product_attention(q, q, q, is_causal=True)
    graph = build(*planner[0], device_property=cudnn.create_device_properties(cudnn.device_profile("h100")))
    assert (graph.get_workspace_size() > 0) == has_workspace


def test_a_learned_bias_of_one_column_stays_on_cudnn_beside_soft_capping(planner):
    bias = torch.zeros(2, 4, 150, 1, dtype=torch.bfloat16, requires_grad=True)
    assert cudnn.torch.route(*torch_cases.qkv("cpu"), bias, enable_gqa=True, softcap=3.0).backend == "cudnn"


def test_the_plans_that_are_held_have_names(planner):
    gc.collect()
    before = len(cudnn.torch.served_plan_names())
    for causal in (False, True, True):
        cudnn.torch.scaled_dot_product_attention(*torch_cases.qkv("cpu", 128), is_causal=causal, enable_gqa=True)
    names = cudnn.torch.served_plan_names()
    assert len(names) == before + 2 and all(name.startswith("eng") for name in names)
