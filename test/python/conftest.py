import pytest

import cudnn
from support import gpu
from support.planning import new_graph


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu.available():
        pytest.skip("needs a GPU")


@pytest.fixture
def graph():
    """An empty graph for the H100 profile."""
    return new_graph(cudnn)


@pytest.fixture
def gpu_graph():
    """An empty graph for the GPU of this machine."""
    return new_graph(cudnn, None)
