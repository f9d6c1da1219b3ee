"""Builds the extension module with CMake, which finds the CUDA and cuDNN headers (see cmake/)."""

import os
import re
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


class CMakeBuild(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "Python_EXECUTABLE": sys.executable,
            "CUDNN_FRONTEND_BUILD_PYTHON_BINDINGS": "ON",
            "CUDNN_FRONTEND_BUILD_SAMPLES": "OFF",
            "CUDNN_FRONTEND_BUILD_TESTS": "OFF",
            "CUDNN_FRONTEND_SKIP_JSON_LIB": "ON",
            "CUDNN_FRONTEND_PYTHON_OUTPUT": Path(self.get_ext_fullpath(extension.name)).resolve().parent,
        }
        # An earlier build may have found other headers, or tools in a temporary environment that is gone.
        folder = Path(self.build_temp, "cmake")
        shutil.rmtree(folder, ignore_errors=True)
        generator = ["-G", "Ninja"] if shutil.which("ninja") else []
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        subprocess.run(["cmake", "-S", str(ROOT), "-B", str(folder), *generator, *definitions], check=True)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count() or 1)
        subprocess.run(["cmake", "--build", str(folder), "--config", "Release", "--parallel", jobs], check=True)


setup(version=version(), ext_modules=[Extension("cudnn._compiled_module", [])], cmdclass={"build_ext": CMakeBuild})
