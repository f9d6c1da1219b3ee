"""Fetches what is missing, builds everything once, and runs the tests on several versions of cuDNN."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import cmake, cudnn_versions, driver, libraries, matrix, programs, python_packages, pytorch, sanitizers, toolkit
from .cudnn_versions import Cudnn
from .project import BUILD, CORES, ROOT, SetupError, inherited, say, search_path
from .steps import Runner, Step
from .store import Store

FOLDER = BUILD / "test"
PARTS = {
    "cpp": "the C++ tests and samples",
    "python": "the Python tests",
    "toolchain": "the compiler, CMake and pip tests",
}
VERSION_TESTS = ("version_tests_loaded", "version_tests_old_linked", "version_tests_old_loaded")
SAMPLES = tuple(f"sample_{source.stem}" for source in sorted((ROOT / "samples" / "cpp").glob("*.cpp")))

# The tests of what depends on torch's release: its hooks, compiler, autograd, DTensor and tensor objects.
_NEAR_TORCH = (
    "backend",
    "backend_rules",
    "overrides",
    "enable",
    "shortcuts",
    "sdpa_modes",
    "flex_blocks",
    "flex_shapes",
    "distributed",
    "context_parallel",
    "torch_buffers",
)


def _pytest(name: str, variables: dict[str, str], *arguments: str) -> Step:
    command = [sys.executable, "-m", "pytest", "-q", "-n", str(CORES), "--dist", "worksteal", *arguments]
    # Each worker has one core. Without bytecode, every new process would compile torch and NumPy again.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(FOLDER / "bytecode")}
    variables = variables | bytecode | {"OMP_NUM_THREADS": "1"}
    return Step(name, command, variables, shows_output=True)


class Suite:
    """Making one provides all that its parts need, and drops the parts that cannot run."""

    def __init__(self, store: Store, parts: set[str], sanitize: bool) -> None:
        self.store, self.parts, self.sanitize = store, parts, sanitize
        self.variables: dict[str, str] = {}
        self.has_catch2 = False
        self.torch_path: list[Path] | None = None
        self.newest_torch: Path | None = None
        # A test of the tools starts them as this one was started.
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
            self.variables[f"CUDNN_FRONTEND_TEST_USERS_{name}"] = os.environ.get(name, "")
        self.jax_path: list[Path] | None = None
        programs.provide_build_tools(store)
        self.driver = driver.provide(store)
        self.toolkit = toolkit.provide(store, self.driver)
        self.json_include = libraries.provide_json(store, FOLDER)
        if parts & {"python", "toolchain"}:
            python_packages.provide(store, *python_packages.TESTS)
        self.matrix = matrix.provide(store, self.toolkit)
        if "cpp" in parts:
            self._provide_for_cpp()
        if "python" in parts:
            self._provide_for_python()
        if "toolchain" in parts:
            self._provide_for_toolchain()

    def _provide_for_cpp(self) -> None:
        try:
            libraries.provide_catch2(self.store)
            self.has_catch2 = True
        except SetupError as error:
            self.store.skip("the C++ tests, but not the samples", error)
        compiler = os.environ.get("CXX") or "c++"
        if self.sanitize and not sanitizers.links(compiler, "-fsanitize=address,undefined"):
            self.store.skip("ASan and UBSan in the C++ tests", f"{compiler} lacks their runtime libraries")
            self.sanitize = False

    def _provide_for_python(self) -> None:
        if not Path(sysconfig.get_path("include"), "Python.h").is_file():
            self.store.skip("the Python tests", f"{sys.executable} has no Python.h; install its development package")
            self.parts.remove("python")
            return
        try:
            programs.provide_graphviz(self.store)
        except SetupError as error:
            self.store.skip("the SVG pictures; Graphviz's dot on the PATH would do", error)
        try:
            folder = python_packages.nvidia_frontend(self.store, self.toolkit.major)
            self.variables["CUDNN_FRONTEND_TEST_NVIDIA"] = str(folder)
        except SetupError as error:
            self.store.skip("the comparisons with NVIDIA's frontend", error)
        try:
            self.torch_path = pytorch.provide(self.store, self.toolkit)
            self.newest_torch = pytorch.provide_newest(self.store, self.toolkit)
        except SetupError as error:
            self.store.skip("the tests that need torch", error)
        try:
            self.jax_path = python_packages.jax(self.store)
        except SetupError as error:
            self.store.skip("the tests that need JAX", error)
        try:
            self.variables["CUDNN_FRONTEND_TEST_FLASHINFER"] = str(python_packages.flashinfer(self.store))
        except SetupError as error:
            self.store.skip("the calls of FlashInfer", error)

    def _provide_for_toolchain(self) -> None:
        if self.store.offline:
            self.store.skip("the manual's commands that download", "--offline forbids downloads")
        else:
            self.variables["CUDNN_FRONTEND_TEST_DEPS"] = str(self.store.root)
        try:
            self.variables["CUDNN_FRONTEND_TEST_OLDEST_INCLUDE"] = str(cudnn_versions.oldest_headers(self.store))
        except SetupError as error:
            self.store.skip("compiling against the oldest cuDNN headers", error)
        for compiler in ("g++", "clang++"):
            if not shutil.which(compiler):
                self.store.skip(f"compiling with {compiler}", "it is not installed")
        if clang := programs.recent_clang():
            self.variables["CUDNN_FRONTEND_TEST_RECENT_CLANG"] = clang
        else:
            self.store.skip("compiling with Clang 16 or later and libc++", "they are not installed")
        if "python" in self.parts:
            self._provide_for_wheel()
        try:
            self.variables["CUDNN_FRONTEND_TEST_NVCC"] = str(toolkit.provide_nvcc(self.store, self.toolkit))
        except SetupError as error:
            self.store.skip("compiling with nvcc", error)

    def _provide_for_wheel(self) -> None:
        try:
            python_packages.provide(self.store, python_packages.SETUPTOOLS)
        except SetupError as error:
            self.store.skip("the tests of the sdist and the wheel", error)
            return
        module = ROOT / "python" / "cudnn" / f"_compiled_module{sysconfig.get_config_var('EXT_SUFFIX')}"
        self.variables["CUDNN_FRONTEND_TEST_MODULE"] = str(module)
        try:
            python_packages.provide(self.store, python_packages.MYPY)
        except SetupError as error:
            self.store.skip("the checks of the wheel's type stubs", error)

    def _on(self, cudnn: Cudnn) -> dict[str, str]:
        return {**self.variables, **cudnn.environment(self.toolkit, self.driver)}

    def configure(self) -> Step:
        options = {
            "CUDNN_FRONTEND_BUILD_TESTS": self.has_catch2,
            "CUDNN_FRONTEND_BUILD_SAMPLES": "cpp" in self.parts,
            "CUDNN_FRONTEND_BUILD_PYTHON_BINDINGS": "python" in self.parts,
            "CUDNN_FRONTEND_TEST_OLD_INCLUDE_DIR": self.matrix.runtimes[0].prefix() / "include",
            "CUDNN_FRONTEND_TEST_SANITIZE": self.sanitize,
            "CMAKE_CXX_FLAGS": f"{os.environ.get('CXXFLAGS', '')} -Werror",
            "CMAKE_SKIP_RPATH": True,  # The library path alone chooses the runtime.
            "FETCHCONTENT_FULLY_DISCONNECTED": self.store.offline,
        }
        return cmake.configure(FOLDER, self.toolkit, self.matrix.runtimes[-1], options)

    def _programs(self, names: Sequence[str], copies: Sequence[Cudnn]) -> Iterator[Step]:
        for name in names:
            for cudnn in copies:
                yield Step(f"{name} on cuDNN {cudnn}", [FOLDER / "bin" / name], self._on(cudnn), name in SAMPLES)

    def cpp_steps(self) -> Iterator[Step]:
        if self.has_catch2:
            yield from self._programs(["cudnn_frontend_tests"], self.matrix.runtimes)
            yield from self._programs(VERSION_TESTS, self.matrix.runtimes + self.matrix.gates_only)

    def sample_steps(self) -> Iterator[Step]:
        return self._programs(SAMPLES, self.matrix.runtimes if self.driver.has_gpu else [self.matrix.main])

    def python_steps(self) -> Iterator[Step]:
        path = {"PYTHONPATH": search_path([ROOT / "python", *inherited("PYTHONPATH")])}
        for cudnn in self.matrix.runtimes:
            subset = "not alone" if cudnn == self.matrix.main else "per_version or (gpu and not alone)"
            yield _pytest(f"Python on cuDNN {cudnn}", self._on(cudnn) | path, "test/python", "-m", subset)
            if self.driver.has_gpu:
                yield _pytest(
                    f"Leaks on cuDNN {cudnn}", self._on(cudnn) | path, "test/python", "-m", "alone", "-n", "0"
                )

    def torch_steps(self) -> Iterator[Step]:
        if self.torch_path is None:
            return
        path = {"PYTHONPATH": search_path([ROOT / "python", *inherited("PYTHONPATH"), *self.torch_path])}
        # torch names the folder of its own cuDNN in a way that outranks the library path.
        first = {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} libcudnn.so.9".strip()}
        for cudnn in self.matrix.runtimes if self.driver.has_gpu else [self.matrix.main]:
            subset = [] if cudnn == self.matrix.main else ["-m", "gpu"]
            variables = self._on(cudnn) | path | first
            yield _pytest(f"Python with torch on cuDNN {cudnn}", variables, "test/python/with_torch", *subset)
        if self.newest_torch:
            newest = search_path([ROOT / "python", *inherited("PYTHONPATH"), self.newest_torch, *self.torch_path])
            variables = self._on(self.matrix.main) | first | {"PYTHONPATH": newest}
            files = [f"test/python/with_torch/test_{name}.py" for name in _NEAR_TORCH]
            yield _pytest("Python with the newest torch", variables, *files, "-m", "not gpu")

    def jax_steps(self) -> Iterator[Step]:
        if self.jax_path is not None:
            path = {"PYTHONPATH": search_path([ROOT / "python", *inherited("PYTHONPATH"), *self.jax_path])}
            yield _pytest("Python with JAX", self._on(self.matrix.main) | path, "test/python/with_jax")

    def toolchain_step(self) -> Step:
        newest = self.matrix.runtimes[-1]
        runtimes = {str(cudnn): self._on(cudnn)["LD_LIBRARY_PATH"] for cudnn in self.matrix.runtimes}
        paths = {
            "CUDNN_FRONTEND_TEST_RUNTIMES": json.dumps(runtimes),
            "CUDNN_FRONTEND_TEST_GPU": str(self.driver.has_gpu),
            "CUDNN_FRONTEND_TEST_DRIVER_PATH": search_path(self.driver.folders),
            "CUDNN_FRONTEND_TEST_CUDNN": str(newest.prefix()),
            "CUDNN_FRONTEND_TEST_CUDA_INCLUDE": search_path(self.toolkit.include_folders),
            "CUDNN_FRONTEND_TEST_CUDART": str(self.toolkit.lib / f"libcudart.so.{self.toolkit.major}"),
            "CUDNN_FRONTEND_TEST_JSON_INCLUDE": str(self.json_include),
            "CUDAToolkit_ROOT": str(self.toolkit.root),
        }
        return _pytest("toolchain", self._on(newest) | paths, "test/toolchain")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="With no part named, all of them run.")
    for part, meaning in PARTS.items():
        parser.add_argument(f"--{part}", action="store_true", help=f"run {meaning}")
    parser.add_argument("--offline", action="store_true", help="download nothing, and run on every installed cuDNN")
    parser.add_argument("--no-sanitizers", action="store_true", help="build the C++ tests without ASan and UBSan")
    parser.add_argument("--setup-only", action="store_true", help="fetch what is missing and configure, then stop")
    arguments = parser.parse_args()

    store = Store(arguments.offline)
    suite = Suite(
        store, {part for part in PARTS if getattr(arguments, part)} or set(PARTS), not arguments.no_sanitizers
    )
    say(f"using CUDA {suite.toolkit.major} in {suite.toolkit.root}, {'a' if suite.driver.has_gpu else 'no'} GPU")
    for cudnn in sorted(suite.matrix.runtimes + suite.matrix.gates_only):
        say(f"using cuDNN {cudnn} in {cudnn.lib}")

    runner = Runner()
    if runner.run(suite.configure()) and not arguments.setup_only and runner.run(cmake.build(FOLDER)):
        if "cpp" in suite.parts:
            runner.run_together(suite.cpp_steps())
            if suite.driver.has_gpu:
                for step in suite.sample_steps():  # One at a time, since they print their speed.
                    runner.run(step)
            else:
                runner.run_together(suite.sample_steps())
        if "python" in suite.parts:
            for step in (*suite.python_steps(), *suite.torch_steps(), *suite.jax_steps()):
                runner.run(step)
        if "toolchain" in suite.parts:
            runner.run(suite.toolchain_step())
    return runner.finish(store.report_skips())
