"""score_mods and mask_mods, and their answers from unfused attention."""

import torch
import torch.nn.functional as F
from torch.nn.attention.flex_attention import and_masks, create_block_mask, or_masks

from . import torch_cases

B, H, INF = 2, 4, float("inf")


def causal(b, h, q, kv):
    return q >= kv


def cases(device, queries, keys, dtype=torch.float32):
    """Gives each one's score_mod, mask_mod, and the captured tensors that learn."""
    generator, n = torch.Generator().manual_seed(0), max(queries, keys)

    def rand(*shape):
        return torch.rand(shape, generator=generator).to(device, dtype)

    heat, rows, columns, table, dense = rand(H) + 0.5, rand(n), rand(B, n), rand(2 * n), rand(H, keys, queries)
    learned, slopes, scalar = rand(H, 2 * n).requires_grad_(), rand(H).requires_grad_(), rand() + 0.5
    prefix, places = torch.tensor([3, n // 2], device=device), torch.arange(n, device=device)
    documents, ids, real = places // 29, torch.stack([places // 7, places // 50]) + 2**40, columns > 0.3
    plain = {
        "nothing": (None, None),
        "relative": (lambda s, b, h, q, kv: s + (q - kv) / 16, None),
        "alibi": (lambda s, b, h, q, kv: s + torch.exp2(-(h + 1) * 8.0 / H) * (kv - q), causal),
        "softcap": (lambda s, b, h, q, kv: 2 * torch.tanh(s / 2), causal),
        "causal": (lambda s, b, h, q, kv: torch.where(q >= kv, s, -INF), None),
        "window": (None, and_masks(causal, lambda b, h, q, kv: q - kv < 20)),
        "prefix": (None, or_masks(lambda b, h, q, kv: kv < prefix[b], causal)),
        "documents": (None, lambda b, h, q, kv: (documents[q] == documents[kv]) & (q >= kv)),
        "temperature": (lambda s, b, h, q, kv: s * heat[h], None),
        "large ids": (None, lambda b, h, q, kv: ids[b, q] == ids[b][kv]),
        "padding": (None, lambda b, h, q, kv: real[b, kv]),
        "empty rows": (None, lambda b, h, q, kv: (q > kv) & (q % 5 != 2)),
        "anticausal or first": (None, lambda b, h, q, kv: (q <= kv) | (kv == 0)),
        "rows and columns": (lambda s, b, h, q, kv: s * rows[q] * scalar - columns[b, kv], None),
        "many vectors": (lambda s, b, h, q, kv: s * heat[h] * scalar * rows[q] * columns[b, q] * table[q], None),
        "gather": (lambda s, b, h, q, kv: s + table[q - kv] + dense[h, kv, q], None),
        "nonlinear": (lambda s, b, h, q, kv: torch.tanh(s) * 3 + torch.relu(s) - s**2 / 8, None),
        "hidden nan": (lambda s, b, h, q, kv: s / torch.sqrt(q - kv), lambda b, h, q, kv: q > kv),
    }
    return {name: (*mods, {}) for name, mods in plain.items()} | {
        "learned": (lambda s, b, h, q, kv: s + learned[h, q - kv], causal, {"learned": learned}),
        "learned slopes": (lambda s, b, h, q, kv: s - slopes[h] * (q - kv).abs() / n, None, {"slopes": slopes}),
    }


NAMES = list(cases("cpu", 2, 2))
TWO, BYTES = torch.tensor(2.0), torch.arange(45, dtype=torch.uint8)
EXPRESSIONS = [
    lambda s, b, h, q, kv: torch.minimum(s, s * s) + torch.maximum(TWO - s, s) + torch.max(s, s),
    lambda s, b, h, q, kv: s.clamp(-0.5, 0.5) + torch.clamp(s, min=0) + s.clamp_max(h),
    lambda s, b, h, q, kv: 2**s + (s.abs() + 1) ** 0.7 + (s - 9) ** -3 + TWO / (3 + s.sin()),
    lambda s, b, h, q, kv: F.softplus(s) + F.silu(s) + F.relu(s),
    lambda s, b, h, q, kv: s.where(q > kv, -s).masked_fill(kv == 3, -INF) + TWO.where(q > 2 * kv, s),
    lambda s, b, h, q, kv: torch.where(s > -1, s, torch.full_like(s, -INF)) + torch.ones_like(s) * kv / 9,
    lambda s, b, h, q, kv: torch.where(q < kv, -INF, s).sigmoid(),
    lambda s, b, h, q, kv: 3 * torch.tanh(s / 3) + s,
    lambda s, b, h, q, kv: 3 * torch.tanh(s / 2),
    lambda s, b, h, q, kv: (3 * torch.tanh(s / 3)).exp(),
    lambda s, b, h, q, kv: (q - kv).to(s.dtype) / 9 + s.floor(),
    lambda s, b, h, q, kv: s + (q - kv) // 7 + (q - kv) % 3 + (kv - q).fmod(4) + (-q) // (kv + 9),
    lambda s, b, h, q, kv: s + torch.div(q - kv, 7, rounding_mode="trunc") + ((q ^ kv) >> 3) + (~q & 3) + (1 << h),
    lambda s, b, h, q, kv: s + ((q + 2**30) - (kv + 2**30)) / 8 + (q + 2**30 > kv + 2**30) + (q * 2**25 + kv) % 3,
    lambda s, b, h, q, kv: s + (q + 2**30 == 2**30 + 1) * kv / 9 + ((q > kv) + (q > 3)) + ((q > kv) ^ (h > 1)).float(),
    lambda s, b, h, q, kv: s + ((q - kv) / 4).int() + (q - kv).bool() + torch.logical_and(q - kv, kv),
    lambda s, b, h, q, kv: s + (BYTES[q] % 4 - BYTES[kv] % 4) / 64,
]


def inputs(device, dtype, queries, keys, width=64):
    generator = torch.Generator().manual_seed(1)
    shapes = (B, H, queries, width), (B, 2, keys, width), (B, 2, keys, width)
    return [torch_cases.tensor(shape, "bshd", dtype, device, generator).requires_grad_() for shape in shapes]


def block_mask(mask_mod, q, k):
    return mask_mod and create_block_mask(mask_mod, B, H, q.shape[2], k.shape[2], q.device)


def unfused(score_mod, mask_mod, dtype):
    """Calls the functions on whole tensors, as `torch_cases.results` calls attention. Autograd does the rest."""

    def attention(q, k, v, **_):
        k, v = (x.to(dtype).repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        scores = q.to(dtype) @ k.mT * q.shape[3] ** -0.5
        index = [torch.arange(n, device=q.device) for n in scores.shape]

        def everywhere(function, *leading):
            for axis in (3, 2, 1, 0):
                function = torch.vmap(function, (*(0 for _ in leading), *(0 if i == axis else None for i in range(4))))
            with torch._dynamo._trace_wrapped_higher_order_op.TransformGetItemToIndex():
                return function(*leading, *index)

        keep = everywhere(mask_mod) if mask_mod else torch.ones_like(scores, dtype=torch.bool)
        scores = torch.where(keep, scores, 0)  # This stops the NaN gradients of hidden scores.
        scores = torch.where(keep, everywhere(score_mod, scores) if score_mod else scores, -INF).to(dtype)
        empty = (scores == -INF).all(-1, keepdim=True)
        scores = scores.masked_fill(empty, 0)
        return scores.softmax(-1).masked_fill(empty, 0) @ v, scores.logsumexp(-1).masked_fill(empty[..., 0], -INF)

    return attention


def fused(function, score_mod, mask):
    def attention(q, k, v, return_lse=False, **_):
        return function(q, k, v, score_mod, mask, enable_gqa=True, return_lse=return_lse)

    return attention
