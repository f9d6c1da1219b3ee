"""pygraph.tune: its arguments, its table and its bar with no GPU; values and in-place inputs on one."""

import io
import signal
import sys
import threading

import numpy as np
import pytest

import cudnn
from cudnn._graph.tuning import _ProgressBar
from support import gpu
from support.attention_features import FEATURES
from support.attention_run import AttentionRun
from support.graphs import matmul_bias_gelu
from support.operations import Case
from support.planning import new_graph, plan


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"seconds": -1}, RuntimeError, "seconds is -1"),
        ({"rounds": 0}, RuntimeError, "rounds is 0"),
        ({"threads": -1}, RuntimeError, "threads is -1"),
        ({"seconds": "1"}, TypeError, "seconds must be a number, not str"),
        ({"rounds": 1.5}, TypeError, "rounds must be an int, not float"),
        ({"modes": cudnn.heur_mode.A}, TypeError, "modes must be a list"),
        ({"modes": ["A"]}, TypeError, "modes must be a heur_mode, not str"),
        ({"progress": "yes"}, TypeError, "progress must be a bool or a function"),
    ],
)
def test_a_bad_option_is_named(graph, options, error, words):
    matmul_bias_gelu(graph)
    with pytest.raises(error, match=words):
        graph.tune({}, **options)


def test_a_zero_element_graph_has_an_empty_table(graph):
    matmul_bias_gelu(graph, m=0)
    assert graph.tune({}) == ()
    assert graph.is_zero_element_graph()


def test_the_table():
    rows = [
        ("eng4_k24=2", 50.0, 25, 0, None, ""),
        ("eng4", 62.5, 4, 1024, 0, ""),
        ("eng7", None, 0, None, 1, "no\nway"),
    ]
    assert str(cudnn.TuningResult(cudnn.TunedPlan(*row) for row in rows)).splitlines() == [
        "plan        time (us)  vs best  rounds  workspace  origin",
        "eng4_k24=2      50.00    1.00x      25          0  search",
        "eng4            62.50    1.25x       4       1024       0",
        "eng7                -        -       0          -       1  no",
    ]


def test_the_bar_stays_on_one_line_and_is_erased():
    stream = io.StringIO()
    bar = _ProgressBar(stream)
    for step in [("building", 5, 10), ("building", 5, 10), ("timing", 0, 0)]:
        bar(*step)
    bar.erase()
    first, second, last = filter(None, stream.getvalue().split("\r"))
    assert first == f"cudnn: building  [{'#' * 12}{' ' * 12}] 5/10"
    assert second == f"cudnn: timing    [{' ' * 24}] 0/0 "
    assert last == " " * len(second.rstrip())


class Accumulation:
    """y = a @ b + c on small integers, so that results are exact. y is written over c."""

    def __init__(self):
        self.graph = graph = new_graph(cudnn, None)
        self.tensors = [graph.tensor([1, *dims]) for dims in ((128, 256), (256, 128), (128, 128))]
        a, b, self.c = self.tensors
        self.y = graph.add(graph.matmul(a, b), self.c).set_output(True)
        self.values = [np.random.default_rng(x).integers(-2, 3, t.get_dim()) for x, t in enumerate(self.tensors)]
        self.buffers = [gpu.Buffer.of(value.astype(np.float16)) for value in self.values]
        self.pointers = {t: buffer.address for t, buffer in zip(self.tensors, self.buffers)}
        self.pointers[self.y] = self.pointers[self.c]

    def names(self):
        return [self.graph.get_plan_name_at_index(i) for i in range(self.graph.get_execution_plan_count())]

    def check_inputs(self):
        for buffer, value in zip(self.buffers, self.values):
            assert np.array_equal(buffer.read(np.float16), value.ravel())

    def check_plan(self, index):
        a, b, c = self.values
        y, workspace = gpu.Buffer(c.size * 2), gpu.Buffer(self.graph.get_workspace_size_plan_at_index(index))
        self.graph.execute_plan_at_index(self.pointers | {self.y: y.address}, workspace.address, index)
        assert np.array_equal(y.read(np.float16), (a @ b + c).ravel()), self.names()[index]
        workspace.read()


@pytest.mark.gpu
@pytest.mark.parametrize("search_knobs", [False, True])
def test_every_tuned_plan_is_right_and_the_input_is_kept(search_knobs, capfd):
    work = Accumulation()
    table = work.graph.tune(work.pointers, search_knobs=search_knobs)
    work.check_inputs()
    timed = [row for row in table if row.microseconds]
    assert len(timed) > 1 and [row.name for row in timed] == work.names() and len(set(work.names())) == len(timed)
    assert work.graph.get_plan_name() == table[0].name
    assert any(row.origin is None for row in timed if row.name.startswith("eng")) == search_knobs
    for index in range(len(timed)):
        work.check_plan(index)
    assert capfd.readouterr().err == ""


@pytest.mark.gpu
def test_autotune_keeps_the_input_too_and_so_does_a_loaded_plan():
    work = Accumulation()
    plan(cudnn, work.graph).build_plans(cudnn.build_plan_policy.ALL)
    workspace = gpu.Buffer(work.graph.get_autotune_workspace_size())
    work.graph.autotune(work.pointers, workspace.address)
    work.check_inputs()
    work.check_plan(0)
    loaded = new_graph(cudnn, None)
    loaded.deserialize(work.graph.serialize())
    (row,) = loaded.tune({x.get_uid(): address for x, address in work.pointers.items()}, search_knobs=True)
    assert row.name == work.graph.get_plan_name()
    work.check_inputs()


@pytest.mark.gpu
def test_the_cache_keeps_a_winner_for_the_same_filters_only():
    def candidates(barred):
        work = Accumulation()
        plan(cudnn, work.graph, compile_kernels=False).deselect_engines(barred)
        return work

    def selected(barred):
        graph = candidates(barred).graph
        graph.build_plans()
        return graph.get_plan_name()

    cudnn.plan_cache.clear()
    default = selected([])
    work = candidates([default])
    winner = work.graph.tune(work.pointers, search_knobs=True)[0].name
    assert selected([default]) == winner != default
    assert selected([]) == default
    assert selected([default, winner]) not in (default, winner)


@pytest.mark.gpu
def test_filters_and_the_budget_show_in_the_table():
    work = Accumulation()
    plan(cudnn, work.graph, compile_kernels=False)
    barred = work.names()[0]
    table = work.graph.deselect_engines([barred]).tune(work.pointers, seconds=0)
    notes = {row.name: row.note for row in table}
    assert work.names() == [table[0].name] != [barred]
    assert "deselected" in notes[barred] and "the time ran out" in notes.values()


@pytest.fixture
def interruptible():
    """A shell's background job inherits an ignored SIGINT, and Python then installs no handler."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.gpu
@pytest.mark.parametrize("stage", ["building", "timing", "searching"])
def test_ctrl_c_leaves_the_plans_and_the_input_as_they_were(stage, interruptible):
    work = Accumulation()
    plan(cudnn, work.graph, compile_kernels=False)
    names, timer = work.names(), threading.Timer(0, signal.raise_signal, [signal.SIGINT])

    def progress(now, done, total):
        if now == stage and (done > 0 or stage != "timing") and timer.ident is None:
            timer.start()

    with pytest.raises(KeyboardInterrupt):
        work.graph.tune(work.pointers, search_knobs=True, progress=progress)
    assert work.names() == names
    work.check_inputs()


@pytest.mark.gpu
def test_the_bar_is_drawn_on_a_terminal_unless_refused(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    work = Accumulation()
    work.graph.tune(work.pointers, progress=False)
    assert sys.stderr.getvalue() == ""
    work.graph.tune(work.pointers)
    assert "timing" in sys.stderr.getvalue()


@pytest.mark.gpu
def test_a_missing_buffer_is_named():
    work = Accumulation()
    work.c.set_name("addend")
    del work.pointers[work.c]
    with pytest.raises(ValueError, match="addend"):
        work.graph.tune(work.pointers, seconds=0)


@pytest.mark.gpu
def test_running_statistics_are_updated_once():
    case = Case(cudnn, "batchnorm-running", on_gpu=True)
    plan(cudnn, case.graph)
    previous = [(tensor.get_uid(), values.nbytes) for tensor, values in case.inputs[-2:]]
    following = [tensor.get_uid() for tensor, *_ in case.outputs[-2:]]

    def tune_and_run_in_place(pointers, workspace):
        shared = pointers | {after: pointers[before] for after, (before, _) in zip(following, previous)}
        case.graph.tune(shared)
        case.graph.execute(shared)
        for after, (before, size) in zip(following, previous):
            gpu.call("cudaMemcpy", pointers[after], pointers[before], size, 3)

    case.run_and_check(execute=tune_and_run_in_place)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["conv_bias_relu", "conv_wgrad-2d", "norm-layernorm", "matmul_fp8-amax"])
def test_plans_from_the_search_are_right_for_other_operations(name):
    case = Case(cudnn, name, on_gpu=True)
    plan(cudnn, case.graph, compile_kernels=False)

    def tune(pointers, workspace):
        case.graph.tune(pointers, search_knobs=True, seconds=4)

    case.run_and_check(case.graph.build_plan_at_index(0), tune)
    for index in range(case.graph.get_execution_plan_count()):
        print(case.graph.get_plan_name_at_index(index))
        case.run_and_check(case.graph.build_plan_at_index(index))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["ragged-compact", "ragged-deterministic"])
def test_packed_attention_is_right_after_a_search(name):
    class Tuned(AttentionRun):
        def launch(self, described):
            def execute(pointers, workspace):
                assert described.graph.tune(pointers, search_knobs=True, seconds=3)[0].microseconds > 0
                described.graph.execute(pointers)

            return super().launch(described, execute)

    Tuned(FEATURES[name]).check()
