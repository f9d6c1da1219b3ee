"""pygraph.backward. `python -m support.gradients` compares as many generated graphs as you like."""

import json

import numpy as np
import pytest

import cudnn
from support.gradients import compare, compare_generated, ends
from support.planning import new_graph, plan
from support.trained_graphs import FLOAT, GRAPHS, INT32, SCORES, trained


def tags(graph):
    return [node["tag"] for node in json.loads(repr(graph))["nodes"]]


def test_generated_graphs_match_autograd():
    assert sum(compare_generated(seed) is not None for seed in range(60)) > 45


@pytest.mark.parametrize("name", GRAPHS)
def test_a_gradient_matches_autograd_and_is_valid(name):
    graph, given = trained(name)
    mask = np.random.default_rng(0).integers(0, 2, SCORES) if name == "attention_dropout" else None
    derived = compare(graph, *ends(graph), given, mask=mask)
    derived.validate()
    loaded = cudnn.pygraph()
    loaded.deserialize(repr(derived))
    assert tags(loaded) == tags(derived)


@pytest.mark.parametrize("name", ["convolution", "attention_softcap"])
def test_a_gradient_has_a_plan(name):
    graph, _ = trained(name)
    assert plan(cudnn, graph.backward(*ends(graph))).get_plan_name()


@pytest.mark.parametrize(("name", "tag"), [("layernorm", "LAYERNORM"), ("attention_causal", "SDPA")])
def test_statistics_that_are_outputs_are_read_and_not_computed_again(name, tag):
    graph, _ = trained(name)
    outputs, inputs = ends(graph)
    derived = graph.backward(outputs[:1], inputs)
    assert tags(derived) == [f"{tag}_BACKWARD"]
    assert outputs[-1] in derived.saved
    assert all(x.uid == here.uid for x, here in derived.saved.items())
    new = [x.uid for x in (*derived.seeds.values(), *derived.gradients.values())]
    assert len(set(new)) == len(new) and all(graph.find_tensor(uid) is None for uid in new)


def test_only_what_is_asked_for_is_computed():
    graph = new_graph(cudnn)
    x, w, unused = graph.tensor([1, 8, 16]), graph.tensor([1, 16, 8]), graph.tensor([4], data_type=FLOAT)
    y = graph.relu(graph.matmul(x, w)).set_output(True)
    derived = graph.backward([y], [x, unused])
    assert tags(derived).count("MATMUL") == 1 and set(derived.saved) == {w, y}
    ones = {x: np.ones(x.dim, np.float16) for x in (*derived.saved.values(), derived.seeds[y])}
    results = cudnn.reference(derived, ones)
    assert (results[derived.gradients[x]] == 8).all() and not results[derived.gradients[unused]].any()


@pytest.mark.parametrize(("name", "count"), [("attention_window", 2), ("attention_causal", 1)])
def test_attention_has_memory_for_the_results_that_nothing_reads(name, count):
    graph, _ = trained(name)
    derived = plan(cudnn, graph.backward(graph.get_outputs()[:1], [graph.find_tensor("q")]))
    parts = [json.loads(part.json) for part in derived.explain().parts if part.json]
    assert [[x["name"] for x in part["tensors"] if x["is_virtual"]] for part in parts] == [[]] * count


def test_an_empty_batch_gives_a_weight_zeros():
    graph = new_graph(cudnn)
    x, w = graph.tensor([0, 16]), graph.tensor([16, 8])
    derived = graph.backward([graph.matmul(x, w).set_output(True)], [x, w])
    derived.validate()
    assert cudnn.reference(derived, {})[derived.gradients[w]].tolist() == [[0] * 8] * 16


def ragged_attention(profile):
    graph = new_graph(cudnn, profile)
    offsets, lengths = (graph.tensor([n, 1, 1, 1], data_type=INT32) for n in (3, 2))
    q, k, v = (graph.tensor([2, 4, 64, 32], [8192, 32, 128, 1], ragged_offset=offsets) for _ in range(3))
    o, stats = graph.sdpa(q, k, v, generate_stats=True, use_padding_mask=True, seq_len_q=lengths, seq_len_kv=lengths)
    o.set_output(True).set_stride(q.stride).set_ragged_offset(offsets)
    stats.set_output(True)
    return graph, o, q, k, v


def test_ragged_attention_has_ragged_gradients():
    graph, o, q, k, v = ragged_attention("h100")
    derived = graph.backward([o], [q, k, v])
    assert tags(plan(cudnn, derived, compile_kernels=False)) == ["SDPA_BACKWARD"]
    ragged = [x for x in json.loads(repr(derived))["tensors"] if x["name"].endswith("::gradient")]
    assert [(x["stride"], "ragged_offset" in x) for x in ragged] == [(q.stride, True)] * 4
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"K .* is ragged"):
        graph.backward([o], [q])


def test_mistakes_are_named():
    graph = new_graph(cudnn)
    x, count = graph.tensor([2, 8, 4, 4], name="x"), graph.tensor([1], data_type=INT32, name="count")
    epsilon = graph.tensor([1] * 4, data_type=FLOAT, is_pass_by_value=True, name="epsilon")
    pooled = graph.resample(x, cudnn.resample_mode.MAXPOOL, [2, 2], [2, 2], name="pool")[0].set_output(True)
    y = graph.rmsnorm(cudnn.norm_forward_phase.INFERENCE, graph.mul(x, count), epsilon=epsilon, name="norm")[0]
    for outputs, inputs, error, message in [
        ([pooled], [x], cudnn.cudnnGraphNotSupportedError, "resample 'pool'.* no rule for its gradient"),
        ([y], [epsilon], cudnn.cudnnGraphNotSupportedError, "rmsnorm 'norm'.* through EPSILON 'epsilon'"),
        ([y], [count], RuntimeError, r"'count' \[1\] is INT32"),
        ([y], [x, x], RuntimeError, "'x' .* twice"),
        ([x], [x], RuntimeError, "'x' .* but no operation writes it"),
        ([y], [pooled], RuntimeError, "'pool::Y' .* but an operation writes it"),
        ([y], [], RuntimeError, "inputs is empty"),
        ([y], [new_graph(cudnn).tensor([1], name="other")], RuntimeError, "'other' .* not part of this graph"),
        ([y], ["x"], TypeError, "not of str"),
    ]:
        with pytest.raises(error, match=message):
            graph.backward(outputs, inputs)
    assert list(graph.backward([y], [x]).gradients) == [x]


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in GRAPHS if name != "attention_dropout"])
def test_a_derived_graph_is_right_on_the_gpu(name):
    graph, given = trained(name, None)
    result = cudnn.verify(graph.backward(*ends(graph)), given)
    assert result, str(result)


@pytest.mark.gpu
def test_ragged_gradients_are_right_on_the_gpu():
    graph, o, *inputs = ragged_attention(None)
    result = cudnn.verify(graph.backward([o], inputs))
    assert result, str(result)


@pytest.mark.parametrize("seed", [500236, 600376])
def test_a_gradient_whose_sum_cancels_matches_too(seed):
    assert compare_generated(seed) is not None
