"""Acts on a module once the program imports it, without importing it."""

from __future__ import annotations

import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

_actions: dict[str, Callable[[Any], None]] = {}


def _act(name: str, module: ModuleType) -> None:
    try:
        _actions[name](module)
    except (AttributeError, ImportError, TypeError) as error:  # Another release must not break the program's import.
        warnings.warn(f"cudnn.torch could not register itself with {name}: {error!r}", stacklevel=2)


class _Loader:
    """Stands in for a module's loader until that has run."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _act(self._spec.name, module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _actions:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                loader: Any = _Loader(spec)
                spec.loader = spec.loader and loader
                return spec
        return None


_finder = _Finder()


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    _actions[name] = action
    if sys.modules.get(name) is not None:
        _act(name, sys.modules[name])
    elif _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
