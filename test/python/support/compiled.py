"""Runs the backend of torch.compile on a GPU or, with regions that are described for an H100, on CPU tensors."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

import cudnn.torch
from cudnn.torch._backend import region, translation
from cudnn.torch._cudnn import plans

from . import emulated, simulated
from .planning import profile_options

GPU = pytest.param("gpu", marks=pytest.mark.gpu)
# The reference runs a region that is only validated. In a simulation, its plan is built and runs.
ENGINES, ALL_ENGINES = ["reference", GPU], ["reference", "simulation", GPU]


def _by_reference(self, buffers, _):
    emulated.execute(self.graph, buffers)


def _by_own_kernels(self, buffers, workspace):
    if not self.graph.get_plan_name().startswith("split"):
        return _by_reference(self, buffers, workspace)
    return simulated.run(self.graph, [x.data_ptr() for x in buffers], workspace.data_ptr())


def stand_in(patch, simulates=False):
    patch.setattr(translation, "DEVICE", "cpu")
    patch.setattr(region, "MACHINE", profile_options(cudnn, "h100"))
    patch.setattr(region.Region, "_launch", _by_own_kernels if simulates else _by_reference)
    patch.setattr(plans, "empty_strided", lambda *layout: torch.empty_strided(*layout[:2], dtype=layout[2]))
    if not simulates:
        patch.setattr(region.Region, "build", lambda self, _: self.graph.validate())


def start(patch, engine):
    """Gives the device. New memory is filled with NaN, so that what a region leaves unwritten shows."""
    if engine != "gpu":
        stand_in(patch, engine == "simulation")
    allocate = plans.empty_strided

    def poisoned(*layout):
        made = allocate(*layout)
        made.untyped_storage().fill_(255)
        return made

    patch.setattr(plans, "empty_strided", poisoned)
    torch.compiler.reset()
    cudnn.torch.compile_reports(clear=True)
    return "cuda" if engine == "gpu" else "cpu"


def compiled(function, **options):
    return torch.compile(function, backend="cudnn", **options)


def random_tensors(shapes, device, dtype=torch.float32, seed=0):
    """Eighths, whose products are exact in TF32."""
    generator = torch.Generator().manual_seed(seed)
    return [(torch.randn(x, generator=generator) * 8).round().div(8).to(device, dtype).requires_grad_() for x in shapes]


def results_and_gradients(function, inputs):
    results = tree_leaves(function(*inputs))
    learned = [x for x in results if x.requires_grad]
    seeds = [x.detach().to(y.dtype) for x, y in zip(random_tensors([x.shape for x in learned], "cpu", seed=1), learned)]
    seeds = [x.to(y.device) for x, y in zip(seeds, learned)]
    wanted = [x for x in inputs if x.requires_grad]
    return results + (list(torch.autograd.grad(learned, wanted, seeds, allow_unused=True)) if learned else [])


def check(function, inputs, run=None, **tolerances):
    """Compares with PyTorch's own results on the CPU. Gives the reports."""
    found = results_and_gradients(run or compiled(function, fullgraph=True), inputs)
    wanted = results_and_gradients(function, [x.detach().cpu().requires_grad_(x.requires_grad) for x in inputs])
    for i, (x, y) in enumerate(zip(found, wanted, strict=True)):
        limits = tolerances or ({"rtol": 1e-4, "atol": 1e-4} if y is not None and y.dtype == torch.float32 else {})
        torch.testing.assert_close(x, y, **limits, check_device=False, equal_nan=True, msg=lambda m, i=i: f"{i}: {m}")
    return cudnn.torch.compile_reports(clear=True)
