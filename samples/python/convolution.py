"""Y = ReLU(X * W + bias): a 3 x 3 convolution of channels-last images, fused with what follows it."""

import torch
from _common import check, new_graph, randn, stop_without_gpu, workspace

import cudnn

# Dims are always [N,C,H,W]. The strides say that the channels are fastest, which tensor cores prefer.
x, w, bias, y = (
    randn(n, side, side, channels).permute(0, 3, 1, 2)
    for n, channels, side in ((2, 16, 12), (32, 16, 3), (1, 32, 1), (2, 32, 12))
)

graph = new_graph()
X, W, Bias = (graph.tensor_like(array) for array in (x, w, bias))
convolved = graph.conv_fprop(X, W, padding=[1, 1], stride=[1, 1], dilation=[1, 1])
Y = graph.relu(graph.bias(convolved, Bias)).set_output(True)
graph.build([cudnn.heur_mode.A])
stop_without_gpu(graph)

graph.execute({X: x, W: w, Bias: bias, Y: y}, workspace(graph))
# On the CPU, since PyTorch would use cuDNN too.
convolved_on_cpu = torch.nn.functional.conv2d(x.cpu().double(), w.cpu().double(), padding=1)
check("Y", y.cpu(), (convolved_on_cpu + bias.cpu()).relu())
