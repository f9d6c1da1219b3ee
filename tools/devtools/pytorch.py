"""PyTorch, with no more of its dependencies than importing it takes, and Transformers, for the tests that need them."""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path

from . import routes
from .store import Store
from .toolkit import Toolkit

# Each release, with the libraries that are released apart from the toolkit, so that a copy in it may be too old.
OLDEST = "torch==2.11.0", "nvidia-cusparselt-cu13==0.8.0", "nvidia-nccl-cu13==2.28.9", "nvidia-nvshmem-cu13==3.4.5"
NEWEST = (
    "torch==2.16.0",
    "nvidia-cusparselt-cu13==0.8.1.post1",
    "nvidia-nccl-cu13==2.32.3",
    "nvidia-nvshmem-cu13==3.8.0",
)
_PACKAGES = ("filelock", "fsspec", "jinja2", "markupsafe", "mpmath<1.4", "networkx", "sympy", "typing-extensions")
# What torch links, but for cuDNN. Triton and the CUDA bindings serve only a GPU, and are left out.
_LIBRARIES = {
    "libcublas.so.13": "nvidia-cublas==13.1.*",
    "libcudart.so.13": "nvidia-cuda-runtime==13.0.*",
    "libcufft.so.12": "nvidia-cufft==12.0.*",
    "libcufile.so.0": "nvidia-cufile==1.15.*",
    "libcupti.so.13": "nvidia-cuda-cupti==13.0.*",
    "libcurand.so.10": "nvidia-curand==10.4.0.*",
    "libcusolver.so.12": "nvidia-cusolver==12.0.4.*",
    "libcusparse.so.12": "nvidia-cusparse==12.6.*",
    "libnvJitLink.so.13": "nvidia-nvjitlink==13.0.*",
    "libnvrtc.so.13": "nvidia-cuda-nvrtc==13.0.*",
}
TRANSFORMERS = "transformers==5.17.0"


def provide(store: Store, toolkit: Toolkit) -> list[Path]:
    """The folders for PYTHONPATH: none for what is installed. The oldest torch has the matrix's main cuDNN."""
    return ([] if importlib.util.find_spec("torch") else [_torch(store, toolkit, *OLDEST)]) + _transformers(store)


def provide_newest(store: Store, toolkit: Toolkit) -> Path | None:
    """None where a torch is installed: that one is then the one to test."""
    return None if importlib.util.find_spec("torch") else _torch(store, toolkit, *NEWEST)


def _transformers(store: Store) -> list[Path]:
    if importlib.util.find_spec("transformers"):
        return []
    name = f"{TRANSFORMERS.replace('==', '-')}-{sys.implementation.cache_tag}"
    return [store.fetch(name, TRANSFORMERS, routes.pip_install(TRANSFORMERS, dependencies=True))]


def _torch(store: Store, toolkit: Toolkit, torch: str, *pinned: str) -> Path:
    missing = [wheel for name, wheel in _LIBRARIES.items() if toolkit.major != 13 or not (toolkit.lib / name).exists()]
    name = f"{torch.replace('==', '-')}-{len(missing)}-libraries-{sys.implementation.cache_tag}"
    return store.fetch(name, torch, routes.pip_install(torch, *_PACKAGES, *pinned, *missing))
