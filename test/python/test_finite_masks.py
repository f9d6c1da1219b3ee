"""Rows whose scores are all huge, as under a finite mask on all of their keys. `verify` has no tight bound there."""

import ml_dtypes
import numpy as np
import pytest

import cudnn
from support import simulated
from support.attention_case import AttentionGraph, Case
from support.attention_reference import attention
from support.attention_run import AttentionRun
from support.planning import new_graph, plan, plan_attention
from support.simulated import blob

pytestmark = pytest.mark.per_version
LOWEST = float(ml_dtypes.finfo(ml_dtypes.bfloat16).min)
# On an H100, the Stats of the third are a whole step of FLOAT away from the scores.
DEPTHS = np.array([LOWEST, -2.5e38, -1.234e10, -1e30, -1e12, -1e9, -2e8, -2e7, -1e6, 3e7, 0, 0, -np.inf])
TRAINED = {
    "plain": {},
    "causal": {"right": 0, "hk": 2, "layout": "bshd"},
    "window": {"left": 20, "right": 3, "bottom_right": True, "padding": True},
    "ragged": {"ragged": "i32", "right": 0},
    "ragged Stats": {"ragged": "i64", "ragged_stats": True, "totals": True},
    "dBias": {"dbias": True, "d": 128},
    "one column": {"bias": "b1s1"},
    "one row": {"bias": "b11s", "b": 13, "scale": "host"},
    "one query": {"sq": 1, "b": 13},
    "soft cap": {"softcap": True, "d": 20, "do_layout": "gaps"},
    "dropout": {"dropout": "philox", "seed": 1, "scale": "device"},
    "dropout behind masks": {"dropout": "philox", "seed": 1, "d": 128, "left": 40, "right": 0, "padding": True},
    "dBias with a scale on the device": {"dbias": True, "scale": "device"},
    "fp8": {"dtype": "e4m3", "d": 128},
}
INFERRED = {
    "no Stats": {},
    "Max": {"max_sum": True, "padding": True},
    "Max and Stats": {"max_sum": True, "stats": True},
    "paged": {"page": 16, "skv": 208},
    "paged, behind masks": {"page": 16, "skv": 208, "d": 128, "right": 0, "bottom_right": True},
    "decoding, behind masks": {"sq": 1, "b": 13, "d": 128, "padding": True, "stats": True},
    "decoding": {"sq": 1, "b": 13, "skv": 1024, "hk": 1, "stats": True},
}


def case_of(**options):
    return Case(**{"b": 3, "sq": 150, "skv": 200, "bias": "b1ss"} | options)


def masked(case):
    """A masked row's query is 0, so its weights are equal however its scores are rounded."""
    rows = case.sq if case.bias[2] == "s" else 1
    depths = np.resize(DEPTHS, (case.b, 1, rows, 1))
    q = np.random.default_rng(1).standard_normal((case.b, case.hq, case.sq, case.d)) * (depths == 0)
    return AttentionRun(case, q=q, bias=depths + np.zeros(case.skv if case.bias[3] == "s" else 1))


@pytest.mark.gpu
@pytest.mark.parametrize("name", TRAINED | INFERRED)
def test_the_results_are_right(name):
    masked(case_of(training=name in TRAINED, **(TRAINED | INFERRED)[name])).check()


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"ragged": "i32", "ragged_stats": True}, {"sq": 1, "b": 13}])
@pytest.mark.parametrize("name", ["stats", "max"])
def test_each_statistic_is_right_to_the_precision_of_float(name, options):
    run = masked(case_of(stats=name == "stats", max_sum=name == "max", **options))
    found, wanted = run.forward()[name], attention(run.case, run.values, run.lengths["q"], run.lengths["kv"])[name]
    counts = np.isfinite(wanted)
    np.testing.assert_allclose(found[counts], wanted[counts], rtol=2**-19, atol=1e-4)


def launched(run, backward, waived=()):
    described = AttentionGraph(cudnn, new_graph(cudnn, None), run.case, backward)
    described.graph.waive_cures(waived)
    plan(cudnn, described.graph)
    return run.launch(described)


def excess_weight(run, waived=()):
    """If each row's weights add up to 1, then dV and dO have the same sum."""
    run.values["do"] = np.ones_like(run.values["do"]) * np.isfinite(run.values["bias"][..., :1])
    run.forward()
    return np.abs(launched(run, True, waived)["dv"].sum(2) / run.values["do"].sum(2) - 1).max()


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"alibi": True, "right": 0}, {"softcap": True}, {"sign": -1}])
def test_the_weights_add_up_to_one_where_rounding_leaves_some_of_the_scores(options):
    case = case_of(training=True, **options)
    assert excess_weight(AttentionRun(case, bias=masked(case).values["bias"])) < 2**-8


@pytest.mark.gpu
def test_they_are_wrong_with_the_cures_waived():
    run = masked(case_of(training=True))
    assert not excess_weight(run, ["deep-rows"]) < 10
    assert not launched(run, False, ["lowest-scores"])["o"][0, :, 0].any()


@pytest.mark.parametrize("name", TRAINED)
def test_the_cures_have_plans(name):
    case = case_of(training=True, **TRAINED[name])
    for backward, row in enumerate(("lowest-scores", "deep-rows")):
        graph = plan_attention(cudnn, case, backward=backward, compile_kernels=False).graph
        assert row in graph.get_cures() and graph.get_plan_name_at_index(0) != "split"


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("options", [{"dtype": "half"}, {"sink": True}, {"bias": "", "softcap": True}])
def test_scores_that_cannot_be_huge_get_no_cure(options, backward):
    graph = plan_attention(cudnn, case_of(training=True, **options), backward=backward, compile_kernels=False).graph
    assert not {"lowest-scores", "deep-rows"} & set(graph.get_cures())


@pytest.mark.parametrize(
    ("hidden", "rows"), [(-np.inf, ""), (-1e4, ""), (-1e9, "deep-rows"), (LOWEST, "deep-rows lowest-scores")]
)
def test_a_constant_of_score_mod_gets_the_cures_that_its_size_needs(hidden, rows):
    def score_mod(g, x):
        return g.binary_select(x, g.tensor_scalar(hidden), g.cmp_gt(x, g.tensor_scalar(0.0)))

    found = set()
    for backward in (False, True):
        graph = new_graph(cudnn)
        inputs = [graph.tensor([2, 2, 128, 64]) for _ in range(5 if backward else 3)]
        if backward:
            stats = graph.tensor([2, 2, 128, 1], data_type=cudnn.data_type.FLOAT)
            results = graph.sdpa_backward(*inputs, stats, score_mod=score_mod)
        else:
            results = graph.sdpa(*inputs, generate_stats=False, score_mod=score_mod)[:1]
        for result in results:
            result.set_output(True)
        found |= set(plan(cudnn, graph, compile_kernels=False).get_cures())
    assert found & {"lowest-scores", "deep-rows"} == set(rows.split())


def test_the_cure_of_stats_follows_an_override_of_the_batch():
    if cudnn.backend_version() < 92100:
        pytest.skip("this cuDNN overrides no shape of attention")
    graph = AttentionGraph(cudnn, new_graph(cudnn, is_override_shape_enabled=True), case_of(b=1, stats=True)).graph
    (step,) = (x for x in blob.steps(blob.fields(plan(cudnn, graph).serialize())) if x.kernel == "convert")
    batch_dim, batch_stride = 0, 8
    assert {batch_dim, batch_stride} <= {part for _, _, part in step.follows}


def on_the_cpu(run, stats):
    """What the kernel makes of its copies of Stats and dO."""
    described = AttentionGraph(cudnn, new_graph(cudnn), run.case, True)
    described.graph.waive_cures(["padded-tail-backward"])  # Its offsets come from another kernel.
    record = blob.fields(plan(cudnn, described.graph).serialize())
    (step,) = blob.generated(record)
    arrays = run.packed(described.specs)
    copies = stats.astype(np.float32), run.values["do"].astype(ml_dtypes.bfloat16)
    arguments = [arrays[uid].ctypes.data if uid in arrays else 0 for uid in record["argument_uids"]]
    pointers = simulated.addresses(step, arguments, 0)
    simulated.run_kernel(step, [x.ctypes.data for x in copies] + pointers[2:])
    return [x.astype(np.float64) for x in copies]


@pytest.mark.parametrize("name", ["causal", "window", "soft cap"])
def test_the_kernel_divides_do_by_the_sum_of_the_weights(name):
    run = masked(case_of(**{"training": True, "sq": 26, "skv": 40} | TRAINED[name] | {"d": 16, "do_layout": ""}))
    if run.case.padding:
        run.lengths = {"q": np.array([26, 19, 0]), "kv": np.array([13, 40, 7])}
    run.values["do"][:, 1] = 0
    exact = attention(run.case, run.values, run.lengths["q"], run.lengths["kv"])
    is_deep = np.isfinite(exact["max"]) & (np.abs(exact["max"]) > 1e5)
    given = exact["stats"].astype(np.float32)
    given[is_deep] = np.nextafter(given[is_deep], np.float32(np.inf))
    given[:, 2] *= np.where(given[:, 2] < 0, 0.999, 1.001)
    stats, do = on_the_cpu(run, given)

    is_kept = ~is_deep | (np.arange(4) == 2)[:, None, None]  # The Stats of that head cover other keys too.
    assert is_deep[:, 0].sum() > 10 and (np.where(is_kept, (stats == given) & (do == run.values["do"]), True)).all()
    with np.errstate(invalid="ignore", over="ignore"):
        total = exact["sum_exp"] * np.exp(exact["max"] - stats)
    assert np.isfinite(total[is_deep]).all()
    np.testing.assert_allclose(np.where(is_kept, 0, do * total), np.where(is_kept, 0, run.values["do"]), rtol=2**-8)
