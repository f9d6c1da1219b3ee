"""The operations of pygraph on matrices and shapes."""

from __future__ import annotations

from collections.abc import Sequence

from . import _compiled_module as native
from ._compiled_module import reduction_mode, tensor
from ._nodes import NOT_SET, DataType, NodeGraph


class Operations(NodeGraph):
    def matmul(
        self, A: tensor, B: tensor, compute_data_type: DataType = NOT_SET, padding: float = 0.0, name: str = ""
    ) -> tensor:
        """[...,M,K] x [...,K,N]. Batch dims may differ by a whole factor."""
        return self._one("matmul", name, compute_data_type, {"A": A, "B": B}, padding=padding)

    def reduction(
        self, input: tensor, mode: reduction_mode, compute_data_type: DataType = NOT_SET, name: str = ""
    ) -> tensor:
        """Set the result's dims to choose the axes: 1 reduces."""
        return self._one("reduction", name, compute_data_type, {"X": input}, mode=mode)

    def reshape(
        self, input: tensor, name: str = "", reshape_mode: native.reshape_mode = native.reshape_mode.VIEW_ONLY
    ) -> tensor:
        """Set the result's dims and strides. LOGICAL needs cuDNN 9.22."""
        return self._one("reshape", name, NOT_SET, {"X": input}, reshape_mode=reshape_mode)

    def transpose(
        self, input: tensor, permutation: Sequence[int], compute_data_type: DataType = NOT_SET, name: str = ""
    ) -> tensor:
        """Axis i of the result is axis `permutation[i]` of the input. Needs cuDNN 9.22."""
        return self._one("transpose", name, compute_data_type, {"X": input}, permutation=list(permutation))

    def block_scale_dequantize(
        self,
        input: tensor,
        descale: tensor,
        block_size: int | Sequence[int],
        is_negative_scale: bool = False,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> tensor:
        """Multiplies each block of `input` by its own scale. The result must stay virtual."""
        sizes = [block_size] if isinstance(block_size, int) else list(block_size)
        ports = {"X": input, "scale": descale}
        return self._one(
            "block_scale_dequantize",
            name,
            compute_data_type,
            ports,
            block_size=sizes,
            is_negative_scale=bool(is_negative_scale),
        )
