"""An operand with no elements beside a result that has some, as in a matmul with K = 0."""

import math

import numpy as np
import pytest

import cudnn
from support import gpu, simulated
from support.graphs import matmul_bias_gelu
from support.planning import new_graph, plan

T, MODES = cudnn.data_type, cudnn.reduction_mode
WINDOW = [[1, 1]] * 3


def sums_of_nothing(g):
    """Each result, and the value of all its elements."""
    scales = [g.tensor([1, 1, 1], data_type=T.FLOAT) for _ in range(3)]
    narrow = [g.tensor(dims, data_type=T.FP8_E4M3) for dims in ([1, 4, 0], [1, 0, 8])]
    zeros = [
        g.matmul(g.relu(g.tensor([1, 4, 0])), g.tensor([1, 0, 8])),
        *g.matmul_fp8(*narrow, *scales),
        g.conv_fprop(g.tensor([2, 0, 2, 2]), g.tensor([8, 0, 3, 3]), *WINDOW),
        g.conv_dgrad(g.tensor([2, 0, 2, 2]), g.tensor([0, 8, 3, 3]), *WINDOW).set_dim([2, 8, 2, 2]),
        g.conv_wgrad(g.tensor([0, 4, 2, 2]), g.tensor([0, 2, 2, 2]), *WINDOW).set_dim([2, 4, 3, 3]),
    ]
    x = g.tensor([1, 0, 8])
    g.relu(x).set_output(True)
    folds = {MODES.ADD: 0, MODES.AMAX: 0, MODES.NORM2: 0, MODES.MUL: 1}
    results = dict.fromkeys(zeros, 0) | {g.reduction(x, mode).set_dim([1, 1, 8]): y for mode, y in folds.items()}
    return {y.set_output(True): value for y, value in results.items()}


def beside_other_products(g):
    nothing = g.matmul(g.tensor([1, 32, 0]), g.tensor([1, 0, 32]))
    total = g.add(g.matmul(g.tensor([1, 32, 64]), g.tensor([1, 64, 32])), g.exp(nothing))
    g.matmul(total, g.tensor([1, 32, 16])).set_output(True)


GRAPHS = {"sums": sums_of_nothing, "epilogue": lambda g: matmul_bias_gelu(g, k=0), "beside": beside_other_products}


def test_the_reference_gives_the_value_of_no_terms(graph):
    results = sums_of_nothing(graph)
    scales = {x: 2 for x in map(graph.find_tensor, plan(cudnn, graph)._variant_pack_uids()) if x not in results}
    found = cudnn.reference(graph, scales)
    for y, value in results.items():
        assert found[y].size > 0 and (found[y] == value).all(), y


@pytest.mark.parametrize("name", GRAPHS)
def test_the_plan_is_right(graph, name):
    GRAPHS[name](graph)
    result = simulated.verify(plan(cudnn, graph))
    assert result, result


@pytest.mark.gpu
@pytest.mark.parametrize("name", GRAPHS)
def test_the_plan_is_right_on_the_gpu(name):
    graph = new_graph(cudnn, None)
    GRAPHS[name](graph)
    result = cudnn.verify(graph)
    assert result, result


@pytest.mark.gpu
def test_an_empty_operand_needs_no_pointer():
    graph = new_graph(cudnn, None)
    t, bias = matmul_bias_gelu(graph, k=0), np.linspace(-2, 2, 56).astype(np.float16)
    (y,) = gpu.run(plan(cudnn, graph), {t.bias: bias}, {t.y: ([2, 72, 56], np.float16)})
    right = [x / 2 * (1 + math.erf(x / 2**0.5)) for x in bias.tolist()]
    np.testing.assert_allclose(y, np.broadcast_to(right, y.shape), rtol=1e-3, atol=1e-6)


def test_the_gradient_of_the_bias_does_not_vanish(graph):
    bias = graph.tensor([1, 1, 8])
    y = graph.add(graph.matmul(graph.tensor([1, 4, 0]), graph.tensor([1, 0, 8])), bias).set_output(True)
    derived = graph.backward([y], [bias])
    found = cudnn.reference(derived, {derived.seeds[y]: np.full([1, 4, 8], 0.5, np.float16)})
    assert found[derived.gradients[bias]].tolist() == [[[2] * 8]]


def test_a_result_that_has_no_value_is_refused(graph):
    graph.reduction(graph.tensor([2, 0, 8], name="x"), MODES.MAX, name="top").set_dim([2, 1, 8]).set_output(True)
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"'top': tensor 'x' \[2,0,8\] has no elements"):
        graph.validate()
