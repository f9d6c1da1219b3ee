"""One graph with its input values and its float64 answers. It takes NVIDIA's `cudnn` too."""

import ml_dtypes
import numpy as np

from .. import gpu
from ..planning import new_graph

CASES = {}
TYPES = {
    "half": "HALF",
    "bf16": "BFLOAT16",
    "f32": "FLOAT",
    "f64": "DOUBLE",
    "e4m3": "FP8_E4M3",
    "e8m0": "FP8_E8M0",
    "i8": "INT8",
    "i32": "INT32",
    "i64": "INT64",
}


def case(*variants, io="half", since=0, profile="h100", **options):
    """Registers a function of a Case, once for each (suffix, keywords) in `variants`. `since` is its first cuDNN."""

    def register(function):
        for suffix, keywords in variants or [("", {})]:
            settings = {"io": io, "since": since, "profile": profile, **options}
            arguments = {key: value for key, value in keywords.items() if key not in settings}
            settings |= {key: value for key, value in keywords.items() if key in settings}
            CASES[f"{function.__name__}{suffix and '-'}{suffix}"] = settings | {
                "make": function,
                "arguments": arguments,
            }
        return function

    return register


def strides_of(dims, layout):
    """`layout` is "row", "col" or "nhwc"."""
    order = list(range(len(dims)))
    if layout == "col":
        order[-2:] = order[:-3:-1]
    if layout == "nhwc":
        order.append(order.pop(1))
    return [int(np.prod([dims[later] for later in order[order.index(axis) + 1 :]])) for axis in range(len(dims))]


def _view(memory, tensor):
    return np.lib.stride_tricks.as_strided(memory, tensor.get_dim(), [s * memory.itemsize for s in tensor.get_stride()])


def _span(tensor):
    return 1 + sum((dim - 1) * stride for dim, stride in zip(tensor.get_dim(), tensor.get_stride()))


class Case:
    def __init__(self, cudnn, name, on_gpu=False, **options):
        settings = CASES[name]
        self.cudnn, self.io, self.random = cudnn, settings["io"], np.random.default_rng(7)
        self.graph = new_graph(cudnn, None if on_gpu else settings["profile"], TYPES[self.io], **options)
        self.inputs, self.scalars, self.outputs = [], [], []
        settings["make"](self, self.graph, **settings["arguments"])

    def type(self, dtype=None):
        return getattr(self.cudnn.data_type, TYPES[dtype or self.io])

    def input(self, name, dims, layout="row", dtype=None, values=None, **options):
        """Gives the tensor, and its values after rounding to its type."""
        values = self.random.standard_normal(dims) if values is None else np.reshape(values, dims)
        values = values.astype(gpu.DTYPES[dtype or self.io])
        tensor = self.graph.tensor(list(dims), strides_of(dims, layout), self.type(dtype), name=name, **options)
        self.inputs.append((tensor, values))
        return tensor, values.astype(np.float64)

    def scalar(self, name, value, rank, dtype="f32"):
        tensor = self.graph.tensor([1] * rank, [1] * rank, self.type(dtype), is_pass_by_value=True, name=name)
        self.scalars.append((tensor, np.array([value], gpu.DTYPES[dtype])))
        return tensor

    def expect(self, tensor, answer, dtype=None, layout=None, like=None):
        """Makes an output. `like` is the coarsest type that its values pass through, if that is not its own."""
        tensor.set_output(True).set_data_type(self.type(dtype))
        if layout:
            tensor.set_dim(list(answer.shape)).set_stride(strides_of(answer.shape, layout))
        self.outputs.append((tensor, answer, gpu.DTYPES[dtype or self.io], gpu.DTYPES[like or dtype or self.io]))

    def run_and_check(self, graph=None, execute=None):
        """Runs `graph`, by default the case's own, with outputs full of NaN and guards around every buffer."""
        graph, buffers = graph or self.graph, {}
        for tensor, values in self.inputs:
            memory = np.zeros(_span(tensor), values.dtype)
            _view(memory.view(f"u{memory.itemsize}"), tensor)[...] = values.view(f"u{memory.itemsize}")
            buffers[tensor.get_uid()] = gpu.Buffer.of(memory, tensor.get_name())
        for tensor, _, dtype, _ in self.outputs:
            buffers[tensor.get_uid()] = gpu.Buffer(_span(tensor) * np.dtype(dtype).itemsize, tensor.get_name())
        pointers = {uid: buffer.address for uid, buffer in buffers.items()}
        pointers |= {tensor.get_uid(): value.ctypes.data for tensor, value in self.scalars}
        workspace = gpu.Buffer(graph.get_workspace_size())
        (execute or graph.execute)(pointers, workspace.address)
        workspace.read()
        for tensor, answer, dtype, coarsest in self.outputs:
            found = _view(buffers[tensor.get_uid()].read(dtype).astype(np.float64), tensor)
            assert found.shape == answer.shape, tensor.get_name()
            # One rounding to the type is half an epsilon; long sums in FLOAT lose more than that.
            epsilon = 0 if np.dtype(coarsest).kind == "i" else float(ml_dtypes.finfo(coarsest).eps)
            allowed = (epsilon if epsilon > 1e-4 else 256 * epsilon) * np.abs(answer).max()
            error = np.abs(found - answer).max()
            assert error <= allowed, f"{tensor.get_name()} is off by {error}; {allowed} is allowed"
