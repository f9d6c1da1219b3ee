"""flex_attention, with the signature and results of torch.nn.attention.flex_attention's."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import torch
from torch import Tensor
from torch.nn.attention import flex_attention as _pytorch

from .._core.call import Call, Results, wide
from .._core.modes import constant_when_compiled
from .._dispatch import pieces, sparse
from .._dispatch.attend import attend
from .._score_mod import blocks
from .._score_mod.analysis import LONGEST, facts_of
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


def _call(
    r: Recipe, outside: Outside, query: Tensor, key: Tensor, value: Tensor, scale: float, bottom_right: bool
) -> Call:
    captured = [
        (outside.tensor(place).detach() if partner is None else outside.ranks(place, partner)).to(outside.trace.dtype)
        for place, partner in r.inputs
    ]
    if len(captured) > 2 and torch.is_grad_enabled():
        captured = _with_few_columns(captured, key.shape[2])
    scaled = query
    for place, power in r.factors:
        scaled = scaled.to(wide(query)) * outside.tensor(place) ** power
    return Call(
        scaled.to(query.dtype), key, value, scale, r.left, r.right, bottom_right, r.softcap,
        bias=_bias(r, outside, query), is_shallow=r.is_shallow, program=r.program, captured=captured,
    )  # fmt: skip


def _runs(block_mask: Any, outside: Outside, ids: int) -> pieces.Runs | None:
    if torch.compiler.is_compiling():
        return None
    batch = outside.sizes[0]
    return blocks.remembered(
        block_mask, outside.trace, batch, lambda: pieces.documents_of(outside.tensor(ids)[:, 0, :, 0].expand(batch, -1))
    )


def _reason_to_skip_blocks(r: Recipe, trace: Trace, block_mask: Any, query: Tensor) -> str:
    """Why PyTorch's kernel should run it; empty if cuDNN's should. cuDNN skips only what is outside its band."""
    if (
        not r.is_sparse
        or r.documents is not None
        or torch.compiler.is_compiling()
        or not sparse.may_take(query, block_mask.seq_lengths[1])
    ):
        return ""
    density = blocks.density(block_mask)
    if density is None:
        return ""
    facts, (queries, keys) = facts_of(tuple(trace.nodes), LONGEST), block_mask.seq_lengths
    if any(facts[place].sources >= {2, 3} for place, _ in r.inputs):
        return "cuDNN would need the mask written out in full"
    # The band's share, as that of a square less its two corners.
    side = max(queries, keys)
    share = 1 - sum(max(1 - bound / side, 0) ** 2 / 2 for bound in (r.left, r.right) if bound >= 0)
    return "the mask hides most of the blocks that cuDNN would compute" if density < sparse.BREAK_EVEN * share else ""


def _trace_and_attend(
    wants_lse: bool, query: Tensor, key: Tensor, value: Tensor, score_mod: Any, block_mask: Any, scale: float | None,
    enable_gqa: bool,
) -> Results:  # fmt: skip
    (batch, heads, queries, width), keys = query.shape, key.shape[2]
    trace = Trace(query.device, wide(query))
    arguments = trace.arguments()
    score = SCORE if score_mod is None else _traced(trace, score_mod, *arguments)
    mask = None
    if block_mask is not None:
        mask = blocks.with_blocks(trace, _traced(trace, block_mask.mask_mod, *arguments[1:]), block_mask)
    nodes, is_long = tuple(trace.nodes), specialized(queries > LONGEST) or specialized(keys > LONGEST)
    outside, runs = Outside(trace, (batch, heads, queries, keys)), None
    is_square = block_mask is not None and type(query) is Tensor and specialized(queries == keys) and query.numel() > 0
    r = Recipe(*_recipe(nodes, score, mask, 0, is_long, "documents prefix" if is_square else ""))
    if (ids := r.documents) is not None:
        runs = _runs(block_mask, outside, ids)
        r = r if runs else Recipe(*_recipe(nodes, score, mask, 0, is_long))
    if r.stranded is not None:
        raise NotImplementedError(
            f"the captured tensor {_name_of(trace.tensors[r.stranded], score_mod)} requires a gradient, which only a "
            "term that is added to the score last can have, or a factor of the raw score that is the same for all "
            "keys; detach it, or apply it to the query or key"
        )
    # Such a mask has the same plan at every length.
    bottom_right = r.right > 0 and not r.terms and runs is None and specialized(r.right == keys - queries)
    if bottom_right:
        r = Recipe(*_recipe(nodes, score, mask, r.right, is_long))

    if block_mask is not None and (reason := _reason_to_skip_blocks(r, trace, block_mask, query)):
        options = {"score_mod": score_mod, "block_mask": block_mask, "scale": scale, "enable_gqa": enable_gqa}
        if results := sparse.attend(reason, wants_lse, query, key, value, **options):
            return results
    call = _call(r, outside, query, key, value, float(max(width, 1) ** -0.5 if scale is None else scale), bottom_right)
    if runs is not None:
        return pieces.by_runs(call, runs, wants_lse)
    if r.prefix is not None:
        return pieces.with_prefix(call, outside.value(r.prefix[0]) + r.prefix[1], wants_lse)
    return attend(call, wants_lse)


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
    if key.shape[0] == value.shape[0] == 1 and query.shape[0] != 1:
        key, value = (x.expand(query.shape[0], -1, -1, -1) for x in (key, value))

    wants_lse = return_lse or (return_aux is not None and return_aux.lse)
    options = {"score_mod": score_mod, "block_mask": block_mask, "scale": scale, "enable_gqa": enable_gqa}
    results = None if torch.compiler.is_compiling() else sparse.attend_again(wants_lse, query, key, value, **options)
    out, lse = results or _trace_and_attend(wants_lse, query, key, value, **options)
    if return_aux is not None:
        return out, _pytorch.AuxOutput(lse=lse, max_scores=None)
    return (out, lse) if return_lse else out
