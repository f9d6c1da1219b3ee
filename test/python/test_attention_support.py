"""The support query, and the rules behind it."""

import collections
import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cudnn
from support.attention_case import AttentionGraph, Case
from support.attention_features import SLICED
from support.attention_sampler import ask, sample
from support.graphs import run_python
from support.planning import PROFILES, new_graph, plan_attention, usable_version

F16, FP8 = cudnn.data_type.BFLOAT16, cudnn.data_type.FP8_E4M3
BASE = {"batch": 2, "heads": 16, "seq_len_q": 1024, "seq_len_kv": 1024, "head_dim": 128, "causal": True}

# Type, SM, version, training, deterministic, option, and the rule that refuses it. Where none does, TransformerEngine
# uses cuDNN too.
TRUTH_TABLE = [
    (F16, 90, (9, 19, 0), True, True, "", None),
    (F16, 90, (9, 19, 0), True, True, "sink", "deterministic-sink"),
    (F16, 90, (9, 19, 0), False, True, "sink", "deterministic-sink"),
    (F16, 90, (9, 19, 0), True, False, "sink", None),
    (FP8, 90, (9, 18, 1), True, True, "", "deterministic-fp8"),
    (FP8, 90, (9, 19, 0), True, True, "", None),
    (FP8, 89, (9, 19, 0), True, True, "", "deterministic-fp8"),
    (FP8, 90, (9, 18, 1), False, True, "", None),
    (FP8, 90, (9, 18, 1), True, False, "", None),
    (FP8, 100, (9, 18, 1), True, True, "", "deterministic-fp8"),
    (FP8, 100, (9, 19, 0), True, True, "", None),
    (F16, 89, (9, 19, 0), True, True, "", "deterministic-architecture"),
    (F16, 80, (9, 19, 0), False, True, "", None),
    (F16, 80, (9, 19, 0), True, False, "", None),
    (F16, 90, (9, 19, 0), True, True, "bias_grad", "deterministic-dbias"),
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
    (F16, 100, (9, 19, 0), True, True, "dropout", "deterministic-blackwell-bias"),
    (F16, 100, (9, 19, 0), True, True, "bias", "deterministic-blackwell-bias"),
    (F16, 120, (9, 19, 0), True, True, "", "deterministic-sm120"),
    (F16, 120, (9, 19, 0), False, True, "", None),
    (FP8, 100, (9, 17, 0), False, True, "", "deterministic-fp8-blackwell"),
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
    found = rules(sm=80, cudnn_version=91001, head_dim=100, is_training=True, deterministic=True, bias_grad=True)
    assert found == ["head-dim", "deterministic-architecture", "deterministic-dbias", "release-9.10"]


def test_with_no_implementation_each_one_gives_its_reason():
    reasons = cudnn.attention_support(sm=90, cudnn_version=(9, 29), dtype=FP8, cu_seq_len=True).reasons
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


def test_a_fault_that_depends_on_the_values_is_logged():
    code = "import cudnn; from support.attention_case import Case; from support.planning import plan_attention\n"
    code += "plan_attention(cudnn, Case(padding=True), compile_kernels=False)"
    paths = os.pathsep.join([str(Path(cudnn.__file__).parents[1]), str(Path(__file__).parent)])
    log = run_python("-c", code, PYTHONPATH=paths, CUDNN_FRONTEND_LOG_INFO="1", CUDNN_FRONTEND_LOG_FILE="stdout")
    assert "WARNING: sdpa 'layer': on SM90, O is left unwritten" in log


@pytest.mark.per_version
@pytest.mark.parametrize("shared", [False, True])
def test_a_gradient_with_offsets_of_its_own_is_logged_before_9_19(shared):
    code = f"""if True:
        import cudnn
        from support.attention_case import AttentionGraph, Case
        from support.planning import new_graph
        described = AttentionGraph(cudnn, new_graph(cudnn), Case(ragged="i32", training=True), backward=True)
        find = lambda name: described.graph.find_tensor(described.specs[name].uid)
        for name in "kv" * {shared}:
            find("d" + name).set_ragged_offset(find(name + "_offsets"))
        described.graph.validate()
    """
    paths = os.pathsep.join([str(Path(cudnn.__file__).parents[1]), str(Path(__file__).parent)])
    log = run_python("-c", code, PYTHONPATH=paths, CUDNN_FRONTEND_LOG_INFO="1", CUDNN_FRONTEND_LOG_FILE="stdout")
    assert ("[gradient-offsets]" in log) == (not shared and cudnn.backend_version() < 91900)


@pytest.mark.per_version
@pytest.mark.parametrize(("options", "is_misplaced"), SLICED, ids=str)
def test_a_ragged_gradient_that_cudnn_would_misplace_is_refused(options, is_misplaced):
    graph = AttentionGraph(cudnn, new_graph(cudnn), Case(ragged="i32", training=True, **options), backward=True).graph
    is_refused = is_misplaced and cudnn.backend_version() < 91500
    refusal = pytest.raises(cudnn.cudnnGraphNotSupportedError, match="written at the offsets of K or V")
    with refusal if is_refused else contextlib.nullcontext():
        graph.validate()


def test_rules_have_distinct_ids():
    ids = [row[0] for row in cudnn._compiled_module._attention_rules()]
    assert len(set(ids)) == len(ids)


def test_the_support_table_in_the_docs_is_current():
    root = Path(__file__).resolve().parents[2]
    table = subprocess.check_output([sys.executable, root / "tools" / "support_table.py"], text=True)
    assert (root / "docs" / "attention-support.md").read_text() == table, "run tools/support_table.py --write"
