"""Any call in plain PyTorch, for what neither cuDNN nor PyTorch's own kernels can do. It stores all of the scores."""

from __future__ import annotations

from typing import Callable

import torch
from torch import Tensor

from .._core import program
from .._core.call import Call, is_deep, lengths, sizes, wide, without_pages


def band(call: Call, rows: Tensor, columns: Tensor, shift: Tensor | int) -> Tensor:
    """True where the window keeps a score. `shift` is the number of keys less that of queries."""
    distance = columns - rows - (shift if call.bottom_right else 0)
    keep = torch.ones_like(distance, dtype=torch.bool)
    if call.left >= 0:
        keep = keep & (distance >= -call.left)
    return keep & (distance <= call.right) if call.right >= 0 else keep


class _Side:
    """The queries or the keys of a call, as a padded batch with zeros beyond each length."""

    def __init__(self, x: Tensor, batch: int, most: int, given: Tensor | None, starts: Tensor | None) -> None:
        self.tokens, self.places = x.shape[2], torch.arange(most, device=x.device)
        starts = None if starts is None else starts.clamp(0, self.tokens)
        is_full = given is None and starts is None
        self.lengths = self.places.new_full((batch,), most) if is_full else lengths(given, starts, most)
        self.valid = self.places < self.lengths[:, None]
        # Padding points at a spare token after the last one.
        self.index = None if starts is None else torch.where(self.valid, starts[:-1, None] + self.places, self.tokens)

    def spread(self, x: Tensor) -> Tensor:
        if self.index is not None:
            x = torch.nn.functional.pad(x[0], (0, 0, 0, 1))[:, self.index].transpose(0, 1)
        return torch.where(self.valid[:, None, :, None], x, 0).to(wide(x))

    def gather(self, x: Tensor, fill: float = 0.0) -> Tensor:
        if self.index is None:
            return x
        packed = x.new_full((x.shape[1], self.tokens + 1, x.shape[3]), fill)
        packed[:, self.index] = x.transpose(0, 1)
        return packed[None, :, :-1]


class Attention:
    def __init__(self, call: Call) -> None:
        self.call = call = without_pages(call)
        (batch, queries, keys), k, v = sizes(call), call.k, call.v
        self.rows = _Side(call.q, batch, queries, call.len_q, call.cu_q)
        self.columns = _Side(k, batch, keys, call.len_kv, call.cu_kv)
        self.q, self.k, self.v = self.rows.spread(call.q), self.columns.spread(k), self.columns.spread(v)
        self.shift = (self.columns.lengths - self.rows.lengths).view(-1, 1, 1, 1)
        self.keep = self.rows.valid[:, None, :, None] & self.columns.valid[:, None, None, :]
        self.keep = self.keep & band(call, self.rows.places[:, None], self.columns.places, self.shift)
        self.kept: Tensor | None = None  # By dropout

    def drop_like(self, kernel: Callable[[Call], Tensor]) -> None:
        """Takes the dropout mask of a fused forward pass. With equal scores, and columns of the identity for V, its
        output is 0 just where a weight was dropped."""
        call, (batch, heads, keys, width) = self.call, self.v.shape
        q, bias, slopes = (x if x is None else torch.zeros_like(x) for x in (call.q, call.bias, call.slopes))
        parts = []
        for first in range(0, max(keys, 1), max(width, 1)):
            ones = self.columns.places[:, None] == torch.arange(first, first + width, device=self.v.device)
            v = self.columns.gather(ones.to(call.v.dtype).expand(batch, heads, -1, -1)).contiguous()
            parts.append(self.rows.spread(kernel(call._replace(q=q, v=v, bias=bias, slopes=slopes))) != 0)
        self.kept = torch.cat(parts, 3)[..., :keys]

    def forward(self) -> tuple[Tensor, Tensor]:
        scores = self._modified(self._products()).masked_fill(~self.keep, -torch.inf)
        lse = scores.logsumexp(-1, keepdim=True)
        out = self._dropped(self._weights(scores, lse)) @ self._each_head(self.v)
        return self.rows.gather(out), self.rows.gather(lse, -torch.inf).squeeze(-1)

    def backward(self, grad: Tensor, out: Tensor, lse: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Gives the gradients of q, k, v and the modified scores. `out` and `lse` may be merged over more keys."""
        grad, out, lse = self.rows.spread(grad), self.rows.spread(out), self.rows.spread(lse.unsqueeze(-1))
        products = self._products()
        weights = self._weights(self._modified(products).masked_fill(~self.keep, -torch.inf), lse)
        d_weights = self._dropped(grad @ self._each_head(self.v).mT)
        d_scores = weights * (d_weights - (grad * out).sum(-1, keepdim=True))
        d_products = torch.where(weights == 0, 0, d_scores * self._slope(products)) * self.call.scale
        dk, dv = self._shared(d_products.mT @ self.q, self.k), self._shared(self._dropped(weights).mT @ grad, self.v)
        dq = d_products @ self._each_head(self.k)
        return self.rows.gather(dq), self.columns.gather(dk), self.columns.gather(dv), d_scores

    def _each_head(self, x: Tensor) -> Tensor:
        return x.repeat_interleave(self.q.shape[1] // max(x.shape[1], 1), 1)

    def _shared(self, gradient: Tensor, x: Tensor) -> Tensor:
        return gradient.unflatten(1, (x.shape[1], self.q.shape[1] // max(x.shape[1], 1))).sum(2)

    def _products(self) -> Tensor:
        return self.q @ self._each_head(self.k).mT * self.call.scale

    def _capped(self, scores: Tensor) -> Tensor:
        call = self.call
        if call.softcap:
            scores = call.softcap * torch.tanh(scores / call.softcap)
        if call.slopes is None:
            return scores
        distance = self.rows.places[:, None] + self.shift - self.columns.places
        return scores - call.slopes[:, :, None, None] * distance.abs()

    def _modified(self, products: Tensor) -> Tensor:
        call, scores = self.call, self._capped(products)
        if call.program:
            scores = program.evaluate(call.program, scores, call.captured)
        return scores if call.bias is None else scores + call.bias

    def _slope(self, products: Tensor) -> Tensor | float:
        """The derivative of each modified score by its product."""
        call = self.call
        slope = 1 - torch.tanh(products / call.softcap) ** 2 if call.softcap else 1.0
        return (
            slope * program.derivative(call.program, self._capped(products), call.captured) if call.program else slope
        )

    def _weights(self, scores: Tensor, lse: Tensor) -> Tensor:
        """A huge log-sum-exp is rounded so coarsely that the weights would not add up to 1."""
        weights = torch.exp(scores - lse.masked_fill(lse == -torch.inf, 0))
        if self.call.bias is None and not self.call.program:  # It may be a block of a ring, with only some of the keys.
            return weights
        sums = weights.sum(-1, keepdim=True)
        return weights / torch.where(is_deep(lse) & (sums > 0), sums, 1)

    def _dropped(self, x: Tensor) -> Tensor:
        """Each element's fate is a hash of its place and the Philox pair, so the backward pass meets the same mask."""
        call = self.call
        if call.philox is None:
            return x
        if self.kept is None:
            bits = torch.arange(x.numel(), device=x.device).view(x.shape)
            for key in (*call.philox, 0):
                bits = ((bits ^ (bits >> 29)) + key) * 0x2545F4914F6CDD1D
            self.kept = (bits >> 40 & 0xFFFFFF) >= call.dropout * 2**24
        return x * self.kept / (1 - call.dropout if call.dropout < 1 else 1)
