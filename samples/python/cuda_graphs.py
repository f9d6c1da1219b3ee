"""Captures Y = SiLU(gate) * up in a CUDA graph, and replays it on new values."""

import torch
from _common import check, new_graph, randn, stop_without_gpu, workspace

import cudnn

gate, up, y = (randn(1, 64, 256) for _ in range(3))

graph = new_graph()
Gate, Up = graph.tensor_like(gate), graph.tensor_like(up)
Y = graph.mul(graph.swish(Gate), Up).set_output(True)
graph.build([cudnn.heur_mode.A])
stop_without_gpu(graph)

scratch, captured = workspace(graph), torch.cuda.CUDAGraph()
with torch.cuda.graph(captured):
    graph.execute({Gate: gate, Up: up, Y: y}, scratch)

for step in range(2):
    gate.normal_()  # A replay reads the same memory, so new values go there.
    captured.replay()
    check(f"replay {step}", y, torch.nn.functional.silu(gate.double()) * up)
