"""Checks the formatting, and runs clang-tidy, ruff and mypy. It fetches what is missing."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from . import cmake, cudnn_versions, libraries, programs, python_packages, tidy, toolkit
from .driver import Driver
from .project import BUILD, ROOT
from .steps import Runner, Step
from .store import Store

LINTERS = ("ruff==0.17.8", "mypy==2.5.0")
LOADED = "-DNV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING"
SOURCE_FOLDERS = ("include", "python", "samples", "test", "benchmark", "tools")
# Scripts in different folders may share a name, which one run of mypy would refuse.
TYPED = (
    ("python/cudnn", "setup.py"),
    ("tools", "tools/quickstart", "tools/test", "tools/lint", "tools/fuzz"),
    ("benchmark",),
    ("samples/python",),
)


def _files(*suffixes: str) -> list[Path]:
    return sorted(file for name in SOURCE_FOLDERS for file in (ROOT / name).rglob("*") if file.suffix in suffixes)


def _format(store: Store, runner: Runner, fix: bool) -> None:
    mode = ["-i"] if fix else ["--dry-run", "--Werror"]
    runner.run(Step("clang-format", [programs.clang_tool(store, "clang-format"), *mode, *_files(".h", ".cpp", ".cu")]))
    ruff = [sys.executable, "-m", "ruff"]
    runner.run(Step("ruff check", [*ruff, "check", *(["--fix"] if fix else []), "."]))
    runner.run(Step("ruff format", [*ruff, "format", *([] if fix else ["--check"]), "."]))


def _types(runner: Runner) -> None:
    for paths in TYPED:
        runner.run(Step(f"mypy {paths[0]}", [sys.executable, "-m", "mypy", *paths]))


def _tidy(store: Store, runner: Runner) -> None:
    folder = BUILD / "lint"
    programs.provide_build_tools(store)
    cuda = toolkit.provide(store, Driver())
    cudnn = cudnn_versions.newest(store, cuda)
    json_include = libraries.provide_json(store, folder)
    libraries.provide_catch2(store)
    # A precompiled header would count as a system header, and so would all of ours that it includes.
    options = {
        "CMAKE_UNITY_BUILD": False,  # Each file needs its own line of flags.
        "CUDNN_FRONTEND_BUILD_PYTHON_BINDINGS": True,
        "CMAKE_DISABLE_PRECOMPILE_HEADERS": True,
    }
    if runner.run(cmake.configure(folder, cuda, cudnn, options)):
        system = [f"-isystem{path}" for path in (cudnn.prefix() / "include", *cuda.include_folders)]
        flags = (f"-I{ROOT / 'include'}", *system, f"-idirafter{json_include}", LOADED)
        tidy.run(runner, programs.clang_tool(store, "clang-tidy"), folder, _files(".cpp", ".cu"), flags)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true", help="only format the files and apply ruff's fixes")
    parser.add_argument("--no-tidy", action="store_true", help="leave out clang-tidy, which takes minutes")
    parser.add_argument("--offline", action="store_true", help="download nothing")
    arguments = parser.parse_args()

    store, runner = Store(arguments.offline), Runner()
    python_packages.provide(store, *LINTERS)
    _format(store, runner, arguments.fix)
    if not arguments.fix:
        python_packages.provide(store, *python_packages.TESTS)  # For numpy's types and pybind11's headers.
        _types(runner)
        if not arguments.no_tidy:
            _tidy(store, runner)
    return runner.finish(store.report_skips())
