"""The state of PyTorch's context_parallel, and how it deals a sequence out to the ranks."""

from __future__ import annotations

import inspect
import sys
from typing import Any

import torch
from torch import Tensor

from .._core.modes import may_read

MODULE = "torch.distributed.tensor.experimental._context_parallel._attention"


def current_mesh() -> Any:
    """That of the enclosing `with context_parallel(mesh)`, which only its stand-in for PyTorch's function holds."""
    module, function = sys.modules.get(MODULE), torch.nn.functional.scaled_dot_product_attention
    if module is None or not inspect.isfunction(function) or function not in module._replaced_functions:
        return None
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))["device_mesh"].cell_contents


def is_active() -> bool:
    module, operator = sys.modules.get(MODULE), torch.ops.aten._scaled_dot_product_cudnn_attention.default
    return module is not None and operator in module.DTensor._op_dispatcher._custom_op_handlers


def is_balanced(length: int, ranks: int) -> bool:
    """Whether each rank holds a run of tokens from the front of the sequence, and one from its back."""
    return is_active() and sys.modules[MODULE]._cp_options.enable_load_balance and length % (2 * ranks) == 0


def gathers() -> bool:
    """Whether the ring gets all keys in one all-gather."""
    module = sys.modules[MODULE]
    return bool(module._cp_options.rotate_method == module._RotateMethod.ALL_GATHER)


def require_equal_shards(length: int, device: torch.device) -> None:
    """Without load balancing PyTorch may deal out unequal shards, and each rank takes the others' to be like its own.

    Asking them waits for the GPU, so only the first call in a block does.
    """
    mesh = None if torch.compiler.is_compiling() else current_mesh()
    if mesh is None or sys.modules[MODULE]._cp_options.enable_load_balance:
        return
    lengths = torch.zeros(mesh.size(), dtype=torch.int64, device=device)
    if not may_read(lengths) or (notes := vars(torch.nn.functional.scaled_dot_product_attention)).get("shards_agree"):
        return
    from torch.distributed._functional_collectives import all_reduce

    lengths[mesh.get_local_rank()] = length
    if len(set(found := all_reduce(lengths, "sum", mesh).tolist())) > 1:
        raise ValueError(
            f"under context_parallel, the ranks have {found} tokens; pad the sequence until they are equal"
        )
    notes["shards_agree"] = True


def token_order(length: int, ranks: int, device: torch.device) -> Tensor | None:
    """The position of each token, with the ranks' shards end to end. None if that is the sequence's own order."""
    if ranks == 1 or not is_balanced(length, ranks):
        return None
    runs = torch.arange(length, device=device).view(2 * ranks, -1)
    return torch.stack([runs[:ranks], runs[ranks:].flip(0)], 1).flatten()


def whole(x: Tensor, mesh: Any) -> Tensor:
    """All of something small whose last axis is this rank's tokens, in the sequence's order."""
    from torch.distributed.tensor import DTensor, Shard

    require_equal_shards(x.shape[-1], x.device)
    x = DTensor.from_local(x, mesh, [Shard(x.ndim - 1)], run_check=False).full_tensor()
    places = token_order(x.shape[-1], mesh.size(), x.device)
    return x if places is None else x.index_select(-1, places.argsort())


def shared(x: Tensor, ranks: int) -> Tensor:
    """A parameter that every rank holds. The program adds up the ranks' gradients, and each would get their sum."""
    return x.detach() + (x - x.detach()).nan_to_num(0.0) / ranks if x.requires_grad else x
