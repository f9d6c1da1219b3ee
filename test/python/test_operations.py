"""Matmul, every pointwise mode, reduction, reshape and transpose: their plans here, and their values on a GPU."""

import math

import numpy as np
import pytest

import cudnn
from support import gpu
from support.graphs import matmul_bias_gelu
from support.planning import plan, usable_version, whole

TYPES = cudnn.data_type
NotSupported = cudnn.cudnnGraphNotSupportedError
erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "gelu_approx_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "softplus": lambda x: np.log1p(np.exp(x)),
    "swish": lambda x: x * sigmoid(x),
}
UNARY = {
    name: getattr(np, name)
    for name in ("abs", "ceil", "cos", "exp", "floor", "log", "reciprocal", "sin", "sqrt", "tan")
}
UNARY |= {"erf": erf, "identity": np.positive, "neg": np.negative, "rsqrt": lambda x: x**-0.5, **ACTIVATIONS}
BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "max": np.maximum, "min": np.minimum}
BINARY |= {"mod": np.fmod, "pow": np.power, "add_square": lambda a, b: a + b * b, "bias": np.add, "scale": np.multiply}
BINARY |= {
    f"{name}_backward": lambda g, x, f=f: g * (f(x + 1e-6) - f(x - 1e-6)) / 2e-6 for name, f in ACTIVATIONS.items()
}
COMPARISONS = {
    "eq": np.equal,
    "neq": np.not_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
}


def boolean(result):
    return result.set_data_type(TYPES.BOOLEAN)


def logic(name, *functions):
    def build(g, x, y):
        tests = [boolean(g.cmp_gt(x, y)), boolean(g.cmp_gt(g.sin(x), g.cos(y)))][: 1 + (name != "not")]
        return g.binary_select(x, y, boolean(getattr(g, f"logical_{name}")(*tests, compute_data_type=TYPES.BOOLEAN)))

    return build, lambda x, y: np.where(functions[0](x > y, np.sin(x) > np.cos(y)), x, y)


# Each maps to (how the graph is built from x and y, what it computes).
POINTWISE = {name: (lambda g, x, y, n=name: getattr(g, n)(x), lambda x, y, f=f: f(x)) for name, f in UNARY.items()}
POINTWISE |= {name: (lambda g, x, y, n=name: getattr(g, n)(x, y), f) for name, f in BINARY.items()}
POINTWISE |= {
    f"cmp_{name}": (
        lambda g, x, y, n=name: g.binary_select(x, g.neg(x), boolean(getattr(g, f"cmp_{n}")(input=x, comparison=y))),
        lambda x, y, f=f: np.where(f(x, y), x, -x),
    )
    for name, f in COMPARISONS.items()
}
POINTWISE |= {
    "logical_and": logic("and", np.logical_and),
    "logical_or": logic("or", np.logical_or),
    "logical_not": logic("not", lambda a, b: ~a),
    "gen_index": (lambda g, x, y: g.add(x, g.gen_index(x, 2)), lambda x, y: x + np.arange(SHAPE[2])),
    "leaky_relu": (lambda g, x, y: g.leaky_relu(x, 0.25), lambda x, y: np.where(x > 0, x, x / 4)),
    "clipped_relu": (lambda g, x, y: g.relu(x, lower_clip=-0.5, upper_clip=1.0), lambda x, y: np.clip(x, -0.5, 1)),
    "swish_beta": (lambda g, x, y: g.swish(x, 3.0), lambda x, y: x * sigmoid(3 * x)),
    "held_scalar": (lambda g, x, y: g.mul(x, g.tensor_scalar(2.5)), lambda x, y: x * 2.5),
}
SHAPE = (2, 32, 64)


def pointwise(graph, name):
    """The mode follows a matmul, since cuDNN's engines take every mode there."""
    a, b, y = graph.tensor([2, 32, 64]), graph.tensor([2, 64, 64]), graph.tensor(SHAPE)
    result = POINTWISE[name][0](graph, graph.matmul(a, b), y).set_output(True).set_data_type(TYPES.FLOAT)
    return a, b, y, result


@pytest.mark.parametrize("name", POINTWISE)
def test_a_pointwise_mode_builds(graph, name):
    result = pointwise(graph, name)[-1]
    assert plan(cudnn, graph).get_plan_name().startswith("eng")
    assert (result.get_dim(), result.get_stride()) == (list(SHAPE), [2048, 64, 1])


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "offered"), [("relu", True), ("leaky_relu", False), ("clipped_relu", False)])
def test_cublaslt_is_not_offered_for_a_relu_that_it_would_get_wrong(gpu_graph, name, offered):
    """cuDNN offers that engine only with a real GPU."""
    pointwise(gpu_graph, name)
    count = plan(cudnn, gpu_graph, compile_kernels=False).get_execution_plan_count()
    notes = [gpu_graph.get_behavior_notes_for_plan_at_index(index) for index in range(count)]
    assert any(cudnn.behavior_note.RUNTIME_COMPILATION not in of_plan for of_plan in notes) == offered


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize("name", POINTWISE)
def test_pointwise_values(gpu_graph, name):
    a, b, y, result = pointwise(gpu_graph, name)
    rng = np.random.default_rng(0)
    signs = 1 if name in ("log", "sqrt", "rsqrt", "pow") else rng.choice([-1, 1], (2, *SHAPE))
    xs, ys = (rng.integers(3, 22, (2, *SHAPE)) / 16 * signs).astype(np.float16)
    identity = np.broadcast_to(np.eye(64, dtype=np.float16), (2, 64, 64))
    (got,) = gpu.run(plan(cudnn, gpu_graph), {a: xs, b: identity, y: ys}, {result: (SHAPE, np.float32)})
    # The kernels use the GPU's fast transcendental functions, which are good to about half precision.
    np.testing.assert_allclose(
        got, POINTWISE[name][1](xs.astype(np.float64), ys.astype(np.float64)), rtol=2e-3, atol=1e-3
    )


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize("bias_dim", [[1, 1, 56], [56]])
def test_matmul_bias_gelu_values_in_every_plan(gpu_graph, bias_dim):
    t = matmul_bias_gelu(gpu_graph)
    t.bias.set_dim(bias_dim).set_stride([56, 56, 1][-len(bias_dim) :])
    rng = np.random.default_rng(1)
    inputs = {x: rng.standard_normal(x.get_dim()).astype(np.float16) for x in (t.a, t.b, t.bias)}
    a, b, bias = (value.astype(np.float64) for value in inputs.values())
    exact = ACTIVATIONS["gelu"](a @ b + bias)
    unfused = ACTIVATIONS["gelu"](((a @ b).astype(np.float16) + bias).astype(np.float16).astype(np.float64)).astype(
        np.float16
    )

    plan(cudnn, gpu_graph)
    for index in range(3):
        gpu_graph.build_plan_at_index(index)
        (got,) = gpu.run(gpu_graph, inputs, {t.y: (exact.shape, np.float16)})
        assert np.abs(got - exact).max() <= 2 * np.abs(unfused - exact).max()


REDUCTIONS = {"ADD": np.sum, "MAX": np.max, "MIN": np.min, "AMAX": lambda x, **axes: np.abs(x).max(**axes)}


def reduction(graph, mode):
    a, b = graph.tensor([1, 64, 32]), graph.tensor([1, 32, 48])
    result = graph.reduction(graph.matmul(a, b), getattr(cudnn.reduction_mode, mode))
    return a, b, result.set_output(True).set_data_type(TYPES.FLOAT).set_dim([1, 64, 1]).set_stride([64, 1, 1])


@pytest.mark.per_version
def test_a_reduction_builds(graph):
    reduction(graph, "AMAX")
    assert plan(cudnn, graph).get_plan_name().startswith("eng")


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize("mode", REDUCTIONS)
def test_reduction_values(gpu_graph, mode):
    a, b, result = reduction(gpu_graph, mode)
    rng = np.random.default_rng(2)
    inputs = {x: rng.integers(-3, 4, x.get_dim()).astype(np.float16) for x in (a, b)}
    (got,) = gpu.run(plan(cudnn, gpu_graph), inputs, {result: ((1, 64, 1), np.float32)})
    assert np.array_equal(got, REDUCTIONS[mode](inputs[a].astype(np.float64) @ inputs[b], axis=2, keepdims=True))


@pytest.mark.per_version
@pytest.mark.parametrize("operation", ["transpose", "reshape"])
def test_what_came_to_cudnn_in_9_22_needs_a_split_plan_before(graph, operation):
    x = graph.tensor([2, 8, 16], name="x")
    if operation == "transpose":
        y = graph.transpose(x, (0, 2, 1), name="swap")
    else:
        y = graph.reshape(x, "swap", cudnn.reshape_mode.LOGICAL).set_dim([2, 16, 8])
    y.set_output(True)
    assert plan(cudnn, graph).get_plan_name() and y.get_dim() == [2, 16, 8]
    if usable_version(cudnn) < 92200:
        running = cudnn.backend_version_string()
        with pytest.raises(NotSupported, match=rf"{operation} 'swap': .* needs cuDNN 9\.22\.0; .* running {running}"):
            whole(graph).build_operation_graph()


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda g, t: g.matmul(t(1, 16, 40), t(1, 48, 8), name="n"), RuntimeError, "matmul 'n': .*40 and 48"),
        (lambda g, t: g.matmul(t(1, 16, 40), None, name="n"), ValueError, "matmul 'n': input B is null"),
        (lambda g, t: g.mul(t(2, 10, 8), t(2, 5, 8), name="n"), RuntimeError, "pointwise 'n': on axis 1, 10 and 5"),
        (lambda g, t: g.relu(t(8, -3, 16)), RuntimeError, r"\[8,-3,16\]: dim 1 is -3"),
        (lambda g, t: g.relu(g.tensor([2**40, 2**40], [1, 1], name="big")), RuntimeError, "'big'.*overflows"),
        (lambda g, t: g.relu(t(2**40, 2**40, 2**40)), RuntimeError, "overflows 64 bits"),
        (lambda g, t: g.relu(t(2, 3), lower_clip=2, upper_clip=1), RuntimeError, "lower clip 2 .* upper clip 1"),
        (lambda g, t: g.relu(t(2, 3), lower_clip=float("nan")), RuntimeError, "lower clip nan"),
        (lambda g, t: g.swish(t(2, 3), 1e300), RuntimeError, r"beta is 1e\+300"),
        (lambda g, t: g.gen_index(t(2, 3), 2), RuntimeError, "axis 2 is out of range"),
        (lambda g, t: g.transpose(t(2, 3), [0, 0]), RuntimeError, r"permutation \[0,0\]"),
        (lambda g, t: g.reshape(t(2, 3)).set_dim([7]), RuntimeError, "has 6 elements but Y .* has 7"),
        (lambda g, t: g.relu(cudnn.pygraph().relu(t(2, 3), name="far")), RuntimeError, "'far::OUT_0' is virtual"),
    ],
)
def test_a_mistake_is_named(graph, build, error, message):
    build(graph, lambda *dim: graph.tensor(dim)).set_output(True)
    with pytest.raises(error, match=message):
        graph.validate()
