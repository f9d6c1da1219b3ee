import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cudnn
from support import gpu
from support.planning import new_graph

FRAMEWORKS = {Path(__file__).with_name(f"with_{name}"): name for name in ("torch", "jax")}
# No folder, here and in child processes, unless a test names one. The library reads this at its first build.
os.environ["CUDNN_FRONTEND_CACHE_DIR"] = ""


def pytest_ignore_collect(collection_path, config):
    """A framework loads a cuDNN, so its tests are collected only when asked for, by path or as with `-m torch`."""
    wanted, name = config.getoption("markexpr"), FRAMEWORKS.get(collection_path)
    if name and (name not in wanted or f"not {name}" in wanted):
        named = [Path(config.invocation_params.dir, x.partition("::")[0]).resolve() for x in config.args]
        return not any(path.is_relative_to(collection_path) for path in named) or None
    return None


def pytest_itemcollected(item):
    if name := FRAMEWORKS.get(item.path.parent):
        item.add_marker(name)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu.available():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("graphviz") and not shutil.which("dot"):
        pytest.skip("needs Graphviz")


def pytest_pyfunc_call(pyfuncitem):
    if not (pyfuncitem.get_closest_marker("hides_gpu") and gpu.available()):
        return None
    command = [sys.executable, "-m", "pytest", "-q", pyfuncitem.nodeid]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTEST_ADDOPTS": ""}
    done = subprocess.run(
        command, cwd=pyfuncitem.config.rootpath, env=hidden, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
    return True


@pytest.fixture
def graph():
    """An empty graph for the H100 profile."""
    return new_graph(cudnn)


@pytest.fixture
def gpu_graph():
    """An empty graph for the GPU of this machine."""
    return new_graph(cudnn, None)


@pytest.fixture
def empty_cache():
    """The plan cache empty and with no folder, before the test and after."""

    def reset():
        cudnn.plan_cache.set_directory(None)
        cudnn.plan_cache.set_capacity(512)
        cudnn.plan_cache.clear()

    reset()
    yield
    reset()
