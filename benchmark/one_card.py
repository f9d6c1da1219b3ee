"""Ranks that share one GPU. NCCL refuses that, so their collectives go over gloo, by way of the host's memory."""

from __future__ import annotations

import datetime
import functools
import os
from pathlib import Path
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch import Tensor

_COLLECTIVES = "all_to_all_single", "all_gather_into_tensor", "all_reduce", "reduce_scatter_tensor"
_library = torch.library.Library("_c10d_functional", "IMPL")
_in_flight: dict[int, Tensor] = {}  # As with NCCL, what is sent stays in memory until the result is waited for.


def _through_host(name: str, x: Tensor, *arguments: Any) -> Tensor:
    functional = torch.ops._c10d_functional
    return functional.wait_tensor(getattr(functional, name)(x.cpu(), *arguments)).to(x.device)


def _copied(name: str, x: Tensor, *arguments: Any) -> Tensor:
    return x.repeat(arguments[0]) if name == "all_gather_into_tensor" else x.clone()


def _carry_by(carrier: Callable[..., Tensor]) -> None:
    def send(name: str, x: Tensor, *arguments: Any) -> Tensor:
        result = carrier(name, x, *arguments)
        _in_flight[result.data_ptr()] = x
        return result

    def wait(result: Tensor) -> Tensor:
        _in_flight.pop(result.data_ptr(), None)
        return result

    for name in _COLLECTIVES:
        _library.impl(name, functools.partial(send, name), "CUDA")
    _library.impl("wait_tensor", wait, "CUDA")


def join(rank: int, ranks: int, store: Path) -> None:
    """Makes the default process group. The ranks meet in a new file."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    patience = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=ranks, timeout=patience)
    _carry_by(_through_host)


def act_alone(rank: int, ranks: int) -> None:
    """Makes a group whose other ranks do not exist. Each collective gives copies of this rank's own data."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=ranks)
    _carry_by(_copied)
