"""Each fault that an H100 can show is cured by default, and shows when its cure is waived."""

import numpy as np
import pytest

import cudnn
from cudnn._compiled_module import _faults
from support.attention_case import AttentionGraph, Case
from support.attention_run import AttentionRun
from support.faulty import FATAL, FAULTY, REFUSED, WRONG
from support.planning import new_graph, plan

pytestmark = pytest.mark.per_version
NAMES = [name for name, fault in FAULTY.items() if cudnn.backend_version() in fault.versions]


def described(name, profile, waived=()):
    graph = new_graph(cudnn, profile, FAULTY[name].io)
    given = FAULTY[name].describe(graph)
    graph.waive_cures(waived)
    return graph, given


def one_of_each_engine(graph):
    names = [graph.get_plan_name_at_index(i) for i in range(graph.get_execution_plan_count())]
    built = {}
    for index, name in enumerate(names):
        try:
            if name.partition("_")[0] not in built:
                built[graph.build_plan_at_index(index).get_plan_name().partition("_")[0]] = index
        except cudnn.cudnnGraphNotSupportedError:
            continue
    return list(built.values())


def test_each_cured_row_has_a_graph_unless_an_h100_with_these_releases_cannot_show_it():
    elsewhere = "fixed-engine stale-accumulator padded-stats do-strides decode-causal decode-blackwell single-row-9.26"
    rows = {
        row
        for row, cure, *_ in (*_faults(True), *_faults(False))
        # What is wrong with a pointer, or with a value on the host, is no property of a graph.
        if not cure.startswith(("REFUSE", "NO_IMPLEMENTATION", "NOT_")) and not row.endswith("-alignment")
    }
    assert rows - {fault.row for fault in FAULTY.values()} == set(elsewhere.split())


@pytest.mark.parametrize("name", NAMES)
def test_the_cure_is_planned_unless_it_is_waived(name):
    row = FAULTY[name].row
    assert row in plan(cudnn, described(name, "h100")[0], compile_kernels=False).get_cures()
    if FAULTY[name].waived == FATAL:
        return
    graph, _ = described(name, "h100", [row, *FAULTY[name].hidden_by])
    try:
        plan(cudnn, graph, compile_kernels=False)
    except cudnn.cudnnGraphNotSupportedError:
        assert FAULTY[name].waived != WRONG
    else:
        assert row not in graph.get_cures() and FAULTY[name].waived != REFUSED


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_the_result_is_right_by_default(name):
    graph, given = described(name, None)
    result = cudnn.verify(graph, given, plans=one_of_each_engine(plan(cudnn, graph))[:4])
    assert result, result


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", [x for x in NAMES if FAULTY[x].waived == WRONG and cudnn.backend_version() >= FAULTY[x].shown_from]
)
def test_the_result_is_wrong_with_the_cure_waived(name):
    graph, given = described(name, None, [FAULTY[name].row, *FAULTY[name].hidden_by])
    assert not cudnn.verify(graph, given, plans=one_of_each_engine(plan(cudnn, graph)))


def test_a_half_dbias_with_a_scale_on_the_device_is_refused_by_name(graph):
    AttentionGraph(cudnn, graph, Case(dtype="half", scale="device", bias="1hss", dbias=True), True)
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"passed by value \[half-device-scale\]"):
        graph.validate()


def padding_of_results(waived, **options):
    case, graph = (
        Case(**{"b": 3, "sq": 300, "skv": 300, "padding": True, "stats": True} | options),
        new_graph(cudnn, None),
    )
    attention, run = AttentionGraph(cudnn, graph, case, False), AttentionRun(case)
    run.lengths = {"q": np.minimum([300, 70, 0], case.sq), "kv": np.array([200, 0, 130])}
    graph.waive_cures(waived)
    plan(cudnn, graph)
    found = run.launch(attention)
    return [np.moveaxis(found[x], 2, 1)[np.arange(case.sq) >= run.lengths["q"][:, None]] for x in ("o", "stats")]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("row", "options"),
    [("fp8-padded-result", {"dtype": "e4m3", "d": 192, "dv": 128}), ("decode-padded-result", {"sq": 1}), ("", {})],
)
def test_the_padding_of_the_results_is_written(row, options):
    """`verify` does not look there, but programs do."""
    o, stats = padding_of_results([], **options)
    assert not o.any() and np.isneginf(stats).all()
    assert not row or padding_of_results([row, "padded-tail"], **options)[0].any()


def test_a_waiver_enters_the_key_and_the_json_and_is_absent_by_default():
    plain, waived = (described("padded-tail", "h100", ids)[0] for ids in ([], ["padded-tail", "empty-keys"]))
    assert "waived_cures" not in repr(plain) and plain.key() != waived.key()
    assert described("padded-tail", "h100", ["empty-keys", "padded-tail", "empty-keys"])[0].key() == waived.key()
    copy = new_graph(cudnn)
    copy.deserialize(repr(waived))
    assert copy.key() == waived.key() and plan(cudnn, copy, compile_kernels=False).get_cures() == []


@pytest.mark.parametrize("name", ["padded-tale", "unified", "padded-tail empty-keys", ""])
def test_a_name_that_is_no_cure_is_refused_and_changes_nothing(name):
    graph, _ = described("padded-tail", "h100", ["empty-keys"])
    with pytest.raises(RuntimeError, match=f"no cure '{name}'"):
        graph.waive_cures(["padded-tail", name])
    assert plan(cudnn, graph, compile_kernels=False).get_cures() == ["padded-tail"]


def test_an_unknown_waiver_in_json_is_refused(graph):
    graph.deserialize(repr(described("padded-tail", "h100", ["empty-keys"])[0]).replace("empty-keys", "full-keys"))
    with pytest.raises(RuntimeError, match="no cure 'full-keys'"):
        graph.validate()
