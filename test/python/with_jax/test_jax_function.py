"""cudnn.jax.function runs any graph on JAX's arrays, whatever its strides, types and sizes."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import cudnn
import cudnn.jax
from support.jax_attention import check, random
from support.jax_emulated import linear, new_graph, on, whole

T = cudnn.data_type
X, W = whole(0, 2, 8, 16), whole(1, 1, 16, 24)


def relu(x):
    return np.maximum(x, 0)


@on()
@pytest.mark.parametrize(
    "strides",
    [
        {},
        {"x": [1, 32, 2], "w": [384, 1, 16], "y": [24, 48, 1]},
        {"x": [400, 40, 2], "y": [512, 32, 1]},
        {"x": [0, 16, 1]},
    ],
    ids=["row_major", "permuted", "gaps", "expanded"],
)
def test_values_and_gradients(strides):
    x, seed = np.stack([X[0]] * 2) if strides.get("x", [1])[0] == 0 else X, whole(2, 2, 8, 24)
    y, pull = jax.vjp(cudnn.jax.function(*linear(**strides)), x, W)
    (dx, dw), passed = pull(seed), seed * (x @ W > 0)
    np.testing.assert_array_equal(y, relu(x @ W))
    np.testing.assert_array_equal(dx, passed @ W.swapaxes(1, 2))
    np.testing.assert_array_equal(dw, (x.swapaxes(1, 2) @ passed).sum(0, keepdims=True))


@on()
def test_other_sizes_and_ranks():
    function = cudnn.jax.function(linear()[0], ["x", "w"], ["y"])
    for x in whole(3, 3, 5, 16), X[:, :0], X[:0]:
        y, pull = jax.vjp(function, x, W[0])
        np.testing.assert_array_equal(y, relu(x @ W))
        np.testing.assert_array_equal(pull(y)[1], (x.swapaxes(1, 2) @ relu(x @ W)).sum(0))


@on()
def test_vmap_of_the_gradient():
    function, xs = cudnn.jax.function(*linear()), np.stack([X, -X, X[::-1]], 1)
    each = jax.jit(jax.vmap(jax.grad(lambda w, x: function(x, w).sum()), (None, 1)))(W, xs)
    wanted = [(x.swapaxes(1, 2) @ (x @ W > 0)).sum(0, keepdims=True) for x in xs.swapaxes(0, 1)]
    np.testing.assert_array_equal(each, wanted)


@on()
def test_only_the_gradients_that_are_needed_are_computed(launches):
    graph, (x, w), (y,) = linear()
    other, signs = graph.exp(x).set_output(True), graph.cmp_gt(x, graph.tensor_scalar(0.0))
    function = cudnn.jax.function(graph, [x, w], [signs.set_output(True).set_data_type(T.BOOLEAN), y, other])
    dx = jax.jit(jax.value_and_grad(lambda x: function(x, W)[2].sum()))(X)[1]
    np.testing.assert_allclose(dx, np.exp(X), 2e-3)
    assert sorted("MATMUL" in tags for tags in launches) == [False, True]


@on()
def test_a_scalar_may_be_a_number_or_be_traced(launches):
    graph = new_graph()
    x, factor = graph.tensor(X.shape), graph.tensor([1, 1, 1], data_type=T.FLOAT, is_pass_by_value=True)
    function = cudnn.jax.function(graph, [x, factor], [graph.mul(graph.mul(x, x), factor).set_output(True)])
    for number in 2, -0.5:
        np.testing.assert_array_equal(function(X, number), X * X * number)
    np.testing.assert_array_equal(jax.grad(lambda x: function(x, 3.0).sum())(X), 6 * X)
    np.testing.assert_array_equal(jax.jit(function)(X, 1.5), X * X * 1.5)
    assert jax.grad(lambda number: function(X, number).sum())(1.5) == (X * X).sum()
    count = graph.tensor([1, 1, 1], data_type=T.INT32, is_pass_by_value=True, name="count")
    shifted = graph.add(x, count).set_output(True)
    function = cudnn.jax.function(graph, [x, factor, count], [shifted, graph.get_outputs()[0]])
    np.testing.assert_array_equal(function(X, 0, -3)[0], X - 3)
    with pytest.raises(ValueError, match="'count' is INT32, which cannot hold 2147483648"):
        function(X, 0, 2**31)


@on()
def test_a_convolution_and_a_norm_with_a_traced_epsilon():
    graph, image, kernel = new_graph(), whole(4, 2, 8, 6, 6), whole(5, 16, 8, 1, 1)
    x, w = graph.tensor(image.shape, [288, 1, 48, 8]), graph.tensor(kernel.shape, [8, 1, 8, 8])
    gain, epsilon = graph.tensor([1, 16, 6, 6]), graph.tensor([1] * 4, data_type=T.FLOAT, is_pass_by_value=True)
    mixed = graph.conv_fprop(x, w, padding=[0, 0], stride=[1, 1], dilation=[1, 1])
    y = graph.rmsnorm(cudnn.norm_forward_phase.INFERENCE, mixed, gain, epsilon=epsilon)[0].set_output(True)
    function, gains = cudnn.jax.function(graph, [x, w, gain, epsilon], [y]), whole(6, 16, 6, 6)
    wanted = np.einsum("nchw,kc->nkhw", image, kernel[..., 0, 0], dtype=float)
    wanted *= gains / np.sqrt((wanted**2).mean((1, 2, 3), keepdims=True) + 20)
    for call in function, jax.jit(function):
        np.testing.assert_allclose(call(image, kernel, gains, 20.0), wanted, 1e-3)


@on()
def test_booleans_are_packed_into_bits():
    graph, keep = new_graph(), whole(4, 3, 5, 7) > 0
    x, mask = graph.tensor(keep.shape), graph.tensor(keep.shape, [1, 21, 3], T.BOOLEAN)
    y = graph.binary_select(x, graph.neg(x), mask).set_output(True)
    positive = graph.cmp_gt(x, graph.tensor_scalar(0.0)).set_output(True).set_data_type(T.BOOLEAN)
    given = whole(5, 3, 5, 7)
    made = cudnn.jax.function(graph, [x, mask], [y, positive])(given, keep)
    np.testing.assert_array_equal(made[0], np.where(keep, given, -given))
    np.testing.assert_array_equal(made[1], given > 0, strict=True)


@on()
def test_four_bits_and_64():
    graph, small, counts = new_graph(), X.astype(ml_dtypes.float4_e2m1fn), 3 * whole(6, *X.shape).astype(np.int32)
    x, count = graph.tensor(X.shape, data_type=T.FP4_E2M1), graph.tensor(X.shape, data_type=T.INT64)
    outputs = [graph.add(x, count).set_output(True), graph.neg(x).set_output(True).set_data_type(T.FP4_E2M1)]
    total, negated = cudnn.jax.function(graph, [x, count], outputs)(small, counts)
    np.testing.assert_array_equal(total, X + counts)
    np.testing.assert_array_equal(np.asarray(negated).astype(np.float16), -X)


@on()
def test_a_packed_batch():
    graph, starts = new_graph(T.BFLOAT16), np.array([0, 5, 14], np.int32)
    offsets, lengths = (graph.tensor([n, 1, 1, 1], data_type=T.INT32) for n in (3, 2))
    q, k, v = (graph.tensor([2, 4, 16, 8], [512, 8, 32, 1], ragged_offset=offsets, name=name) for name in "qkv")
    options = {"use_padding_mask": True, "seq_len_q": lengths, "seq_len_kv": lengths, "attn_scale": 8**-0.5}
    o = graph.sdpa(q, k, v, generate_stats=False, **options)[0]
    o.set_output(True).set_dim(q.dim).set_stride(q.stride).set_ragged_offset(offsets)
    function = cudnn.jax.function(graph, [q, k, v, offsets, lengths], [o])
    arrays = {name: random(i, 14, 4, 8) for i, name in enumerate(("query", "key", "value"))}
    out = function(*arrays.values(), 32 * starts, np.diff(starts))
    assert out.shape == (32, 4, 8)
    for rows in np.s_[None, :5], np.s_[None, 5:14]:
        check({"out": out[rows]}, arrays["query"][rows], {name: x[rows] for name, x in arrays.items()})
    with pytest.raises(ValueError, match="'q' has no gradient"):
        jax.grad(lambda x: function(x, x, x, 32 * starts, np.diff(starts)).sum())(arrays["query"])


@on()
def test_a_loaded_plan():
    graph, inputs, outputs = linear()
    graph.build([cudnn.heur_mode.A])
    loaded = new_graph()
    loaded.deserialize(graph.serialize())
    function = cudnn.jax.function(loaded, [x.uid for x in inputs], [y.uid for y in outputs])
    with pytest.raises(ValueError, match="leave out 'w'"):
        cudnn.jax.function(loaded, ["x"], ["y"])
    with pytest.raises(ValueError, match=r"'x' must have the shape \(2, 8, 16\)"):
        function(X[:1], W)
    with pytest.raises(ValueError, match="'x' has no gradient"):
        jax.eval_shape(jax.grad(lambda x: function(x, W).sum()), X)
    assert jax.eval_shape(function, X, W).shape == (2, 8, 24)


@on()
def test_mistakes():
    graph, (x, w), (y,) = linear()
    for inputs, outputs, message in [
        ([x], [y], "leave out 'w'"),
        ([x, w, x], [y], "'x' is listed more than once"),
        ([x], [y, w], "'w' is listed in outputs, but no operation"),
        ([x, w, y], [], "'y' is listed in inputs, but an operation"),
        ([x, w], [], "outputs is empty"),
        ([x, w], [y, "product::C"], "'product::C' is virtual"),
        ([x, "v"], [y], "does not know the name 'v'"),
    ]:
        with pytest.raises(ValueError, match=message):
            cudnn.jax.function(graph, inputs, outputs)
    function = cudnn.jax.function(graph, [x, w], [y])
    for arguments, message in [
        ((X,), "takes 'x', 'w', but got 1"),
        ((X, W.astype(np.float32)), "'w' must be float16, not float32"),
        ((X.ravel(), W), r"'x' has the shape \(256,\)"),
        ((X[..., :8], W), r"cannot take the dims \[2, 8, 8\] for 'x'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            function(*arguments)
    y.set_data_type(T.DOUBLE)
    with pytest.raises(ValueError, match="'y' was changed"):
        function(X, W)
    with pytest.raises(TypeError, match="'y' is float64; set jax_enable_x64"):
        cudnn.jax.function(graph, [x, w], [y])(X, W)


def test_the_cpu_is_refused():
    with pytest.raises(RuntimeError, match="only on an NVIDIA GPU"):
        cudnn.jax.function(*linear())(jnp.asarray(X), W)
