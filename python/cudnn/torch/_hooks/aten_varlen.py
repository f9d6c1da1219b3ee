"""Kernels for the operators behind torch.nn.attention.varlen. Their arguments differ by release, so they go by name."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from .._core import checks, routing
from .._core.call import Call, bound
from .._dispatch import autograd, ops
from .aten import laid_out_like

_Arguments = dict[str, Any]
_CUDNN_BACKEND = 3  # SDPBackend.CUDNN_ATTENTION
_KNOWN = frozenset(
    "query key value cu_seq_q cu_seq_k max_q max_k is_causal scale window_size enable_gqa seqused_k block_table "  # noqa: SIM905
    "num_splits backend out grad_out lse rng_state return_lse grad_lse".split()
)


def _by_head(x: Tensor) -> Tensor:
    return x.transpose(0, 1)[None]


def _call(a: _Arguments) -> Call:
    q, k, v, pages, used = a["query"], a["key"], a["value"], a.get("block_table"), a.get("seqused_k")
    if q.ndim != 3 or not k.ndim == v.ndim == 3 + (pages is not None):
        raise ValueError(f"query, key and value have {q.ndim, k.ndim, v.ndim} axes; each needs 3, and a paged cache 4")
    left, right = (bound(max(size, -1)) for size in a.get("window_size") or (-1, -1))
    right, scale = 0 if a["is_causal"] else right, a.get("scale")
    k, v = (_by_head(x) if pages is None else x.transpose(1, 2) for x in (k, v))
    is_self = a["cu_seq_q"] is a["cu_seq_k"] and used is None
    call = Call(
        _by_head(q), k, v, max(q.shape[2], 1) ** -0.5 if scale is None else scale, left, right,
        max(left, right) >= 0 and not is_self, deterministic=torch.are_deterministic_algorithms_enabled(),
        training="grad_out" in a, len_kv=a["cu_seq_k"].diff() if pages is not None and used is None else used,
        cu_q=a["cu_seq_q"], cu_kv=a["cu_seq_k"] if pages is None else None, max_q=a["max_q"], max_kv=a["max_k"],
        pages=pages,
    )  # fmt: skip
    checks.check(call)
    return call


def _forward(call: Call, a: _Arguments) -> tuple[Tensor, Tensor, Tensor]:
    out, lse = ops.forward(call, True)
    state = torch.zeros(2, dtype=torch.uint64, device=out.device)
    return laid_out_like(out[0].transpose(0, 1), a["query"]), lse[0].float(), state


def _forward_into(call: Call, a: _Arguments) -> Tensor:
    out, lse, _ = _forward(call, a)
    a["out"].copy_(out)
    return lse


def _backward(call: Call, a: _Arguments) -> tuple[Tensor, ...]:
    out, lse = _by_head(a["out"]), a["lse"][None]
    gradients = ops.backward(call, _by_head(a["grad_out"]), out, lse, False)[:3]
    if a.get("grad_lse") is not None:
        more = autograd.through_lse(call, a["grad_lse"][None], out, lse, False)
        gradients = gradients[0] + more[0], gradients[1] + more[1], gradients[2]
    return tuple(laid_out_like(x[0].transpose(0, 1), a[name]) for x, name in zip(gradients, ("query", "key", "value")))


def _kernel(
    operator: Any, serve: Callable[[Call, _Arguments], Any], dispatch_key: str, is_flash: Callable[[], bool]
) -> Callable[..., Any]:
    previous = torch.library.get_kernel(operator, dispatch_key)
    defaults = {argument.name: argument.default_value for argument in operator._schema.arguments}
    unknown = defaults.keys() - _KNOWN

    def run(keyset: Any, *args: Any, **kwargs: Any) -> Any:
        a = defaults | dict(zip(defaults, args)) | kwargs
        if a.get("backend", _CUDNN_BACKEND) == _CUDNN_BACKEND or is_flash():
            call = _call(a)
            reasons = tuple(f"the argument {name} is unknown" for name in unknown if a[name] is not defaults[name])
            if not reasons and call.q.is_cuda:  # PyTorch has no kernel of its own for another device.
                reasons = routing.objections_at_any_length(routing.facts(call))
            if not reasons:
                return serve(call, a)
            routing.fall_back("pytorch", reasons)
        return previous.call_boxed(keyset, *args, **kwargs)

    return run


def kernels(dispatch_key: str, is_flash: Callable[[], bool]) -> dict[str, Callable[..., Any]]:
    """For the operators that this PyTorch has. Each takes the dispatch key set first. A later PyTorch chooses a
    backend for each call, and those for flash attention come here only while `is_flash()`."""
    try:
        import torch.nn.attention.varlen
    except ImportError:
        return {}
    served: dict[str, Callable[[Call, _Arguments], Any]] = {
        "_varlen_attn": _forward,
        "_varlen_attn_out": _forward_into,
        "_varlen_attn_backward": _backward,
    }
    found = {name: getattr(torch.ops.torch_attn, name, None) for name in served}
    return {
        name: _kernel(op.default, served[name], dispatch_key, is_flash) for name, op in found.items() if op is not None
    }
