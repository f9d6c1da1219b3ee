"""The CUDA driver: the installed one, or a copy that lets cuDNN compile kernels where there is none."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from pathlib import Path

from . import routes
from .project import SetupError
from .store import Store

COMPAT_VERSION = "590.48.01"


@dataclass(frozen=True)
class Driver:
    cuda_major: int = 13
    has_gpu: bool = False
    folders: tuple[Path, ...] = ()  # For the library path; empty for an installed driver.


def _installed() -> Driver | None:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version, count = ctypes.c_int(), ctypes.c_int()
    if library.cuDriverGetVersion(ctypes.byref(version)) != 0:  # The toolkit's stub.
        return None
    if version.value < 12000:
        raise SetupError(f"the installed driver supports CUDA {version.value // 1000}; CUDA 12 or later is needed")
    has_gpu = library.cuInit(0) == 0 and library.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
    return Driver(min(version.value // 1000, 13), has_gpu)


def provide(store: Store) -> Driver:
    if driver := _installed():
        return driver
    # The Debian package exists only where NVIDIA's repository is configured.
    route = routes.first_of(routes.conda(f"cuda-compat-impl={COMPAT_VERSION}"), routes.apt("cuda-compat-13-1"))
    try:
        folder = store.fetch(f"cuda-compat-{COMPAT_VERSION}", "libcuda.so.1 (no driver is installed)", route)
    except SetupError as error:
        store.skip("libcuda.so.1, without which cuDNN compiles no kernel; micromamba or conda would provide it", error)
        return Driver()
    return Driver(folders=tuple(library.parent for library in folder.rglob("libcuda.so.1")))
