"""The operations of pygraph on matrices and shapes."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any, Callable

from .. import _compiled_module as native
from .._compiled_module import reduction_mode, tensor
from ..datatypes import _to_data_type
from .convolutions import ConvolutionOperations
from .nodes import NOT_SET, DataType
from .norms import NormOperations

Reducer = Callable[[Any, list[tensor], list[tensor]], Sequence[tensor]]


class Operations(ConvolutionOperations, NormOperations):
    def matmul(
        self, A: tensor, B: tensor, compute_data_type: DataType = NOT_SET, padding: float = 0.0, name: str = ""
    ) -> tensor:
        """[...,M,K] x [...,K,N]. Ranks broadcast as in NumPy, and batch dims may differ by a whole factor."""
        return self._one("matmul", name, compute_data_type, {"A": A, "B": B}, padding=padding)

    def reduction(
        self,
        input: tensor,
        mode: reduction_mode,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
        group_offset: tensor | None = None,
    ) -> tensor:
        """Set the result's dims to choose the axes: 1 reduces."""
        return self._one("reduction", name, compute_data_type, {"X": input, "GROUP_OFFSET": group_offset}, mode=mode)

    def custom_reduction(
        self,
        inputs: Sequence[tensor],
        reducer: Reducer,
        reducer_semantic_key: str,
        reduction_dims: Sequence[int],
        identity_values: Sequence[object],
        *,
        compute_data_types: Sequence[DataType] | None = None,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> list[tensor]:
        """Reduces tensors of equal dims together, along `reduction_dims`. Gives one result for each.

        `reducer(graph, left, right)` combines two partial results, each a list of scalars, by pointwise operations.
        It must be associative and commutative. `cudnn.reduction_modifiers` has some.
        """
        if len(identity_values) != len(inputs):
            raise ValueError(f"custom_reduction: it has {len(inputs)} inputs but {len(identity_values)} identities")

        def trace(inner: native._Graph, left: list[tensor], right: list[tensor]) -> Sequence[tensor]:
            results = reducer(self._view(inner), left, right)
            if not isinstance(results, (list, tuple)) or not all(isinstance(x, tensor) for x in results):
                raise TypeError(f"the reducer {reducer_semantic_key!r} must return a list of tensors, not {results!r}")
            return results

        types = [_to_data_type(x) for x in compute_data_types or [compute_data_type] * len(inputs)]
        return self._custom_reduction(inputs, trace, reduction_dims, types, name)

    def reshape(
        self,
        input: tensor,
        name: str = "",
        reshape_mode: native.reshape_mode = native.reshape_mode.VIEW_ONLY,
        *,
        compute_data_type: DataType = NOT_SET,
    ) -> tensor:
        """Set the result's dims and strides. VIEW_ONLY reads the same memory anew; LOGICAL keeps row-major order."""
        return self._one("reshape", name, compute_data_type, {"X": input}, reshape_mode=reshape_mode)

    def transpose(
        self, input: tensor, permutation: Sequence[int], compute_data_type: DataType = NOT_SET, name: str = ""
    ) -> tensor:
        """Axis i of the result is axis `permutation[i]` of the input."""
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

    def block_scale_quantize(
        self,
        input: tensor,
        block_size: int,
        axis: int | None = None,
        transpose: bool = False,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> list[Any]:
        """Gives the quantized tensor and the scale of each block along `axis`, by default the last."""
        ports = {"X": input}
        return self._node(
            "block_scale_quantize",
            name,
            compute_data_type,
            ports,
            block_size=block_size,
            axis=axis,
            transpose=bool(transpose),
        )

    def matmul_fp8(
        self,
        A: tensor,
        B: tensor,
        descale_a: tensor,
        descale_b: tensor,
        scale_c: tensor | None = None,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> list[Any]:
        """With t = descale_a * descale_b * (A @ B), gives scale_c * t and, if it is made an output, max |t|."""
        ports = {"A": A, "B": B, "Descale_A": descale_a, "Descale_B": descale_b, "Scale_C": scale_c}
        return self._node("matmul_fp8", name, compute_data_type, ports)

    def moe_grouped_matmul(
        self,
        token: tensor,
        weight: tensor,
        first_token_offset: tensor,
        token_index: tensor | None = None,
        token_ks: tensor | None = None,
        mode: native.moe_grouped_matmul_mode = native.moe_grouped_matmul_mode.NONE,
        compute_data_type: DataType = native.data_type.FLOAT,
        top_k: int = 0,
        name: str = "",
    ) -> tensor:
        """Each run of the tokens [1,T,K] times its expert's weight [experts,K,N]. Needs cuDNN 9.15."""
        ports = {
            "Token": token,
            "Weight": weight,
            "FirstTokenOffset": first_token_offset,
            "TokenIndex": token_index,
            "TokenKs": token_ks,
        }
        return self._one("moe_grouped_matmul", name, compute_data_type, ports, mode=mode, top_k=top_k)

    def moe_grouped_matmul_bwd(
        self,
        doutput: tensor,
        token: tensor,
        first_token_offset: tensor,
        compute_data_type: DataType = native.data_type.FLOAT,
        name: str = "",
    ) -> tensor:
        """The gradient of the weights. Needs cuDNN 9.22."""
        ports = {"DOutput": doutput, "Token": token, "FirstTokenOffset": first_token_offset}
        return self._one("moe_grouped_matmul_bwd", name, compute_data_type, ports)

    def rope(
        self,
        input: tensor,
        freqs: tensor,
        output_scale: float = 1.0,
        rope_dim: int = 0,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> tensor:
        """Rotates the last `rope_dim` channels of [B,H,S,D] by the angles [S,1,1,rope_dim]."""
        ports = {"INPUT": input, "FREQS": freqs}
        return self._one("rope", name, compute_data_type, ports, output_scale=output_scale, rope_dim=rope_dim)

    def rope_backward(
        self,
        dY: tensor,
        freqs: tensor,
        output_scale: float = 1.0,
        rope_dim: int = 0,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> tensor:
        """Rotates by the negated angles."""
        ports = {"DY": dY, "FREQS": freqs}
        return self._one("rope_backward", name, compute_data_type, ports, output_scale=output_scale, rope_dim=rope_dim)

    def rng(
        self, seed: tensor, offset: tensor, dim: Sequence[int], bernoulli_probability: float, name: str = ""
    ) -> tensor:
        """Ones, with this probability, and zeros, from a Philox seed and offset."""
        fields: dict[str, Any] = {"distribution": "BERNOULLI", "bernoulli_probability": bernoulli_probability}
        return self._one("rng", name, NOT_SET, {"Seed": seed, "Offset": offset}, dim=list(dim), **fields)

    def concatenate(
        self,
        inputs: Sequence[tensor],
        axis: int,
        in_place_index: int | None = None,
        name: str = "",
        *,
        compute_data_type: DataType = NOT_SET,
    ) -> tensor:
        """Joins the inputs along `axis`."""
        return self._one(
            "concatenate", name, compute_data_type, {"X": list(inputs)}, axis=axis, in_place_index=in_place_index
        )

    def slice(
        self,
        input: tensor,
        slices: Sequence[builtins.slice] = (),
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> tensor:
        """One Python slice for each axis; later axes stay whole. Only a slice that is made an output is copied."""
        if not all(isinstance(part, builtins.slice) for part in slices):
            raise TypeError(f"slice {name!r}: each of {slices} must be a Python slice")
        fields: dict[str, Any] = {
            "starts": [part.start or 0 for part in slices],
            "limits": [2**63 - 1 if part.stop is None else part.stop for part in slices],
            "steps": [1 if part.step is None else part.step for part in slices],
        }
        return self._one("slice", name, compute_data_type, {"X": input}, as_in_python=True, **fields)
