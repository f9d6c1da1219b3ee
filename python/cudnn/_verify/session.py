"""What `cudnn.verify` does."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._compiled_module import build_plan_policy, cudnnGraphNotSupportedError
from .._graph.pygraph import pygraph
from .._reference.evaluation import evaluate
from .._reference.given import random_nodes, read_inputs, read_masks
from .._reference.structure import Structure
from .comparison import Expectation
from .in_place import read_pairs
from .launch import Launcher
from .philox import dumped_mask, mask_faults
from .samples import Sampler
from .saved import make_consistent
from .verification import Verification


def _indices(plans: Any) -> list[int] | None:
    """None stands for the selected plan or for all."""
    if plans is None or (isinstance(plans, str) and plans == "all"):
        return None
    listed = [plans] if isinstance(plans, str) or not hasattr(plans, "__iter__") else list(plans)
    if not listed or not all(hasattr(x, "__index__") and not isinstance(x, bool) for x in listed):
        raise ValueError(f'plans must be None, "all", an index or a list of indices, not {plans!r}')
    return [operator.index(x) for x in listed]


def _build(graph: pygraph, plans: Any, indices: list[int] | None, notes: list[str]) -> dict[int | None, str]:
    """The names of the plans to run, by index. Building selects, so the selection is put back."""
    graph._finish_build()
    if graph.is_zero_element_graph():
        return {None: "no plan"}
    if plans is not None and graph._is_lowered():
        graph.build_plans()  # It keeps the selection, unless a filter has barred that since.
    selected = graph.get_plan_name()
    if plans is None:
        return {None: selected}
    if indices is None:
        graph.build_plans(build_plan_policy.ALL)
    names = [graph.get_plan_name_at_index(i) for i in range(graph.get_execution_plan_count())]
    built: dict[int | None, str] = {}
    try:
        for index in indices or [names.index(name) for name in dict.fromkeys(names)]:
            try:
                built[index] = graph.build_plan_at_index(index).get_plan_name()
            except (cudnnGraphNotSupportedError, RuntimeError) as error:
                if indices:
                    raise
                notes.append(f"not run: {error}")
    finally:
        graph.build_plan_at_index(names.index(selected))
    if not built:
        raise cudnnGraphNotSupportedError("\n".join(notes))
    return built


def _remarks(expectation: Expectation) -> list[str]:
    counts = {
        "are NaN by the reference, and so cannot be told from unwritten ones": expectation.defined
        & np.isnan(expectation.expected),
        "have no bound on their error, and were not compared": expectation.unbounded,
    }
    return [f"{where.sum()} elements of {expectation.tensor} {text}" for text, where in counts.items() if where.any()]


@np.errstate(all="ignore")
def verify(
    graph: object,
    inputs: Mapping[Any, Any] | None = None,
    plans: Any = None,
    seed: int = 0,
    handle: int | None = None,
    random_mask: Any = None,
    in_place: Mapping[Any, Any] | None = None,
    launcher_type: type[Launcher] = Launcher,
) -> Verification:
    structure = Structure(graph)
    indices = _indices(plans)
    if not hasattr(seed, "__index__") or seed < 0:
        raise ValueError(f"seed must be an int, 0 or more, not {seed!r}")
    given, masks = read_inputs(structure, inputs), read_masks(structure, random_mask)
    shared = read_pairs(structure, in_place)
    launcher_type.device.require_gpu()
    notes: list[str] = []
    names = _build(structure.graph, plans, indices, notes)

    # Values of our own choice may happen to leave an output with nothing to check.
    for attempt in range(1 if len(given) == len(structure.inputs) else 3):
        values, all_masks = Sampler(structure, given, seed + attempt).fill(), dict(masks)
        dumped = [x for x in random_nodes(structure) if x not in masks and x.tag != "RNG"]
        dumped = [] if structure.graph.is_zero_element_graph() else dumped
        all_masks |= {node: dumped_mask(node, values, handle, launcher_type) for node in dumped}
        make_consistent(structure, values, given, all_masks)
        # The reference goes first: it refuses lengths and indices that would take a kernel out of its memory.
        evaluation = evaluate(structure, values, all_masks, follow_errors=True)
        expectations = {x: Expectation(evaluation, x) for x in structure.outputs}
        launcher = launcher_type(structure, values, handle, shared)
        blind = [x for x, expectation in expectations.items() if expectation.is_blind(launcher.layouts[x].present)]
        if not blind:
            break

    notes += [f"the dropout mask of {x} is the GPU's own; only its share of zeros was checked" for x in dumped]
    notes += [remark for expectation in expectations.values() for remark in _remarks(expectation)]
    faults = [fault for node in dumped for fault in mask_faults(node, all_masks[node])]
    faults += [
        f"no element of {x} could be checked: for these inputs the reference gives NaN or no bound on the error"
        for x in blind
    ]
    checks = []
    for index, name in names.items():
        try:
            outcome = launcher.run(index)
        except RuntimeError as error:
            raise RuntimeError(f"running plan {name}: {error}") from error
        faults += [f"{name} {fault}" for fault in outcome.faults]
        for x, expectation in expectations.items():
            checks.append(expectation.check(outcome.outputs[x], launcher.layouts[x].present, name, index))
    return Verification(tuple(checks), tuple(faults), tuple(notes))
