"""Every Python block of the manual runs to its end, after the earlier blocks of its page and in an empty folder.

With no GPU, "cuda" stands for the CPU. Graphs are built for the H100 profile, and the reference computes their results.
"""

import contextlib
import functools
import inspect
import re
import shutil

import numpy as np
import pytest
import torch

import cudnn
from support.manual import PAGES, blocks, name_of, output_of
from support.torch_cases import DEVICES, on_cudnn


def execute(graph, tensor_dict, workspace=None):
    graph._finish_build()
    if graph.is_zero_element_graph():
        return
    arrays = {graph.find_tensor(key) if isinstance(key, (int, str)) else key: x for key, x in tensor_dict.items()}
    for tensor, x in arrays.items():
        described = cudnn.pygraph().tensor_like(x)
        assert (described.dim, described.stride, described.data_type) == (tensor.dim, tensor.stride, tensor.data_type)
    assert workspace is None or workspace.nbytes >= graph.get_workspace_size()
    results = cudnn.reference(graph, arrays)
    for tensor in graph.get_outputs():
        arrays[tensor].copy_(torch.from_numpy(results[tensor].astype(np.float32)))


def run_wrapped(wrapper, arrays, absent, options):
    results = [wrapper._allocate(x, "cpu", x.dim, x.stride) for x in absent]
    execute(wrapper._graph, arrays | dict(zip(absent, results)), **options)
    return results


def only_built(function):
    """For what needs the GPU itself. Its arguments must fit, and its graph must build."""

    def stand_in(graph, *arguments, **options):
        inspect.signature(function).bind(graph, *arguments, **options)
        graph._finish_build()
        return graph.get_plan_name()

    return stand_in


def do_without_a_gpu(monkeypatch):
    graph, profile = cudnn.pygraph, cudnn.create_device_properties(cudnn.device_profile("h100"))
    create, tensor_like = graph.__init__, graph.tensor_like

    def as_if_on_the_gpu(self, model, *arguments, **options):
        is_array = isinstance(model, torch.Tensor) and model.numel() > 1
        return tensor_like(self, model.to("meta") if is_array else model, *arguments, **options)

    monkeypatch.setattr(graph, "__init__", functools.partialmethod(create, device_property=profile))
    monkeypatch.setattr(graph, "tensor_like", as_if_on_the_gpu)
    monkeypatch.setattr(graph, "execute", execute)
    monkeypatch.setattr(graph, "tune", only_built(graph.tune))
    monkeypatch.setattr(cudnn, "verify", only_built(cudnn.verify))
    monkeypatch.setattr(cudnn.Graph, "_run", run_wrapped)


def refused_without_graphviz(code):
    """Where it is not installed, a block that draws SVG must give the error that the manual promises."""
    is_refused = ".to_svg(" in code and not shutil.which("dot")
    return pytest.raises(RuntimeError, match="Graphviz") if is_refused else contextlib.nullcontext()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("page", [page for page in PAGES if blocks("python", [page])], ids=name_of)
def test_the_examples(page, device, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    if device == "cpu":
        do_without_a_gpu(monkeypatch)
    names = {"cudnn": cudnn, "torch": torch}
    for block in blocks("python", [page]):
        code = "\n" * (block.line - 1) + block.code.replace('"cuda"', f'"{device}"')
        with on_cudnn(device), refused_without_graphviz(code):
            exec(compile(code, page, "exec"), names)
        printed = capsys.readouterr().out
        if shown := output_of(block):
            assert re.fullmatch(".*".join(map(re.escape, shown.code.split("..."))), printed), f"{shown}:\n{printed}"
        if "out = cudnn.torch." in code:  # These are causal, so the first query sees only the first value.
            torch.testing.assert_close(names["out"][:, :, 0], names["v"][:, :, 0])
            assert names["q"].grad.any()
    if device == "cuda":
        torch.cuda.synchronize()
