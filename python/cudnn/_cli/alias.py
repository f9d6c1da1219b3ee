"""The `alias` command: a wheel that meets other packages' requirement of nvidia-cudnn-frontend with this one."""

from __future__ import annotations

import argparse
import base64
import hashlib
import re
import zipfile
from pathlib import Path

from .._runtime.paths import get_include
from .outcome import YES, Outcome, Stop

_METADATA = """\
Metadata-Version: 2.1
Name: nvidia-cudnn-frontend
Version: {version}
Summary: A local alias of the independent cudnn-frontend. It is not NVIDIA's package, and holds no code.
Requires-Dist: cudnn-frontend
"""
_WHEEL = "Wheel-Version: 1.0\nGenerator: cudnn-frontend\nRoot-Is-Purelib: false\nTag: py3-none-any\n"
# TransformerEngine's build looks for the headers in the distribution of that name.
_HEADERS = ("cudnn_frontend*.h", "cudnn_frontend/*.h")


def _forwarding_headers() -> dict[str, str]:
    root = Path(get_include())
    names = sorted(file.relative_to(root).as_posix() for pattern in _HEADERS for file in root.glob(pattern))
    return {f"include/{name}": f'#include "{"../" * (name.count("/") + 1)}cudnn/include/{name}"\n' for name in names}


def _record(name: str, text: str) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(text.encode())}\n"


def alias(arguments: argparse.Namespace) -> Outcome:
    if not re.fullmatch(r"(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*))*", arguments.version):
        raise Stop(f"--version is {arguments.version!r}; it must be numbers with dots between them, such as 1.34.0")
    version = f"{arguments.version}+alias"  # PyPI accepts no such version, so it can only be local.
    stem = f"nvidia_cudnn_frontend-{version}"
    files = _forwarding_headers()
    files[f"{stem}.dist-info/METADATA"] = _METADATA.format(version=version)
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(_record(*file) for file in files.items()) + f"{record},,\n"
    wheel = Path(arguments.folder, f"{stem}-py3-none-any.whl").absolute()
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return Outcome(YES, str(wheel), {"wheel": str(wheel), "version": version})
