"""The rows of split.py: each one's inputs, its function in PyTorch, and the same as a graph."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.nn import functional

import cudnn

Arrays = dict[str, torch.Tensor]
Graph = cudnn.pygraph
Tensor = cudnn.tensor
REDUCE, FP8 = cudnn.reduction_mode, torch.float8_e4m3fn


@dataclasses.dataclass(frozen=True)
class Maker:
    """Makes inputs. `n` shrinks a size where the reference is to evaluate the graph."""

    device: str
    small: bool = False

    def n(self, full: int, small: int) -> int:
        return small if self.small else full

    def __call__(self, *dims: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.randn(dims, dtype=dtype, device=self.device)

    def matrix(self, rows: int = 8192, columns: int = 8192, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return self(self.n(rows, 24), self.n(columns, 64), dtype=dtype)

    def weight(self, inputs: int, outputs: int) -> torch.Tensor:
        """The transpose of what a linear layer holds."""
        return (self(outputs, inputs) * inputs**-0.5).T


@dataclasses.dataclass(frozen=True)
class Work:
    """Each function gets the inputs that it names, and gives one result or a tuple."""

    inputs: Callable[[Maker], Arrays]
    in_torch: Callable[..., Any]
    in_graph: Callable[..., Any]


def named(function: Callable[..., Any], arrays: Mapping[str, Any]) -> list[Any]:
    return [arrays[name] for name in inspect.signature(function).parameters if name != "g"]


def _bf16(result: Tensor) -> Tensor:
    return result.set_data_type(torch.bfloat16)


def _rows(g: Graph, x: Tensor, mode: cudnn.reduction_mode, count: int) -> Tensor:
    return g.reduction(x, mode).set_dim([count, 1]).set_stride([1, 1])


def _rmsnorm(g: Graph, x: Tensor, scale: Tensor) -> Tensor:
    return _bf16(g.rmsnorm(cudnn.norm_forward_phase.INFERENCE, x, scale, epsilon=1e-5)[0])


def _mlp_inputs(new: Maker, tokens: int = 4096) -> Arrays:
    width, hidden = new.n(4096, 256), new.n(14336, 96)
    weights = {"gate": new.weight(width, hidden), "up": new.weight(width, hidden), "down": new.weight(hidden, width)}
    return {"x": new(new.n(tokens, min(tokens, 24)), width), **weights}


def _mlp_in_torch(x: Any, gate: Any, up: Any, down: Any) -> Any:
    return (functional.silu(x @ gate) * (x @ up)) @ down


def _mlp(g: Graph, x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return _bf16(g.matmul(_bf16(g.mul(g.swish(_bf16(g.matmul(x, gate))), _bf16(g.matmul(x, up)))), down))


def _residual_norm_in_torch(x: Any, residual: Any, scale: Any) -> Any:
    total = x + residual
    return total, functional.rms_norm(total, scale.shape, scale, 1e-5)


def _residual_norm(g: Graph, x: Tensor, residual: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    total = g.add(x, residual)
    return total, _rmsnorm(g, total, scale)


def _softmax(g: Graph, x: Tensor) -> Tensor:
    powers = g.exp(g.sub(x, _rows(g, x, REDUCE.MAX, x.dim[0])))
    return g.div(powers, _rows(g, powers, REDUCE.ADD, x.dim[0]))


def _loss_inputs(new: Maker) -> Arrays:
    x = new.matrix(8192, 32000)
    return {"x": x, "labels": torch.randint(x.shape[1], (len(x), 1), device=new.device)}


def _loss(g: Graph, x: Tensor, labels: Tensor) -> Tensor:
    shifted = g.sub(x, _rows(g, x, REDUCE.MAX, x.dim[0]))
    is_label = g.cmp_eq(g.gen_index(x, 1).set_data_type(torch.int32), labels).set_data_type(cudnn.data_type.BOOLEAN)
    picked = _rows(g, g.binary_select(shifted, g.tensor_scalar(0.0), is_label), REDUCE.ADD, x.dim[0])
    return g.sub(g.log(_rows(g, g.exp(shifted), REDUCE.ADD, x.dim[0])), picked)


def _resnet_inputs(new: Maker, layout: torch.memory_format) -> Arrays:
    """A basic block in inference, with each batch norm folded into its convolution."""
    channels, size = new.n(128, 16), new.n(28, 6)
    images = {"x": new(new.n(256, 2), channels, size, size)}
    images |= {name: new(channels, channels, 3, 3) * (9 * channels) ** -0.5 for name in ("w1", "w2")}
    biases = {name: new(1, channels, 1, 1) for name in ("b1", "b2")}
    return {name: x.contiguous(memory_format=layout) for name, x in images.items()} | biases


def _resnet_in_torch(x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    h = functional.conv2d(x, w1, b1.flatten(), padding=1).relu()
    return (functional.conv2d(h, w2, b2.flatten(), padding=1) + x).relu()


def _resnet(g: Graph, x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
    def convolve(image: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return g.bias(_bf16(g.conv_fprop(image, w, [1, 1], [1, 1], [1, 1])), bias)

    return g.relu(g.add(convolve(_bf16(g.relu(convolve(x, w1, b1))), w2, b2), x))


def _fp8_inputs(new: Maker) -> Arrays:
    x, w = new.matrix(8192, 4096).to(FP8), new(new.n(4096, 32), new.n(4096, 64)).to(FP8).T
    scales = {"descale_x": 0.5, "descale_w": len(w) ** -0.5, "scale": 64.0}
    return {"x": x, "w": w} | {name: torch.full((1, 1), value, device=new.device) for name, value in scales.items()}


def _fp8_in_torch(x: Any, w: Any, descale_x: Any, descale_w: Any, scale: Any) -> Any:
    y = torch._scaled_mm(x, w, descale_x.view(()), descale_w.view(()), out_dtype=torch.bfloat16)
    return (y * scale.view(())).clamp(-448, 448).to(FP8), y.abs().amax((0, 1), keepdim=True).float()


def _fp8(g: Graph, x: Tensor, w: Tensor, descale_x: Tensor, descale_w: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    y = _bf16(g.mul(g.mul(g.matmul(x, w), descale_x), descale_w))
    return g.mul(y, scale), g.reduction(y, REDUCE.AMAX)


def _block_inputs(new: Maker, tokens: int) -> Arrays:
    """Llama 3 8B. PyTorch gets the cosines and sines ready, as models keep them, and the graph gets the angles."""
    arrays, head_dim = _mlp_inputs(new, tokens), new.n(128, 32)
    tokens, width = arrays["x"].shape
    turns = 10000 ** -(torch.arange(0, head_dim, 2, device=new.device) / head_dim)
    angles = torch.outer(torch.arange(tokens, device=new.device) + 5, turns.repeat(2))
    arrays |= {"angles": angles.view(tokens, 1, 1, -1), "cos": angles.cos().bfloat16(), "sin": angles.sin().bfloat16()}
    arrays |= {
        name: new.weight(width, width // 4 if name in ("wk", "wv") else width) for name in ("wq", "wk", "wv", "wo")
    }
    return arrays | {"norm1": new(width), "norm2": new(width)}


def _block_in_torch(
    x: Any,
    cos: Any,
    sin: Any,
    norm1: Any,
    wq: Any,
    wk: Any,
    wv: Any,
    wo: Any,
    norm2: Any,
    gate: Any,
    up: Any,
    down: Any,
) -> Any:
    h, half = functional.rms_norm(x, norm1.shape, norm1, 1e-5), cos.shape[1] // 2
    q, k, v = [(h @ w).view(1, len(x), -1, 2 * half).transpose(1, 2) for w in (wq, wk, wv)]
    q, k = [z * cos + torch.cat([-z[..., half:], z[..., :half]], -1) * sin for z in (q, k)]
    o = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    x = x + o.transpose(1, 2).reshape(x.shape) @ wo
    return x + _mlp_in_torch(functional.rms_norm(x, norm2.shape, norm2, 1e-5), gate, up, down)


def _block(
    g: Graph,
    x: Any,
    angles: Any,
    norm1: Any,
    wq: Any,
    wk: Any,
    wv: Any,
    wo: Any,
    norm2: Any,
    gate: Any,
    up: Any,
    down: Any,
) -> Tensor:
    (tokens, width), head_dim = x.dim, angles.dim[3]

    def by_heads(y: Tensor, row: int) -> Tensor:
        return _bf16(y).set_dim([1, row // head_dim, tokens, head_dim]).set_stride([tokens * row, head_dim, row, 1])

    h = _rmsnorm(g, x, norm1)
    q, k, v = (by_heads(g.reshape(_bf16(g.matmul(h, w))), w.dim[1]) for w in (wq, wk, wv))
    q, k = _bf16(g.rope(q, angles)), _bf16(g.rope(k, angles))
    o = by_heads(g.sdpa(q, k, v, attn_scale=head_dim**-0.5, use_causal_mask=True, generate_stats=False)[0], width)
    o = _bf16(g.reshape(o)).set_dim([tokens, width]).set_stride([width, 1])
    total = _bf16(g.add(x, _bf16(g.matmul(o, wo))))
    return g.add(total, _mlp(g, _rmsnorm(g, total, norm2), gate, up, down))


def _images(new: Maker) -> torch.Tensor:
    return new(new.n(96, 2), new.n(256, 16), new.n(56, 6), new.n(56, 6))


def _sum(axis: int) -> Work:
    return Work(
        lambda new: {"x": new.matrix(16384)},
        lambda x: x.sum(axis, keepdim=True, dtype=torch.float32),
        lambda g, x: g.reduction(x, REDUCE.ADD),
    )


# A result gets the dims, strides and type of PyTorch's, which is how a reduction gets its axes and a copy its layout.
WORK = {
    "relu": Work(lambda new: {"x": new.matrix(4096)}, lambda x: x.relu(), lambda g, x: g.relu(x)),
    "chain": Work(
        lambda new: {name: new.matrix() for name in "abc"},
        lambda a, b, c: functional.silu(a * b + c) * b,
        lambda g, a, b, c: g.mul(g.swish(g.add(g.mul(a, b), c)), b),
    ),
    "broadcast": Work(
        lambda new: {"x": (x := new.matrix()), "scale": new(x.shape[1]), "shift": new(len(x), 1)},
        lambda x, scale, shift: x * scale + shift,
        lambda g, x, scale, shift: g.add(g.mul(x, scale), shift),
    ),
    "channel-bias": Work(
        lambda new: {"x": (x := _images(new)), "bias": new(1, x.shape[1], 1, 1)},
        lambda x, bias: (x + bias).relu(),
        lambda g, x, bias: g.relu(g.bias(x, bias)),
    ),
    "transpose": Work(lambda new: {"x": new.matrix()}, lambda x: x.T.contiguous(), lambda g, x: g.transpose(x, [1, 0])),
    "to-nhwc": Work(
        lambda new: {"x": _images(new)},
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda g, x: g.identity(x),
    ),
    "row-sums": _sum(1),
    "column-sums": _sum(0),
    "swiglu": Work(_mlp_inputs, _mlp_in_torch, _mlp),
    "residual-rmsnorm": Work(
        lambda new: {"x": (x := new.matrix(16384, 4096)), "residual": new(*x.shape), "scale": new(x.shape[1])},
        _residual_norm_in_torch,
        _residual_norm,
    ),
    "softmax": Work(lambda new: {"x": new.matrix(16384, 4096)}, lambda x: x.softmax(1), _softmax),
    "cross-entropy": Work(
        _loss_inputs,
        lambda x, labels: functional.cross_entropy(x.float(), labels[:, 0], reduction="none")[:, None],
        _loss,
    ),
    "resnet-nchw": Work(functools.partial(_resnet_inputs, layout=torch.contiguous_format), _resnet_in_torch, _resnet),
    "resnet-nhwc": Work(functools.partial(_resnet_inputs, layout=torch.channels_last), _resnet_in_torch, _resnet),
    "fp8-linear": Work(_fp8_inputs, _fp8_in_torch, _fp8),
    "block-1": Work(functools.partial(_block_inputs, tokens=1), _block_in_torch, _block),
    "block-4096": Work(functools.partial(_block_inputs, tokens=4096), _block_in_torch, _block),
}
