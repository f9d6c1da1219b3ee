"""Each rule of the backend against PyTorch's own result and gradients."""

import pytest
import torch
import torch.nn.functional as F

from support.compiled import ENGINES, check, random_tensors

X, ROW, IMAGE = (3, 4, 8), (8,), (2, 8, 6, 6)


def _buffers(x):
    return x.new_full((8,), 0.5), x.new_full((8,), 2.0)


def _trained_batch_norm(x, w, b):
    mean, variance = _buffers(x)
    return F.batch_norm(x, mean, variance, w, b, True, 0.3), mean, variance


def _labels(x, ignored=-100):
    return torch.where(torch.arange(len(x), device=x.device) == 1, ignored, torch.arange(len(x), device=x.device))


def _written(x, y):
    out = torch.zeros_like(x)
    out.copy_(y)
    return out * x, x.clone().fill_(3) + y


CASES = {
    "unary": (lambda x: [f(x) for f in (torch.cos, torch.erf, torch.exp, torch.sin, torch.tanh, torch.neg)], X),
    "positive": (lambda x: [f(x.abs() + 1) for f in (torch.log, torch.reciprocal, torch.rsqrt, torch.sqrt)], X),
    "rounding": (lambda x: (x.ceil() * x, x.floor() + x, (x / 8).tan()), X),
    "activations": (lambda x: (x.relu(), x.sigmoid(), F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh")), X),
    "decomposed": (lambda x: (F.leaky_relu(x), F.hardswish(x), F.relu6(4 * x), F.elu(x), F.softplus(x), F.glu(x)), X),
    "arithmetic": (lambda x, y: (x.add(y, alpha=2), x.sub(y, alpha=3), 2 - x, x * y / 3, x / (y * y + 1)), X, ROW),
    "powers": (lambda x, y: [(x * x + 1) ** e for e in (1, 2, 3, 0.5, -0.5, -1, 1.7, y)] + [2**x], X, ROW),
    "extremes": (lambda x, y: (x.maximum(y), x.minimum(y), x.clamp(-0.5, 0.5), x.clamp_min(y), x.clamp_max(0)), X, ROW),
    "comparisons": (lambda x, y: (x > y, x >= 0, x < y, x <= 0.5, x == x.relu(), x.relu() != 0), X, ROW),
    "logic": (lambda x, y: ((x > 0) & (y > 0), (x > 0) | (y > 0), ~(x > 0), (x > 0).logical_and(y), (x > 0) + (y > 0),
                            x.relu().logical_or(y > 1), x.relu().logical_not(), (x > 0) * (y > 0)), X, ROW),
    "choices": (lambda x, y: (x.where(x > y, y), x.masked_fill(y > 0, -7), torch.where(x > 0, 1, 2) * x), X, ROW),
    "integers": (lambda x: (torch.arange(3, 27, 3, device=x.device) * 2**40 + 1 - (x > 0).sum(1),
                            torch.arange(8, device=x.device) * x, torch.arange(2, 10, device=x.device) / 4), X),
    "constants": (lambda x: (torch.ones_like(x) + x, x.new_zeros(2), x.new_ones(()), torch.full_like(x, 2.5),
                             torch.zeros(3, device=x.device), x.new_full((2,), 7, dtype=torch.int64)), X),
    "copies": (_written, X, ROW),
    "casts": (lambda x: (x.bfloat16().float(), x.half() * 2, x.relu().bool(), (x > 0).long()), X),
    "sums": (lambda x: (x.sum(), x.sum(1), x.sum((0, -1), keepdim=True), x.mean(), x.mean(-1), x[:1].sum(0)), X),
    "maxima": (lambda x: (x.amax(1), x.amin((0, 2)), x.max(), x.min(), x.var(-1)), X),
    "group norm": (lambda x, w, b: (F.group_norm(x, 2, w, b), *torch.var_mean(x, correction=0)), IMAGE, ROW, ROW),
    "softmax": (lambda x: (x.softmax(-1), x.log_softmax(1)), X),
    "no axes": (lambda x, y: (x * y, x.sum() + x.exp(), x.unsqueeze(0) * 2, x.t() + 1), (), ROW),
    "views": (lambda x: [2 * y for y in (x.exp().view(12, 8), x.exp().permute(2, 0, 1), x.exp()[1:, ::2, 3:-1],
                                         x.exp()[:, -1], x[:, None].squeeze(1), x[:1].expand(5, 4, 8),
                                         x.exp().transpose(0, 1).reshape(4, 24))], X),
    "splits": (lambda x: [y.exp() for y in (*(x + 1).chunk(2, -1), *x.split([1, 3], 1), *x.unbind(0))], X),
    "joins": (lambda x, y: (torch.cat([x, -x[:, :1]], 1), torch.stack([y, y * y]) * 2, torch.cat([y.half(), y])),
              X, ROW),
    "an empty part": (lambda x: torch.cat([x.new_empty(0), x], -2).exp(), X),
    "padding": (lambda x: (F.pad(x, (1, 2, 0, 1), value=3.0), F.pad(x.exp(), (-1, 2, 1, -2))), X),
    "products": (lambda a, b, c: (a @ b, F.linear(a, b.t(), c), a @ a.mT, torch.addmm(c, b, b, beta=2, alpha=3)),
                 X, (8, 8), ROW),
    "a batch of products": (lambda a, c: torch.baddbmm(c, a.mT, a, beta=0), X, ROW),
    "convolution": (lambda x, w, b: F.conv2d(x, w, b, 2, 1), IMAGE, (8, 8, 3, 3), ROW),
    "grouped convolution": (lambda x, w: F.conv2d(x, w, None, 1, (2, 0), (2, 1), 2), IMAGE, (16, 4, 3, 2)),
    "transposed convolution": (lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, 1), IMAGE, (8, 8, 3, 3), ROW),
    "patches": (lambda x, w, b: F.conv2d(x, w, b, (2, 4)), (2, 3, 6, 8), (8, 3, 2, 4), ROW),
    "convolution of lines": (lambda x, w: F.conv1d(x, w, padding=1), (2, 8, 9), (8, 8, 3)),
    "layer norm": (lambda x, w, b: (F.layer_norm(x, ROW, w, b), F.layer_norm(x, (4, 8)), F.rms_norm(x, ROW, w)),
                   X, ROW, ROW),
    "batch norm": (_trained_batch_norm, IMAGE, ROW, ROW),
    "bare batch norm": (lambda x: (F.batch_norm(x, None, None, training=True), F.instance_norm(x)), IMAGE),
    "frozen batch norm": (lambda x, w, b: F.batch_norm(x, *_buffers(x), w, b), IMAGE, ROW, ROW),
    "losses": (lambda x: (F.cross_entropy(x, _labels(x)), F.cross_entropy(x, _labels(x, 7), ignore_index=7,
                                                                           reduction="sum"), F.mse_loss(x, x.flip(0))),
               (6, 8)),
}  # fmt: skip
# What each case may leave to PyTorch, whose own formulas for gradients use a few rare operators
LEFT = {
    "positive": "sgn", "decomposed": "elu softplus", "losses": "_assert_async flip",
    "views": "slice_backward", "maxima": "isnan",
}  # fmt: skip


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
@pytest.mark.parametrize("dtype", [torch.bool, torch.int64])
def test_a_fraction_that_fills_whole_numbers_is_converted_as_in_pytorch(dtype, engine):
    def function(x, y):
        hidden, x = y > 0, x.relu().to(dtype)
        fills = x.masked_fill(hidden, 0.5), x.masked_fill(hidden, y[0].abs() / 8 + 0.25), x.clone().fill_(-0.25)
        return *fills, F.pad(x, (1, 1), value=0.5), torch.full_like(x, 1.5), x.masked_fill(hidden, 2.0)

    check(function, [x.detach() for x in random_tensors([X, ROW], engine)])


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, engine):
    function, *shapes = CASES[name]
    reports = check(function, random_tensors(shapes, engine))
    assert {x.split(".")[1] for report in reports for x, _ in report.left} <= {*LEFT.get(name, "").split()}
    assert reports[0].regions
