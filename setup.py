"""Builds the extension module with CMake, and installs the C++ headers and their CMake package beside it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


def version() -> str:
    header = (ROOT / "include" / "cudnn_frontend_version.h").read_text(encoding="utf-8")
    return ".".join(re.findall(r"#define CUDNN_FRONTEND_(?:MAJOR|MINOR|PATCH)_VERSION (\d+)", header))


def cuda_headers() -> dict[str, Path]:
    """The wheels that tools/pip_backend.py asked for come before the machine's toolkit, which may be too old."""
    if not os.environ.get("CUDAToolkit_ROOT"):  # noqa: SIM112
        for root in (Path(entry, "nvidia", "cu13").resolve() for entry in sys.path):
            if all((root / "include" / name).is_file() for name in ("cuda.h", "crt/host_config.h", "nv/target")):
                return {"CUDAToolkit_ROOT": root}
    return {}


class CMakeBuild(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        module = Path(self.get_ext_fullpath(extension.name)).resolve()
        package, prebuilt = module.parent, os.environ.get("CUDNN_FRONTEND_PREBUILT_MODULE")
        if prebuilt and Path(prebuilt).name != module.name:
            raise SystemExit(f"CUDNN_FRONTEND_PREBUILT_MODULE is {prebuilt}, but this Python needs a {module.name}")
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_INSTALL_INCLUDEDIR": "include",
            "CMAKE_INSTALL_DATADIR": "share",
            "Python_EXECUTABLE": sys.executable,
            "CUDNN_FRONTEND_BUILD_PYTHON_BINDINGS": not prebuilt,
            "CUDNN_FRONTEND_BUILD_SAMPLES": False,
            "CUDNN_FRONTEND_BUILD_TESTS": False,
            "CUDNN_FRONTEND_SKIP_JSON_LIB": True,
            "CUDNN_FRONTEND_INSTALL_WITHOUT_JSON": False,
            "CUDNN_FRONTEND_PYTHON_OUTPUT": package,
            **cuda_headers(),
        }
        # An earlier build may have left files that are gone since, or the paths of a temporary environment.
        folder = Path(self.build_temp, "cmake")
        for stale in (folder, package / "include", package / "share"):
            shutil.rmtree(stale, ignore_errors=True)
        arguments = ["--no-warn-unused-cli", *(["-G", "Ninja"] if shutil.which("ninja") else [])]
        arguments += [f"-D{name}={value}" for name, value in options.items()]
        arguments += shlex.split(os.environ.get("CMAKE_ARGS", ""))
        subprocess.run(["cmake", "-S", str(ROOT), "-B", str(folder), *arguments], check=True)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count() or 1)
        subprocess.run(["cmake", "--build", str(folder), "--config", "Release", "--parallel", jobs], check=True)
        subprocess.run(["cmake", "--install", str(folder), "--config", "Release", "--prefix", str(package)], check=True)
        if prebuilt:
            shutil.copy(prebuilt, module)


setup(version=version(), ext_modules=[Extension("cudnn._compiled_module", [])], cmdclass={"build_ext": CMakeBuild})
