"""pip as a new user runs it: an isolated build, and the libraries of an extra. Each case downloads and compiles."""

import os
import shutil
from pathlib import Path

import pytest
from compiling import run, setting
from installing import Environment, copy_of_checkout


@pytest.fixture
def new(tmp_path):
    """Makes environments whose library path has the driver at most. They take gigabytes, so they are removed."""
    setting("THOROUGH")
    driver = os.environ["CUDNN_FRONTEND_TEST_DRIVER_PATH"]
    yield lambda name: Environment(tmp_path / name, LD_LIBRARY_PATH=driver)
    shutil.rmtree(tmp_path)


def check(environment, major):
    environment.attend_with_its_own_libraries(major)
    assert "No problem was found" in environment.run("-m", "cudnn", "doctor").stdout
    assert Path(environment.value("cudnn.get_cmake_dir()"), "cudnn_frontend-config.cmake").is_file()
    assert environment.value("'optimized' * cudnn._compiled_module._optimized") == "optimized"


def test_one_wheel_serves_cuda_12_and_13(new, tmp_path):
    new("builder").pip("wheel", "--wheel-dir", tmp_path, copy_of_checkout(tmp_path / "source"))
    (wheel,) = tmp_path.glob("*.whl")
    for major in (12, 13):
        environment = new(f"cu{major}")
        environment.pip("install", f"{wheel}[cu{major}]")
        check(environment, major)
        shutil.rmtree(environment.folder)


def test_the_sdist(new, sdist):
    environment = new("environment")
    environment.pip("install", f"{sdist}[cu13]")
    check(environment, 13)


def test_a_git_url(new, tmp_path):
    source = copy_of_checkout(tmp_path / "source")
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        run(*git, *arguments)
    environment = new("environment")
    environment.pip("install", f"cudnn-frontend[cu13] @ git+file://localhost{source}")  # pip 23 wants a host.
    check(environment, 13)
