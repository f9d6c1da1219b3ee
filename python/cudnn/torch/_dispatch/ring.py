"""PyTorch's ring attention over our kernels, as the operators cudnn_frontend::ring_attention and its backward pass.

PyTorch moves the blocks of keys and their gradients, and balances the load. It keeps many copies of what it is given,
some in float32, so it is given a few heads at a time.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.call import FP8, SCHEMA, Call, like, new_output, wide
from . import autograd, context_parallel, ops

LEAST_ROWS = 2**14  # The queries of a piece, over all its heads. With fewer, a kernel would leave the GPU partly idle.
_Piece = tuple[slice, slice]  # Of the batch and of the heads


class Ring(NamedTuple):
    group: str  # The name of a process group
    balanced: bool
    gathers: bool


def on(mesh: Any, dim: int, length: int) -> Ring:
    """As context_parallel is set now, for a whole sequence of this length."""
    balanced = context_parallel.is_balanced(length, mesh.size(dim))
    return Ring(mesh.get_group(dim).group_name, balanced, context_parallel.gathers())


def carries(call: Call, ranks: int) -> bool:
    """The ring knows no positions but those of a causal mask, and needs shards of one length."""
    queries, keys = call.q.shape[2], call.k.shape[2]
    extras = call.bias, call.slopes, call.len_q, call.len_kv, call.cu_q, call.pages
    if call.program or call.q.dtype in FP8 or any(x is not None for x in extras) or call.k.shape[1] != call.v.shape[1]:
        return False
    if 0 in (*call.q.shape, *call.v.shape) or queries % ranks or keys % ranks:
        return False
    has_window = 0 <= call.left < max(queries, keys) - 1
    return not has_window and (call.right < 0 or (call.right == 0 and queries == keys))


def _counts(call: Call, ring: Ring, ranks: int) -> list[int]:
    """Into how many pieces the batch, the key heads, and the query heads of one key head are cut.

    The copies should fit in a fifth of what one GPU would need for the shard, plus a block of keys.
    """
    (batch, heads, queries, _), kv_heads = call.q.shape, call.k.shape[1]
    q, kv, held = call.q.numel(), call.k.numel() + call.v.numel(), ranks if ring.gathers else 2
    if call.training or call.dropout:  # A checkpoint runs with and without gradients, and both must drop alike.
        of_queries, of_keys, room = 9.0 * q, (11.0 + held) * kv, 3.2 * q + 1.4 * kv
    else:
        of_queries, of_keys, room = 3.25 * q, (2.0 + held) * kv, 0.4 * q + 1.2 * kv
    counts: list[int] = []

    def cut(size: int, wanted: float) -> None:
        done, most = math.prod(counts), max(batch * heads * queries // LEAST_ROWS, 1)
        divisors = [n for n in range(1, size + 1) if size % n == 0 and n * done <= most]
        counts.append(next((n for n in divisors if n * done >= wanted), divisors[-1]))

    for size in (batch, kv_heads):
        cut(size, (of_queries + of_keys) / room)
    left = room - of_keys / math.prod(counts)  # Cutting only the queries does not shrink the copies of the keys.
    cut(heads // kv_heads if counts[1] == kv_heads else 1, of_queries / (left if left > 0 else room))
    return counts


def _pieces(call: Call, ring: Ring, ranks: int) -> Iterator[tuple[_Piece, list[_Piece]]]:
    """Equal pieces of the keys, each with the pieces of the queries that read it."""
    (batch, heads), kv_heads, counts = call.q.shape[:2], call.k.shape[1], _counts(call, ring, ranks)

    def part(size: int, count: int, index: int) -> slice:
        return slice(index * size // count, (index + 1) * size // count)

    for i, j in itertools.product(range(counts[0]), range(counts[1])):
        entries, readers = part(batch, counts[0], i), range(j * counts[2], (j + 1) * counts[2])
        yield (
            (entries, part(kv_heads, counts[1], j)),
            [(entries, part(heads, counts[1] * counts[2], n)) for n in readers],
        )


@contextlib.contextmanager
def _pytorch(call: Call, ring: Ring) -> Iterator[tuple[Any, Any]]:
    """Its module, set as it was in the forward pass, and the group. Without a causal mask no order matters."""
    module = importlib.import_module(context_parallel.MODULE)
    options, methods = module._cp_options, module._RotateMethod
    before = options.enable_load_balance, options.rotate_method
    options.enable_load_balance = ring.balanced and call.right == 0
    options.rotate_method = methods.ALL_GATHER if ring.gathers else methods.ALL_TO_ALL
    try:
        with torch.autocast(call.q.device.type, enabled=False):
            yield module, torch.distributed.distributed_c10d._resolve_process_group(ring.group)
    finally:
        options.enable_load_balance, options.rotate_method = before


class _Blocks:
    """The kernels that the ring calls. Both passes meet the blocks in one order, so a count gives each its dropout."""

    def __init__(self, call: Call) -> None:
        self._call, self._count = call._replace(left=-1, bottom_right=False, sinks=None), itertools.count()
        self.merged: list[Tensor] = []  # The output and the log-sum-exp over the blocks so far

    def _next(self, q: Tensor, k: Tensor, v: Tensor, is_causal: bool) -> Call:
        philox = None if self._call.philox is None else self._call.philox + next(self._count)
        return self._call._replace(q=q, k=k, v=v, right=0 if is_causal else -1, philox=philox)

    def forward(self, q: Tensor, k: Tensor, v: Tensor, is_causal: bool) -> tuple[Tensor, Tensor]:
        """Merges in place, where PyTorch would make six copies of the output. So PyTorch gets one of no channels."""
        out, lse = ops.forward(self._next(q, k, v, is_causal), True)
        if not self.merged:
            self.merged += out.to(lse.dtype), lse
        else:
            so_far, logs = (
                x[:, :, -q.shape[2] :] for x in self.merged
            )  # A balanced ring may leave out the first half.
            total = torch.logaddexp(logs, lse)
            so_far.mul_((logs - total).exp_().unsqueeze(3)).addcmul_(out, (lse - total).exp_().unsqueeze(3))
            logs.copy_(total)
        nothing = lse.new_empty(*lse.shape, 0)
        return nothing, nothing

    def backward(
        self, query: Tensor, key: Tensor, value: Tensor, out: Tensor, logsumexp: Tensor, is_causal: bool, grad: Tensor
    ) -> tuple[Tensor, ...]:
        return ops.backward(self._next(query, key, value, is_causal), grad, out, logsumexp, False)[:3]


def forward(ring: Ring, call: Call) -> tuple[Tensor, Tensor]:
    """The output and the log-sum-exp of this rank's queries."""
    out, lse = _results(call)
    with _pytorch(call, ring) as (module, group):
        blocks = _Blocks(call)
        run = functools.partial(module._templated_ring_attention, group, 2, blocks.forward)
        for keys, readers in _pieces(call, ring, group.size()):
            for rows in readers:
                run(call.q[rows], call.k[keys], call.v[keys], is_causal=call.right == 0)
                out[rows], lse[rows] = blocks.merged
                blocks.merged.clear()
    return out, lse if call.sinks is None else ops.add_sinks(call.sinks, out, lse)


def backward(ring: Ring, call: Call, grad: Tensor, out: Tensor, lse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    dq, dk, dv = _gradients(call)
    with _pytorch(call, ring) as (module, group):
        run = functools.partial(module._templated_ring_attention_backward, group, 2, _Blocks(call).backward)
        for keys, readers in _pieces(call, ring, group.size()):
            sums: list[Any] = [0, 0]
            for rows in readers:
                dq[rows], *parts = run(
                    grad[rows], "grad", call.q[rows], call.k[keys], call.v[keys], out[rows], lse[rows], call.right == 0
                )
                sums = parts if len(readers) == 1 else [total + x.to(wide(x)) for total, x in zip(sums, parts)]
                del parts
            dk[keys], dv[keys] = sums
    return dq, dk, dv


def _results(call: Call) -> tuple[Tensor, Tensor]:
    return new_output(call), call.q.new_empty(call.q.shape[:3], dtype=wide(call.q))


def _gradients(call: Call) -> tuple[Tensor, Tensor, Tensor]:
    dq, dk, dv = (like(x, x.shape[3], x.dtype) for x in call[:3])
    return dq, dk, dv


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.ring = inputs[:3]
    autograd.save(ctx, Call(*inputs[3:]), *output)


def _differentiate(ctx: Any, grad: Tensor | None, grad_lse: Tensor | None) -> tuple[Any, ...]:
    def run(call: Call, grad: Tensor, out: Tensor, lse: Tensor, _: bool) -> ops.Gradients:
        dq, dk, dv = attention_backward(*ctx.ring, grad, out, lse, *call)
        return dq, dk, dv, lse.new_empty(0)

    return None, None, None, *autograd.by_field(ctx, grad, grad_lse, run), []


_RING = "str group, bool balanced, bool gathers"
ops.library.define(f"ring_attention({_RING}, {SCHEMA}) -> (Tensor, Tensor)")
ops.library.define(
    f"ring_attention_backward({_RING}, Tensor grad, Tensor out, Tensor lse, {SCHEMA}) -> (Tensor, Tensor, Tensor)"
)
attention = torch.ops.cudnn_frontend.ring_attention.default
attention_backward = torch.ops.cudnn_frontend.ring_attention_backward.default
ops.library.impl(attention, lambda *x: forward(Ring(*x[:3]), Call(*x[3:])), "CompositeExplicitAutograd")
ops.library.impl(
    attention_backward, lambda *x: backward(Ring(*x[:3]), Call(*x[6:]), *x[3:6]), "CompositeExplicitAutograd"
)
torch.library.register_fake(attention, lambda *x: _results(Call(*x[3:])), lib=ops.library)
torch.library.register_fake(attention_backward, lambda *x: _gradients(Call(*x[6:])), lib=ops.library)
torch.library.register_autograd(attention, _differentiate, setup_context=_save, lib=ops.library)
torch.library.register_autograd(attention_backward, autograd.no_second_derivative, lib=ops.library)
