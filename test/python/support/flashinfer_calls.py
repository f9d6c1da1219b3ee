"""Calls of FlashInfer's cuDNN attention. Its files run unmodified, with stand-ins for the rest of its package.

Usage: python -m support.flashinfer_calls PROFILE
Prints, as JSON, the first plan and workspace size that the importable `cudnn` gets for each call, or its refusal.
"""

import functools
import importlib
import itertools
import json
import math
import os
import sys
import types
from dataclasses import dataclass
from unittest import mock

import torch

import cudnn

from .planning import profile_options

HEADS, KV_HEADS, WIDTH, PAGE, SCALE = 8, 2, 128, 16, 0.125
KEYS = (200, 64, 131)
FP8 = torch.float8_e4m3fn


@dataclass
class Call:
    decode: bool = False
    paged: bool = False
    queries: tuple = (150, 17, 128)
    causal: bool = False
    lse: bool = False
    tokens: bool = False  # Offsets count tokens, and stand for the lengths too.
    window: int = 0
    sinks: bool = False
    dtype: torch.dtype = torch.bfloat16
    result: torch.dtype = None


def _decoding(queries=1, **options):
    return Call(decode=True, paged=True, queries=(queries,) * len(KEYS), causal=True, **options)


CALLS = {
    "ragged": Call(),
    "ragged-causal-lse": Call(causal=True, lse=True, dtype=torch.float16),
    "ragged-tokens": Call(causal=True, lse=True, tokens=True),
    "ragged-window": Call(causal=True, window=40),
    "ragged-sinks": Call(causal=True, sinks=True),
    "ragged-fp8": Call(dtype=FP8),
    "ragged-fp8-tokens": Call(dtype=FP8, tokens=True),
    "ragged-fp8-to-bf16": Call(dtype=FP8, result=torch.bfloat16),
    "paged": Call(paged=True),
    "paged-causal-lse": Call(paged=True, causal=True, lse=True),
    "paged-tokens": Call(paged=True, causal=True, tokens=True),
    "paged-fp8-to-bf16": Call(paged=True, causal=True, dtype=FP8, result=torch.bfloat16),
    "decode": _decoding(),
    "decode-lse": _decoding(lse=True, dtype=torch.float16),
    "decode-window": _decoding(window=40),
    "decode-4-tokens": _decoding(4, lse=True),
    "decode-sinks": _decoding(sinks=True),
}


@functools.cache
def flashinfer(name):
    for package in ("", ".cudnn"):
        sys.modules[f"flashinfer{package}"] = module = types.ModuleType(f"flashinfer{package}")
        module.__path__ = [os.path.join(os.environ["CUDNN_FRONTEND_TEST_FLASHINFER"], "flashinfer", package[1:])]
    for unused in ("jit", "jit.cubin_loader", "trace", "trace.templates", "trace.templates.attention"):
        sys.modules[f"flashinfer.{unused}"] = mock.Mock()
    sys.modules["flashinfer.api_logging"] = mock.Mock(flashinfer_api=lambda **_: lambda function: function)
    sys.modules["flashinfer.utils"] = mock.Mock(
        ln2=math.log(2), log2e=math.log2(math.e), get_compute_capability=torch.cuda.get_device_capability
    )
    return importlib.import_module(f"flashinfer.cudnn.{name}")


def inputs(call):
    """Q, K and V with the tokens of all sequences in a row, and the sinks."""
    random = torch.Generator().manual_seed(0)
    shapes = [(sum(call.queries), HEADS, WIDTH), *[(sum(KEYS), KV_HEADS, WIDTH)] * 2]
    return *(torch.randn(x, generator=random).to(call.dtype) for x in shapes), torch.randn(HEADS, generator=random)


def _pages(x, table):
    cache = torch.zeros(table.numel(), KV_HEADS, PAGE, WIDTH)
    for row, sequence in zip(table, x.float().split(KEYS)):
        for page, part in zip(row, sequence.split(PAGE)):
            cache[page, :, : len(part)] = part.transpose(0, 1)
    return cache.to(x.dtype)


def run(call, device):
    """The output, and the log-sum-exp in base 2 or None."""
    ints = functools.partial(torch.tensor, dtype=torch.int32, device=device)

    def offsets(lengths, heads):
        return ints([0, *itertools.accumulate(lengths)]) * (1 if call.tokens else heads * WIDTH)

    q, k, v, sinks = inputs(call)
    options = {"max_sequence_kv": max(KEYS), "return_lse": call.lse, "sinks": sinks.to(device) if call.sinks else None}
    if call.window:
        options["window_left"] = call.window
    if call.paged or not call.tokens:
        options["actual_seq_lens_kv"] = ints(KEYS).view(-1, 1, 1, 1)
    if call.paged:
        table = torch.arange(len(KEYS) * math.ceil(max(KEYS) / PAGE)).flip(0).view(len(KEYS), -1)
        k, v, options["block_tables"] = _pages(k, table), _pages(v, table), table.to(device, torch.int32)
    else:
        options["batch_offsets_k"] = options["batch_offsets_v"] = offsets(KEYS, KV_HEADS)
    arguments = *(x.to(device) for x in (q, k, v)), SCALE, torch.empty(2**27, dtype=torch.uint8, device=device)
    if call.decode:
        function = flashinfer("decode").cudnn_batch_decode_with_kv_cache
        result = function(*arguments, q_len_per_req=call.queries[0], **options)
        return result if call.lse else (result, None)
    options["batch_offsets_q"] = options["batch_offsets_o"] = offsets(call.queries, HEADS)
    if call.tokens:
        options["batch_offsets_units"] = "tokens"
    else:
        options["actual_seq_lens_q"] = ints(call.queries).view(-1, 1, 1, 1)
    return flashinfer("prefill").cudnn_batch_prefill_with_kv_cache(
        *arguments, max_token_per_sequence=max(call.queries), causal=call.causal, o_data_type=call.result, **options
    )


def first_plans(profile):
    """Has FlashInfer build for a profile from CPU tensors. That patches `cudnn` and torch for good."""
    create, like, plans, executed = cudnn.pygraph.__init__, cudnn.pygraph.tensor_like, {}, []

    def for_profile(graph, *arguments, **options):
        create(graph, *arguments, **options | profile_options(cudnn, profile))

    def on_device(*arguments, **options):
        tensor = like(*arguments, **options)
        tensor.set_is_pass_by_value(False)
        return tensor

    cudnn.pygraph.__init__, cudnn.pygraph.tensor_like = for_profile, on_device
    cudnn.pygraph.execute = lambda graph, *_, **__: executed.append(graph)
    torch.cuda.current_stream = lambda _: None
    for name in ("prefill", "decode"):
        flashinfer(name)._create_cudnn_handle = lambda *_, **__: None
    for name, call in CALLS.items():
        try:
            run(call, "cpu")
            graph = executed.pop()
            plans[name] = [graph.get_plan_name_at_index(0), graph.get_workspace_size()]
        except (cudnn.cudnnGraphNotSupportedError, ValueError, RuntimeError) as error:
            plans[name] = str(error)
    return plans


if __name__ == "__main__":
    print(json.dumps({"version": cudnn.backend_version(), "file": cudnn.__file__, "plans": first_plans(sys.argv[1])}))
