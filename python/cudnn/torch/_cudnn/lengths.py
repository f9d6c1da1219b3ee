"""Which sizes get a plan of their own."""

from __future__ import annotations

import threading

import torch
from torch import Tensor

from . import plans

FIRST_EXACT = 2  # Most programs have one or two lengths, and an exact plan needs no copy and no set-up kernel.
PROMOTION = 512  # The calls with one length after which it is worth a plan too.
_REMEMBERED = 64

_exact: dict[object, set[tuple[int, ...]]] = {}
_uses: dict[object, int] = {}
_lock = threading.Lock()


def bucket(length: int) -> int:
    """128, 256, 384, 512, 768, 1024, 1536 and so on."""
    power = 1 << max(length - 1, 127).bit_length()
    return power * 3 // 4 if power >= 512 and length <= power * 3 // 4 else power


def power_of_two(count: int, least: int = 1) -> int:
    return 1 << (max(count, least) - 1).bit_length()


def extended(x: Tensor, count: int) -> Tensor:
    """Contiguous, with zeros up to `count` entries along its first axis."""
    if len(x) == count:
        return x.contiguous()
    return torch.nn.functional.pad(x, (0, 0) * (x.ndim - 1) + (0, count - len(x))).contiguous()


def is_exact(family: object, sizes: tuple[int, ...], buckets: tuple[int, ...], adaptive: bool) -> bool:
    """Without `adaptive` the answer depends on the sizes alone, so that it is the same in every pass and run."""
    if sizes == buckets:
        return True
    if not adaptive:
        return False
    with _lock:
        if len(_exact) > 4 * plans.CAPACITY:
            _exact.clear()
        known, key = _exact.setdefault(family, set()), (family, sizes)
        if sizes in known:
            return True
        uses = _uses.pop(key, 0) + 1
        if len(known) < FIRST_EXACT or (uses >= PROMOTION and len(known) < _REMEMBERED):
            known.add(sizes)
            return True
        _uses[key] = uses
        if len(_uses) > _REMEMBERED:
            del _uses[next(iter(_uses))]
        return False
