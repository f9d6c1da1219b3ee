"""A few of the seeded random graphs. `python -m support.generated` runs as many as you like."""

import numpy as np
import pytest

import cudnn
from cudnn._verify.in_place import read_pairs
from support.generated import KINDS, aliases, campaign, generate
from support.planning import plan
from support.sampled import Sampled

pytestmark = pytest.mark.per_version


@pytest.mark.parametrize("kind", [x for x in KINDS if x != "chain"])
def test_a_generated_graph_builds_unless_a_row_of_attention_refuses_it(kind):
    for seed in range(3):
        graph = generate(seed, "h100", kind)[1]
        try:
            graph.validate()
        except cudnn.cudnnGraphNotSupportedError as error:
            assert str(error).startswith(("sdpa", "moe")), seed
        else:
            assert plan(cudnn, graph).get_plan_name(), seed


def test_a_seed_always_gives_the_same_graph():
    texts = [repr(generate(seed, "h100")[1]) for seed in (5, 6, 5)]
    assert texts[0] == texts[2] != texts[1]


def test_a_chain_is_valid_and_can_be_checked():
    shared = 0
    for seed in range(60):
        kind, graph, given = generate(seed, "h100", "chain")
        sampled = Sampled(graph, given, seed)
        assert 1 <= len(sampled.structure.nodes) <= 12, seed
        for y in graph.get_outputs():
            expectation = sampled.expectation(y)
            assert np.isfinite(expectation.expected).all() and not expectation.is_blind(sampled.layout(y).present), seed
        shared += len(read_pairs(sampled.structure, aliases(seed, kind, graph)))
    assert shared >= 5


@pytest.mark.gpu
@pytest.mark.parametrize("first", range(0, 240, 20))
def test_a_generated_graph_is_right_or_refused(first):
    records = {seed: campaign.run_seed(seed) for seed in range(first, first + 20)}
    assert {seed: x["text"] for seed, x in records.items() if x["verdict"] == "wrong"} == {}
    assert any(x["verdict"] == "right" for x in records.values())
