"""The stream of the `rng` operation: Philox4x32-10, as Salmon, Moraes, Dror and Shaw define it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .formats import Array

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_WORD, _BITS = np.uint64(2**32 - 1), np.uint64(32)


def philox(counter: Sequence[Array], key: Sequence[int]) -> list[Array]:
    """Four words for a counter of four and a key of two. Words have 32 bits, and are held in 64."""
    words = [np.asarray(x, np.uint64) for x in counter]
    for i in range(10):
        first, second = (np.uint64((x + i * step) % 2**32) for x, step in zip(key, _KEY_STEPS))
        left, right = words[0] * np.uint64(_MULTIPLIERS[0]), words[2] * np.uint64(_MULTIPLIERS[1])
        words = [(right >> _BITS) ^ words[1] ^ first, right & _WORD, (left >> _BITS) ^ words[3] ^ second, left & _WORD]
    return words


def _halves(number: int) -> tuple[int, int]:
    return number % 2**32, (number >> 32) % 2**32


def bernoulli(dims: Sequence[int], probability: float, seed: int, offset: int) -> Array:
    """Each element has a counter of its own: its place in row-major order, and then the offset."""
    place = np.arange(math.prod(dims), dtype=np.uint64)
    word = philox([place & _WORD, place >> _BITS, *_halves(offset)], _halves(seed))[0]
    return (word / 2.0**32 < probability).reshape(dims)
