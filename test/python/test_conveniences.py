"""What pygraph offers beside the C++ calls: late builds, lists of buffers, array operands and introspection."""

import copy
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cudnn
from support import gpu
from support.attention_case import Case
from support.attention_run import AttentionRun
from support.graphs import matmul_bias_gelu, qkv
from support.planning import new_graph, plan, plan_attention


@pytest.fixture(scope="module")
def built():
    graph = new_graph(cudnn)
    tensors = matmul_bias_gelu(graph)
    return plan(cudnn, graph), tensors


def test_execute_builds_once_for_all_threads(graph, built):
    matmul_bias_gelu(graph)

    def execute(_):
        with pytest.raises(ValueError, match="no pointer for tensor 'a'"):
            graph.execute({})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(execute, range(4)))
    assert graph.get_execution_plan_count() == built[0].get_execution_plan_count()
    assert graph.get_plan_name() == built[0].get_plan_name()


def test_a_late_build_keeps_the_steps_and_filters_so_far(graph, built):
    matmul_bias_gelu(graph)
    graph.validate()
    graph.create_execution_plans()  # Which builds the operation graph first.
    graph.deselect_engines(["eng"])
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="the filters bar every plan"):
        graph.execute({})
    assert graph.get_execution_plan_count() == built[0].get_execution_plan_count()


def test_the_workspace_size_completes_a_build_with_no_modes(graph, built):
    matmul_bias_gelu(graph)
    graph.build()
    assert graph.get_execution_plan_count() == 0
    assert graph.get_workspace_size() == built[0].get_workspace_size()


def test_every_spelling_of_the_buffers_reaches_the_same_tensor(built):
    graph, t = built
    uids, addresses = [x.uid for x in (t.y, t.bias, t.b, t.a)], [4096, 8192, 4100, 12288]
    mapping = dict(zip(uids, addresses))
    for execute in (graph.execute, graph.execute_plan_at_index):
        assert "tensor_uids" in inspect.signature(getattr(cudnn.pygraph, execute.__name__)).parameters
        for options in (
            {"tensor_dict": mapping},
            {"tensor_to_device_buffer": mapping},
            {"tensor_dict": list(mapping.items())},
            {"tensor_dict": addresses, "tensor_uids": tuple(uids)},
        ):
            with pytest.raises(ValueError, match=r"tensor 'b' .* is 4 bytes past"):
                execute(workspace=4096, **options)


def test_malformed_buffers_are_refused(built):
    for options, error, message in [
        ({}, TypeError, "takes its buffers once"),
        ({"tensor_dict": {}, "tensor_to_device_buffer": {}}, TypeError, "takes its buffers once"),
        ({"tensor_dict": [np.zeros((2, 2))]}, TypeError, "needs tensor_uids"),
        ({"tensor_dict": {1: 16}, "tensor_uids": [1]}, TypeError, "must be a list or a tuple, not dict"),
        ({"tensor_dict": [16], "tensor_uids": [1, 2]}, ValueError, "1 buffers but 2 tensor_uids"),
    ]:
        with pytest.raises(error, match=message):
            built[0].execute(**options)


def test_the_arguments_of_execute_are_those_of_its_signature(built):
    graph, t = built
    buffers = {t.a: 4096, t.b: 4100, t.bias: 4096, t.y: 4096}
    for execute in (graph.execute, graph.execute_plan_at_index):
        parameters = inspect.signature(execute).parameters.values()
        positional = [x.default for x in parameters if x.kind == x.POSITIONAL_OR_KEYWORD][1:]
        # The names are joined anew, since Python interns those that are written out.
        keywords = {"".join(x.name): x.default for x in parameters} | {"tensor_dict": buffers}
        for arguments, options in [((buffers, *positional), {}), ((), keywords)]:
            with pytest.raises(ValueError, match="is 4 bytes past"):
                execute(*arguments, **options)
        for arguments, options, message in [
            ([*positional, None], {}, "takes at most 7 positional arguments, but got 8"),
            ([], {"stream": 0}, "has no parameter 'stream'"),
            ([4096], {"workspace": 4096}, "got two values for workspace"),
            ([], {"override_uids": 1}, "needs a list of uids as override_uids, but got this int: 1"),
            ([], {"override_strides": [1]}, "needs a list of lists of ints as override_strides"),
        ]:
            with pytest.raises(TypeError, match=rf"^{execute.__name__}\(\) {message}"):
                execute(buffers, *arguments, **options)
    with pytest.raises(TypeError, match="has no parameter 'index'"):
        graph.execute(buffers, index=0)
    with pytest.raises(TypeError, match="needs an int as index, but got this NoneType"):
        graph.execute_plan_at_index(buffers, index=None)
    with pytest.raises(RuntimeError, match="index 999 is out of range"):
        graph.execute_plan_at_index(buffers, 4096, 999)
    with pytest.raises(TypeError, match="__init__ was not called"):
        cudnn.pygraph.__new__(cudnn.pygraph).execute(buffers)


@pytest.mark.parametrize("uids", [(1, 2, 3), (7, 9, 8), (-5, 0, -4), (-(2**62), 2**62, 2), (1, 3, 4)])
def test_each_uid_finds_its_tensor(graph, uids):
    a, b = (graph.tensor([1, 64, 64], name=name, uid=uid) for name, uid in zip("ab", uids))
    y = graph.matmul(a, b).set_output(True).set_name("y").set_uid(uids[2])
    plan(cudnn, graph)
    unused = {uid + step: 1 for uid in uids for step in (-1, 1) if uid + step not in uids}
    for x in (a, b, y):
        for key in (x, x.uid, np.int64(x.uid)):
            with pytest.raises(ValueError, match=f"tensor '{x.name}' .* is 2 bytes past"):
                graph.execute({uid: 4096 for uid in uids if uid != x.uid} | {key: 4098} | unused, 4096)


def test_an_array_operand_is_bound(graph):
    a, b = graph.tensor([1, 64, 64], name="a"), graph.tensor([1, 64, 64], name="b")
    y = graph.mul(graph.matmul(a, b), np.full((1, 1, 1), 2, np.float32), name="y").set_output(True)
    scale = graph.get_inputs()[2]
    assert scale.is_pass_by_value and scale.data_type == cudnn.data_type.FLOAT
    with pytest.raises(ValueError, match=r"tensor 'y::OUT_0' .* is 2 bytes past"):  # So nothing is missing.
        graph.execute({a: 4096, b: 4096, y: 4098}, 4096)
    with pytest.raises(ValueError, match=rf"\(uid {scale.uid}\) is null"):
        graph.execute({a: 4096, b: 4096, y: 4096, scale: 0}, 4096)


def test_an_array_of_plain_data_is_no_operand(graph):
    graph.transpose(graph.tensor([1, 2, 3]), np.array([0, 2, 1]))
    assert len(graph.get_inputs()) == 1


def test_out_dims(graph):
    x, add = graph.tensor([1, 8, 16]), cudnn.reduction_mode.ADD
    assert graph.reduction(x, add, out_dims=[1, 8, 1]).dim == [1, 8, 1]
    o, stats = graph.sdpa(*qkv(graph), generate_stats=True, out_dims={"Stats": [2, 4, 128, 1]})
    assert (o.dim, stats.dim) == ([], [2, 4, 128, 1])
    with pytest.raises(ValueError, match="names 'Z', but the results are Y"):
        graph.reduction(x, add, out_dims={"Z": [1, 1, 1]})


def test_tensors_are_found(graph):
    t, twin, unused = matmul_bias_gelu(graph), graph.tensor([1], name="a"), graph.tensor([1], uid=7)
    assert graph.get_inputs() == [t.a, t.b, t.bias, twin, unused] and graph.get_outputs() == [t.y]
    assert [graph.find_tensor(key) for key in ("b", 7, 0, "c")] == [t.b, unused, None, None]
    assert graph.tensors["product::C"].is_virtual and "a" not in graph.tensors
    with pytest.raises(ValueError, match="2 tensors are known as 'a'"):
        graph.find_tensor("a")


def test_a_tensors_properties_are_its_getters_and_setters(graph):
    x, offsets = graph.tensor([2, 3], uid=None, reordering_type=None), graph.tensor([3])
    values = {"name": "x", "dim": [4, 5], "stride": [1, 4], "uid": 9, "is_virtual": True, "is_pass_by_value": True}
    values |= {"data_type": cudnn.data_type.INT8, "reordering_type": cudnn.tensor_reordering.F16x16}
    for name, value in (values | {"ragged_offset_multiplier": 3}).items():
        setattr(x, name, value)
        assert getattr(x, name) == getattr(x, f"get_{name}")() == value
    assert x.set_ragged_offset(ragged_offset=offsets).ragged_offset is offsets
    with pytest.raises(ValueError, match="both virtual and passed by value"):
        x.validate()


def test_alignment_value_is_kept_and_is_no_byte_alignment(graph):
    x = graph.tensor([1, 4, 8], name="x", alignment_value=128)
    graph.relu(x).set_output(True)
    loaded = cudnn.pygraph()
    loaded.deserialize(repr(graph))
    assert (loaded.find_tensor("x").alignment_value, x.get_alignment()) == (128, 16)
    assert repr(graph).count("alignment_value") == 1
    with pytest.raises(ValueError, match=r"'offsets'.*alignment_value is 0"):
        graph.tensor([4], name="offsets", alignment_value=0)


def test_a_plan_is_selected_and_stored_as_bytes(graph):
    matmul_bias_gelu(graph)
    graph.build(heuristics=[cudnn.heur_mode.A])
    assert graph.select_plan(1) is graph and graph.get_plan_name() == graph.get_plan_name_at_index(1)
    assert graph.serialize(as_bytes=True) == bytes(graph.serialize())


def test_the_context_manager_passes_keywords_on():
    with cudnn.graph(None, is_cuda_graph_replay_expected=True, is_override_shape_enabled=True) as (graph, _):
        assert '"is_override_shape_enabled": true' in repr(graph)


def test_a_wrapped_handle_is_an_int():
    handle = cudnn.Handle(4096, 3)
    assert (handle, handle.backend_handle, handle.device.ordinal, str(handle)) == (4096, 4096, 3, "4096")
    assert copy.deepcopy(handle) is handle
    with pytest.raises(ValueError, match="null"):
        cudnn.Handle(0)


@pytest.mark.gpu
@pytest.mark.parametrize("spelling", [lambda handle: handle, int], ids=["object", "int"])
def test_a_destroyed_handle_is_refused(spelling):
    handle, stream = cudnn.create_handle(), gpu.create("cudaStreamCreate")
    cudnn.set_stream(int(handle), stream)
    assert isinstance(handle, cudnn.Handle) and handle.stream == stream
    graph = new_graph(cudnn, None, handle=handle)
    matmul_bias_gelu(graph)
    cudnn.destroy_handle(spelling(handle))
    for call in (
        lambda: cudnn.destroy_handle(spelling(handle)),
        lambda: cudnn.set_stream(handle, 0),
        lambda: cudnn.pygraph(handle=handle),
        graph.build,
    ):
        with pytest.raises(ValueError, match="was destroyed"):
            call()
    cudnn.destroy_handle(cudnn.create_handle())  # Which may well have the same address.


@pytest.mark.gpu
def test_an_omitted_workspace_is_allocated():
    """ALiBi has constants in the workspace."""
    case = Case(alibi=True, right=0, implementation="COMPOSITE")
    described, run = plan_attention(cudnn, case, None), AttentionRun(case)
    assert described.graph.get_workspace_size() > 0
    got = run.launch(described, lambda buffers, _: described.graph.execute(buffers))
    assert np.array_equal(got["o"], run.launch(described)["o"])
