"""execute compares each array with the tensor that the graph was built for."""

import numpy as np
import pytest

import cudnn
from support.arrays import Array
from support.attention_case import Case
from support.planning import new_graph, plan, plan_attention

DIMS = (2, 4, 256, 64)
BSHD = (65536, 64, 256, 1)
MISALIGNED = 8  # As a workspace, it stops a call that passed all checks on arrays from being launched.


def faults(graph, arrays, workspace=MISALIGNED, **options):
    """What execute says of these arrays, with addresses for the other tensors. Nothing is launched."""
    uids = {tensor.get_name(): tensor.get_uid() for tensor in graph._tensors()}
    buffers = dict.fromkeys(graph._variant_pack_uids(), 4096) | {uids[name]: x for name, x in arrays.items()}
    with pytest.raises(ValueError) as caught:
        graph.execute(buffers, workspace, **options)
    return "" if "workspace must be aligned" in str(caught.value) else str(caught.value)


def backward(**options):
    return plan_attention(cudnn, Case(training=True, padding=True, **options), backward=True).graph


@pytest.fixture(scope="module")
def graphs():
    return {
        "bhsd": backward(),
        "bshd": backward(layout="bshd"),
        "gaps": backward(layout="gaps"),
        "ragged": backward(ragged="i32"),
    }


GAPS = (5 * 259 * 80, 259 * 80, 80, 1)
ACCEPTED = {
    "exact": ("bhsd", "q", Array(DIMS, dtype="bf16")),
    "flat": ("bshd", "q", Array([131072], dtype="bf16")),
    "flat and larger": ("bhsd", "q", Array([1, 200000, 1], dtype="bf16")),
    "merged axes": ("bhsd", "q", Array([8, 256, 64], dtype="bf16")),
    "split axes": ("bhsd", "q", Array([2, 2, 2, 256, 64], dtype="bf16")),
    "in the order of memory": ("bshd", "q", Array([2, 256, 4, 64], dtype="bf16")),
    "a transposed view": ("bshd", "q", Array(DIMS, BSHD, "bf16")),
    "bytes": ("bhsd", "q", Array([2, 4, 256, 128], dtype="u8")),
    "16-bit integers for BFLOAT16": ("bhsd", "q", Array(DIMS, dtype="u16")),
    "a view as another type": ("bhsd", "q", Array([2, 4, 256, 32], dtype="f32")),
    "an arena of another type": ("bhsd", "q", Array([10**6], dtype="f32")),
    "the larger array that it is cut from": ("gaps", "q", Array([2, 5, 259, 80], dtype="bf16")),
    "that cut": ("gaps", "q", Array(DIMS, GAPS, "bf16")),
    "Stats without its last axis": ("bhsd", "stats", Array([2, 4, 256], dtype="f32")),
    "any stride on an axis of 1": ("bhsd", "stats", Array([2, 4, 256, 1], [1024, 256, 1, 77], "f32")),
    "flat lengths": ("bhsd", "seq_len_q", Array([2], dtype="i32")),
    "more lengths": ("bhsd", "seq_len_q", Array([16], dtype="u32")),
    "packed tokens": ("ragged", "q", Array([300, 4, 64], dtype="bf16")),
    "one token": ("ragged", "q", Array([1, 4, 64], dtype="bf16")),
    "packed rows": ("ragged", "q", Array([300, 256], dtype="bf16")),
}
REFUSED = {
    "HALF": ("bhsd", "q", Array(DIMS), "has type HALF, but the graph was built for BFLOAT16"),
    "FLOAT": ("bhsd", "q", Array(DIMS, dtype="f32"), "has type FLOAT"),
    "flat FLOAT": ("bhsd", "q", Array([131072], dtype="f32"), "has type FLOAT"),
    "flat HALF": ("bhsd", "q", Array([10**6]), "has type HALF"),
    "packed HALF": ("ragged", "q", Array([300, 4, 64]), "has type HALF"),
    "16-bit Stats": ("bhsd", "stats", Array([2, 4, 256, 1], dtype="bf16"), "built for FLOAT"),
    "INT32 Stats": ("bhsd", "stats", Array([2, 4, 256, 1], dtype="i32"), "built for FLOAT"),
    "INT64 lengths": ("bhsd", "seq_len_q", Array([2], dtype="i64"), "has type INT64"),
    "more INT64 lengths": ("bhsd", "seq_len_q", Array([16], dtype="i64"), "has type INT64"),
    "FLOAT lengths": ("bhsd", "seq_len_q", Array([2], dtype="f32"), "has type FLOAT"),
    "too few lengths": ("bhsd", "seq_len_q", Array([1], dtype="i32"), "has 4 bytes"),
    "every second length": ("bhsd", "seq_len_q", Array([2], [2], "i32"), "strides [2]"),
    "too few offsets": ("ragged", "q_offsets", Array([2], dtype="i32"), "has 8 bytes"),
    "a short flat one": ("bhsd", "q", Array([131071], dtype="bf16"), "262142 bytes"),
    "too few bytes": ("bhsd", "q", Array(DIMS, dtype="u8"), "131072 bytes"),
    "flat with no room for the gaps": ("gaps", "q", Array([131072], dtype="bf16"), "262144 bytes"),
    "a smaller batch": ("bhsd", "q", Array([1, 4, 256, 64], dtype="bf16"), "dims [1,4,256,64]"),
    "a larger batch": ("bhsd", "q", Array([3, 4, 256, 64], dtype="bf16"), "built for dims [2,4,256,64]"),
    "longer": ("bhsd", "q", Array([2, 4, 512, 64], dtype="bf16"), "dims [2,4,512,64]"),
    "as many elements": ("bhsd", "q", Array([4, 4, 128, 64], dtype="bf16"), "dims [4,4,128,64]"),
    "heads and tokens swapped": ("bhsd", "q", Array([2, 256, 4, 64], dtype="bf16"), "dims [2,256,4,64]"),
    "a transposed view": ("bhsd", "q", Array(DIMS, BSHD, "bf16"), "strides [65536,64,256,1], but"),
    "a contiguous copy": ("bshd", "q", Array(DIMS, dtype="bf16"), "and strides [65536,64,256,1];"),
    "heads merged, in another order": ("bhsd", "q", Array([2, 256, 256], dtype="bf16"), "dims [2,256,256]"),
    "tokens with one head": ("ragged", "q", Array([300, 1, 64], dtype="bf16"), "dims [300,1,64]"),
    "a cut": ("bhsd", "q", Array(DIMS, GAPS, "bf16"), "strides [103600,"),
    "the gradient of a sum": ("bhsd", "do", Array(DIMS, [0, 0, 0, 0], "bf16"), "strides [0,0,0,0]"),
    "reversed": ("bhsd", "q", Array([131072], [-1], "bf16"), "strides [-1]"),
    "tokens cut from QKV": ("ragged", "q", Array([300, 4, 64], [768, 64, 1], "bf16"), "strides [768,64,1]"),
    "tokens with more heads": ("ragged", "q", Array([300, 8, 64], dtype="bf16"), "dims [300,8,64]"),
    "misaligned": ("bhsd", "do", Array(DIMS, dtype="bf16", address=4098), "2 bytes past"),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_programs_rightly_pass_is_accepted(graphs, name):
    layout, tensor, array = ACCEPTED[name]
    assert faults(graphs[layout], {tensor: array}) == ""


@pytest.mark.parametrize("name", REFUSED)
def test_a_misfit_is_named(graphs, name):
    layout, tensor, array, words = REFUSED[name]
    message = faults(graphs[layout], {tensor: array})
    assert f"'{tensor}'" in message and words in message, message


def test_a_loaded_plan_checks_alike(graphs):
    loaded = new_graph(cudnn)
    loaded.deserialize(graphs["bhsd"].serialize(as_bytes=True))
    assert faults(loaded, {"q": Array(DIMS, dtype="bf16")}) == ""
    assert "has type HALF" in faults(loaded, {"q": Array(DIMS)})
    assert "overlap" in faults(loaded, dict.fromkeys(["layer::dQ", "layer::dK"], Array(DIMS, dtype="bf16")))


@pytest.mark.parametrize(
    ("dlpack_device", "is_refused"), [(1, True), (3, False), (13, False)], ids=["host", "pinned", "managed"]
)
def test_host_memory_must_be_within_reach_of_the_gpu(graphs, dlpack_device, is_refused):
    q = Array(DIMS, dtype="bf16")
    q._tensor.device_type = dlpack_device
    message = faults(graphs["bhsd"], {"q": q})
    assert "is in host memory" in message if is_refused else message == ""


def test_buffers_are_on_one_gpu(graphs):
    message = faults(graphs["bhsd"], {"q": Array(DIMS, dtype="bf16"), "k": Array(DIMS, dtype="bf16", gpu=1)})
    assert "'k'" in message and "is on GPU 1, but other buffers are on GPU 0" in message


@pytest.mark.gpu
def test_that_gpu_is_the_one_that_runs_the_graph(graphs):
    assert "is on GPU 7, but the graph runs on GPU 0" in faults(graphs["bhsd"], {"q": Array(DIMS, dtype="bf16", gpu=7)})


def test_outputs_may_interleave_but_not_overlap(graphs):
    def outputs(layout, strides, distance):
        arrays = [Array(DIMS, strides, "bf16", address=address) for address in (1 << 20, (1 << 20) + distance)]
        return faults(graphs[layout], dict(zip(["layer::dV", "layer::dK"], arrays)))

    assert "'layer::dV' [2,4,256,64] and 'layer::dK' [2,4,256,64] overlap" in outputs("bhsd", None, 262144 - 16)
    assert outputs("bhsd", None, 262144) == outputs("gaps", GAPS, 128) == ""
    assert "overlap" in outputs("gaps", GAPS, 0)
    assert faults(graphs["bhsd"], dict.fromkeys(["do", "layer::dQ"], Array(DIMS, dtype="bf16"))) == ""


def test_a_small_workspace_is_refused(graphs):
    needed = graphs["bhsd"].get_workspace_size()
    assert f"has {needed - 1} bytes, but the plan needs {needed}" in faults(
        graphs["bhsd"], {}, Array([needed - 1], dtype="u8")
    )
    assert faults(graphs["bhsd"], {}, Array([needed // 4], dtype="f32", address=MISALIGNED)) == ""


def test_a_scalar_of_another_type_is_refused():
    graph = backward(scale="host")
    assert faults(graph, {"scale": np.array(0.5, np.float32)}) == ""
    assert "has type DOUBLE, but the graph was built for FLOAT" in faults(graph, {"scale": np.array([0.5])})


def test_fp8_takes_bytes_but_not_the_other_fp8():
    graph = plan_attention(cudnn, Case(dtype="e4m3", padding=True, scale="none", alibi=False), "h100").graph
    pack = {"q": Array(DIMS, dtype="e4m3_8"), "k": Array(DIMS, dtype="u8"), "v": Array(DIMS, dtype="e5m2_8")}
    assert "'v' [2,4,256,64] has type FP8_E5M2" in faults(graph, pack)


def test_the_check_is_against_the_build_and_not_later_changes():
    graph = backward()
    graph.find_tensor("q").set_data_type(cudnn.data_type.HALF)
    assert faults(graph, {"q": Array(DIMS, dtype="bf16")}) == ""


@pytest.mark.per_version
def test_overridden_shapes_are_what_is_checked():
    graph = new_graph(cudnn, is_dynamic_shape_enabled=True, is_override_shape_enabled=cudnn.backend_version() >= 92100)
    a = graph.tensor([1, 64, 64], name="a")
    graph.gelu(graph.matmul(a, graph.tensor([1, 64, 64]))).set_output(True)
    plan(cudnn, graph)
    longer = {"override_uids": [a.uid], "override_shapes": [[1, 128, 64]], "override_strides": [[8192, 64, 1]]}
    assert "built for dims [1,128,64]" in faults(graph, {"a": Array([1, 64, 64])}, **longer)
    assert "built for dims [1,64,64]" in faults(graph, {"a": Array([1, 128, 64])})
    pointers = dict.fromkeys(graph._variant_pack_uids(), 4096)
    for tensor, strides, words in ((a, [4096, -64, 1], "negative"), (graph.get_outputs()[0], [4096, 1, 1], "overlap")):
        refusal = pytest.raises(RuntimeError, match=f"cannot be overridden .*{words}")
        if cudnn.backend_version() < 91800:
            refusal = pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"overriding shapes needs cuDNN 9\.18")
        with refusal:
            graph.execute(pointers, 4096, None, [tensor.uid], [[1, 64, 64]], [strides])


@pytest.mark.hides_gpu
def test_the_workspace_is_checked_under_overrides(graphs):
    graph = graphs["bhsd"]
    needed, q = graph.get_workspace_size(), graph.find_tensor("q")
    same = {"override_uids": [q.uid], "override_shapes": [q.dim], "override_strides": [q.stride]}
    short = Array([needed - 1], dtype="u8")
    assert f"has {needed - 1} bytes, but the plan needs {needed}" in faults(graph, {}, short, **same)


def test_bools_fit_only_types_that_hold_zero_and_one(graphs):
    graph = plan_attention(cudnn, Case(dtype="e4m3", padding=True, scale="none", alibi=False), "h100").graph
    assert "has type BOOLEAN, but the graph was built for FP8_E4M3" in faults(graph, {"q": Array(DIMS, dtype="bool8")})
    assert "has type BOOLEAN" in faults(graphs["bhsd"], {"q": Array([10**6], dtype="bool8")})


def test_the_checks_can_be_switched_off(monkeypatch):
    graph = backward()
    graph.check_buffers = False
    assert faults(graph, {"q": Array(DIMS)}) == ""
    monkeypatch.setenv("CUDNN_FRONTEND_CHECK_BUFFERS", "0")
    assert faults(backward(), {"q": Array(DIMS)}) == ""
