"""The norms of pygraph. Their statistics are None for INFERENCE. `epsilon` is a number, or is passed by value.

With `adaptive`, the scale and the bias may differ along axis 0, which is then never normalized.
"""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any, cast

from .. import _compiled_module as native
from .._compiled_module import tensor
from .nodes import NOT_SET, DataType, NodeGraph

Number = float  # Under this name, `Operands` still binds an array of rank 0, so that `execute` reads it each time.


def _layer_norm(operation: str, adaptive: object) -> str:
    if not isinstance(adaptive, bool):
        raise TypeError(f"{operation}: adaptive must be True or False, not {adaptive!r}")
    return f"ada{operation}" if adaptive else operation


class NormOperations(NodeGraph):
    def _epsilon(self, value: object) -> object:
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        return self.tensor_scalar(float(cast(float, value)), name="epsilon") if is_number else value

    def layernorm(
        self,
        norm_forward_phase: native.norm_forward_phase,
        input: tensor,
        scale: tensor | None = None,
        bias: tensor | None = None,
        epsilon: tensor | Number | None = None,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
        *,
        adaptive: bool = False,
    ) -> list[Any]:
        """Over the axes on which the scale is not 1; gives Y, the mean and the inverse standard deviation."""
        ports = {"X": input, "SCALE": scale, "BIAS": bias, "EPSILON": self._epsilon(epsilon)}
        return self._node(
            _layer_norm("layernorm", adaptive), name, compute_data_type, ports, forward_phase=norm_forward_phase
        )

    def layernorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor | None = None,
        mean: tensor | None = None,
        inv_variance: tensor | None = None,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
        *,
        adaptive: bool = False,
    ) -> list[Any]:
        """Gives the gradients of the input, the scale and the bias."""
        ports = {"DY": grad, "X": input, "SCALE": scale, "MEAN": mean, "INV_VARIANCE": inv_variance}
        return self._node(_layer_norm("layernorm_backward", adaptive), name, compute_data_type, ports)

    def adalayernorm(
        self,
        norm_forward_phase: native.norm_forward_phase,
        input: tensor,
        scale: tensor,
        bias: tensor | None = None,
        epsilon: tensor | Number | None = None,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> list[Any]:
        """A layer norm whose scale and bias may differ along axis 0."""
        ports = {"X": input, "SCALE": scale, "BIAS": bias, "EPSILON": self._epsilon(epsilon)}
        return self._node("adalayernorm", name, compute_data_type, ports, forward_phase=norm_forward_phase)

    def adalayernorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor,
        mean: tensor,
        inv_variance: tensor,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> list[Any]:
        """Gives the gradients of the input, the scale and the bias."""
        ports = {"DY": grad, "X": input, "SCALE": scale, "MEAN": mean, "INV_VARIANCE": inv_variance}
        return self._node("adalayernorm_backward", name, compute_data_type, ports)

    def rmsnorm(
        self,
        norm_forward_phase: native.norm_forward_phase,
        input: tensor,
        scale: tensor | None = None,
        bias: tensor | None = None,
        epsilon: tensor | Number | None = None,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
        *,
        adaptive: bool = False,
    ) -> list[Any]:
        """A layer norm with no mean; gives Y and the inverse root mean square."""
        ports = {"X": input, "SCALE": scale, "BIAS": bias, "EPSILON": self._epsilon(epsilon)}
        return self._node(
            "rmsnorm", name, compute_data_type, ports, forward_phase=norm_forward_phase, adaptive=adaptive
        )

    def rmsnorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor | None = None,
        inv_variance: tensor | None = None,
        has_dbias: bool | None = None,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
        *,
        adaptive: bool = False,
    ) -> list[Any]:
        """Gives the gradients of the input, the scale and, with `has_dbias`, the bias."""
        ports = {"DY": grad, "X": input, "SCALE": scale, "INV_VARIANCE": inv_variance}
        return self._node("rmsnorm_backward", name, compute_data_type, ports, has_dbias=has_dbias, adaptive=adaptive)

    def instancenorm(
        self,
        norm_forward_phase: native.norm_forward_phase,
        input: tensor,
        scale: tensor,
        bias: tensor,
        epsilon: tensor | Number,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
        *,
        adaptive: bool = False,
    ) -> list[Any]:
        """Over the spatial axes of [N,C,spatial...]; gives Y, the mean and the inverse standard deviation."""
        ports = {"X": input, "SCALE": scale, "BIAS": bias, "EPSILON": self._epsilon(epsilon)}
        return self._node(
            "instancenorm", name, compute_data_type, ports, forward_phase=norm_forward_phase, adaptive=adaptive
        )

    def instancenorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor,
        mean: tensor | None = None,
        inv_variance: tensor | None = None,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
        *,
        adaptive: bool = False,
    ) -> list[Any]:
        """Gives the gradients of the input, the scale and the bias."""
        ports = {"DY": grad, "X": input, "SCALE": scale, "MEAN": mean, "INV_VARIANCE": inv_variance}
        return self._node("instancenorm_backward", name, compute_data_type, ports, adaptive=adaptive)

    def batchnorm(
        self,
        input: tensor,
        scale: tensor,
        bias: tensor,
        in_running_mean: tensor | None,
        in_running_var: tensor | None,
        epsilon: tensor | Number,
        momentum: tensor | None,
        peer_stats: Sequence[tensor] = (),
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> list[Any]:
        """Over all axes but 1; gives Y, the mean, the inverse standard deviation and the next running statistics."""
        ports = {
            "X": input,
            "SCALE": scale,
            "BIAS": bias,
            "EPSILON": self._epsilon(epsilon),
            "PREV_RUNNING_MEAN": in_running_mean,
            "PREV_RUNNING_VAR": in_running_var,
            "MOMENTUM": momentum,
            "PEER_STATS": list(peer_stats),
        }
        return self._node("batchnorm", name, compute_data_type, ports)

    def batchnorm_backward(
        self,
        grad: tensor,
        input: tensor,
        scale: tensor,
        mean: tensor,
        inv_variance: tensor,
        peer_stats: Sequence[tensor] = (),
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> list[Any]:
        """Gives the gradients of the input, the scale and the bias."""
        ports = {
            "DY": grad,
            "X": input,
            "SCALE": scale,
            "MEAN": mean,
            "INV_VARIANCE": inv_variance,
            "PEER_STATS": list(peer_stats),
        }
        return self._node("batchnorm_backward", name, compute_data_type, ports)

    def batchnorm_inference(
        self,
        input: tensor,
        mean: tensor,
        inv_variance: tensor,
        scale: tensor,
        bias: tensor,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> tensor:
        """scale * (input - mean) * inv_variance + bias."""
        ports = {"X": input, "MEAN": mean, "INV_VARIANCE": inv_variance, "SCALE": scale, "BIAS": bias}
        return self._one("batchnorm_inference", name, compute_data_type, ports)

    def genstats(self, input: tensor, compute_data_type: DataType = NOT_SET, name: str = "") -> list[Any]:
        """Gives each channel's sum and sum of squares."""
        ports = {"X": input}
        return self._node("genstats", name, compute_data_type, ports)

    def bn_finalize(
        self,
        sum: tensor,
        sq_sum: tensor,
        scale: tensor,
        bias: tensor,
        epsilon: tensor | Number,
        accum_count: tensor,
        in_running_mean: tensor,
        in_running_var: tensor,
        momentum: tensor,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> list[Any]:
        """From the sums: the scale and bias that equal the norm, the statistics, and the next running ones."""
        ports = {
            "SUM": sum,
            "SQ_SUM": sq_sum,
            "SCALE": scale,
            "BIAS": bias,
            "EPSILON": self._epsilon(epsilon),
            "ACCUM_COUNT": accum_count,
            "PREV_RUNNING_MEAN": in_running_mean,
            "PREV_RUNNING_VAR": in_running_var,
            "MOMENTUM": momentum,
        }
        return self._node("bn_finalize", name, compute_data_type, ports)

    def dbn_weight(
        self,
        grad: tensor,
        input: tensor,
        mean: tensor,
        inv_variance: tensor,
        scale: tensor,
        compute_data_type: DataType = NOT_SET,
        name: str = "",
    ) -> list[Any]:
        """Gives dscale, dbias, and the a, b and c with which the input's gradient is a * grad + b * input + c."""
        ports = {"DY": grad, "X": input, "SCALE": scale, "MEAN": mean, "INV_VARIANCE": inv_variance}
        return self._node("dbn_weight", name, compute_data_type, ports)
