"""DTensor: how a call splits by batch or by heads, for the public functions and for the operators."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch
from torch import Tensor

from .._core.call import Call
from .._core.imports import when_imported
from . import ops
from .context_parallel import token_order

_BATCH, _HEADS, _TOKENS = 0, 1, 2
# Each tensor's batch axis and head axis. Those not listed have neither.
_AXES: dict[str, tuple[int | None, int | None]] = {
    "q": (0, 1), "k": (0, 1), "v": (0, 1), "bias": (0, 1), "slopes": (0, 1), "sinks": (None, 0), "len_q": (0, None),
    "len_kv": (0, None),
}  # fmt: skip


def _can_split(call: Call, split: int, parts: int) -> bool:
    """A traced score_mod may read the index of the batch or the head, which a shard does not know."""
    if call.program or (split == _BATCH and (call.cu_q is not None or call.pages is not None)):
        return False
    return call.q.shape[split] % parts == 0 and all(
        x.shape[split] == 1 or x.shape[split] % parts == 0 for x in call[1:3]
    )


def _placement(name: str, x: Any, split: int | None, is_gradient: bool = False) -> Any:
    """What every shard reads whole has a gradient that is the sum of theirs."""
    from torch.distributed.tensor import Partial, Replicate, Shard

    if split is None:
        return Replicate()
    axis = _AXES.get(name, (None, None))[split]
    if axis is not None and x.shape[axis] != 1:
        return Shard(axis)
    return Partial() if is_gradient else Replicate()


def is_distributed(x: Tensor) -> bool:
    return type(x) is not Tensor and hasattr(x, "device_mesh")


def attend(
    call: Call, wants_lse: bool, locally: Callable[[Call, bool], tuple[Tensor, Tensor | None]]
) -> tuple[Tensor, Tensor | None]:
    """Runs each shard as a call of its own. The query's placements lead, and a plain tensor counts as replicated.

    Shards of the sequence are traded for shards of the heads or the batch, and back.
    """
    from torch.distributed.tensor import DTensor, Partial, Replicate

    mesh, parts = call.q.device_mesh, [1, 1]
    by_token = [placement.is_shard(_TOKENS) for placement in call.q.placements]
    splits: list[int | None] = []
    for i, placement in enumerate(call.q.placements):
        wanted = [x for x in (_HEADS, _BATCH) if mesh.size(i) > 1 and (placement.is_shard(x) or by_token[i])]
        split = next((x for x in wanted if _can_split(call, x, parts[x] * mesh.size(i))), None)
        if split is not None:
            parts[split] *= mesh.size(i)
        splits.append(split)

    def order(x: Any) -> Tensor | None:
        ranks = math.prod([mesh.size(i) for i, placement in enumerate(x.placements) if placement.is_shard(_TOKENS)])
        return token_order(x.shape[_TOKENS], ranks, x.device) if ranks > 1 else None

    def local(name: str, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if not isinstance(x, DTensor):
            x = DTensor.from_local(x, mesh, [Replicate()] * mesh.ndim, run_check=False)
        elif x.device_mesh != mesh:
            raise ValueError(f"{name} is on {x.device_mesh}, and the query on {mesh}")
        places, x = order(x), x.redistribute(mesh, [_placement(name, x, split) for split in splits])
        x = x.to_local(grad_placements=[_placement(name, x, split, True) for split in splits])
        return x if places is None else x.index_select(_TOKENS, places.argsort())

    fields: list[Any] = [local(name, x) for name, x in zip(Call._fields, call[:-1])]
    fields.append([local("captured", x) for x in call.captured])
    shard = Call(*fields)
    if call.dropout:
        # Replicas must drop alike, and shards must not: all agree on a draw, and each shard has its own seed from it.
        drawn = torch.randint(2**40, (2,), device=shard.q.device)
        philox = DTensor.from_local(drawn, mesh, [Partial()] * mesh.ndim, run_check=False).full_tensor()
        index = 0
        for i, split in enumerate(splits):
            index = index if split is None else index * mesh.size(i) + mesh.get_local_rank(i)
        shard = shard._replace(philox=philox + index * 1_000_003)
    out, lse = locally(shard, wants_lse)
    placements, places = [_placement("q", call.q, split) for split in splits], order(call.q)

    def spread(x: Tensor) -> Any:
        x = x if places is None else x.index_select(_TOKENS, places)
        x = DTensor.from_local(x, mesh, placements, run_check=False)
        wanted = [given if back else used for given, used, back in zip(call.q.placements, placements, by_token)]
        return x.redistribute(mesh, wanted) if any(by_token) else x

    return spread(out), None if lse is None else spread(lse)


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

    splits = [None, *(split for split in (_BATCH, _HEADS) if not call.dropout and call.q.shape[split] > 1)]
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
