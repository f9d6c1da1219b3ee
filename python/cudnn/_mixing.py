"""Tells when NVIDIA's nvidia-cudnn-frontend shares this folder. It imports nothing that the other replaces."""

from __future__ import annotations

import os

CURE = "pip uninstall nvidia-cudnn-frontend cudnn-frontend, and then install just one of them"
_THEIRS, _OURS, _ENDING = "nvidia_cudnn_frontend-", "cudnn_frontend-", ".dist-info"


def _installed_beside(folder: str, prefix: str) -> tuple[str, list[str]]:
    """The version of a distribution that owns files of `folder`, and those files. An alias owns none.

    Every import runs this, and importlib.metadata would take longer than the rest of it.
    """
    site = os.path.dirname(folder)
    try:
        for name in os.listdir(site):
            if name.startswith(prefix) and name.endswith(_ENDING):
                with open(os.path.join(site, name, "RECORD"), encoding="utf-8", errors="replace") as record:
                    if files := [line.partition(",")[0] for line in record if line.startswith("cudnn/")]:
                        return name[len(prefix) : -len(_ENDING)], files
    except OSError:
        pass
    return "", []


def overlap(folder: str) -> str | None:
    """What to say if both distributions are installed in `folder`."""
    version, files = _installed_beside(folder, _THEIRS)
    if not files:
        return None
    name = f"NVIDIA's nvidia-cudnn-frontend {version}"
    return f"{name} is installed in {folder} too, so each has overwritten files of the other"


def loss(folder: str) -> str | None:
    """What to say if files of this distribution are gone."""
    sources = [file for file in _installed_beside(folder, _OURS)[1] if not file.endswith(".pyc")]
    gone = sorted(file for file in sources if not os.path.exists(os.path.join(os.path.dirname(folder), file)))
    if not gone:
        return None
    return (
        f"{folder} has lost {len(gone)} files, such as {gone[0]}, as when nvidia-cudnn-frontend is uninstalled from it"
    )


def warn() -> None:
    if text := overlap(os.path.dirname(__file__)):
        import warnings

        warnings.warn(f"{text}. Run {CURE}.", RuntimeWarning, stacklevel=3)
