"""The support query, and the rules behind it."""

import collections
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cudnn
from support.attention_case import AttentionGraph, Case
from support.attention_features import SLICED
from support.attention_sampler import ask, sample
from support.planning import PROFILES, new_graph, plan, plan_attention, usable_version

F16, FP8 = cudnn.data_type.BFLOAT16, cudnn.data_type.FP8_E4M3
BASE = {"batch": 2, "heads": 16, "seq_len_q": 1024, "seq_len_kv": 1024, "head_dim": 128, "causal": True}

# Type, SM, version, training, deterministic, option, and the rule that refuses it.
TRUTH_TABLE = [
    (F16, 90, (9, 19, 0), True, True, "", None),
    (F16, 90, (9, 19, 0), True, True, "sink", None),
    (F16, 90, (9, 19, 0), False, True, "sink", None),
    (F16, 90, (9, 19, 0), True, False, "sink", None),
    (FP8, 90, (9, 18, 1), True, True, "", "deterministic-fp8"),
    (FP8, 90, (9, 19, 0), True, True, "", None),
    (FP8, 89, (9, 19, 0), True, True, "", "deterministic-fp8"),
    (FP8, 90, (9, 18, 1), False, True, "", None),
    (FP8, 90, (9, 18, 1), True, False, "", None),
    (FP8, 100, (9, 18, 1), True, True, "", "deterministic-fp8"),
    (FP8, 100, (9, 19, 0), True, True, "", None),
    (F16, 89, (9, 19, 0), True, True, "", None),
    (F16, 80, (9, 19, 0), False, True, "", None),
    (F16, 80, (9, 19, 0), True, False, "", None),
    (F16, 90, (9, 19, 0), True, True, "bias_grad", None),
    (F16, 100, (9, 19, 0), True, True, "bias_grad", "deterministic-blackwell-options"),
    (F16, 90, (9, 19, 0), True, True, "bias", None),
    (F16, 90, (9, 19, 0), False, True, "bias_grad", None),
    (F16, 90, (8, 9, 4), True, True, "", "deterministic-version"),
    (F16, 90, (8, 9, 5), True, True, "", None),
    (F16, 100, (9, 6, 0), True, True, "", "blackwell"),
    (F16, 100, (9, 7, 0), True, True, "", "deterministic-blackwell"),
    (F16, 100, (9, 18, 0), True, True, "", "deterministic-blackwell"),
    (F16, 100, (9, 18, 1), True, True, "", None),
    (F16, 120, (9, 17, 0), True, True, "", "deterministic-blackwell"),
    (F16, 100, (9, 18, 0), False, True, "", None),
    (F16, 100, (9, 18, 0), True, False, "", None),
    (F16, 90, (9, 18, 0), True, True, "dropout", None),
    (F16, 100, (9, 19, 0), True, True, "dropout", "deterministic-blackwell-options"),
    (F16, 100, (9, 19, 0), True, True, "bias", None),
    (F16, 120, (9, 19, 0), True, True, "", None),
    (F16, 120, (9, 19, 0), False, True, "", None),
    (FP8, 100, (9, 17, 0), False, True, "", None),
    (F16, 90, (9, 10, 1), False, False, "", "release-9.10"),
]


def rules(**query):
    return [reason.split(":")[0] for reason in cudnn.attention_support(**query).reasons]


@pytest.mark.parametrize(("dtype", "sm", "version", "training", "deterministic", "option", "rule"), TRUTH_TABLE)
def test_truth_table(dtype, sm, version, training, deterministic, option, rule):
    query = {
        "dtype": dtype,
        "sm": sm,
        "cudnn_version": version,
        "is_training": training,
        "deterministic": deterministic,
    }
    query |= {option: True} if option else {}
    for sizes in (BASE, {"head_dim": 128}):
        assert bool(cudnn.attention_support(**query, **sizes)) == (rule is None)
        assert rule is None or rule in rules(**query, **sizes)


def test_every_rule_that_refuses_is_listed_once():
    found = rules(sm=80, cudnn_version=91001, head_dim=200, is_training=True, deterministic=True, sink=True)
    assert found == ["head-dim-backward", "sink", "release-9.10"]


def test_with_no_implementation_each_one_gives_its_reason():
    reasons = cudnn.attention_support(sm=90, cudnn_version=(9, 23), dtype=FP8, cu_seq_len=True).reasons
    assert [reason.split(": ")[1] for reason in reasons] == ["UNIFIED", "COMPOSITE"]


@pytest.mark.parametrize(
    ("query", "rule"),
    [
        ({"dtype": cudnn.data_type.FLOAT}, "type"),
        ({"mxfp8": True}, "type"),
        ({"output_dtype": cudnn.data_type.HALF}, "output-type"),
        ({"head_dim": -64}, "size"),
        ({"heads": 10, "kv_heads": 4}, "heads"),
        ({"sm": (7, 5)}, "architecture"),
    ],
)
def test_a_senseless_query_is_refused(query, rule):
    assert rule in rules(**{"sm": 90} | query)


@pytest.mark.parametrize("version", [9, "9.19.0", (9,), (9, 190, 0)])
def test_a_malformed_version_is_an_error(version):
    with pytest.raises(ValueError, match="cudnn_version"):
        cudnn.attention_support(sm=90, cudnn_version=version)


@pytest.mark.per_version
def test_the_version_defaults_to_the_loaded_one():
    assert bool(cudnn.attention_support(sm=90, cu_seq_len=True)) == (usable_version(cudnn) >= 92400)


@pytest.mark.per_version
@pytest.mark.parametrize("profile", PROFILES)
def test_cudnn_has_an_engine_for_all_that_the_query_accepts(profile):
    """Run it with -s for the counts."""
    outcomes, misses = collections.Counter(), []
    for case in (
        sample(seed, mx=True) for seed in range(5000 if os.environ.get("CUDNN_FRONTEND_TEST_THOROUGH") else 500)
    ):
        accepted, builds = bool(ask(cudnn, case, sm=PROFILES[profile])), True
        try:
            for backward in (False, True)[: 1 + case.training]:
                plan_attention(cudnn, case, profile, backward, compile_kernels=False)
        except cudnn.cudnnGraphNotSupportedError:
            builds = False
        outcomes["accepted" if accepted else "refused", "builds" if builds else "does not build"] += 1
        if accepted and not builds:
            misses.append(str(case))
    print(profile, cudnn.backend_version(), dict(outcomes))
    assert misses == []
    assert outcomes["refused", "does not build"] > 0
    assert outcomes["accepted", "builds"] > 100 or not cudnn.attention_support(sm=PROFILES[profile])


@pytest.mark.per_version
@pytest.mark.parametrize("shared", [False, True])
def test_a_gradient_with_offsets_of_its_own_is_cured_before_9_19(graph, shared):
    specs = AttentionGraph(cudnn, graph, Case(ragged="i32", training=True), backward=True).specs
    for name in "kv" * shared:
        offsets = graph.find_tensor(specs[f"{name}_offsets"].uid)
        graph.find_tensor(specs[f"d{name}"].uid).set_ragged_offset(offsets)
    cures = plan(cudnn, graph, compile_kernels=False).get_cures()
    assert ("gradient-offsets" in cures) == (not shared and cudnn.backend_version() < 91900)


@pytest.mark.per_version
@pytest.mark.parametrize(("options", "is_misplaced"), SLICED, ids=str)
def test_a_ragged_gradient_that_cudnn_would_misplace_is_cured(options, is_misplaced):
    graph = AttentionGraph(cudnn, new_graph(cudnn), Case(ragged="i32", training=True, **options), backward=True).graph
    cures = plan(cudnn, graph, compile_kernels=False).get_cures()
    assert ("gapped-gradients" in cures) == (is_misplaced and cudnn.backend_version() < 91900)


# What no run here can show: the profile, a case, its pass, the row, and the releases that get its cure.
ELSEWHERE = [
    ("sm100", Case(sq=1), False, "decode-blackwell", range(91900, 92501)),
    ("sm100", Case(d=100), False, "head-dim", range(10**6)),
    ("sm100", Case(bias="b11s", dbias=True), True, "broadcast-dbias", range(10**6)),
    ("sm120", Case(bias="bhs1"), True, "bias-column", range(10**6)),
    (
        "sm120",
        Case(sq=1, hk=2, ragged="i32", stats=True, ragged_stats=True),
        False,
        "decode-ragged-stats",
        range(92700),
    ),
    ("sm80", Case(skv=100), True, "partial-tile", range(91501)),
    ("sm80", Case(ragged_stats=True), True, "strided-stats", range(92600)),
    ("sm80", Case(b=70000, hq=1, hk=1, sq=2, skv=2), False, "grid", range(10**6)),
]
if cudnn.backend_version() >= 91900:  # cuDNN 9.14 has no engine for these.
    ELSEWHERE += [
        ("sm100", Case(dtype="e4m3", d=128), True, "fixed-engine", range(10**6)),
        ("sm80", Case(ragged="i32", totals=True), True, "token-totals", range(10**6)),
    ]


@pytest.mark.per_version
@pytest.mark.parametrize(("profile", "case", "backward", "row", "versions"), ELSEWHERE, ids=[x[3] for x in ELSEWHERE])
def test_another_gpu_has_an_engine_for_the_cured_graph(profile, case, backward, row, versions):
    graph = plan_attention(cudnn, case, profile, backward, compile_kernels=False).graph
    assert graph.get_plan_name_at_index(0).startswith("eng")
    assert (row in graph.get_cures()) == (cudnn.backend_version() in versions)


def test_rules_have_distinct_ids():
    ids = [row[0] for of_attention in (True, False) for row in cudnn._compiled_module._faults(of_attention)]
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize("page", ["attention-support.md", "faults.md"])
def test_the_tables_in_the_docs_are_current(page):
    root = Path(__file__).resolve().parents[2]
    table = subprocess.check_output([sys.executable, root / "tools" / "support_table.py", page], text=True)
    assert (root / "docs" / page).read_text() == table, "run tools/support_table.py --write"
