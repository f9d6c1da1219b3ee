"""The names that `import cudnn` does not bind: modules that load on first use, and NVIDIA's own kernels."""

from __future__ import annotations

import importlib
import importlib.machinery
import re
import sys
from types import ModuleType
from typing import NoReturn

_LATE = ("collect_env", "experimental", "ops")
_KERNELS = (
    r"(?i)[nbd]sa|api_base|engines|graph_types|nodes|node|nodetype|graphcontext|(?-i:Tensor)"
    r"|(frost|cutedsl|sdpa|gnn|gemm|grouped_gemm|hstu|mhc|moe_ep|linear_attention)(_.*)?"
    r"|.*(causal_conv1d|sparse_attention|sm\d\d).*"
)


def explain(name: str) -> str:
    return f"{name} belongs to NVIDIA's own kernels, which are outside cuDNN; this library has only cuDNN's graph API"


def late_attribute(name: str) -> ModuleType:
    if name in _LATE:
        return importlib.import_module(f"cudnn.{name}")
    reason = f": {explain('it')}" if re.fullmatch(_KERNELS, name) else ""
    raise AttributeError(f"module 'cudnn' has no attribute {name!r}{reason}")


class _Finder:
    """The last one that Python asks. `from cudnn import X` comes here too, once there is no such attribute."""

    def find_spec(self, name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith("cudnn.") or not re.fullmatch(_KERNELS, name.removeprefix("cudnn.")):
            return None
        return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> NoReturn:
        raise ImportError(explain(spec.name), name=spec.name)

    exec_module = create_module


def install() -> None:
    sys.meta_path.append(_Finder())
