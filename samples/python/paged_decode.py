"""Decoding: each sequence's new query attends to a KV cache whose pages lie anywhere in a pool."""

import torch
from _common import DEVICE, attention, check, new_graph, randn, stop_without_gpu, workspace

import cudnn

B, H, KV_HEADS, D, PAGE, PAGES, POOL = 2, 8, 2, 128, 16, 8, 24
q, k_pool, v_pool = randn(B, H, 1, D), randn(POOL, KV_HEADS, PAGE, D), randn(POOL, KV_HEADS, PAGE, D)

graph = new_graph()
Q, K, V = (graph.tensor_like(x) for x in (q, k_pool, v_pool))
Table = graph.tensor([B, 1, PAGES, 1], data_type=torch.int32, name="page table")
Ones, Lengths = (graph.tensor([B, 1, 1, 1], data_type=torch.int32, name=name) for name in ("ones", "lengths"))
Out, _ = graph.sdpa(
    Q,
    K,
    V,
    generate_stats=False,
    attn_scale=D**-0.5,
    use_padding_mask=True,
    seq_len_q=Ones,
    seq_len_kv=Lengths,
    paged_attention_k_table=Table,
    paged_attention_v_table=Table,
    paged_attention_max_seq_len_kv=PAGES * PAGE,
)
Out.set_output(True)
graph.build([cudnn.heur_mode.A])
stop_without_gpu(graph)

table = torch.randperm(POOL, dtype=torch.int32, device=DEVICE)[: B * PAGES].view(B, 1, PAGES, 1)
lengths = torch.tensor([121, 31], dtype=torch.int32, device=DEVICE)
o, scratch = torch.empty_like(q), workspace(graph)
buffers = {Q: q, K: k_pool, V: v_pool, Out: o, Table: table, Ones: torch.ones_like(lengths), Lengths: lengths}

for step in range(3):  # The table and the lengths are data, so every step uses the same plan.
    graph.execute(buffers, scratch)
    for b in range(B):
        k, v = (pool[table[b].flatten()].transpose(0, 1).flatten(1, 2)[:, : lengths[b]] for pool in (k_pool, v_pool))
        check(f"step {step}, sequence {b}", o[b], attention(q[b].double(), k.double(), v.double()))
    lengths += 1
