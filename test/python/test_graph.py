"""The life of a pygraph, with no GPU: tensors, steps, plans, knobs and storage."""

import inspect
import json
import pickle

import numpy as np
import pytest

import cudnn
from support.attention_case import AttentionGraph, Case
from support.attention_features import FEATURES
from support.graphs import matmul_bias_gelu, qkv
from support.planning import new_graph, plan

TYPES = cudnn.data_type
NotSupported = cudnn.cudnnGraphNotSupportedError


def planned():
    graph = new_graph(cudnn)
    matmul_bias_gelu(graph)
    return plan(cudnn, graph, compile_kernels=False)


@pytest.fixture(scope="module")
def built():
    graph = new_graph(cudnn)
    tensors = matmul_bias_gelu(graph)
    return plan(cudnn, graph), tensors


def test_enum_members_are_truthy_hashable_and_keep_their_numbers():
    assert TYPES.NOT_SET and cudnn.heur_mode.A
    assert (int(TYPES.BFLOAT16), TYPES(3).name, cudnn.knob_type.TILE_CGA.value) == (10, "HALF", 32)
    assert {cudnn.knob_type(100099): 1}[pickle.loads(pickle.dumps(cudnn.knob_type(100099)))] == 1


def test_setters_return_the_tensor_itself(graph):
    x = graph.tensor(np.array([2, 3]), name="x", uid=0)
    assert x.set_dim((4, 5)).set_stride([5, 1]).set_data_type(np.float32).set_output(True) is x
    assert json.loads(repr(x)) == {
        "name": "x",
        "data_type": "FLOAT",
        "dim": [4, 5],
        "stride": [5, 1],
        "uid": 0,
        "is_virtual": False,
    }
    with pytest.raises(TypeError, match="no data type for"):
        x.set_data_type(np.complex64)


def test_tensor_like_reads_dlpack_and_copies_tensors(graph):
    array = np.zeros((4, 6), np.float16).T
    array.flags.writeable = False
    x = graph.tensor_like(array, name="x").set_uid(5)
    assert (x.get_dim(), x.get_stride(), x.get_data_type(), x.get_is_pass_by_value()) == (
        [6, 4],
        [1, 6],
        TYPES.HALF,
        True,
    )
    copy = graph.tensor_like(x)
    assert (copy.get_stride(), copy.get_name(), copy.get_uid()) == ([1, 6], "", 0)
    with pytest.raises(ValueError, match="list has no __dlpack__"):
        graph.tensor_like([1, 2])


def test_scalars_get_the_type_of_their_value(graph):
    assert [graph.tensor_scalar(x).get_data_type() for x in (0.5, 7, 2**40)] == [TYPES.FLOAT, TYPES.INT32, TYPES.INT64]


def test_uids_are_assigned_around_the_users_and_change_no_key(graph):
    t = matmul_bias_gelu(graph)
    t.b.set_uid(1)
    key = graph.key()
    assert t.y.get_dim() == []
    graph.build()
    assert (t.a.get_uid(), t.b.get_uid(), graph.key(), graph.get_execution_plan_count()) == (2, 1, key, 0)
    assert graph.query_tensor_attributes_of_uid(t.y.get_uid()).get_dim() == [2, 72, 56]
    with pytest.raises(RuntimeError, match="uid 99"):
        graph.query_tensor_attributes_of_uid(99)


def test_a_skipped_step_is_named(graph):
    matmul_bias_gelu(graph)
    with pytest.raises(NotSupported, match="call build_operation_graph"):
        graph.create_execution_plans([cudnn.heur_mode.A])
    graph.build_operation_graph()
    with pytest.raises(NotSupported, match="call create_execution_plans"):
        graph.check_support()
    for step in (graph.get_workspace_size, graph.serialize, graph.warmup):
        with pytest.raises(RuntimeError, match="build_plans"):
            step()


def test_an_index_out_of_range_is_named():
    graph = planned()
    for step in (graph.build_plan_at_index, graph.get_plan_name_at_index, graph.get_workspace_size_plan_at_index):
        with pytest.raises(RuntimeError, match=f"index -7 .* has {graph.get_execution_plan_count()} plans"):
            step(-7)


def test_filters_bar_plans_and_say_why():
    graph = planned()
    count = graph.get_execution_plan_count()
    with pytest.raises(NotSupported, match="its name has the deselected 'eng'"):
        graph.deselect_engines(["eng"]).check_support()
    with pytest.raises(NotSupported, match="lacks the selected note FFT"):
        graph.deselect_engines([]).select_numeric_notes([cudnn.numerical_note.FFT]).build_plans()
    assert graph.get_execution_plan_count() == count


@pytest.mark.per_version
def test_every_plan_is_made_again_from_its_engine_and_knobs():
    graph, other = planned(), new_graph(cudnn)
    matmul_bias_gelu(other)
    other.build()
    assert graph.get_execution_plan_count() >= 3
    for index in range(graph.get_execution_plan_count()):
        engine, knobs = graph.get_engine_and_knobs_at_index(index)
        other.create_execution_plan(engine, {cudnn.knob_type(int(knob)): value for knob, value in knobs.items()})
        assert other.get_plan_name_at_index(index) == graph.get_plan_name_at_index(index)
        offered = {knob.type for knob in other.get_knobs_for_engine(engine)}
        assert set(knobs) <= offered and cudnn.knob_type.NOT_SET not in offered


def test_execute_names_a_faulty_buffer_before_it_needs_a_gpu(built):
    graph, t = built
    good = {t.a: 0x1000, t.b.get_uid(): 0x2000, "bias": 0x3000, None: "dropped", 999: "unused"}
    for buffer, message in [
        (0, "is null"),
        (0x4002, "2 bytes past"),
        (np.zeros(8), "host memory"),
        ("text", "not str"),
    ]:
        with pytest.raises(ValueError, match=f"'activation::OUT_0'.*{message}"):
            graph.execute(good | {t.y: buffer}, 0x10000)
    with pytest.raises(ValueError, match=f"no pointer for tensor 'activation::OUT_0'.*uid {t.y.get_uid()}"):
        graph.execute(good, 0x10000)
    with pytest.raises(TypeError, match="not float"):
        graph.execute({1.5: 0})


def test_a_plan_survives_its_bytes_and_bad_bytes_change_nothing(built):
    graph, t = built
    blob, loaded = graph.serialize(), new_graph(cudnn)
    loaded.deserialize(blob)
    for damaged, message in [
        (blob[:100], "truncated"),
        (b"CUDNN-something", "no plan blob"),
        ([*blob[:-1], blob[-1] ^ 1], "corrupt"),
    ]:
        with pytest.raises(NotSupported, match=message):
            loaded.deserialize(damaged)
    assert (loaded.get_plan_name(), loaded.key()) == (graph.get_plan_name(), graph.key())
    assert loaded.get_behavior_notes() == graph.get_behavior_notes()
    assert loaded.query_tensor_attributes_of_uid(t.bias.get_uid()).get_name() == "bias"
    assert loaded.serialize()[:8] == blob[:8]


@pytest.mark.parametrize("name", FEATURES)
def test_json_holds_every_attention_feature(name):
    case = FEATURES[name]
    for backward in (False, True)[: 1 + case.training]:
        graph, copy = new_graph(cudnn, "sm100"), cudnn.pygraph()
        try:
            AttentionGraph(cudnn, graph, case, backward)
        except NotSupported as error:
            assert "no implementation" in str(error) and case.cu_seq
            continue
        copy.deserialize(repr(graph))
        assert (repr(copy), copy.key()) == (repr(graph), graph.key())


def test_keys_differ_between_all_attention_features():
    cases = [case for case in FEATURES.values() if case.training]
    assert len({AttentionGraph(cudnn, new_graph(cudnn), case, True).graph.key() for case in cases}) == len(cases)


def test_names_stay_text(graph):
    name = 'a "quoted"\\ <b>name</b>\n\x00 层'
    graph.relu(graph.tensor([2, 3], name=name), name=name)
    copy = cudnn.pygraph()
    copy.deserialize("\ufeff" + repr(graph).replace("\n", "\r\n"))
    assert json.loads(repr(copy))["tensors"][0]["name"] == name


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "[1,2,3]", "expected an object"),
        (lambda text: text[:200], "no JSON graph"),
        (lambda text: "[" * 100000, "nested deeper"),
        (lambda text: "[" * 100 + "]" * 100, "nested deeper"),
        (lambda text: text.replace('"MATMUL"', '"MATMULL"'), 'unknown tag "MATMULL"'),
        (lambda text: text.replace('"padding"', '"pading"'), 'unknown or repeated key "pading"'),
        (lambda text: text.replace('"padding"', '"padding": 1, "padding"'), "'padding' is repeated"),
        (lambda text: text.replace('"json_version": 1', '"json_version": 2'), "json_version is 2"),
        (lambda text: text.replace('"A": 0', '"A": 77'), '"A" must be the position of a listed tensor'),
        (lambda text: text.replace("[2, 72, 40]", "[2, 7.5, 40]"), "tensor 0 'a'.*list of integers"),
    ],
)
def test_bad_json_is_named_and_changes_nothing(damage, message):
    graph = planned()
    before = repr(graph)
    with pytest.raises(NotSupported, match=message):
        graph.deserialize(damage(before))
    assert repr(graph) == before and graph.get_execution_plan_count() > 0


def test_a_zero_element_graph_does_nothing_and_needs_no_gpu():
    graph = cudnn.pygraph(io_data_type=TYPES.HALF, sm_version=90)
    graph.sdpa(*qkv(graph, b=0), is_inference=True)[0].set_output(True)
    assert not graph.is_zero_element_graph()
    plan(cudnn, graph).create_execution_plan(0, {})
    graph.build_plan_at_index(0)
    assert graph.is_zero_element_graph() and graph.get_workspace_size() == 0
    for step in (lambda: graph.execute({}, None), lambda: graph.autotune({}), graph.warmup):
        step()
    graph.populate_cuda_graph(None, {}, None, 0)
    graph.update_cuda_graph(None, {}, None, 0)
    with pytest.raises(NotSupported, match="zero-element"):
        graph.serialize()
    with pytest.raises(NotSupported, match="zero-element"):
        graph.execute({}, None, None, [1], [[1, 4, 128, 64]], [[32768, 8192, 64, 1]])

    copy = cudnn.pygraph()
    copy.deserialize(repr(graph))
    copy.validate()
    assert copy.is_zero_element_graph()


@pytest.mark.per_version
def test_a_profile_from_an_older_cudnn_still_builds():
    device = cudnn.create_device_properties(cudnn.device_profile("h100"))
    graph = cudnn.pygraph(
        io_data_type=TYPES.HALF,
        intermediate_data_type=TYPES.FLOAT,
        compute_data_type=TYPES.FLOAT,
        device_property=device,
    )
    AttentionGraph(cudnn, graph, Case())
    assert plan(cudnn, graph, compile_kernels=False).get_execution_plan_count() > 0
    assert json.loads(device.serialize())["deviceVer"] == 900


def test_a_bad_profile_is_named():
    with pytest.raises(ValueError, match="h100, sm100, sm120, sm80"):
        cudnn.device_profile("../h100")
    with pytest.raises(RuntimeError, match="no device profile"):
        cudnn.create_device_properties("{}")
    with pytest.raises(RuntimeError, match="device properties"):
        cudnn.create_device_properties(cudnn.device_profile("h100")[:-20])


def test_execute_is_an_ordinary_method_to_clients_that_cache_its_signature():
    assert {cudnn.pygraph.execute: 1}[cudnn.pygraph.execute] == 1
    assert {"workspace", "handle"} <= set(inspect.signature(cudnn.pygraph.execute).parameters)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda g: g.tensor([2**64, 2], name="x"), TypeError, r"'x': dim must be a list of ints .*not \[18446"),
        (lambda g: g.tensor([2.5], name="x"), TypeError, r"'x': dim .*not \[2.5\]"),
        (lambda g: g.tensor([2], [2**63], name="x"), TypeError, "'x'.*: stride must be"),
        (lambda g: g.tensor([2], uid=2**63, name="x"), TypeError, "'x'.*: uid must be an int of at most 64 bits"),
        (lambda g: g.tensor_scalar(2**70), ValueError, "1180591620717411303424 does not fit in INT64"),
    ],
)
def test_a_number_that_does_not_fit_is_named(graph, make, error, message):
    with pytest.raises(error, match=message):
        make(graph)
