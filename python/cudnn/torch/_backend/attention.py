"""Sends the attention of a compiled model to cudnn.torch, which has more forms than PyTorch's operators."""

from __future__ import annotations

from typing import Any

import torch

from .._api.sdpa import scaled_dot_product_attention
from .._dispatch.fallback import allows_cudnn
from .._dispatch.ops import library


def _attend(*args: Any, **kwargs: Any) -> Any:
    """The model may have barred cuDNN around this call, with `sdpa_kernel`."""
    attend: Any = scaled_dot_product_attention if allows_cudnn() else torch._C._nn.scaled_dot_product_attention
    return attend(*args, **kwargs)


# An operator, since AOTAutograd keeps on disk no graph that calls a function of another package.
library.define(
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0,"
    " bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor"
)
library.impl("scaled_dot_product_attention", _attend, "CompositeImplicitAutograd")


def take_over(module: torch.fx.GraphModule) -> None:
    """Also in its subgraphs, such as those of checkpointed layers."""
    for each in module.modules():
        if not isinstance(each, torch.fx.GraphModule):
            continue
        calls = each.graph.find_nodes(op="call_function", target=torch._C._nn.scaled_dot_product_attention)
        for node in calls:
            node.target = torch.ops.cudnn_frontend.scaled_dot_product_attention.default
        if calls:
            each.recompile()
