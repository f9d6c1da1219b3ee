"""Causal grouped-query attention in training: the forward pass saves Stats, and the backward pass takes them."""

import torch
from _common import DEVICE, attention, check, new_graph, randn, stop_without_gpu, workspace

import cudnn

q, k, v, do = (randn(2, heads, 300, 128) for heads in (8, 2, 2, 8))
o, dq, dk, dv = (torch.empty_like(x) for x in (q, q, k, v))
stats = torch.empty(2, 8, 300, 1, dtype=torch.float32, device=DEVICE)
scale = 128**-0.5  # The default is 1.

forward = new_graph()
Q, K, V = (forward.tensor_like(x) for x in (q, k, v))
Out, Stats = forward.sdpa(Q, K, V, generate_stats=True, attn_scale=scale, use_causal_mask=True)
forward_buffers = {Q: q, K: k, V: v, Out.set_output(True): o, Stats.set_output(True): stats}
forward.build([cudnn.heur_mode.A])

backward = new_graph()
backward_buffers = {backward.tensor_like(x): x for x in (q, k, v, o, do, stats)}
Q, K, V, Out, DOut, Stats = backward_buffers
gradients = backward.sdpa_backward(Q, K, V, Out, DOut, Stats, attn_scale=scale, use_causal_mask=True)
backward_buffers |= {gradient.set_output(True): x for gradient, x in zip(gradients, (dq, dk, dv))}
backward.build([cudnn.heur_mode.A])
stop_without_gpu(forward, backward)

forward.execute(forward_buffers, workspace(forward))
backward.execute(backward_buffers, workspace(backward))


def unfused(dtype: torch.dtype) -> list[torch.Tensor]:
    inputs = [x.detach().to(dtype).requires_grad_() for x in (q, k, v)]
    result = attention(inputs[0], inputs[1], inputs[2], causal=True)
    return [result, *torch.autograd.grad(result, inputs, do.to(dtype))]


# cuDNN may be twice as far off as separate steps in bfloat16 are.
for name, result, exact, rough in zip(
    ("O", "dQ", "dK", "dV"), (o, dq, dk, dv), unfused(torch.float64), unfused(q.dtype)
):
    check(name, result, exact, tolerance=2 * ((rough - exact).abs().max() / exact.abs().max()).item())
