"""Which sequence lengths get a plan of their own, and the small tensors that tell a shared plan the true ones."""

from __future__ import annotations

import threading
from typing import Callable

import torch
from torch import Tensor

from . import _plans

FIRST_EXACT = 2  # Most programs have one or two lengths, and an exact plan needs no copy and no set-up kernel.
PROMOTION = 512  # The calls with one length after which it is worth a plan too.
_REMEMBERED = 64

_exact: dict[object, set[tuple[int, int]]] = {}
_uses: dict[object, int] = {}
_tensors: dict[object, Tensor] = {}
_lock = threading.Lock()


def bucket(length: int) -> int:
    """128, 256, 384, 512, 768, 1024, 1536 and so on."""
    power = 1 << max(length - 1, 127).bit_length()
    return power * 3 // 4 if power >= 512 and length <= power * 3 // 4 else power


def power_of_two(count: int, least: int = 1) -> int:
    return 1 << (max(count, least) - 1).bit_length()


def is_exact(family: object, queries: int, keys: int, adaptive: bool) -> bool:
    """Without `adaptive` the answer depends on the lengths alone, so that it is the same in every pass and run."""
    if queries == bucket(queries) and keys == bucket(keys):
        return True
    if not adaptive:
        return False
    with _lock:
        if len(_exact) > 4 * _plans.CAPACITY:
            _exact.clear()
        known, key = _exact.setdefault(family, set()), (family, queries, keys)
        if (queries, keys) in known:
            return True
        uses = _uses.pop(key, 0) + 1
        if len(known) < FIRST_EXACT or (uses >= PROMOTION and len(known) < _REMEMBERED):
            known.add((queries, keys))
            return True
        _uses[key] = uses
        if len(_uses) > _REMEMBERED:
            del _uses[next(iter(_uses))]
        return False


class Constants:
    """Makes them on the current stream. The layers of a model ask for the same ones, so the last few are kept."""

    def __init__(self, device: torch.device) -> None:
        # What a capture makes exists only when it is replayed, and what it reads must outlive it.
        self.kept = {} if _plans.is_capturing() else _tensors
        self.device, self.place = device, (device.index, _plans.current_stream(device.index))

    def _get(self, key: tuple[object, ...], make: Callable[[], Tensor]) -> Tensor:
        made = self.kept.get((self.place, key))
        if made is None:
            if len(self.kept) >= 24:
                self.kept.clear()
            made = self.kept[self.place, key] = make()
        return made

    def full(self, count: int, value: float, dtype: torch.dtype = torch.int32) -> Tensor:
        return self._get((count, value, dtype), lambda: torch.full((count,), value, dtype=dtype, device=self.device))

    def multiples(self, count: int, step: int) -> Tensor:
        return self._get((count, step), lambda: torch.arange(0, count * step, step, device=self.device))

    def row_table(self, count: int, step: int, length: int, width: int) -> Tensor:
        """[count,width]: the rows of sequences that start `step` apart. Past `length` it repeats the last row."""

        def make() -> Tensor:
            places = self._get(("places", width), lambda: torch.arange(width, dtype=torch.int32, device=self.device))
            firsts = self._get(
                ("firsts", count), lambda: torch.arange(count, dtype=torch.int32, device=self.device)[:, None]
            )
            return torch.add(places.clamp(max=length - 1), firsts, alpha=step)

        return self._get((count, step, length, width), make)
