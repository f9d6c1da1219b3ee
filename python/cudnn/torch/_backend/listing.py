"""An FX graph as a plain list of lines, which can be pickled, and which runs with no generated code."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols
from torch.fx.node import map_aggregate, map_arg

from ..._graph.strides import row_major


class Meta(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    def stored(self) -> Meta:
        """How a region reads or writes it. PyTorch traces some results as expanded that are not."""
        is_expanded = any(size > 1 and not stride for size, stride in zip(self.shape, self.strides))
        return self._replace(strides=tuple(row_major(self.shape))) if is_expanded else self


def meta_of(value: Any) -> Any:
    """A Meta for a tensor, and a list for several results. A number stands for itself, and all else is None."""
    if isinstance(value, (tuple, list)):
        return [*map(meta_of, value)]
    if isinstance(value, Tensor):
        if value.layout != torch.strided or value.is_nested or value.is_neg():
            return None
        return Meta(tuple(map(int, value.shape)), tuple(map(int, value.stride())), value.dtype, value.device)
    return int(value) if isinstance(value, torch.SymInt) else value if isinstance(value, (int, float)) else None


@dataclasses.dataclass(eq=False, repr=False)
class Line:
    """A call, whose arguments may be earlier lines. An input has no target."""

    target: Any
    args: Any = ()
    kwargs: Any = dataclasses.field(default_factory=dict)
    meta: Any = None
    is_pure: bool = True  # It may move past other lines, and be dropped if nothing reads it.
    is_fixed: bool = True  # Its sizes, or its value if it is a number, follow from the sizes of the inputs.

    @functools.cached_property
    def operands(self) -> list[Line]:
        return lines_in((self.args, self.kwargs))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"target": str(self.target) if isinstance(self.target, OpOverload) else self.target}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self.target, str):
            self.target = operator.attrgetter(self.target)(torch.ops)


def replaced(arguments: Any, by: Callable[[Line], Any]) -> Any:
    return map_aggregate(arguments, lambda x: by(x) if type(x) is Line else x)


def lines_in(arguments: Any) -> list[Line]:
    found: list[Line] = []
    replaced(arguments, found.append)
    return found


def _constant(value: Any) -> Any:
    return value


def _is_fixed(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(_is_fixed, value))
    is_symbolic = isinstance(value, (Tensor, torch.SymInt, torch.SymBool))
    return not (isinstance(value, torch.SymFloat) or (is_symbolic and free_unbacked_symbols(value)))


class Listing:
    def __init__(self, inputs: list[Line], lines: list[Line], outputs: Any) -> None:
        """Lines that nothing needs are dropped."""
        needed, self._last_reads = set(lines_in(outputs)), {}
        for line in reversed(lines):
            if line in needed or not line.is_pure:
                self._last_reads[line] = set(line.operands) - needed
                needed.update(line.operands)
        self.inputs, self.lines, self.outputs = inputs, [*reversed(self._last_reads)], outputs
        self._last_reads = {line: self._last_reads[line] for line in self.lines}  # pickle then needs no recursion.

    def __reduce__(self) -> Any:
        return Listing, (self.inputs, self.lines, self.outputs)

    def run(self, arguments: list[Any], metas: dict[Line, Any] | None = None) -> Any:
        """Empties `arguments`, and lets go of each value after its last use. `metas` gets that of every line."""
        values = dict(zip(self.inputs, arguments))
        arguments.clear()
        if metas is not None:
            metas.update((line, meta_of(value)) for line, value in values.items())
        for line, ended in self._last_reads.items():
            args, kwargs = replaced((line.args, line.kwargs), values.__getitem__)
            values[line] = line.target(*args, **kwargs)
            if metas is not None:
                metas[line] = meta_of(values[line])
            del args, kwargs
            for operand in ended:
                del values[operand]
        return replaced(self.outputs, values.__getitem__)

    def at_one_size(self, metas: dict[Line, Any]) -> Listing:
        """A copy with these metas, in which the numbers that follow from sizes are constants."""
        copies: dict[Line, Line] = {}

        def copy(line: Line) -> Any:
            return metas[line] if line.is_fixed and isinstance(metas[line], (int, float)) else copies[line]

        for line in self.inputs + self.lines:
            args, kwargs = replaced((line.args, line.kwargs), copy)
            copies[line] = dataclasses.replace(line, args=args, kwargs=kwargs, meta=metas[line])
        inputs, lines = ([copies[line] for line in group] for group in (self.inputs, self.lines))
        return Listing(inputs, lines, replaced(self.outputs, copy))


def _values(nodes: Iterable[Any]) -> Iterator[Any]:
    return (node.meta.get("val") for node in nodes)


def is_static(module: torch.fx.GraphModule) -> bool:
    inputs: Sequence[Any] = [*_values(module.graph.find_nodes(op="placeholder"))]
    return not any(free_symbols(x) for x in inputs if isinstance(x, (Tensor, torch.SymInt, torch.SymFloat)))


def listing_of(module: torch.fx.GraphModule) -> Listing:
    """Its lines have metas only if the module is static."""
    made: dict[Any, Line] = {}
    has_metas = is_static(module)
    *nodes, output = module.graph.nodes
    for node, value in zip(nodes, _values(nodes)):
        if node.op == "get_attr":
            line = Line(functools.partial(_constant, operator.attrgetter(node.target)(module)))
        elif node.op == "placeholder":
            line = Line(None)
        else:
            line = Line(node.target, *map_arg((node.args, node.kwargs), made.__getitem__))
            # A collective must keep its place among the others, and another library's operator may be one.
            line.is_pure = getattr(node.target, "namespace", "aten") in _PURE and not node.is_impure()
        line.is_fixed = "val" in node.meta and _is_fixed(value)
        line.meta = meta_of(value) if has_metas and line.is_fixed else None
        made[node] = line
    inputs, lines = ([x for x in made.values() if (x.target is None) == is_input] for is_input in (True, False))
    return Listing(inputs, lines, map_arg(output.args[0], made.__getitem__))


_PURE = "aten", "prims", "cudnn_frontend"
