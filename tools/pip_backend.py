"""The build backend: that of setuptools, which also asks for the headers that the user has not pointed to."""

from __future__ import annotations

import os

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403


def _headers() -> list[str]:
    """Only headers are used, so the module serves CUDA 12 too. Those of the newest cuDNN serve every cuDNN 9."""
    cuda = [f"nvidia-cuda-{part}==13.0.*" for part in ("runtime", "crt", "cccl")]
    cudnn = ["nvidia-cudnn-cu13>=9.29,<10"]
    return ([] if os.environ.get("CUDAToolkit_ROOT") else cuda) + ([] if os.environ.get("CUDNN_PATH") else cudnn)  # noqa: SIM112


def get_requires_for_build_wheel(config_settings: dict[str, str] | None = None) -> list[str]:
    return [*build_meta.get_requires_for_build_wheel(config_settings), *_headers()]


def get_requires_for_build_editable(config_settings: dict[str, str] | None = None) -> list[str]:
    return [*build_meta.get_requires_for_build_editable(config_settings), *_headers()]
