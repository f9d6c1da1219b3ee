"""Single decisions of the planner and of the cures, each seen in a plan that is built with no GPU."""

import json

import pytest

import cudnn
from support import simulated
from support.faulty import FAULTY
from support.planning import new_graph, plan, whole
from support.simulated import blob

T, R, NOTE = cudnn.data_type, cudnn.reduction_mode, cudnn.behavior_note
NotSupported = cudnn.cudnnGraphNotSupportedError
TANH = 1  # Among the functions of the kernel `convert`.
pytestmark = pytest.mark.hides_gpu  # A GPU adds engines, which cut these graphs in other places.


def product(graph, a=None, **options):
    a = a or graph.tensor([1, 64, 64], name="a", **options)
    return graph.matmul(a, graph.tensor([1, 64, 64], name="b"), name="product")


def reduced(graph, x, mode, dims):
    return graph.reduction(x, mode, name="reduce").set_dim(dims).set_stride([dims[1] * dims[2], dims[2], 1])


def parts_of(graph):
    """The parts of its split plan, whose values are checked."""
    result = simulated.verify(graph)
    assert result, result
    return graph.explain().parts


def steps_of(graph):
    return list(blob.errands(blob.fields(graph.serialize())))


def described(name):
    graph = new_graph(cudnn, io=FAULTY[name].io)
    FAULTY[name].describe(graph)
    return graph


@pytest.mark.parametrize(("mode", "is_fused"), [(R.ADD, False), (R.AMAX, True)])
def test_a_sum_is_not_fused_since_cudnn_would_add_in_any_order(graph, mode, is_fused):
    reduced(graph, product(graph), mode, [1, 1, 1]).set_data_type(T.FLOAT).set_output(True)
    assert ("'reduce'" in parts_of(graph)[0].operations) == is_fused


def test_what_reads_a_fused_reduction_waits_for_it(graph):
    y = product(graph)
    graph.div(y, reduced(graph, y, R.AMAX, [1, 1, 1]), name="scale").set_output(True)
    first, second = parts_of(graph)
    assert "'reduce'" in first.operations and "'scale'" in second.operations
    assert first.why == "nothing more around it can be fused"


def test_a_prologue_with_another_reader_is_computed_once(graph):
    x = graph.exp(graph.tensor([1, 64, 64]), name="shared").set_data_type(T.HALF)
    product(graph, x).set_output(True)
    x.set_output(True)
    assert sum("'shared'" in part.operations for part in parts_of(graph)) == 1


def test_what_no_output_needs_is_left_out(graph):
    x = graph.tensor([1, 64, 64])
    y = product(graph, x).set_output(True)
    graph.neg(y, name="unused")
    assert [part.operations for part in parts_of(graph)] == ["matmul 'product'"]


def test_a_float_between_two_products_is_kept_in_their_type(graph):
    graph.matmul(graph.tensor([1, 64, 64]), product(graph)).set_output(True)
    parts = parts_of(graph)
    assert [part.plan[:3] for part in parts] == ["eng", "eng"]
    assert {x["data_type"] for x in json.loads(parts[0].json)["tensors"] if not x["is_virtual"]} == {"HALF"}


def test_a_split_plan_has_the_notes_of_its_parts(graph):
    graph.transpose(product(graph), [0, 2, 1]).set_output(True)
    graph.select_numeric_notes([cudnn.numerical_note.TENSOR_CORE])
    assert [part.plan[:3] for part in parts_of(graph)] == ["eng", ""]


def test_a_split_plan_fills_a_cuda_graph_only_if_each_part_does(graph):
    y = graph.conv_fprop(graph.tensor([2, 16, 8, 8]), graph.tensor([32, 16, 3, 3]), [1, 1], [1, 1], [1, 1])
    graph.transpose(y, [0, 1, 3, 2]).set_output(True)
    graph.deselect_behavior_notes([NOTE.SUPPORTS_CUDA_GRAPH_NATIVE_API])
    assert any(part.plan for part in simulated.split(graph).explain().parts)
    assert NOTE.SUPPORTS_CUDA_GRAPH_NATIVE_API not in graph.get_behavior_notes()


def test_a_split_plan_has_the_cures_of_its_parts():
    graph = described("padded-tail")
    graph.neg(graph.tensor([8, 8])).set_output(True)
    assert "padded-tail" in simulated.split(graph).get_cures()


def test_a_product_does_not_overwrite_what_a_later_kernel_reads(graph):
    x = graph.tensor([1, 64, 64])
    y = product(graph).set_output(True)
    graph.add(graph.transpose(y, [0, 2, 1]), x).set_output(True)
    result = simulated.verify(graph, in_place={y: x})
    assert result and simulated.Simulator.copied == 1, result


def test_a_split_plan_refuses_a_pointer_that_its_wide_loads_would_fault_on(graph):
    x = graph.tensor([8192, 1], name="x")  # A whole plan does not hold a column to its alignment.
    graph.neg(x).set_output(True)
    pointers = dict.fromkeys(simulated.split(graph)._variant_pack_uids(), 2**20)
    with pytest.raises(ValueError, match=r"'x'.* 2 bytes past a multiple of its alignment 16"):
        graph.execute(pointers | {x.uid: 4098}, 4096)


def test_attention_gets_an_aligned_copy_of_a_view_that_is_not(graph):
    qkv = graph.tensor([1, 2, 64, 200])
    views = [graph.slice(qkv, [slice(None)] * 3 + [slice(at, at + 64)]).set_data_type(T.HALF) for at in (0, 68, 136)]
    graph.neg(graph.sdpa(*views, generate_stats=False)[0].set_data_type(T.HALF)).set_output(True)
    (attention,) = (part for part in parts_of(graph) if part.plan)
    assert all(x.get("alignment", 16) == 16 for x in json.loads(attention.json)["tensors"])


def test_a_cut_does_not_widen_what_passes_through_memory(graph):
    y = graph.relu(product(graph).set_data_type(T.HALF), name="wide")
    graph.add(y, graph.tensor([1, 64, 64], [1, 1, 64])).set_output(True)
    assert parts_of(graph)[0].operations == "matmul 'product'"


def test_a_filter_that_comes_after_a_build_holds_for_the_next(graph):
    product(graph).set_output(True)
    first = plan(cudnn, graph).get_plan_name()
    graph.deselect_engines([first])
    graph.build_plans()
    assert graph.get_plan_name() != first


def test_a_plan_that_was_picked_by_hand_is_never_replaced_by_a_split_one(graph):
    graph.relu(product(graph)).set_output(True)
    engine, knobs = plan(cudnn, graph, compile_kernels=False).get_engine_and_knobs_at_index(0)
    graph.build_operation_graph()
    graph.create_execution_plan(engine, knobs)
    graph.select_behavior_notes([NOTE.SPLIT])
    with pytest.raises(NotSupported, match="the filters bar every plan"):
        graph.build_plans()


@pytest.mark.per_version
def test_a_graph_that_takes_overrides_is_refused_and_not_split():
    if cudnn.backend_version() < 92100:
        pytest.skip("this cuDNN has no such setting")
    graph = new_graph(cudnn, is_override_shape_enabled=True)
    graph.neg(graph.transpose(product(graph), [0, 2, 1])).set_output(True)
    with pytest.raises(NotSupported, match="no engine"):
        plan(cudnn, graph)


def test_an_operand_that_is_shown_as_a_broadcast_takes_no_override():
    is_new = cudnn.backend_version() >= 92100
    graph = new_graph(cudnn, is_dynamic_shape_enabled=not is_new, is_override_shape_enabled=is_new)
    b = graph.tensor([2, 64, 64], [0, 64, 1], name="b")
    graph.matmul(graph.tensor([2, 64, 64]), b).set_output(True)
    pointers = dict.fromkeys(plan(cudnn, whole(graph))._variant_pack_uids(), 4096)
    with pytest.raises(NotSupported, match=r"'b'.*expanded-batch" if cudnn.backend_version() >= 91800 else r"9\.18"):
        graph.execute(pointers, 4096, None, [b.uid], [[2, 64, 32]], [[0, 32, 1]])


@pytest.mark.parametrize(("mode", "operation"), [(R.ADD, "IDENTITY"), (R.AMAX, "ABS"), (R.NORM2, "ABS")])
def test_a_reduction_along_no_axis_becomes_what_it_does_to_one_element(graph, mode, operation):
    reduced(graph, product(graph), mode, [1, 64, 64]).set_data_type(T.FLOAT).set_output(True)
    told = bytes(plan(cudnn, whole(graph)).serialize())
    assert graph.get_cures() == ["idle-reduction"] and f"POINTWISE_{operation}".encode() in told


def test_a_tanh_that_is_cut_off_is_applied_by_our_kernel(graph):
    """Only engines with a faulty tanh take a depthwise convolution."""
    y = graph.conv_fprop(graph.tensor([2, 16, 8, 8]), graph.tensor([16, 1, 3, 3]), [1, 1], [1, 1], [1, 1])
    graph.tanh(graph.add(y, graph.tensor([1, 16, 1, 1]))).set_output(True)
    *_, last = steps_of(plan(cudnn, whole(graph)))
    assert (last.kernel, last.words[2]) == ("convert", TANH)


def test_an_output_that_cudnn_writes_elsewhere_is_copied_back():
    graph = plan(cudnn, whole(described("convolution-results")))
    (y,), (*_, last) = graph.get_outputs(), steps_of(graph)
    position = blob.fields(graph.serialize())["argument_uids"].index(y.uid)
    assert last.kernel == "copy" and last.slots[0] == [blob.ARGUMENT, position, 0]


def test_a_copy_of_padded_rows_has_zeros_to_the_end_of_the_last_tile():
    steps = steps_of(plan(cudnn, described("head-dim 36")))
    assert [x.words[2] for x in steps if x.kernel == "rows" and x.slots[0][0] == blob.WORKSPACE] == [256] * 3


def test_the_offsets_of_a_large_ragged_copy_have_64_bits(graph):
    def ragged(x):
        offsets = graph.tensor([1025, 1, 1, 1], data_type=T.INT32)
        return x.set_dim([1024, 16, 4096, 36]).set_stride([4096 * 576, 36, 576, 1]).set_ragged_offset(offsets)

    q, k, v = (ragged(graph.tensor([1])) for _ in range(3))
    lengths = {f"seq_len_{x}": graph.tensor([1024, 1, 1, 1], data_type=T.INT32) for x in ("q", "kv")}
    ragged(graph.sdpa(q, k, v, generate_stats=False, use_padding_mask=True, **lengths)[0]).set_output(True)
    assert {x.words[2] for x in steps_of(plan(cudnn, graph)) if x.kernel == "offsets"} == {8}
