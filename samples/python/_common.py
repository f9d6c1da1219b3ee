"""What the samples share: working with or without a GPU, and checking a result."""

import torch

import cudnn

HAS_GPU = torch.cuda.is_available()
# A meta tensor has dims, strides and a type but no memory, which is all that describing a graph takes.
DEVICE = "cuda" if HAS_GPU else "meta"
# A program that has its GPU leaves `device_property` out.
PROFILE = None if HAS_GPU else cudnn.create_device_properties(cudnn.device_profile("h100"))


def new_graph(io_data_type: torch.dtype = torch.bfloat16) -> cudnn.pygraph:
    """That type in memory, and float32 inside the kernel."""
    return cudnn.pygraph(
        io_data_type=io_data_type,
        intermediate_data_type=torch.float32,
        compute_data_type=torch.float32,
        device_property=PROFILE,
    )


def randn(*dims: int) -> torch.Tensor:
    return torch.randn(dims, dtype=torch.bfloat16, device=DEVICE)


def workspace(graph: cudnn.pygraph) -> torch.Tensor:
    return torch.empty(graph.get_workspace_size(), dtype=torch.uint8, device=DEVICE)


def stop_without_gpu(*graphs: cudnn.pygraph) -> None:
    """Names the plans. With no GPU the sample ends here."""
    for graph in graphs:
        print(f"plan {graph.get_plan_name()} on cuDNN {cudnn.backend_version_string()}")
    if not HAS_GPU:
        print("The kernels were compiled for the bundled H100 profile, but nothing was run: there is no GPU.")
        raise SystemExit(0)


def check(name: str, result: torch.Tensor, expected: torch.Tensor, tolerance: float = 0.01) -> None:
    """No element may be off by more than `tolerance` times the largest. A step of bfloat16 is at most 0.008."""
    error, limit = (result.double() - expected).abs().max().item(), tolerance * expected.abs().max().item()
    print(f"{name} max error against float64: {error:.2e} (limit {limit:.2e})")
    if not error <= limit:
        raise SystemExit(f"{name} is wrong")


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = False) -> torch.Tensor:
    """Plain attention over [..., heads, tokens, head dim], in the type of its arguments."""
    k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], dim=-3) for x in (k, v))
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    return scores.softmax(-1) @ v


torch.manual_seed(0)
