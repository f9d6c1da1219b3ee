"""Finds cuDNN and hands it to the extension module, which links neither cuDNN nor CUDA."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from .. import _compiled_module

_WINDOWS = sys.platform == "win32"
_NAMES = ("cudnn64_9.dll",) if _WINDOWS else ("libcudnn.so.9", "libcudnn.so")


def _open(name: str | Path, only_if_loaded: bool = False) -> ctypes.CDLL | None:
    if only_if_loaded and _WINDOWS:
        return None
    try:
        return ctypes.CDLL(str(name), mode=os.RTLD_NOLOAD if only_if_loaded else ctypes.DEFAULT_MODE)
    except OSError:
        return None


def _wheel_folders(*packages: str) -> Iterator[Path]:
    """The library folders of NVIDIA's wheels. All of sys.path is searched, so --user and --target installs count."""
    for package in packages:
        for entry in filter(None, sys.path):
            yield Path(entry, "nvidia", package, "bin" if _WINDOWS else "lib")


def _library_path() -> list[Path]:
    return [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if entry]


def _conda_folders() -> list[Path]:
    prefixes = filter(None, (sys.prefix, os.environ.get("CONDA_PREFIX")))
    return [
        Path(prefix, "Library/bin" if _WINDOWS else "lib") for prefix in prefixes if Path(prefix, "conda-meta").is_dir()
    ]


def _find_cudnn() -> ctypes.CDLL | None:
    # Two copies in one process would share sub-libraries of different versions, so a loaded one always wins.
    if loaded := _open(_NAMES[0], only_if_loaded=True):
        return loaded
    for folder in (*_library_path(), *_wheel_folders("cudnn", "cudnn_jit"), *_conda_folders()):
        for name in _NAMES:
            if os.path.isfile(folder / name) and (library := _open(folder / name)):
                return library
    return next(filter(None, map(_open, _NAMES)), None)


def _path_of(library: ctypes.CDLL) -> Path:
    """The path by which the library was opened, with links left as they are."""
    record = ctypes.POINTER(ctypes.c_char_p)()  # A link_map, whose second word is the name.
    ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(library._handle), 2, ctypes.byref(record))  # RTLD_DI_LINKMAP
    return Path(os.fsdecode(record[1]))


def _has_graph_library(library: ctypes.CDLL) -> bool:
    """libcudnn.so.9 only forwards calls, and the first one ends the process if libcudnn_graph cannot be loaded."""
    name = "libcudnn_graph.so.9"
    if _WINDOWS or not hasattr(library, "cudnnGraphVersionCheck") or _open(name, only_if_loaded=True):
        return True
    return any(map(_open, sorted(_path_of(library).parent.glob(f"{name}*")))) or bool(_open(name))


def _preload(name: str, packages: tuple[str, ...], companions: str = "") -> None:
    """Opens a library that lies outside the loader's path, so that a later look-up by name finds it."""
    if _open(name, only_if_loaded=True) or any(os.path.isfile(folder / name) for folder in _library_path()):
        return
    for folder in (*_wheel_folders(*packages), *_conda_folders()):
        if os.path.isfile(folder / name):
            for companion in folder.glob(companions) if companions else ():
                _open(companion)
            _open(folder / name)
            return


def is_windows() -> bool:
    """Whether this is Windows."""
    return _WINDOWS


def load_cudnn() -> None:
    """Finds and loads cuDNN, as `import cudnn` does.

    With no cuDNN that can be called this does nothing, and the first call that needs it raises RuntimeError.
    """
    library = _find_cudnn()
    if library is None or not _has_graph_library(library):
        return
    _compiled_module._set_dlhandle_cudnn(library._handle)
    if not _WINDOWS and hasattr(library, "cudnnGetCudartVersion"):
        cuda = library.cudnnGetCudartVersion() // 1000
        _preload(f"libcudart.so.{cuda}", (f"cu{cuda}", "cuda_runtime"))
        _preload(f"libnvrtc.so.{cuda}", (f"cu{cuda}", "cuda_nvrtc"), f"libnvrtc-builtins.so.{cuda}.*")
