"""Attention on a GPU, against the float64 reference."""

import contextlib
import dataclasses
import itertools

import numpy as np
import pytest

import cudnn
from support.attention_case import AttentionGraph, Case
from support.attention_features import FEATURES, SLICED
from support.attention_run import AttentionRun
from support.attention_sampler import ask, sample
from support.faulty.attention import attention
from support.planning import new_graph, plan, plan_attention

pytestmark = [pytest.mark.gpu, pytest.mark.per_version]
RANDOM_CASES = 240


@pytest.mark.parametrize("name", [name for name, case in FEATURES.items() if not (case.mx or case.block_mask)])
def test_feature(name):
    case = dataclasses.replace(FEATURES[name], seed=1)
    try:
        AttentionRun(case).check()
    except cudnn.cudnnGraphNotSupportedError as error:
        assert not ask(cudnn, case), error


@pytest.mark.parametrize("position", range(RANDOM_CASES))
def test_random_combination_that_the_query_accepts(position):
    accepted = (case for case in map(sample, itertools.count(position, RANDOM_CASES)) if ask(cudnn, case))
    AttentionRun(next(accepted)).check()


@pytest.mark.parametrize("planted", ["o", "stats", "dq", "dk", "dv"])
def test_the_comparison_notices_a_small_error(planted):
    class Faulty(AttentionRun):
        def launch(self, described):
            results = super().launch(described)
            return results | {name: results[name] * 1.05 for name in {planted} & set(results)}

    with pytest.raises(AssertionError, match=f"'{planted}'"):
        Faulty(Case(training=True)).check()


@pytest.mark.parametrize("length", [64, 100, 640, 704])
@pytest.mark.parametrize("bias", ["", "11ss"])
def test_gradients_are_finite_at_scores_far_below_zero(length, bias):
    case = Case(b=1, hq=1, hk=1, sq=length, skv=length, bias=bias, training=True)
    noise = np.random.default_rng(0).standard_normal((2, 1, 1, length, case.d))
    AttentionRun(case, q=1 + 0.05 * noise[0], k=-15 + 0.3 * noise[1]).check()


@pytest.mark.parametrize("length", [1, 63, 64, 65, 127, 128, 129, 191, 192, 193, 255, 256, 257])
@pytest.mark.parametrize("level", [-120, 120])
def test_lengths_at_the_edges_of_tiles_are_right_at_extreme_scores(length, level):
    for options in ({"sq": length, "skv": 130}, {"sq": 130, "skv": length}):
        for backward in (False, True):
            graph = new_graph(cudnn, None)
            given = attention(backward=backward, level=level, b=1, **options)(graph)
            result = cudnn.verify(graph, given)
            assert result, (options, backward, result)


def test_a_row_that_the_bias_hides_gives_zeros():
    case = Case(bias="bhss", training=True)
    bias = np.zeros(case.scores)
    bias[:, :, 3] = -np.inf
    run = AttentionRun(case, bias=bias)
    run.check()
    assert (run.values["o"][:, :, 3] == 0).all()


@pytest.mark.parametrize("case", [Case(padding=True), Case(ragged="i32", right=0), Case(page=16, sq=1)], ids=str)
def test_a_sequence_without_keys_gives_zeros(case):
    run = AttentionRun(case)
    run.lengths = {"q": np.full(2, case.sq), "kv": np.array([0, case.skv])}
    run.check()


@pytest.mark.parametrize("case", [Case(padding=True, stats=True), Case(ragged="i32"), Case(page=16)], ids=str)
def test_the_unified_form_writes_zeros_for_a_sequence_without_keys(case):
    run = AttentionRun(dataclasses.replace(case, implementation="UNIFIED"))
    run.lengths = {"q": np.full(2, case.sq), "kv": np.array([0, case.skv])}
    refusal = pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"need cuDNN 9\.15")
    with refusal if cudnn.backend_version() < 91500 else contextlib.nullcontext():
        run.check()


@pytest.mark.parametrize("options", [{}, {"d": 36}, {"page": 16}, {"dtype": "e4m3", "d": 192, "dv": 128}], ids=str)
def test_the_padding_of_a_dense_result_is_zero_with_cures_too(options):
    """TransformerEngine does not clear it, and the next layer reads it."""
    run = AttentionRun(Case(padding=True, **options))
    run.lengths = {"q": np.array([5, 9]), "kv": np.array([0, 20])}
    o = run.forward()["o"]
    assert o[1, :, :9].any() and not o[0].any() and not o[1, :, 9:].any()


@pytest.mark.parametrize("kv_heads", [4, 2])
def test_a_sequence_without_queries_gives_zeros_in_the_gradients(kv_heads):
    run = AttentionRun(Case(padding=True, hk=kv_heads, training=True))
    run.lengths["q"][0] = 0
    run.check()


@pytest.mark.parametrize("options", [options for options, _ in SLICED], ids=str)
def test_ragged_slices_give_the_right_gradients(options):
    AttentionRun(Case(sq=200, skv=200, ragged="i32", training=True, seed=1, **options)).check()


def test_dynamic_shapes_give_the_same_values():
    run = AttentionRun(Case(sq=200, skv=200, right=0))
    described = AttentionGraph(cudnn, new_graph(cudnn, None, is_dynamic_shape_enabled=True), run.case)
    if cudnn.backend_version() < 91800:
        with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="dynamic shape"):
            plan(cudnn, described.graph)
        return
    plan(cudnn, described.graph)
    np.testing.assert_allclose(run.launch(described)["o"], run.forward()["o"], rtol=2**-7, atol=2**-8)


def test_forward_honours_the_strides_of_stats():
    run = AttentionRun(Case(stats=True))
    expected = run.forward()["stats"]
    described = AttentionGraph(cudnn, new_graph(cudnn, None), Case(stats=True, ragged_stats=True))
    assert not described.specs["stats"].offsets and described.specs["stats"].stride[1] == 1
    plan(cudnn, described.graph)
    assert np.array_equal(run.launch(described)["stats"], expected)


def repeats(case, runs):
    """The outputs that differ between runs of the backward pass."""
    run = AttentionRun(case)
    run.forward()
    described = plan_attention(cudnn, case, None, backward=True)
    first = run.launch(described)
    later = (run.launch(described) for _ in range(runs - 1))
    return {name for result in later for name in first if not np.array_equal(first[name], result[name], equal_nan=True)}


LARGE = Case(b=6, hq=8, hk=2, sq=512, skv=512, training=True, deterministic=True)


@pytest.mark.parametrize(
    "options", [{}, {"right": 0}, {"ragged": "i32"}, {"bias": "11ss", "dbias": True}, {"sink": True}], ids=str
)
def test_the_deterministic_backward_repeats_bit_for_bit(options):
    assert repeats(dataclasses.replace(LARGE, **options), 20) == set()


def test_the_default_backward_does_not_repeat_at_that_size():
    assert repeats(dataclasses.replace(LARGE, deterministic=False), 20) == {"dq"}


def test_a_plan_built_for_the_profile_gives_the_same_values():
    case = Case(sq=100, skv=100, hk=2, right=0, alibi=True)
    run = AttentionRun(case)
    described = plan_attention(cudnn, case, "h100")
    blob = bytes(described.graph.serialize())
    described.graph = cudnn.pygraph()
    described.graph.deserialize(blob)
    assert np.array_equal(run.launch(described)["o"], run.forward()["o"])
