"""Causal grouped-query attention on torch tensors, checked against PyTorch in float64. Needs a GPU."""

import torch

import cudnn

q, k, v = (torch.randn(2, heads, 300, 128, dtype=torch.bfloat16, device="cuda") for heads in (8, 2, 2))
o = torch.full_like(q, torch.nan)

graph = cudnn.pygraph(io_data_type=q.dtype, intermediate_data_type=torch.float32, compute_data_type=torch.float32)
buffers = {graph.tensor_like(x): x for x in (q, k, v)}
query, key, value = buffers
result, _ = graph.sdpa(query, key, value, generate_stats=False, attn_scale=128**-0.5, use_causal_mask=True)
buffers[result.set_output(True)] = o
graph.build([cudnn.heur_mode.A])
graph.execute(buffers, torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device="cuda"))


def unfused(dtype: torch.dtype) -> torch.Tensor:
    keys, values = (x.to(dtype).repeat_interleave(4, dim=1) for x in (k, v))
    scores = q.to(dtype) @ keys.mT * 128**-0.5
    return scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf).softmax(-1) @ values


exact = unfused(torch.float64)
error, allowed = (o - exact).abs().max().item(), 2 * (unfused(q.dtype) - exact).abs().max().item()
print(
    f"plan {graph.get_plan_name()} on cuDNN {cudnn.backend_version_string()}: error {error:.4f}, allowed {allowed:.4f}"
)
raise SystemExit(0 if error <= allowed else 1)
