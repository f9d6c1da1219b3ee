"""Times every plan for ReLU(X W) on the real buffers, and runs the fastest."""

from _common import check, new_graph, randn, stop_without_gpu, workspace

import cudnn

x, w, y = randn(1, 2048, 1024), randn(1, 1024, 4096), randn(1, 2048, 4096)

graph = new_graph()
X, W = graph.tensor_like(x), graph.tensor_like(w)
Y = graph.relu(graph.matmul(X, W)).set_output(True)
graph.build([cudnn.heur_mode.A])  # The heuristics' choice.
stop_without_gpu(graph)

print(graph.tune({X: x, W: w, Y: y}, seconds=5))  # With more time, pass search_knobs=True too.

# The winner is selected now, and may need another workspace than the first plan did.
graph.execute({X: x, W: w, Y: y.zero_()}, workspace(graph))
check("Y", y, (x.double() @ w.double()).relu())
