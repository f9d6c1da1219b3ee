"""A Llama block as one graph and one `execute`: norms, projections, RoPE, causal attention, SwiGLU and residuals."""

import torch
from _common import DEVICE, attention, check, new_graph, randn, stop_without_gpu, workspace
from torch.nn.functional import rms_norm, silu

import cudnn

TOKENS, HEADS, HEAD_DIM, WIDTH, HIDDEN = 77, 4, 64, 256, 704
x, y, norms = randn(TOKENS, WIDTH), randn(TOKENS, WIDTH), [randn(WIDTH), randn(WIDTH)]
# A linear layer holds [outputs, inputs], so these are transposed views.
weights = [(randn(n, k) * k**-0.5).T for k, n in [(WIDTH, WIDTH)] * 4 + [(WIDTH, HIDDEN)] * 2 + [(HIDDEN, WIDTH)]]
turns = 10000 ** -(torch.arange(0, HEAD_DIM, 2, device=DEVICE) / HEAD_DIM)
angles = torch.outer(torch.arange(TOKENS, device=DEVICE), turns.repeat(2)).view(TOKENS, 1, 1, HEAD_DIM)

graph = new_graph()
buffers = {graph.tensor_like(array): array for array in (x, angles, *norms, *weights)}
X, Angles, Norm1, Norm2, Wq, Wk, Wv, Wo, Wgate, Wup, Wdown = buffers
BY_HEADS = [1, HEADS, TOKENS, HEAD_DIM], [TOKENS * WIDTH, HEAD_DIM, WIDTH, 1]


def bf16(result: cudnn.tensor) -> cudnn.tensor:
    return result.set_data_type(torch.bfloat16)


def laid_out(result: cudnn.tensor, dims: list[int], strides: list[int]) -> cudnn.tensor:
    return bf16(result).set_dim(dims).set_stride(strides)


H = bf16(graph.rmsnorm(cudnn.norm_forward_phase.INFERENCE, X, Norm1, epsilon=1e-5)[0])
Q, K, V = (laid_out(graph.reshape(bf16(graph.matmul(H, W))), *BY_HEADS) for W in (Wq, Wk, Wv))
Q, K = bf16(graph.rope(Q, Angles)), bf16(graph.rope(K, Angles))
Out, _ = graph.sdpa(Q, K, V, attn_scale=HEAD_DIM**-0.5, use_causal_mask=True, generate_stats=False)
Out = laid_out(graph.reshape(laid_out(Out, *BY_HEADS)), [TOKENS, WIDTH], [WIDTH, 1])
Sum = bf16(graph.add(X, graph.matmul(Out, Wo)))
H = bf16(graph.rmsnorm(cudnn.norm_forward_phase.INFERENCE, Sum, Norm2, epsilon=1e-5)[0])
H = bf16(graph.mul(graph.swish(bf16(graph.matmul(H, Wgate))), bf16(graph.matmul(H, Wup))))
Y = graph.add(Sum, graph.matmul(H, Wdown)).set_output(True)
graph.build([cudnn.heur_mode.A])
stop_without_gpu(graph)

graph.execute(buffers | {Y: y.fill_(torch.nan)}, workspace(graph))


def unfused(dtype: torch.dtype) -> torch.Tensor:
    total, norm1, norm2, wq, wk, wv, wo, gate, up, down = (array.to(dtype) for array in (x, *norms, *weights))
    cos, sin = (f(angles.double()).to(dtype).view(TOKENS, HEAD_DIM) for f in (torch.cos, torch.sin))
    h = rms_norm(total, [WIDTH], norm1, 1e-5)
    q, k, v = ((h @ w).view(TOKENS, HEADS, HEAD_DIM).transpose(0, 1) for w in (wq, wk, wv))
    q, k = (z * cos + torch.cat([-z[..., HEAD_DIM // 2 :], z[..., : HEAD_DIM // 2]], -1) * sin for z in (q, k))
    total = total + attention(q, k, v, causal=True).transpose(0, 1).flatten(1) @ wo
    h = rms_norm(total, [WIDTH], norm2, 1e-5)
    return total + (silu(h @ gate) * (h @ up)) @ down


# The graph may be three times as far off as separate steps in bfloat16 are.
exact, rough = unfused(torch.float64), unfused(x.dtype)
check("Y", y, exact, tolerance=3 * ((rough - exact).abs().max() / exact.abs().max()).item())
