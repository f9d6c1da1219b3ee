"""Where the C++ headers and their CMake package are."""

from __future__ import annotations

import os

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def get_include() -> str:
    """The folder that holds `cudnn_frontend.h`, for a C++ compiler's include path."""
    installed = os.path.join(_PACKAGE, "include")
    in_checkout = os.path.join(os.path.dirname(os.path.dirname(_PACKAGE)), "include")
    for folder in (installed, in_checkout):
        if os.path.isfile(os.path.join(folder, "cudnn_frontend.h")):
            return folder
    raise FileNotFoundError(f"{installed} has no cudnn_frontend.h; install cudnn-frontend again")


def get_cmake_dir() -> str:
    """The value of `cudnn_frontend_DIR` with which CMake's `find_package(cudnn_frontend)` finds these headers."""
    folder = os.path.join(_PACKAGE, "share", "cmake", "cudnn_frontend")
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"{folder} is missing: only a wheel has it. With a checkout, use add_subdirectory")
    return folder
