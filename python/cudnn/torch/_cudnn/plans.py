"""Built graphs, of which those used last are kept."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import cudnnGraphNotSupportedError, heur_mode, pygraph
from .graphs import Form, Layout, describe

CAPACITY = 256
calls: Counter[str] = Counter(fwd=0, bwd=0)

# The public form takes ten times as long. A build of torch for the CPU lacks it.
current_device: Any = getattr(torch._C, "_cuda_getDevice", None)


def _empty_strided(size: tuple[int, ...], stride: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(size, stride, dtype=dtype, device="cuda")


# On the current device. This is how compiled code allocates, at a third of the cost.
empty_strided: Any = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", _empty_strided)


def _is_small(form: Form, layouts: Sequence[Layout]) -> bool:
    """Whether it is a plain forward pass that takes the GPU less time than its launch takes the host."""
    (batch, heads, queries, _), keys = layouts[0][2], layouts[1][2][2]
    is_plain = {layout[0] for layout in layouts} <= {"q", "k", "v", "o", "stats"} and not (form.program or form.softcap)
    return is_plain and keys <= 128 and batch * heads * -(-queries // 64) <= 128


def build(form: Form, layouts: Sequence[Layout], **machine: Any) -> pygraph:
    """For the current device, unless `machine` describes another."""

    def built(has_workspace: bool) -> pygraph:
        graph = describe(form, layouts, **machine)
        graph.check_buffers = False  # The plan was chosen for the buffers, and may be for a larger bucket of lengths.
        if not has_workspace:
            graph.deselect_workspace_greater_than(0)
        graph.build([heur_mode.A, heur_mode.FALLBACK])
        return graph

    if _is_small(form, layouts):  # The engine for large calls clears a counter in its workspace before each launch.
        with contextlib.suppress(cudnnGraphNotSupportedError):
            return built(False)
    return built(True)


class Plan:
    """All that a native recipe reads of it."""

    def __init__(self, graph: pygraph, form: Form, operands: int) -> None:
        self.graph, self.execute, self.uids = graph, graph.execute, tuple(range(operands))
        self.allocate, self.workspace, self.byte = empty_strided, graph.get_workspace_size(), torch.uint8
        self.calls, self.counter = calls, "bwd" if form.backward else "fwd"


_held: weakref.WeakSet[Plan] = weakref.WeakSet()


@functools.lru_cache(maxsize=CAPACITY)
def _plan_or_reason(form: Form, layouts: tuple[Layout, ...], device: int) -> Plan | str:
    try:
        plan = Plan(build(form, layouts), form, len(layouts))
    except cudnnGraphNotSupportedError as error:
        return str(error)
    _held.add(plan)
    return plan


def plan_for(form: Form, layouts: tuple[Layout, ...], device: int) -> Plan:
    found = _plan_or_reason(form, layouts, device)
    if isinstance(found, str):
        raise cudnnGraphNotSupportedError(found)
    return found


def served_plan_names() -> list[str]:
    """The names of the plans that are held now."""
    return sorted(plan.graph.get_plan_name() for plan in _held.copy())
