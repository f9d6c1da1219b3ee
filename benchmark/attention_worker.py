"""One contender of attention.py. It answers JSON requests on stdin; `cudnn` is whichever module is on its path."""

from __future__ import annotations

import itertools
import json
import os
import sys
from typing import Any, Callable

import torch
from workloads import HEAD_DIM, HEADS, KV_HEADS, WORKLOADS, Workload

import cudnn

Run = Callable[[], Any]  # Returns O, or dQ.
SCALE = HEAD_DIM**-0.5
ROUND_SECONDS = 0.01


def inputs(workload: Workload) -> list[Any]:
    """Q, K, V and dO as [B,H,S,D] views, the same in every process."""
    torch.manual_seed(0)
    batch, keys = len(workload.lengths), max(workload.lengths)
    query = (batch, 1 if workload.page else keys, HEADS)
    cache = (batch * keys // workload.page, workload.page, KV_HEADS) if workload.page else (batch, keys, KV_HEADS)
    dtype = torch.float8_e4m3fn if workload.fp8 else torch.bfloat16
    return [
        torch.randn(*shape, HEAD_DIM, device="cuda").to(dtype).transpose(1, 2) for shape in (query, cache, cache, query)
    ]


class GraphCall:
    """A graph together with the buffers that it runs on."""

    def __init__(self, workload: Workload, handle: int) -> None:
        types = cudnn.data_type
        self.workload, self.handle = workload, handle
        self.graph = cudnn.pygraph(intermediate_data_type=types.FLOAT, compute_data_type=types.FLOAT, handle=handle)
        self.buffers: dict[Any, Any] = {}

    def bind(self, value: Any, result: Any = None, ragged: bool = False) -> Any:
        shape, stride = list(value.shape), list(value.stride())
        if result is None:
            result = self.graph.tensor(dim=shape, stride=stride, data_type=value.dtype)
        else:
            result.set_output(True).set_dim(shape).set_stride(stride).set_data_type(value.dtype)
        if ragged and self.workload.packed:
            result.set_ragged_offset(
                self.column([0, *itertools.accumulate(n * stride[2] for n in self.workload.lengths)])
            )
        self.buffers[result] = value
        return result

    def column(self, values: list[Any], result: Any = None) -> Any:
        dtype = torch.int32 if isinstance(values[0], int) else torch.float32
        return self.bind(torch.tensor(values, dtype=dtype, device="cuda").view(-1, 1, 1, 1), result)

    def options(self) -> dict[str, Any]:
        w = self.workload
        options: dict[str, Any] = {"attn_scale": SCALE, "use_causal_mask": not w.page}
        if w.window:
            options["sliding_window_length"] = w.window
        if w.packed or w.page:
            queries = [1] * len(w.lengths) if w.page else list(w.lengths)
            options.update(
                use_padding_mask=True, seq_len_q=self.column(queries), seq_len_kv=self.column(list(w.lengths))
            )
        if w.page:
            table = torch.randperm(sum(w.lengths) // w.page, device="cuda").int().view(len(w.lengths), 1, -1, 1)
            options.update(paged_attention_k_table=self.bind(table), paged_attention_v_table=self.bind(table))
        return options

    def finish(self, result: Any) -> Run:
        self.graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        workspace = torch.empty(max(self.graph.get_workspace_size(), 1), dtype=torch.uint8, device="cuda")

        def run() -> Any:
            self.graph.execute(self.buffers, workspace, handle=self.handle)
            return result

        return run


def graph_run(workload: Workload, backward: bool, handle: int) -> Run:
    q, k, v, d_o = inputs(workload)
    o, stats = torch.zeros_like(q), torch.zeros(*q.shape[:3], 1, device="cuda")
    call = GraphCall(workload, handle)
    operands = [call.bind(x, ragged=True) for x in (q, k, v)]
    operands += [call.column([scale]) for scale in (1.0, 1.0, 1.0, 1 / 256, 256.0, 1.0) if workload.fp8]
    sdpa: Any = call.graph.sdpa_fp8 if workload.fp8 else call.graph.sdpa
    results = sdpa(*operands, generate_stats=workload.training, **call.options())
    call.bind(o, results[0], ragged=True)
    if workload.training:
        call.bind(stats, results[1])
    for amax in results[2:]:
        call.column([0.0], amax)
    forward = call.finish(o)
    if not backward:
        return forward

    forward()
    torch.cuda.synchronize()
    call = GraphCall(workload, handle)
    operands = [call.bind(x, ragged=True) for x in (q, k, v, o, d_o)] + [call.bind(stats)]
    scales = (1.0, 1.0, 1.0, 1.0, 1.0, 1 / 256, 1 / 64, 256.0, 1.0, 1.0, 1.0, 64.0)
    operands += [call.column([scale]) for scale in scales if workload.fp8]
    sdpa = call.graph.sdpa_fp8_backward if workload.fp8 else call.graph.sdpa_backward
    results = sdpa(*operands, **call.options())
    gradients = [torch.zeros_like(x) for x in (q, k, v)]
    for gradient, result in zip(gradients, results):
        call.bind(gradient, result, ragged=True)
    for amax in results[3:]:
        call.column([0.0], amax)
    return call.finish(gradients[0])


def torch_run(workload: Workload, backward: bool, backend: str) -> Run:
    *qkv, d_o = inputs(workload)
    for x in qkv:
        x.requires_grad_()

    def forward() -> Any:
        with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
            return torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)

    o = forward()
    return (lambda: torch.autograd.grad(o, qkv, d_o, retain_graph=True)[0]) if backward else forward


def seconds(run: Run, calls: int) -> float:
    """The GPU time of one call. An untimed call first fills the queue, so that the host is never waited for."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    run()
    start.record()
    for _ in range(calls):
        run()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1e3 / calls


def serve(kind: str) -> None:
    # Libraries print to stdout, so the answers get a copy of it to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    handle = cudnn.create_handle()
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        answer: object = None
        if request == "describe":
            library = f"frontend {cudnn.__version__}" if kind == "graph" else f"torch {torch.__version__}"
            answer = f"{library}, cuDNN {cudnn.backend_version_string()}, {torch.cuda.get_device_name()}"
        elif request == "prepare":
            workload, backward = WORKLOADS[arguments[0]], arguments[1]
            if kind == "graph" or workload.plain:
                run = graph_run(workload, backward, handle) if kind == "graph" else torch_run(workload, backward, kind)
                answer, calls = run().float().abs().mean().item(), 0
        else:
            calls = calls or max(2, round(ROUND_SECONDS / seconds(run, 2)))
            answer = seconds(run, calls)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
