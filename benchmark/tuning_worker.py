"""One contender of tuning.py. It answers JSON requests on stdin; `cudnn` is whichever module is on its path."""

from __future__ import annotations

import gc
import json
import os
import sys
import time
from typing import Any, Callable

import torch
from attention_worker import seconds as gpu_seconds
from tuning_shapes import SHAPES

import cudnn

MODES = [cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK]
ROUND_SECONDS = 0.005


class Layer:
    """One shape, with the same values in every process, and the ways to compute it."""

    def __init__(self, shape: tuple[int, int, int], handle: int) -> None:
        m, n, k = shape
        torch.manual_seed(0)
        self.handle = handle
        self.x, self.w, self.bias, self.y = (
            torch.randn(*dims, device="cuda", dtype=torch.bfloat16) for dims in ((m, k), (n, k), (n,), (m, n))
        )
        self.w *= k**-0.5
        self.replays: dict[str, tuple[Any, int, object]] = {}

    def describe(self) -> tuple[Any, dict[Any, Any]]:
        """A graph with its candidates, none of them built."""
        types = cudnn.data_type
        graph = cudnn.pygraph(
            io_data_type=types.BFLOAT16,
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            handle=self.handle,
        )
        values = [self.x[None], self.w[None].mT, self.bias[None, None]]
        x, w, bias = (graph.tensor(dim=list(value.shape), stride=list(value.stride())) for value in values)
        y = graph.gelu_approx_tanh(graph.bias(graph.matmul(x, w), bias))
        y.set_output(True).set_data_type(types.BFLOAT16)
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans(MODES)
        graph.check_support()
        return graph, dict(zip((x, w, bias, y), (*values, self.y)))

    def prepare(self, way: str) -> dict[str, Any]:
        if way == "cublaslt":
            self.record(way, lambda: torch._addmm_activation(self.bias, self.x, self.w.t(), use_gelu=True, out=self.y))
            return {}
        torch.cuda.synchronize()
        start = time.perf_counter()
        graph, buffers = self.describe()
        names = [graph.get_plan_name_at_index(i) for i in range(graph.get_execution_plan_count())]
        index, tried = 0, len(names)
        if way == "default":
            graph.build_plans()
        elif way == "all":
            index = self.build_and_time_all(graph, buffers)
        else:
            tried = len(graph.tune(buffers, handle=self.handle, search_knobs=way == "search", progress=False))
        seconds = time.perf_counter() - start
        workspace = torch.empty(graph.get_workspace_size_plan_at_index(index) + 1, dtype=torch.uint8, device="cuda")
        self.record(way, lambda: graph.execute_plan_at_index(buffers, workspace, index, handle=self.handle))
        return {"seconds": seconds, "candidates": names, "tried": tried, "plan": graph.get_plan_name_at_index(index)}

    def build_and_time_all(self, graph: Any, buffers: dict[Any, Any]) -> int:
        """Tuning with NVIDIA's module: 11 runs of each plan, which is less timing than ours does."""
        graph.build_plans(cudnn.build_plan_policy.ALL)
        indices = range(graph.get_execution_plan_count())
        size = max(graph.get_workspace_size_plan_at_index(index) for index in indices)
        workspace = torch.empty(size + 1, dtype=torch.uint8, device="cuda")

        def seconds(index: int) -> float:
            return gpu_seconds(lambda: graph.execute_plan_at_index(buffers, workspace, index, handle=self.handle), 10)

        return min(indices, key=seconds)

    def record(self, way: str, run: Callable[[], object]) -> None:
        """Checks the values, and captures a round's calls in a CUDA graph, so that the host's speed does not count."""
        self.y.fill_(float("nan"))
        run()
        rows = slice(None, None, len(self.x) // 512 + 1)
        wanted = torch.addmm(self.bias.float(), self.x[rows].float(), self.w.t().float())
        wanted = torch.nn.functional.gelu(wanted, approximate="tanh")
        error = float((self.y[rows] - wanted).norm() / wanted.norm())
        if not (error < 0.005 and self.y.isfinite().all()):
            sys.exit(f"{way}: the result is wrong, by {error}")
        calls = max(2, round(ROUND_SECONDS / gpu_seconds(run, 4)))
        replay = torch.cuda.CUDAGraph()
        with torch.cuda.graph(replay, stream=torch.cuda.current_stream()):
            for _ in range(calls):
                run()
        self.replays[way] = replay, calls, run

    def time(self, way: str) -> float:
        replay, calls, _ = self.replays[way]
        return gpu_seconds(replay.replay, 1) / calls


def serve() -> None:
    # Libraries print to stdout, so the answers get a copy of it to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # Freeing an old CUDA graph during a capture would break it, so cycles are collected only between shapes.
    gc.disable()
    torch.cuda.set_stream(torch.cuda.Stream())
    handle = cudnn.create_handle()
    cudnn.set_stream(handle, torch.cuda.current_stream().cuda_stream)
    # A small graph loads the compiler, which is then no part of the first shape's time.
    layer = Layer((128, 256, 64), handle)
    layer.prepare("default")
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        answer: object = None
        if request == "describe":
            answer = (
                f"frontend {cudnn.__version__}, cuDNN {cudnn.backend_version_string()}, torch {torch.__version__}, "
                f"{torch.cuda.get_device_name()}, {len(os.sched_getaffinity(0))} cores"
            )
        elif request == "shape":
            layer = Layer(SHAPES[arguments[0]], handle)
            gc.collect()
        else:
            answer = layer.prepare(*arguments) if request == "prepare" else layer.time(*arguments)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
