"""Attention's gradient: for the operator, which compilers trace, and for eager calls, which skip the dispatcher."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from .._core.call import Call, shifts_rows
from .._core.modes import are_in_memory, is_plain_eager, is_transformed
from . import ops

Backward = Callable[[Call, Tensor, Tensor, Tensor, bool], ops.Gradients]


def may_skip_dispatcher(*tensors: Tensor | None) -> bool:
    """In a backward pass. With `create_graph`, the operator is needed to refuse a second derivative."""
    return is_plain_eager() and not (torch.is_grad_enabled() or is_transformed()) and are_in_memory(*tensors)


def backward(call: Call, grad: Tensor, out: Tensor, lse: Tensor, bias_grad: bool) -> ops.Gradients:
    if (
        may_skip_dispatcher(grad, out, lse, *[x for x in call if isinstance(x, Tensor)], *call.captured)
        and not out.is_meta
    ):
        return ops.backward(call, grad, out, lse, bias_grad)
    gradients: ops.Gradients = ops.attention_backward(grad, out, lse, bias_grad, *call)
    return gradients


def save(ctx: Any, call: Call, out: Tensor, lse: Tensor) -> None:
    ctx.set_materialize_grads(False)
    ctx.options = [None if isinstance(x, Tensor) else x for x in call[:-1]]
    ctx.save_for_backward(out, lse, *(x if isinstance(x, Tensor) else None for x in call[:-1]), *call.captured)


def through_lse(
    call: Call, grad_lse: Tensor, out: Tensor, lse: Tensor, bias_grad: bool, run: Backward = backward
) -> ops.Gradients:
    """cuDNN takes no gradient of the log-sum-exp. It is that of attention over a V of ones, with 0 as its output."""
    ones = call._replace(v=torch.ones_like(call.v), dropout=0.0, philox=None)
    # Two channels hold it, so that it keeps more bits than the type has.
    high = grad_lse.to(out.dtype)
    parts = torch.stack([high, (grad_lse - high).to(out.dtype)], -1)[..., : out.shape[3]]
    grad = torch.cat([parts, torch.zeros_like(out[..., 2:])], -1)
    return run(ones, grad, torch.zeros_like(out), lse, bias_grad)


def _differentiate(
    ctx: Any, grad: Tensor | None, grad_lse: Tensor | None, needs_bias: bool, needs_sinks: bool, run: Backward
) -> tuple[Tensor | None, ...]:
    """The gradients of q, k, v, the bias and the sinks."""
    out, lse, *saved = ctx.saved_tensors
    fields = [option if x is None else x for x, option in zip(saved, ctx.options)]
    call = Call._make([*fields, saved[len(fields) :]])
    if not call.training:
        raise RuntimeError("cudnn_frontend::attention has a gradient only with training=True")
    grad = torch.zeros_like(out) if grad is None else grad
    shifts = needs_bias and shifts_rows(call)
    bias_grad = needs_bias and not shifts
    dq, dk, dv, dbias = run(call, grad, out, lse, bias_grad)
    if grad_lse is not None:
        more = through_lse(call, grad_lse, out, lse, bias_grad, run)
        dq, dk, dbias = dq + more[0], dk + more[1], dbias + more[3]
    dsinks = None
    sunk: Any = 0
    if call.sinks is not None and (needs_sinks or shifts):
        pull = -(grad.to(lse.dtype) * out).sum(-1) + (0 if grad_lse is None else grad_lse)
        sunk = (call.sinks[:, None] - lse).exp().nan_to_num(0.0) * pull
        dsinks = sunk.sum((0, 2)).to(call.sinks.dtype) if needs_sinks else None
    if shifts and call.bias is not None:
        rows = (torch.zeros_like(lse) if grad_lse is None else grad_lse.where(lse > -torch.inf, 0)) - sunk
        dbias = rows.unsqueeze(3).sum_to_size(call.bias.shape).to(call.bias.dtype)
    return dq, dk, dv, dbias if needs_bias else None, dsinks


class _Attention(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, call: Call, wants_lse: bool, *_: Tensor | None) -> tuple[Tensor, Tensor]:
        out, lse = ops.forward(call, wants_lse)
        save(ctx, call, out, lse)
        return out, lse

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, grad_lse: Tensor | None) -> tuple[Tensor | None, ...]:
        needs_bias, needs_sinks = ctx.needs_input_grad[5:]
        return None, None, *_differentiate(ctx, grad, grad_lse, needs_bias, needs_sinks, backward)


def attention(call: Call, wants_lse: bool) -> tuple[Tensor, Tensor]:
    """What the operator gives in training."""
    results: tuple[Tensor, Tensor] = _Attention.apply(call, wants_lse, call.q, call.k, call.v, call.bias, call.sinks)
    return results


def _save_operator(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.captured = len(inputs[-1])
    save(ctx, Call(*inputs[1:]), *output)


def by_field(ctx: Any, grad: Tensor | None, grad_lse: Tensor | None, run: Backward) -> list[Tensor | None]:
    """For an operator whose last arguments are a call: the gradients of its fields, but for the last."""
    needs = Call(*ctx.needs_input_grad[-len(Call._fields) :])
    gradients = _differentiate(ctx, grad, grad_lse, bool(needs.bias), bool(needs.sinks), run)
    found = dict(zip(("q", "k", "v", "bias", "sinks"), gradients))
    return [found.get(name) for name in Call._fields[:-1]]


def _differentiate_operator(ctx: Any, grad: Tensor | None, grad_lse: Tensor | None) -> tuple[Any, ...]:
    return None, *by_field(ctx, grad, grad_lse, backward), [None] * ctx.captured


def no_second_derivative(ctx: Any, *grads: Any) -> None:
    raise RuntimeError("cudnn.torch's attention has no second derivative")


torch.library.register_autograd(ops.attention, _differentiate_operator, setup_context=_save_operator, lib=ops.library)
torch.library.register_autograd(ops.attention_backward, no_second_derivative, lib=ops.library)
