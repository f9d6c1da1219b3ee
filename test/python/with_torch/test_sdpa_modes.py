"""cudnn.torch under PyTorch's modes: the compiler, autocast, checkpointing, CUDA graphs, streams and threads."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch._dynamo.testing
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.nn.attention.bias import causal_lower_right
from torch.utils.checkpoint import checkpoint

import cudnn.torch
from cudnn.torch import last_route
from cudnn.torch._api import sdpa as _sdpa
from cudnn.torch._core import routing
from cudnn.torch._cudnn import lengths
from cudnn.torch._dispatch import attend, ops
from support import emulated, torch_cases
from support.torch_cases import DEVICES, on_cudnn, qkv, randn

sdpa = functools.partial(cudnn.torch.scaled_dot_product_attention, enable_gqa=True)
pytorch = torch._C._nn.scaled_dot_product_attention


def rich(device):
    sinks = randn(4, device=device, dtype=torch.float32).requires_grad_()
    return {"sinks": sinks, "softcap": 8.0, "window_size": (30, 0), "return_lse": True}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", ["inference", "rich", "bias", "lengths"])
def test_opcheck(device, form):
    q, k, v = qkv(device, 128, grad=form != "inference")
    options = {
        "rich": {key: x for key, x in rich(device).items() if key != "return_lse"},
        "bias": {"attn_mask": randn(1, 4, 1, 128, device=device).requires_grad_()},
        "lengths": {"seq_len_kv": torch.tensor([5, 128], device=device)},
    }.get(form, {})
    call = attend.prepare(
        _sdpa._make_call(
            q.transpose(1, 2).contiguous().transpose(1, 2).detach().requires_grad_(q.requires_grad),
            k,
            v,
            enable_gqa=True,
            **options,
        )[0]
    )
    # Gradients that are summed in no fixed order differ in their last bit.
    torch.library.opcheck(ops.attention, (True, *call), atol=2**-6, rtol=2**-6)
    if call.training:
        call = [x.detach() if isinstance(x, torch.Tensor) else x for x in call]
        out, lse = ops.attention(True, *call)
        torch.library.opcheck(
            ops.attention_backward, (torch.ones_like(out), out, lse, True, *call), atol=2**-6, rtol=2**-6
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", ["causal", "rich", "mask"])
def test_it_compiles_whole_and_a_new_length_compiles_nothing(device, form):
    torch._dynamo.reset()
    counter = torch._dynamo.testing.CompileCounterWithBackend(
        "inductor" if device == "cuda" and form == "rich" else "aot_eager"
    )
    compiled = torch.compile(lambda *inputs, **options: sdpa(*inputs, **options), fullgraph=True, backend=counter)
    for length in (150, 170, 190):
        mask = {"attn_mask": randn(2, 1, length, length, device=device) > -1}
        with on_cudnn(device):
            torch_cases.compare(
                compiled,
                *qkv(device, length),
                {"causal": {"is_causal": True}, "rich": rich(device), "mask": mask}[form],
            )
    assert counter.frame_count == 2  # Once for the first length, and once for all others.


def test_what_is_compiled_for_a_gpu_is_our_operator(planner):
    torch._dynamo.reset()
    cu, q = torch.tensor([0, 60, 150], dtype=torch.int32), qkv("cpu")
    packed = [x[0].transpose(0, 1) for x in q]
    for function in (
        lambda: sdpa(*q, dropout_p=0.5),
        lambda: cudnn.torch.flash_attn_varlen_func(*packed, cu, cu, 90, 90, causal=True),
    ):
        torch.compile(function, fullgraph=True, backend="aot_eager")().sum().backward()
    assert [form.backward for form, _ in planner] == [False, True] * 2


LAZY = {
    "negated": lambda x: torch._neg_view(-x),
    "zero": lambda x: torch._efficientzerotensor(x.shape, dtype=x.dtype, device=x.device),
    "pending": AsyncCollectiveTensor,
}


def with_lazy_inputs(device, kind, queries):
    """Pairs of calls with the same values, in which the second has one input that is not as its memory says."""
    plain = dict(zip(("query", "key", "value"), qkv(device, queries, 128, grad=False)))
    for inputs in (plain, plain | {"attn_mask": randn(2, 4, queries, 128, device=device)}):
        for name, x in inputs.items():
            yield inputs | {name: x * (kind != "zero")}, inputs | {name: LAZY[kind](x)}


@pytest.mark.parametrize("kind", LAZY)
def test_no_lazy_tensor_reaches_a_kernel(planner, kind, monkeypatch):
    seen = []
    monkeypatch.setattr(emulated.Planned, "run", lambda _, buffers: seen.extend(buffers))
    for _, lazy in with_lazy_inputs("cpu", kind, 128):
        sdpa(**lazy)
    assert len(seen) == 3 * 4 + 4 * 5
    assert all(type(x) is torch.Tensor and x.data_ptr() and not x.is_neg() for x in seen)


@pytest.mark.gpu
@pytest.mark.parametrize("queries", [1, 128])
@pytest.mark.parametrize("kind", LAZY)
def test_lazy_tensors_count_with_their_values(kind, queries):
    with cudnn.torch.strict():
        for plain, lazy in with_lazy_inputs("cuda", kind, queries):
            expected = sdpa(**plain)  # This also makes the shortcut.
            assert torch.equal(sdpa(**lazy), expected)


@pytest.mark.gpu
@pytest.mark.parametrize(("queries", "grad"), [(1, False), (150, False), (150, True)])
def test_the_compilers_cuda_graphs(queries, grad, monkeypatch):
    monkeypatch.setattr(lengths, "_exact", {})
    monkeypatch.setattr(lengths, "FIRST_EXACT", 0)
    torch._dynamo.reset()
    compiled = torch.compile(lambda *inputs: sdpa(*inputs), mode="reduce-overhead", fullgraph=True)
    with cudnn.torch.strict():
        for keys in (150, 170):
            for step in range(4):  # A warm-up, the capture and replays
                torch.compiler.cudagraph_mark_step_begin()
                q, k, v = qkv("cuda", queries, keys, grad=grad)
                torch_cases.compare(compiled, q, k, (v.detach() + step).requires_grad_(grad), {})


def test_fake_and_meta_tensors_need_no_kernel():
    with torch._subclasses.FakeTensorMode():
        q, k = torch.empty(2, 150, 4, 64).transpose(1, 2), torch.empty(2, 2, 70, 64)
        out, lse = sdpa(q, k, k[..., :32], return_lse=True)
    assert (out.shape, out.stride(), lse.shape) == ((2, 4, 150, 32), (19200, 32, 128, 1), (2, 4, 150))
    assert sdpa(*(x.to("meta") for x in qkv("cpu")), softcap=3.0).shape == (2, 4, 150, 64)


@pytest.mark.parametrize("device", DEVICES)
def test_autocast(device):
    inputs = qkv(device, 128, dtype=torch.float32)
    with torch.autocast(device, torch.bfloat16), on_cudnn(device):
        out = sdpa(*inputs, softcap=4.0)
    assert torch.equal(out, sdpa(*(x.bfloat16() for x in inputs), softcap=4.0))
    assert torch.autograd.grad(out.sum(), inputs)[0].dtype == torch.float32


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("length", "probability"), [(64, 0.1), (128, 0.5)])
def test_dropout_has_one_mask_in_both_passes_and_under_checkpointing(device, length, probability):
    """With the identity for V, the output is the weights that were kept."""
    q, k = (randn(2, 4, length, length, device=device, seed=i).mul(0.3).requires_grad_() for i in (0, 1))
    v = torch.eye(length, device=device, dtype=q.dtype).repeat(2, 4, 1, 1).requires_grad_()
    drop = functools.partial(sdpa, dropout_p=probability, softcap=20.0)
    torch.manual_seed(1)
    with on_cudnn(device):
        kept = drop(q, k, v) != 0
        assert not torch.equal(kept, drop(q, k, v) != 0)
        torch.manual_seed(1)
        found = torch_cases.results(lambda *x: checkpoint(drop, *x, use_reentrant=False), q, k, v, {})
    assert kept.float().mean().item() == pytest.approx(1 - probability, abs=0.01)

    def answer(dtype, q, k, v):
        return (
            (20 * torch.tanh(q.to(dtype) @ k.to(dtype).mT * length**-0.5 / 20)).softmax(-1)
            * kept
            / (1 - probability)
            @ v.to(dtype)
        )

    torch_cases.check(
        found,
        *(torch_cases.results(functools.partial(answer, x), q, k, v, {}) for x in (torch.float64, q.dtype)),
        q.dtype,
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("length", [256, 150])
def test_fp8_inputs(device, length):
    narrow = [randn(2, 4, length, 128, device=device, seed=i).mul(16).to(torch.float8_e4m3fn) for i in range(3)]
    factors = [1 / 16, 1 / 32, 1 / 8]
    with on_cudnn(device):
        out = sdpa(*narrow, descale=factors, is_causal=True)
    exact = torch_cases.reference(*(x.double() * factor for x, factor in zip(narrow, factors)), is_causal=True)[0]
    assert (
        out.dtype == torch.bfloat16
        and (out - exact).abs().max() <= torch.finfo(torch.float8_e4m3fn).eps * exact.abs().max()
    )


@pytest.mark.parametrize(
    "shapes",
    [
        [(7, 8)] * 3,
        [(3, 7, 8)] * 3,
        [(2, 3, 4, 7, 8), (3, 4, 5, 8), (2, 1, 1, 5, 6)],
        [(2, 1, 7, 8), (1, 4, 5, 8), (4, 5, 8)],
        [(2, 4, 7, 8), (2, 4, 0, 8), (2, 4, 0, 8)],
    ],
)
def test_shapes_broadcast_as_in_pytorch(shapes):
    inputs = [randn(*shape, device="cpu", seed=i, dtype=torch.float64) for i, shape in enumerate(shapes)]
    mask = randn(7, shapes[1][-2], device="cpu") > 0
    out, lse = cudnn.torch.scaled_dot_product_attention(*inputs, mask, return_lse=True)
    torch.testing.assert_close(out, pytorch(*inputs, mask))
    assert lse.shape == out.shape[:-1]


def test_pytorchs_causal_bias_and_transforms():
    q, k, v = qkv("cpu", 5, 9, dtype=torch.float64)
    torch.testing.assert_close(sdpa(q, k, v, causal_lower_right(5, 9)), sdpa(q, k, v, torch.ones(5, 9).tril(4) > 0))
    torch.testing.assert_close(
        torch.func.grad(lambda x: sdpa(x, k, v).sum())(q), torch.autograd.grad(sdpa(q, k, v).sum(), q)[0]
    )


def test_the_route_says_why_not_and_strict_raises(planner):
    q, k, v = qkv("cpu")
    assert cudnn.torch.route(q, k, v, enable_gqa=True) == ("cudnn", ())
    for inputs, word in (
        ([x.float() for x in (q, k, v)], "float32"),
        ([x.repeat(1, 1, 1, 8).requires_grad_() for x in (q, k, v)], "head dims up to 256"),
    ):
        sdpa(*inputs)
        assert last_route().backend == "pytorch" and word in last_route().reasons[0]
        with cudnn.torch.strict(), pytest.raises(cudnn.cudnnGraphNotSupportedError, match=word):
            sdpa(*inputs, softcap=3.0)
    assert planner == []


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_determinism_reaches_the_graph_or_the_route(planner, deterministic, monkeypatch):
    q, k, v = qkv("cpu")
    sdpa(q, k, v).sum().backward()
    assert planner[-1][0].backward and planner[-1][0].deterministic
    monkeypatch.setattr(routing, "architecture", lambda _: (10, 0))
    routing.objections.cache_clear()
    backend, reasons = cudnn.torch.route(q, k, v, enable_gqa=True, dropout_p=0.1)
    assert backend == "pytorch" and "deterministic-blackwell-options" in reasons[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sinks": torch.zeros(3)}, r"sinks \(3,\).*each head"),
        ({"attn_mask": torch.zeros(150, 7)}, r"attn_mask \(1, 1, 150, 7\).*broadcast"),
        ({"seq_len_kv": torch.zeros(2)}, "seq_len_kv.*int32"),
        ({"alibi_slopes": torch.zeros(4, device="meta")}, "alibi_slopes.*on meta must be on the query's device"),
        ({"dropout_p": 1.5}, "dropout_p is 1.5"),
        ({"window_size": (-2, 0)}, "window_size"),
        ({"enable_gqa": False}, "enable_gqa=True"),
        ({"descale": (1, 1, 1)}, "FP8"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        sdpa(*qkv("cpu"), **options)


@pytest.mark.gpu
@pytest.mark.parametrize("length", [2048, 1000])
def test_deterministic_gradients_repeat(deterministic, length):
    inputs = qkv("cuda", length, batch=16)
    with cudnn.torch.strict():
        first, *others = (torch_cases.results(sdpa, *inputs, {"is_causal": True}) for _ in range(4))
    assert all(torch.equal(first[name], other[name]) for other in others for name in first)


@pytest.mark.gpu
@pytest.mark.parametrize("layout", ["bhsd", "bshd"])
def test_decoding_step_by_step_with_new_and_with_sliced_caches(layout):
    """Most steps take the shortcut."""
    whole = [
        torch_cases.tensor((3, 2, 1100, 64), layout, torch.bfloat16, "cuda", torch.Generator().manual_seed(i))
        for i in (1, 2)
    ]
    q = randn(3, 4, 1, 64, device="cuda")
    with cudnn.torch.strict():
        for length in (1, 2, 3, 4, 300, 301, 302, 1023, 1024, 1025, 1026):
            for caches in ([x[:, :, :length] for x in whole], [x[:, :, :length].clone() for x in whole]):
                torch_cases.compare(sdpa, q, *caches, {})


@pytest.mark.gpu
def test_a_cuda_graph_replays_with_new_values_and_a_new_dropout_mask():
    (q, k, v), one = qkv("cuda"), qkv("cuda", 1, 300, grad=False)

    def step():
        out = sdpa(q, k, v, is_causal=True)
        return out, torch.autograd.grad(out, v, out)[0], sdpa(*one), sdpa(q, k, v, dropout_p=0.5)

    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with cudnn.torch.strict(), torch.cuda.stream(side):
        step()
        with torch.cuda.graph(graph, stream=side):
            captured = step()
        for length in range(400, 440):  # They push out every cached table.
            sdpa(*qkv("cuda", 1, length, grad=False))
        graph.replay()
        dropped = captured[3].clone()
        graph.replay()
        assert not torch.equal(dropped, captured[3])
        for x in (v, one[2]):
            x.data.mul_(2)
        graph.replay()
        torch.testing.assert_close(captured[:3], step()[:3])


@pytest.mark.gpu
def test_threads_on_their_own_streams():
    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            for length in (130 + seed, 1 + seed % 2):
                inputs = qkv("cuda", length, 200 + seed, grad=length > 1)
                torch.cuda._sleep(10_000_000)  # A launch on another stream would overtake the line below.
                torch_cases.compare(sdpa, *(x * 1.5 for x in inputs), {})
        return last_route().backend

    with cudnn.torch.strict(), ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(8))) == {"cudnn"}


@pytest.mark.gpu
@pytest.mark.parametrize("length", [704, 192, 2])
def test_scores_far_below_zero_under_a_mask_give_finite_gradients(length):
    q, k, v = (randn(1, 1, length, 64, device="cuda", seed=i) for i in range(3))
    inputs = [x.requires_grad_() for x in (q * 0.05 + 1, k * 0.05 - 1, v)]
    with cudnn.torch.strict():
        torch_cases.compare(
            sdpa, *inputs, {"scale": 120 / 64, "attn_mask": torch.ones(length, length, device="cuda").tril() > 0}
        )


def test_fallbacks_are_counted_by_their_reasons(planner):
    cudnn.torch.fallbacks(clear=True)
    x = torch.ones(1, 2, 128, 64)
    for options in ({}, {}, {"softcap": 2.0}):
        cudnn.torch.scaled_dot_product_attention(x, x, x, **options)
    cudnn.torch.scaled_dot_product_attention(*[x.bfloat16()] * 3)
    counts = cudnn.torch.fallbacks(clear=True)
    assert {route.backend: count for route, count in counts.items()} == {"pytorch": 2, "math": 1}
    assert all("float32" in route.reasons[0] for route in counts) and not cudnn.torch.fallbacks()


def test_flops_are_counted_as_for_pytorchs_own_kernels(planner):
    from torch.utils import flop_counter

    q, k, v = (torch.ones(2, 4, n, 64, dtype=torch.bfloat16, requires_grad=True) for n in (128, 256, 256))
    with flop_counter.FlopCounterMode(display=False) as counter:
        cudnn.torch.scaled_dot_product_attention(q, k, v).sum().backward()
    shapes = q.shape, k.shape, v.shape
    expected = flop_counter.sdpa_flop_count(*shapes) + flop_counter.sdpa_backward_flop_count(q.shape, *shapes)
    assert counter.get_total_flops() == expected

    x, starts = torch.ones(30, 4, 64, dtype=torch.bfloat16), torch.tensor([0, 10, 30], dtype=torch.int32)
    with flop_counter.FlopCounterMode(display=False) as counter:
        cudnn.torch.flash_attn_varlen_func(x, x, x, starts, starts, 20, 20)
    assert counter.get_total_flops() == 4 * 4 * 64 * (10 * 10 + 20 * 20)
