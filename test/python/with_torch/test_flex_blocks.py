"""The blocks of a BlockMask count as in PyTorch's compiled kernels."""

import pytest
import torch
from torch.nn.attention import flex_attention as pytorch
from torch.nn.attention.flex_attention import BlockMask

from cudnn.torch import flex_attention
from support import torch_cases
from support.flex_cases import B, H, causal, fused, inputs
from support.torch_cases import DEVICES, on_cudnn

QUERIES, KEYS = 200, 300
# The batch and heads of the blocks, their size, whether some are full, and the mask_mod
CASES = {
    "blocks alone": ((1, 1), (128, 128), False, None),
    "for each head": ((B, H), (64, 128), True, None),
    "narrower than the mask_mod": ((B, 1), (64, 64), False, causal),
    "wider than the mask_mod": ((1, H), (64, 64), True, causal),
}


def listed(table):
    return table.sum(-1).int(), table.int().argsort(dim=-1, descending=True, stable=True).int()


def make(name, device, seed=0):
    """A BlockMask, and the scores that it keeps."""
    leading, (height, width), has_full, mask_mod = CASES[name]
    shape = (*leading, -(-QUERIES // height), -(-KEYS // width))
    kinds = torch.randint(2 + has_full, shape, generator=torch.Generator().manual_seed(seed)).to(device)
    lists = [x for kind in range(1, 2 + has_full) for x in listed(kinds == kind)]
    made = BlockMask.from_kv_blocks(*lists, BLOCK_SIZE=(height, width), mask_mod=mask_mod, seq_lengths=(QUERIES, KEYS))
    kinds = kinds.repeat_interleave(height, 2).repeat_interleave(width, 3)[:, :, :QUERIES, :KEYS]
    return made, (kinds == 2) | (kinds == 1).tril(0 if mask_mod else KEYS)


def check(function, block_mask, keep):
    q, k, v = inputs(keep.device.type, torch.bfloat16, QUERIES, KEYS)
    with on_cudnn(keep.device.type):
        torch_cases.compare(fused(function, None, block_mask), q, k, v, {"attn_mask": keep})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_given_blocks(name, device):
    check(flex_attention, *make(name, device))


@pytest.mark.parametrize("name", CASES)
def test_cudnn_has_plans_for_them(planner, name):
    q, k, v = inputs("cpu", torch.bfloat16, QUERIES, KEYS)
    flex_attention(q, k, v, block_mask=make(name, "cpu")[0], enable_gqa=True).sum().backward()
    assert [form.backward for form, _ in planner] == [False, True]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["blocks alone", "wider than the mask_mod"])
def test_pytorchs_kernels_keep_the_same_scores(name, monkeypatch):
    monkeypatch.setitem(CASES, name, (CASES[name][0], (128, 128), *CASES[name][2:]))
    (block_mask, keep), (q, k, v) = make(name, "cuda"), inputs("cuda", torch.bfloat16, QUERIES, KEYS)
    compiled = torch.compile(pytorch.flex_attention, dynamic=False)
    torch_cases.compare(fused(compiled, None, block_mask), q.detach(), k.detach(), v.detach(), {"attn_mask": keep})


def derived():
    return pytorch.create_block_mask(causal, None, None, QUERIES, KEYS, "cpu", 64)


def test_compiled_code_tells_given_blocks_from_derived_ones():
    torch.compiler.reset()
    compiled = torch.compile(flex_attention, fullgraph=True, backend="aot_eager")
    check(compiled, derived(), torch.ones(QUERIES, KEYS).tril() > 0)
    for seed in range(2):
        check(compiled, *make("wider than the mask_mod", "cpu", seed))


def test_a_derived_mask_that_was_changed():
    rows, columns = torch.arange(QUERIES)[:, None], torch.arange(KEYS)
    block_mask = derived()
    block_mask.mask_mod = pytorch.noop_mask
    check(flex_attention, block_mask, rows // 64 >= columns // 64)
    block_mask = derived()
    block_mask.full_kv_num_blocks.zero_()
    check(flex_attention, block_mask, (rows >= columns) & ((rows // 64 == columns // 64) | (rows >= 192)))


@pytest.mark.parametrize("compiled", ["nothing", "the call", "both", "the mask"])
def test_a_derived_causal_mask_is_cudnns_own(planner, compiled):
    def run(function, *kinds):
        return torch.compile(function, fullgraph=True, backend="eager") if compiled in kinds else function

    def attention(block_mask=None):
        return flex_attention(q, k, v, block_mask=derived() if block_mask is None else block_mask, enable_gqa=True)

    torch.compiler.reset()
    q, k, v = inputs("cpu", torch.bfloat16, QUERIES, KEYS)
    run(attention, "the call", "both")(None if compiled == "both" else run(derived, "the mask")())
    assert [(form.right, form.program) for form, _ in planner] == [(0, "")]
