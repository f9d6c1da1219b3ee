"""The plan cache, which every graph of the process uses: in memory and on disk."""

from __future__ import annotations

import os
from typing import NamedTuple

from . import _compiled_module as native

__all__ = ["Statistics", "clear", "directory", "set_capacity", "set_directory", "statistics"]


class Statistics(NamedTuple):
    """The first three count plans, since the process began or `clear` was called."""

    memory_hits: int
    disk_hits: int
    misses: int
    disk_errors: int
    memory_entries: int
    disk_entries: int
    disk_bytes: int


def set_capacity(entries: int) -> None:
    """Bounds the entries in memory; a graph takes about two. 0 keeps none."""
    native._set_cache_capacity(entries)


def set_directory(path: str | os.PathLike[str] | None, max_bytes: int = native._DEFAULT_CACHE_BYTES) -> None:
    """Keeps plans in this folder, in place of CUDNN_FRONTEND_CACHE_DIR or the default. None keeps none."""
    native._set_cache_directory(os.fsencode(os.path.expanduser(path or "")), max_bytes)


def directory() -> str | None:
    """The folder that keeps plans, if there is one."""
    return os.fsdecode(native._cache_directory()) or None


def clear(directory: bool = False) -> None:
    """Empties the memory, and the folder if asked, and resets the counts. Graphs keep the plans that they have."""
    native._clear_cache(directory)


def statistics() -> Statistics:
    """The hits and misses so far, and what the memory and the folder hold."""
    return Statistics(*native._cache_statistics())
