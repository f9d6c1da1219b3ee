"""The element-wise operations of pygraph. Their inputs broadcast as in NumPy.

Families of methods differ only in the names of their arguments, which programs pass by keyword.
"""

from __future__ import annotations

from typing import Callable

from .._compiled_module import tensor
from .nodes import NOT_SET, DataType, NodeGraph

_Method = Callable[..., tensor]
_PORTS = ("IN_0", "IN_1", "IN_2")


def _add(graph: NodeGraph, mode: str, name: str, compute: DataType, *inputs: tensor, **fields: object) -> tensor:
    fields["mode"] = mode
    result: tensor = graph._add_node("pointwise", name, compute, dict(zip(_PORTS, inputs)), {}, fields, {})[0]
    return result


def _clips(slope: float | None, lower: float | None, upper: float | None) -> dict[str, float | None]:
    return {"relu_lower_clip_slope": slope, "relu_lower_clip": lower, "relu_upper_clip": upper}


def _unary(mode: str) -> _Method:
    def method(self: NodeGraph, input: tensor, compute_data_type: DataType = NOT_SET, name: str = "") -> tensor:
        return _add(self, mode, name, compute_data_type, input)

    method.__doc__ = f"{mode} of each element."
    return method


def _binary(mode: str) -> _Method:
    def method(self: NodeGraph, a: tensor, b: tensor, compute_data_type: DataType = NOT_SET, name: str = "") -> tensor:
        return _add(self, mode, name, compute_data_type, a, b)

    method.__doc__ = f"{mode} of a and b."
    return method


def _numbered(mode: str) -> _Method:
    def method(
        self: NodeGraph, input0: tensor, input1: tensor, compute_data_type: DataType = NOT_SET, name: str = ""
    ) -> tensor:
        return _add(self, mode, name, compute_data_type, input0, input1)

    method.__doc__ = f"{mode} of input0 and input1."
    return method


def _comparison(mode: str) -> _Method:
    def method(
        self: NodeGraph, input: tensor, comparison: tensor, compute_data_type: DataType = NOT_SET, name: str = ""
    ) -> tensor:
        return _add(self, mode, name, compute_data_type, input, comparison)

    method.__doc__ = f"{mode} of input and comparison."
    return method


def _gradient(mode: str) -> _Method:
    def method(
        self: NodeGraph, loss: tensor, input: tensor, compute_data_type: DataType = NOT_SET, name: str = ""
    ) -> tensor:
        return _add(self, mode, name, compute_data_type, loss, input)

    method.__doc__ = f"{mode}: the gradient `loss` of the activation, taken back to its `input`."
    return method


class PointwiseOperations(NodeGraph):
    abs = _unary("ABS")
    ceil = _unary("CEIL")
    cos = _unary("COS")
    erf = _unary("ERF")
    exp = _unary("EXP")
    floor = _unary("FLOOR")
    identity = _unary("IDENTITY")
    log = _unary("LOG")
    logical_not = _unary("LOGICAL_NOT")
    neg = _unary("NEG")
    reciprocal = _unary("RECIPROCAL")
    rsqrt = _unary("RSQRT")
    sin = _unary("SIN")
    sqrt = _unary("SQRT")
    tan = _unary("TAN")
    tanh = _unary("TANH_FWD")
    sigmoid = _unary("SIGMOID_FWD")
    elu = _unary("ELU_FWD")
    gelu = _unary("GELU_FWD")
    gelu_approx_tanh = _unary("GELU_APPROX_TANH_FWD")
    softplus = _unary("SOFTPLUS_FWD")
    tanh_backward = _gradient("TANH_BWD")
    sigmoid_backward = _gradient("SIGMOID_BWD")
    elu_backward = _gradient("ELU_BWD")
    gelu_backward = _gradient("GELU_BWD")
    gelu_approx_tanh_backward = _gradient("GELU_APPROX_TANH_BWD")
    softplus_backward = _gradient("SOFTPLUS_BWD")
    add = _binary("ADD")
    sub = _binary("SUB")
    mul = _binary("MUL")
    div = _binary("DIV")
    add_square = _binary("ADD_SQUARE")
    logical_and = _binary("LOGICAL_AND")
    logical_or = _binary("LOGICAL_OR")
    max = _numbered("MAX")
    min = _numbered("MIN")
    mod = _numbered("MOD")
    pow = _numbered("POW")
    cmp_eq = _comparison("CMP_EQ")
    cmp_neq = _comparison("CMP_NEQ")
    cmp_gt = _comparison("CMP_GT")
    cmp_ge = _comparison("CMP_GE")
    cmp_lt = _comparison("CMP_LT")
    cmp_le = _comparison("CMP_LE")

    def bias(self, input: tensor, bias: tensor, compute_data_type: DataType = NOT_SET, name: str = "") -> tensor:
        """input + bias."""
        return _add(self, "ADD", name, compute_data_type, input, bias)

    def scale(self, input: tensor, scale: tensor, compute_data_type: DataType = NOT_SET, name: str = "") -> tensor:
        """input * scale."""
        return _add(self, "MUL", name, compute_data_type, input, scale)

    def binary_select(
        self, input0: tensor, input1: tensor, mask: tensor, compute_data_type: DataType = NOT_SET, name: str = ""
    ) -> tensor:
        """input0 where mask is true, else input1."""
        return _add(self, "BINARY_SELECT", name, compute_data_type, input0, input1, mask)

    def gen_index(self, input: tensor, axis: int, name: str = "", compute_data_type: DataType = NOT_SET) -> tensor:
        """Each element's position along `axis`. The input gives only the shape."""
        return _add(self, "GEN_INDEX", name, compute_data_type, input, axis=axis)

    def relu(
        self,
        input: tensor,
        negative_slope: float | None = None,
        lower_clip: float | None = None,
        upper_clip: float | None = None,
        name: str = "",
        compute_data_type: DataType = NOT_SET,
    ) -> tensor:
        """Clips to the range, and goes on below it with `negative_slope`."""
        return _add(self, "RELU_FWD", name, compute_data_type, input, **_clips(negative_slope, lower_clip, upper_clip))

    def relu_backward(
        self,
        loss: tensor,
        input: tensor,
        negative_slope: float | None = None,
        lower_clip: float | None = None,
        upper_clip: float | None = None,
        name: str = "",
        compute_data_type: DataType = NOT_SET,
    ) -> tensor:
        """The gradient of `relu`."""
        return _add(
            self, "RELU_BWD", name, compute_data_type, loss, input, **_clips(negative_slope, lower_clip, upper_clip)
        )

    def leaky_relu(
        self, input: tensor, negative_slope: float, name: str = "", compute_data_type: DataType = NOT_SET
    ) -> tensor:
        """`relu` with a slope below 0."""
        return self.relu(input, negative_slope, compute_data_type=compute_data_type, name=name)

    def leaky_relu_backward(
        self, loss: tensor, input: tensor, negative_slope: float, name: str = "", compute_data_type: DataType = NOT_SET
    ) -> tensor:
        """The gradient of `leaky_relu`."""
        return self.relu_backward(loss, input, negative_slope, compute_data_type=compute_data_type, name=name)

    def swish(
        self, input: tensor, swish_beta: float | None = None, name: str = "", compute_data_type: DataType = NOT_SET
    ) -> tensor:
        """input * sigmoid(swish_beta * input)."""
        return _add(self, "SWISH_FWD", name, compute_data_type, input, swish_beta=swish_beta)

    def swish_backward(
        self,
        loss: tensor,
        input: tensor,
        swish_beta: float | None = None,
        name: str = "",
        compute_data_type: DataType = NOT_SET,
    ) -> tensor:
        """The gradient of `swish`."""
        return _add(self, "SWISH_BWD", name, compute_data_type, loss, input, swish_beta=swish_beta)
