"""What FlopCounterMode counts for the operators. As for PyTorch's own, masks save nothing."""

from __future__ import annotations

from typing import Any

import torch

from .._core.call import Call, sizes
from .._core.imports import when_imported
from . import ring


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


def _ranks(group: str) -> int:
    return int(torch.distributed.distributed_c10d._resolve_process_group(group).size())


def _ring_forward(group: str, _: bool, *arguments: Any, out_val: Any = None) -> Any:
    return _ranks(group) * _forward(*arguments)


def _ring_backward(group: str, _: bool, *arguments: Any, out_val: Any = None) -> Any:
    return _ranks(group) * _backward(*arguments)


def _register_formulas(module: Any) -> None:
    module.register_flop_formula(ring.attention.overloadpacket, get_raw=True)(_ring_forward)
    module.register_flop_formula(ring.attention_backward.overloadpacket, get_raw=True)(_ring_backward)
    module.register_flop_formula(torch.ops.cudnn_frontend.attention, get_raw=True)(_forward)
    module.register_flop_formula(torch.ops.cudnn_frontend.attention_backward, get_raw=True)(_backward)


def register() -> None:
    when_imported("torch.utils.flop_counter", _register_formulas)
