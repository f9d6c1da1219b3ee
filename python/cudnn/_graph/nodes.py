"""How the methods of pygraph add a node: by the names that the C++ node gives its ports and fields."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any, Callable, Union

from .._compiled_module import _Graph, data_type, tensor

DataType = Union[data_type, Any]  # Or another library's dtype.
ScoreMod = Callable[[Any, tensor], tensor]
NOT_SET = data_type.NOT_SET


class NodeGraph(_Graph):
    def __init__(self, *shared: _Graph) -> None:
        super().__init__(*shared)
        self._callbacks: list[ScoreMod] = []
        self._bindings: dict[tensor, Any] = {}  # The arrays that operations were given. C++ reads it in execute.
        self._bound: dict[int, tensor] = {}  # The reverse, by the array's id.

    def _node(
        self,
        operation: str,
        name: str,
        compute_data_type: DataType,
        inputs: Mapping[str, object],
        outputs: Mapping[str, object] | None = None,
        callbacks: Mapping[str, ScoreMod | None] | None = None,
        **fields: object,
    ) -> list[Any]:
        """Returns the node's results, with None for those that it does not produce. None leaves a field unset."""
        traced = {
            role: self._hold(role, function) for role, function in (callbacks or {}).items() if function is not None
        }
        return self._add_node(operation, name, compute_data_type, dict(inputs), dict(outputs or {}), fields, traced)

    def _one(self, operation: str, name: str, compute: DataType, inputs: dict[str, Any], **fields: Any) -> tensor:
        """`_node`, for an operation with one result and only inputs and fields."""
        result: tensor = self._add_node(operation, name, compute, inputs, {}, fields, {})[0]
        return result

    def _view(self, inner: _Graph) -> Any:
        """The graph that a callback adds to, with all the methods of this one."""
        view = type(self).__new__(type(self))
        NodeGraph.__init__(view, inner)
        view._bindings, view._bound = self._bindings, self._bound
        return view

    def _hold(self, role: str, function: ScoreMod) -> Callable[[_Graph, tensor], tensor]:
        """C++ gets a weak reference: a callback often refers to its graph, and that cycle must stay collectable."""
        if not callable(function):
            raise TypeError(f"{role} must be a function of (graph, tensor), not {type(function).__name__}")
        self._callbacks.append(function)
        owner, position = weakref.ref(self), len(self._callbacks) - 1

        def trace(inner: _Graph, scores: tensor) -> tensor:
            graph = owner()
            if graph is None:
                raise RuntimeError(f"the graph that {role} was given to no longer exists")
            result = graph._callbacks[position](graph._view(inner), scores)
            if not isinstance(result, tensor):
                raise TypeError(f"{role} must return a cudnn.tensor, not {type(result).__name__}")
            return result

        return trace
