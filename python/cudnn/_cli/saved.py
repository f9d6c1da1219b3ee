"""Reads a saved graph, with the error and the device profile that CUDNN_FRONTEND_DUMP_DIR left beside it."""

from __future__ import annotations

import json
import os
import sys
from typing import NamedTuple

from .. import _compiled_module as native
from .._graph.pygraph import pygraph
from .._graph.saved import _BLOB_MAGIC
from .._runtime.devices import device_profile
from .outcome import UNAVAILABLE, Stop

GRAPH_ERRORS = (native.cudnnGraphNotSupportedError, RuntimeError, ValueError)
_MOST_BYTES = 1 << 28
DOCTOR = "`python -m cudnn doctor` checks the installation"


class Saved(NamedTuple):
    graph: pygraph
    device: str  # "local", a bundled name or a file.
    error: str | None  # What the program that saved it was told.


def _read(path: str) -> bytes:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise Stop(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MOST_BYTES:
        raise Stop(f"{path} is larger than {_MOST_BYTES >> 20} MiB")
    return data


def _sibling(path: str, ending: str) -> str | None:
    sibling = path.removesuffix(".graph.json") + ending
    return sibling if path.endswith(".graph.json") and os.path.isfile(sibling) else None


def _require_cudnn() -> int:
    try:
        return native.backend_version()
    except RuntimeError:
        raise Stop(f"cuDNN 9 cannot be loaded; {DOCTOR}", UNAVAILABLE) from None


def _profile(device: str) -> str | bytes:
    try:
        return device_profile(device)
    except ValueError as error:
        if not os.path.exists(device):
            raise Stop(f"{error}. Nor is it a file, or local") from None
    return _read(device)


def _properties(device: str, profile: str | bytes) -> native.device_properties:
    if _require_cudnn() < 91200:
        raise Stop(f"a device profile needs cuDNN 9.12.0; running {native.backend_version_string()}", UNAVAILABLE)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Or cuDNN would load the kernels into a GPU that they are not for.
    try:
        return native.create_device_properties(profile)
    except RuntimeError as error:
        if "SUBLIBRARY" in str(error):
            raise Stop(f"{error}; {DOCTOR}", UNAVAILABLE) from None
        raise Stop(f"{device}: {error}") from None


def _graph(path: str) -> pygraph:
    name = "standard input" if path == "-" else path
    if path == "-" and sys.stdin is None:
        raise Stop("standard input is closed")
    data = _read(path)
    if data.startswith(_BLOB_MAGIC):
        raise Stop(f"{name} is a plan blob, which holds no operations; give the graph's JSON, as repr(graph) writes it")
    graph = pygraph()
    try:
        graph.deserialize(data)
    except GRAPH_ERRORS as error:
        raise Stop(f"{name}: {error}") from None
    return graph


def load(path: str, chosen: str | None, builds: bool) -> Saved:
    """A graph that is only drawn needs neither cuDNN nor a device."""
    structure = json.loads(repr(_graph(path)))
    if chosen:
        structure["context"]["sm_version"] = -1  # It would stand in for the architecture of the chosen device.
    device = chosen or _sibling(path, ".device.json") or "local"
    properties = None
    if device != "local":
        profile = _profile(device)
        try:
            properties = _properties(device, profile)
        except Stop as stop:
            if builds or stop.code != UNAVAILABLE:
                raise
    elif builds and _require_cudnn() and native._current_device() < 0:
        raise Stop("there is no GPU here; name one with --device, such as --device h100", UNAVAILABLE)
    graph = pygraph(device_property=properties)
    graph.deserialize(json.dumps(structure))
    error = _sibling(path, ".error.txt")
    return Saved(graph, device, _read(error).decode(errors="replace").strip() if error else None)
