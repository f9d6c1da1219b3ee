"""The order in which PyTorch's context_parallel deals a sequence out to the ranks."""

from __future__ import annotations

import sys

import torch
from torch import Tensor


def token_order(length: int, ranks: int, device: torch.device) -> Tensor | None:
    """The position of each token, with the ranks' shards end to end. None if that is the sequence's own order."""
    module = sys.modules.get("torch.distributed.tensor.experimental._context_parallel._attention")
    if module is None or not module.custom_ops.keys() <= module.DTensor._op_dispatcher._custom_op_handlers.keys():
        return None
    balancer = module._create_default_load_balancer(length, ranks, device)
    return None if balancer is None else balancer._generate_indices()[0].long()
