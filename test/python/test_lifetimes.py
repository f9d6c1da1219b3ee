"""What dies before its graph, and threads that each have their own."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cudnn
from support import gpu
from support.attention_case import Case
from support.attention_run import AttentionRun
from support.graphs import matmul_bias_gelu, qkv
from support.planning import new_graph, plan, plan_attention


def test_a_callback_that_nothing_else_holds_still_runs(graph):
    def attach():
        cap = graph.tensor_scalar(30.0)
        graph.sdpa(*qkv(graph), generate_stats=False, score_mod=lambda g, x: g.mul(g.tanh(x), cap))[0].set_output(True)

    attach()
    gc.collect()
    assert "TANH_FWD" in repr(plan(cudnn, graph))


def test_a_split_build_copies_a_callback_without_the_gil(graph):
    """The module of the tests has pybind11's check that a reference is counted only under the GIL."""
    q, k, v = qkv(graph)
    o, _ = graph.sdpa(q, k, v, generate_stats=False, score_mod=lambda g, x: g.tanh(x))
    graph.relu(o).set_output(True)
    assert plan(cudnn, graph).get_plan_name() == "split"


def test_what_a_graph_hands_out_outlives_it():
    graph, kept = new_graph(cudnn), []
    inputs = qkv(graph)
    graph.sdpa(*inputs, generate_stats=False, score_mod=lambda g, x: kept.append((g, x)) or g.tanh(x))
    graph.validate()
    found = graph.explain(0)
    del graph
    gc.collect()
    inner, scores = kept[0]
    assert inner.relu(scores).get_is_virtual() and scores.get_dim() == [2, 4, 128, 128]
    assert inputs[0].get_name() == "q" and "no tensor is an output" in str(found)


def test_device_properties_may_die_before_the_build():
    graph = new_graph(cudnn)
    gc.collect()
    matmul_bias_gelu(graph)
    assert plan(cudnn, graph).get_plan_name().startswith("eng")


@pytest.mark.gpu
@pytest.mark.parametrize("form", [lambda handle: handle, int], ids=["object", "int"])
@pytest.mark.parametrize("step", ["create_execution_plans", "build_plans", "get_engine_count", "explain"])
def test_a_build_step_after_its_handle_was_destroyed_is_refused(form, step):
    handle = cudnn.create_handle()
    graph = new_graph(cudnn, None, handle=form(handle))
    matmul_bias_gelu(graph)
    graph.build_operation_graph()
    if step == "build_plans":
        graph.create_execution_plans()
    cudnn.destroy_handle(handle)
    with pytest.raises(ValueError, match="the handle was destroyed"):
        getattr(graph, step)()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "make",
    [matmul_bias_gelu, lambda g: g.matmul(g.tensor([1, 64, 64]), g.tensor([1, 64, 64])).set_output(True)],
    ids=["compiled", "cublaslt"],
)
def test_a_built_plan_outlives_its_handle_also_in_the_cache(make, empty_cache):
    first, second = cudnn.create_handle(), cudnn.create_handle()
    graph, later = new_graph(cudnn, None, handle=first), new_graph(cudnn, None, handle=second)
    make(graph)
    make(later)
    plan(cudnn, graph)
    cudnn.destroy_handle(first)
    assert cudnn.verify(graph, handle=second) and cudnn.verify(later)
    assert cudnn.plan_cache.statistics().memory_hits == 1
    cudnn.destroy_handle(second)


def on_its_own_stream(work):
    handle = cudnn.create_handle()
    stream = gpu.create("cudaStreamCreate")
    cudnn.set_stream(handle, stream)
    try:
        return work(handle)
    finally:
        cudnn.destroy_handle(handle)
        gpu.call("cudaStreamDestroy", stream)


@pytest.mark.gpu
def test_two_threads_build_and_run_their_own_graphs():
    def work(handle, rows):
        graphs = [new_graph(cudnn, None, handle=handle) for _ in range(3)]
        for i, graph in enumerate(graphs):
            matmul_bias_gelu(graph, m=rows + 8 * i)
        return all(cudnn.verify(graph) for graph in graphs)

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda rows: on_its_own_stream(lambda handle: work(handle, rows)), (64, 128)))


@pytest.mark.gpu
@pytest.mark.parametrize("backward", [False, True])
def test_eight_threads_that_execute_one_graph_agree(backward):
    case = Case(right=0, padding=True, training=True, deterministic=True)
    run = AttentionRun(case)
    run.forward()
    described = plan_attention(cudnn, case, None, backward)
    inside = run._inside("kv" if backward else "q")
    name = "dk" if backward else "o"
    alone = np.where(inside, run.launch(described)[name], 0)

    def repeat(handle):
        def execute(buffers, workspace):
            for _ in range(200):
                described.graph.execute(buffers, workspace, handle)

        return np.where(inside, run.launch(described, execute)[name], 0)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: on_its_own_stream(repeat), range(16)))
    assert np.abs(alone).max() > 0 and all(np.array_equal(result, alone) for result in results)
