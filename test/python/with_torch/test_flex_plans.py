"""With no GPU: cuDNN has engines for the common score_mods on an H100, and gets masks in its own terms."""

import pytest
import torch

import cudnn.torch
from cudnn.torch import flex_attention
from cudnn.torch._cudnn import lengths as _lengths
from support import flex_cases
from support.flex_cases import NAMES, block_mask, inputs


def train(score_mod, mask_mod, queries=270, keys=300):
    q, k, v = inputs("cpu", torch.bfloat16, queries, keys)
    with cudnn.torch.strict():
        flex_attention(q, k, v, score_mod, block_mask(mask_mod, q, k), enable_gqa=True).sum().backward()


@pytest.mark.parametrize("exact", [0, 1])
@pytest.mark.parametrize("name", NAMES)
def test_both_passes_have_engines(planner, name, exact, monkeypatch):
    monkeypatch.setattr(_lengths, "FIRST_EXACT", exact)
    train(*flex_cases.cases("cpu", 270, 300)[name][:2])
    assert [form.backward for form, _ in planner] == [False, True]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("causal", (-1, 0, 0.0)), ("window", (19, 0, 0.0)), ("softcap", (-1, 0, 2.0)), ("nothing", (-1, -1, 0.0))],
)
def test_bands_and_soft_capping_need_no_program(planner, name, wanted):
    train(*flex_cases.cases("cpu", 270, 300)[name][:2])
    assert {(form.left, form.right, form.softcap, form.program) for form, _ in planner} == {(*wanted, "")}


@pytest.mark.parametrize("name", ["alibi", "documents", "prefix"])
def test_lengths_in_a_bucket_share_plans(planner, name, monkeypatch):
    monkeypatch.setattr(_lengths, "FIRST_EXACT", 0)
    for length in (270, 271, 300):
        train(*flex_cases.cases("cpu", length, length)[name][:2], length, length)
    pieces = 2 if name == "prefix" else 1
    assert len(planner) == 6 * pieces and len(set(planner)) == 2 * pieces


def test_a_diagonal_that_ends_at_the_last_key_shares_plans(planner, monkeypatch):
    monkeypatch.setattr(_lengths, "FIRST_EXACT", 0)
    for past in (260, 261, 290):
        train(None, lambda b, h, q, kv, past=past: q + past >= kv, 5, 5 + past)
    assert len(set(planner)) == 2 and all(form.bottom_right for form, _ in planner)


@pytest.mark.parametrize("score_mod", [*flex_cases.EXPRESSIONS, lambda s, b, h, q, kv: h, lambda s, b, h, q, kv: 0.5])
def test_every_operation_has_engines(planner, score_mod):
    train(score_mod, None, 37, 45)
    assert [form.backward for form, _ in planner] == [False, True]


@pytest.mark.parametrize("lengths", [(1, 200), (200, 1), (300, 130)])
@pytest.mark.parametrize("name", ["alibi", "window", "documents", "rows and columns", "learned"])
def test_odd_lengths_have_engines(planner, name, lengths):
    train(*flex_cases.cases("cpu", *lengths)[name][:2], *lengths)
    assert [form.backward for form, _ in planner] == [False, True]


def test_a_learned_term_beside_a_scaled_score_is_not_left_to_cudnn(planner):
    learned = torch.zeros(flex_cases.H, requires_grad=True)
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="score-mod-dbias"):
        train(lambda s, b, h, q, kv: s * s + learned[h] * (q - kv), None, 128, 128)
