"""Causal attention over sequences of different lengths, stored end to end as [tokens, heads, head dim]."""

import itertools

import torch
from _common import DEVICE, attention, check, new_graph, randn, stop_without_gpu, workspace

import cudnn

B, H, LONGEST, D = 3, 4, 192, 64

# The graph knows only the batch size and the longest length, so one plan serves every such batch.
graph = new_graph()
Lengths = graph.tensor([B, 1, 1, 1], data_type=torch.int32, name="lengths")
Offsets = graph.tensor([B + 1, 1, 1, 1], data_type=torch.int32, name="offsets")
strides = [LONGEST * H * D, D, H * D, 1]
Q, K, V = (graph.tensor([B, H, LONGEST, D], strides, ragged_offset=Offsets, name=name) for name in "qkv")
Out, _ = graph.sdpa(
    Q,
    K,
    V,
    generate_stats=False,
    attn_scale=D**-0.5,
    use_causal_mask=True,
    use_padding_mask=True,
    seq_len_q=Lengths,
    seq_len_kv=Lengths,
)
Out.set_output(True).set_stride(strides).set_ragged_offset(Offsets)
graph.build([cudnn.heur_mode.A])
stop_without_gpu(graph)

sizes = [150, 7, 61]
q, k, v = (randn(sum(sizes), H, D) for _ in range(3))
o = torch.empty_like(q)
lengths = torch.tensor(sizes, dtype=torch.int32, device=DEVICE)
offsets = torch.tensor([0, *itertools.accumulate(sizes)], dtype=torch.int32, device=DEVICE) * H * D  # In elements.
graph.execute({Q: q, K: k, V: v, Out: o, Lengths: lengths, Offsets: offsets}, workspace(graph))

sequences = zip(*(x.double().transpose(0, 1).split(sizes, dim=1) for x in (q, k, v)))
check("O", o, torch.cat([attention(q, k, v, causal=True) for q, k, v in sequences], dim=1).transpose(0, 1))
