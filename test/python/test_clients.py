"""The graphs of other projects get plans, and are right. Those projects have nothing to fall back on."""

import pytest

import cudnn
from support.clients import GRAPHS
from support.planning import new_graph, profile_options, usable_version

NAMES = [name for name, replay in GRAPHS.items() if usable_version(cudnn) >= replay.since]


def planned(name, profile):
    """They all ask mode A alone."""
    replay = GRAPHS[name]
    if replay.io == "NOT_SET":
        options = profile_options(cudnn, profile) if profile else {}
        graph = cudnn.pygraph(intermediate_data_type=cudnn.data_type.FLOAT, **options)
    else:
        graph = new_graph(cudnn, profile, replay.io)
    given = replay.describe(graph)
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A])
    return graph, given


@pytest.mark.per_version
@pytest.mark.parametrize("name", NAMES)
def test_the_first_candidate_is_not_split(name):
    graph, _ = planned(name, GRAPHS[name].profile)
    assert cudnn.behavior_note.SPLIT not in graph.get_behavior_notes_for_plan_at_index(0)


@pytest.mark.parametrize("name", ["xla_attention: segments", "xla_fusions: a product of a slice, with a bias"])
def test_a_loaded_plan_tells_xla_what_the_built_one_did(name):
    """XLA sizes the workspace when it compiles, runs only loaded plans, and puts them into its CUDA graphs."""
    built, loaded = planned(name, "h100")[0].build_plan_at_index(0), new_graph(cudnn)
    loaded.deserialize(bytes(built.serialize()))
    assert loaded.get_workspace_size() == built.get_workspace_size()
    assert cudnn.behavior_note.SUPPORTS_CUDA_GRAPH_NATIVE_API in loaded.get_behavior_notes()


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in NAMES if GRAPHS[name].profile == "h100"])
def test_the_values_are_right(name):
    result = cudnn.verify(*planned(name, None))
    assert result, result
