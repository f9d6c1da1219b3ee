"""With no GPU: cuDNN has an engine for every graph that cudnn.torch makes for an H100."""

import pytest
import torch

import cudnn.torch
from cudnn.torch._cudnn import lengths as _lengths
from cudnn.torch._dispatch import shortcuts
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
    assert len(_lengths._tensors) <= 24 and len(_lengths._uses) <= 64


@pytest.mark.parametrize("capacity", [None, 400])
def test_row_tables_that_were_made_ahead_stay_inside_each_sequence(planner, capacity):
    for length in (*range(100, 200), 150, 7, 8, 9):
        step = capacity or length
        table, lengths = _lengths.Constants(torch.device("cpu")).row_table(3, step, length, 256)
        assert table.tolist() == [[b * step + min(row, length - 1) for row in range(256)] for b in range(3)]
        assert lengths.tolist() == [length] * 3
        assert table.is_contiguous() and table.data_ptr() % 16 == lengths.data_ptr() % 16 == 0


def test_an_empty_cache_does_not_take_the_shortcut_of_a_short_one(planner):
    q, cache = (torch.ones(2, 4, n, 64, dtype=torch.bfloat16) for n in (1, 2))
    with shortcuts.watching() as launches:
        out = cudnn.torch.scaled_dot_product_attention(q, cache, cache)
    ((arrangement, plan),) = launches
    assert shortcuts._decode(plan, out, arrangement)(q, cache[:, :, :0], cache[:, :, :0]) is None


@pytest.mark.parametrize(("queries", "layout"), [(1, "bhsd"), (1, "bshd"), (100, "bhsd"), (100, "bshd")])
def test_a_shrinking_batch_needs_few_plans(planner, queries, layout):
    generator = torch.Generator()
    q, k = (torch_cases.tensor((64, 2, n, 8), layout, torch.bfloat16, "cpu", generator) for n in (queries, 300))
    with cudnn.torch.strict():
        for batch in range(64, 0, -1):
            cudnn.torch.scaled_dot_product_attention(q[:batch], k[:batch], k[:batch])
    assert len(planner) == 64 and len(set(planner)) <= 9
