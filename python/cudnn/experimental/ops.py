"""Norms, a gated MLP and a grouped matmul on torch tensors. All but the last have gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._compiled_module import data_type, moe_grouped_matmul_mode, norm_forward_phase, tensor
from .._graph.pygraph import pygraph
from ._runner import run

__all__ = ["layer_norm", "moe_grouped_matmul", "rms_norm", "swiglu_mlp"]


def _norm(g: pygraph, x: tensor, weight: tensor, bias: tensor | None, centred: bool, eps: float) -> list[Any]:
    y, *statistics = (g.layernorm if centred else g.rmsnorm)(norm_forward_phase.TRAINING, x, weight, bias, eps)
    return [y, *(each.set_data_type(data_type.FLOAT) for each in statistics)]


def _norm_gradients(g: pygraph, dy: tensor, x: tensor, weight: tensor, *statistics: tensor) -> list[Any]:
    if len(statistics) == 2:
        dx, *others = g.layernorm_backward(dy, x, weight, *statistics)
    else:
        dx, *others = g.rmsnorm_backward(dy, x, weight, statistics[0], True)
    return [dx, *(each.set_data_type(weight.data_type) for each in others)]


def _rows(x: Tensor, width: int) -> Tensor:
    return x.contiguous().view(-1, width, 1, 1)


class _Norm(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, centred: bool, eps: float) -> Any:
        operands = [each if each is None else _rows(each, weight.numel()) for each in (x, weight, bias)]
        y, *statistics = run(_norm, operands, centred, eps)
        ctx.save_for_backward(x, weight, *statistics)
        return y.view(x.shape)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator, unused-ignore]
    def backward(ctx: Any, dy: Tensor) -> Any:
        x, weight, *statistics = ctx.saved_tensors
        dx, *others = run(_norm_gradients, [*(_rows(each, weight.numel()) for each in (dy, x, weight)), *statistics])
        dweight, dbias = (each.view(weight.shape) for each in others)
        return dx.view(x.shape), dweight, dbias if ctx.needs_input_grad[2] else None, None, None


def _normalize(x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, *options: Any) -> Tensor:
    for name, found in (
        ("the last dims of input", x.shape[-len(shape) :]),
        ("weight", shape if weight is None else weight.shape),
        ("bias", shape if bias is None else bias.shape),
    ):
        if tuple(found) != tuple(shape):
            raise ValueError(f"{name} must have the shape {tuple(shape)}, not {tuple(found)}")
    if x.numel() == 0:  # The gradients of the parameters are zeros, which no graph would write.
        return x * (1 if weight is None else weight.to(x.dtype)) + (0 if bias is None else bias.to(x.dtype))
    result: Tensor = _Norm.apply(x, x.new_ones(shape) if weight is None else weight, bias, *options)
    return result


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """As torch.nn.functional.layer_norm."""
    return _normalize(input, normalized_shape, weight, bias, True, eps)


def rms_norm(input: Tensor, weight: Tensor, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """Divides by the root mean square of the last axis, and then scales and shifts."""
    return _normalize(input, input.shape[-1:], weight, bias, False, eps)


def _turned(g: pygraph, x: tensor) -> tensor:
    return g.transpose(x, [1, 0])


def _mlp(g: pygraph, x: tensor, gate: tensor, up: tensor, down: tensor) -> list[tensor]:
    a, b = (g.matmul(x, _turned(g, w)) for w in (gate, up))
    return [g.matmul(g.mul(g.swish(a), b).set_data_type(x.data_type), _turned(g, down)), a, b]


def _mlp_gradients(
    g: pygraph, dy: tensor, x: tensor, gate: tensor, up: tensor, down: tensor, a: tensor, b: tensor
) -> list[tensor]:
    dh, opened = g.matmul(dy, down), g.swish(a)
    h, da, db = g.mul(opened, b), g.swish_backward(g.mul(dh, b), a), g.mul(dh, opened)
    for each in (h, da, db):
        each.set_data_type(x.data_type)
    dx = g.add(g.matmul(da, gate), g.matmul(db, up))
    return [dx, *(g.matmul(_turned(g, left), right) for left, right in ((da, x), (db, x), (dy, h)))]


class _Mlp(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, *operands: Tensor) -> Any:
        y, *kept = run(_mlp, operands)
        ctx.save_for_backward(*operands, *kept)
        return y

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator, unused-ignore]
    def backward(ctx: Any, dy: Tensor) -> Any:
        return tuple(run(_mlp_gradients, [dy.contiguous(), *ctx.saved_tensors]))


def swiglu_mlp(x: Tensor, Wg: Tensor, Wu: Tensor, Wd: Tensor) -> Tensor:
    """(silu(x @ Wg.T) * (x @ Wu.T)) @ Wd.T, for x [...,H], Wg and Wu [I,H], and Wd [H,I]."""
    if not (Wg.ndim == 2 and Wg.shape == Wu.shape == Wd.shape[::-1] and x.shape[-1:] == Wg.shape[1:]):
        shapes = ", ".join(str(tuple(each.shape)) for each in (x, Wg, Wu, Wd))
        raise ValueError(f"x must be [...,H], Wg and Wu [I,H], and Wd [H,I], not {shapes}")
    if x.numel() == 0:
        return x @ (Wg + Wu).T @ Wd.T
    result: Tensor = _Mlp.apply(x.reshape(-1, x.shape[-1]), Wg, Wu, Wd)
    return result.reshape(x.shape)


def _grouped(g: pygraph, *arguments: Any) -> list[tensor]:
    token, weight, offsets, index, ks, mode, top_k = arguments
    return [g.moe_grouped_matmul(token, weight, offsets, index, ks, mode, top_k=top_k)]


class _Grouped(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        return run(_grouped, arguments[:-2], *arguments[-2:])[0]

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise NotImplementedError("moe_grouped_matmul has no gradient; pygraph.moe_grouped_matmul_bwd has the weights'")


def moe_grouped_matmul(
    token: Tensor,
    weight: Tensor,
    first_token_offset: Tensor,
    token_index: Tensor | None = None,
    token_ks: Tensor | None = None,
    mode: str = "none",
    top_k: int = 1,
) -> Tensor:
    """Each run of the tokens [1,T,K] times its expert's weight [experts,K,N]. `mode` may be "gather" or "scatter"."""
    if mode not in ("none", "gather", "scatter"):
        raise ValueError(f'mode must be "none", "gather" or "scatter", not {mode!r}')
    indices = token_index if mode != "none" else None, token_ks if mode == "scatter" else None
    by_columns = weight.mT.contiguous().mT  # cuDNN takes no other layout.
    options = moe_grouped_matmul_mode[mode.upper()], top_k
    result: Tensor = _Grouped.apply(token.contiguous(), by_columns, first_token_offset, *indices, *options)
    return result
