"""Builds graphs for a device profile, with no GPU. `cudnn` is an argument, so that NVIDIA's module works too."""

from pathlib import Path

from .attention_case import AttentionGraph

PROFILES = {"sm80": 80, "h100": 90, "sm100": 100, "sm120": 120}
_DEVICES = Path(__file__).resolve().parents[3] / "python" / "cudnn" / "devices"


def usable_version(cudnn):
    """The older of the cuDNN that is loaded and the one whose headers built the module."""
    return min(cudnn.backend_version(), cudnn._compiled_module._compiled_cudnn_version())


def profile_options(cudnn, profile):
    text = next(_DEVICES.glob(f"{profile}*.json")).read_text()
    # Newer cuDNN releases demand this key, and NVIDIA's module does not supply it.
    text = text.replace("{", '{"memoryBusWidth":5120,', 1)
    return {"device_property": cudnn.create_device_properties(text), "sm_version": PROFILES[profile]}


def new_graph(cudnn, profile="h100", io="HALF", **options):
    """With no profile, the graph is for the GPU of this machine."""
    if profile:
        options |= profile_options(cudnn, profile)
    types = cudnn.data_type
    return cudnn.pygraph(
        io_data_type=getattr(types, io), intermediate_data_type=types.FLOAT, compute_data_type=types.FLOAT, **options
    )


def whole(graph):
    """Bars split plans, so that the graph is cuDNN's to take or refuse."""
    import cudnn

    graph.deselect_behavior_notes([cudnn.behavior_note.SPLIT])
    return graph


def plan(cudnn, graph, compile_kernels=True):
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    if compile_kernels:
        graph.check_support()
        graph.build_plans()
    return graph


def plan_attention(cudnn, case, profile="h100", backward=False, compile_kernels=True):
    described = AttentionGraph(cudnn, new_graph(cudnn, profile), case, backward)
    plan(cudnn, described.graph, compile_kernels)
    return described
