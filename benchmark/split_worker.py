"""One row of split.py in a process of its own. It reads a request from each line and answers with a line."""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from contest import in_turn
from split_work import WORK, Maker, named

import cudnn

Run = Callable[[], Any]
MODES = [cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK]
SAMPLE = 5e-3  # The seconds of GPU time in one sample.
CYCLES = 2e9  # In a second, at most.


def listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


def compare(found: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> float:
    """The largest RMS error over the RMS. Both sides round, each in its own places, so a few steps are allowed."""
    errors = []
    for i, (mine, theirs) in enumerate(zip(found, expected)):
        most, most_of_one = (0.04, 0.13) if theirs.element_size() == 1 else (0.015, 0.03)
        right = theirs.float()
        off = (mine.float() - right).abs()
        rms, worst = float(off.norm() / right.norm()), float(off.max() / right.abs().max())
        if not (rms <= most and worst <= most_of_one):
            raise ValueError(f"WRONG: result {i} is off by {rms:.2g} of its RMS, and by {worst:.2g} of its largest")
        errors.append(rms)
    return max(errors)


def seconds_of(run: Run) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    run()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def gpu_time(run: Run, calls: int, host_seconds: float) -> float:
    """Microseconds. The GPU is held up while the calls are queued, so the host's time does not count."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(int(CYCLES * (1e-3 + 2 * (calls + 1) * host_seconds)))
    run()
    start.record()
    for _ in range(calls):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / calls


def pace(run: Run) -> tuple[int, float]:
    """The calls in a sample, and the host's seconds for one."""
    seconds_of(run)
    start = time.perf_counter()
    run()
    host = time.perf_counter() - start
    return min(max(round(SAMPLE / seconds_of(run)), 2), 10), host


class Described:
    """The row's graph, with results of its own that look like PyTorch's."""

    def __init__(self, row: Row, profile: Any = None) -> None:
        wide = torch.float32
        self.graph = graph = cudnn.pygraph(row.name, torch.bfloat16, wide, wide, device_property=profile)
        arrays = named(row.work.in_graph, row.arrays)
        self.inputs = {graph.tensor(x.shape, x.stride(), x.dtype): x for x in arrays}
        self.outputs = {}
        for result, model in zip(listed(row.work.in_graph(graph, *self.inputs)), row.expected):
            result.set_output(True).set_dim(model.shape).set_stride(model.stride()).set_data_type(model.dtype)
            self.outputs[result] = torch.empty_like(model)
        self.buffers, self.expected = self.inputs | self.outputs, row.expected

    def runner(self) -> Run:
        """Of the selected plan."""
        workspace = torch.empty(self.graph.get_workspace_size(), dtype=torch.uint8, device=self.expected[0].device)
        return lambda: self.graph.execute(self.buffers, workspace)

    def check(self, run: Run) -> dict[str, Any]:
        for output in self.outputs.values():
            output.fill_(torch.nan)
        run()
        engines = " ".join(part.plan or "ours" for part in self.graph.explain(0).parts)
        plan = f"{self.graph.get_plan_name()} ({engines})" if engines else self.graph.get_plan_name()
        return {"plan": plan, "error": compare(list(self.outputs.values()), self.expected)}


class Row:
    """Each request fills in `report`. A contender that fails is named there, and the others go on."""

    def __init__(self, name: str, new: Maker) -> None:
        torch.manual_seed(0)
        self.name, self.work = name, WORK[name]
        self.arrays = self.work.inputs(new)
        self.arguments = named(self.work.in_torch, self.arrays)
        self.expected = listed(self.work.in_torch(*self.arguments))
        self.runs: dict[str, Run] = {"eager": lambda: self.work.in_torch(*self.arguments)}
        self.report: dict[str, Any] = {"failures": {}, "first": {}, "microseconds": {}}
        self.tuned: Described | None = None

    @contextlib.contextmanager
    def attempt(self, contender: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.runs.pop(contender, None)
            self.report["failures"][contender] = f"{type(error).__name__}: {error}"[:400]

    def build(self) -> None:
        """The time to the first result counts from inputs that are ready, with nothing in any cache."""
        with self.attempt("ours"):
            torch.cuda.synchronize()
            start, ours = time.perf_counter(), Described(self)
            ours.graph.build(MODES)
            seconds_of(run := ours.runner())
            self.report["first"]["ours"] = time.perf_counter() - start
            self.report["ours"], self.runs["ours"] = ours.check(run), run

    def compile(self) -> None:
        with self.attempt("compile"):
            start, compiled = time.perf_counter(), torch.compile(self.work.in_torch, fullgraph=True, dynamic=False)
            seconds_of(lambda: compiled(*self.arguments))
            self.report["first"]["compile"] = time.perf_counter() - start
            compare(listed(compiled(*self.arguments)), self.expected)
            self.runs["compile"] = lambda: compiled(*self.arguments)

    def warm(self, seconds: float) -> None:
        """Compiles the candidates beside the other rows. These times mean nothing, so `tune` takes them again."""
        with self.attempt("tuned"):
            tuned = Described(self)
            tuned.graph.tune(tuned.buffers, seconds=seconds, rounds=1, threads=2, progress=False)
            self.tuned = tuned

    def tune(self, seconds: float) -> None:
        if self.tuned:
            with self.attempt("tuned"):
                plans = self.tuned.graph.tune(self.tuned.buffers, seconds=seconds, rounds=7, progress=False)
                run = self.tuned.runner()
                self.report["tuned"], self.runs["tuned"] = self.tuned.check(run), run
                self.report["tuned"]["timed"] = f"{sum(x.microseconds is not None for x in plans)} of {len(plans)}"

    def add_copy(self) -> None:
        """It reads and writes as many bytes as the row must."""
        self.report["bytes"] = sum(x.numel() * x.element_size() for x in (*self.arguments, *self.expected))
        source = torch.randint(256, (self.report["bytes"] // 2,), dtype=torch.uint8, device=self.expected[0].device)
        target = torch.empty_like(source)
        self.runs["copy"] = lambda: target.copy_(source)

    def time(self, turns: int) -> None:
        paces = {name: pace(run) for name, run in self.runs.items()}
        samples: dict[str, list[float]] = {name: [] for name in self.runs}
        for turn in range(turns):
            for name in in_turn(list(self.runs), turn):
                samples[name].append(gpu_time(self.runs[name], *paces[name]))
        self.report["microseconds"] = {name: statistics.median(values) for name, values in samples.items()}
        self.report["machine"] = (
            f"{torch.cuda.get_device_name()}, cuDNN {cudnn.backend_version_string()}, torch {torch.__version__}"
        )


def reference_error(name: str) -> float:
    """The graph at a small size, evaluated on the CPU, against PyTorch."""
    small = Described(Row(name, Maker("cpu", small=True)))
    found = cudnn.reference(small.graph, small.inputs, rounded=False)
    return compare([torch.from_numpy(found[y]).to(x.dtype) for y, x in small.outputs.items()], small.expected)


def check(names: Sequence[str]) -> bool:
    """With no GPU: each row's values, and its plan at full size for the H100 profile."""
    profile, good = cudnn.create_device_properties(cudnn.device_profile("h100")), True
    for name in names:
        try:
            print(f"{name}: off by {reference_error(name):.1e};", end=" ", flush=True)
            graph = Described(Row(name, Maker("meta")), profile).graph
            graph.build(MODES)
            print(f"plan {graph.get_plan_name()}, workspace {graph.get_workspace_size() / 2**20:.1f} MiB")
        except Exception as error:
            print(f"{name} FAILED: {error!r:.300}")
            good = False
    return good


def serve(name: str, new: Maker) -> None:
    answers = os.fdopen(os.dup(1), "w", 1)
    os.dup2(2, 1)  # What libraries print is no answer.
    with torch.no_grad():
        row = Row(name, new)
        for line in sys.stdin:
            for request, *arguments in json.loads(line):
                getattr(row, request)(*arguments)
            print(json.dumps(row.report), file=answers)


if __name__ == "__main__":
    serve(sys.argv[1], Maker("cuda"))
