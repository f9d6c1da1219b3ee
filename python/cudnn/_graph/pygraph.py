"""cudnn.pygraph: its settings, tensors and storage. The operations are in the classes that it derives from."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from .. import _compiled_module as native
from .._runtime.handles import _tracked
from ..datatypes import _is_torch_tensor, _to_data_type
from .attention import AttentionOperations
from .introspection import Introspection
from .nodes import NOT_SET, DataType
from .operands import extend, operations
from .operations import Operations
from .pointwise import PointwiseOperations
from .saved import read_saved
from .strides import row_major
from .tuning import Tuning

_late_builds = threading.RLock()
_NO_REORDERING = native.tensor_reordering.NONE


class pygraph(AttentionOperations, PointwiseOperations, Operations, Introspection, Tuning):
    """A graph of tensors and operations. Describe it, `build` it, then `execute` it.

    With `device_property` it builds for that GPU, which need not be present. Otherwise it builds with `handle`, or
    with a handle of the library's own. Unset intermediate and compute types follow the I/O type.
    With `is_cuda_graph_replay_expected`, building also loads the kernels, so that a capture does not.
    """

    def __init__(
        self,
        name: str = "test_graph",
        io_data_type: DataType = NOT_SET,
        intermediate_data_type: DataType = NOT_SET,
        compute_data_type: DataType = NOT_SET,
        handle: int | None = None,
        sm_count: int | None = None,
        sm_version: int | None = None,
        kernel_cache: native.kernel_cache | None = None,
        device_property: native.device_properties | None = None,
        is_dynamic_shape_enabled: bool = False,
        is_override_shape_enabled: bool = False,
        cuda_graph_retention: native.cuda_graph_retention | None = None,
        *,
        is_cuda_graph_replay_expected: bool = False,
    ) -> None:
        super().__init__()
        io, intermediate, compute = map(_to_data_type, (io_data_type, intermediate_data_type, compute_data_type))
        self._configure(
            name,
            io,
            io if intermediate == NOT_SET else intermediate,
            io if compute == NOT_SET else compute,
            _tracked(handle),
            -1 if sm_count is None else sm_count,
            -1 if sm_version is None else sm_version,
            device_property,
            kernel_cache,
            is_dynamic_shape_enabled or kernel_cache is not None,
            is_override_shape_enabled,
            is_cuda_graph_replay_expected,
            cuda_graph_retention,
        )

    def tensor(
        self,
        dim: Sequence[int],
        stride: Sequence[int] | None = None,
        data_type: DataType = NOT_SET,
        is_virtual: bool = False,
        is_pass_by_value: bool = False,
        ragged_offset: native.tensor | None = None,
        reordering_type: native.tensor_reordering | None = _NO_REORDERING,
        name: str = "",
        uid: int | None = -1,
        ragged_offset_multiplier: int = 1,
        alignment_value: int = 1,
    ) -> native.tensor:
        """A new tensor. Strides count elements and default to row-major. With uid -1, the build assigns one."""
        made = native.tensor()
        # A call of a setter costs as much as the tensor, so defaults are not set.
        if name != "":
            made.set_name(name)
        made.set_dim(dim).set_stride(row_major(made.get_dim()) if stride is None else stride)
        if data_type is not NOT_SET:
            made.set_data_type(data_type)
        if is_virtual is not False or is_pass_by_value is not False:
            made.set_is_virtual(is_virtual).set_is_pass_by_value(is_pass_by_value)
        if ragged_offset is not None or ragged_offset_multiplier != 1 or alignment_value != 1:
            made.set_ragged_offset(ragged_offset).set_ragged_offset_multiplier(ragged_offset_multiplier)
            made.set_alignment_value(alignment_value)
        if reordering_type is not _NO_REORDERING:
            made.set_reordering_type(reordering_type or _NO_REORDERING)
        return self._declare(made if uid is None or uid == -1 else made.set_uid(uid))

    def tensor_like(
        self, input: Any = None, name: str = "", is_virtual: bool = False, *, template: Any = None
    ) -> native.tensor:
        """A tensor with the dims, strides and type of a cudnn.tensor, a torch tensor or any DLPack producer.

        An array in host memory gives a tensor that is passed by value. Neither the array nor its values are kept.
        """
        if (input is None) == (template is None):
            raise TypeError("tensor_like takes one model: as input, or by its other name, template")
        input = template if input is None else input
        if isinstance(input, native.tensor):
            return self._copy_tensor(input, name)
        if _is_torch_tensor(input):
            if input.device.type not in ("cpu", "cuda", "meta"):
                raise ValueError(f"the tensor is on {input.device}; only CPU and CUDA memory can be used")
            dim, stride, dtype, on_host = input.shape, input.stride(), _to_data_type(input.dtype), input.is_cpu
        else:
            dim, stride, dtype, on_host = native._describe_dlpack(input)
            if dtype == NOT_SET:
                raise TypeError(f"cuDNN has no data type for {getattr(input, 'dtype', type(input).__name__)}")
        return self.tensor(dim or [1], stride or [1], dtype, is_virtual, on_host and not is_virtual, name=name)

    def backward(self, outputs: Sequence[native.tensor], inputs: Sequence[native.tensor]) -> BackwardGraph:
        """Another graph, which takes the gradients of `outputs` and gives those of `inputs`."""
        outputs, inputs = list(outputs), list(inputs)
        if odd := [x for x in outputs + inputs if not isinstance(x, native.tensor)]:
            raise TypeError(f"backward takes two lists of cudnn.tensor, not of {type(odd[0]).__name__}")
        derived = BackwardGraph()
        seeds, gradients, saved = derived._derive(self, outputs, inputs)
        derived.seeds, derived.gradients = dict(zip(outputs, seeds)), dict(zip(inputs, gradients))
        derived.saved = dict(saved)
        derived._bindings.update((here, self._bindings[x]) for x, here in saved if x in self._bindings)
        return derived

    def _bind(self, array: Any) -> native.tensor:
        """The one tensor for an array that operations are given. `execute` uses the array unless it gets another."""
        if id(array) not in self._bound:
            made = self._bound[id(array)] = self.tensor_like(array)
            self._bindings[made] = array
        return self._bound[id(array)]

    def _unbind(self) -> None:
        self._bound.clear()
        self._bindings.clear()

    def _finish_build(self) -> None:
        """Takes the build steps that are left. C++ calls this when it needs a plan and finds none."""
        with _late_builds:
            if self._has_plan():
                return
            if not self._is_lowered():
                self.build_operation_graph()
            if not self.get_execution_plan_count():
                self.create_execution_plans()
            self.build_plans()

    def deserialize(
        self,
        *args: Any,
        handle_: int | None = None,
        pyobj: Any = None,
        enforce_precompiled: bool = False,
        run_warmup: bool = True,
    ) -> None:
        """deserialize(handle_, pyobj, enforce_precompiled = False, run_warmup = True) -> None
        deserialize(pyobj, enforce_precompiled = False, run_warmup = True) -> None

        Replaces the graph. A failure leaves it as it was.

        The bytes of `serialize()` give a plan that executes by uid at once. The text of `repr(graph)`, or the
        bytes of a file that holds it in UTF-8, UTF-16 or UTF-32, gives the structure, which must then be built.
        """
        given = [argument for argument in args if not isinstance(argument, bool)]
        flags = [argument for argument in args if isinstance(argument, bool)]  # enforce_precompiled, run_warmup
        data = given.pop() if pyobj is None and given else pyobj
        if len(given) > 1 or data is None or isinstance(data, int):
            raise TypeError("deserialize takes ([handle,] data), where data is bytes, a list of ints or JSON text")
        read_saved(self, data, _tracked(given[0] if given else handle_), flags[1] if len(flags) > 1 else run_warmup)
        self._unbind()


class BackwardGraph(pygraph):
    """What `pygraph.backward` gives. Three dicts lead from tensors of the forward graph to its own.

    `seeds` has the gradient of each output, which it reads, and `gradients` that of each input, which it writes.
    `saved` has the forward graph's inputs and outputs that it reads.
    """

    seeds: dict[native.tensor, native.tensor]
    gradients: dict[native.tensor, native.tensor]
    saved: dict[native.tensor, native.tensor]


for _name, _method in operations(pygraph):
    setattr(pygraph, _name, extend(_name, _method))
