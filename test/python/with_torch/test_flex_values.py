"""cudnn.torch.flex_attention against PyTorch's eager flex_attention, and against autograd in float64."""

import pytest
import torch
from torch.nn.attention import flex_attention as pytorch

from cudnn.torch import flex_attention
from cudnn.torch._cudnn import lengths as _lengths
from support import flex_cases, torch_cases
from support.flex_cases import EXPRESSIONS, INF, NAMES, block_mask, fused, inputs, unfused


def agree(score_mod, mask_mod=None, learned=None, lengths=(37, 45), function=flex_attention):
    q, k, v = inputs("cpu", torch.float64, *lengths, 8)
    options = {"return_lse": True, **(learned or {})}
    found, exact = (
        torch_cases.results(f, q, k, v, options)
        for f in (fused(function, score_mod, block_mask(mask_mod, q, k)), unfused(score_mod, mask_mod, torch.float64))
    )
    # PyTorch computes a float from indices in float32.
    torch.testing.assert_close(found, exact, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("lengths", [(37, 45), (45, 37), (1, 9)])
@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients_in_float64(name, lengths):
    agree(*flex_cases.cases("cpu", *lengths, torch.float64)[name], lengths)


@pytest.mark.filterwarnings("ignore:.*(flex_attention called without|return_lse is deprecated)")
@pytest.mark.parametrize("name", NAMES)
def test_it_equals_pytorchs_eager_results(name, monkeypatch):
    monkeypatch.setattr(pytorch, "_FLEX_ATTENTION_DISABLE_COMPILE_DEBUG", True)  # The same results, and much sooner.
    score_mod, mask_mod, _ = flex_cases.cases("cpu", 37, 45)[name]
    q, k, v = (x.detach() for x in inputs("cpu", torch.float32, 37, 45, 8))
    with torch.no_grad():
        found, wanted = (
            f(q, k[:1], v[:1], score_mod, block_mask(mask_mod or pytorch.noop_mask, q, k), 0.3, True)
            for f in (flex_attention, pytorch.flex_attention)
        )
    torch.testing.assert_close(found, wanted)


UNARY = (
    "abs neg exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal square sin cos tan tanh sinh cosh erf sigmoid"
)


@pytest.mark.parametrize("name", [*UNARY.split(), "relu", "floor", "ceil", "trunc", "sign"])
def test_each_function_of_the_score(name):
    agree(lambda s, b, h, q, kv: s + getattr(torch, name)(s.sigmoid() + 0.25) + getattr(s.sigmoid() + 0.25, name)())


@pytest.mark.parametrize("score_mod", EXPRESSIONS)
def test_expressions(score_mod):
    agree(score_mod)


@pytest.mark.parametrize("offset", [-50, -3, -1, 0, 1, 8, 50])
def test_bands(offset):
    agree(None, lambda b, h, q, kv: q + offset >= kv)
    agree(None, lambda b, h, q, kv: ~((kv - q > offset) | (-kv + q >= 4 - offset)))
    agree(None, lambda b, h, q, kv: (q - kv + offset).abs() < 5)
    agree(lambda s, b, h, q, kv: torch.where(kv < offset + q, -INF, s))


def test_a_learned_term_may_be_nan_where_it_is_hidden():
    weight = torch.ones(flex_cases.H, dtype=torch.float64, requires_grad=True)
    agree(lambda s, b, h, q, kv: s + (weight[h] + (q - kv).log()), lambda b, h, q, kv: q > kv, {"weight": weight})


@pytest.mark.parametrize("shape", [(0, 4, 5, 8), (2, 4, 0, 8)])
@pytest.mark.parametrize("name", ["alibi", "temperature", "learned slopes"])
def test_empty_inputs(name, shape):
    q = torch.zeros(shape, requires_grad=True)
    out = flex_attention(q, q, q, flex_cases.cases("cpu", 5, 5)[name][0])
    assert out.shape == torch.autograd.grad(out.sum(), q)[0].shape == shape


def test_changed_closures_are_seen():
    factor, shifts = 1, torch.zeros(45)

    def score_mod(s, b, h, q, kv):
        return s * factor + shifts[kv]

    for factor in (1, 2.0, 3):
        shifts.add_(torch.arange(45) % factor)
        agree(score_mod)


def test_the_log_sum_exp_as_an_auxiliary_output():
    q, k, v = inputs("cpu", torch.float32, 5, 6, 8)
    _, aux = flex_attention(q, k, v, enable_gqa=True, return_aux=pytorch.AuxRequest(lse=True))
    torch.testing.assert_close(aux.lse, unfused(None, None, torch.float32)(q, k, v)[1])
    with pytest.raises(NotImplementedError, match="max_scores"):
        flex_attention(q, k, v, enable_gqa=True, return_aux=pytorch.AuxRequest(max_scores=True))


GAIN, SHORT = torch.ones(4, requires_grad=True), torch.ones(3, 3)


@pytest.mark.parametrize(
    ("score_mod", "error", "text"),
    [
        (lambda s, b, h, q, kv: torch.lgamma(s), NotImplementedError, "'lgamma'"),
        (lambda s, b, h, q, kv: s % 2, NotImplementedError, "'remainder'"),
        (lambda s, b, h, q, kv: s.add_(1), NotImplementedError, "'add_'"),
        (lambda s, b, h, q, kv: torch.add(s, q, alpha=2), NotImplementedError, "'add'.*alpha"),
        (lambda s, b, h, q, kv: SHORT[s.long(), 0], NotImplementedError, "depends on the score"),
        (lambda s, b, h, q, kv: s.tanh() * GAIN[h], NotImplementedError, r"'GAIN' \(4,\) requires a gradient"),
        (lambda s, b, h, q, kv: (s + GAIN[h]).tanh(), NotImplementedError, "'GAIN'"),
        (lambda s, b, h, q, kv: s if q > kv else 0, TypeError, "torch.where"),
        (lambda s, b, h, q, kv: s + [1, 2][b], TypeError, "list indices"),
        (lambda s, b, h, q, kv: s + SHORT, TypeError, r"shape \(3, 3\)"),
        (lambda s, b, h, q, kv: s + SHORT[b], TypeError, "index every axis"),
        (lambda s, b, h, q, kv: s + SHORT[b, kv], IndexError, "kv_idx reaches 5"),
        (lambda s, b, h, q, kv: s + SHORT[b, kv / 2], TypeError, "integers"),
        (lambda s, b, h, q, kv: None, TypeError, "NoneType"),
    ],
)
def test_errors_name_the_culprit(score_mod, error, text):
    with pytest.raises(error, match=text):
        flex_attention(*inputs("cpu", torch.float32, 5, 6, 8), score_mod, enable_gqa=True)


def test_a_block_mask_must_have_the_calls_lengths():
    q, k, v = inputs("cpu", torch.float32, 5, 6, 8)
    with pytest.raises(ValueError, match=r"made for the lengths \(5, 5\)"):
        flex_attention(q, k, v, block_mask=block_mask(flex_cases.causal, q, q), enable_gqa=True)


@pytest.mark.parametrize("name", ["alibi", "softcap", "window", "prefix", "large ids", "rows and columns", "learned"])
def test_it_compiles_as_one_graph(name):
    torch.compiler.reset()
    compiled = torch.compile(flex_attention, fullgraph=True, backend="aot_eager")
    agree(*flex_cases.cases("cpu", 37, 45, torch.float64)[name], function=compiled)


def augmented(s, b, h, q, kv):
    s = s * 2
    s += (1 - q) / 8 + 2 / (kv + 1) + (9 // (kv + 1)) + (7 % (q + 1))
    s *= 0.5
    keep = q >= kv
    keep |= kv < 3
    return torch.where(keep, s, torch.tensor(-INF))


@pytest.mark.parametrize("score_mod", [augmented, *(EXPRESSIONS[i] for i in (2, 3, 4, 10, 12))])
def test_expressions_when_compiled(score_mod):
    torch.compiler.reset()
    agree(score_mod, function=torch.compile(flex_attention, fullgraph=True, backend="aot_eager"))


def test_compiled_code_sees_new_lengths_and_closures():
    torch.compiler.reset()
    compiled = torch.compile(flex_attention, fullgraph=True, backend="aot_eager")
    shifts = torch.rand(2, 50)

    def mods(factor, window):
        return lambda s, b, h, q, kv: s * factor + shifts[b, kv], lambda b, h, q, kv: (q - kv).abs() < window

    for factor, window, lengths in ((1.5, 3, (37, 45)), (2.5, 4, (20, 30))):
        agree(*mods(factor, window), lengths=lengths, function=compiled)


@pytest.mark.parametrize("device", torch_cases.ALL_DEVICES)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("exact_plan", [0, 1])
def test_values_and_gradients_in_16_bits(name, device, exact_plan, monkeypatch):
    monkeypatch.setattr(_lengths, "_exact", {})
    monkeypatch.setattr(_lengths, "FIRST_EXACT", exact_plan)
    score_mod, mask_mod, learned = flex_cases.cases(device, 270, 300)[name]
    q, k, v = inputs(device, torch.bfloat16, 270, 300)
    with torch_cases.on_cudnn(device):
        found = torch_cases.results(fused(flex_attention, score_mod, block_mask(mask_mod, q, k)), q, k, v, learned)
    exact, rounded = (
        torch_cases.results(unfused(score_mod, mask_mod, dtype), q, k, v, learned) for dtype in (torch.float64, q.dtype)
    )
    torch_cases.check(found, exact, rounded, q.dtype)


def test_meta_tensors_and_a_scalar_from_the_cpu():
    q, factor = torch.zeros(1, 2, 4, 8, device="meta"), torch.tensor(2.0)
    out = flex_attention(q, q, q, lambda s, b, h, q, kv: s * factor)
    assert out.is_meta and out.shape == q.shape
