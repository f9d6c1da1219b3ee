"""cudnn.Graph: describe a graph with torch tensors in a `with` block, then call it like a function."""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Callable

from . import _compiled_module as native
from ._compiled_module import heur_mode, tensor
from ._graph.gradients import refuse_gradients
from ._graph.labels import Labels, describe
from ._graph.operands import Operands, operations
from ._graph.pygraph import pygraph
from ._runtime.handles import Handle, create_handle, destroy_handle
from .datatypes import _cudnn_to_torch_data_type, _is_torch_tensor, is_torch_available

__all__ = ["Graph", "destroy_default_handle", "get_default_handle"]

_OPERATIONS = {name: Operands(method) for name, method in operations(pygraph)}
_PASSED_ON = {
    *("tensor", "tensor_scalar", "tensors", "find_tensor", "get_inputs", "get_outputs"),
    *("query_tensor_attributes_of_uid", "key", "is_zero_element_graph", "serialize", "deserialize"),
    *("get_workspace_size", "get_workspace_size_plan_at_index", "to_dot", "to_svg", "explain"),
}
_thread = threading.local()


def _torch() -> Any:
    return importlib.import_module("torch")


def get_default_handle(stream: Any = None) -> Handle:
    """This thread's shared handle for torch's current device, set to `stream` or else to torch's current stream."""
    cuda = _torch().cuda
    handles: dict[int, Handle] = vars(_thread).setdefault("handles", {})
    device = cuda.current_device()
    if device not in handles or handles[device].backend_handle is None:
        handles[device] = create_handle()
    stream = cuda.current_stream() if stream is None else stream
    native.set_stream(handles[device], getattr(stream, "cuda_stream", stream))
    return handles[device]


def destroy_default_handle() -> None:
    """Frees this thread's shared handles. The next `get_default_handle` makes another."""
    for handle in vars(_thread).pop("handles", {}).values():
        if handle.backend_handle is not None:
            destroy_handle(handle)


@contextlib.contextmanager
def _joined_with_torch(handle: int | None, device: str) -> Iterator[None]:
    """Orders the work in the block, on the handle's own stream, with torch's current one, whose memory it uses."""
    cuda = _torch().cuda
    address = None if handle is None else native._own_stream(handle)
    if address is None or address == cuda.current_stream(device).cuda_stream:
        yield
        return
    current = cuda.current_stream(device)
    own = cuda.ExternalStream(address, device) if address > 1 else cuda.default_stream(device)
    own.wait_stream(current)
    yield
    current.wait_stream(own)


class Graph:
    """Inside `with Graph() as g`, g has the operations of pygraph, and they take torch tensors. Leaving builds it.

    `g(*inputs)` allocates and returns the outputs, in the orders of `inputs` and `outputs`. `g(dict)` adds the missing
    outputs to the dict. A call by position has gradients, follows autocast, can be compiled, and takes other sizes.
    `handle="auto"` follows torch's current stream. Other keywords are those of pygraph.
    """

    def __init__(
        self,
        *,
        handle: int | str | None = None,
        inputs: Sequence[Any] | None = None,
        outputs: Sequence[Any] | None = None,
        heuristics: Sequence[heur_mode] | None = None,
        workspace_alloc: bool = True,
        **kwargs: Any,
    ) -> None:
        if not is_torch_available():
            raise RuntimeError("cudnn.Graph needs torch; install it, or use cudnn.pygraph")
        _torch()
        if native.backend_version() < 91200:
            raise RuntimeError(f"cudnn.Graph needs cuDNN 9.12.0; running {native.backend_version_string()}")
        if isinstance(handle, str) and handle != "auto":
            raise ValueError(f"handle is {handle!r}; it must be 'auto' or what cudnn.create_handle() returns")
        self._handle = handle
        self._graph = pygraph(handle=None if isinstance(handle, str) else handle, **kwargs)
        self._labels = Labels(self._graph)
        self._heuristics = list(heuristics or (heur_mode.A, heur_mode.FALLBACK))
        self._allocates_workspace = workspace_alloc
        self._calls: collections.Counter[str] = collections.Counter()
        self._nodes: set[str] = set()
        self._wanted_order = (inputs or [], outputs or []) if inputs or outputs else None
        self._order: tuple[list[tensor], list[tensor]] | None = None
        self._inputs: list[tensor] = []
        self._outputs: list[tensor] = []
        self._layer: Any = None
        self._call_layer: Callable[[Sequence[Any]], list[Any]] | None = None
        self._entered = self._built = False

    def __enter__(self) -> Graph:
        if self._entered:
            raise RuntimeError("a cudnn.Graph is described in one `with` block; make another for another graph")
        self._entered = True
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is not None:
            return
        self._build()
        if self._wanted_order:
            self.set_io_tuples(*self._wanted_order)

    def _around(self, graph: pygraph) -> Graph:
        """Runs that graph with this one's handle and heuristics."""
        other = Graph(handle=self._handle, heuristics=self._heuristics)
        other._graph = graph
        return other

    def _build(self) -> None:
        graph = self._graph
        with self._labels.in_callbacks():
            if not graph._has_plan():  # It has one after deserialize.
                graph.build(self._heuristics)
        needed, self._outputs = set(graph._variant_pack_uids()), graph.get_outputs()
        self._inputs = [x for x in graph.get_inputs() if x._has_uid() and x.uid in needed]
        self._built = True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(pygraph, name):
            raise AttributeError(f"cudnn.Graph has no attribute {name!r}")
        if name in _OPERATIONS:
            return functools.partial(self._add, name)
        if name in _PASSED_ON:
            return getattr(self._graph, name)

        def refuse(*args: object, **kwargs: object) -> None:
            raise RuntimeError(f"cudnn.Graph builds and executes by itself; to call {name}, use cudnn.pygraph")

        return refuse

    @property
    def check_buffers(self) -> bool:
        """Whether a call compares its tensors with those that the graph was built for."""
        return self._graph.check_buffers

    @check_buffers.setter
    def check_buffers(self, value: bool) -> None:
        self._graph.check_buffers = value

    def __repr__(self) -> str:
        return repr(self._graph)

    def _repr_svg_(self) -> str | None:
        return self._graph._repr_svg_()

    def tensor_like(self, *args: Any, **kwargs: Any) -> tensor:
        """As in pygraph. From then on the array stands for the first tensor that was made from it."""
        made = self._graph.tensor_like(*args, **kwargs)
        model = args[0] if args else kwargs.get("input", kwargs.get("template"))
        if not isinstance(model, tensor) and self._labels.of_array(model) is None:
            self._labels.add_array(model, made)
        return made

    def _add(self, operation: str, /, *args: Any, **kwargs: Any) -> Any:
        if not self._entered or self._built:
            raise RuntimeError(f"call {operation} inside the graph's `with` block")
        operands = _OPERATIONS[operation]
        given, rest = dict(zip(operands.positional, args)), list(args[len(operands.positional) :])
        if repeated := given.keys() & kwargs.keys():
            raise TypeError(f"{operation} got {min(repeated)!r} both by position and by keyword")
        given.update(kwargs)
        if rest and isinstance(rest[-1], str):  # Convolutions have no fixed positions, but their name comes last.
            *rest, given["name"] = rest
        node = given["name"] = given.get("name") or f"{operation}.{self._calls[operation]}"
        if node in self._nodes:
            raise ValueError(f"{operation}: the graph already has a node named {node!r}")

        ports: dict[str, tensor] = {}

        def declare(spellings: list[str], value: Any, suffix: str) -> tensor:
            labels = [f"{node}::{spelling}{suffix}" for spelling in spellings]
            x = value if isinstance(value, tensor) else self._labels.of_array(value)
            x = x or self.tensor_like(value, labels[0])
            ports.update(dict.fromkeys(labels, x))
            return x

        for key, value in given.items():
            spellings = [key, str(operands.positional.index(key))] if key in operands.positional else [key]
            given[key] = operands.convert(key, value, functools.partial(declare, spellings))
        first = [given.pop(key) for key in operands.positional] if rest else []
        results = getattr(self._graph, operation)(*first, *rest, **given)
        ports.update((x.name, x) for x in (results if isinstance(results, list) else [results]) if x is not None)
        self._labels.by_port.update(ports)
        self._nodes.add(node)
        self._calls[operation] += 1
        return results

    def set_io_tuples(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Fixes the order of a call's arguments and results. Inside the block, it takes effect on leaving.

        An entry is "<node>::<argument or result>", a tensor's name or uid, a cudnn.tensor, or the array used for it.
        """
        if not self._built:
            self._wanted_order = list(inputs), list(outputs)
            return
        ins, outs = self._labels.find_all(inputs), self._labels.find_all(outputs)
        knows_roles = bool(self._outputs)  # A deserialized plan does not.
        listed, unwritten = collections.Counter(ins + outs), set(outs).difference(self._outputs)
        for x, count in listed.items():
            if x.is_virtual:
                raise ValueError(f"tensor {describe(x)} is virtual; call set_output(True) on it or leave it out")
            if count > 1:
                raise ValueError(f"tensor {describe(x)} is listed {count} times in inputs and outputs")
            if knows_roles and x in unwritten:
                raise ValueError(f"tensor {describe(x)} is listed in outputs, but no operation writes it")
        if left_out := [describe(x) for x in self._inputs + self._outputs if x not in listed]:
            raise ValueError(f"inputs and outputs leave out {', '.join(left_out)}")
        self._order, self._wanted_order = (ins, outs), None
        if not knows_roles:
            self._inputs, self._outputs = ins, outs
        self._layer = self._call_layer = None
        is_function = self._graph._results() and ins and set(outs) == set(self._outputs)
        if is_function and self._allocates_workspace and all(x._has_uid() for x in ins):
            from ._graph import layer  # It imports torch.

            self._layer = layer.Layer(self, ins, outs)
            self._call_layer = functools.partial(layer.call, self._layer.key, self._layer.dtypes)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the graph. Keywords go to `pygraph.execute`."""
        if not self._built:
            raise RuntimeError("the graph is not built; call it after its `with` block has ended without an error")
        if len(args) == 1 and isinstance(args[0], dict):
            return self._call_with_dict(args[0], kwargs)
        if self._order is None:
            raise RuntimeError("the order of the arguments is unknown; call set_io_tuples, or pass one dict")
        inputs, outputs = self._order
        if len(args) != len(inputs):
            raise ValueError(f"the graph takes {', '.join(map(describe, inputs))}, but got {len(args)} arguments")
        if self._call_layer is not None and not kwargs and all(map(_is_torch_tensor, args)):
            results = self._call_layer(args)
        else:
            results = self._run(dict(zip(inputs, args)), outputs, kwargs)
        return results[0] if len(results) == 1 else results

    def _call_with_dict(self, given: dict[Any, Any], options: dict[str, Any]) -> dict[Any, Any]:
        buffers: dict[tensor, Any] = {}
        for x, buffer in zip(self._labels.find_all(given), given.values()):
            if buffers.setdefault(x, buffer) is not buffer:
                raise ValueError(f"the dict has two different buffers for tensor {describe(x)}")
        if missing := [describe(x) for x in self._inputs if x not in buffers]:
            raise RuntimeError(f"the dict has no buffer for {', '.join(missing)}")
        absent = [x for x in self._outputs if x not in buffers]
        results = self._run(buffers, absent, options)
        given.update(zip(self._labels.keys(absent), results))
        return given

    def _run(self, buffers: dict[tensor, Any], absent: list[tensor], options: dict[str, Any]) -> list[Any]:
        given = options.pop("handle", None)
        handle: Any = self._handle if given is None else given
        if handle is None:
            raise RuntimeError("there is no handle; pass handle= to cudnn.Graph or to the call ('auto' follows torch)")
        if options.get("workspace") is None and not self._allocates_workspace:
            raise RuntimeError("the graph was made with workspace_alloc=False, so the call needs workspace=")
        if handle == "auto":  # With no handle at all, execute follows the arrays.
            handle = None if self._handle in (None, "auto") else get_default_handle()
        device = f"cuda:{handle.device.ordinal}" if isinstance(handle, Handle) else "cuda"
        lists = (options.get(f"override_{name}") or () for name in ("uids", "shapes", "strides"))
        overrides = {uid: layout for uid, *layout in zip(*lists)}
        results = [self._allocate(x, device, *overrides.get(x.uid, (x.dim, x.stride))) for x in absent]
        size = 0 if overrides or options.get("workspace") is not None else self._graph.get_workspace_size()
        if size:
            options["workspace"] = _torch().empty(size, dtype=_torch().uint8, device=device)
        buffers = {**buffers, **dict(zip(absent, results))}
        with _joined_with_torch(handle if results or size else None, device):
            self._graph.execute(buffers, handle=handle, **options)
        inputs = {x: buffers[x] for x in self._inputs}
        refuse_gradients(inputs, (buffers[x] for x in self._outputs))
        return results

    @staticmethod
    def _allocate(x: tensor, device: str, dim: Sequence[int], stride: Sequence[int]) -> Any:
        dtype = _cudnn_to_torch_data_type(x.data_type)
        if dtype is None:
            raise TypeError(f"torch has no dtype for {x.data_type.name}; pass a buffer for {describe(x)} in a dict")
        return _torch().empty_strided(dim, stride, dtype=dtype, device=device)
