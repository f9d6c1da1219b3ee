"""DTensor: how a call splits by batch, heads or tokens, for the public functions and for the operators."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch import Tensor

from .._core.call import Call, Results, new_philox
from .._core.imports import when_imported
from . import context_parallel, ops, ring
from .all_to_all import AXES, BATCH, HEADS, TOKENS, Trade, shard_lengths

SEEDS_APART = 1_000_003  # Between ranks. The blocks of a ring and the pieces of a trade use those in between.
Attend = Callable[[Call, bool], Results]


def _can_split(call: Call, split: int, parts: int) -> bool:
    """A traced score_mod may read the index of the batch or the head, which a shard does not know."""
    if call.program or (split == BATCH and (call.cu_q is not None or call.pages is not None)):
        return False
    return call.q.shape[split] % parts == 0 and all(
        x.shape[split] == 1 or x.shape[split] % parts == 0 for x in call[1:3]
    )


def _placement(name: str, x: Any, split: int | None, is_gradient: bool = False) -> Any:
    """What every shard reads whole has a gradient that is the sum of theirs."""
    from torch.distributed.tensor import Partial, Replicate, Shard

    if split is None:
        return Replicate()
    axis = None if split == TOKENS else AXES.get(name, (None, None))[split]
    if axis is not None and x.shape[axis] != 1:
        return Shard(axis)
    return Partial() if is_gradient else Replicate()


def is_distributed(x: Tensor) -> bool:
    return type(x) is not Tensor and hasattr(x, "device_mesh")


def with_key_mask(call: Call) -> Call:
    """context_parallel takes every tensor for a shard of rows, also a mask of one row, which all queries share.

    Such a mask has all keys or this rank's.
    """
    bias: Any = call.bias
    if bias is None or not (is_distributed(bias) and context_parallel.is_active() and bias.device_mesh.ndim == 1):
        return call
    mesh = bias.device_mesh
    if not (bias.placements[0].is_shard(TOKENS) and bias.shape[2] == mesh.size() and call.q.shape[2] != mesh.size()):
        return call
    if bias.shape[3] * mesh.size() == call.k.shape[2]:
        return call._replace(bias=context_parallel.whole(bias.to_local(), mesh))
    return call._replace(bias=context_parallel.shared(bias.to_local(), mesh.size()))


def _token_dims(x: Any) -> list[int]:
    """The axes of the mesh that cut its tokens."""
    if x is None or not is_distributed(x):
        return []
    return [i for i, placement in enumerate(x.placements) if placement.is_shard(TOKENS) and x.device_mesh.size(i) > 1]


def _splits(call: Call) -> list[int | None]:
    """What each axis of the mesh divides. A sequence that is sharded stays so, and otherwise the query leads."""
    mesh, parts = call.q.device_mesh, [1, 1]
    by_token = [] if call.program or call.pages is not None else [i for x in call[:3] for i in _token_dims(x)]
    splits: list[int | None] = []
    for i, placement in enumerate(call.q.placements):
        wanted = [x for x in (HEADS, BATCH) if mesh.size(i) > 1 and placement.is_shard(x) and i not in by_token]
        split = next((x for x in wanted if _can_split(call, x, parts[x] * mesh.size(i))), None)
        if split is not None:
            parts[split] *= mesh.size(i)
        splits.append(TOKENS if i in by_token else split)
    return splits


def _shard(call: Call, splits: list[int | None], by_token: list[str]) -> Call:
    """This rank's part of the call. The tensors in `by_token` are cut where `splits` cut the tokens."""
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    mesh = call.q.device_mesh

    def local(name: str, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if not isinstance(x, DTensor):
            x = DTensor.from_local(x, mesh, [Replicate()] * mesh.ndim, run_check=False)
        elif x.device_mesh != mesh:
            raise ValueError(f"{name} is on {x.device_mesh}, and the query on {mesh}")
        values, gradients = (
            [Shard(TOKENS) if s == TOKENS and name in by_token else _placement(name, x, s, is_gradient) for s in splits]
            for is_gradient in (False, True)
        )
        return x.redistribute(mesh, values).to_local(grad_placements=gradients)

    fields: list[Any] = [local(name, x) for name, x in zip(Call._fields, call[:-1])]
    fields.append([local("captured", x) for x in call.captured])
    shard = Call(*fields)
    if not call.dropout:
        return shard
    # Replicas must drop alike, and shards must not: all agree on a draw, and each shard has its own seed from it.
    philox = DTensor.from_local(new_philox(shard.q), mesh, [Partial()] * mesh.ndim, run_check=False).full_tensor()
    index = 0
    for i, split in enumerate(splits):
        index = index if split is None else index * mesh.size(i) + mesh.get_local_rank(i)
    return shard._replace(philox=philox + index * SEEDS_APART)


def _traded(call: Call, shard: Call, dims: list[int], by_token: list[str], wants_lse: bool, locally: Attend) -> Results:
    """Runs whole sequences, in their own order, for a part of the shard's heads or batch."""
    mesh, tensors = call.q.device_mesh, call._asdict()
    lengths = [{name: tensors[name].shape[TOKENS] for name in by_token}]
    for i in dims[:-1]:  # A later axis of the mesh cuts the shards of an earlier one.
        lengths.append(
            {name: shard_lengths(n, mesh.size(i))[mesh.get_local_rank(i)] for name, n in lengths[-1].items()}
        )

    def order(name: str) -> Tensor | None:
        ranks = math.prod([mesh.size(i) for i in _token_dims(tensors[name])])
        return context_parallel.token_order(tensors[name].shape[TOKENS], ranks, shard.q.device) if ranks > 1 else None

    def keys_in_order(x: Call) -> Call:
        for name in ("k", "v", "bias"):
            if (places := order(name)) is not None:
                x = x._replace(**{name: getattr(x, name).index_select(TOKENS, places.argsort())})
        return x

    rows = order("q")
    sorted_rows = None if rows is None else rows.argsort()

    def attend_piece(piece: Call) -> Results:
        if rows is None or sorted_rows is None:
            return locally(piece, wants_lse)
        out, lse = locally(piece._replace(q=piece.q.index_select(TOKENS, sorted_rows)), wants_lse)
        return out.index_select(TOKENS, rows), None if lse is None else lse.index_select(TOKENS, rows)

    def run(x: Call, level: int) -> Results:
        """Only the last trade goes in pieces, since each piece of an earlier one would trade the keys again."""
        if level < 0:
            return attend_piece(keys_in_order(x))
        trade = Trade(x, mesh, dims[level], lengths[level])
        if level > 0:
            return trade.run(trade.all_but_queries(), lambda own: run(own, level - 1), in_pieces=False)
        return trade.run(keys_in_order(trade.all_but_queries()), attend_piece, in_pieces=True)

    return run(shard, len(dims) - 1)


def attend(call: Call, wants_lse: bool, locally: Attend, may_ring: bool) -> Results:
    """Runs each shard as a call of its own. A plain tensor counts as replicated."""
    from torch.distributed.tensor import DTensor, Shard

    mesh, splits = call.q.device_mesh, _splits(call)
    dims = [i for i, split in enumerate(splits) if split == TOKENS]
    by_token = ["q", "k", "v"] + ["bias"] * (call.bias is not None and _token_dims(call.bias) == dims)
    shard = _shard(call, splits, by_token)
    may_ring = may_ring and len(dims) == 1 and all(_token_dims(x) == dims for x in call[:3])
    if may_ring and context_parallel.is_active() and ring.carries(call, mesh.size(dims[0])):
        out, lse = ring.attention(*ring.on(mesh, dims[0], call.q.shape[TOKENS]), *shard)
    else:
        out, lse = _traded(call, shard, dims, by_token, wants_lse, locally)
    placements = [Shard(TOKENS) if split == TOKENS else _placement("q", call.q, split) for split in splits]
    wanted = [x if i in dims and not x.is_partial() else placements[i] for i, x in enumerate(call.q.placements)]

    def spread(x: Tensor) -> Any:
        shape, stride = torch.Size([*call.q.shape[:3], *x.shape[3:]]), None
        if call.q.shape[TOKENS] % math.prod([mesh.size(i) for i in dims]):  # Shards of several lengths
            x, stride = x.contiguous(), torch.empty(shape, device="meta").stride()
        x = DTensor.from_local(x, mesh, placements, run_check=False, shape=stride and shape, stride=stride)
        return x if wanted == placements else x.redistribute(mesh, wanted)

    return spread(out), spread(lse) if wants_lse and lse is not None else None


def _strategies(schema: Any) -> Any:
    """For either operator. With dropout it is replicated, since shards with one Philox pair would drop alike."""
    from torch.distributed.tensor._ops.utils import expand_to_full_mesh_op_strategy

    *front, last = schema.args_schema[: -len(Call._fields)]
    call, is_backward = Call(*schema.args_schema[-len(Call._fields) :]), bool(front)
    tensors = [(name, x) for name, x in zip(Call._fields, call[:-1]) if hasattr(x, "strategies")]
    mesh = call.q.mesh
    tensors += [("captured", x) for x in getattr(call.captured, "children", call.captured)]

    def row(split: int | None) -> list[Any]:
        rows, whole = _placement("q", call.q, split), _placement("", None, None)
        inputs = [_placement(name, x, split) for name, x in tensors]
        if not is_backward:
            return [rows, rows if last or call.training else whole, *inputs]
        gradients = [_placement(name, x, split, True) for name, x in tensors[:3]]
        bias = _placement("bias", call.bias, split, True) if last and call.bias is not None else whole
        return [*gradients, bias, rows, rows, rows, *inputs]

    def is_even(inputs: list[Any]) -> bool:
        parts = [math.prod(mesh.size(i) for i, x in enumerate(inputs[0].placements) if x.is_shard(s)) for s in (0, 1)]
        return all(count == 1 or _can_split(call, split, count) for split, count in enumerate(parts))

    splits = [None, *(split for split in (BATCH, HEADS) if not call.dropout and call.q.shape[split] > 1)]
    rows = [row(split) for split in splits]
    found = expand_to_full_mesh_op_strategy(mesh, schema, rows, input_index=4 if is_backward else 2)
    found.strategies = [each for each in found.strategies if is_even(each.input_specs)]
    return found


def _register_rules(module: Any) -> None:
    # The public register_sharding imports the compiler, which may be what is importing DTensor just now.
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

    for operator in (ops.attention, ops.attention_backward):
        module.DTensor._op_dispatcher.sharding_propagator.register_op_strategy(
            operator, _strategies, RuntimeSchemaInfo(0, needs_pytree=True)
        )


def register() -> None:
    when_imported("torch.distributed.tensor", _register_rules)
