"""What must hold of a call's arguments, whichever backend runs it."""

from __future__ import annotations

import torch
from torch import Tensor

from .call import FP8, Call, sizes


def _require(holds: bool, name: str, x: Tensor, wanted: str) -> None:
    if not holds:
        raise ValueError(f"{name} {tuple(x.shape)} of {x.dtype} on {x.device} must {wanted}")


def _check_main(call: Call) -> None:
    q, k, v = call[:3]
    (b, h, _, d), (kb, kh, ks, kd), (vb, vh, vs, _) = q.shape, k.shape, v.shape
    dtype, device = q.dtype, q.device
    if k.dtype != dtype or v.dtype != dtype or k.device != device or v.device != device or not dtype.is_floating_point:
        found = ", ".join(f"{name} is {x.dtype} on {x.device}" for name, x in zip(("query", "key", "value"), call[:3]))
        raise ValueError(f"query, key and value must have one floating-point type and one device, but {found}")
    _require(kd == d, "key", k, "have the query's head dim")
    _require(vs == ks and vb == kb, "value", v, "have the key's batch size and length")
    _require(kb == b or call.pages is not None, "key", k, "have the query's batch size")
    _require(kh == h or (kh > 0 and h % kh == 0), "key", k, "have a number of heads that divides the query's")
    _require(vh == h or (vh > 0 and h % vh == 0), "value", v, "have a number of heads that divides the query's")


def check(call: Call) -> None:
    _check_main(call)
    if not 0 <= call.dropout <= 1:
        raise ValueError(f"dropout_p is {call.dropout}; it must be from 0 to 1")
    if not call.softcap >= 0 or call.left < -1 or call.right < -1:
        raise ValueError(f"softcap is {call.softcap} and window_size {call.left, call.right}; the least are 0 and -1")
    q, (batch, queries, keys) = call.q, sizes(call)
    for name, x in zip(
        _OPTIONAL,
        (call.bias, call.sinks, call.slopes, call.descale, call.len_q, call.len_kv, call.cu_q, call.cu_kv, call.pages),
    ):
        if x is None:
            continue
        _require(x.device == q.device, name, x, f"be on the query's device, {q.device}")
        if name == "attn_mask":
            full = (batch, q.shape[1], queries, keys)
            _require(
                x.ndim == 4 and all(n == 1 or n == m for n, m in zip(x.shape, full)), name, x, "broadcast to the scores"
            )
            _require(
                x.dtype in (q.dtype, torch.float32) or q.dtype in FP8,
                name,
                x,
                "be bool, float32 or of the query's type",
            )
        elif name == "sinks":
            _require(x.shape == (q.shape[1],) and x.is_floating_point(), name, x, "hold one float for each head")
        elif name == "alibi_slopes":
            _require(
                x.ndim == 2 and x.shape[0] in (1, batch) and x.shape[1] == q.shape[1],
                name,
                x,
                "be [heads] or [batch,heads]",
            )
        elif name == "descale":
            _require(q.dtype in FP8 and x.shape == (3,), name, x, "hold three numbers, for an FP8 query, key and value")
        else:
            rank, count = 1 + (name == "block_table"), batch + name.startswith("cu_")
            fits = x.dtype in (torch.int32, torch.int64) and x.ndim == rank and x.shape[0] == count and batch >= 0
            _require(
                fits,
                name,
                x,
                "be int32 or int64, with one entry or row for each sequence" + " and one more" * name.startswith("cu_"),
            )
    if call.pages is not None and call.training:
        raise ValueError("a paged cache has no backward pass; call it under torch.no_grad()")


_OPTIONAL = (
    "attn_mask",
    "sinks",
    "alibi_slopes",
    "descale",
    "seq_len_q",
    "seq_len_kv",
    "cu_seqlens_q",
    "cu_seqlens_k",
    "block_table",
)
