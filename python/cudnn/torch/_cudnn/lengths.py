"""Which sizes get a plan of their own, and the small tensors that tell a shared plan the true ones."""

from __future__ import annotations

import threading
from typing import Any, Callable

import torch
from torch import Tensor

from . import plans

FIRST_EXACT = 2  # Most programs have one or two lengths, and an exact plan needs no copy and no set-up kernel.
PROMOTION = 512  # The calls with one length after which it is worth a plan too.
_REMEMBERED = 64
_TABLE_ENTRIES = 2**21

_exact: dict[object, set[tuple[int, ...]]] = {}
_uses: dict[object, int] = {}
_tensors: dict[object, Any] = {}
_lock = threading.Lock()


def bucket(length: int) -> int:
    """128, 256, 384, 512, 768, 1024, 1536 and so on."""
    power = 1 << max(length - 1, 127).bit_length()
    return power * 3 // 4 if power >= 512 and length <= power * 3 // 4 else power


def power_of_two(count: int, least: int = 1) -> int:
    return 1 << (max(count, least) - 1).bit_length()


def extended(x: Tensor, count: int, value: float = 0) -> Tensor:
    """Contiguous, with `count` entries along its first axis."""
    if len(x) == count:
        return x.contiguous()
    return torch.nn.functional.pad(x, (0, 0) * (x.ndim - 1) + (0, count - len(x)), value=value).contiguous()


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


class _Directly(threading.local):
    """A block in which the caller is the user's own Python, and no operator."""

    holds = False

    def __enter__(self) -> None:
        self.holds = True

    def __exit__(self, *_: object) -> None:
        self.holds = False


called_directly = _Directly()


class Constants:
    """Makes them on the current stream. The layers of a model ask for the same ones, so the last few are kept."""

    def __init__(self, device: torch.device, is_direct: bool = False) -> None:
        self.device, self.place = device, (device.index, plans.current_stream(device.index))
        # What a capture makes exists only when it is replayed, and what it reads must outlive it. Before a capture,
        # torch.compile runs operators in the graph's memory pool, which they must leave empty. Both need a side stream.
        may_keep = not self.place[1] or ((is_direct or called_directly.holds) and not plans.is_capturing())
        self.kept = _tensors if may_keep else {}

    def _get(self, key: tuple[object, ...], make: Callable[[], Tensor]) -> Tensor:
        made = self.kept.get((self.place, key))
        return self._keep((self.place, key), make()) if made is None else made

    def _keep(self, key: object, made: Any) -> Any:
        if len(self.kept) >= 24:
            self.kept.clear()
        self.kept[key] = made
        return made

    def full(self, count: int, value: float, dtype: torch.dtype = torch.int32) -> Tensor:
        return self._get((count, value, dtype), lambda: torch.full((count,), value, dtype=dtype, device=self.device))

    def lengths(self, count: int, used: int, length: int) -> Tensor:
        """Those of `count` sequences, of which all but the first `used` are empty."""
        if used == count:
            return self.full(count, length)
        return self._get(("lengths", count, used, length), lambda: extended(self.full(used, length), count))

    def offsets(self, count: int, used: int, step: int) -> Tensor:
        """Where each of those sequences starts, and where the last one ends."""

        def make() -> Tensor:
            offsets = torch.arange(0, (count + 1) * step, step, device=self.device)
            return offsets if used == count else offsets.clamp_(max=used * step)

        return self._get(("offsets", count, used, step), make)

    def _row_tables(self, count: int, step: int, length: int, width: int, lengths: Tensor) -> Tensor:
        places = self._get(("places", width), lambda: torch.arange(width, dtype=torch.int32, device=self.device))
        firsts = self._get(("firsts", count), lambda: torch.arange(count, dtype=torch.int32, device=self.device))
        return torch.minimum(places, lengths - 1) + firsts[:, None] * (lengths if step == length else step)

    def row_table(self, count: int, step: int, length: int, width: int) -> tuple[Tensor, Tensor]:
        """[count,width]: the rows of sequences that start `step` apart, with the last one repeated past `length`.
        Also gives the [count] lengths. Both are made for the next lengths too, so that most steps launch nothing."""
        key = self.place, count, width, -1 if step == length else step
        first, made = self.kept.get(key, (0, ()))
        if not 0 <= length - first < len(made):
            # Only a length that follows the known ones is a sign of decoding.
            ahead = min(max(_TABLE_ENTRIES // (count * width), 1), 64) if length == first + len(made) else 1
            lengths = torch.arange(length, length + ahead, dtype=torch.int32, device=self.device)
            aligned = lengths[:, None].repeat(1, -(-count // 4) * 4)[:, :count]
            first, made = (
                length,
                list(zip(self._row_tables(count, step, length, width, lengths.view(-1, 1, 1)), aligned)),
            )
            self._keep(key, (first, made))
        pair: tuple[Tensor, Tensor] = made[length - first]
        return pair
