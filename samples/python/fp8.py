"""Attention in FP8, with one scale for each tensor. It needs an H100 or later."""

import torch
from _common import DEVICE, attention, check, new_graph, randn, stop_without_gpu, workspace

import cudnn

FP8, DIMS = torch.float8_e4m3fn, (1, 2, 128, 128)

graph = new_graph(FP8)
Q, K, V = (graph.tensor(DIMS, name=name) for name in "qkv")
names = ("descale_q", "descale_k", "descale_v", "descale_s", "scale_s", "scale_o")
DQ, DK, DV, DS, SS, SO = (graph.tensor([1, 1, 1, 1], data_type=torch.float32, name=name) for name in names)
Out, _, AmaxS, AmaxO = graph.sdpa_fp8(Q, K, V, DQ, DK, DV, DS, SS, SO, generate_stats=False, attn_scale=128**-0.5)
Out.set_output(True)
for amax in (AmaxS, AmaxO):
    amax.set_output(True).set_dim([1, 1, 1, 1]).set_stride([1, 1, 1, 1]).set_data_type(torch.float32)
graph.build([cudnn.heur_mode.A])
stop_without_gpu(graph)


def quantize(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Gives FP8 values that fill the type's range, and the factor that turns them back."""
    descale = x.float().abs().max() / torch.finfo(FP8).max
    return (x.float() / descale).to(FP8), descale


(q, descale_q), (k, descale_k), (v, descale_v) = (quantize(randn(*DIMS)) for _ in range(3))
# S stands for the softmax's probabilities. Training takes the next step's scale of O from this step's amax.
scale_s, scale_o, amax_s, amax_o = (torch.tensor(x, device=DEVICE) for x in (256.0, 128.0, 0.0, 0.0))
o = torch.empty_like(q)
factors = {DQ: descale_q, DK: descale_k, DV: descale_v, DS: 1 / scale_s, SS: scale_s, SO: scale_o}
graph.execute({Q: q, K: k, V: v, Out: o, AmaxS: amax_s, AmaxO: amax_o, **factors}, workspace(graph))

expected = attention(q.double() * descale_q, k.double() * descale_k, v.double() * descale_v)
check("O", o.double() / scale_o, expected, tolerance=0.125)  # S and O are each rounded by up to 1/16.
check("amax", amax_o, expected.abs().max(), tolerance=0.125)
