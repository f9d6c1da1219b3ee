"""Python packages for child processes: the installed ones, or downloads on PYTHONPATH."""

from __future__ import annotations

import hashlib
import re
import sys
from importlib import metadata
from pathlib import Path

from . import routes
from .project import prepend
from .store import Store

TESTS = ("pybind11>=2.13", "pytest>=7", "pytest-xdist>=3.2", "numpy>=1.23", "ml_dtypes>=0.5")
SETUPTOOLS = "setuptools>=77"
MYPY = "mypy>=1.14"
NVIDIA_FRONTEND = "nvidia-cudnn-frontend==1.35.1"
JAX = "0.11.2" if sys.version_info >= (3, 12) else "0.10.2"
FLASHINFER = "flashinfer-python==0.7.8"


def version_of(text: str) -> tuple[int, ...]:
    """The first dotted number in the text, or () if there is none."""
    found = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def _installed(requirement: str) -> bool:
    name, relation, wanted = re.split("(==|>=)", requirement)
    try:
        found = version_of(metadata.version(name))
    except metadata.PackageNotFoundError:
        return False
    return found == version_of(wanted) if relation == "==" else found >= version_of(wanted)


def provide(store: Store, *requirements: str) -> None:
    """Each requirement is name==version or name>=version."""
    if missing := [requirement for requirement in requirements if not _installed(requirement)]:
        digest = hashlib.sha256(" ".join(missing).encode()).hexdigest()[:8]
        name = f"packages-{sys.implementation.cache_tag}-{digest}"
        prepend("PYTHONPATH", store.fetch(name, ", ".join(missing), routes.pip_install(*missing, dependencies=True)))


def nvidia_frontend(store: Store, cuda_major: int) -> Path:
    """The black box of the differential tests. Its module is called cudnn too, so it stays off PYTHONPATH."""
    bindings = f"cuda-bindings=={cuda_major}.*"

    def fill(folder: Path) -> None:
        routes.pip_install(NVIDIA_FRONTEND)(folder)
        routes.pip_install(bindings, dependencies=True)(folder)

    name = f"{NVIDIA_FRONTEND.replace('==', '-')}-cu{cuda_major}-{sys.implementation.cache_tag}"
    return store.fetch(name, f"{NVIDIA_FRONTEND} and {bindings}", fill)


def jax(store: Store) -> list[Path]:
    """The folders for PYTHONPATH: none if JAX is installed. A download has no CUDA plugin."""
    if _installed("jax>=0.10"):
        return []
    fill = routes.pip_install(f"jax=={JAX}", f"jaxlib=={JAX}", "opt_einsum")  # The tests have NumPy, and need no SciPy.
    return [store.fetch(f"jax-{JAX}-{sys.implementation.cache_tag}", f"JAX {JAX}", fill)]


def flashinfer(store: Store) -> Path:
    """Only the files with which it calls cuDNN."""
    return store.fetch(FLASHINFER.replace("==", "-"), FLASHINFER, routes.wheel_files(FLASHINFER, "flashinfer/cudnn/"))
