"""cudnn.jax.dot_product_attention gives the results of JAX's function, under each of JAX's transformations."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cudnn
from cudnn.jax import dot_product_attention
from support.jax_attention import LEARNED, check, exact, operands, random
from support.jax_emulated import DEVICES, on

LOWEST = float(jnp.finfo(jnp.bfloat16).min)
LEFT_PADDING = (np.arange(40) >= np.array([[5], [0]]))[:, None, None]
SOME_ROWS = np.arange(24)[:, None] % 5 != 0
DEPTHS = np.repeat(np.array([-2e8, -2e7, -1e6, 0], np.float32), [4, 4, 6, 26])


def lengths(queries=None, keys=None):
    given = {"query_seq_lengths": queries, "key_value_seq_lengths": keys}
    return {name: np.array(x, np.int32) for name, x in given.items() if x}


CASES = {
    "plain": operands(groups=4),
    "half": operands(dtype=np.float16) | {"is_causal": True, "scale": 0.4},
    "decode": operands(queries=1, groups=1),
    "odd_width": operands(width=20) | {"scale": -0.3},
    "window": operands() | {"local_window_size": (3, 2)},
    "causal_window": operands() | {"local_window_size": 6, "is_causal": True},
    "window_past_the_keys": operands(queries=40, keys=24) | {"local_window_size": 4},
    "bias": operands() | {"bias": random(3, 2, 4, 24, 40)},
    "float_bias": operands() | {"bias": random(3, 4, 24, 40, dtype=np.float32), "is_causal": True},
    "row_bias": operands() | {"bias": random(3, 2, 1, 1, 40)},
    "lowest_bias": operands() | {"bias": np.where(SOME_ROWS, random(3, 24, 40), LOWEST).astype(jnp.bfloat16)},
    "deep_rows": operands() | {"bias": (DEPTHS[:24, None] + random(3, 4, 24, 40)).astype(np.float32)},
    "deep_keys": operands() | {"bias": DEPTHS.astype(jnp.bfloat16), "is_causal": True},
    "deep_window": operands()
    | {"bias": np.tile(np.arange(40, dtype=np.float32) // 6 * -7e6, (24, 1)), "local_window_size": 2},
    "deep_lengths": operands() | lengths(keys=[3, 12]) | {"bias": np.tile(DEPTHS, (24, 1))},
    "left_padding": operands() | {"mask": LEFT_PADDING, "is_causal": True},
    "mask_and_bias": operands() | {"mask": (random(4, 2, 1, 24, 40) > 0) & SOME_ROWS, "bias": random(3, 24, 40)},
    "lengths": operands() | lengths([24, 7], [13, 40]) | {"is_causal": True},
    "empty_sequences": operands(batch=3) | lengths([9, 0, 99], [0, 11, 99]),
    "key_lengths_and_window": operands() | lengths(keys=[9, -1]) | {"local_window_size": (4, 0)},
    "query_lengths_and_bias": operands() | lengths([5, 24]) | {"bias": random(3, 1, 4, 24, 40)},
    "softcap": operands() | {"softcap": 1.5, "is_causal": True},
    "softcap_and_mask": operands() | {"softcap": 1.5, "mask": LEFT_PADDING, "is_causal": True},
    "sinks": operands() | lengths([24, 7], [13, 0]) | {"sinks": random(5, 4, dtype=np.float32)},
}
SWALLOWED = operands(2, 300, 300) | lengths(keys=[300, 100]) | {"is_causal": True}
SWALLOWED["bias"] = np.where(np.arange(300) < np.array([[5], [200]]), -1e9, 0).astype(np.float32)[:, None, None]
# The reference that stands in for a GPU loses no scores in rounding, so it cannot run the last two.
ONLY_ON_A_GPU = {
    "causal": operands(2, 700, 700, 8, 2, 128) | {"is_causal": True},
    "capped_window": operands(1, 1100, 1100, 4, 4, 64) | {"is_causal": True, "softcap": 2.0, "local_window_size": 200},
    "padded_bias": operands(3, 300, 500, 4, 2, 64)
    | lengths([300, 17, 140], [129, 500, 0])
    | {"bias": random(3, 3, 4, 300, 500), "is_causal": True},
    "swallowed_keys": SWALLOWED,
    "swallowed_rows": operands() | {"bias": np.where(SOME_ROWS, random(3, 4, 24, 40), -1e30).astype(jnp.bfloat16)},
}


def results(attention, arguments, **options):
    """The output, the residual and every gradient, and the gradient of the output that they are for."""
    learned = {name: arguments[name] for name in LEARNED if name in arguments}
    seed = random(9, *arguments["query"].shape[:-1], arguments["value"].shape[-1], dtype=arguments["query"].dtype)

    def both(learned):
        out, pull, residual = jax.vjp(
            lambda x: attention(**arguments | x, **options, return_residual=True), learned, has_aux=True
        )
        return {"out": out, "residual": residual, **pull(seed)[0]}

    return jax.jit(both)(learned), seed


def passes(launches):
    return sorted(tag for tags in launches for tag in tags if tag.startswith("SDPA"))


def test_the_signature_extends_that_of_jax():
    ours, theirs = (
        [(x.name, x.kind, x.default) for x in inspect.signature(function).parameters.values()]
        for function in (dot_product_attention, jax.nn.dot_product_attention)
    )
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize(
    "name",
    [
        "window",
        "window_past_the_keys",
        "lowest_bias",
        "left_padding",
        "mask_and_bias",
        "empty_sequences",
        "swallowed_keys",
    ],
)
def test_the_reference_is_jaxs_function(name):
    arguments = {k: x.astype(np.float32) if k in LEARNED else x for k, x in (CASES | ONLY_ON_A_GPU)[name].items()}
    made, seed = results(jax.nn.dot_product_attention, arguments)
    wanted = exact(seed, **arguments)
    # A row that the bias hides has lost its scores in rounding, but JAX still differentiates them.
    for key in ("out", "value") if name == "lowest_bias" else made:
        np.testing.assert_allclose(made[key], wanted[key], 1e-5, 1e-5, err_msg=key)


@on()
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, launches):
    check(*results(dot_product_attention, CASES[name], implementation="cudnn"), CASES[name])
    assert passes(launches) == ["SDPA", "SDPA_BACKWARD"]


@on(DEVICES[1])
@pytest.mark.parametrize("name", ONLY_ON_A_GPU)
def test_many_tiles_and_huge_biases(name):
    check(*results(dot_product_attention, ONLY_ON_A_GPU[name], implementation="cudnn"), ONLY_ON_A_GPU[name])


@pytest.mark.parametrize("name", ["half", "mask_and_bias", "softcap_and_mask", "sinks"])
def test_on_the_cpu(name):
    check(*results(dot_product_attention, CASES[name]), CASES[name])


@on()
@pytest.mark.parametrize("name", ["lowest_bias", "empty_sequences", "softcap_and_mask", "sinks"])
def test_float32(name, launches):
    arguments = {k: x.astype(np.float32) if k in LEARNED else x for k, x in CASES[name].items()}
    with jax.default_matmul_precision("highest"):
        made, seed = results(dot_product_attention, arguments)
    wanted = exact(seed, **arguments)
    for key, x in made.items():
        np.testing.assert_allclose(x, wanted[key], 1e-5, 1e-5, err_msg=key)
    assert launches == []


@on()
@pytest.mark.parametrize(
    ("arguments", "on_cudnn", "reason"),
    [
        (operands() | {"softcap": 1.5, "bias": random(3, 24, 40)}, ["SDPA"], "score-mod-dbias"),
        (operands() | {"local_window_size": (-2, 5)}, [], "negative"),
    ],
)
def test_what_cudnn_refuses_falls_back(arguments, on_cudnn, reason, launches):
    check(*results(dot_product_attention, arguments), arguments)
    assert passes(launches) == on_cudnn
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=reason):
        results(dot_product_attention, arguments, implementation="cudnn")


def test_cudnn_is_not_on_the_cpu():
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="not compiled for an NVIDIA GPU"):
        dot_product_attention(**operands(), implementation="cudnn")


@on()
def test_xla_has_every_derivative(launches):
    a = operands()
    attention = functools.partial(dot_product_attention, key=a["key"], value=a["value"], implementation="xla")
    seed = random(9, *a["query"].shape)
    tangent = jax.jvp(attention, (a["query"],), (a["query"],))[1]
    wanted = (exact(seed, **a)["query"] * a["query"]).sum()
    assert (np.asarray(tangent, np.float64) * seed).sum() == pytest.approx(wanted, abs=0.3) and abs(wanted) > 3
    assert launches == []


@on()
def test_eager_and_unbatched(launches):
    a = CASES["causal_window"]
    out = dot_product_attention(**{name: x[1] if name in LEARNED else x for name, x in a.items()})
    with jax.disable_jit():
        whole = dot_product_attention(**a)
    check({"out": jnp.stack([whole[0], out])}, a["query"], a)
    assert passes(launches) == ["SDPA"] * 2


@on()
def test_a_narrower_value_and_a_traced_scale(launches):
    a = operands(width=32) | {"value": random(2, 2, 40, 2, 16), "scale": 0.25}
    made, seed = results(lambda **x: jax.jit(lambda s: dot_product_attention(**x | {"scale": s}))(0.25), a)
    check(made, seed, a)
    assert passes(launches) == ["SDPA", "SDPA_BACKWARD"]


@on("cpu", *DEVICES)
def test_padding_is_never_read():
    a = CASES["lengths"]
    spoiled = {name: a[name].copy() for name in ("query", "key", "value")}
    spoiled["query"][1, 7:] = spoiled["key"][0, 13:] = spoiled["value"][0, 13:] = np.nan
    check(*results(dot_product_attention, a | spoiled), a)


@pytest.mark.parametrize("sizes", [{"batch": 0}, {"queries": 0}, {"keys": 0}])
def test_empty_arrays(sizes):
    a = operands(**sizes)
    made, _ = results(dot_product_attention, a)
    assert made["out"].shape == a["query"].shape and not any(made[x].any() for x in ("out", *a))


@on()
@pytest.mark.parametrize(
    ("name", "mapped"),
    [("float_bias", ["query"]), ("bias", ["bias", "value"]), ("sinks", ["sinks", "query_seq_lengths"])],
)
def test_vmap_makes_one_launch(name, mapped, launches):
    each = [CASES[name], CASES[name] | {x: CASES[name][x][::-1] for x in mapped}]
    stacked = {x: np.stack([a[x] for a in each], -1) for x in mapped}
    made = jax.vmap(lambda x: results(dot_product_attention, each[0] | x)[0], -1)(stacked)
    for i, a in enumerate(each):
        check({key: x[i] for key, x in made.items()}, random(9, *a["query"].shape), a)
    assert passes(launches) == ["SDPA", "SDPA_BACKWARD"]


@on()
def test_the_gradient_of_nested_vmaps():
    a = operands(batch=6) | {"bias": random(3, 4, 24, 40)}

    def attention(query, key, value, bias, **options):
        inner = functools.partial(dot_product_attention, bias=bias, **options)
        made = jax.vmap(jax.vmap(inner))(*(x.reshape(2, 3, *x.shape[1:]) for x in (query, key, value)))
        return tuple(x.reshape(6, *x.shape[2:]) for x in made)

    check(*results(attention, a), a)


@on()
def test_scan_and_checkpoint():
    a = CASES["softcap"]

    def attention(query, key, value, **options):
        step = jax.checkpoint(lambda _, x: (None, dot_product_attention(*x, **options)))
        return jax.lax.scan(step, None, (query, key, value))[1]

    check(*results(attention, a), a)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": np.ones((2, 24, 4, 16), np.int32)}, "query is int32"),
        ({"query": random(0, 1, 2, 24, 4, 16)}, "query has the shape"),
        ({"key": random(0, 2, 40, 2, 8)}, r"key has the shape \(2, 40, 2, 8\), and must have \(2, any, any, 16\)"),
        ({"value": random(0, 2, 41, 2, 16)}, "value has the shape"),
        ({"value": random(0, 2, 40, 2, 16, dtype=np.float16)}, "value is float16, and must be bfloat16"),
        ({"query": random(0, 2, 24, 3, 16)}, "3 heads"),
        ({"bias": random(0, 2, 2, 24, 40)}, r"bias .* \(1 or 2, 1 or 4, 1 or 24, 1 or 40\)"),
        ({"mask": random(0, 24, 40)}, "mask is bfloat16, and must be bool"),
        ({"sinks": random(0, 2)}, "sinks has the shape"),
        (lengths([1, 2, 3]), "query_seq_lengths has the shape"),
        ({"key_value_seq_lengths": np.ones(2)}, "key_value_seq_lengths is float32"),
        ({"local_window_size": (1, 2, 3)}, "local_window_size must be"),
        ({"local_window_size": 1.5}, "local_window_size must be"),
        ({"softcap": -1}, "softcap is -1"),
        ({"implementation": "flash"}, "implementation is 'flash'"),
    ],
)
def test_mistakes(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dot_product_attention(**operands() | change)
