"""What cuDNN accepts and then gets wrong is refused, or kept from the engines that get it wrong."""

import contextlib
import functools
import os
import re

import numpy as np
import pytest

import cudnn
from cudnn._verify import launch
from support.fusion_grid import GRID
from support.mutants import mutants
from support.planning import new_graph, plan

NotSupported = cudnn.cudnnGraphNotSupportedError
MUTANTS = functools.cache(mutants)
PARTS = 48
STEP = 1 if os.environ.get("CUDNN_FRONTEND_TEST_THOROUGH") else 7


def described(name, profile="h100"):
    graph = new_graph(cudnn, profile)
    if name in GRID:
        GRID[name](graph)
    else:
        found = MUTANTS(99)
        graph.deserialize(found.get(name) or next(found[key] for key in found if re.sub(r"#\d+", "", key) == name))
    return graph


REFUSED = {
    "attention-plain: SDPA Q: odd gap": "Q 'q'.*strides .*multiples of 16 bytes",
    "attention-host-scale-backward: SDPA_BACKWARD dK: odd gap": "dK .*multiples of 16 bytes",
    "attention-padding-causal: SDPA SEQ_LEN_KV: every second": "'seq_len_kv'.*must be packed",
    "attention-padding-causal-backward: SDPA_BACKWARD SEQ_LEN_Q: INT64 for all alike": "is INT64, but must be INT32",
    "attention-ragged-compact: SDPA SEQ_LEN_KV: INT64": "'seq_len_kv'.* must be INT32, as 'seq_len_q'",
    "attention-ragged-compact: SDPA offsets of O: INT32": "'o_offsets'.* must be INT64, as 'q_offsets'",
    "attention-ragged-compact: SDPA offsets of K: every second": "'k_offsets'.*must be packed",
    "attention-sink: SDPA SINK_TOKEN: every second": "'sink'.*must be packed",
    "attention-dbias-1hss: SDPA Bias: column": "'bias'.*the last must be 1",
    "attention-dbias-1hss-backward: SDPA_BACKWARD dBias: HALF": "'dbias'.*must be BFLOAT16",
    "attention-dropout-mask: SDPA Dropout_scale: DOUBLE": "'keep_scale'.*must be FLOAT",
    "attention-softcap: POINTWISE IN_1: DOUBLE": "'cap'.*must be FLOAT",
    "attention-fp8-gqa-backward: SDPA_FP8_BACKWARD K: FP8_E5M2": "'k'.*must be FP8_E4M3",
    "attention-fp8-gqa-backward: SDPA_FP8_BACKWARD O: HALF": "'o'.*must be FP8",
    "attention-fp8-gqa-backward: SDPA_FP8_BACKWARD Scale_dQ: other side": "'scale_dq'.*must be on the device",
    "matmul_fp8-scaled: MATMUL_FP8 Scale_C: DOUBLE": "Scale_C .*must be FLOAT",
    "concatenate-virtual: CONCATENATE X: FLOAT": "'a'.*must be HALF",
    "concatenate-virtual: CONCATENATE X: row": "'a'.*packed in the order of",
    "resample-max-index: RESAMPLE Index: row": "Index .*packed in the order of",
    "norm-layernorm: LAYERNORM BIAS: FLOAT": "'bias'.*must be HALF, as 'scale'",
    "norm-rmsnorm: RMSNORM SCALE: BFLOAT16": "'bias'.*must be BFLOAT16, as 'scale'",
    "norm-layernorm: LAYERNORM EPSILON: HALF": "'epsilon'.*must be FLOAT or DOUBLE",
    "norm-instancenorm: INSTANCENORM SCALE: INT32": "'scale'.*floating-point",
    "norm-layernorm-rank-3: LAYERNORM MEAN: outermost fastest for all alike": "MEAN .*in the order of 'x'",
    "layernorm_zero_centered_gamma: LAYERNORM BIAS: FLOAT": "'bias'.*must be HALF, as 'scale'",
    "layernorm_zero_centered_gamma: POINTWISE IN_1: other side": "'one'.*must be passed by value",
    "layernorm_zero_centered_gamma: POINTWISE IN_1: INT32": "'one'.*floating-point",
    "norm_backward-batchnorm: BATCHNORM_BACKWARD DX: FLOAT": "DX .*as 'x'",
    "batchnorm_inference: POINTWISE IN_0: row": "packed in the order of 'x'",
    "genstats: GENSTATS SQ_SUM: HALF": "SQ_SUM .*must be FLOAT",
    "dbn_weight: DBN_WEIGHT EQ_BIAS: every second": "EQ_BIAS .*must be packed",
    "dbn_weight: POINTWISE OUT_0: FLOAT": "must be HALF, as 'x'",
}
BARRED_ELEMENTWISE = {
    "elementwise [32,48] 01 None": "'x'.*put a dim of 1 in front",
    "elementwise [2,32,48] 012 [1,1,48]": "'operand'.*merge the batch into the rows",
    "elementwise [2,32,48] 012 [2,1,1]": "'operand'.*merge the batch into the rows",
    "lone_sum [8,16,1] 021 [1,1,1]": "'x'.*only rank 4",
    "lone_sum [2,32,48] 021 [1,1,1]": "'x'.*only rank 4",
    "fusion-elementwise-batch: POINTWISE IN_1: even gap": "operands packed",
    "fusion-elementwise-image: POINTWISE IN_0: first two swapped": "needs channels-last",
    "reduction: REDUCTION Y: every second": "'sum::Y'.*channels-last",
}
BARRED = BARRED_ELEMENTWISE | {
    "product_epilogue [2,32,48] 012 [2,32,1] 102": "'operand'.*stride of 1",
    "product_sum [2,32,48] [1,32,48] 021": "'y'.*row-major",
    "convolution fprop 16 (0123,0231,0231) gelu": "'first'.*needs channels-last",
    "convolution fprop 16 (0231,0231,0231) (1,1,0,0)": "'operand'.*broadcasts only",
    "convolution wgrad 12 (0231,0231,0231) gelu": "'first'.*multiples of 16 bytes",
    "convolution fprop 16 (0123,1230,0123) None": "'second'.*row-major or channels-last filter",
    "fusion-convolution-epilogue: CONV_FPROP W: BFLOAT16": "both operands in one type",
}
if cudnn.backend_version() >= 91900:  # cuDNN 9.14 lacks this operation and this engine.
    REFUSED["moe_grouped_matmul-plain: MOE_GROUPED_MATMUL FirstTokenOffset: every second"] = "'starts'.*must be packed"
    BARRED["convolution fprop 16 (0231,0231,0123) gelu"] = "'y'.*needs channels-last"


@pytest.mark.parametrize("name", REFUSED)
def test_validate_names_the_tensor_and_what_it_must_be(name):
    with pytest.raises(NotSupported, match=REFUSED[name]):
        described(name).validate()


def has_engine_3(graph):
    """For elementwise graphs, cuDNN 9.29 has it beside the barred engine 1, and 9.21 does not."""
    graph.build_operation_graph()
    return graph.get_engine_count() > 3


@pytest.mark.parametrize("name", BARRED)
def test_an_engine_that_gives_wrong_values_is_barred_and_says_why(name):
    graph = described(name)
    if name in BARRED_ELEMENTWISE and has_engine_3(described(name)):
        plan(cudnn, graph, compile_kernels=False)
        names = [graph.get_plan_name_at_index(i) for i in range(graph.get_execution_plan_count())]
        assert {each.partition("_")[0] for each in names} == {"eng3"}
        return
    found = graph.explain(0)
    assert found.step == "create_execution_plans", found
    assert re.search(f"would give wrong values for .*{BARRED[name]}", str(found)), found
    with pytest.raises(NotSupported, match="would give wrong values"):
        plan(cudnn, graph)


def test_a_barred_engine_cannot_be_chosen_by_hand():
    graph = described("elementwise [2,32,48] 012 [1,1,48]")
    graph.build_operation_graph()
    knobs = {knob.type: knob.min_value for knob in graph.get_knobs_for_engine(1)}
    with pytest.raises(NotSupported, match="engine 1 would give wrong values"):
        graph.create_execution_plan(1, knobs)


def test_the_other_engines_remain():
    graph = plan(cudnn, described("conv_bias_relu: CONV_FPROP X: row"))
    notes = [graph.get_behavior_notes_for_plan_at_index(i) for i in range(graph.get_execution_plan_count())]
    assert notes and not any(cudnn.behavior_note.RUNTIME_COMPILATION in each for each in notes)


def test_indices_beside_a_batched_product_are_refused_but_for_the_last_axis():
    def indexed(axis):
        graph = new_graph(cudnn)
        product = graph.matmul(graph.tensor([2, 32, 64]), graph.tensor([2, 64, 64]))
        graph.add(product, graph.gen_index(product, axis)).set_output(True)
        return graph

    indexed(2).validate()
    with pytest.raises(NotSupported, match="counts wrongly along axis 1"):
        indexed(1).validate()


@pytest.mark.parametrize(
    "name", ["attention-plain: SDPA Q: misaligned", "batchnorm-plain: BATCHNORM SCALE: misaligned"]
)
def test_a_declared_alignment_does_not_excuse_a_pointer_that_kernels_fault_on(name):
    graph, loaded = plan(cudnn, described(name)), new_graph(cudnn)
    loaded.deserialize(graph.serialize())
    (loose,) = (x for x in graph.get_inputs() if x.get_alignment() < 16)
    for each in (graph, loaded):
        with pytest.raises(ValueError, match=f"'{loose.name}'.* 4 bytes past a multiple of its alignment 16"):
            each.execute(dict.fromkeys(each._variant_pack_uids(), 4096) | {loose.uid: 4100}, 4096)


@pytest.mark.parametrize("products", [0, 1])
def test_ragged_offsets_outside_attention_are_refused(graph, products):
    x = graph.tensor([2, 32, 64], name="x", ragged_offset=graph.tensor([3, 1, 1], data_type=cudnn.data_type.INT32))
    graph.neg(graph.matmul(x, graph.tensor([2, 64, 64])) if products else x).set_output(True)
    with pytest.raises(NotSupported, match=r"'x'.* is ragged, but outside attention"):
        graph.validate()


def test_epsilon_with_no_type_is_float(graph):
    x, scale = graph.tensor([8, 64, 1, 1]), graph.tensor([1, 64, 1, 1])
    epsilon = graph.tensor([1, 1, 1, 1], is_pass_by_value=True)
    graph.rmsnorm(cudnn.norm_forward_phase.INFERENCE, x, scale, None, epsilon)[0].set_output(True)
    graph.validate()
    assert epsilon.data_type == cudnn.data_type.FLOAT


@pytest.fixture
def least_alignment(monkeypatch):
    """Has verify give each tensor an address that is aligned as declared, and no better."""
    run, buffer = launch.Launcher.run, launch._Buffer

    def shifted_run(self, index):
        tensors = [x.handle for x in self.inputs | self.poisoned if not x.handle.is_pass_by_value]
        shifts = iter([*(x.get_alignment() % 16 for x in tensors), 0])

        def shifted(owner, nbytes):
            shift = next(shifts)
            made = buffer(owner, nbytes + shift)
            made.address, made.nbytes = made.address + shift, nbytes
            return made

        monkeypatch.setattr(launch, "_Buffer", shifted)
        return run(self, index)

    monkeypatch.setattr(launch.Launcher, "run", shifted_run)


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize("part", range(PARTS))
def test_each_variant_is_refused_or_right(part, least_alignment):
    ran, wrong = 0, {}
    for name in [*GRID, *MUTANTS()][::STEP][part::PARTS]:
        graph = described(name, None)
        try:
            plan(cudnn, graph)
        except (NotSupported, RuntimeError, ValueError):
            continue
        try:
            result = cudnn.verify(graph, {"one": 1} if "zero_centered" in name else None)
        except ValueError as error:
            assert "past a multiple of its alignment" in str(error), name
            continue
        ran += 1
        if "zero_centered" in name and name.endswith("IN_1: HALF"):
            # The kernel adds a HALF 1 in HALF, which is one rounding more than the graph has, and no misreading.
            assert abs(result.checks[0].value - result.checks[0].expected) < 2**-8, result
        elif not result:
            wrong[name] = result
    assert ran and not wrong, wrong


@pytest.mark.parametrize(("start", "words"), [(64, None), (4, "does not start at a multiple of 16 bytes")])
def test_a_slice_is_held_to_what_its_reader_needs(graph, start, words):
    whole = graph.tensor([2, 4, 128, 192], name="qkv")
    parts = [
        graph.slice(whole, np.s_[:, :, :, at : at + 64]).set_data_type(cudnn.data_type.HALF) for at in (0, start, 128)
    ]
    graph.sdpa(*parts, generate_stats=False)[0].set_output(True)
    with pytest.raises(NotSupported, match=f"K .*{words}") if words else contextlib.nullcontext():
        assert plan(cudnn, graph, False).get_execution_plan_count()


def test_the_order_of_operands_does_not_decide(graph):
    graph.add(graph.tensor([32, 48]), graph.tensor([1, 32, 48])).set_output(True)
    assert plan(cudnn, graph, False).get_execution_plan_count()
    other, phase = new_graph(cudnn), cudnn.norm_forward_phase.INFERENCE
    one, epsilon = (other.tensor([1] * 4, data_type=cudnn.data_type.FLOAT, is_pass_by_value=True) for _ in range(2))
    x, scale, bias = (other.tensor([rows, 64, 1, 1]) for rows in (8, 1, 1))
    other.layernorm(phase, x, other.add(one, scale), bias, epsilon)[0].set_output(True)
    other.validate()
