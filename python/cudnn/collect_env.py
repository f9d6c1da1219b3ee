"""The facts of `python -m cudnn doctor`, for a bug report: `python -m cudnn.collect_env`."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Mapping

from ._cli import doctor


def collect_env_info() -> dict[str, dict[str, str]]:
    """Sections, each with texts by name. Libraries are opened in other processes."""
    settings = ("CUDA", "CUDNN", "LD_LIBRARY_PATH", "LD_PRELOAD")
    return {
        "cuDNN Frontend": {
            name: f"{version} {place}".strip() for name, version, place in doctor.rows(*doctor.examine())
        },
        "Python / Platform": {
            "Python": platform.python_version(),
            "Python executable": sys.executable,
            "Platform": platform.platform(),
        },
        "Environment Variables": {name: x for name, x in sorted(os.environ.items()) if name.startswith(settings)},
    }


def format_report(report: Mapping[str, Mapping[str, str]]) -> str:
    """The result of `collect_env_info` as text."""
    return "\n\n".join(
        "\n".join([title, *(f"  {k}: {v}" for k, v in facts.items())]) for title, facts in report.items()
    )


def main() -> None:
    """Prints the report."""
    print(format_report(collect_env_info()))


if __name__ == "__main__":
    main()
