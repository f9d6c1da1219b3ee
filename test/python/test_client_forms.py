"""What programs that were written for NVIDIA's module count on."""

import copy
import enum
import json
import pickle
import types

import numpy as np
import pytest

import cudnn
from support import gpu, simulated
from support.attention_case import AttentionGraph, Case
from support.graphs import matmul_bias_gelu, run_python
from support.planning import new_graph, plan

T, TRAINING = cudnn.data_type, cudnn.norm_forward_phase.TRAINING
NotSupported = cudnn.cudnnGraphNotSupportedError


def _unused_paged_length(g):
    q, k, v = (g.tensor([2, 2, 128, 128], data_type=T.FP8_E4M3) for _ in range(3))
    scales = [g.tensor([1, 1, 1, 1], data_type=T.FLOAT) for _ in range(6)]
    o = g.sdpa_fp8(q, k, v, *scales, generate_stats=False, attn_scale=0.1, paged_attention_max_seq_len_kv=7)[0]
    return [o.set_data_type(T.FP8_E4M3)]


def _swapped_dropout(g, backward=False):
    matrices = [g.tensor([2, 2, 128, 64]) for _ in range(5)]
    scale, inverse = (g.tensor([1, 1, 1, 1], data_type=T.FLOAT) for _ in range(2))
    swapped = scale, g.tensor([2, 2, 128, 128])
    if not backward:
        return g.sdpa(*matrices[:3], generate_stats=False, attn_scale=0.1, dropout=swapped)[:1]
    stats = g.tensor([2, 2, 128, 1], data_type=T.FLOAT)
    return g.sdpa_backward(*matrices, stats, attn_scale=0.1, dropout=(*swapped, inverse))


def _surplus_input(g):
    x = g.tensor([4, 8, 16])
    return [g._one("pointwise", "", None, {"IN_0": x, "IN_1": g.tensor([3])}, mode="IDENTITY")]


def _untyped_weight_gradients(g):
    dy, x = (g.tensor([4, 32, 8, 8], [2048, 1, 256, 32]) for _ in range(2))
    return g.dbn_weight(dy, x, *(g.tensor([1, 32, 1, 1], [32, 1, 32, 32], T.FLOAT) for _ in range(3)))


def _adaptive(kind, backward):
    def describe(g):
        small, rows = ([4, 8, 1], [4, 8, 1]) if kind == "instancenorm" else ([4, 1, 64], [4, 8, 1])
        x, scale = g.tensor([4, 8, 64]), g.tensor(small)
        if not backward:
            y, *statistics = getattr(g, kind)(TRAINING, x, scale, g.tensor(small), 1e-3, adaptive=True)
            return [y, *(each.set_data_type(T.FLOAT) for each in statistics)]
        saved = [g.tensor(rows, data_type=T.FLOAT), True if kind == "rmsnorm" else g.tensor(rows, data_type=T.FLOAT)]
        return getattr(g, f"{kind}_backward")(g.tensor([4, 8, 64]), x, scale, *saved, adaptive=True)

    return describe


ADAPTIVE = {
    f"adaptive {kind}{' backward' * backward}": _adaptive(kind, backward)
    for kind in ("layernorm", "rmsnorm", "instancenorm")
    for backward in (False, True)
}
FORMS = ADAPTIVE | {
    "unused paged length": _unused_paged_length,
    "swapped dropout": _swapped_dropout,
    "swapped dropout backward": lambda g: _swapped_dropout(g, True),
    "surplus input": _surplus_input,
    "untyped weight gradients": _untyped_weight_gradients,
}


def described(name, profile="h100"):
    graph = new_graph(cudnn, profile)
    return graph, [x.set_output(True) for x in FORMS[name](graph)]


@pytest.mark.parametrize("name", FORMS)
def test_a_form_is_planned_and_keeps_its_key(name):
    graph, _ = described(name)
    key, again = graph.key(), new_graph(cudnn)
    again.deserialize(repr(plan(cudnn, graph, compile_kernels=False)))
    assert graph.get_execution_plan_count() > 0 and key == graph.key() == again.key()


@pytest.mark.gpu
@pytest.mark.parametrize("name", FORMS)
def test_a_form_is_right(name):
    result = cudnn.verify(described(name, None)[0])
    assert result, result


@pytest.mark.parametrize("name", ADAPTIVE)
def test_an_adaptive_norm_keeps_the_batch_apart(name):
    graph, results = described(name)
    result = simulated.verify(graph)
    assert result, result
    assert [x.dim[0] for x in results] == [4] * len(results)


@pytest.mark.parametrize("kind", ["layernorm", "rmsnorm"])
def test_adaptive_must_be_a_bool(graph, kind):
    with pytest.raises(TypeError, match=r"adaptive.* must be"):
        getattr(graph, kind)(TRAINING, graph.tensor([4, 8]), epsilon=0.1, adaptive="yes")


def test_weight_gradients_with_no_type_are_floats():
    graph, results = described("untyped weight gradients")
    graph.validate()
    assert {x.data_type for x in results} == {T.FLOAT}


def test_the_refusal_of_a_knob_is_both_kinds_of_error(graph):
    matmul_bias_gelu(graph)
    graph.build_operation_graph()
    with pytest.raises(RuntimeError, match="engine 0") as caught:
        graph.create_execution_plan(0, {cudnn.knob_type.KERNEL_CFG: 9999})
    assert isinstance(caught.value, NotSupported)


def test_the_open_source_mode_gives_no_candidates_and_no_error(graph):
    matmul_bias_gelu(graph)
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.OPENSOURCE])
    assert graph.get_execution_plan_count() == 0
    with pytest.raises(NotSupported, match="OPENSOURCE stands for NVIDIA's own kernels"):
        graph.check_support()
    graph.create_execution_plans([cudnn.heur_mode.A])
    graph.build_plans()
    assert graph.get_plan_name().startswith("eng")
    assert graph.serialize(include_kernels=False) == graph.serialize()


def test_the_log_has_the_graph():
    code = "import cudnn; from support import graphs, planning as p; g = p.new_graph(cudnn); graphs.matmul_bias_gelu(g)"
    log = run_python(
        "-c", f"{code}; g.build_operation_graph()", CUDNN_FRONTEND_LOG_INFO="1", CUDNN_FRONTEND_LOG_FILE="stdout"
    )
    nodes = json.JSONDecoder().raw_decode(log, log.index("{"))[0]["nodes"]
    assert [x["tag"] for x in nodes] == ["MATMUL", "POINTWISE", "POINTWISE"]


@pytest.mark.per_version
def test_paged_mxfp8_is_refused_by_name():
    with pytest.raises(NotSupported, match=r"\[mxfp8-paged\]"):
        graph = new_graph(cudnn, "sm100")
        AttentionGraph(cudnn, graph, Case(dtype="e4m3", d=128, mx=True, page=256))
        graph.validate()


def test_enums_are_those_of_the_enum_module(graph):
    assert [x.name for x in cudnn.heur_mode] == ["A", "B", "FALLBACK", "OPENSOURCE"] and len(cudnn.heur_mode) == 4
    half = graph.tensor([1], data_type=T.HALF).get_data_type()
    assert half is T["HALF"] is T(3) is pickle.loads(pickle.dumps(half)) is copy.deepcopy(half)
    assert isinstance(half, enum.Enum) and int(half) == 3 and half != 3 and repr(half) == str(half) == "data_type.HALF"
    with pytest.raises(ValueError, match="333"):
        T(333)
    unnamed = cudnn.knob(cudnn.knob_type(100077)).type
    assert unnamed is cudnn.knob_type(100077) and unnamed not in list(cudnn.knob_type)


def test_a_type_in_the_place_of_a_name_is_refused(graph):
    with pytest.raises(TypeError, match="name must be a str, not data_type"):
        graph.relu(graph.tensor([4]), None, None, None, T.FLOAT)


def test_the_retention_follows_the_argument_and_then_the_variable(monkeypatch):
    kinds = cudnn.cuda_graph_retention
    assert cudnn.pygraph().get_cuda_graph_retention() is kinds.PER_GRAPH
    monkeypatch.setenv("CUDNN_CUDA_GRAPH_RETENTION", "none")
    assert cudnn.pygraph().get_cuda_graph_retention() is kinds.NONE
    assert cudnn.pygraph(cuda_graph_retention=kinds.PER_GRAPH).get_cuda_graph_retention() is kinds.PER_GRAPH
    with pytest.raises(TypeError, match=r"cuda_graph_retention must be .* not str"):
        cudnn.pygraph(cuda_graph_retention="none")


def cuda_array(address, shape, typestr="<f2", **more):
    return types.SimpleNamespace(
        __cuda_array_interface__={"data": (address, False), "shape": shape, "typestr": typestr, "version": 3} | more
    )


def test_an_array_with_only_the_cuda_array_interface_is_described_and_checked(graph):
    x = graph.tensor_like(cuda_array(4096, (4, 8, 16), strides=(256, 2, 16)))
    assert (x.dim, x.stride, x.data_type, x.is_pass_by_value) == ([4, 8, 16], [128, 1, 8], T.HALF, False)
    y = graph.relu(x.set_name("x")).set_output(True)
    with pytest.raises(ValueError, match=r"'x'.*FLOAT"):
        plan(cudnn, graph).execute({x: cuda_array(4096, (4, 8, 16), "<f4"), y: 8192}, 4096)
    with pytest.raises(ValueError, match="little-endian"):
        graph.tensor_like(cuda_array(4096, (4,), ">f4"))


@pytest.mark.gpu
def test_an_array_with_only_the_cuda_array_interface_runs(gpu_graph):
    values = np.linspace(-4, 4, 512).astype(np.float16)
    buffers = [gpu.Buffer.of(x) for x in (values, np.zeros_like(values))]
    x, y = (cuda_array(each.address, (4, 8, 16)) for each in buffers)
    result = gpu_graph.relu(x).set_output(True)
    workspace = gpu.Buffer(plan(cudnn, gpu_graph).get_workspace_size())
    gpu_graph.execute({result: y}, workspace.address)
    assert np.array_equal(buffers[1].read(np.float16), np.maximum(values, 0))


@pytest.mark.gpu
def test_a_device_tells_its_name_and_memory():
    device = cudnn.DeviceInfo(0)
    assert device.device_name.startswith(("NVIDIA", "Tesla")) and 2**30 < device.total_memory < 2**42


def test_the_modules_that_programs_import():
    from cudnn.graph import jit

    assert jit is cudnn.jit and callable(cudnn.graph)
    assert cudnn.datatypes.torch_to_cudnn_data_type("torch.bfloat16") is T.BFLOAT16
    report = cudnn.collect_env.format_report(cudnn.collect_env.collect_env_info())
    assert f"frontend: {cudnn.__version__}" in report and cudnn.backend_version_string() in report
