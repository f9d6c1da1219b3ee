"""Device memory through the CUDA runtime alone. Importing torch would load its own cuDNN."""

import ctypes
import functools

import ml_dtypes
import numpy as np

DTYPES = {
    "half": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "f32": np.float32,
    "f64": np.float64,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
}
GUARD = 1024
POISON = 0xFF  # NaN in every floating-point type


@functools.cache
def runtime():
    for name in ("libcudart.so.13", "libcudart.so.12"):
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


@functools.cache
def available():
    count = ctypes.c_int()
    return runtime() is not None and runtime().cudaGetDeviceCount(ctypes.byref(count)) == 0 and count.value > 0


def call(name, *arguments):
    """Ints are passed at pointer width."""
    status = getattr(runtime(), name)(*(ctypes.c_void_p(a) if isinstance(a, int) else a for a in arguments))
    assert status == 0, f"{name} gave CUDA error {status}"


def create(name, *arguments, before=()):
    made = ctypes.c_void_p()
    call(name, *before, ctypes.byref(made), *arguments)
    return made.value


class Buffer:
    """Poisoned device memory between two guards. `read` checks that the guards are untouched."""

    def __init__(self, nbytes, name="workspace"):
        self.name, self.nbytes = name, nbytes
        self._base = create("cudaMalloc", nbytes + 2 * GUARD)
        self.address = self._base + GUARD
        call("cudaMemset", self._base, POISON, nbytes + 2 * GUARD)

    @classmethod
    def of(cls, array, name=""):
        buffer = cls(array.nbytes, name)
        array = np.ascontiguousarray(array)
        call("cudaMemcpy", buffer.address, array.ctypes.data, array.nbytes, 1)
        return buffer

    def read(self, dtype=np.uint8):
        whole = np.empty(self.nbytes + 2 * GUARD, np.uint8)
        call("cudaDeviceSynchronize")
        call("cudaMemcpy", whole.ctypes.data, self._base, whole.nbytes, 2)
        assert (whole[:GUARD] == POISON).all() and (whole[-GUARD:] == POISON).all(), f"writes outside {self.name}"
        return whole[GUARD:-GUARD].view(dtype)

    def __del__(self, library=runtime, pointer=ctypes.c_void_p):
        library().cudaFree(pointer(self._base))


def run(graph, inputs, outputs, execute=None):
    """`inputs` maps tensors to arrays in their memory order, `outputs` to (shape, dtype). Returns the outputs."""
    buffers = {key: Buffer.of(array) for key, array in inputs.items()}
    buffers |= {key: Buffer(int(np.prod(shape)) * np.dtype(dtype).itemsize) for key, (shape, dtype) in outputs.items()}
    workspace = Buffer(graph.get_autotune_workspace_size())
    (execute or graph.execute)({key: buffer.address for key, buffer in buffers.items()}, workspace.address)
    workspace.read()
    return [buffers[key].read(dtype).reshape(shape).astype(np.float64) for key, (shape, dtype) in outputs.items()]
