"""cudnn.reference against PyTorch on the CPU, whose autograd gives the gradients. Attention has its own file."""

import types
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import cudnn
from support.planning import new_graph
from support.sampled import Sampled
from support.small_graphs import OPTIONS, POINTWISE, REDUCTION_MODES, arity, output, pointwise

TYPES = cudnn.data_type


class Both:
    """A graph in DOUBLE whose inputs are torch tensors too."""

    def __init__(self):
        self.graph, self.inputs = cudnn.pygraph(io_data_type=TYPES.DOUBLE), {}
        torch.manual_seed(0)

    def given(self, value, **options):
        tensor = self.graph.tensor(list(value.shape), data_type=value.dtype, **options)
        self.inputs[tensor] = value
        return tensor

    def random(self, *dims):
        value = torch.randn(dims, dtype=torch.float64, requires_grad=True)
        return self.given(value), value

    def scalar(self, value, rank, dtype=torch.float64):
        return self.given(torch.full([1] * rank, value, dtype=dtype), is_pass_by_value=True)

    def agree(self, *pairs):
        for tensor, _ in pairs:
            tensor.set_output(True)
        found = cudnn.reference(self.graph, self.inputs, rounded=False)
        for tensor, answer in pairs:
            answer = answer.detach().double().numpy()
            np.testing.assert_allclose(found[tensor], answer, rtol=1e-9, atol=1e-12, err_msg=tensor.name, strict=True)


@pytest.fixture
def both():
    return Both()


def relu(x, relu_lower_clip=0, relu_upper_clip=None, relu_lower_clip_slope=0):
    return (F.leaky_relu(x - relu_lower_clip, relu_lower_clip_slope) + relu_lower_clip).clamp(-1e9, relu_upper_clip)


FUNCTIONS = {
    "RELU": relu,
    "ELU": F.elu,
    "GELU": F.gelu,
    "GELU_APPROX_TANH": lambda x: F.gelu(x, approximate="tanh"),
    "SOFTPLUS": F.softplus,
    "SWISH": lambda x, beta=1: F.silu(beta * x) / beta,
    "ADD_SQUARE": lambda a, b: a + b.square(),
    "MOD": torch.fmod,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
    "CMP_NEQ": torch.ne,
    "IDENTITY": torch.clone,
    "GEN_INDEX": lambda x: torch.arange(x.shape[2]).expand(x.shape),
    "BINARY_SELECT": lambda a, b, keep: torch.where(keep != 0, a, b),
}


@pytest.mark.parametrize("name", POINTWISE)
def test_pointwise(both, name):
    mode = POINTWISE[name][0]
    base = mode.removesuffix("_FWD").removesuffix("_BWD")
    function = FUNCTIONS.get(base) or getattr(torch, base.removeprefix("CMP_").lower())
    options = OPTIONS[base].values() if name.endswith("options") else ()
    values = [2 * torch.randn(dims, dtype=torch.float64) for dims in ([3, 5, 8], [3, 5, 8], [5, 1])][: arity(mode)]
    if mode.startswith(("CMP", "LOGICAL", "BINARY")):
        values = [x.div(2).round() for x in values]
    if mode in ("LOG", "SQRT", "RSQRT", "POW"):
        values[0] = values[0].abs()
    if mode.endswith("BWD"):
        (answer,) = torch.autograd.grad(function(values[1].requires_grad_(), *options), values[1], values[0])
    else:
        answer = function(*values, *options)
    both.agree((pointwise(both.graph, name, [both.given(x) for x in values]), answer))


@pytest.mark.parametrize(
    ("mode", "function"),
    [
        ("DIV", lambda a, b: torch.div(a, b, rounding_mode="trunc")),
        *((mode, FUNCTIONS.get(mode) or getattr(torch, mode.lower())) for mode in ("MOD", "MUL", "ADD", "ADD_SQUARE")),
    ],
)
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_integers_are_cut_towards_zero_and_wrap(both, mode, function, dtype):
    a, b = torch.randint(-torch.iinfo(dtype).max, torch.iinfo(dtype).max, (2, 99), dtype=dtype)
    b = b // 2 ** torch.randint(16, b.shape, dtype=dtype)
    y = output(pointwise(both.graph, mode, [both.given(a), both.given(b)], dtype), dtype)
    assert cudnn.reference(both.graph, both.inputs)[y].tolist() == function(a, b).tolist()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
@pytest.mark.parametrize("virtual", [False, True])
def test_narrow_tensors_round(both, dtype, virtual):
    x = torch.cat([torch.randn(4000) * 10 ** torch.linspace(-9, 6, 4000), torch.arange(4096.0) / 8])
    y = both.graph.identity(both.given(x)).set_data_type(dtype)
    y = (both.graph.identity(y) if virtual else y).set_output(True)
    limit = torch.finfo(dtype).max if dtype.itemsize == 1 else torch.inf
    found = cudnn.reference(both.graph, both.inputs)[y]
    assert found.astype(np.float64).tolist() == x.clamp(-limit, limit).to(dtype).double().tolist()


REDUCTIONS = {
    "ADD": torch.sum,
    "MUL": torch.prod,
    "MIN": torch.amin,
    "MAX": torch.amax,
    "AVG": torch.mean,
    "AMAX": lambda x, axis: torch.linalg.vector_norm(x, torch.inf, axis),
    "NORM1": lambda x, axis: torch.linalg.vector_norm(x, 1, axis),
    "NORM2": lambda x, axis: torch.linalg.vector_norm(x, 2, axis),
    "MUL_NO_ZEROS": lambda x, axis: x.masked_fill(x == 0, 1).prod(axis),
}


@pytest.mark.parametrize("mode", REDUCTION_MODES)
def test_reduction(both, mode):
    x = torch.randn(1, 12, 5, dtype=torch.float64)
    x[0, 3, 2] = 0
    X, starts = both.given(x), both.given(torch.tensor([0, 2, 7], dtype=torch.int32).view(3, 1, 1))
    reduce, kind = REDUCTIONS[mode], getattr(cudnn.reduction_mode, mode)
    groups = torch.stack([reduce(rows, 1) for rows in x.tensor_split([2, 7], 1)])
    both.agree(
        (both.graph.reduction(X, kind).set_dim([1, 12, 1]), reduce(x, 2)[..., None]),
        (both.graph.reduction(X, kind).set_dim([1, 3, 1]), reduce(x.view(3, 20), 1).view(1, 3, 1)),
        (both.graph.reduction(X, kind, group_offset=starts).set_dim([3, 1, 5]), groups),
    )


def test_matmuls(both):
    (A, a), (B, b) = both.random(1, 6, 5, 7), both.random(3, 2, 7, 4)
    answer, scales = a @ b.repeat_interleave(3, 1), [both.given(torch.full([1] * 4, x)) for x in (0.5, 3.0, 7.0)]
    scaled, largest = both.graph.matmul_fp8(A, B, *scales)
    both.agree(
        (both.graph.matmul(A, B), answer), (scaled, 10.5 * answer), (largest, 1.5 * answer.abs().max().view(1, 1, 1, 1))
    )


def test_matmul_overrides(both):
    (A, a), (B, b), sizes = both.random(2, 5, 7), both.random(2, 7, 4), {"M": [5, 2], "N": [1, 3], "K": [4, 6]}
    ports = {f"{x}_override": both.given(torch.tensor(n, dtype=torch.int32).view(2, 1, 1)) for x, n in sizes.items()}
    parts = [
        F.pad(a[i, :m, :k] @ b[i, :k, :n], (0, 4 - n, 0, 5 - m), value=9)
        for i, (m, n, k) in enumerate(zip(*sizes.values()))
    ]
    both.agree((both.graph._one("matmul", "", None, {"A": A, "B": B, **ports}, padding=9.0), torch.stack(parts)))


def test_experts(both):
    (T, t), (W, w), (D, d) = both.random(1, 12, 5), both.random(4, 5, 3), both.random(1, 12, 3)
    starts, order = both.given(torch.tensor([0, 5, 5, 9], dtype=torch.int32).view(4, 1, 1)), torch.randperm(12)
    index, choice = (both.given(x.int().view(1, 12, 1)) for x in (order // 2, order % 2))

    def experts(tokens):
        return torch.cat([rows @ weight for rows, weight in zip(tokens.tensor_split([5, 5, 9], 1), w)], 1)

    g, modes, options = both.graph, cudnn.moe_grouped_matmul_mode, {"compute_data_type": TYPES.DOUBLE}
    both.agree(
        (g.moe_grouped_matmul(T, W, starts, **options), experts(t)),
        (g.moe_grouped_matmul(T, W, starts, index, mode=modes.GATHER, **options), experts(t[:, order // 2])),
        (
            g.moe_grouped_matmul(T, W, starts, index, choice, modes.SCATTER, top_k=2, **options),
            d.index_copy(1, order, experts(t)),
        ),
        (g.moe_grouped_matmul_bwd(D, T, starts, **options), torch.autograd.grad(experts(t), w, d)[0]),
    )


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(("groups", "flip"), [(1, False), (2, True), (4, False)])
def test_convolutions(both, axes, groups, flip):
    pre, post, stride, dilation = (x[:axes] for x in ([2, 0, 1], [1, 2, 0], [2, 1, 3], [1, 2, 2]))
    (X, x), (W, w) = both.random(2, 4, *[9, 8, 7][:axes]), both.random(8, 4 // groups, *[3, 2, 3][:axes])
    padded = F.pad(x, [n for pair in zip(pre[::-1], post[::-1]) for n in pair])
    y = getattr(F, f"conv{axes}d")(
        padded, w.flip(list(range(2, w.ndim))) if flip else w, None, stride, 0, dilation, groups
    )
    DY, dy = both.random(*y.shape)
    options = {"pre_padding": pre, "post_padding": post, "stride": stride, "dilation": dilation}
    options |= {"convolution_mode": cudnn.convolution_mode.CONVOLUTION} if flip else {}
    dx, dw = torch.autograd.grad(y, (x, w), dy)
    both.agree(
        (both.graph.conv_fprop(X, W, **options), y),
        (both.graph.conv_dgrad(DY, W, **options).set_dim(x.shape), dx),
        (both.graph.conv_wgrad(X, DY, **options).set_dim(w.shape), dw),
    )


@pytest.mark.parametrize("axes", [2, 3])
def test_pooling(both, axes):
    (X, x), modes, paddings = both.random(2, 3, *[9, 8, 5][:axes]), cudnn.resample_mode, cudnn.padding_mode
    window, stride, padding = (n[:axes] for n in ([3, 2, 3], [2, 1, 2], [1, 1, 0]))
    largest, average = (getattr(F, f"{kind}_pool{axes}d") for kind in ("max", "avg"))
    sides = [n for n in padding[::-1] for _ in range(2)]

    def pool(mode, **options):
        return both.graph.resample(X, mode, window, stride, padding, padding, **options)

    both.agree(
        (pool(modes.MAXPOOL)[0], largest(x, window, stride, padding)),
        (pool(modes.MAXPOOL, padding_mode=paddings.ZERO_PAD)[0], largest(F.pad(x, sides), window, stride)),
        (pool(modes.AVGPOOL_INCLUDE_PADDING)[0], average(x, window, stride, padding)),
        (pool(modes.AVGPOOL_EXCLUDE_PADDING)[0], average(x, window, stride, padding, count_include_pad=False)),
        (
            pool(modes.AVGPOOL_INCLUDE_PADDING, padding_mode=paddings.EDGE_VAL_PAD)[0],
            average(F.pad(x, sides, "replicate"), window, stride),
        ),
    )


def test_the_index_of_a_maximum_and_interpolation(both):
    (X, x), modes, half = both.random(2, 3, 6, 5), cudnn.resample_mode, [Fraction(1, 2)] * 2
    doubled = F.interpolate(F.pad(x, (0, 1, 0, 1), "replicate"), (13, 11), mode="bilinear", align_corners=True)
    index = both.graph.resample(X, modes.MAXPOOL, [3, 2], [1, 1], generate_index=True)[1].set_data_type(TYPES.INT8)
    both.agree(
        (index, F.unfold(x, (3, 2)).view(2, 3, 6, 4, 4).argmax(2)),
        (both.graph.resample(X, modes.BILINEAR, [2, 2], half, half, [1, 1])[0], doubled[..., :-1, :-1]),
        (both.graph.resample(X, modes.NEAREST, [2, 2], half, half, [1, 1])[0], F.interpolate(x, scale_factor=2)),
    )


# The scale's dims, the normalized axes, and the norm before its scale.
NORMS = {
    "layernorm": ([1, 1, 5, 6], (2, 3), lambda x: F.layer_norm(x, (5, 6), eps=0.01)),
    "rmsnorm": ([1, 1, 1, 6], (3,), lambda x: F.rms_norm(x, (6,), eps=0.01)),
    "adalayernorm": ([3, 1, 1, 6], (3,), lambda x: F.layer_norm(x, (6,), eps=0.01)),
    "instancenorm": ([1, 4, 1, 1], (2, 3), lambda x: F.instance_norm(x, eps=0.01)),
    "batchnorm": ([1, 4, 1, 1], (0, 2, 3), lambda x: F.batch_norm(x, None, None, training=True, eps=0.01)),
}


@pytest.mark.parametrize("kind", NORMS)
def test_norms(both, kind):
    (dims, axes, normalize), g = NORMS[kind], both.graph
    (X, x), (DY, dy), (S, s), (B, b) = (both.random(*shape) for shape in ([3, 4, 5, 6], [3, 4, 5, 6], dims, dims))
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    inverse = (variance + mean**2 * (kind == "rmsnorm") + 0.01).rsqrt()
    y, epsilon = normalize(x) * s + b, both.scalar(0.01, 4)
    if kind == "batchnorm":
        Y, *saved = g.batchnorm(X, S, B, None, None, epsilon, None)[:3]
    else:
        phase = cudnn.norm_forward_phase.TRAINING
        Y, *saved = getattr(g, kind)(norm_forward_phase=phase, input=X, scale=S, bias=B, epsilon=epsilon)
    rest = {"has_dbias": True} if kind == "rmsnorm" else {"mean": saved[0]}
    gradients = getattr(g, f"{kind}_backward")(grad=DY, input=X, scale=S, inv_variance=saved[-1], **rest)
    both.agree((Y, y), *zip(saved[::-1], (inverse, mean)), *zip(gradients, torch.autograd.grad(y, (x, s, b), dy)))


def test_the_parts_of_a_batch_norm(both):
    (X, x), (DY, dy), g = both.random(3, 4, 5, 6), both.random(3, 4, 5, 6), both.graph
    (S, s), (B, b), (M, m), (V, v) = (both.random(1, 4, 1, 1) for _ in range(4))
    following = [old.detach().clone() for old in (m, v)]
    y = F.batch_norm(x, *(t.view(4) for t in (*following, s, b)), True, 0.25, 0.01)
    dx, ds, db = torch.autograd.grad(y, (x, s, b), dy)
    epsilon, momentum, count = both.scalar(0.01, 4), both.scalar(0.25, 4), both.scalar(90, 4, torch.int64)
    scale, bias, mean, inverse, *running = g.bn_finalize(*g.genstats(X), S, B, epsilon, count, M, V, momentum)
    dscale, dbias, of_dy, of_x, rest = g.dbn_weight(DY, X, mean, inverse, S)
    both.agree(
        (g.add(g.mul(X, scale), bias), y),
        (g.batchnorm_inference(X, mean, inverse, S, B), y),
        *zip(running, following),
        *zip(g.batchnorm(X, S, B, M, V, epsilon, momentum)[3:], following),
        (dscale, ds),
        (dbias, db),
        (g.add(g.add(g.mul(DY, of_dy), g.mul(X, of_x)), rest), dx),
    )


def test_views(both):
    (X, x), (Z, z), g = both.random(4, 6, 10), both.random(4, 2, 10), both.graph
    both.agree(
        (g.transpose(X, [2, 0, 1]), x.permute(2, 0, 1)),
        (g.slice(X, np.s_[-3:, 1:99:2]), x[-3:, 1:99:2]),
        (g.concatenate([X, Z, X], 1), torch.cat([x, z, x], 1)),
        (g.reshape(X, reshape_mode=cudnn.reshape_mode.LOGICAL).set_dim([8, 30, 1]), x.reshape(8, 30, 1)),
        (g.reshape(X).set_dim([4, 10, 6]).set_stride([60, 1, 10]), x.transpose(1, 2)),
    )


def test_rope(both):
    x, dy = torch.randn(2, 2, 3, 5, 12).half()
    angles, exact = torch.randn(7, 1, 1, 8), x.double().requires_grad_()
    turns = angles[:5, 0, 0, :4].double()
    turned = torch.complex(exact[..., 4:8], exact[..., 8:]) * torch.polar(torch.ones_like(turns), turns)
    y, A = 0.5 * torch.cat([exact[..., :4], turned.real, turned.imag], 3), both.given(angles)
    both.agree(
        (both.graph.rope(both.given(x), A, 0.5, 8), y),
        (both.graph.rope_backward(both.given(dy), A, 0.5, 8), torch.autograd.grad(y, exact, dy.double())[0]),
    )


@pytest.mark.parametrize("axis", [1, 2])
def test_block_scales(both, axis):
    (X, x), g = both.random(2, 64, 96), both.graph
    Y, S = g.block_scale_quantize(X, 32, axis)
    back = g.block_scale_dequantize(Y.set_data_type(TYPES.FP8_E4M3), S.set_data_type(TYPES.FP8_E8M0), 32)
    scale = (x.unflatten(axis, (-1, 32)).abs().amax(axis + 1) / 448).log2().ceil().exp2()
    spread = scale.repeat_interleave(32, axis)
    both.agree((S, scale), (Y, x / spread), (g.identity(back), (x / spread).to(torch.float8_e4m3fn).double() * spread))


def test_band_masks_and_random_numbers(both):
    (X, x), g, ones = both.random(1, 2, 5, 9), both.graph, torch.ones(5, 9, dtype=torch.bool)
    ports = {"X": X, "B": g.tensor_scalar(-7.0)}
    lengths = {"SEQ_LEN_Q": g.tensor_scalar(5), "SEQ_LEN_KV": g.tensor_scalar(9), "ShiftRightBound": g.tensor_scalar(1)}
    left = g._one("diagonal_band_mask", "", None, ports | {"LeftBound": g.tensor_scalar(2)})
    right = g._one("diagonal_band_mask", "", None, ports | lengths, comparison_mode="CMP_GE")
    both.agree((left, x.where(ones.triu(-1), -7)), (right, x.where(ones.tril(5), -7)))

    seed, mask = both.scalar(1, 4, torch.int64), torch.rand(x.shape) < 0.5
    y = g.mul(X, g.rng(seed, seed, x.shape, 0.5)).set_output(True)
    assert cudnn.reference(g, both.inputs, random_mask=mask)[y].tolist() == (x * mask).tolist()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_the_bound_admits_pytorch_in_the_graphs_types_and_little_more(dtype):
    graph = new_graph(cudnn)
    X, W, B = (
        graph.tensor(dims, data_type=dtype, name=name)
        for name, dims in (("x", [2, 16, 9, 9]), ("w", [8, 16, 3, 3]), ("b", [1, 8, 1, 1]))
    )
    Y = graph.conv_fprop(X, W, padding=[1, 1], stride=[1, 1], dilation=[1, 1])
    Y = output(graph.gelu(graph.bias(Y, B)), dtype)
    sampled = Sampled(graph)
    x, w, b = (torch.from_numpy(sampled.values[name]).float() for name in "xwb")
    y = F.gelu(F.conv2d(x, w, padding=1) + b).to(dtype).double()
    right, wrong = sampled.check(Y, y, y * 1.02)
    assert right and wrong.wrong >= (y > 5).sum() > 300


@pytest.mark.gpu
def test_inputs_on_the_gpu_are_read_and_left_alone():
    a, b = torch.randn(2, 2, 64, 64, dtype=torch.bfloat16, device="cuda")
    with cudnn.Graph(io_data_type=a.dtype, compute_data_type=torch.float32, handle="auto") as graph:
        c = graph.matmul(a, b.mT, name="product").set_output(True)
    kept, answer = a.clone(), (a.double() @ b.mT.double()).cpu()
    capsule = types.SimpleNamespace(__dlpack__=b.mT.__dlpack__, __dlpack_device__=b.__dlpack_device__)
    inputs = {"product::A": a, "product::B": capsule}
    np.testing.assert_allclose(cudnn.reference(graph, inputs, rounded=False)[c], answer, atol=1e-12)
    result = cudnn.verify(graph, inputs)
    assert result and result.checks[0].expected == pytest.approx(answer[result.checks[0].index].item())
    assert torch.equal(a, kept)
