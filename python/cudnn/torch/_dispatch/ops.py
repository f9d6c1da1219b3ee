"""The operators cudnn_frontend::attention and ::attention_backward, and their autograd.

They run any call on any device: on cuDNN if it can, and in plain PyTorch if not.
"""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch import Tensor

from ... import cudnnGraphNotSupportedError
from .._core import routing
from .._core.call import FP8, SCHEMA, Call, dequantized, like, new_output, wide
from .._cudnn import passes, plans
from . import math

Gradients = tuple[Tensor, Tensor, Tensor, Tensor]


def on_device(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    is_elsewhere = device.type == "cuda" and device.index != plans.current_device()
    return torch.cuda.device(device) if is_elsewhere else contextlib.nullcontext()


def add_sinks(sinks: Tensor, out: Tensor, lse: Tensor) -> Tensor:
    """Shrinks each row, and gives the new log-sum-exp. So sinks work with every kernel and every backward pass."""
    total = torch.logaddexp(lse, sinks[:, None].to(lse.dtype))
    out.mul_((lse - total).exp_().nan_to_num_(0.0).unsqueeze(-1))
    return total


def forward(call: Call, wants_lse: bool) -> tuple[Tensor, Tensor]:
    """The output and the log-sum-exp [B,H,Sq]. Unless that is wanted, it is empty or, in training, in any layout."""
    has_lse = wants_lse or call.training
    try:
        with on_device(call.q.device):  # Dropout has one plan, and so one mask, with and without gradients.
            out, lse = passes.forward(call, has_lse or call.sinks is not None or call.dropout > 0)
        routing.last.route = routing.ON_CUDNN
    except cudnnGraphNotSupportedError as refusal:
        routing.fall_back("math", (str(refusal),))
        with torch.autocast(call.q.device.type, enabled=False):
            result, lse = math.Attention(dequantized(call) if call.q.dtype in FP8 else call).forward()
        out = new_output(call).copy_(result)
    if call.sinks is not None and lse is not None:
        lse = add_sinks(call.sinks, out, lse)
    return out, _nothing(out) if lse is None or not has_lse else lse.contiguous() if wants_lse else lse


def backward(call: Call, grad: Tensor, out: Tensor, lse: Tensor, bias_grad: bool) -> Gradients:
    """`out` and `lse` may be merged over more keys than these, as in ring attention."""
    try:
        with on_device(call.q.device):
            dq, dk, dv, dbias = passes.backward(call, grad, out, lse, bias_grad)
    except cudnnGraphNotSupportedError as refusal:
        routing.fall_back("math", (str(refusal),))
        with torch.autocast(call.q.device.type, enabled=False):
            unfused = math.Attention(call)
            if call.dropout:
                # If cuDNN refuses, the forward pass was unfused too.
                with contextlib.suppress(cudnnGraphNotSupportedError), on_device(call.q.device):
                    unfused.drop_like(lambda probe: passes.forward(probe, True)[0])
            *gradients, dbias = unfused.backward(grad, out, lse)
        dq, dk, dv = (like(x, x.shape[3], x.dtype).copy_(d) for x, d in zip(call[:3], gradients))
    if not bias_grad or call.bias is None or dbias is None:
        return dq, dk, dv, _nothing(dq)
    return dq, dk, dv, dbias.sum_to_size(call.bias.shape).to(call.bias.dtype).contiguous()


def _nothing(x: Tensor) -> Tensor:
    return x.new_empty(0, dtype=wide(x))


def _fake_forward(wants_lse: bool, *arguments: Any) -> tuple[Tensor, Tensor]:
    call = Call(*arguments)
    out = new_output(call)
    return out, out.new_empty(call.q.shape[:3], dtype=wide(out)) if wants_lse or call.training else _nothing(out)


def _fake_backward(grad: Tensor, out: Tensor, lse: Tensor, bias_grad: bool, *arguments: Any) -> Gradients:
    call = Call(*arguments)
    dq, dk, dv = (like(x, x.shape[3], x.dtype) for x in call[:3])
    return dq, dk, dv, call.bias.new_empty(call.bias.shape) if bias_grad and call.bias is not None else _nothing(dq)


def _forward(wants_lse: bool, *arguments: Any) -> tuple[Tensor, Tensor]:
    call = Call(*arguments)
    return forward(call, wants_lse or call.training)


def _backward(grad: Tensor, out: Tensor, lse: Tensor, bias_grad: bool, *arguments: Any) -> Gradients:
    return backward(Call(*arguments), grad, out, lse, bias_grad)


library = torch.library.Library("cudnn_frontend", "FRAGMENT")
library.define(f"attention(bool wants_lse, {SCHEMA}) -> (Tensor, Tensor)")
library.define(
    f"attention_backward(Tensor grad, Tensor out, Tensor lse, bool bias_grad, {SCHEMA})"
    " -> (Tensor, Tensor, Tensor, Tensor)"
)
library.impl("attention", _forward, "CompositeExplicitAutograd")
library.impl("attention_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("cudnn_frontend::attention", _fake_forward, lib=library)
torch.library.register_fake("cudnn_frontend::attention_backward", _fake_backward, lib=library)
attention = torch.ops.cudnn_frontend.attention.default
attention_backward = torch.ops.cudnn_frontend.attention_backward.default
