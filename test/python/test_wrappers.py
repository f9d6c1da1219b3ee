"""The wrappers for functions that make graphs."""

import json
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import cudnn
from support.graphs import matmul_bias_gelu
from support.planning import new_graph


def test_the_context_manager_gives_a_graph_with_default_types():
    with cudnn.graph(None, "block") as (graph, tensors):
        context = json.loads(repr(graph))["context"]
    assert (context["name"], context["io_data_type"], context["compute_data_type"], tensors) == (
        "block",
        "HALF",
        "FLOAT",
        [],
    )


def test_jit_over_a_cache_builds_once_for_all_threads():
    @cudnn.jit(heur_modes=[cudnn.heur_mode.A])
    @cudnn.graph_cache(key_fn=lambda rows: rows)
    def make(rows):
        graph = new_graph(cudnn)
        t = matmul_bias_gelu(graph, m=rows)
        return graph, [t.a, t.b.set_uid(40)]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(make, [64] * 8))
    graph, uids = results[0]
    assert all(other is graph for other, _ in results) and uids == [1, 40] and make.__name__ == "make"
    assert graph.get_plan_name().startswith("eng")
    with pytest.raises(TypeError, match="parentheses"):
        cudnn.jit(make)


def test_the_cache_drops_the_entry_that_was_unused_for_longest():
    calls = []
    cached = cudnn.graph_cache(key_fn=abs, maxsize=2)(calls.append)
    for value in (1, -1, 2, 1, 3, 1, 2):
        cached(value)
    assert calls == [1, 2, 3, 2]


def test_the_cache_keeps_neither_arguments_nor_failures():
    @cudnn.graph_cache(key_fn=lambda numbers: "same")
    def inverse(numbers):
        return 1 / min(numbers)

    with pytest.raises(ZeroDivisionError):
        inverse({0})
    numbers = {4}
    assert inverse(numbers) == 0.25 == inverse({2})
    held = weakref.ref(numbers)
    del numbers
    assert held() is None
