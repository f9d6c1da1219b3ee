"""The steps that configure and build the project."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from .cudnn_versions import Cudnn
from .project import CORES, ROOT
from .steps import Step
from .toolkit import Toolkit

# Results of searches, which an earlier run may have cached for other versions.
_FORGET = (
    "CUDNN_INCLUDE_DIR",
    "CUDNN_LIBRARY",
    "CUDNN_FRONTEND_CUDA*",
    "Catch2_DIR",
    "nlohmann_json_DIR",
    "pybind11_DIR",
)


def configure(folder: Path, toolkit: Toolkit, cudnn: Cudnn, options: Mapping[str, object]) -> Step:
    definitions = {
        "CUDAToolkit_ROOT": toolkit.root,
        "CUDNN_PATH": cudnn.prefix(),
        "Python_EXECUTABLE": sys.executable,
        "CMAKE_EXPORT_COMPILE_COMMANDS": True,
        **options,
    }
    command = ["cmake", "-GNinja", "-S", str(ROOT), "-B", str(folder), "--no-warn-unused-cli"]
    command += [f"-U{name}" for name in _FORGET] + [f"-D{name}={value}" for name, value in definitions.items()]
    return Step(f"configure against cuDNN {cudnn}", command)


def build(folder: Path, target: str = "all") -> Step:
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(CORES)
    return Step(f"build {target}", ["cmake", "--build", folder, "--parallel", jobs, "--target", target])
