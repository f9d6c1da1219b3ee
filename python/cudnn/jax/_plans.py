"""Built graphs, and the text by which a compiled program names each.

The text is part of the key in JAX's compilation cache, so it must be equal in every process. A blob would not be, since
cuDNN leaves stray bytes in its plans. With the text, a process that only loads a program can build the plan again.
"""

from __future__ import annotations

import collections
import hashlib
import json
import weakref
from typing import Any, Callable

import jax

from .. import _compiled_module as native
from .._graph.pygraph import pygraph

_built: weakref.WeakValueDictionary[str, Plan] = weakref.WeakValueDictionary()
# A function may be gone by the time that a program which was lowered from it is compiled.
_recent: collections.deque[Plan] = collections.deque(maxlen=64)


def on_gpu(work: Callable[[], Any]) -> Any:
    """Does the work with the first of this process's GPUs as the current one."""
    return native._on_gpu(jax.local_devices(backend="cuda")[0].local_hardware_id, work)


class Plan:
    """The plan that a graph has selected. It takes the build steps that are left."""

    def __init__(self, graph: pygraph) -> None:
        on_gpu(graph._finish_build)
        self.blob, self.workspace = graph.serialize(as_bytes=True), graph.get_workspace_size()
        self.uids = set(graph._variant_pack_uids())
        if graph._results():
            engines = [graph.get_plan_name(), *(part.plan for part in graph.explain().parts)]
            facts = {"graph": json.loads(repr(graph)), "engines": engines, "workspace": self.workspace}
        else:
            facts = {"loaded": hashlib.sha256(self.blob).hexdigest()}
        self.text = json.dumps(facts, separators=(",", ":"))

    def offered(self) -> Plan:
        """This plan or an equal one. While that lives, `blob_of` finds it."""
        plan = _built.setdefault(self.text, self)
        _recent.append(plan)
        return plan


def blob_of(text: str) -> bytes:
    """C++ calls this when XLA compiles or loads a program."""
    if plan := _built.get(text):
        return plan.blob
    facts, graph = json.loads(text), pygraph()
    if "graph" in facts:
        graph.deserialize(json.dumps(facts["graph"]))
        plan = Plan(graph)
        if json.loads(plan.text)["engines"] == facts["engines"] and plan.workspace <= facts["workspace"]:
            return plan.blob
    raise RuntimeError(
        "this program was compiled for a plan that this process does not have, and that a plain build does not give: "
        "one that was tuned, filtered or loaded, or is for another cuDNN or GPU. Compile the function again here"
    )
