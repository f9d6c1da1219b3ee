"""The CUDA headers, runtime, NVRTC and cuBLAS: an installed toolkit, or one put together from wheels."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import routes
from .driver import Driver
from .project import SetupError, inherited
from .store import Store

# cuDNN aborts the process if it cannot load cuBLAS, even for attention.
_WHEELS = {
    13: ["nvidia-cublas==13.1.*", *(f"nvidia-cuda-{part}==13.0.*" for part in ("runtime", "crt", "cccl", "nvrtc"))],
    12: [f"nvidia-{part}-cu12==12.9.*" for part in ("cublas", "cuda-runtime", "cuda-nvcc", "cuda-cccl", "cuda-nvrtc")],
}
_NVCC_WHEELS = [f"nvidia-{part}==13.0.*" for part in ("cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime", "cuda-cccl")]


@dataclass(frozen=True)
class Toolkit:
    root: Path
    include: Path
    lib: Path
    major: int

    @property
    def include_folders(self) -> list[Path]:
        return [folder for folder in (self.include, self.include / "cccl") if folder.is_dir()]


def _at(root: Path, libraries: tuple[str, ...]) -> Toolkit | None:
    for base in (root, *root.glob("targets/*-linux")):
        include = base / "include"
        if not all((include / name).is_file() for name in ("cuda.h", "cuda_fp16.h", "crt/host_config.h")):
            continue
        version = re.search(r"#define CUDA_VERSION (\d+)", (include / "cuda.h").read_text(errors="replace"))
        major = int(version[1]) // 1000 if version else 0
        for lib in (base / "lib64", base / "lib", *base.glob("lib/*-linux-gnu")):
            if all((lib / f"{name}.so.{major}").is_file() for name in libraries):
                return Toolkit(root, include, lib, major)
    return None


def _roots() -> Iterator[Path]:
    for variable in ("CUDAToolkit_ROOT", "CUDA_HOME", "CUDA_PATH"):
        yield from inherited(variable)
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parents[1]
    yield from inherited("CONDA_PREFIX")
    yield Path("/usr/local/cuda")


def _download(store: Store, major: int) -> Toolkit:
    wheels = _WHEELS[major]

    def fill(folder: Path) -> None:
        routes.pip_install(*wheels)(folder / "wheels")
        # CUDA 12 has a folder for each wheel.
        for part in filter(Path.is_dir, (folder / "wheels" / "nvidia").iterdir()):
            shutil.copytree(part, folder, copy_function=os.replace, dirs_exist_ok=True)
        shutil.rmtree(folder / "wheels")

    root = store.fetch(f"cuda-{major}", ", ".join(wheels), fill)
    return Toolkit(root, root / "include", root / "lib", major)


def provide(store: Store, driver: Driver) -> Toolkit:
    # Offline, a partial toolkit is the best there is, and cuDNN may find the rest elsewhere.
    libraries = ("libcudart",) if store.offline else ("libcudart", "libnvrtc", "libcublasLt")
    for toolkit in filter(None, (_at(root, libraries) for root in _roots())):
        if 12 <= toolkit.major <= driver.cuda_major:
            return toolkit
    return _download(store, driver.cuda_major)


def provide_nvcc(store: Store, toolkit: Toolkit) -> Path:
    if (toolkit.root / "bin" / "nvcc").is_file():
        return toolkit.root / "bin" / "nvcc"
    if toolkit.major != 13:
        raise SetupError(f"{toolkit.root} has none, and only CUDA 13 has it as a wheel")
    return store.fetch("nvcc-13", "nvcc", routes.pip_install(*_NVCC_WHEELS)) / "nvidia/cu13/bin/nvcc"
