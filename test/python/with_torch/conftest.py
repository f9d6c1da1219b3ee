import os

import pytest
import torch

import cudnn
from cudnn.torch._core import routing
from cudnn.torch._cudnn import plans
from cudnn.torch._dispatch import shortcuts
from support import emulated
from support.torch_cases import EMULATED


@pytest.fixture(autouse=True, scope="session")
def _torch_has_not_brought_another_cudnn():
    assert cudnn.backend_version() == int(os.environ.get("CUDNN_FRONTEND_TEST_VERSION", cudnn.backend_version()))


@pytest.fixture
def planner(monkeypatch):
    """Has CPU tensors routed as on an H100. cuDNN plans each graph and nothing runs. Gives the launches."""
    yield emulated.plan_for_an_h100(monkeypatch)
    routing.objections.cache_clear()
    plans._plan_or_reason.cache_clear()


@pytest.fixture
def emulator(planner, monkeypatch):
    """As `planner`, and the reference computes each launch on the tensors' memory."""
    emulated.run_by_reference(monkeypatch)
    yield planner
    shortcuts.known.shortcuts.clear()


@pytest.fixture(autouse=True)
def _emulate_if_asked(request):
    if EMULATED in [
        x for x in getattr(getattr(request.node, "callspec", None), "params", {}).values() if type(x) is str
    ]:
        request.getfixturevalue("emulator")


@pytest.fixture
def engine(request, monkeypatch, tmp_path):
    """The device on which the backend of torch.compile runs, with nothing traced before."""
    from support import compiled  # It imports the compiler, which takes seconds.

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    precision = torch.get_float32_matmul_precision()
    torch.backends.cuda.matmul.allow_tf32 = True
    yield compiled.start(monkeypatch, getattr(request, "param", "reference"))
    torch.set_float32_matmul_precision(precision)
