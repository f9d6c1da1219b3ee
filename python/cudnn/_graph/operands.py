"""What every operation of pygraph takes beside its own arguments: arrays in place of tensors, and `out_dims`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable

from .._compiled_module import data_type, tensor
from ..datatypes import _is_array
from .nodes import NodeGraph

_Method = Callable[..., Any]
Convert = Callable[[Any, str], tensor]  # Gets an array and the suffix for its place in a list: "" or "::<i>".
_NO_ARRAYS = frozenset({tensor, data_type, str, int, float, bool, type(None)})  # Nor do they hold any.


def operations(cls: type) -> Iterator[tuple[str, _Method]]:
    """The public methods that a graph class inherits from its families of operations."""
    for family in cls.__mro__[1:]:
        if issubclass(family, NodeGraph):
            yield from ((name, x) for name, x in vars(family).items() if inspect.isfunction(x) and name[0] != "_")


class Operands:
    """Knows which arguments of an operation hold tensors. An array elsewhere, such as a padding, is plain data."""

    def __init__(self, method: _Method) -> None:
        parameters = list(inspect.signature(method).parameters.values())[1:]
        self.positional = [x.name for x in parameters if x.kind == x.POSITIONAL_OR_KEYWORD]
        self.names = {x.name for x in parameters if "tensor" in str(x.annotation) or x.name == "dropout"}
        self._may_be_numbers = {x.name for x in parameters if "float" in str(x.annotation)}

    def convert(self, name: str, value: Any, convert: Convert) -> Any:
        """Replaces the tensors and arrays in the argument `name`."""
        if name not in self.names:
            return value
        if isinstance(value, (tuple, list)):
            items = [self._one(x, f"::{i}", convert, name == "dropout" and i == 0) for i, x in enumerate(value)]
            return tuple(items) if isinstance(value, tuple) else items
        return self._one(value, "", convert, name in self._may_be_numbers)

    @staticmethod
    def _one(value: Any, suffix: str, convert: Convert, may_be_number: bool) -> Any:
        is_array = _is_array(value) and not (may_be_number and getattr(value, "ndim", None) == 0)
        return convert(value, suffix) if is_array or isinstance(value, tensor) else value


def _set_dims(operation: str, results: Any, out_dims: Any) -> None:
    listed = [x for x in (results if isinstance(results, list) else [results]) if x is not None]
    ports = {x.get_name().rpartition("::")[2]: x for x in listed}
    for port, dims in out_dims.items() if isinstance(out_dims, Mapping) else [(next(iter(ports)), out_dims)]:
        if port not in ports:
            raise ValueError(f"{operation}: out_dims names {port!r}, but the results are {', '.join(ports)}")
        ports[port].set_dim(dims)


def extend(operation: str, method: _Method) -> _Method:
    """The method, taking arrays and `out_dims`: the dims of the first result, or a dict of dims by result name."""
    operands = Operands(method)

    def bound(graph: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def bind(value: Any, _: str) -> tensor:
            made: tensor = value if isinstance(value, tensor) else graph._bind(value)
            return made

        named = [operands.convert(name, value, bind) for name, value in zip(operands.positional, args)]
        return (*named, *args[len(named) :]), {name: operands.convert(name, x, bind) for name, x in kwargs.items()}

    @functools.wraps(method)
    def extended(self: Any, *args: Any, out_dims: Any = None, **kwargs: Any) -> Any:
        if not _NO_ARRAYS.issuperset(map(type, (*args, *kwargs.values()))):
            args, kwargs = bound(self, args, kwargs)
        results = method(self, *args, **kwargs)
        if out_dims is not None:
            _set_dims(operation, results, out_dims)
        return results

    signature = inspect.signature(method)
    extra = inspect.Parameter("out_dims", inspect.Parameter.KEYWORD_ONLY, default=None)
    parameters = sorted([*signature.parameters.values(), extra], key=lambda x: x.kind)
    extended.__dict__["__signature__"] = signature.replace(parameters=parameters)
    extended.__name__, extended.__qualname__ = operation, f"pygraph.{operation}"
    return extended
