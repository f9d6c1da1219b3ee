"""cudnn.verify with no GPU: its inputs, its comparison, and its launches on host memory with a matmul in NumPy."""

import ctypes
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import cudnn
from cudnn._runtime import cuda_runtime
from cudnn._verify import session
from cudnn._verify.launch import Launcher
from support import simulated
from support.attention_case import AttentionGraph
from support.attention_case import Case as Attention
from support.generated import generate
from support.graphs import run_python
from support.operations import Case
from support.planning import new_graph
from support.sampled import Sampled
from support.small_graphs import GRAPHS, output

TYPES = cudnn.data_type
EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / "verify.md").read_text(), re.S)


def test_the_first_example_and_no_gpu():
    code = f"{EXAMPLES[0]}try:\n    cudnn.verify(graph)\nexcept RuntimeError as error:\n    print(error)"
    assert "cudnn.verify needs a GPU" in run_python("-c", code, CUDA_VISIBLE_DEVICES="")


@pytest.mark.gpu
def test_the_examples():
    names = {}
    exec("".join(EXAMPLES), names)
    assert len(names["result"].checks) > 1


def view(address, dims, strides):
    memory = np.ctypeslib.as_array((ctypes.c_uint16 * (dims[0] * strides[0])).from_address(address))
    return np.lib.stride_tricks.as_strided(memory.view(np.float16), dims, [2 * x for x in strides])


@pytest.fixture
def host(graph, monkeypatch):
    """The graph's plans are real, but `execute` is a NumPy matmul on host memory, followed by `host.fault`."""
    blocks, a, b = {}, graph.tensor([2, 16, 32], name="a"), graph.tensor([2, 32, 8], [256, 1, 32], name="b")
    c = output(graph.matmul(a, b), TYPES.HALF).set_name("c").set_dim([2, 16, 8]).set_stride([256, 16, 1])
    state = SimpleNamespace(fault=lambda arrays, addresses: None, blocks=blocks, indices=[])

    def allocate(nbytes):
        block = np.zeros(nbytes, np.uint8)
        blocks[block.ctypes.data] = block
        return block.ctypes.data

    def execute(addresses, workspace, *rest):
        arrays = {x.name: view(addresses[x], x.dim, x.stride) for x in (a, b, c)}
        assert np.isnan(arrays["c"]).all()
        arrays["c"][...] = arrays["a"].astype(np.float32) @ arrays["b"].astype(np.float32)
        state.indices += rest[:-1]
        state.fault(arrays, {x.name: address for x, address in addresses.items()} | {"workspace": workspace})

    calls = {"allocate": allocate, "free": blocks.pop, "fill": ctypes.memset, "copy": ctypes.memmove}
    for name, function in (calls | {"synchronize": bool, "require_gpu": bool}).items():
        monkeypatch.setattr(cuda_runtime, name, function)
    for name in ("execute", "execute_plan_at_index"):
        monkeypatch.setattr(graph, name, execute)
    return state


def test_a_right_result_passes(graph, host):
    result = cudnn.verify(graph)
    assert result and [(x.output.name, x.compared, x.wrong) for x in result.checks] == [("c", 256, 0)]
    assert not host.blocks and str(result).endswith("PASSED")
    assert cudnn.verify(graph) == result != cudnn.verify(graph, seed=1)


@pytest.mark.parametrize("value", [32.03125, np.nan, np.inf])
def test_one_wrong_element_is_reported(graph, host, value):
    """32.03125 is the next HALF."""
    host.fault = lambda arrays, _: arrays["c"].__setitem__((1, 5, 3), value)
    result = cudnn.verify(graph, {"a": np.ones([2, 16, 32], np.float16), "b": np.ones([2, 32, 8], np.float16)})
    (check,) = result.checks
    assert not result and (check.wrong, check.index, check.expected) == (1, (1, 5, 3), 32)
    assert re.search(rf"\n{graph.get_plan_name()} +c +1 of 256 +\[1, 5, 3\] +{value} +32 +0.0157\nFAILED", str(result))


@pytest.mark.parametrize(
    ("name", "offset", "fault"),
    [
        ("c", -1, "wrote before tensor 'c'"),
        ("c", 2 * 504, "wrote after tensor 'c'"),
        ("c", 2 * 8, "wrote between the elements of tensor 'c'"),
        ("b", 1, "changed its input, tensor 'b'"),
        ("workspace", -1, "wrote before the workspace"),
    ],
)
def test_a_stray_write_is_a_fault(graph, host, name, offset, fault):
    host.fault = lambda _, addresses: ctypes.memset(addresses[name] + offset, 0x7B, 1)
    result = cudnn.verify(graph)
    assert not result and all(result.checks) and len(result.faults) == 1 and fault in str(result)


def test_plans_by_index_leave_the_selection(graph, host):
    graph.build([cudnn.heur_mode.A])
    selected = graph.get_plan_name()
    result = cudnn.verify(graph, plans=[1])
    assert [(x.plan_index, x.plan) for x in result.checks] == [(1, graph.get_plan_name_at_index(1))]
    assert host.indices == [1] and graph.get_plan_name() == selected != result.checks[0].plan
    with pytest.raises(RuntimeError, match="plan index 999 is out of range"):
        cudnn.verify(graph, plans=999)


def test_all_plans_names_those_that_were_not_run(graph, host):
    graph.build([cudnn.heur_mode.A])
    names = {graph.get_plan_name_at_index(i) for i in range(graph.get_execution_plan_count())}
    graph.deselect_engines([name for name in names if name not in graph.get_plan_name()])
    result = cudnn.verify(graph, plans="all")
    assert result and len(result.checks) == 1 and len(result.notes) == len(names) - 1 > 0


@pytest.mark.parametrize("options", [{"plans": "every"}, {"plans": []}, {"plans": True}, {"seed": -1}], ids=str)
def test_a_bad_argument_is_named(graph, host, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        cudnn.verify(graph, **options)


@pytest.mark.parametrize("name", [name for name in GRAPHS if not name.endswith("4096")])
def test_the_reference_passes_and_one_changed_element_does_not(graph, name):
    GRAPHS[name](graph)
    sampled = Sampled(graph)
    ((y, right),) = cudnn.reference(graph, sampled.inputs).items()
    wrong = right.astype(np.float64)
    index = np.unravel_index(np.argsort(np.abs(wrong), None)[wrong.size * 3 // 4], wrong.shape)
    wrong[index] *= 1.3 if name.startswith("output") else 1.02
    passed, failed = sampled.check(y, right, wrong)
    assert passed and passed.compared == right.size and (failed.wrong, failed.index) == (1, index)


def attention(backward, **options):
    return AttentionGraph(cudnn, new_graph(cudnn), Attention(b=3, sq=8, skv=16, d=8, **options), backward).graph


def test_only_padding_is_left_out():
    sampled = Sampled(attention(True, padding=True, training=True), {"seq_len_kv": [16, 5, 1]})
    (check,) = sampled.check("layer::dK", np.full([3, 4, 16, 8], np.nan))
    assert check.wrong == check.compared == 22 * 4 * 8


def test_made_up_inputs_fit_each_other_and_those_given():
    options = {"ragged": "i32", "training": True}
    values = Sampled(attention(True, **options), {"k_offsets": [0, 96, 128, 640]}).values
    assert values["seq_len_kv"].ravel().tolist() == [3, 1, 16]
    assert values["v_offsets"].ravel().tolist() == [0, 96, 128, 640]
    assert np.array_equal(np.diff(values["q_offsets"].ravel()), 32 * values["seq_len_q"].ravel())

    backward, forward = Sampled(attention(True, **options)), attention(False, **options)
    shared = {x.name: value for x, value in backward.inputs.items() if x.name in forward.tensors}
    found = cudnn.reference(forward, shared)
    for name, port in (("o", "layer::O"), ("stats", "layer::Stats")):
        saved = backward.inputs[backward.structure.find(name)]
        assert np.array_equal(np.nan_to_num(found[port], neginf=0), saved) and saved.any()


def test_lengths_keep_to_the_stated_total():
    text = repr(attention(True, ragged="i32", training=True, totals=True))
    graph = new_graph(cudnn)
    graph.deserialize(text.replace('"max_total_seq_len_kv": 64', '"max_total_seq_len_kv": 9'))
    assert 3 <= Sampled(graph).values["seq_len_kv"].sum() <= 9
    with pytest.raises(ValueError, match=r"'seq_len_kv'.* total length 10; it must be from 0 to 9"):
        Sampled(graph, {"seq_len_kv": [3, 3, 4]})


def test_a_zero_element_graph_passes(monkeypatch, host):
    graph = AttentionGraph(cudnn, new_graph(cudnn), Attention(b=0, padding=True, training=True), True).graph
    monkeypatch.setattr(graph, "execute", lambda *_: None)
    result = cudnn.verify(graph, plans="all")
    assert result and [check.compared for check in result.checks] == [0, 0, 0]


def test_made_up_statistics_are_those_of_the_data():
    values = Sampled(Case(cudnn, "norm_backward-batchnorm").graph).values
    np.testing.assert_allclose(values["mean"].ravel(), values["x"].mean((0, 2, 3)), rtol=1e-6)
    np.testing.assert_allclose(values["inverse"].ravel() ** -2, values["x"].var((0, 2, 3)) + 1e-3, rtol=1e-6)


def test_an_output_that_is_all_nan_cannot_pass_for_checked(graph):
    x = graph.tensor([1, 8, 8])
    y = graph.sqrt(x).set_output(True)
    for sign, blind in ((1, False), (-1, True)):
        sampled = Sampled(graph, {x: np.full((1, 8, 8), sign, np.float16)})
        assert sampled.expectation(y).is_blind(sampled.layout(y).present) == blind


@pytest.fixture
def in_place(graph, host, monkeypatch):
    """Runs y = -x on host memory, with y in the memory of x. Elements of y lie `step` apart, and those of x 2."""

    def run(step, fault=lambda memory: None, pairs=None):
        other = new_graph(cudnn)
        x = other.tensor([8], [2], name="x")
        y = other.neg(x).set_output(True).set_name("y").set_dim([8]).set_stride([step])

        class OnHost(Launcher):
            def workspace_size(self, index):
                return 0

            def execute(self, index, addresses, workspace):
                assert addresses[x] == addresses[y]
                memory = view(addresses[x], [32], [1])
                memory[: 8 * step : step] = -memory[:16:2]
                fault(memory)

        monkeypatch.setattr(session, "_build", lambda *_: {None: "host"})
        return session.verify(other, in_place=pairs or {y: "x"}, launcher_type=OnHost)

    return run


@pytest.mark.parametrize("step", [1, 2, 3])
def test_an_output_in_the_memory_of_an_input(in_place, step):
    result = in_place(step)
    assert result and result.checks[0].compared == 8
    assert in_place(step, lambda memory: memory.__setitem__(step, 9)).checks[0].wrong == 1
    (fault,) = in_place(step, lambda memory: memory.__setitem__(13, 9)).faults
    assert "wrote between the elements of tensor 'y'" in fault
    (fault,) = in_place(step, lambda memory: memory.__setitem__(max(15, 7 * step + 1), 9)).faults
    assert "wrote after tensor 'y'" in fault


@pytest.mark.parametrize(
    ("pairs", "error", "text"),
    [
        ({"x": "y"}, ValueError, "'x' is no output"),
        ({"y": "y"}, ValueError, "'y' is no input"),
        ({"y": "z"}, KeyError, "no tensor 'z'"),
        (["y", "x"], TypeError, "in_place must be a dict"),
    ],
)
def test_a_bad_pair_is_named(in_place, pairs, error, text):
    with pytest.raises(error, match=text):
        in_place(1, pairs=pairs)


def test_a_square_near_zero_allows_for_the_square_of_the_error(graph):
    """A kernel that keeps 1 + 2^-12 in FLOAT gets 2^-24, where the rounding to HALF gives 0."""
    x, small = graph.tensor([1], name="x"), graph.tensor([1], name="small")
    rest = graph.sub(graph.add(x, small).set_data_type(TYPES.HALF), x)
    y = output(graph.mul(rest, rest), TYPES.FLOAT)
    kept, wrong = Sampled(graph, {x: [1.0], small: [2.0**-12]}).check(y, [2.0**-24], [2.0**-17])
    assert kept and not wrong


def test_equal_terms_of_a_sum_share_their_error_and_others_do_not():
    def allowed(stride):
        graph = new_graph(cudnn, io="FLOAT")
        product = graph.matmul(graph.tensor([1, 32, 12]), graph.tensor([1, 12, 64], [768, 64, stride]))
        y = graph.reduction(graph.add(product, graph.tensor([1, 32, 64])), cudnn.reduction_mode.ADD).set_dim([1, 32, 1])
        output(y)
        return np.median(Sampled(graph).expectation(y).allowed)

    assert 2 < allowed(0) / allowed(1) < 8


def test_inputs_that_leave_nothing_to_check_are_drawn_again():
    _, graph, given = generate(309078, "h100", "chain")
    (blind,) = (x for x in graph.get_outputs() if x.name == "y5")
    assert Sampled(graph, given, 309078).expectation(blind).is_blind(np.True_)
    assert simulated.verify(simulated.split(graph), given, seed=309078)
