"""What FlopCounterMode counts for the operators. As for PyTorch's own, masks save nothing."""

from __future__ import annotations

from typing import Any

import torch

from .._core.call import Call, sizes
from .._core.imports import when_imported


def _scores(call: Call) -> Any:
    batch, queries, keys = sizes(call)
    if call.cu_q is None or call.cu_kv is None or call.cu_q.untyped_storage().device.type == "meta":
        return batch * queries * keys * call.q.shape[1]
    return sum(a * b for a, b in zip(call.cu_q.diff().tolist(), call.cu_kv.diff().tolist())) * call.q.shape[1]


def _forward(_: bool, *arguments: Any, out_val: Any = None) -> Any:
    call = Call(*arguments)
    return 2 * _scores(call) * (call.q.shape[3] + call.v.shape[3])


def _backward(*arguments: Any, out_val: Any = None) -> Any:
    call = Call(*arguments[4:])
    return 2 * _scores(call) * (3 * call.q.shape[3] + 2 * call.v.shape[3])


def _register_formulas(module: Any) -> None:
    module.register_flop_formula(torch.ops.cudnn_frontend.attention, get_raw=True)(_forward)
    module.register_flop_formula(torch.ops.cudnn_frontend.attention_backward, get_raw=True)(_backward)


def register() -> None:
    when_imported("torch.utils.flop_counter", _register_formulas)
