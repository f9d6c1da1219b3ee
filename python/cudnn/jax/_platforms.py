"""A primitive whose code is chosen, and traced, only when JAX knows the platform that it compiles for."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Callable

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir, xla

Code = Callable[..., Sequence[Array]]

_primitive = Primitive("cudnn")
_primitive.multiple_results = True
_primitive.def_impl(functools.partial(xla.apply_primitive, _primitive))
_primitive.def_abstract_eval(lambda *_, results, **__: results)


def lower(code: str, context: Any, *operands: Any, **parameters: Any) -> Any:
    return mlir.lower_fun(parameters[code], multiple_results=True)(context, *operands)


mlir.register_lowering(_primitive, functools.partial(lower, "on_gpu"), platform="cuda")
mlir.register_lowering(_primitive, functools.partial(lower, "elsewhere"))


def by_platform(arrays: Sequence[Array], on_gpu: Code, elsewhere: Code, model: Code) -> list[Array]:
    """`model` never runs. Its results only show the types of the others', with their shardings."""
    results = tuple(jax.make_jaxpr(model)(*arrays).out_avals)
    return list(_primitive.bind(*arrays, on_gpu=on_gpu, elsewhere=elsewhere, results=results))
