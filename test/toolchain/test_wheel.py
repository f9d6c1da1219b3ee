"""What the sdist and the wheel hold, and the wheel once it is installed."""

import importlib.util
import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from compiling import INCLUDE, PROGRAMS, ROOT, needed_libraries, run, setting
from installing import FOLDERS, Environment, backend, copy_of_checkout, stand_in

# What torch 2.11 pins in its builds for CUDA 12.8 and 13.0.
TORCH_PINS = {
    "cu12": "cudnn-cu12==9.19.0.56 cublas-cu12==12.8.4.1 cuda-nvrtc-cu12==12.8.93 cuda-runtime-cu12==12.8.90",
    "cu13": "cudnn-cu13==9.19.0.56 cublas==13.1.0.3 cuda-nvrtc==13.0.88 cuda-runtime==13.0.96",
}
needs_mypy = pytest.mark.skipif(not importlib.util.find_spec("mypy"), reason="mypy is not installed")


def sources(folder, base):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix not in (".so", ".pyc"))
    return {file.relative_to(base).as_posix() for file in files if not file.parent.name.endswith(".egg-info")}


def test_the_sdist_has_every_source_and_nothing_built(sdist):
    with tarfile.open(sdist) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    expected = {"CMakeLists.txt", "CMakePresets.json", "LICENSE.txt", "README.md", "pyproject.toml", "setup.py"}
    assert expected.union(*(sources(ROOT / name, ROOT) for name in FOLDERS)) - names == set()
    assert [name for name in names if name.endswith((".so", ".pyc"))] == []


def test_the_wheel_has_the_package_the_headers_and_no_path_of_its_build(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (metadata,) = (text.decode() for name, text in files.items() if name.endswith("/METADATA"))
    assert "\nName: cudnn-frontend\n" in metadata and "\nSummary: An independent" in metadata
    assert "Provides-Dist" not in metadata

    config = {name for name in files if name.startswith("cudnn/share/cmake/cudnn_frontend/")}
    expected = sources(ROOT / "python/cudnn", ROOT / "python") | {f"cudnn/{name}" for name in sources(INCLUDE, ROOT)}
    assert {"cudnn/py.typed", "cudnn/_compiled_module.pyi", "cudnn/include/cudnn_frontend.h"} <= expected
    others = {name for name in files if ".dist-info/" not in name} - config
    assert others == expected | {f"cudnn/{Path(setting('MODULE')).name}"}
    assert config
    for path in (wheel.parent, setting("CUDNN"), os.environ["CUDAToolkit_ROOT"] + "/include"):  # noqa: SIM112
        assert [name for name in config if os.fsencode(path) in files[name]] == []


def test_the_installed_wheel_attends_and_links_no_cuda(installed):
    assert installed.attend()["cudnn"] == setting("VERSION")
    (module,) = installed.site.glob("cudnn/*.so")
    assert [name for name in needed_libraries(module) if name.startswith(("libcu", "libnv"))] == []


@needs_mypy
def test_the_installed_types_pass_a_program_and_catch_its_mistakes(installed, tmp_path):
    shutil.copy(PROGRAMS / "installed.py", tmp_path)
    (tmp_path / "wrong.py").write_text("import cudnn\ncudnn.pygraph().tensor([1]).set_dim('8')\ncudnn.heur_mode.C\n")
    options = ["--strict", "--config-file=", f"--python-executable={installed.python}", "--no-error-summary"]
    printed = run(sys.executable, "-m", "mypy", *options, "installed.py", "wrong.py", cwd=tmp_path, status=1).stdout
    assert [line.partition(": ")[0] for line in printed.splitlines() if ": error:" in line] == [
        "wrong.py:2",
        "wrong.py:3",
    ]


@needs_mypy
def test_the_stubs_match_the_module(installed, tmp_path):
    # What pybind11 gives each class: its metaclass, a marker, and a constructor that only raises.
    allowed = tmp_path / "allowed.txt"
    allowed.write_text(
        ".*\\.__pybind11_.*\n"
        "cudnn._compiled_module.(Explanation|PlanPart|Suggestion|device_properties|kernel_cache).__init__\n"
    )
    command = [sys.executable, "-m", "mypy.stubtest", "--concise", "--allowlist", allowed, "--ignore-unused-allowlist"]
    package = tmp_path / "cudnn"
    package.mkdir()
    for file in (*installed.site.glob("cudnn/_compiled_module.*"), installed.site / "cudnn" / "_enums.py"):
        shutil.copy(file, package)
    (package / "__init__.py").touch()
    printed = run(*command, "cudnn._compiled_module", cwd=tmp_path, status=1).stdout.splitlines()
    assert printed and [line for line in printed if not line.endswith("metaclass differs")] == []


@pytest.mark.parametrize("extra", TORCH_PINS)
def test_an_extra_keeps_what_torch_has_pinned(extra, wheel, tmp_path):
    """Each library has a newer release within reach, which a new environment takes."""
    pins = dict(f"nvidia-{pin}".split("==") for pin in TORCH_PINS[extra].split())
    for name, version in pins.items():
        stand_in(tmp_path, name, version)
        stand_in(tmp_path, name, f"{version.partition('.')[0]}.99")
    environment = Environment(tmp_path / "environment", PIP_FIND_LINKS=str(tmp_path))

    def additions():
        report = environment.pip("install", "--no-index", "--dry-run", "--quiet", "--report=-", f"{wheel}[{extra}]")
        return {each["metadata"]["name"] for each in json.loads(report)["install"]}

    assert additions() == {"cudnn-frontend", *pins}
    environment.install(stand_in(tmp_path, "torch", "2.11.0", [f"{name}=={version}" for name, version in pins.items()]))
    assert additions() == {"cudnn-frontend"}


def test_the_build_asks_only_for_the_headers_that_it_is_not_given(tmp_path):
    setting("MODULE")
    source = copy_of_checkout(tmp_path)
    needs = backend("get_requires_for_build_wheel", source, CUDNN_PATH="", CUDAToolkit_ROOT="given")
    assert "nvidia-cudnn" in needs and "nvidia-cuda" not in needs
    needs = backend("get_requires_for_build_editable", source, CUDNN_PATH="given", CUDAToolkit_ROOT="")
    assert "nvidia-cudnn" not in needs and "nvidia-cuda-runtime" in needs


def test_the_build_passes_arguments_to_cmake(tmp_path):
    (tmp_path / "stop.cmake").write_text('message(FATAL_ERROR "the argument came through")')
    variables = {"CUDNN_FRONTEND_PREBUILT_MODULE": setting("MODULE"), "CMAKE_ARGS": f"-C '{tmp_path}/stop.cmake'"}
    with pytest.raises(AssertionError, match="the argument came through"):
        backend("build_wheel", copy_of_checkout(tmp_path / "source"), tmp_path, **variables)
