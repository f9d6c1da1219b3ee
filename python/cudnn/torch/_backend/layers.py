"""The rules of matrix products, convolutions and norms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ... import norm_forward_phase
from .draft import Draft, Left, Operand, Value, rule
from .elements import scaled
from .views import permute


class Switches(NamedTuple):
    """PyTorch's settings that decide what may run."""

    tf32_products: bool
    tf32_convolutions: bool
    convolutions: bool
    deterministic: bool


def switches() -> Switches:
    cudnn = torch.backends.cudnn
    return Switches(
        torch.backends.cuda.matmul.fp32_precision == "tf32",
        cudnn.conv.fp32_precision == "tf32",
        cudnn.enabled,
        cudnn.deterministic or torch.are_deterministic_algorithms_enabled(),
    )


def _require_precision(x: Value, allows_tf32: bool) -> None:
    if x.dtype == torch.float32 and not allows_tf32:
        raise Left("cuDNN would compute it in TF32, which PyTorch's settings do not allow")


def _multiply(d: Draft, a: Value, b: Value) -> Value:
    return d.made(d.graph.matmul(a.tensor, b.tensor), [*a.shape[:-1], b.shape[-1]], a.dtype)


@rule("mm bmm")
def _product(d: Draft, a: Value, b: Value) -> Value:
    _require_precision(a, switches().tf32_products)
    return _multiply(d, a, b)


@rule("addmm baddbmm")
def _biased_product(d: Draft, bias: Value, a: Value, b: Value, beta: float = 1, alpha: float = 1) -> Operand:
    product = scaled(d, _product(d, a, b), alpha)
    return d.map("ADD", product, scaled(d, bias, beta)) if beta else product


def _per_channel(d: Draft, x: Value | None, like: Value, default: float = 0) -> Value:
    shape = [1, like.shape[1], *[1] * (len(like.shape) - 2)]
    return d.cast(default, shape, torch.float32) if x is None else d.reshape(x, shape)


def _rows(d: Draft, image: Value, steps: Sequence[int]) -> Value:
    """A matrix with one row for each patch of the size `steps`."""
    axes = [size for whole, step in zip(image.shape[2:], steps) for size in (whole // step, step)]
    rank, width = 2 + len(axes), image.shape[1] * math.prod(steps)
    patches = permute(d, d.reshape(image, [*image.shape[:2], *axes]), [0, *range(2, rank, 2), *range(1, rank, 2)])
    return d.reshape(patches, [math.prod(image.shape) // width, width])


def _convolve_patches(d: Draft, x: Value, b: Value, shape: Sequence[int], steps: Any, gives_weight: bool) -> Value:
    """Windows that tile an image make a plain product. cuDNN would pad its few channels, which is far slower."""
    rows = _rows(d, x, steps)
    if gives_weight:
        return d.reshape(_multiply(d, permute(d, _rows(d, b, [1] * len(steps)), [1, 0]), rows), shape)
    y = _multiply(d, rows, permute(d, d.reshape(b, [b.shape[0], rows.shape[1]]), [1, 0]))
    return permute(d, d.reshape(y, [shape[0], *shape[2:], shape[1]]), [0, -1, *range(1, len(shape) - 1)])


def _convolve(d: Draft, method: str, a: Value, b: Value, shape: Sequence[int], geometry: Sequence[Any]) -> Value:
    _require_precision(a, switches().tf32_convolutions)
    if not switches().convolutions:
        raise Left("torch.backends.cudnn.enabled is False")
    stride, padding, dilation = ([*x] * ((len(shape) - 2) // len(x)) for x in geometry[:3])
    window = (shape if method == "conv_wgrad" else b.shape)[1:]
    tiles = method != "conv_dgrad" and [*window] == [a.shape[1], *stride] and not any(padding) and {*dilation} == {1}
    if tiles and a.shape[1] < 8 and not any(size % step for size, step in zip(a.shape[2:], stride)):
        return _convolve_patches(d, a, b, shape, stride, method == "conv_wgrad")
    result = getattr(d.graph, method)(a.tensor, b.tensor, padding=padding, stride=stride, dilation=dilation)
    return d.made(result, shape, a.dtype)


@rule("convolution")
def _convolution(d: Draft, x: Value, weight: Value, bias: Value | None, *geometry: Any) -> Value:
    """`geometry` is the stride, the padding, the dilation, whether it is transposed, and what follows from shapes."""
    y = _convolve(d, "conv_dgrad" if geometry[3] else "conv_fprop", x, weight, d.result.shape, geometry)
    return y if bias is None else d.map("ADD", y, _per_channel(d, bias, y))


@rule("convolution_backward")
def _convolution_backward(d: Draft, dy: Value, x: Value, weight: Value, _: Any, *geometry: Any) -> list[Any]:
    is_transposed, wanted = geometry[3], geometry[-1]
    image, loss = (dy, x) if is_transposed else (x, dy)
    return [
        wanted[0] and _convolve(d, "conv_fprop" if is_transposed else "conv_dgrad", dy, weight, x.shape, geometry),
        wanted[1] and _convolve(d, "conv_wgrad", image, loss, weight.shape, geometry),
        wanted[2] and d.reduce("ADD", dy, [0, *range(2, len(dy.shape))]),
    ]


def _tensors(*values: Value | None) -> list[Any]:
    return [x and x.tensor for x in values]


def _results(d: Draft, tensors: Sequence[Any], like: Value, rest: Sequence[int]) -> list[Any]:
    """The first result has the shape of the input, and the others have `rest`."""
    return [x and d.made(x, rest if i else like.shape) for i, x in enumerate(tensors)]


def _layer_scale(d: Draft, weight: Value | None, x: Value, shape: Sequence[int]) -> Value:
    """The graph takes the axes of a layer norm from its scale."""
    if math.prod(shape) == 1:
        raise Left("it normalizes single elements")
    wide = [*[1] * (len(x.shape) - len(shape)), *shape]
    return d.reshape(weight, wide) if weight else d.cast(1, wide, torch.float32)


@rule("native_layer_norm")
def _layer_norm(d: Draft, x: Value, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> list[Any]:
    scale = _layer_scale(d, weight, x, shape)
    operands = _tensors(x, scale, bias and d.reshape(bias, scale.shape))
    return _results(d, d.graph.layernorm(norm_forward_phase.TRAINING, *operands, eps), x, d.result[1].shape)


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    d: Draft, dy: Value, x: Value, shape: Sequence[int], mean: Value, inverse: Value, weight: Any, *_: Any
) -> list[Any]:
    scale = _layer_scale(d, weight, x, shape)
    return _results(d, d.graph.layernorm_backward(*_tensors(dy, x, scale, mean, inverse)), x, scale.shape)


@rule("_native_batch_norm_legit_functional")
def _batch_norm(
    d: Draft, x: Value, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, eps: float
) -> list[Any]:
    if not training:
        raise Left("it neither trains nor leaves its statistics alone")
    scale, running = _per_channel(d, weight, x, 1), (y and _per_channel(d, y, x) for y in (mean, variance))
    operands = _tensors(x, scale, _per_channel(d, bias, x), *running)
    return _results(d, d.graph.batchnorm(*operands, eps, mean and d.value(momentum).tensor), x, scale.shape)


@rule("_native_batch_norm_legit.no_stats")
def _batch_norm_alone(d: Draft, x: Value, weight: Any, bias: Any, *rest: Any) -> list[Any]:
    return _batch_norm(d, x, weight, bias, None, None, *rest)


@rule("native_batch_norm_backward")
def _batch_norm_backward(d: Draft, dy: Value, x: Value, weight: Any, *rest: Any) -> list[Any]:
    """`rest` has the running statistics, then those of the batch. That of evaluation is decomposed."""
    scale, statistics = _per_channel(d, weight, x, 1), (_per_channel(d, y, x) for y in rest[2:4])
    return _results(d, d.graph.batchnorm_backward(*_tensors(dy, x, scale, *statistics)), x, scale.shape)
