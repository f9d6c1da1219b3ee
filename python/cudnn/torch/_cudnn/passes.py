"""Runs a call on cuDNN. Each pass raises cudnnGraphNotSupportedError, having launched nothing, if there is no plan."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ... import cudnnGraphNotSupportedError
from .._core import routing
from .._core.call import (
    FP8,
    Call,
    dequantized,
    lengths,
    like,
    new_lse,
    new_output,
    sizes,
    with_small_pages,
    without_pages,
)
from . import tables
from .arrangements import Exact, Ragged, is_adaptive, may_be_short
from .decoding import Decode
from .lengths import bucket, extended, is_exact, power_of_two

_WEIGHT_SCALE = 256.0  # FP8 softmax weights, which are at most 1, use the top of the type's range.


def _arrange(call: Call, bias_grad: bool = False) -> Exact:
    batch, queries, keys = sizes(call)
    if 0 in (*call.q.shape, *call.k.shape, call.v.shape[3], batch, queries, keys):
        raise cudnnGraphNotSupportedError("a tensor is empty")
    if call.pages is not None and call.k.shape[2] != power_of_two(call.k.shape[2]):
        return _arrange(with_small_pages(call))
    f = routing.facts(call, bias_grad)
    adaptive = is_adaptive(call)
    count = power_of_two(batch) if f.packed or (adaptive and not call.training and call.q.dtype not in FP8) else batch
    if call.dropout and bias_grad:  # The mask depends on the plan's dims, so keep to the forward pass's kind of plan.
        a = _arrange(call)
        if reasons := routing.objections(f, isinstance(a, Ragged), False, batch, *a.most):
            raise cudnnGraphNotSupportedError("; ".join(reasons))
        return a
    decodes = queries == 1 and not (call.training or f.packed or call.dropout or call.program or call.q.dtype in FP8)
    decodes = decodes and call.slopes is None and call.len_q is None and call.k.shape[1] == call.v.shape[1]
    if decodes and (f.paged or max(call.k.numel(), call.v.numel()) < 2**30):
        if call.left >= 0 and call.bottom_right and call.len_kv is None and call.pages is None:
            window = (..., slice(-call.left - 1, None), slice(None))
            bias = call.bias if call.bias is None else call.bias[..., -call.left - 1 :]
            return _arrange(
                call._replace(k=call.k[window], v=call.v[window], bias=bias, left=-1, right=-1, bottom_right=False)
            )
        if not routing.objections(f, False, True, batch, 1, power_of_two(keys, 1024)):
            return Decode(call, batch if is_exact((f, "decode"), (batch,), (count,), adaptive) else count)
    if f.paged:
        is_refused = call.q.dtype in FP8 or routing.objections(f, True, True, batch, bucket(queries), bucket(keys))
        return _arrange(without_pages(call)) if is_refused else Ragged(call, count)
    no_bucket = routing.objections(f, True, False, batch, bucket(queries), bucket(keys))
    if not (f.packed or f.has_lengths):
        family = f._replace(bias_grad=False), batch if call.training else 0
        wanted = is_exact(family, (batch, queries, keys), (count, bucket(queries), bucket(keys)), adaptive)
        if (wanted or (no_bucket and call.q.dtype not in FP8)) and not routing.objections(
            f, False, False, batch, queries, keys
        ):
            return Exact(call)
    if no_bucket or call.q.dtype in FP8:
        raise cudnnGraphNotSupportedError("; ".join(no_bucket) or "FP8 has plans for exact lengths only")
    return Ragged(call, count)


def _lengths(side: tables.Sequences) -> Any:
    if side.starts is None or side.tensor is None:
        return side.most if side.lengths is None else lengths(side.lengths, None, side.most)
    return lengths(side.lengths, side.starts.clamp(0, side.tensor.shape[2]), side.most)


def _add_inputs(a: Exact) -> None:
    call = a.call
    a.matrix("q", call.q)
    a.matrix("k", call.k, True)
    a.matrix("v", call.v, True)
    if call.bias is not None:
        a.scores("bias", call.bias)
    for i, x in enumerate(call.captured):
        a.scores(f"captured{i}", x)
    if call.philox is not None:
        a.column("seed", tables.entry(call.philox, 0))
        a.column("offset", tables.entry(call.philox, 1))
    if call.slopes is not None:
        a.scores("slopes", call.slopes.float()[:, :, None, None])
        if isinstance(a, Ragged) and may_be_short(call):
            queries, keys = (_lengths(side) for side in a.sides)
            a.plain("shift", extended(keys - queries, a.count).float().view(-1, 1, 1, 1))
        else:
            a.column("shift", tables.scalar(a.keys - a.queries))


def forward(call: Call, wants_lse: bool) -> tuple[Tensor, Tensor | None]:
    if call.q.dtype in FP8:
        try:
            return _forward_fp8(call, wants_lse)
        except cudnnGraphNotSupportedError:
            call = dequantized(call)
    a = _arrange(call)
    out = new_output(call)
    lse = new_lse(call) if wants_lse else None
    _add_inputs(a)
    a.matrix("o", out, written=True)
    if lse is not None:
        a.stats(lse, True)
    a.run(False)
    if lse is not None and call.len_q is not None and call.cu_q is None:
        lse.masked_fill_(torch.arange(a.queries, device=lse.device) >= call.len_q[:, None, None], -torch.inf)
    return out, lse


def _forward_fp8(call: Call, wants_lse: bool) -> tuple[Tensor, Tensor | None]:
    """The result stays in V's type and scale, which fit any mean of V, until it is widened."""
    is_modified = call.softcap or call.program or call.slopes is not None or call.bias is not None
    if is_modified or call.dropout or sizes(call)[1] == 1:  # A cure would compute these in 16 bits, and round to FP8.
        raise cudnnGraphNotSupportedError("FP8 kernels take no score modifier, dropout or single query")
    a = _arrange(call)
    descale = call.q.new_ones(3, dtype=torch.float32) if call.descale is None else call.descale
    narrow = like(call.q, call.v.shape[3], call.q.dtype)
    lse = new_lse(call) if wants_lse else None
    _add_inputs(a)
    for role, scale in zip(("descale_q", "descale_k", "descale_v"), descale):
        a.column(role, scale)
    a.column("descale_s", tables.scalar(1 / _WEIGHT_SCALE))
    a.column("scale_s", tables.scalar(_WEIGHT_SCALE))
    a.column("scale_o", descale[2].reciprocal())
    a.matrix("o", narrow, written=True)
    if lse is not None:
        a.stats(lse, True)
    a.run(False)
    return new_output(call).copy_(narrow).mul_(descale[2]), lse


def backward(
    call: Call, grad: Tensor, out: Tensor, lse: Tensor, bias_grad: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """The bias's gradient has every row."""
    dbias = None
    if bias_grad and call.bias is not None:
        bias = call.bias.expand(-1, -1, sizes(call)[1], -1)
        call, dbias = call._replace(bias=bias), call.q.new_zeros(bias.shape)  # cuDNN writes no float32.
    a = _arrange(call, bias_grad)
    dq, dk, dv = (like(x, x.shape[3], x.dtype) for x in call[:3])
    _add_inputs(a)
    a.matrix("o", out)
    a.matrix("do", grad)
    a.stats(lse, False)
    a.matrix("dq", dq, False, True)
    a.matrix("dk", dk, True, True)
    a.matrix("dv", dv, True, True)
    if dbias is not None:
        a.scores("dbias", dbias, True)
    a.run(True)
    return dq, dk, dv, dbias
