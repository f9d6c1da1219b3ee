"""How PyTorch's context_parallel deals a sequence out to the ranks."""

from __future__ import annotations

import inspect
import sys
from typing import Any

import torch
from torch import Tensor

_MODULE = "torch.distributed.tensor.experimental._context_parallel._attention"


def current_mesh() -> Any:
    """That of the enclosing `with context_parallel(mesh)`, which only its stand-in for PyTorch's function holds."""
    module, function = sys.modules.get(_MODULE), torch.nn.functional.scaled_dot_product_attention
    if module is None or not inspect.isfunction(function) or function not in module._replaced_functions:
        return None
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))["device_mesh"].cell_contents


def token_order(length: int, ranks: int, device: torch.device) -> Tensor | None:
    """The position of each token, with the ranks' shards end to end. None if that is the sequence's own order."""
    module = sys.modules.get(_MODULE)
    if module is None or not module.custom_ops.keys() <= module.DTensor._op_dispatcher._custom_op_handlers.keys():
        return None
    balancer = module._create_default_load_balancer(length, ranks, device)
    return None if balancer is None else balancer._generate_indices()[0].long()
