"""One process of startup.py: times the first attention result, and then the same graph built again."""

from __future__ import annotations

import ctypes
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import cudnn

BATCH, HEADS, KV_HEADS, LENGTH, HEAD_DIM = 2, 32, 8, 2048, 128
BYTES = BATCH * HEADS * LENGTH * HEAD_DIM * 2
CUDA = ctypes.CDLL(f"libcudart.so.{ctypes.CDLL('libcudnn.so.9').cudnnGetCudartVersion() // 1000}")


def cuda(function: str, *arguments: Any) -> None:
    if status := getattr(CUDA, function)(*arguments):
        sys.exit(f"{function} gave CUDA error {status}")


def allocate(byte: int) -> int:
    address = ctypes.c_void_p()
    cuda("cudaMalloc", ctypes.byref(address), ctypes.c_size_t(BYTES))
    cuda("cudaMemset", address, byte, ctypes.c_size_t(BYTES))
    return address.value or 0


def build(handle: Any) -> Any:
    """Causal GQA attention, from its first call to a built plan."""
    types = cudnn.data_type
    graph = cudnn.pygraph(
        io_data_type=types.BFLOAT16, intermediate_data_type=types.FLOAT, compute_data_type=types.FLOAT, handle=handle
    )
    shapes = [
        ([BATCH, h, LENGTH, HEAD_DIM], [h * LENGTH * HEAD_DIM, LENGTH * HEAD_DIM, HEAD_DIM, 1])
        for h in (HEADS, KV_HEADS, KV_HEADS)
    ]
    q, k, v = (graph.tensor(*shape, uid=uid) for uid, shape in enumerate(shapes, 1))
    output = graph.sdpa(q, k, v, generate_stats=False, attn_scale=HEAD_DIM**-0.5, use_causal_mask=True)[0]
    output.set_output(True).set_dim(shapes[0][0]).set_stride(shapes[0][1]).set_uid(4)
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A])
    graph.check_support()
    graph.build_plans()
    return graph


def load(handle: Any, blob: Path) -> Any:
    graph = cudnn.pygraph(handle=handle)
    graph.deserialize(handle, blob.read_bytes(), run_warmup=False)
    return graph


def main() -> None:
    way, blob = sys.argv[1], Path(sys.argv[2])
    handle = cudnn.create_handle()
    pointers, workspace = {uid: allocate(0x3F if uid < 4 else 0) for uid in (1, 2, 3, 4)}, allocate(0)
    cuda("cudaDeviceSynchronize")

    def make() -> Any:
        return load(handle, blob) if way == "load" else build(handle)

    start = time.perf_counter()
    graph = make()
    graph.execute(pointers, workspace, handle=handle)
    cuda("cudaDeviceSynchronize")
    first = time.perf_counter() - start

    result = ctypes.c_uint16()
    cuda("cudaMemcpy", ctypes.byref(result), ctypes.c_void_p(pointers[4]), ctypes.c_size_t(2), 2)
    if result.value != 0x3F3F:
        sys.exit("attention over equal values must give that value")
    if way == "save":
        blob.write_bytes(bytes(graph.serialize()))
    again = []
    for _ in range(int(sys.argv[3])):
        start = time.perf_counter()
        graph = make()
        again.append(time.perf_counter() - start)
    print(json.dumps({"first": first, "again": statistics.median(again) if again else None}))


if __name__ == "__main__":
    main()
