"""Reductions by a reducer of the user's. With no GPU, their kernels run on the CPU."""

import json

import numpy as np
import pytest

import cudnn
from cudnn import reduction_modifiers as reducers
from cudnn._reference.structure import Structure
from cudnn._verify.launch import Launcher
from support import simulated
from support.planning import new_graph, plan, whole

T, Rule, Identity = cudnn.data_type, reducers.ArgNanRule, cudnn.custom_reduction_identity
ZERO = Identity(T.FLOAT, 0)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def run(request):
    """Takes what describes a graph, and the values of its inputs. Gives those of its results, which must verify."""

    def results(describe, *arrays):
        graph = new_graph(cudnn, "h100" if request.param == "cpu" else None)
        inputs = [graph.tensor(x.shape, data_type=x.dtype) for x in arrays]
        outputs = [x.set_output(True) for x in describe(graph, *inputs)]
        given = dict(zip(inputs, arrays))
        verified = (simulated.verify if request.param == "cpu" else cudnn.verify)(plan(cudnn, graph), given)
        assert verified, verified
        structure = Structure(graph)
        launcher = simulated.Simulator if request.param == "cpu" else Launcher
        found = launcher(structure, {structure.tensors[x]: y for x, y in given.items()}, None).run(None).outputs
        return [found[structure.tensors[x]] for x in outputs]

    return results


@pytest.mark.parametrize(("name", "rule"), [("argmax", Rule.TORCH), ("argmin", Rule.IGNORE_NAN)])
def test_the_position_of_an_extreme_is_the_first_and_follows_the_rule_for_nan(run, name, rule):
    x = np.random.default_rng(0).integers(-3, 4, (4, 23)).astype(np.float16)
    x[1, [5, 22]] = np.nan

    def describe(g, values):
        indices = g.gen_index(values, 1).set_data_type(T.INT32)
        return g.custom_reduction([values, indices], reduction_dims=[1], **getattr(reducers, name)(T.HALF, rule=rule))

    values, indices = run(describe, x)
    right = np.argmax(x, 1) if rule is Rule.TORCH else np.nanargmin(x, 1)
    assert np.array_equal(indices.ravel(), right)
    assert np.array_equal(values.ravel(), x[range(4), right], equal_nan=True)


def test_several_axes_and_types_with_a_constant(run):
    def reducer(g, left, right):
        capped = g.min(g.add(left[1], right[1]), g.tensor_scalar(1000))
        return [g.add(left[0], right[0]), capped, g.max(left[2], right[2])]

    def describe(g, *inputs):
        results = g.custom_reduction(inputs, reducer, "three", [0, 2], [ZERO] * 3)
        return [results[0].set_data_type(T.FLOAT), results[1].set_data_type(T.INT32), results[2]]

    random, shape = np.random.default_rng(0), (3, 2, 6)
    x, counts = random.standard_normal(shape).astype(np.float16), np.full(shape, [[100], [7]], np.int8)
    large = 2**60 + random.integers(0, 100, shape)
    sums, capped, largest = run(describe, x, counts, large)
    np.testing.assert_allclose(sums.ravel(), x.sum((0, 2), np.float64), atol=1e-5)
    assert capped.ravel().tolist() == [1000, 126] and np.array_equal(largest.ravel(), large.max((0, 2)))


def summed(graph, reducer=None, inputs=1, axes=(1,), **options):
    x = [graph.tensor([4, 8], name=f"x{i}") for i in range(inputs)]
    reducer = reducer or reducers.sum()["reducer"]
    for y in graph.custom_reduction(x, reducer, "key", axes, [ZERO] * inputs, name="r", **options):
        y.set_output(True)
    return graph


def test_the_key_and_the_json_have_the_reducer(graph):
    summed(graph).validate()
    again = new_graph(cudnn)
    again.deserialize(repr(graph))
    assert graph.key() == again.key() != summed(new_graph(cudnn), reducers.max()["reducer"]).key()
    assert [(x.name, x.dim, x.data_type) for x in again.get_outputs()] == [("r::Y0", [4, 1], T.HALF)]
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="only in a split plan"):
        plan(cudnn, whole(again))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": [2]}, "axis 2 is out of range for 'x0'"),
        ({"inputs": 9}, "9 inputs"),
        ({"inputs": 2}, "for 2 inputs .* not 1,"),
        ({"compute_data_types": [T.FLOAT] * 2}, "for 1 inputs .* and 2"),
        ({"reducer": lambda g, a, b: g.add(a[0], b[0])}, "'key' must return a list"),
        ({"reducer": lambda g, a, b: [g.matmul(a[0], b[0])]}, "operation 0 of the reducer"),
        ({"reducer": lambda g, a, b: [g.relu(g.add(a[0], b[0]), upper_clip=1.0)]}, "operation 1 of the reducer"),
        ({"reducer": lambda g, a, b: [g.add(a[0], g.tensor([8], name="row"))]}, "'row'.* no scalar"),
    ],
)
def test_a_mistake_is_named(graph, options, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        summed(graph, **options).validate()


@pytest.mark.parametrize(
    "change",
    [{"reducer_steps": x} for x in ([1, 0], [1, 0, 2, -1], [2**32 + 1, 0, 1, -1], [1, -1, 0, -1])]
    + [{"reducer_results": [3]}, {"compute_data_types": [99]}, {"reduction_dims": [-1]}],
    ids=str,
)
def test_a_damaged_reducer_in_json_is_refused(graph, change):
    text = json.loads(repr(summed(graph)))
    text["nodes"][0] |= change
    graph.deserialize(json.dumps(text))
    with pytest.raises(RuntimeError, match="custom_reduction 'r'"):
        graph.validate()


def test_an_identity_has_its_bits():
    found = [Identity(T.DOUBLE, 1), Identity(T.INT8, -1), Identity.from_bits(T.FP8_E4M3, 56)]
    found += reducers.argmax(T.BFLOAT16, T.INT64)["identity_values"]
    assert [x.raw_hex for x in found] == ["3FF0000000000000", "FF", "38", "FF80", "7FFFFFFFFFFFFFFF"]
    for make in (lambda: Identity(T.INT8, 300), lambda: Identity.from_bits(T.HALF, 1 << 20)):
        with pytest.raises(ValueError, match=r"INT8|HALF"):
            make()
