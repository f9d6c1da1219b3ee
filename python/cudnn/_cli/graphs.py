"""The commands that take a saved graph."""

from __future__ import annotations

import argparse
import os
import re
import textwrap
from typing import Any

from .. import _compiled_module as native
from .. import plan_cache
from .._graph import graphviz
from .cache import use_folder
from .outcome import NO, UNAVAILABLE, YES, Outcome, Stop
from .saved import DOCTOR, GRAPH_ERRORS, Saved, load


def _check_output(arguments: argparse.Namespace) -> None:
    paths = arguments.graph, arguments.output
    if arguments.output and all(map(os.path.exists, paths)) and os.path.samefile(*paths):
        raise Stop(f"{arguments.output} is the graph itself; write to another file")


def _write(path: str, data: bytes) -> None:
    try:
        with open(path, "wb") as file:
            file.write(data)
    except OSError as error:
        raise Stop(f"cannot write {path}: {error.strerror}") from None


def _replayed(saved: Saved, works: bool, text: str, facts: dict[str, Any]) -> Outcome:
    version = native.backend_version_string()
    lines = [f"Device: {saved.device}; cuDNN {version}", text]
    broken = not works and bool(
        re.search(r"CUDNN_STATUS_\w*(PREREQUISITE_MISSING|SUBLIBRARY_)|cudnnCreate, which", text)
    )
    if broken and "cudnn doctor" not in text:
        lines.append(f"The graph may not be at fault: {DOCTOR}")
    if saved.error:
        lines += ["", "When it was saved:", textwrap.indent(saved.error, "  ")]
    if saved.error and works:
        lines.append("Plan filters and heuristic modes are not saved. They, the GPU or the installation may differ.")
    facts = {**facts, "device": saved.device, "cudnn": version, "saved_error": saved.error}
    return Outcome(YES if works else UNAVAILABLE if broken else NO, "\n".join(lines), facts)


def explain(arguments: argparse.Namespace) -> Outcome:
    saved = load(arguments.graph, arguments.device, builds=True)
    try:
        found = saved.graph.explain()
    except GRAPH_ERRORS as error:  # A refusal is an answer, so this is the machine's fault.
        raise Stop(f"{error}; {DOCTOR}", UNAVAILABLE) from None
    facts = {
        "supported": found.supported,
        "step": found.step,
        "reasons": list(found.reasons),
        "suggestions": [
            {key: getattr(x, key) for key in ("change", "plan", "json", "second_json")} for x in found.suggestions
        ],
        "plan": found.plan,
    }
    return _replayed(saved, found.supported, str(found).rstrip(), facts)


def draw(arguments: argparse.Namespace) -> Outcome:
    _check_output(arguments)
    output = None if arguments.output == "-" else arguments.output
    ending = os.path.splitext(output or "")[1].lower()
    kind = arguments.format or {"": "dot", ".dot": "dot", ".gv": "dot", ".svg": "svg"}.get(ending)
    if not kind:
        raise Stop(f"cannot draw a {ending} file; write .svg or .dot, which Graphviz converts")
    graph = load(arguments.graph, arguments.device, builds=False).graph
    picture = graph.to_dot(arguments.expand)
    if kind == "svg":
        try:
            picture = graphviz.to_svg(picture)
        except RuntimeError as error:
            raise Stop(str(error), UNAVAILABLE) from None
    if not output:
        return Outcome(YES, picture, {"format": kind, "picture": picture})
    _write(output, picture.encode())
    return Outcome(YES, "", {"format": kind, "output": output})


def build(arguments: argparse.Namespace) -> Outcome:
    _check_output(arguments)
    if arguments.output == "-":
        raise Stop("a plan blob is binary; name a file for it")
    saved = load(arguments.graph, arguments.device, builds=True)
    graph, folder = saved.graph, use_folder(arguments.cache)
    modes = [getattr(native.heur_mode, mode) for mode in arguments.mode or ("A", "FALLBACK")]
    try:
        graph.build(modes)
        blob = bytes(graph.serialize(as_bytes=True)) if arguments.output else b""
    except GRAPH_ERRORS as error:
        return _replayed(saved, False, f"Not built: {error}", {"built": False, "error": str(error)})

    plan = None if graph.is_zero_element_graph() else graph.get_plan_name()
    workspace, counts = graph.get_workspace_size(), plan_cache.statistics()
    lines = [
        f"Built {plan}, with a workspace of {workspace} bytes" if plan else "Built: it has no elements, so no plan"
    ]
    if arguments.output:
        _write(arguments.output, blob)
        lines.append(f"Wrote {len(blob)} bytes to {arguments.output}")
    if folder and plan:
        plan_cache.clear()  # Only the memory, so that a second build shows what another process would find.
        graph.build(modes)
        if not plan_cache.statistics().disk_hits:
            raise Stop(f"the plan was built, but the cache {folder} could not keep it")
        lines.append(
            f"The cache {folder} {'already had it' if counts.disk_hits else f'has {counts.disk_entries} entries'}"
        )
    facts = {"built": True, "plan": plan, "workspace": workspace, "output": arguments.output, "cache": folder}
    return _replayed(saved, True, "\n".join(lines), {**facts, "from_cache": counts.disk_hits > 0})
