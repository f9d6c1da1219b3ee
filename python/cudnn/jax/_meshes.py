"""What JAX demands of a function's types when its arrays lie on a mesh of devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax import Array
from jax.sharding import PartitionSpec


def sharded_like(x: Array, model: Array) -> Array:
    """On a mesh with explicit axes, the sharding is part of an array's type, which a gradient must share."""
    sharding = jax.typeof(model).sharding
    return jax.sharding.reshard(x, sharding) if sharding.mesh.explicit_axes else x


def varying_like(others: Any, x: Any) -> Any:
    """Inside shard_map, marks the arrays in `x` as differing between the devices wherever one in `others` does.

    JAX then sums their gradients over those devices.
    """
    axes = {axis for other in jax.tree.leaves(others) for axis in jax.typeof(other).mat.varying}
    return jax.tree.map(lambda x: jax.lax.pcast(x, tuple(axes - jax.typeof(x).mat.varying), to="varying"), x)


def names(entry: Any) -> tuple[str, ...]:
    """The mesh axes in one entry of a PartitionSpec."""
    return (entry,) if isinstance(entry, str) else tuple(entry or ())


def reshaped(x: Array, shape: Sequence[int], spec: Sequence[Any]) -> Array:
    """`spec` counts only on explicit axes, where JAX cannot always tell it."""
    sharding = jax.typeof(x).sharding
    wanted = sharding.update(spec=PartitionSpec(*spec)) if sharding.mesh.explicit_axes else None
    return jax.lax.reshape(x, tuple(shape), out_sharding=wanted)


def gathered(x: Array) -> Array:
    sharding = jax.typeof(x).sharding
    return jax.sharding.reshard(x, sharding.update(spec=PartitionSpec())) if sharding.mesh.explicit_axes else x
