"""Finding the tensors of a pygraph, and showing it."""

from __future__ import annotations

import functools
import warnings
from collections import defaultdict

from .._compiled_module import _Graph, tensor

_MOST_INLINE_BOXES = 300


class TensorIndex:
    """Finds many tensors in one pass over a graph. Names and uids can change, so it is not kept."""

    def __init__(self, graph: _Graph) -> None:
        self._graph = graph

    @functools.cached_property
    def all(self) -> set[tensor]:
        return set(self._graph._tensors())

    @functools.cached_property
    def by_name(self) -> dict[str, list[tensor]]:
        found = defaultdict(list)
        for x in self._graph._tensors():
            found[x.name].append(x)
        return found

    @functools.cached_property
    def by_uid(self) -> dict[int, list[tensor]]:
        found = defaultdict(list)
        for x in filter(tensor._has_uid, self._graph._tensors()):
            found[x.uid].append(x)
        return found

    def find(self, key: str | int) -> tensor | None:
        found = self.by_name.get(key, []) if isinstance(key, str) else self.by_uid.get(key, [])
        if len(found) > 1:
            raise ValueError(f"{len(found)} tensors are known as {key!r}; give each a name or uid of its own")
        return found[0] if found else None


class Introspection(_Graph):
    @property
    def tensors(self) -> dict[str, tensor]:
        """The tensors by name. Those with no name, or with one that several share, are left out."""
        return {name: same[0] for name, same in TensorIndex(self).by_name.items() if name and len(same) == 1}

    def get_inputs(self) -> list[tensor]:
        """The tensors that no operation writes: in the order of first use, then the unused ones."""
        results = set(self._results())
        return [x for x in self._tensors() if x not in results]

    def get_outputs(self) -> list[tensor]:
        """The tensors that operations write and that are not virtual."""
        return [x for x in self._results() if not x.is_virtual]

    def find_tensor(self, name_or_uid: str | int) -> tensor | None:
        """The tensor itself, or None. A name that several tensors share is a ValueError."""
        return TensorIndex(self).find(name_or_uid)

    def to_svg(self, expand: bool = False) -> str:
        """The picture of `to_dot`, drawn by Graphviz. Without its program `dot` on the PATH, it is a RuntimeError."""
        from . import graphviz  # It imports subprocess, which `import cudnn` need not pay for.

        return graphviz.to_svg(self.to_dot(expand))

    def _repr_svg_(self) -> str | None:
        """For notebooks, which show the JSON in place of a picture that is empty, too large to read or not drawn."""
        try:
            return self.to_svg() if 0 < self._box_count() <= _MOST_INLINE_BOXES else None
        except RuntimeError as error:
            warnings.warn(str(error), stacklevel=2)
            return None
