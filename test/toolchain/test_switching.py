"""This distribution and NVIDIA's own the same folder. The recipe of docs/install.md leads from any mix to either."""

import importlib.util
import os
from pathlib import Path

import pytest
from compiling import NO_JSON, compile_cleanly, setting
from installing import Environment, copy_of_checkout, stand_in

from support.manual_commands import commands_of

NVIDIA = "nvidia-cudnn-frontend"


@pytest.fixture(params=["a stand-in", "the real wheel"])
def theirs(request, tmp_path):
    if request.param == "a stand-in":
        files = {"cudnn/__init__.py": "__version__ = '1.35.1'", "cudnn/_pygraph.py": "", "cudnn/theirs/__init__.py": ""}
        return stand_in(tmp_path, NVIDIA, "1.35.1", files=files | {"include/cudnn_frontend.h": "#error theirs"})
    setting("THOROUGH")
    Environment(tmp_path / "downloader").pip("download", "--no-deps", "--dest", tmp_path, f"{NVIDIA}==1.35.1")
    return next(tmp_path.glob("*.whl"))


def test_from_theirs_through_both_mixes_to_ours_and_back(theirs, wheel, tmp_path):
    environment, checkout = Environment(tmp_path / "environment"), copy_of_checkout(tmp_path / "checkout")
    both = f"NVIDIA's {NVIDIA} 1.35.1 is installed in {environment.site / 'cudnn'} too"

    recipes = commands_of("test_from_theirs_through_both_mixes_to_ours_and_back")
    uninstall, install_ours, install_alias, uninstall_again, install_theirs = recipes

    def follow(command):
        """A folder stands for the index, so the build takes the tools and the module that this run has."""
        variables = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_FIND_LINKS": str(tmp_path), "TMPDIR": str(tmp_path)}
        if command == install_ours:
            (tmp_path / "tools").mkdir()
            for part in Path(importlib.util.find_spec("setuptools").origin).parents[1].iterdir():
                if part.name.startswith(("setuptools", "_distutils_hack")):
                    (tmp_path / "tools" / part.name).symlink_to(part)
            variables |= {"PYTHONPATH": str(tmp_path / "tools"), "PIP_NO_BUILD_ISOLATION": "0"}  # 0 turns it off.
            variables |= {"CUDNN_FRONTEND_PREBUILT_MODULE": setting("MODULE"), "CUDNN_PATH": setting("CUDNN")}
            variables |= {"CUDAToolkit_ROOT": os.environ["CUDAToolkit_ROOT"]}  # noqa: SIM112
        environment.shell(command, folder=checkout, **variables)

    def install(*wheels):
        environment.install("--no-deps", *wheels)

    def refusal():
        return environment.run("-m", "cudnn", "alias", status=3).stderr

    def remove_both(command):
        follow(command)
        assert [
            file
            for name in ("cudnn", "include")
            for file in (environment.site / name).rglob("*.*")
            if file.suffix != ".pyc"
        ] == []

    install(theirs, stand_in(tmp_path, "client", "1", [f"{NVIDIA}>=1.34.0"]))
    install(wheel)
    warning = environment.run("-c", "import cudnn").stderr
    assert (
        warning.startswith("<string>:1: RuntimeWarning: " + both)
        and f"pip uninstall {NVIDIA} cudnn-frontend" in warning
    )

    install("--force-reinstall", theirs)
    assert both in refusal()
    assert f"Problem: {both}" in environment.run("-m", "cudnn", "doctor", status=1).stdout

    environment.pip("uninstall", "--yes", NVIDIA)
    assert "has lost" in refusal() and "cudnn/__init__.py" in environment.run("-m", "cudnn", "doctor", status=1).stdout

    remove_both(uninstall)
    follow(install_ours)
    assert NVIDIA in environment.pip("check", status=1)
    follow(install_alias)
    environment.pip("check")
    assert environment.value("cudnn.__version__") == wheel.name.split("-")[1]
    about = f"__import__('importlib.metadata').metadata.distribution('{NVIDIA}')"
    assert "It is not NVIDIA's package" in environment.value(f"{about}.metadata['Summary']")
    # As TransformerEngine's build finds its headers.
    include = Path(environment.value(f"{about}.locate_file('include')"))
    for header in ("cudnn_frontend.h", "cudnn_frontend/graph_interface.h"):
        files = compile_cleanly("g++", "-M", NO_JSON, "-include", include / header, "-xc++", os.devnull, include=False)
        assert str(environment.site / "cudnn/include/cudnn_frontend/graph.h") in map(os.path.normpath, files.split())

    remove_both(uninstall_again)
    follow(install_theirs)
    assert environment.run("-c", "import cudnn; print(cudnn.__version__)").stdout == "1.35.1\n"


@pytest.mark.parametrize("version", ["", "1.x", "1.34\nRequires-Dist: other", "../1", "01.2"])
def test_the_alias_refuses_what_is_no_version(installed, version, tmp_path):
    assert repr(version) in installed.run("-m", "cudnn", "alias", tmp_path, "--version", version, status=2).stderr
    assert list(tmp_path.iterdir()) == []
