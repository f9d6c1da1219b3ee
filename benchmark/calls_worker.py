"""One frontend's part of calls.py. `cudnn` is whichever module is on its path."""

from __future__ import annotations

import ctypes
import functools
import gc
import json
import random
import sys
import time
from pathlib import Path
from typing import Any, Callable

import torch

import cudnn

DIMS = (1, 2, 128, 64)
CALLS = 20  # In a row, on an idle stream: far fewer kernels than the launch queue holds.
CPP_FORMS = ("floor", "C++, uid map", "C++, tensor map", "C++, sorted pointers")
Form = Callable[[int], float]  # Makes one untimed call and then that many, and returns the seconds of one.


def python_forms(backward: bool, buffers: list[Any], workspace: Any, handle: Any) -> dict[str, Form]:
    """The graph of calls.cpp, with the same uids."""
    types = cudnn.data_type
    graph = cudnn.pygraph(
        io_data_type=types.BFLOAT16, intermediate_data_type=types.FLOAT, compute_data_type=types.FLOAT, handle=handle
    )
    tensors = [graph.tensor_like(x) for x in buffers[: 6 if backward else 3]]
    options: dict[str, Any] = {"attn_scale": 0.125, "use_causal_mask": True}
    if backward:
        q, k, v, o, stats, d_o = tensors
        results: Any = graph.sdpa_backward(q, k, v, o, d_o, stats, **options)
    else:
        q, k, v = tensors
        results = graph.sdpa(q, k, v, generate_stats=True, **options)
    for result, x in zip(results, buffers[len(tensors) :]):
        result.set_output(True).set_dim(list(x.shape)).set_stride(list(x.stride())).set_data_type(x.dtype)
    tensors += results
    for uid, tensor in enumerate(tensors, 1):
        tensor.set_uid(uid)
    graph.build([cudnn.heur_mode.A])

    def seconds(pack: dict[Any, Any], count: int) -> float:
        graph.execute(pack, workspace, handle=handle)
        start = time.perf_counter()
        for _ in range(count):
            graph.execute(pack, workspace, handle=handle)
        return (time.perf_counter() - start) / count

    return {
        "Python, keyed by tensors": functools.partial(seconds, dict(zip(tensors, buffers))),
        "Python, keyed by uids": functools.partial(seconds, dict(enumerate(buffers, 1))),
    }


def cpp_forms(library: Any, backward: bool, buffers: list[Any], workspace: Any, handle: Any) -> dict[str, Form]:
    library.calls_prepare.restype, library.calls_time.restype = ctypes.c_char_p, ctypes.c_double
    if error := library.calls_prepare(
        ctypes.c_void_p(int(getattr(handle, "backend_handle", handle))),
        backward,
        (ctypes.c_int64 * len(DIMS))(*DIMS),
        (ctypes.c_void_p * len(buffers))(*(x.data_ptr() for x in buffers)),
        ctypes.c_void_p(workspace.data_ptr()),
        ctypes.c_int64(workspace.numel()),
    ):
        sys.exit(error.decode())
    return {name: functools.partial(library.calls_time, number) for number, name in enumerate(CPP_FORMS)}


def check_results(forms: dict[str, Form], results: list[Any], expected: list[Any]) -> None:
    """Each form, and the floor too, must do the whole work."""
    for name, form in forms.items():
        for result in results:
            result.copy_(torch.full(result.shape, torch.nan))
        form(1)
        for result, want in zip(results, expected):
            if not (result.cpu().float() - want).norm() < 0.02 * want.norm():
                sys.exit(f"{name} computes a wrong result")


def take_turns(forms: dict[str, Form], rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in forms}
    for _ in range(rounds):
        for name in random.sample(list(forms), len(forms)):
            torch.cuda.synchronize()
            times[name].append(forms[name](CALLS))
            if times[name][-1] < 0:
                sys.exit(f"{name}: a call failed")
    return times


def main(library_path: str, rounds: str, answer: str) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    gc.disable()
    q, k, v, d_o = (torch.randn(DIMS).bfloat16().float().requires_grad_() for _ in range(4))
    o = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.125)
    stats = (q @ k.mT * 0.125 + torch.full((DIMS[2], DIMS[2]), -torch.inf).triu(1)).logsumexp(-1, keepdim=True)
    values = [q, k, v, o, stats, d_o, *torch.autograd.grad(o, (q, k, v), d_o)]
    buffers = [(x if x is stats else x.bfloat16()).detach().contiguous().cuda() for x in values]
    workspace = torch.empty(2**24, dtype=torch.uint8).cuda()

    handle, library = cudnn.create_handle(), ctypes.CDLL(library_path)
    seconds = {}
    for direction, first_result, end in (("forward", 3, 5), ("backward", 6, 9)):
        arguments = (direction == "backward", buffers[:end], workspace, handle)
        forms = cpp_forms(library, *arguments) | python_forms(*arguments)
        check_results(forms, buffers[first_result:end], values[first_result:end])
        seconds[direction] = take_turns(forms, int(rounds))
    torch.cuda.synchronize()
    library.calls_finish()
    setup = f"frontend {cudnn.__version__}, cuDNN {cudnn.backend_version_string()}, torch {torch.__version__}"
    setup += f", {torch.cuda.get_device_name()}"
    Path(answer).write_text(json.dumps({"setup": setup, "seconds": seconds}), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
