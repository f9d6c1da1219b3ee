"""cudnn.Graph as a layer. On the CPU, graphs are validated for the H100 profile and the reference runs them."""

import functools

import pytest
import torch
import torch.nn.functional as F

import cudnn
from support.torch_cases import DEVICES
from support.without_gpu import do_without_a_gpu

TYPES = {"io_data_type": torch.float16, "intermediate_data_type": torch.float32, "compute_data_type": torch.float32}


@pytest.fixture(params=DEVICES)
def device(request, monkeypatch):
    torch.manual_seed(0)
    if request.param == "cpu":
        do_without_a_gpu(monkeypatch)
        monkeypatch.setattr(cudnn.pygraph, "build", lambda graph, _: graph.build_operation_graph())
        monkeypatch.setattr(cudnn.pygraph, "_finish_build", lambda _: None)
    return request.param


def draw(device, *shapes, dtype=torch.float16):
    return [(torch.randn(shape, device=device) / 3).to(dtype).requires_grad_() for shape in shapes]


def as_layer(describe, examples):
    with cudnn.Graph(handle="auto", **TYPES) as g:
        results = describe(g, *examples)
        g.set_io_tuples(examples, [y.set_output(True) for y in (results if type(results) is list else [results])])
    return g


def test_an_array_in_a_score_mod_is_an_argument_too(device):
    def describe(g, q, shared, own):
        def score_mod(inner, scores):
            return inner.add(inner.add(scores, shared), own)

        return g.sdpa(q, q, q, bias=shared, attn_scale=0.25, generate_stats=False, score_mod=score_mod)[0]

    def attention(q, shared, own):
        return (q @ q.mT / 4 + 2 * shared + own).softmax(3) @ q

    def arrays(length):
        q, *masks = draw(device, (2, 2, length, 16), *[(1, 1, length, length)] * 2)
        return [q, *(x.detach() for x in masks)]

    layer = as_layer(describe, arrays(16))
    for length in (16, 24):
        assert_trains_like(layer, attention, arrays(length))


def linear_operands(device, length=32, dtype=torch.float16):
    return draw(device, (2, length, 64), (64, 48), (48,), dtype=dtype)


def linear_layer(device):
    return as_layer(lambda g, x, w, b: g.gelu(g.add(g.matmul(x, w), b)), linear_operands(device))


def linear(x, w, b):
    return F.gelu(x @ w + b)


def assert_near(found, expected):
    """HALF has 11 bits, and each result is rounded a few times on its way."""
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=2**-8 * expected.abs().max().item())


def assert_trains_like(layer, function, arrays):
    wide = [x.detach().double().requires_grad_() for x in arrays]
    found, expected = layer(*arrays), function(*wide)
    seed = torch.randn_like(found)
    assert_near(found, expected)
    learned = [(x, twin) for x, twin in zip(arrays, wide) if x.requires_grad]
    ours = torch.autograd.grad(found, [x for x, _ in learned], seed)
    for mine, theirs in zip(ours, torch.autograd.grad(expected, [x for _, x in learned], seed.double()), strict=True):
        assert_near(mine, theirs)


def test_gradients_at_any_size_and_strides(device):
    layer = linear_layer(device)
    x, w, b = linear_operands(device, 24)
    assert_trains_like(layer, linear, linear_operands(device))
    assert_trains_like(layer, linear, [x, w, b])
    assert_trains_like(layer, linear, [x.detach().mT.contiguous().mT, w, b])
    layer(x, w, b).add_(1).sum().backward()  # The seed is expanded, and the result is not needed.
    assert_near(b.grad, torch.autograd.grad(linear(x.double(), w.double(), b.double()).sum(), b)[0].double())
    assert len(layer._layer._forward) == 2
    with torch.no_grad():
        assert not layer(x, w, b).requires_grad


def test_attention_follows_the_length_through_reshapes(device):
    def describe(g, x):
        heads = g.reshape(x, reshape_mode=cudnn.reshape_mode.LOGICAL).set_dim([2, 16, 2, 32])
        q = g.transpose(heads.set_stride([1024, 64, 32, 1]), [0, 2, 1, 3])
        o, stats = g.sdpa(q, q, q, attn_scale=0.25, use_causal_mask=True, generate_stats=True, score_mod=halve)
        return [o.set_dim([2, 2, 16, 32]).set_stride([1024, 32, 64, 1]), stats]

    def halve(g, scores):
        return g.mul(g.tanh(scores), g.tensor_scalar(0.5))

    def function(x):
        q = x.unflatten(2, (2, 32)).transpose(1, 2)
        hidden = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=device).triu(1)
        return ((q @ q.mT / 4).tanh() / 2).masked_fill(hidden, -torch.inf).softmax(-1) @ q

    layer, arrays = as_layer(describe, draw(device, (2, 16, 64))), draw(device, (3, 40, 64))
    assert_trains_like(lambda x: layer(x)[0], function, arrays)
    assert layer(*arrays)[0].transpose(1, 2).is_contiguous()


def test_autocast_converts_the_arguments(device):
    layer, arrays = linear_layer(device), linear_operands(device, dtype=torch.float32)
    assert_trains_like(torch.autocast(device, torch.float16)(lambda *x: layer(*x)), linear, arrays)


def test_it_compiles_into_one_graph(device):
    layer = linear_layer(device)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def model(x, w, b):
        with torch.autocast(device, torch.float16):
            return layer(x, w, b).mT

    for length in (32, 24):
        assert_trains_like(model, lambda *x: linear(*x).mT, linear_operands(device, length, torch.float32))
    torch.compiler.reset()


@pytest.mark.gpu
def test_a_training_step_is_captured():
    layer, arrays, stream = linear_layer("cuda"), linear_operands("cuda"), torch.cuda.Stream()

    def step():
        return torch.autograd.grad(layer(*arrays).sum(), arrays)

    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph(), stream=stream):
        found = step()
    arrays[0].detach().mul_(2)
    captured.replay()
    wide = [x.detach().double().requires_grad_() for x in arrays]
    for mine, theirs in zip(found, torch.autograd.grad(linear(*wide).sum(), wide), strict=True):
        assert_near(mine, theirs)


def reshaped(dims, g, x):
    return g.relu(g.reshape(x, reshape_mode=cudnn.reshape_mode.LOGICAL).set_dim(dims))


def summed(dims, g, x):
    return g.reduction(x, cudnn.reduction_mode.ADD, out_dims=dims)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(
    ("operation", "example", "dims", "given", "expected"),
    [
        (reshaped, (2, 3, 8), [6, 8], (5, 4, 8), (20, 8)),
        (reshaped, (6, 8), [2, 3, 8], (12, 8), None),
        (reshaped, (1, 3, 8), [1, 3, 2, 4], (2, 3, 8), None),
        (summed, (2, 3, 8), [2, 3, 1], (4, 5, 16), (4, 5, 1)),
        (summed, (1, 3, 8), [1, 3, 1], (4, 3, 8), None),
        (summed, (2, 8), [2, 2], (2, 16), None),
    ],
)
def test_dims_that_were_set_follow_only_where_that_is_clear(device, operation, example, dims, given, expected):
    layer = as_layer(functools.partial(operation, dims), draw(device, example))
    if expected:
        assert layer(*draw(device, given)).shape == expected
    else:
        with pytest.raises(ValueError, match=rf"cannot take the dims \[{given[0]}, .*describe another graph"):
            layer(*draw(device, given))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_what_has_no_gradient_runs_forward_and_is_named_backward(device):
    arrays = draw(device, (2, 8, 4, 4))
    pool = as_layer(lambda g, x: g.resample(x, cudnn.resample_mode.MAXPOOL, [2, 2], [2, 2], name="pool")[0], arrays)
    assert torch.equal(pool(*arrays), F.max_pool2d(*arrays, 2))
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="resample 'pool'"):
        pool(*arrays).sum().backward()
    layer, (x, w, b) = linear_layer(device), linear_operands(device)
    with pytest.raises(RuntimeError, match="cannot be differentiated again"):
        torch.autograd.grad(layer(x, w, b).sum(), x, create_graph=True)[0].sum().backward()
    with pytest.raises(ValueError, match=r"\[2, 32, 63\] for 'matmul.0::A'.*inner dims 63 and 64"):
        layer(x[..., 1:], w, b)
