import os
from collections import Counter

import pytest
import torch

import cudnn
from cudnn.torch._core import routing
from cudnn.torch._cudnn import lengths, plans
from cudnn.torch._cudnn.graphs import describe
from cudnn.torch._dispatch import shortcuts
from support import emulated
from support.planning import plan
from support.torch_cases import EMULATED


@pytest.fixture(autouse=True, scope="session")
def _torch_has_not_brought_another_cudnn():
    assert cudnn.backend_version() == int(os.environ.get("CUDNN_FRONTEND_TEST_VERSION", cudnn.backend_version()))


@pytest.fixture
def planner(monkeypatch):
    """Has CPU tensors routed as on an H100. cuDNN plans each graph and nothing runs. Gives the launches."""
    launches, device = [], cudnn.create_device_properties(cudnn.device_profile("h100"))

    def build(form, layouts):
        graph = plan(cudnn, describe(form, layouts, device_property=device), compile_kernels=False)
        return emulated.Planned(graph, (form, layouts), launches)

    def empty_strided(size, stride, dtype):
        return torch.empty_strided(size, stride, dtype=dtype)

    monkeypatch.setattr(routing, "architecture", lambda _: (9, 0))
    for name, value in {"build": build, "calls": Counter(), "empty_strided": empty_strided}.items():
        monkeypatch.setattr(plans, name, value)
    for name in ("_exact", "_uses"):
        monkeypatch.setattr(lengths, name, {})
    routing.objections.cache_clear()
    plans._plan_or_reason.cache_clear()
    yield launches
    routing.objections.cache_clear()
    plans._plan_or_reason.cache_clear()


@pytest.fixture
def emulator(planner, monkeypatch):
    """As `planner`, and the reference computes each launch on the tensors' memory."""
    monkeypatch.setattr(emulated.Planned, "run", lambda self, buffers: emulated.execute(self.graph, buffers))
    monkeypatch.setattr(shortcuts, "is_on_current_gpu", lambda x: x.is_cpu)
    yield planner
    shortcuts.known.shortcuts.clear()


@pytest.fixture(autouse=True)
def _emulate_if_asked(request):
    if EMULATED in [
        x for x in getattr(getattr(request.node, "callspec", None), "params", {}).values() if type(x) is str
    ]:
        request.getfixturevalue("emulator")
