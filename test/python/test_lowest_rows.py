"""Rows whose scores overflow in cuDNN's kernel on SM90, which a kernel of ours then mends."""

import functools

import ml_dtypes
import numpy as np
import pytest

import cudnn
from support import simulated
from support.attention_case import AttentionGraph, Case
from support.attention_reference import attention
from support.attention_run import AttentionRun
from support.planning import new_graph, plan, plan_attention, usable_version
from support.simulated import blob

pytestmark = pytest.mark.per_version
LOWEST = float(ml_dtypes.finfo(ml_dtypes.bfloat16).min)
SMALL = {
    "plain": {},
    "causal": {"right": 0, "hk": 2, "hv": 1, "layout": "bshd", "bias": "b11s"},
    "window": {"left": 20, "right": 3, "bottom_right": True, "padding": True, "d": 72, "bias": "1hss"},
    "HALF with a FLOAT bias": {"dtype": "half", "bias_type": "f32"},
    "ragged": {"ragged": "i64", "ragged_stats": True, "totals": True, "d": 128},
}
ON_A_GPU = SMALL | {
    "no Stats": {"stats": False, "b": 4, "hq": 8, "sq": 1024, "skv": 1024, "d": 16, "right": 0},
    "no Stats, padded": {"stats": False, "b": 4, "hq": 8, "sq": 1024, "skv": 1024, "d": 16, "padding": True},
    "trained": {"training": True, "dbias": True, "right": 0},
    "padded head dim": {"d": 20, "layout": "gaps", "scale": "device"},
    "wide": {"d": 256, "scale": "host", "layout": "sbhd"},
    "narrower V": {"d": 192, "dv": 128, "ragged": "i32"},
    "ALiBi": {"alibi": True, "right": 0},
    "one column": {"bias": "b1s1"},
    "several launches": {"b": 66000, "hq": 1, "hk": 1, "sq": 2, "skv": 3, "d": 8},
    "one key": {"skv": 1, "bias": "bhss"},
    "two queries": {"sq": 2, "skv": 1000, "hk": 1, "bias": "bhss"},
}


def case_of(**options):
    return Case(**{"b": 3, "sq": 150, "skv": 200, "bias": "b1ss", "stats": True} | options)


def covered(case):
    """Stretches of rows that are alike, that differ in their highest keys, that are -inf, and that are ordinary."""
    rng = np.random.default_rng(0)
    shape = case.bias_dims
    kind = (np.arange(shape[2]) // 5 + rng.integers(4, size=(*shape[:2], 1)))[..., None] % 4
    lowest = float(np.finfo(np.float32).min) if case.bias_type else LOWEST
    uneven = rng.choice([lowest, -3e38, -np.inf], shape, p=[0.6, 0.2, 0.2])
    bias = np.select([kind == 0, kind == 1, kind == 2], [lowest, uneven, -np.inf], rng.standard_normal(shape))
    if shape[2] == 1:  # Padding on the left, as in a batch of prompts.
        bias = np.where(np.arange(case.skv) < rng.integers(5, case.sq, (case.b, 1, 1, 1)), LOWEST, 0.0)
    return AttentionRun(case, bias=bias)


def generated_steps(graph):
    record = blob.fields(graph.serialize())
    return record, blob.generated(record)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ON_A_GPU)
def test_the_results_are_right(name):
    run = covered(case_of(**ON_A_GPU[name]))
    assert generated_steps(plan_attention(cudnn, run.case).graph)[1]
    run.check()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["plain", "causal", "window"])
def test_they_are_right_behind_every_engine(name):
    run = covered(case_of(**ON_A_GPU[name]))
    exact = attention(run.case, run.values, run.lengths["q"], run.lengths["kv"])
    is_low = np.isfinite(exact["max"]) & (exact["max"] < -1e38)
    described, engines = plan_attention(cudnn, run.case, None), set()
    graph = described.graph
    for index in range(graph.get_execution_plan_count()):
        if graph.get_plan_name_at_index(index) == "split":
            continue
        engines.add(graph.get_engine_and_knobs_at_index(index)[0])
        graph.build_plan_at_index(index)
        found = run.launch(described, functools.partial(graph.execute_plan_at_index, index=index))
        for result, step in (("o", 2**-8), ("stats", 2**-22)):
            rows = np.broadcast_to(is_low, exact[result].shape)
            np.testing.assert_allclose(found[result][rows], exact[result][rows], rtol=step, atol=1e-6)
    assert len(engines) > 1


@pytest.mark.gpu
def test_a_nan_among_the_scores_stays():
    run = covered(case_of())
    run.values["bias"][...] = LOWEST
    run.values["q"][0, 0, 3, 0] = run.values["k"][1, 1, 170, 0] = run.values["bias"][2, 0, 9, 4] = np.nan
    wanted = np.zeros((3, 4, 150, 64), bool)
    wanted[0, 0, 3] = wanted[1, 1] = wanted[2, :, 9] = True
    np.testing.assert_array_equal(np.isnan(run.forward()["o"]), wanted)


@pytest.mark.parametrize(
    ("options", "mends"),
    [
        ({}, True),
        (ON_A_GPU["no Stats"], True),
        ({"stats": False}, False),
        ({"dropout": "philox"}, False),
        ({"softcap": True}, False),
        ({"page": 16, "skv": 208}, False),
    ],
)
def test_cudnn_raises_the_scores_only_where_no_kernel_follows(options, mends):
    record, steps = generated_steps(plan_attention(cudnn, case_of(**options)).graph)
    assert (len(steps), b"POINTWISE_MAX" in record["plan"]) == (mends, not mends)


@pytest.mark.parametrize("runs", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("options", [{}, {"ragged": "i32", "ragged_stats": True, "right": 0, "bottom_right": True}])
def test_no_kernel_follows_where_the_lengths_are_prefix_sums(options, runs):
    if usable_version(cudnn) < 92400:
        pytest.skip("this cuDNN takes no prefix sums")
    run = covered(case_of(cu_seq=True, **options))
    record, steps = generated_steps(plan_attention(cudnn, run.case).graph)
    assert not steps and b"POINTWISE_MAX" in record["plan"]
    if runs:
        run.check()


@pytest.mark.parametrize("name", SMALL)
def test_the_kernel_writes_the_rows_that_overflowed_and_no_others(name):
    run = covered(case_of(b=2, sq=21, skv=45, **{"hq": 2, "hk": 1} | SMALL[name]))
    exact = attention(run.case, run.values, run.lengths["q"], run.lengths["kv"])
    inside = np.arange(21)[:, None] < run.lengths["q"][:, None, None, None]
    overflows = inside & np.isfinite(exact["max"]) & (exact["max"] < -2.4e38)
    run.values["o"] = np.full_like(exact["o"], 7)
    run.values["stats"] = np.where(inside & (exact["max"] > -2.4e38), 7, -np.inf)

    described = AttentionGraph(cudnn, new_graph(cudnn), run.case)
    described.graph.waive_cures(["padded-tail"])  # Its offsets come from another kernel.
    record, (step,) = generated_steps(plan(cudnn, described.graph))
    arrays = run.packed(described.specs)
    simulated.run_kernel(step, simulated.addresses(step, [arrays[x].ctypes.data for x in record["argument_uids"]], 0))

    assert overflows.sum() > 5
    for result in ("o", "stats"):
        spec = described.specs[result]
        found, wanted = run.unpack(spec, arrays[spec.uid]), np.where(overflows, exact[result], run.values[result])
        counts = np.broadcast_to(inside | (not spec.offsets), found.shape)
        np.testing.assert_allclose(found[counts], wanted[counts], rtol=2**-8 if result == "o" else 2**-23, atol=1e-6)
