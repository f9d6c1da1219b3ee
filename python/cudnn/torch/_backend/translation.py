"""Turns lines into one graph, by the rules."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterator
from typing import Any

import torch

from ... import cudnnGraphNotSupportedError
from ..._graph.strides import is_packed
from . import elements, layers  # noqa: F401 - They add their rules.
from .draft import EXACT, RULES, TYPES, Draft, Left, Value
from .listing import Line, Meta, replaced
from .views import VIEWS

DEVICE = "cuda"
_MOST_AXES = 8


def metas_in(meta: Any) -> Iterator[Any]:
    """A result that was not asked for has none."""
    return (x for x in (meta if type(meta) is list else [meta]) if x is not None)


def _objection(line: Line) -> str | None:
    if not line.is_fixed:
        return "a size or a number in it depends on the data"
    for meta in metas_in(line.meta) if line.meta is not None else [None]:
        if not isinstance(meta, Meta):
            return "it works on something that is no plain tensor"
        if meta.device.type != DEVICE:
            return f"it has a tensor on the device {meta.device.type}"
        if meta.dtype not in TYPES:
            return f"it has a tensor of the type {meta.dtype}"
        if 0 in meta.shape or len(meta.shape) > _MOST_AXES:
            return "it has an empty tensor" if 0 in meta.shape else f"it has a tensor with over {_MOST_AXES} axes"
    return None


def is_view(line: Line) -> bool:
    """Whether it is one that a graph can take."""
    if line.target is operator.getitem:
        return is_view(line.args[0])
    if line.target not in VIEWS or any(map(_objection, (line, *line.operands))):
        return False
    if line.target is torch.ops.aten.as_strided.default:  # PyTorch's own formulas use it as a reshape.
        return len(line.args) == 3 and _even_runs(line.meta) == _even_runs(line.args[0].meta)
    return True


def _even_runs(meta: Meta) -> list[tuple[int, int]]:
    """The sizes and strides, with the axes merged that can be. Views that differ by a reshape have the same."""
    runs: list[tuple[int, int]] = []
    for size, stride in zip(meta.shape, meta.strides):
        if size > 1:
            runs.append((size * runs.pop()[0] if runs and runs[-1][1] == size * stride else size, stride))
    return runs


def root(line: Line) -> Line:
    """The line whose memory it has."""
    while is_view(line):
        line = line.args[0]
    return line


class Translation:
    """What its lines read from outside becomes an input, whose uid is its position in `inputs`."""

    def __init__(self, **machine: Any) -> None:
        self.draft = Draft(**machine)
        self.inputs: list[Line] = []
        self.values: dict[Line, Any] = {}

    def add(self, line: Line) -> None:
        if line.target is operator.getitem:
            self.values[line] = self.values[line.args[0]][line.args[1]]
            return
        results = self._apply(RULES[line.target], line)
        if type(line.meta) is list:
            self.values[line] = [x and meta and self.draft.settled(x, meta) for x, meta in zip(results, line.meta)]
        else:
            self.values[line] = self.draft.settled(results, line.meta)

    def _apply(self, rule: Any, line: Line) -> Any:
        args, kwargs = replaced((line.args, line.kwargs), self._read)
        is_float = any(meta.dtype.is_floating_point for meta in metas_in(line.meta))
        self.draft.result, self.draft.work = line.meta, torch.float32 if is_float else torch.int64
        return rule(self.draft, *args, **kwargs)

    def _read(self, line: Line) -> Value | list[Value]:
        if line not in self.values:
            if not is_view(line):
                self.values[line] = self.draft.input(line.meta.stored(), len(self.inputs))
                self.inputs.append(line)
            elif self._shows_root(line):
                self.values[line] = self._read(root(line))
            else:
                self.values[line] = self._apply(VIEWS[line.target], line)
        found: Value = self.values[line]
        return dataclasses.replace(found, strides=line.meta.strides) if type(line.meta) is Meta else found

    @staticmethod
    def _shows_root(line: Line) -> bool:
        """Whether views have undone each other, as the two transposes of a weight's gradient do."""
        meta = line.meta
        return type(meta) is Meta and meta == root(line).meta and is_packed(meta.shape, meta.strides)


def reason_to_leave(line: Line) -> str | None:
    """Why no graph can have the line. It is tried in a graph of its own."""
    if line.target not in RULES:
        if getattr(line.target, "namespace", "") == "cudnn_frontend":
            return "it is this library's already"
        return "it changes an input" if line.target is torch.ops.aten.copy_.default else "there is no rule for it"
    if objection := next(filter(None, map(_objection, (line, *line.operands))), None):
        return objection
    metas = [meta for each in (line, *line.operands) for meta in metas_in(each.meta)]
    if len({meta.device for meta in metas}) > 1:
        return "it has tensors on several devices"
    if line.target not in EXACT and not metas[0].dtype.is_floating_point:
        return "it computes with integers"
    trial = Translation()
    trial.values.update({x: trial.draft.input(x.meta, uid) for uid, x in enumerate(dict.fromkeys(line.operands))})
    try:
        trial.add(line)
        for result in filter(None, metas_in(trial.values[line])):
            result.tensor.set_output(True)
        trial.draft.graph.validate()
    except (Left, RuntimeError, cudnnGraphNotSupportedError) as error:
        return str(error)
    return None
