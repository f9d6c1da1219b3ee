"""Sends the attention of a compiled model to cudnn.torch, which has more forms than PyTorch's operators."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from .._api.sdpa import scaled_dot_product_attention
from .._dispatch import ops
from .._dispatch.fallback import allows_cudnn
from . import translation
from .listing import Line, Listing, Meta, replaced


def _attend(*args: Any, **kwargs: Any) -> Any:
    """The model may have barred cuDNN around this call, with `sdpa_kernel`."""
    attend: Any = scaled_dot_product_attention if allows_cudnn() else torch._C._nn.scaled_dot_product_attention
    return attend(*args, **kwargs)


# An operator, since AOTAutograd keeps on disk no graph that calls a function of another package.
ops.library.define(
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0,"
    " bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor"
)
ops.library.impl("scaled_dot_product_attention", _attend, "CompositeImplicitAutograd")


def distinct_calls(listing: Listing) -> list[Line]:
    """The calls of attention's two operators that have only floats on the GPU, each kind once."""
    calls = {}
    for line in listing.lines:
        if line.target in (ops.attention, ops.attention_backward) and all(map(_has_floats, line.operands)):
            calls[repr(replaced((line.target, line.args), lambda x: x.meta))] = line
    return [*calls.values()]


def _has_floats(line: Line) -> bool:
    return type(line.meta) is Meta and line.meta.device.type == translation.DEVICE and line.meta.dtype.is_floating_point


def warm_up(line: Line) -> None:
    """Runs the call on zeros, which builds its plan. If that fails, the real call will say so."""

    def zeros(x: Line) -> torch.Tensor:
        shape, strides, dtype, device = x.meta
        return torch.empty_strided(shape, strides, dtype=dtype, device=device).zero_()

    with contextlib.suppress(Exception):
        line.target(*replaced(line.args, zeros))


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
