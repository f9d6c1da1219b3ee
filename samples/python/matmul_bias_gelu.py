"""Y = GELU(X W + bias) as one kernel."""

import torch
from _common import check, new_graph, randn, stop_without_gpu, workspace

import cudnn

x, bias, y = randn(1, 77, 136), randn(1, 1, 200), randn(1, 77, 200)
w = randn(1, 200, 136).mT  # As torch.nn.Linear stores it: the graph takes the strides from the tensor.

graph = new_graph()
X, W, Bias = (graph.tensor_like(array) for array in (x, w, bias))
# Results are virtual, and so stay inside the kernel, unless they are made outputs.
Y = graph.gelu(graph.bias(graph.matmul(X, W), Bias)).set_output(True)
graph.build([cudnn.heur_mode.A])
stop_without_gpu(graph)

w /= 8  # Keeps the sums in the range where GELU curves.
graph.execute({X: x, W: w, Bias: bias, Y: y}, workspace(graph))
check("Y", y, torch.nn.functional.gelu(x.double() @ w.double() + bias))
