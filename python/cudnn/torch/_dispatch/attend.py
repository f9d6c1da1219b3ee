"""The way from any public function to a backend: checks, autocast, routing, and the operator or a direct call."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import Tensor

from .._core import checks, routing
from .._core.call import FP8, SCHEMA, Call, bound, dequantized, new_philox, shifts_rows, sizes
from .._core.modes import are_in_memory, constant_when_compiled, is_plain_eager, is_transformed
from . import autograd, context_parallel, fallback, ops, sharding, shortcuts

_tensors = operator.itemgetter(*(i for i, field in enumerate(SCHEMA.split(", ")[:-1]) if field.startswith("Tensor")))


def _autocast(x: Any, dtype: torch.dtype) -> Any:
    eligible = x is not None and x.dtype in (torch.float32, torch.float16, torch.bfloat16)
    return x.to(dtype) if eligible else x


def _completed(call: Call) -> Call:
    """Fills in what follows from torch's modes, and puts the masks in their simplest form."""
    q, k, v = call[:3]
    if torch.is_autocast_enabled(q.device.type if q.is_cuda else "cpu"):
        dtype = torch.get_autocast_dtype(q.device.type if q.is_cuda else "cpu")
        q, k, v, bias = (_autocast(x, dtype) for x in (q, k, v, call.bias))
        call = call._replace(q=q, k=k, v=v, bias=bias)
    training = torch.is_grad_enabled() and any(
        x is not None and x.requires_grad for x in (q, k, v, call.bias, call.sinks)
    )
    if (training or call.dropout) and q.dtype in FP8:
        call = dequantized(call)
    left, right, bottom_right = bound(call.left), bound(call.right), call.bottom_right
    if bottom_right:
        _, queries, keys = sizes(call)
        if queries == 1:
            right = -1 if left < 0 else 0  # The one query is the last, so no key comes after it.
        whole = call.len_q is None and call.len_kv is None and call.pages is None
        if (left < 0 and right < 0) or (whole and call.cu_q is call.cu_kv and queries == keys):
            bottom_right = False
    deterministic = call.deterministic or torch.are_deterministic_algorithms_enabled()
    form = left, right, bottom_right, deterministic, training
    if form == (call.left, call.right, call.bottom_right, call.deterministic, call.training):
        return call
    return call._replace(
        left=left, right=right, bottom_right=bottom_right, deterministic=deterministic, training=training
    )


def _specialized(fact: Any) -> Any:
    """Its value, where torch.compile has made it a symbol."""
    from torch.fx.experimental.symbolic_shapes import guard_scalar  # It takes 0.7 s, unless a compiler has it already.

    return guard_scalar(fact) if isinstance(fact, (bool, int, float)) else fact


@constant_when_compiled
def _objections(*facts: Any) -> tuple[str, ...]:
    return routing.objections_at_any_length(routing.Facts(*facts))


@constant_when_compiled
def _note_fallback(*reasons: str) -> bool:
    routing.fall_back("pytorch", reasons)
    return True


def prepare(call: Call) -> Call:
    """The call as it will run."""
    call = _completed(call)
    checks.check(call)
    return call


def objections(call: Call, with_bias_grad: bool = True) -> tuple[str, ...]:
    """Why cuDNN cannot run it at any length."""
    if not torch.compiler.is_compiling() and is_transformed():
        return ("torch.func and forward-mode AD need PyTorch's own operators",)
    learns = with_bias_grad and call.training and call.bias is not None and call.bias.requires_grad
    facts = routing.facts(call, learns and not shifts_rows(call))
    return _objections(*(map(_specialized, facts) if torch.compiler.is_compiling() else facts))


def reasons_for_pytorch(call: Call, wants_lse: bool) -> tuple[str, ...]:
    """Empty unless PyTorch's own kernels take it. With dropout, that must not depend on what requires a gradient."""
    is_able = not wants_lse and call.philox is None and fallback.can_run(call)
    return objections(call, not call.dropout) if is_able else ()


def _run(call: Call, wants_lse: bool) -> tuple[Tensor, Tensor | None]:
    if reasons := reasons_for_pytorch(call, wants_lse):
        _note_fallback(*reasons)
        return fallback.run(call), None
    if call.dropout and call.philox is None:
        call = call._replace(philox=new_philox(call.q))
    is_direct = is_plain_eager() and not (call.q.is_meta or (call.training and is_transformed()))
    if is_direct and are_in_memory(*_tensors(call), *call.captured):
        out, lse = (autograd.attention if call.training else ops.forward)(call, wants_lse)
    else:
        out, lse = ops.attention(wants_lse, *call)
    return out, lse if wants_lse else None


def across_ranks(call: Call, wants_lse: bool, locally: sharding.Attend) -> tuple[Tensor, Tensor | None]:
    """For a query that is a DTensor. What PyTorch's own kernels must run would store its scores in the ring."""
    context_parallel.require_equal_shards(call.q.to_local().shape[2], call.q.device)
    call = prepare(sharding.with_key_mask(call))
    return sharding.attend(call, wants_lse, locally, may_ring=not reasons_for_pytorch(call, wants_lse))


def attend(call: Call, wants_lse: bool = False, asked: tuple[Any, ...] | None = None) -> tuple[Tensor, Tensor | None]:
    """Runs a call. `training` and `philox` are filled in here. The log-sum-exp is [B,H,Sq], and None unless wanted.

    A caller that has looked for a shortcut itself tells the arguments that it `asked` with.
    """
    if sharding.is_distributed(call.q):
        return across_ranks(call, wants_lse, attend)
    if wants_lse or call.program or call.sinks is not None or torch.compiler.is_compiling():
        return _run(prepare(call), wants_lse)
    if (out := shortcuts.take(*call[:-2])) is not None:
        routing.last.route = routing.ON_CUDNN
        return out, None
    with shortcuts.watching() as launches:
        out, _ = _run(prepare(call), False)
    shortcuts.learn(call, launches, out, asked)
    return out, None
