"""Every Python block of the manual runs, after the earlier blocks of its page and in an empty folder.

With no GPU, graphs are built for the H100 profile, "cuda" stands for the CPU, and a block ends at its first launch.
"""

import functools

import numpy as np
import pytest
import torch

import cudnn
from support.manual import PAGES, blocks, name_of
from support.torch_cases import DEVICES, on_cudnn


class Launch(BaseException):
    pass


def launch(*_, **__):
    raise Launch


def plan_only(monkeypatch):
    graph, profile = cudnn.pygraph, cudnn.create_device_properties(cudnn.device_profile("h100"))
    create, tensor_like, execute = graph.__init__, graph.tensor_like, graph.execute

    def as_if_on_the_gpu(self, model, *arguments, **options):
        is_array = isinstance(model, torch.Tensor) and model.numel() > 1
        return tensor_like(self, model.to("meta") if is_array else model, *arguments, **options)

    def execute_no_op(self, *arguments, **options):
        return (execute if self.is_zero_element_graph() else launch)(self, *arguments, **options)

    monkeypatch.setattr(graph, "__init__", functools.partialmethod(create, device_property=profile))
    monkeypatch.setattr(graph, "tensor_like", as_if_on_the_gpu)
    monkeypatch.setattr(graph, "execute", execute_no_op)
    for name in ("execute_plan_at_index", "tune", "autotune", "warmup"):
        monkeypatch.setattr(graph, name, launch)
    monkeypatch.setattr(cudnn.Graph, "__call__", launch)
    monkeypatch.setattr(cudnn, "verify", launch)
    monkeypatch.setattr(cudnn, "create_handle", launch)


def given(page, device):
    """What a page's text introduces, and its code does not define."""
    if name_of(page) != "docs/python.md":
        return {}
    shapes = {"x": (1, 64, 32), "weight": (1, 32, 48)}
    return {name: torch.randn(dims, dtype=torch.float16, device=device) for name, dims in shapes.items()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("page", [page for page in PAGES if blocks("python", [page])], ids=name_of)
def test_the_examples(page, device, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if device == "cpu":
        plan_only(monkeypatch)
    names = {"cudnn": cudnn, "torch": torch, "np": np, **given(page, device)}
    for block in blocks("python", [page]):
        code = "\n" * (block.line - 1) + block.code.replace('"cuda"', f'"{device}"')
        try:
            with on_cudnn(device):
                exec(compile(code, page, "exec"), names)
        except Launch:
            continue
        if "out = cudnn.torch." in code:  # These are causal, so the first query sees only the first value.
            torch.testing.assert_close(names["out"][:, :, 0], names["v"][:, :, 0])
            assert names["q"].grad.any()
    if device == "cuda":
        torch.cuda.synchronize()
