"""Finding the tensors of a pygraph, and showing it."""

from __future__ import annotations

from .._compiled_module import _Graph, tensor

_MOST_INLINE_BOXES = 300


class Introspection(_Graph):
    @property
    def tensors(self) -> dict[str, tensor]:
        """The tensors by name. Those with no name, or with one that several share, are left out."""
        found: dict[str, list[tensor]] = {}
        for x in self._tensors():
            found.setdefault(x.name, []).append(x)
        return {name: same[0] for name, same in found.items() if name and len(same) == 1}

    def get_inputs(self) -> list[tensor]:
        """The tensors that no operation writes: in the order of first use, then the unused ones."""
        results = set(self._results())
        return [x for x in self._tensors() if x not in results]

    def get_outputs(self) -> list[tensor]:
        """The tensors that operations write and that are not virtual."""
        return [x for x in self._results() if not x.is_virtual]

    def find_tensor(self, name_or_uid: str | int) -> tensor | None:
        """The tensor itself, or None. A name that several tensors share is a ValueError."""
        if isinstance(name_or_uid, str):
            found = [x for x in self._tensors() if x.name == name_or_uid]
        else:
            found = [x for x in self._tensors() if x._has_uid() and x.uid == name_or_uid]
        if len(found) > 1:
            raise ValueError(f"{len(found)} tensors are known as {name_or_uid!r}; give each a name or uid of its own")
        return found[0] if found else None

    def to_svg(self, expand: bool = False) -> str:
        """The picture of `to_dot`, laid out by Graphviz if `dot` is on the PATH, and else by the library."""
        from . import svg  # It imports subprocess, which `import cudnn` need not pay for.

        return svg.by_graphviz(self.to_dot(expand)) or svg.draw(*self._picture(expand))

    def _repr_svg_(self) -> str | None:
        """For notebooks, which show the JSON in place of a picture that is empty or too large to read."""
        return self.to_svg() if 0 < len(self._picture(False)[2]) <= _MOST_INLINE_BOXES else None
