"""What cuDNN accepts and then gets wrong is cured, kept from the engines that get it wrong, or refused."""

import os
import re

import numpy as np
import pytest

import cudnn
from cudnn._verify import launch
from support import simulated
from support.fusion_grid import GRID
from support.planning import new_graph, plan, whole
from support.refused_variants import INVALID, WITHOUT_ENGINE, words_for
from support.variants import MUTANTS, describe

NotSupported = cudnn.cudnnGraphNotSupportedError
PARTS = 48
STEP = 1 if os.environ.get("CUDNN_FRONTEND_TEST_THOROUGH") else 7


def described(name, profile="h100"):
    graph = new_graph(cudnn, profile)
    describe(graph, name)
    return graph


REFUSED = {
    "attention-dbias-1hss-backward: SDPA_BACKWARD dBias: HALF": "'dbias'.*in the type of Q",
    "attention-softcap: POINTWISE IN_1: DOUBLE": "'cap'.*must be FLOAT",
    "attention-fp8-gqa-backward: SDPA_FP8_BACKWARD K: FP8_E5M2": "'k'.*in the type of Q",
    "norm-layernorm: LAYERNORM EPSILON: HALF": "'epsilon'.*must be FLOAT or DOUBLE",
    "layernorm_zero_centered_gamma: LAYERNORM BIAS: FLOAT": "'bias'.*the type of the scale",
    "layernorm_zero_centered_gamma: POINTWISE IN_1: other side": "'one'.*passed by value",
    "layernorm_zero_centered_gamma: POINTWISE IN_1: INT32": "'one'.*floating-point",
    "norm_backward-batchnorm: BATCHNORM_BACKWARD DX: FLOAT": "DX .*in the type of X",
    "dbn_weight: POINTWISE OUT_0: FLOAT": "OUT_0 .*in X's type",
}
CURED = {
    "attention-plain: SDPA Q: odd gap": "attention-strides",
    "attention-host-scale-backward: SDPA_BACKWARD dK: odd gap": "attention-strides",
    "attention-padding-causal: SDPA SEQ_LEN_KV: every second": "length-strides",
    "attention-padding-causal-backward: SDPA_BACKWARD SEQ_LEN_Q: INT64 for all alike": "length-types",
    "attention-ragged-compact: SDPA SEQ_LEN_KV: INT64": "length-types",
    "attention-ragged-compact: SDPA offsets of O: INT32": "offset-types",
    "attention-ragged-compact: SDPA offsets of K: every second": "offset-strides",
    "attention-sink: SDPA SINK_TOKEN: every second": "length-strides",
    "attention-dbias-1hss: SDPA Bias: column": "bias-strides",
    "attention-dropout-mask: SDPA Dropout_scale: DOUBLE": "double-operand",
    "matmul_fp8-scaled: MATMUL_FP8 Scale_C: DOUBLE": "double-operand",
    "concatenate-virtual: CONCATENATE X: FLOAT": "concatenate-inputs",
    "concatenate-virtual: CONCATENATE X: row": "concatenate-inputs",
    "resample-max-index: RESAMPLE Index: row": "index-strides",
    "norm-layernorm: LAYERNORM BIAS: FLOAT": "norm-parameter-types",
    "norm-rmsnorm: RMSNORM SCALE: BFLOAT16": "norm-parameter-types",
    "norm-instancenorm: INSTANCENORM SCALE: INT32": "norm-parameter-types",
    "norm-layernorm-rank-3: LAYERNORM MEAN: outermost fastest for all alike": "statistics-strides",
    "batchnorm_inference: POINTWISE IN_0: row": "fused-norm-strides",
    "genstats: GENSTATS SQ_SUM: HALF": "channel-sums",
    "dbn_weight: DBN_WEIGHT EQ_BIAS: every second": "channel-sums",
    "elementwise [2,32,48] 012 [1,1,48]": "elementwise-broadcast",
    "elementwise [2,32,48] 012 [2,1,1]": "elementwise-broadcast",
    "fusion-elementwise-batch#3: POINTWISE IN_1: even gap": "elementwise-gaps",
    "fusion-elementwise-image: POINTWISE IN_0: first two swapped": "elementwise-order",
    "reduction: REDUCTION Y: every second": "elementwise-order",
    "product_epilogue [2,32,48] 012 [2,32,1] 102": "product-unit-stride",
    "product_sum [2,32,48] [1,32,48] 021": "product-reduction",
    "convolution fprop 16 (0123,0231,0231) gelu": "convolution-inputs",
    "convolution fprop 16 (0231,0231,0231) (1,1,0,0)": "convolution-broadcast",
    "convolution fprop 16 (0123,1230,0123) None": "filter-order",
}
BARRED_ELEMENTWISE = {
    "elementwise [32,48] 01 None": "'x'.*put a dim of 1 in front",
    "lone_sum [8,16,1] 021 [1,1,1]": "'x'.*along the columns of what it reduces",
    "lone_sum [2,32,48] 021 [1,1,1]": "'x'.*along the columns of what it reduces",
}
BARRED = BARRED_ELEMENTWISE | {
    "convolution wgrad 12 (0231,0231,0231) gelu": "'first'.*multiples of 16 bytes",
    "fusion-convolution-epilogue: CONV_FPROP W: BFLOAT16": "both operands in one type",
}
if cudnn.backend_version() >= 91900:  # cuDNN 9.14 lacks this operation and this engine.
    CURED["moe_grouped_matmul-plain: MOE_GROUPED_MATMUL FirstTokenOffset: every second"] = "moe-strides"
    CURED["convolution fprop 16 (0231,0231,0123) gelu"] = "convolution-results"


@pytest.mark.parametrize("name", REFUSED)
def test_what_cudnn_must_not_get_whole_is_named_with_what_it_must_be(name):
    with pytest.raises(NotSupported, match=REFUSED[name]):
        whole(described(name)).build_operation_graph()


@pytest.mark.parametrize("name", [x for x in REFUSED if not x.startswith("attention")])
def test_outside_attention_a_split_plan_gets_it_right(name):
    result = simulated.verify(described(name), {"one": 1} if "zero_centered" in name else None)
    assert result, result


@pytest.mark.parametrize("name", CURED)
def test_a_layout_that_cudnn_misreads_is_cured(name):
    graph = plan(cudnn, whole(described(name)), compile_kernels=False)
    is_spared = CURED[name].startswith("elementwise") and graph.get_plan_name_at_index(0).startswith("eng3")
    assert CURED[name] in graph.get_cures() or is_spared


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize("name", CURED)
@pytest.mark.parametrize("may_split", [False, True])
def test_a_cured_layout_gives_the_right_values(name, may_split):
    result = cudnn.verify(described(name, None) if may_split else whole(described(name, None)))
    assert result, result


def has_engine_3(graph):
    """For elementwise graphs, cuDNN 9.29 has it beside the barred engine 1, and 9.21 does not."""
    graph.build_operation_graph()
    return graph.get_engine_count() > 3


@pytest.mark.parametrize("name", BARRED)
def test_an_engine_that_gives_wrong_values_is_barred_and_says_why(name):
    graph = whole(described(name))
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
    graph = described("elementwise [32,48] 01 None")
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
        graph = whole(new_graph(cudnn))
        product = graph.matmul(graph.tensor([2, 32, 64]), graph.tensor([2, 64, 64]))
        graph.add(product, graph.gen_index(product, axis)).set_output(True)
        return graph

    indexed(2).build_operation_graph()
    with pytest.raises(NotSupported, match="counts wrongly along any axis but the last"):
        indexed(1).build_operation_graph()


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
    with pytest.raises(NotSupported, match=r"'x'.* is ragged, and only attention follows offsets"):
        plan(cudnn, graph)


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

        def shifted(device, owner, nbytes):
            shift = next(shifts)
            made = buffer(device, owner, nbytes + shift)
            made.address, made.nbytes = made.address + shift, nbytes
            return made

        monkeypatch.setattr(launch, "_Buffer", shifted)
        return run(self, index)

    monkeypatch.setattr(launch.Launcher, "run", shifted_run)


def refusal(step, *arguments):
    """The message, or None."""
    try:
        step(*arguments)
    except (NotSupported, RuntimeError, ValueError) as error:
        return str(error)
    return None


def is_as_listed(message, table, name):
    words = words_for(table, name)
    return bool(words and re.search(words, message)) if message else not words


@pytest.mark.per_version
def test_just_the_listed_variants_are_invalid():
    found = {name: refusal(described(name).validate) for name in [*GRID, *MUTANTS()]}
    assert {name: message for name, message in found.items() if not is_as_listed(message, INVALID, name)} == {}


@pytest.mark.per_version
@pytest.mark.hides_gpu
def test_no_variant_but_those_listed_lacks_an_engine():
    """All else can be split. Strides and alignments of attention are left to the GPU's test, since they take long."""
    names = [x for x in MUTANTS() if re.search(r"MOE|SDPA.*: ([A-Z]|other side)", x) and not words_for(INVALID, x)]
    found = {name: refusal(plan, cudnn, described(name), False) for name in names}
    assert len(found) > 50
    assert {name: said for name, said in found.items() if said and not is_as_listed(said, WITHOUT_ENGINE, name)} == {}


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize("part", range(PARTS))
def test_each_variant_is_right_unless_it_is_listed_as_refused(part, least_alignment):
    ran, wrong = 0, {}
    for name in [*GRID, *MUTANTS()][::STEP][part::PARTS]:
        if words_for(INVALID, name):
            continue
        graph = described(name, None)
        if message := refusal(plan, cudnn, graph):
            assert is_as_listed(message, WITHOUT_ENGINE, name), (name, message)
            continue
        try:
            result = cudnn.verify(graph, {"one": 1} if "zero_centered" in name else None)
        except ValueError as error:
            is_loose = '"alignment"' in repr(graph) and "past a multiple of its alignment" in str(error)
            assert is_loose or re.search("offsets .* leave too little room", str(error)), (name, error)
            continue
        ran += 1
        if "zero_centered" in name and name.endswith("IN_1: HALF"):
            # The kernel adds a HALF 1 in HALF, which is one rounding more than the graph has, and no misreading.
            assert abs(result.checks[0].value - result.checks[0].expected) < 2**-8, result
        elif not result:
            wrong[name] = result
    assert ran and not wrong, wrong


@pytest.mark.parametrize(("start", "is_copied"), [(64, False), (4, True)])
def test_a_slice_is_copied_if_its_reader_needs_a_better_alignment(graph, start, is_copied):
    whole = graph.tensor([2, 4, 128, 192], name="qkv")
    parts = [
        graph.slice(whole, np.s_[:, :, :, at : at + 64]).set_data_type(cudnn.data_type.HALF) for at in (0, start, 128)
    ]
    graph.sdpa(*parts, generate_stats=False)[0].set_output(True)
    assert bool(plan(cudnn, graph, False).get_cures()) == is_copied


def test_the_order_of_operands_does_not_decide(graph):
    graph.add(graph.tensor([32, 48]), graph.tensor([1, 32, 48])).set_output(True)
    assert plan(cudnn, graph, False).get_execution_plan_count()
    other, phase = new_graph(cudnn), cudnn.norm_forward_phase.INFERENCE
    one, epsilon = (other.tensor([1] * 4, data_type=cudnn.data_type.FLOAT, is_pass_by_value=True) for _ in range(2))
    x, scale, bias = (other.tensor([rows, 64, 1, 1]) for rows in (8, 1, 1))
    other.layernorm(phase, x, other.add(one, scale), bias, epsilon)[0].set_output(True)
    other.validate()
