"""The many ways in which a user of cudnn.Graph may refer to a tensor."""

from __future__ import annotations

import contextlib
import operator
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from .._compiled_module import tensor
from .introspection import TensorIndex
from .pygraph import pygraph


class Labels:
    def __init__(self, graph: pygraph) -> None:
        self._graph = graph
        self.by_port: dict[str, tensor] = {}  # By "<node>::<argument or result>".
        self._by_identity: dict[int, tuple[Callable[[], object], tensor]] = {}

    def of_array(self, array: object) -> tensor | None:
        reference, found = self._by_identity.get(id(array), (None, None))
        return found if reference and reference() is array else None

    def add_array(self, array: object, described: tensor) -> tensor:
        """The array was only an example, so its memory is not held if that can be avoided."""
        try:
            self._by_identity[id(array)] = weakref.ref(array), described
        except TypeError:
            self._by_identity[id(array)] = (lambda: array), described
        return described

    @contextlib.contextmanager
    def in_callbacks(self) -> Iterator[None]:
        """The build calls a score_mod, with a pygraph. An array stands for the same tensor there as here."""
        graph = self._graph
        alive = [(reference(), x) for reference, x in self._by_identity.values()]
        graph._bound.update((id(array), x) for array, x in alive if array is not None)
        try:
            yield
        finally:
            for x, array in graph._bindings.items():
                self.add_array(array, x)
            graph._unbind()

    def find_all(self, keys: Iterable[Any]) -> list[tensor]:
        index = TensorIndex(self._graph)
        return [self.find(key, index) for key in keys]

    def keys(self, tensors: Iterable[tensor]) -> list[str | tensor]:
        """For each tensor its name, if that leads back to it, and else itself."""
        index = TensorIndex(self._graph)

        def is_named(x: tensor) -> bool:
            return self.by_port[x.name] is x if x.name in self.by_port else index.by_name.get(x.name) == [x]

        return [x.name if x.name and is_named(x) else x for x in tensors]

    def find(self, key: Any, index: TensorIndex | None = None) -> tensor:
        index = index or TensorIndex(self._graph)
        found: tensor | None
        if isinstance(key, tensor):
            found, shown = key if key in index.all else None, f"the tensor {describe(key)}"
        elif isinstance(key, str):
            found, shown = self.by_port.get(key) or index.find(key), f"the name {key!r}"
        elif hasattr(key, "__dlpack__"):
            found, shown = self.of_array(key), f"the array of shape {tuple(getattr(key, 'shape', ()))}"
        elif hasattr(key, "__index__"):
            found, shown = index.find(operator.index(key)), f"the uid {key}"
        else:
            raise ValueError(f"{key!r} is no name, uid, cudnn.tensor or array that the graph was built with")
        if found is None:
            real = ", ".join(describe(x) for x in self._graph._tensors() if not x.is_virtual)
            raise ValueError(f"the graph does not know {shown}; it has {real}")
        return found


def describe(x: tensor) -> str:
    return repr(x.name) if x.name else f"(uid {x.uid})" if x._has_uid() else f"(unnamed, {x.dim})"
