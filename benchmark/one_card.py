"""Ranks that share one GPU. NCCL refuses that, so their collectives go over gloo, by way of the host's memory."""

from __future__ import annotations

import contextlib
import datetime
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

_COLLECTIVES = "all_to_all_single", "all_gather_into_tensor", "all_reduce", "reduce_scatter_tensor"
_library = torch.library.Library("_c10d_functional", "IMPL")
_in_flight: dict[int, torch.Tensor] = {}  # As with NCCL, what is sent stays in memory until the result is waited for.
_is_alone = False


def _collective(name: str, x: torch.Tensor, *arguments: Any) -> torch.Tensor:
    functional = torch.ops._c10d_functional
    if _is_alone:
        result = x.repeat(arguments[0]) if name == "all_gather_into_tensor" else x.clone()
    else:
        result = functional.wait_tensor(getattr(functional, name)(x.cpu(), *arguments)).to(x.device)
    _in_flight[result.data_ptr()] = x
    return result


def _wait(result: torch.Tensor) -> torch.Tensor:
    _in_flight.pop(result.data_ptr(), None)
    return result


def join(rank: int, ranks: int, store: Path) -> None:
    """Makes the default process group. The ranks meet in a new file."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    patience = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=ranks, timeout=patience)
    for name in _COLLECTIVES:
        _library.impl(name, functools.partial(_collective, name), "CUDA")
    _library.impl("wait_tensor", _wait, "CUDA")


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """This rank gets copies of its own data and waits for no other, so that its kernels can be timed."""
    global _is_alone
    _is_alone = True
    try:
        yield
    finally:
        _is_alone = False
