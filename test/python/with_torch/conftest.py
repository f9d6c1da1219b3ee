import os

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

    class Planned:
        def __init__(self, built, *_):
            self.graph, self.key = built

        def run(self, buffers):
            assert [x.dtype for x in buffers] == [layout[1] for layout in self.key[1]]
            launches.append(self.key)

    def build(form, layouts, _):
        return plan(cudnn, describe(form, layouts, device_property=device), compile_kernels=False), (form, layouts)

    monkeypatch.setattr(routing, "architecture", lambda _: (9, 0))
    for name, value in {
        "build": build,
        "Plan": Planned,
        "_plans": {},
        "is_capturing": bool,
        "current_stream": bool,
    }.items():
        monkeypatch.setattr(plans, name, value)
    for name in ("_exact", "_uses", "_tensors"):
        monkeypatch.setattr(lengths, name, {})
    routing.objections.cache_clear()
    yield launches
    routing.objections.cache_clear()


@pytest.fixture
def emulator(planner, monkeypatch):
    """As `planner`, and the reference computes each launch on the tensors' memory."""
    note = plans.Plan.run

    def run(self, buffers):
        note(self, buffers)
        emulated.execute(self.graph, buffers)

    monkeypatch.setattr(plans.Plan, "run", run)
    monkeypatch.setattr(
        plans, "empty_strided", lambda size, stride, dtype: torch.empty_strided(size, stride, dtype=dtype)
    )
    monkeypatch.setattr(shortcuts, "is_on_current_gpu", lambda x: x.is_cpu)
    monkeypatch.setattr(shortcuts, "_known", {})
    return planner


@pytest.fixture(autouse=True)
def _emulate_if_asked(request):
    if EMULATED in [
        x for x in getattr(getattr(request.node, "callspec", None), "params", {}).values() if type(x) is str
    ]:
        request.getfixturevalue("emulator")
