"""Has CPU tensors stand for those of an H100: graphs are built for its profile, and the reference runs them."""

import functools
import inspect

import numpy as np
import torch

import cudnn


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
