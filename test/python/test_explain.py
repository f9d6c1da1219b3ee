"""explain, and the short reason in the ordinary error."""

import json
import re

import pytest

import cudnn
from support.graphs import matmul_bias_gelu
from support.planning import new_graph, plan, whole
from support.unplannable import GRAPHS, attention

# A GPU would let cuBLASLt take the first, and refuse the kernels of the others.
ON_SM80 = ("wide backward on SM80", "bottom right with dropout", "window over few keys", "score_mod with ALiBi")
ON_SM80 += ("two faults",)
WITH_NO_GPU = ("HALF arithmetic", *ON_SM80)


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.hides_gpu] * (x in WITH_NO_GPU)) for x in GRAPHS])
def test_the_cause_is_named_and_each_suggestion_builds(name):
    describe, step, reason, cure, has_plan = GRAPHS[name]
    graph = describe()
    text = repr(describe())
    found = graph.explain(3)
    if has_plan:
        assert found and found.plan == plan(cudnn, graph).get_plan_name()
        return
    assert not found and found.step == step
    assert re.search(reason, "\n".join(found.reasons)), found
    assert len(set(found.reasons)) == len(found.reasons)
    assert any(re.search(cure, suggestion.change) for suggestion in found.suggestions), found
    assert repr(graph) == text and graph.get_execution_plan_count() == 0

    for suggestion in found.suggestions:
        plans = []
        for part in filter(None, (suggestion.json, suggestion.second_json)):
            changed = new_graph(cudnn, "sm80" if "SM80" in name or name in ON_SM80 else "h100")
            changed = changed if "behavior notes" in suggestion.change else whole(changed)
            changed.deserialize(part)
            plans.append(plan(cudnn, changed).get_plan_name())
        assert " and ".join(plans) == suggestion.plan and suggestion.change in str(found)

    with pytest.raises((cudnn.cudnnGraphNotSupportedError, RuntimeError)) as caught:
        plan(cudnn, graph)
    assert len(str(caught.value)) < 1500 and "Warning:" not in str(caught.value)
    assert re.search(reason, str(caught.value)) or "more" in str(caught.value).splitlines()[-1]


def test_there_are_thirty_different_causes():
    assert len({(reason, cure) for _, _, reason, cure, _ in GRAPHS.values()}) >= 30


def test_a_suggestion_is_the_graph_that_its_words_describe():
    (suggestion,) = GRAPHS["odd head dim with its cure waived"][0]().explain(1).suggestions
    by_hand = new_graph(cudnn)
    by_hand.waive_cures(["head-dim"])
    attention(by_hand, d=40)[0].set_output(True)
    changed = new_graph(cudnn)
    changed.deserialize(suggestion.json)
    assert changed.key() == by_hand.key()
    assert [tensor["name"] for tensor in json.loads(suggestion.json)["tensors"]] == ["q", "k", "v", "layer::O"]


def test_a_graph_with_a_plan_says_so_in_every_state(graph):
    matmul_bias_gelu(graph)
    early = graph.explain()
    assert early and early.supported and (early.step, early.reasons, early.suggestions) == ("", [], [])
    loaded = new_graph(cudnn)
    loaded.deserialize(plan(cudnn, graph).serialize())
    assert early.plan == graph.get_plan_name() == graph.explain().plan == loaded.explain().plan
    assert early.plan in str(early)


def test_empty_and_faulty_graphs_are_explained_too(graph):
    assert "no operations" in graph.explain().reasons[0]
    result = graph.gelu(graph.matmul(graph.tensor([1, 64, 64]), graph.tensor([1, 64, 64]))).set_name('the "result"')
    found = graph.explain()
    assert "no tensor is an output" in found.reasons[0]
    assert found.suggestions[0].change == "make 'the \"result\"' an output" and result.get_is_virtual()
    empty = new_graph(cudnn)
    empty.relu(empty.tensor([0, 8, 8])).set_output(True)
    assert empty.explain() and "no elements" in str(empty.explain())


def test_the_number_of_suggestions_is_bounded():
    graph = GRAPHS["HALF Stats"][0]()
    assert [len(graph.explain(most).suggestions) for most in (0, 1, 9)] == [0, 1, 2]


def test_a_mode_that_offers_nothing_is_the_cause(graph):
    matmul_bias_gelu(graph)
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.OPENSOURCE])
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="OPENSOURCE"):
        graph.check_support()
    assert graph.explain(1).suggestions[0].change == "ask for heuristic mode A too"


def test_the_search_ends_for_a_large_graph(graph):
    x = graph.tensor([1, 8, 8])
    for _ in range(400):
        x = graph.relu(x)
    graph.reshape(graph.reshape(x).set_dim([1, 64, 1])).set_dim([1, 1, 63]).set_output(True)
    found = graph.explain()
    assert not found and "reshape" in found.reasons[0]


@pytest.mark.gpu
def test_it_explains_for_the_gpu_of_this_machine(gpu_graph):
    attention(gpu_graph, kv_heads=3)[0].set_output(True)
    assert "head count" in gpu_graph.explain().suggestions[0].change


def test_trials_that_fail_stay_out_of_the_plan_cache(empty_cache):
    assert GRAPHS["activation after attention"][0]().explain().suggestions
    counts = cudnn.plan_cache.statistics()
    # The graph's own forms; candidates and a plan for each build.
    assert counts.memory_entries <= 3 + 2 * counts.misses
