"""cudnn.reference and cudnn.verify. NumPy is imported by their first call."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

from .verification import Verification


def _require_packages(function: str) -> None:
    for name in ("numpy", "ml_dtypes"):
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise ImportError(
                f"cudnn.{function} needs NumPy and ml_dtypes, and {name} cannot be imported; "
                'run pip install numpy "ml_dtypes>=0.5"',
                name=name,
            ) from error


def reference(
    graph: Any, inputs: Mapping[Any, Any] | None = None, *, rounded: bool = True, random_mask: Any = None
) -> Mapping[Any, Any]:
    """Evaluates a graph on the CPU in float64, from each operation's definition. It needs no GPU and no plan.

    Keys are tensors, uids or names, in `inputs` and in the result. Values are NumPy, torch or DLPack arrays with their
    tensors' dims and types, or Python numbers. The array of a ragged tensor is its packed memory. The results are NumPy
    arrays of the outputs' types or, with `rounded=False`, float64. `random_mask` stands in for random numbers.
    """
    _require_packages("reference")
    from .._reference import results

    return results.reference(graph, inputs, rounded, random_mask)


def verify(
    graph: Any,
    inputs: Mapping[Any, Any] | None = None,
    *,
    plans: str | int | Sequence[int] | None = None,
    seed: int = 0,
    handle: int | None = None,
    random_mask: Any = None,
    in_place: Mapping[Any, Any] | None = None,
) -> Verification:
    """Runs plans on the GPU and compares each element of each output with `reference`. The result is true if all agree.

    Inputs that are left out are made from `seed`. `plans` is "all", an index or a list of them; the default is the
    selected plan. The build steps that are left are taken, and the selection stays. The given arrays are only read.
    `in_place` maps outputs to the inputs whose memory they share in the run.
    """
    _require_packages("verify")
    from . import session

    return session.verify(graph, inputs, plans, seed, handle, random_mask, in_place)
