"""Attention on four CPU devices, where plain JAX computes each device's part, and graphs beside sharded arrays."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import cudnn.jax
from cudnn.jax import dot_product_attention
from cudnn.jax._attention import fused
from support.jax_attention import LEARNED, check, operands, random
from support.jax_emulated import linear, on, whole

SPLIT = P("data", None, "model")
CASE = operands(batch=4) | {"bias": random(3, 1, 4, 24, 40), "sinks": random(5, 4, dtype=np.float32)}
CASE["key_value_seq_lengths"] = np.array([40, 3, 0, 17], np.int32)


def mesh_of(kind):
    return Mesh(np.reshape(jax.devices("cpu"), (2, 2)), ("data", "model"), axis_types=(kind,) * 2)


@pytest.fixture
def parts(monkeypatch):
    """The shapes of Q for which a pass was lowered."""
    found, fall_back = set(), fused.fall_back

    def noted(form, a, reason):
        found.add(a["q"].shape)
        return fall_back(form, a, reason)

    monkeypatch.setattr(fused, "fall_back", noted)
    return found


def run(attention, case, mesh, spec):
    seed = random(9, *case["query"].shape)

    def both(learned, seed):
        out, pull = jax.vjp(lambda x: attention(**case | x), learned)
        return {"out": out, **pull(seed)[0]}

    def put(x, spec):
        return jax.device_put(x, NamedSharding(mesh, spec))

    specs = {"query": spec, "key": P(*spec[:2]), "value": P(*spec[:2]), "bias": P(), "sinks": P()}
    with jax.set_mesh(mesh) if mesh.explicit_axes else contextlib.nullcontext():
        made = jax.jit(both)({x: put(case[x], specs[x]) for x in LEARNED if x in case}, put(seed, spec))
    check(made, seed, case)
    return made["out"]


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize(
    ("case", "spec", "part"),
    [
        (CASE, SPLIT, (2, 24, 2, 16)),
        (operands(groups=1) | {"is_causal": True}, P(None, "data", "model"), (2, 24, 4, 16)),
    ],
    ids=["batch_and_heads", "tokens_and_one_group"],
)
def test_each_device_computes_its_part(kind, case, spec, part, parts):
    out = run(dot_product_attention, case, mesh_of(kind), spec)
    assert parts == {part}
    assert spec != SPLIT or out.addressable_shards[0].data.shape == part


def test_shard_map_sums_the_gradient_of_a_shared_bias(parts):
    mesh = mesh_of(AxisType.Auto)
    attention = jax.shard_map(dot_product_attention, mesh=mesh, in_specs=(SPLIT, SPLIT, SPLIT, P()), out_specs=SPLIT)
    run(
        lambda **x: attention(*(x[name] for name in LEARNED[:4])), operands() | {"bias": random(3, 24, 40)}, mesh, SPLIT
    )
    assert parts == {(1, 24, 2, 16)}


@pytest.mark.parametrize("axis", [0, 1])
def test_vmap_beside_an_explicit_axis(axis, parts):
    def attention(**case):
        arrays = (jnp.stack([case[name]] * 2, 1) for name in LEARNED[:3])
        return jax.vmap(dot_product_attention, axis, axis)(*arrays)[:, 0]

    run(attention, operands(), mesh_of(AxisType.Explicit), SPLIT)
    assert parts == {(2, 24, 2, 16)}


def test_shard_map_over_one_axis(parts):
    mesh, batch = mesh_of(AxisType.Auto), P("data")
    attention = jax.shard_map(dot_product_attention, mesh=mesh, in_specs=batch, out_specs=batch, axis_names={"data"})
    run(lambda **x: attention(*(x[name] for name in LEARNED[:3])), operands(), mesh, batch)
    assert parts == {(1, 24, 4, 16)}


@on("emulated")
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_graph(kind, is_mapped):
    mesh, function, x, w = mesh_of(kind), cudnn.jax.function(*linear()), whole(0, 6, 8, 16), whole(1, 1, 16, 24)
    if is_mapped:
        function = jax.shard_map(function, mesh=mesh, in_specs=(P("data"), P()), out_specs=P("data"))
    with jax.set_mesh(mesh):
        dx, dw = jax.jit(jax.grad(lambda *x: function(*x).sum(), (0, 1)))(jax.device_put(x, P("data")), w)
    np.testing.assert_array_equal(dx, (x @ w > 0) @ w.swapaxes(1, 2))
    np.testing.assert_array_equal(dw, (x.swapaxes(1, 2) @ (x @ w > 0)).sum(0, keepdims=True))
