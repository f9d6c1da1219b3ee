import json
import os

import jax
import pytest

from cudnn.jax import _launch
from support import jax_emulated

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Several processes share the GPU.
if not jax_emulated.HAS_GPU:
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")  # The time goes into compiling.
jax.config.update("jax_num_cpu_devices", 4)
# With callbacks that read their arrays, XLA's few threads could all end up waiting.
jax.config.update("jax_cpu_enable_async_dispatch", False)


@pytest.fixture(autouse=True)
def device(request, monkeypatch):
    """It is "cpu", unless the test is parametrized with "gpu", "emulated" or "handler"."""
    name = getattr(request, "param", "cpu")
    if name == "gpu" and not jax_emulated.HAS_GPU:
        pytest.skip("needs JAX's CUDA plugin")
    if name == "emulated":
        jax_emulated.emulate(monkeypatch)
    if name == "handler":
        jax_emulated.lower_as_for_an_h100(monkeypatch)
    with jax.default_device(jax.devices("cuda" if name == "gpu" else "cpu")[0]):
        if name == "gpu":  # XLA uses this memory again, so what is left unwritten shows.
            jax.block_until_ready([jax.numpy.full(size, -1) for size in [2**10, 2**14, 2**18, 2**22] * 8])
        yield name
    jax_emulated.forget()


@pytest.fixture
def launches(device, monkeypatch):
    """The operations of each graph for which a call is lowered."""
    found, call_plan = [], _launch.call_plan

    def noted(plan, *arguments):
        found.append([node["tag"] for node in json.loads(plan.text).get("graph", {"nodes": []})["nodes"]])
        return call_plan(plan, *arguments)

    monkeypatch.setattr(_launch, "call_plan", noted)
    return found
