"""What is wrong with an installation, and the cure, from what the probes found."""

from __future__ import annotations

import importlib.metadata
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _mixing

Facts = dict[str, dict[str, Any]]
FATAL = "loading it ended the process"


class Finding(NamedTuple):
    level: str  # A "problem" keeps graphs from working; a "note" limits what can be done.
    subject: str
    text: str
    cure: str


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _cuda_major(libraries: Facts) -> int:
    """That of cuDNN, else that of the driver, else the newest."""
    version = libraries.get("cudnn", {}).get("cuda") or libraries.get("driver", {}).get("version") or "13"
    return min(max(_numbers(version)[0], 12), 13)


def _distributions(folder: str) -> Iterator[Finding]:
    if damage := _mixing.overlap(folder) or _mixing.loss(folder):
        yield Finding("problem", "distribution", damage, _mixing.CURE)
    for distribution in importlib.metadata.distributions(name="nvidia-cudnn-frontend"):
        theirs = str(distribution.locate_file("cudnn"))
        # RECORD itself, since `files` leaves out those that are gone. The alias owns none of that folder.
        owns_files = re.search(r'^"?cudnn/', distribution.read_text("RECORD") or "", re.MULTILINE)
        if owns_files and os.path.realpath(theirs) != os.path.realpath(folder):
            name = f"NVIDIA's nvidia-cudnn-frontend {distribution.version}"
            text = f"{name} is in {theirs}; the order of sys.path decides which one `import cudnn` finds"
            yield Finding("note", "distribution", text, "pip uninstall nvidia-cudnn-frontend")


def _cudnn_wheels(library: str) -> Iterator[Finding]:
    """The wheels for CUDA 12 and 13 own the same files."""
    cu12, cu13 = (
        {os.path.realpath(str(x.locate_file("nvidia/cudnn/lib"))) for x in importlib.metadata.distributions(name=name)}
        for name in ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13")
    )
    if (folder := os.path.dirname(library)) in cu12 & cu13:
        text = f"nvidia-cudnn-cu12 and nvidia-cudnn-cu13 are both installed in {folder}, so one overwrote the other"
        cure = "pip uninstall both, and install the one for your CUDA, which is that of torch if you have it"
        yield Finding("problem", "cudnn wheels", text, cure)


def _cudnn(libraries: Facts, frontend: dict[str, Any], compiled: bool) -> Iterator[Finding]:
    main, wheel = libraries["cudnn"], f"nvidia-cudnn-cu{_cuda_major(libraries)}"
    if main["error"]:
        cure = f"pip install {wheel}, or put the folder of libcudnn.so.9 on LD_LIBRARY_PATH"
        yield Finding("problem", "cudnn", f"cuDNN 9 cannot be loaded: {main['error']}", cure)
        return
    cure = f"keep one whole release first on LD_LIBRARY_PATH, or clear that and pip install --force-reinstall {wheel}"
    home, version = os.path.dirname(main["path"]), main.get("version")
    parts = {name: part for name, part in libraries.items() if name.startswith("cudnn_")}
    graph = parts.get("cudnn_graph")
    if graph and (graph["error"] or os.path.dirname(graph["path"]) != home):
        parts = {"cudnn_graph": graph}  # The others are built on it, so their faults follow from its own.
    for name, part in parts.items():
        if not part["path"]:  # NVIDIA's JIT distribution has only some of them.
            yield Finding("note" if compiled else "problem", name, f"{part['file']} is missing: {part['error']}", cure)
        elif version and (part.get("version") or version) != version:
            yield Finding("problem", name, f"{part['path']} is of cuDNN {part['version']}, not {version}", cure)
        elif os.path.dirname(part["path"]) != home:
            text = f"{part['path']} is from another folder than {main['path']}, so releases may be mixed"
            yield Finding("problem", name, text + (f". It fails: {part['error']}" if part["error"] else ""), cure)
        elif part["error"]:
            yield Finding("problem", name, f"{part['file']} cannot be loaded: {part['error']}", cure)
    if version and _numbers(version) < (9,):
        yield Finding("problem", "cudnn", f"cuDNN {version} is too old; 9 is needed", f"pip install --upgrade {wheel}")
    elif version and _numbers(version)[:2] > _numbers(frontend["headers"])[:2]:
        text = f"this package was built with the headers of cuDNN {frontend['headers']}, so it refuses newer features"
        yield Finding("note", "frontend", text, f"install it again, with CUDNN_PATH set to cuDNN {version}")


def _driver(libraries: Facts) -> Iterator[Finding]:
    driver, needed = libraries["driver"], libraries.get("cudnn", {}).get("cuda")
    if driver["error"]:
        cure = "install NVIDIA's driver, or start the container with --gpus. With no GPU, cuda-compat's libcuda will do"
        yield Finding("problem", "driver", f"the driver cannot be loaded: {driver['error']}", cure)
    elif needed and _numbers(driver.get("version") or needed)[0] < _numbers(needed)[0]:
        text = f"the driver is for CUDA {driver['version']}, and this cuDNN for CUDA {needed}"
        yield Finding("problem", "driver", text, "upgrade the driver, or install a cuDNN for the driver's CUDA")
    elif driver.get("status") == "CUDA_ERROR_NO_DEVICE":
        text = "no GPU is visible, so plans can be built for a device profile but not run"
        yield Finding("note", "gpu", text, "if there is one, check nvidia-smi and CUDA_VISIBLE_DEVICES")
    elif driver.get("status", "CUDA_SUCCESS") != "CUDA_SUCCESS":
        cure = "check nvidia-smi, and that no stub or other version of libcuda.so.1 is on LD_LIBRARY_PATH"
        yield Finding("problem", "driver", f"the driver does not start: {driver['status']}", cure)


def _companions(libraries: Facts, compiled: bool) -> Iterator[Finding]:
    """Some releases of cuDNN do without these, so one that is missing is a problem only if nothing compiled."""
    suffix = "-cu12" if _cuda_major(libraries) == 12 else ""
    for name, title, wheel in (
        ("cudart", "the CUDA runtime", "nvidia-cuda-runtime"),
        ("nvrtc", "NVRTC", "nvidia-cuda-nvrtc"),
        ("cublasLt", "cuBLASLt", "nvidia-cublas"),
    ):
        if error := libraries.get(name, {}).get("error"):
            harmless = compiled and error != FATAL and not (name == "cudart" and libraries["driver"].get("gpus"))
            cure = f"pip install {wheel}{suffix}, or put a folder with a whole {libraries[name]['file']} first on "
            yield Finding("note" if harmless else "problem", name, f"{title} fails: {error}", f"{cure}LD_LIBRARY_PATH")


def diagnose(libraries: Facts, frontend: dict[str, Any], kernel: dict[str, Any]) -> list[Finding]:
    """Problems come first."""
    compiled = "plan" in kernel
    findings = list(_distributions(frontend["path"]))
    if "cudnn" in libraries:
        findings += [*_cudnn_wheels(libraries["cudnn"]["path"] or ""), *_cudnn(libraries, frontend, compiled)]
    if "driver" in libraries:
        findings += [*_driver(libraries), *_companions(libraries, compiled)]
    explained = any(finding.level == "problem" for finding in findings)
    cure = (
        "cure the problems above" if explained else "set CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr for cuDNN's log"
    )
    if frontend["error"]:
        findings.append(Finding("problem", "frontend", f"while loading the libraries, {frontend['error']}", cure))
    if "error" in kernel:
        # The first lines hold the cause; the rest repeat it for other engines.
        text = "\n".join(kernel["error"].splitlines()[:4])
        findings.append(Finding("problem", "kernel", f"a small kernel could not be compiled: {text}", cure))
    return sorted(findings, key=lambda finding: finding.level != "problem")
