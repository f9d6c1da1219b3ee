"""Built graphs, and launching them on torch's current stream."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import create_handle, cudnnGraphNotSupportedError, heur_mode, pygraph, set_stream
from .graphs import Form, Layout, describe

CAPACITY = 256
calls: Counter[str] = Counter(fwd=0, bwd=0)

# The public forms of these take ten times as long. A build of torch for the CPU has none of them.
current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
current_device: Any = getattr(torch._C, "_cuda_getDevice", None)
is_capturing: Any = getattr(torch._C, "_cuda_isCurrentStreamCapturing", None)


def _empty_strided(size: tuple[int, ...], stride: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(size, stride, dtype=dtype, device="cuda")


# On the current device. This is how compiled code allocates, at a third of the cost.
empty_strided: Any = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", _empty_strided)


class _Handles(threading.local):
    """One for each thread and device. A thread that ends leaves its handles to later ones."""

    idle: dict[int, list[Any]] = {}  # noqa: RUF012

    class Held:
        def __init__(self, device: int) -> None:
            self.pool, self.stream = _Handles.idle.setdefault(device, []), -1
            try:
                self.handle = self.pool.pop()
            except IndexError:
                self.handle = create_handle()

        def __del__(self) -> None:
            if hasattr(self, "handle"):
                self.pool.append(self.handle)

    def __init__(self) -> None:
        self.held: dict[int, _Handles.Held] = {}

    def on(self, device: int, stream: int) -> Any:
        held = self.held.get(device) or self.held.setdefault(device, self.Held(device))
        if held.stream != stream:
            set_stream(held.handle, stream)
            held.stream = stream
        return held.handle


_handles = _Handles()


def build(form: Form, layouts: Sequence[Layout], device: int) -> pygraph:
    graph = describe(form, layouts, handle=_handles.on(device, current_stream(device)))
    graph.check_buffers = False  # The plan was chosen for the buffers, and may be for a larger bucket of lengths.
    graph.build([heur_mode.A, heur_mode.FALLBACK])
    return graph


class Plan:
    def __init__(self, graph: pygraph, form: Form, operands: int, device: int) -> None:
        self.graph, self.index, self.uids = graph, device, tuple(range(operands))
        self.counter = "bwd" if form.backward else "fwd"
        self.workspace = graph.get_workspace_size()

    def run(self, buffers: Sequence[Tensor]) -> None:
        """Its device must be the current one."""
        stream = current_stream(self.index)
        if stream and is_capturing():  # The default stream is never captured.
            _captured.add(self)
        workspace = empty_strided((self.workspace,), (1,), torch.uint8) if self.workspace else 0
        self.graph.execute(buffers, workspace, _handles.on(self.index, stream), None, None, None, self.uids)
        calls[self.counter] += 1


# A string is the reason that cuDNN has no plan. The least recently used entry is the first.
_plans: dict[object, Plan | str] = {}
_captured: set[Plan] = set()  # CUDA graphs use their kernels, and do not say for how long.
_lock = threading.Lock()


def plan_for(form: Form, layouts: tuple[Layout, ...], device: int) -> Plan:
    key = form, layouts, device
    with _lock:
        found = _plans.pop(key, None)
        if found is not None:
            _plans[key] = found
    if found is None:
        try:
            found = Plan(build(form, layouts, device), form, len(layouts), device)
        except cudnnGraphNotSupportedError as error:
            found = str(error)
        with _lock:
            _plans[key] = found
            while len(_plans) > CAPACITY:
                del _plans[next(iter(_plans))]
    if isinstance(found, str):
        raise cudnnGraphNotSupportedError(found)
    return found


def served_plan_names() -> list[str]:
    """The names of the plans that are held now."""
    with _lock:
        return [plan.graph.get_plan_name() for plan in _plans.values() if isinstance(plan, Plan)]
