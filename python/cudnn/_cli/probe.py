"""What `doctor` runs in other processes, since a broken cuDNN ends the one that calls it.

Each finding is printed at once, as a marked line of JSON, so those before an abort are kept.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cudnn

from .. import _compiled_module as native
from .._runtime import loader
from .diagnosis import FATAL
from .doctor import MARK

_PARTS = ("graph", "engines_runtime_compiled", "engines_precompiled", "heuristic", "ops", "cnn", "adv")
_VERSION_SYMBOLS = {"graph": "cudnn_graph_version", "ops": "cudnn_ops_infer_version", "adv": "cudnn_adv_infer_version"}


def _report(name: str, **facts: Any) -> None:
    print(f"\n{MARK}{json.dumps([name, facts])}", flush=True)


def _open(name: str, file: str, folders: Iterable[Path] = ()) -> ctypes.CDLL | None:
    """Opens the file that cuDNN would: one that is loaded, or from the library path, `folders` or the system."""
    found = next((x / file for x in (*loader._library_path(), *folders) if os.path.isfile(x / file)), None)
    _report(name, file=file, path=found and os.path.realpath(found), error=FATAL)
    try:
        library = loader._open(file, only_if_loaded=True) or ctypes.CDLL(str(found or file))
    except OSError as error:
        _report(name, error=str(error))
        return None
    _report(name, path=os.path.realpath(loader._path_of(library)), error=None)
    return library


def _number(function: Any, *arguments: Any) -> int:
    value = ctypes.c_int()
    function(ctypes.byref(value), *arguments)
    return value.value


def _cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def _driver() -> None:
    driver = _open("driver", "libcuda.so.1")
    if not driver:
        return
    _report("driver", version=_cuda_version(_number(driver.cuDriverGetVersion)))
    status, gpus = driver.cuInit(0), []
    for device in range(0 if status else _number(driver.cuDeviceGetCount)):
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), device)
        major, minor = (_number(driver.cuDeviceGetAttribute, attribute, device) for attribute in (75, 76))
        gpus.append({"name": name.value.decode(errors="replace"), "sm": 10 * major + minor})
    text = ctypes.c_char_p()
    driver.cuGetErrorName(status, ctypes.byref(text))
    _report("driver", gpus=gpus, status=text.value.decode() if text.value else f"error {status}")


def _nvrtc(library: ctypes.CDLL) -> None:
    """It loads its builtins only when it compiles, and then says so only in its log."""
    minor, program, size = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_size_t()
    _report("nvrtc", version=f"{_number(library.nvrtcVersion, ctypes.byref(minor))}.{minor.value}")
    library.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void nothing() {}", None, 0, None, None)
    if library.nvrtcCompileProgram(program, 0, None):
        library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value + 1)
        library.nvrtcGetProgramLog(program, log)
        _report("nvrtc", error=" ".join(log.value.decode(errors="replace").split()) or "it cannot compile")


def _sub_libraries(folder: Path) -> None:
    others = sorted(file.name[len("libcudnn_") : -len(".so.9")] for file in folder.glob("libcudnn_*.so.9"))
    for part in dict.fromkeys([*_PARTS, *others]):
        library = _open(f"cudnn_{part}", f"libcudnn_{part}.so.9", [folder])
        symbol = _VERSION_SYMBOLS.get(part, "")
        if library and symbol and hasattr(library, symbol):
            number = ctypes.c_uint32.in_dll(library, symbol).value
            _report(f"cudnn_{part}", version=f"{number >> 16}.{number >> 8 & 255}.{number & 255}")


def libraries() -> None:
    compiled = native._compiled_cudnn_version()
    headers = f"{compiled // 10000}.{compiled // 100 % 100}.{compiled % 100}"
    _report("frontend", version=cudnn.__version__, headers=headers)
    _driver()
    library = loader._find_cudnn()
    if not library:
        _open("cudnn", "libcudnn.so.9", [*loader._wheel_folders("cudnn", "cudnn_jit"), *loader._conda_folders()])
        return
    path = loader._path_of(library)
    _report("cudnn", file=path.name, path=os.path.realpath(path), error=None)
    if loader._has_graph_library(library):
        cuda = library.cudnnGetCudartVersion()
        _report("cudnn", version=cudnn.backend_version_string(), cuda=_cuda_version(cuda))
        major = cuda // 1000
        wheels = [path.parent / "../.." / package / "lib" for package in ("cublas", "cuda_nvrtc", f"cu{major}")]
        if runtime := _open("cudart", os.environ.get("CUDNN_FRONTEND_CUDART_LIB_NAME") or f"libcudart.so.{major}"):
            _report("cudart", version=_cuda_version(_number(runtime.cudaRuntimeGetVersion)))
        if nvrtc := _open("nvrtc", f"libnvrtc.so.{major}", [path.parent, *wheels]):
            _nvrtc(nvrtc)
        if blas := _open("cublasLt", f"libcublasLt.so.{major}", [path.parent, *wheels]):
            number = blas.cublasLtGetVersion()
            _report("cublasLt", version=f"{number // 10000}.{number // 100 % 100}.{number % 100}")
    _sub_libraries(path.parent)


def kernel() -> None:
    """Builds a fusion that only an engine that compiles at run time can take."""
    local = native._current_device() >= 0
    _report("kernel", device="local" if local else "h100")
    if not local and cudnn.backend_version() < 91200:
        _report("kernel", skipped="with no GPU that needs cuDNN 9.12.0")
        return
    try:
        device = None if local else cudnn.create_device_properties(cudnn.device_profile("h100"))
        real = cudnn.data_type.FLOAT
        graph = cudnn.pygraph("doctor", cudnn.data_type.HALF, real, real, device_property=device)
        graph.relu(graph.add(graph.tensor([1, 64, 64]), graph.tensor([1, 64, 64]))).set_output(True)
        graph.select_behavior_notes([cudnn.behavior_note.RUNTIME_COMPILATION])
        graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        _report("kernel", plan=graph.get_plan_name())
    except (cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError) as error:
        _report("kernel", error=str(error))
    # What cuDNN itself chose, which beats the guess of `libraries`.
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    _report("mapped", files=sorted({line.split(maxsplit=5)[5] for line in maps if "/lib" in line}))


if __name__ == "__main__":
    {"libraries": libraries, "kernel": kernel}[sys.argv[1]]()
