"""An RMS norm in training: the forward pass saves each row's statistic, and the backward pass takes it."""

import torch
from _common import DEVICE, check, new_graph, randn, stop_without_gpu, workspace

import cudnn

ROWS, WIDTH = 37, 96
x, dy, scale = randn(ROWS, WIDTH, 1, 1), randn(ROWS, WIDTH, 1, 1), randn(1, WIDTH, 1, 1)
y, dx, dscale = (torch.empty_like(array) for array in (x, x, scale))
saved = torch.empty(ROWS, 1, 1, 1, dtype=torch.float32, device=DEVICE)
epsilon = torch.full((1, 1, 1, 1), 1e-5)  # A tensor in host memory is a scalar that is passed by value.

# It normalizes over the axes on which the scale is not 1. `layernorm` also subtracts and saves the mean.
forward = new_graph()
X, Scale, Epsilon = (forward.tensor_like(array) for array in (x, scale, epsilon))
Y, Saved = forward.rmsnorm(cudnn.norm_forward_phase.TRAINING, X, Scale, epsilon=Epsilon)
Saved.set_output(True).set_data_type(torch.float32)
forward_buffers = {X: x, Scale: scale, Epsilon: epsilon, Y.set_output(True): y, Saved: saved}
forward.build([cudnn.heur_mode.A])

backward = new_graph()
DY, X, Scale, Saved = (backward.tensor_like(array) for array in (dy, x, scale, saved))
DX, DScale, _ = backward.rmsnorm_backward(DY, X, Scale, Saved, has_dbias=False)
backward_buffers = {DY: dy, X: x, Scale: scale, Saved: saved, DX.set_output(True): dx, DScale.set_output(True): dscale}
backward.build([cudnn.heur_mode.A])
stop_without_gpu(forward, backward)

forward.execute(forward_buffers, workspace(forward))
backward.execute(backward_buffers, workspace(backward))

x, scale = x.double().requires_grad_(), scale.double().requires_grad_()
expected = x * (x.square().mean(1, keepdim=True) + epsilon.item()).rsqrt() * scale
expected.backward(dy.double())
check("Y", y, expected)
check("dX", dx, x.grad)
check("dScale", dscale, scale.grad)
