"""What `cudnn.reference` does and returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._compiled_module import tensor
from .evaluation import evaluate
from .formats import Array
from .given import read_inputs, read_masks, require_all
from .layout import Layout
from .structure import Structure


class Outputs(Mapping[Any, Array]):
    """The arrays of a graph's outputs, by tensor, uid or name."""

    def __init__(self, structure: Structure, arrays: dict[tensor, Array]) -> None:
        self._structure, self._arrays = structure, arrays

    def __getitem__(self, key: Any) -> Array:
        found = self._structure.find(key)
        if found not in self._arrays:
            raise KeyError(f"tensor {found.name!r} is no output")
        return self._arrays[found]

    def __iter__(self) -> Iterator[tensor]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{x.name!r}: {array!r}" for x, array in self._arrays.items()) + "}"


@np.errstate(all="ignore")
def reference(graph: object, inputs: Mapping[Any, Any] | None, rounded: bool, random_mask: Any) -> Outputs:
    structure = Structure(graph)
    values = read_inputs(structure, inputs)
    require_all(structure, values)
    values = {x: np.zeros(x.dims) for x in structure.inputs if x not in values} | values
    evaluation, arrays = evaluate(structure, values, read_masks(structure, random_mask)), {}
    for x in structure.outputs:
        array = evaluation.values[x].value if rounded else evaluation.unrounded[x].value
        array = Layout(structure, x, values).pack(array) if x.offsets else array
        arrays[x.handle] = array.astype(x.format.dtype if rounded else np.float64, order="C")
    return Outputs(structure, arrays)
