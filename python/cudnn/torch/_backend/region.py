"""Lines that run as one graph."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import Tensor

from ... import cudnnGraphNotSupportedError, numerical_note, pygraph
from .._cudnn import plans
from .._dispatch.ops import on_device
from .listing import Line, Meta
from .translation import Translation, metas_in

MACHINE: dict[str, Any] = {}  # The arguments of a graph that is not for the current GPU.


def _fitted(x: Tensor, line: Line, meta: Meta) -> Tensor:
    """The tensor, or a copy with the strides and the alignment that the graph was built for."""
    if x.shape != meta.shape or x.dtype != meta.dtype:
        source = line.args[0].target if line.target is operator.getitem else line.target
        raise RuntimeError(
            f"{source or 'an input'} gave {x.dtype} {list(x.shape)}, but was traced to give {meta.dtype} "
            f"{list(meta.shape)}; its fake kernel is wrong"
        )
    if x.stride() == meta.strides and not x.data_ptr() % 16:
        return x
    return plans.empty_strided(meta.shape, meta.strides, meta.dtype).copy_(x)


class Region:
    """Once it is built, it is a function from the values of `inputs` to those of `outputs`."""

    def __init__(self, lines: list[Line], outputs: list[Line]) -> None:
        translation = Translation(**MACHINE)
        for line in lines:
            translation.add(line)
        self.inputs, self.outputs = translation.inputs, outputs
        for uid, line in enumerate(outputs, len(self.inputs)):
            translation.draft.output(translation.values[line], line.meta.stored(), uid)
        self.graph: pygraph = translation.draft.graph
        self.graph.check_buffers = False
        self.device = next(metas_in(lines[0].meta)).device
        self._uids = tuple(range(len(self.inputs) + len(outputs)))
        self._inputs = [line.meta.stored() for line in self.inputs]
        self._outputs = [line.meta.stored()[:3] for line in outputs]
        self._workspace = 0

    def build(self, deterministic: bool) -> str | None:
        """Gives the reason if it fails."""
        if deterministic:
            self.graph.deselect_numeric_notes([numerical_note.NONDETERMINISTIC])
        try:
            with on_device(self.device):
                self.graph._build_precompiled_parts()
        except cudnnGraphNotSupportedError as error:
            return str(error)
        self._workspace = self.graph.get_workspace_size()
        return None

    def __call__(self, *arguments: Tensor) -> list[Tensor]:
        with on_device(self.device):
            buffers = [*map(_fitted, arguments, self.inputs, self._inputs)]
            results = [plans.empty_strided(*meta) for meta in self._outputs]
            self._launch(buffers + results, plans.empty_strided((self._workspace,), (1,), torch.uint8))
        return results

    def _launch(self, buffers: list[Tensor], workspace: Tensor) -> None:
        self.graph.execute(buffers, workspace, tensor_uids=self._uids)
