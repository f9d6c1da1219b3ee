"""10,000 cycles of building, running and destroying leave no memory behind, on the host or the GPU."""

import ctypes
import gc

import pytest

import cudnn
from support import gpu
from support.graphs import qkv
from support.planning import new_graph

pytestmark = [pytest.mark.gpu, pytest.mark.alone]
CYCLES = 10_000


class _Heap(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ["arena", "a", "b", "c", "mapped", "d", "e", "used", "f", "g"])


def in_use():
    """Bytes that malloc has handed out, and bytes of the GPU."""
    gc.collect()
    gpu.call("cudaDeviceSynchronize")
    free, total, libc = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.CDLL(None)
    gpu.call("cudaMemGetInfo", ctypes.byref(free), ctypes.byref(total))
    libc.mallinfo2.restype = _Heap
    heap = libc.mallinfo2()
    return heap.used + heap.mapped, total.value - free.value


def convolution(graph, cycle):
    """Each has another size, so that the plan cache drops one for each that it takes."""
    height, width = 8 + cycle // 110, 8 + cycle % 110
    x, w = (
        graph.tensor([1, 8, height, width], [8 * height * width, 1, 8 * width, 8]),
        graph.tensor([8, 8, 3, 3], [72, 1, 24, 8]),
    )
    graph.conv_fprop(x, w, [1, 1], [1, 1], [1, 1]).set_output(True)


def attention(graph, _):
    graph.sdpa(*qkv(graph), generate_stats=False, score_mod=lambda inner, x: inner.tanh(x))[0].set_output(True)


def growth(make, keep=lambda graph: None, cycles=CYCLES):
    memory = [gpu.Buffer(2**22) for _ in range(5)]

    def run(numbers):
        for cycle in numbers:
            graph = new_graph(cudnn, None)
            make(graph, cycle)
            graph.build([cudnn.heur_mode.A])
            graph.execute({uid: buffer.address for uid, buffer in zip(graph._variant_pack_uids(), memory)})
            keep(graph)

    # Until then the cache fills, and cuDNN loads each kernel that these sizes use.
    run(range(0, cycles, 11))
    before = in_use()
    run(range(cycles))
    return [after - start for start, after in zip(before, in_use())]


@pytest.mark.parametrize("make", [convolution, attention])
def test_memory_levels_off(make, empty_cache):
    host, device = growth(make)
    print(f"{make.__name__}: {host} bytes of the host, {device} of the GPU")
    # 100 bytes for each cycle; the GPU's memory comes in blocks of 2 MiB.
    assert host < 100 * CYCLES and device <= 2**21


def test_the_measure_notices_graphs_and_buffers_that_are_kept(empty_cache):
    kept = []
    host, device = growth(attention, lambda graph: kept.append((graph, gpu.Buffer(2**15))), 300)
    assert host > 100 * CYCLES and device > 2**21
