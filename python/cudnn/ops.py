"""In NVIDIA's package this module holds NVIDIA's own kernels. Asking for any of them is an ImportError here."""

from typing import NoReturn

from ._absent import explain


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(name) if name.startswith("_") else ImportError(explain(f"{__name__}.{name}"), name=__name__)
