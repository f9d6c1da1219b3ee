"""cuDNN's graph API for Python: an independent, MIT-licensed implementation of the cudnn-frontend interface.

Importing it needs no torch, no GPU and no cuDNN. Start with `cudnn.pygraph`.
"""

from . import _absent, _mixing, datatypes, plan_cache, reduction_modifiers, wrapper
from ._compiled_module import (
    FRONTEND_KNOB_TYPE_BASE,
    Explanation,
    PlanPart,
    Suggestion,
    __version__,
    attention_implementation,
    backend_version,
    backend_version_string,
    behavior_note,
    build_plan_policy,
    convolution_mode,
    create_device_properties,
    create_kernel_cache,
    cuda_graph_retention,
    cudnnGraphNotSupportedError,
    data_type,
    diagonal_alignment,
    get_last_error_string,
    get_stream,
    heur_mode,
    is_frontend_knob_type,
    knob,
    knob_type,
    moe_grouped_matmul_mode,
    norm_forward_phase,
    numerical_note,
    padding_mode,
    reduction_mode,
    resample_mode,
    reshape_mode,
    scalar_type,
    set_stream,
    tensor,
    tensor_reordering,
)
from ._graph.pygraph import BackwardGraph, pygraph
from ._graph.support import AttentionSupport, attention_support
from ._graph.tuning import TunedPlan, TuningResult
from ._runtime.devices import device_profile
from ._runtime.handles import DeviceInfo, Handle, create_handle, destroy_handle
from ._runtime.loader import is_windows, load_cudnn
from ._runtime.paths import get_cmake_dir, get_include
from ._verify.checking import reference, verify
from ._verify.verification import OutputCheck, Verification
from .graph import graph, graph_cache, jit  # The function takes the name of its module.
from .reduction_modifiers import custom_reduction_identity
from .wrapper import Graph

handle = Handle

__all__ = [
    "FRONTEND_KNOB_TYPE_BASE",
    "AttentionSupport",
    "BackwardGraph",
    "DeviceInfo",
    "Explanation",
    "Graph",
    "Handle",
    "OutputCheck",
    "PlanPart",
    "Suggestion",
    "TunedPlan",
    "TuningResult",
    "Verification",
    "__version__",
    "attention_implementation",
    "attention_support",
    "backend_version",
    "backend_version_string",
    "behavior_note",
    "build_plan_policy",
    "convolution_mode",
    "create_device_properties",
    "create_handle",
    "create_kernel_cache",
    "cuda_graph_retention",
    "cudnnGraphNotSupportedError",
    "custom_reduction_identity",
    "data_type",
    "datatypes",
    "destroy_handle",
    "device_profile",
    "diagonal_alignment",
    "get_cmake_dir",
    "get_include",
    "get_last_error_string",
    "get_stream",
    "graph",
    "graph_cache",
    "handle",
    "heur_mode",
    "is_frontend_knob_type",
    "is_windows",
    "jit",
    "knob",
    "knob_type",
    "load_cudnn",
    "moe_grouped_matmul_mode",
    "norm_forward_phase",
    "numerical_note",
    "padding_mode",
    "plan_cache",
    "pygraph",
    "reduction_mode",
    "reduction_modifiers",
    "reference",
    "resample_mode",
    "reshape_mode",
    "scalar_type",
    "set_stream",
    "tensor",
    "tensor_reordering",
    "verify",
    "wrapper",
]

__getattr__ = _absent.late_attribute
_absent.install()
_mixing.warn()
load_cudnn()
