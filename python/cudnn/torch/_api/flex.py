"""flex_attention, with the signature and results of torch.nn.attention.flex_attention's."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import torch
from torch import Tensor
from torch.nn.attention import flex_attention as _pytorch

from .._core.call import Call, wide
from .._dispatch.attend import attend, constant_when_compiled
from .._score_mod.analysis import LONGEST
from .._score_mod.blocks import with_blocks
from .._score_mod.dynamo import Doubles
from .._score_mod.eager import Outside
from .._score_mod.split import Recipe, recipe
from .._score_mod.trace import SCORE, Trace, Value, specialized


def _traced(trace: Trace, function: Callable[..., Any], *arguments: Value) -> int:
    compiling = torch.compiler.is_dynamo_compiling()
    return trace.place(Doubles(trace).call(function, *arguments) if compiling else function(*arguments))


@constant_when_compiled
def _recipe(*arguments: Any) -> tuple[Any, ...]:
    return tuple(recipe(*arguments))


def _name_of(x: Tensor, function: Any) -> str:
    names: dict[str, Any] = {}
    if not torch.compiler.is_compiling() and (inspect.isfunction(function) or inspect.ismethod(function)):
        found = inspect.getclosurevars(function)
        names = {**found.globals, **found.nonlocals}
        for owner, value in list(names.items()):
            if isinstance(value, torch.nn.Module):
                names.update(value.named_parameters(owner))
    storage = x if not names or x._base is None else x._base
    return "".join([f"'{name}' " for name, value in names.items() if value is x or value is storage][:1]) + str(
        tuple(x.shape)
    )


def _check(query: Tensor, key: Tensor, value: Tensor, block_mask: Any, enable_gqa: bool) -> None:
    if not query.ndim == key.ndim == value.ndim == 4 or query.is_nested:
        raise ValueError(f"query, key and value have {query.ndim, key.ndim, value.ndim} axes; each must be [B,H,S,D]")
    if not enable_gqa and not query.shape[1] == key.shape[1] == value.shape[1]:
        counts = query.shape[1], key.shape[1], value.shape[1]
        raise ValueError(f"query, key and value have {counts} heads; pass enable_gqa=True for grouped heads")
    if block_mask is None:
        return
    if not isinstance(block_mask, _pytorch.BlockMask):
        raise TypeError(f"block_mask is a {type(block_mask).__name__}; make a BlockMask with create_block_mask")
    made, given = block_mask.seq_lengths, (query.shape[2], key.shape[2])
    if made[0] != given[0] or made[1] != given[1]:
        raise ValueError(f"block_mask was made for the lengths {made}, but query and key have {given}")


def _bias(r: Recipe, outside: Outside, query: Tensor) -> Tensor | None:
    bias = None
    for place, sign in r.terms:
        term = outside.tensor(place) if sign > 0 else -outside.tensor(place)
        bias = term if bias is None else bias.to(wide(query)) + term
    for place, truth in r.guards:
        bias = torch.where(outside.tensor(place) == truth, bias, 0)
    return bias if bias is None or bias.dtype == query.dtype else bias.to(wide(query))


def _with_few_columns(captured: list[Tensor], keys: int) -> list[Tensor]:
    """Backward kernels take two inputs that are broadcast along the keys. Those that are cheapest to widen give way."""
    narrow = [i for i, x in enumerate(captured) if x.shape[3] == 1]
    widened = ([i for i in narrow if captured[i].shape[2] == 1] + [i for i in narrow if captured[i].shape[2] != 1])[:-2]
    return [x.expand(-1, -1, -1, keys) if i in widened else x for i, x in enumerate(captured)]


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Any] | None = None,
    block_mask: Any = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
    kernel_options: Any = None,
    *,
    return_aux: Any = None,
) -> Any:
    """PyTorch's flex_attention in cuDNN's fused kernel. What that cannot run falls back; see `last_route`.

    Args:
        score_mod: (score, b, h, q_idx, kv_idx) -> score. It is traced at each call, and may index captured tensors.
        block_mask: a BlockMask. Its blocks and its mask_mod count as in PyTorch's compiled kernels.
        kernel_options: ignored; they tune PyTorch's kernels.
        return_aux: an AuxRequest for the log-sum-exp.
    """
    _check(query, key, value, block_mask, enable_gqa)
    if return_lse and return_aux is not None:
        raise ValueError("return_lse and return_aux cannot both be given")
    if return_aux is not None and return_aux.max_scores:
        raise NotImplementedError("cudnn.torch.flex_attention cannot return max_scores")
    (batch, heads, queries, width), keys = query.shape, key.shape[2]
    if key.shape[0] == value.shape[0] == 1 and batch != 1:
        key, value = key.expand(batch, -1, -1, -1), value.expand(batch, -1, -1, -1)

    trace = Trace(query.device, wide(query))
    arguments = trace.arguments()
    score = SCORE if score_mod is None else _traced(trace, score_mod, *arguments)
    mask = None
    if block_mask is not None:
        mask = with_blocks(trace, _traced(trace, block_mask.mask_mod, *arguments[1:]), block_mask)
    nodes, is_long = tuple(trace.nodes), specialized(queries > LONGEST) or specialized(keys > LONGEST)
    r = Recipe(*_recipe(nodes, score, mask, 0, is_long))
    if r.stranded is not None:
        raise NotImplementedError(
            f"the captured tensor {_name_of(trace.tensors[r.stranded], score_mod)} requires a gradient, which only a "
            "term that is added to the score last can have; detach it, or apply it to the query or key"
        )
    # Such a mask has the same plan at every length.
    bottom_right = r.right > 0 and not r.terms and specialized(r.right == keys - queries)
    if bottom_right:
        r = Recipe(*_recipe(nodes, score, mask, r.right, is_long))

    outside = Outside(trace, (batch, heads, queries, keys))
    captured = [
        (outside.tensor(place).detach() if partner is None else outside.ranks(place, partner)).to(trace.dtype)
        for place, partner in r.inputs
    ]
    if len(captured) > 2 and torch.is_grad_enabled():
        captured = _with_few_columns(captured, keys)
    call = Call(
        query, key, value, float(max(width, 1) ** -0.5 if scale is None else scale), r.left, r.right, bottom_right,
        r.softcap, bias=_bias(r, outside, query), program=r.program, captured=captured,
    )  # fmt: skip
    out, lse = attend(call, return_lse or (return_aux is not None and return_aux.lse))
    if return_aux is not None:
        return out, _pytorch.AuxOutput(lse=lse, max_scores=None)
    return (out, lse) if return_lse else out
