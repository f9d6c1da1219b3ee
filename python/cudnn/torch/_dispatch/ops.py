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

_Gradients = tuple[Tensor, Tensor, Tensor, Tensor]


def _on_device_of(x: Tensor) -> contextlib.AbstractContextManager[Any]:
    is_elsewhere = x.is_cuda and x.get_device() != plans.current_device()
    return torch.cuda.device(x.device) if is_elsewhere else contextlib.nullcontext()


def forward(call: Call, wants_lse: bool) -> tuple[Tensor, Tensor]:
    """Gives the output and the log-sum-exp [B,H,Sq], which is empty unless it is wanted or the call is for training."""
    wants_lse = wants_lse or call.training
    try:
        with _on_device_of(call.q):  # Dropout has one plan, and so one mask, with and without gradients.
            out, lse = passes.forward(call, wants_lse or call.sinks is not None or call.dropout > 0)
        routing.last.route = routing.ON_CUDNN
    except cudnnGraphNotSupportedError as refusal:
        routing.fall_back("math", (str(refusal),))
        with torch.autocast(call.q.device.type, enabled=False):
            result, lse = math.Attention(dequantized(call) if call.q.dtype in FP8 else call).forward()
        out, lse = new_output(call).copy_(result), lse.contiguous()
    if call.sinks is not None and lse is not None:
        # A sink only shrinks each row. Done here, it works with every kernel, and the backward pass needs nothing.
        total = torch.logaddexp(lse, call.sinks[:, None].to(lse.dtype))
        out.mul_((lse - total).exp_().nan_to_num_(0.0).unsqueeze(-1))
        lse = total
    return out, lse if wants_lse and lse is not None else _nothing(out)


def backward(call: Call, grad: Tensor, out: Tensor, lse: Tensor, bias_grad: bool) -> _Gradients:
    """`out` and `lse` may be merged over more keys than these, as in ring attention."""
    try:
        with _on_device_of(call.q):
            dq, dk, dv, dbias = passes.backward(call, grad, out, lse, bias_grad)
    except cudnnGraphNotSupportedError as refusal:
        routing.fall_back("math", (str(refusal),))
        with torch.autocast(call.q.device.type, enabled=False):
            unfused = math.Attention(call)
            if call.dropout:
                # If cuDNN refuses, the forward pass was unfused too.
                with contextlib.suppress(cudnnGraphNotSupportedError), _on_device_of(call.q):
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


def _fake_backward(grad: Tensor, out: Tensor, lse: Tensor, bias_grad: bool, *arguments: Any) -> _Gradients:
    call = Call(*arguments)
    dq, dk, dv = (like(x, x.shape[3], x.dtype) for x in call[:3])
    return dq, dk, dv, call.bias.new_empty(call.bias.shape) if bias_grad and call.bias is not None else _nothing(dq)


def _backward(grad: Tensor, out: Tensor, lse: Tensor, bias_grad: bool, *arguments: Any) -> _Gradients:
    return backward(Call(*arguments), grad, out, lse, bias_grad)


_library = torch.library.Library("cudnn_frontend", "FRAGMENT")
_library.define(f"attention(bool wants_lse, {SCHEMA}) -> (Tensor, Tensor)")
_library.define(
    f"attention_backward(Tensor grad, Tensor out, Tensor lse, bool bias_grad, {SCHEMA})"
    " -> (Tensor, Tensor, Tensor, Tensor)"
)
_library.impl(
    "attention", lambda wants_lse, *arguments: forward(Call(*arguments), wants_lse), "CompositeExplicitAutograd"
)
_library.impl("attention_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("cudnn_frontend::attention", _fake_forward, lib=_library)
torch.library.register_fake("cudnn_frontend::attention_backward", _fake_backward, lib=_library)
attention = torch.ops.cudnn_frontend.attention.default
attention_backward = torch.ops.cudnn_frontend.attention_backward.default


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    call = Call(*inputs[1:])
    ctx.set_materialize_grads(False)
    ctx.options = [None if isinstance(x, Tensor) else x for x in call[:-1]]
    ctx.save_for_backward(*output, *(x if isinstance(x, Tensor) else None for x in call[:-1]), *call.captured)


def _through_lse(call: Call, grad_lse: Tensor, out: Tensor, lse: Tensor, bias_grad: bool) -> _Gradients:
    """cuDNN takes no gradient of the log-sum-exp. It is that of attention over a V of ones, with 0 as its output."""
    ones = call._replace(v=torch.ones_like(call.v), dropout=0.0, philox=None)
    # Two channels hold it, so that it keeps more bits than the type has.
    high = grad_lse.to(out.dtype)
    parts = torch.stack([high, (grad_lse - high).to(out.dtype)], -1)[..., : out.shape[3]]
    grad = torch.cat([parts, torch.zeros_like(out[..., 2:])], -1)
    gradients: _Gradients = attention_backward(grad, torch.zeros_like(out), lse, bias_grad, *ones)
    return gradients


def _differentiate(ctx: Any, grad: Tensor | None, grad_lse: Tensor | None) -> tuple[Any, ...]:
    out, lse, *saved = ctx.saved_tensors
    fields = [option if x is None else x for x, option in zip(saved, ctx.options)]
    call = Call(*fields)._replace(captured=saved[len(fields) :])
    needs = Call(*ctx.needs_input_grad[1:])
    if not call.training:
        raise RuntimeError("cudnn_frontend::attention has a gradient only with training=True")
    grad = torch.zeros_like(out) if grad is None else grad
    # A bias with one column shifts whole rows, which only the sink and the log-sum-exp notice.
    shifts = needs.bias and call.bias is not None and call.bias.shape[3] == 1 and call.cu_q is None
    bias_grad = bool(needs.bias) and not shifts
    dq, dk, dv, dbias = attention_backward(grad, out, lse, bias_grad, *call)
    if grad_lse is not None:
        more = _through_lse(call, grad_lse, out, lse, bias_grad)
        dq, dk, dbias = dq + more[0], dk + more[1], dbias + more[3]
    dsinks = None
    sunk: Any = 0
    if call.sinks is not None and (needs.sinks or shifts):
        pull = -(grad.to(lse.dtype) * out).sum(-1) + (0 if grad_lse is None else grad_lse)
        sunk = (call.sinks[:, None] - lse).exp().nan_to_num(0.0) * pull
        dsinks = sunk.sum((0, 2)).to(call.sinks.dtype) if needs.sinks else None
    if shifts and call.bias is not None:
        rows = (torch.zeros_like(lse) if grad_lse is None else grad_lse.where(lse > -torch.inf, 0)) - sunk
        dbias = rows.unsqueeze(3).sum_to_size(call.bias.shape).to(call.bias.dtype)
    found = {"q": dq, "k": dk, "v": dv, "bias": dbias if needs.bias else None, "sinks": dsinks}
    return None, *(found.get(name) for name in Call._fields[:-1]), [None] * len(call.captured)


def _no_second_derivative(ctx: Any, *grads: Any) -> None:
    raise RuntimeError("cudnn.torch's attention has no second derivative")


torch.library.register_autograd("cudnn_frontend::attention", _differentiate, setup_context=_save, lib=_library)
torch.library.register_autograd("cudnn_frontend::attention_backward", _no_second_derivative, lib=_library)
