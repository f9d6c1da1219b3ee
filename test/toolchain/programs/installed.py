"""A user's program, which needs only the installed package. It runs attention or, with no GPU, builds it."""

from __future__ import annotations

import ctypes
import struct
from pathlib import Path

import cudnn

COUNT = 4 * 128 * 64


def has_gpu() -> bool:
    driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def count_right_outputs(graph: cudnn.pygraph, tensors: list[cudnn.tensor]) -> int:
    """Q and K are zero, so each output is the mean of V's rows, which are 0 and 3 in turn."""
    driver, memory, size = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(), 2 * COUNT
    context = ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0 and driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(4 * size + graph.get_workspace_size())) == 0
    v = struct.pack(f"{COUNT}e", *(3 * (i // 64 % 2) for i in range(COUNT)))
    host = ctypes.create_string_buffer(bytes(2 * size) + v, 4 * size)
    assert driver.cuMemcpyHtoD_v2(memory, host, ctypes.c_size_t(4 * size)) == 0
    graph.execute({x: memory.value + i * size for i, x in enumerate(tensors)}, memory.value + 4 * size)
    assert driver.cuCtxSynchronize() == 0 and driver.cuMemcpyDtoH_v2(host, memory, ctypes.c_size_t(4 * size)) == 0
    return struct.unpack(f"{COUNT}e", host.raw[3 * size :]).count(1.5)


gpu, real = has_gpu(), cudnn.data_type.FLOAT
device = None if gpu else cudnn.create_device_properties(cudnn.device_profile("h100"))
graph = cudnn.pygraph("attention", cudnn.data_type.HALF, real, real, device_property=device)
q, k, v = (graph.tensor([1, 4, 128, 64], name=name) for name in "qkv")
o, _ = graph.sdpa(q, k, v, generate_stats=False)
o.set_output(True)
graph.build([cudnn.heur_mode.A])

print(f"package={Path(cudnn.__file__).parent}\nplan={graph.get_plan_name()}\ncudnn={cudnn.backend_version()}")
if gpu:
    print(f"right={count_right_outputs(graph, [q, k, v, o])}")
mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
print("libraries=" + ":".join(sorted(file for file in mapped if Path(file).name.startswith(("libcu", "libnvrtc")))))
