"""Rows whose scores are all huge, as under a finite mask on all of their keys."""

import pytest
import torch

import cudnn.torch
from cudnn._reference.attention import Attention
from cudnn._reference.formats import FLOAT
from cudnn.torch._hooks import aten
from support import flex_cases, torch_cases
from support.torch_cases import ALL_DEVICES, EMULATED
from support.without_gpu import do_without_a_gpu

B, H, QUERIES, KEYS = 2, 4, 24, 40
# Where a step of float32 is about as large as a score, the weights depend on how often a kernel rounds. None is there.
DEPTHS = torch.tensor([-1e30, -1e9, -1.5e8, -1.234e10, torch.finfo(torch.bfloat16).min, 3e8, 0, 0])
ON_CUDNN = ALL_DEVICES[1:]
WIDE = {"intermediate_data_type": torch.float32, "compute_data_type": torch.float32}


@pytest.fixture(autouse=True)
def _round_scores_as_a_gpu_does(monkeypatch):
    exact = Attention.scores
    monkeypatch.setattr(Attention, "scores", lambda self: exact(self).stored(FLOAT))


def operands(device, dtype=torch.bfloat16, largest=1.0):
    """Quarters, so that no order of summation changes a score."""
    shapes = (B, H, QUERIES, 16), (B, 2, KEYS, 16), (B, 2, KEYS, 16)
    drawn = (torch_cases.randn(*shape, device=device, seed=i, dtype=dtype) for i, shape in enumerate(shapes))
    return [((x * 4).round() / 4 * size).requires_grad_() for x, size in zip(drawn, (largest, 1, 1))]


def in_float32(scores):
    """Rounded as any kernel rounds them, with the gradient of the exact ones."""
    return scores + (scores.float() - scores).detach()


def exact(q, k, v, attn_mask, softcap=0, alibi_slopes=None, **options):
    places = torch.arange(QUERIES, device=q.device)[:, None] - torch.arange(KEYS, device=q.device)
    hidden = torch.zeros_like(k[:, :1, :1, :1]).expand(-1, -1, KEYS, -1)
    identity = torch.eye(KEYS, device=q.device).expand(B, 1, -1, -1)
    seen = torch_cases.reference(q.detach()[..., :1], hidden, identity, **options)[0] > 0
    k, v = (x.double().repeat_interleave(2, 1) for x in (k, v))
    scores = q.double() @ k.mT / 4
    scores = softcap * torch.tanh(scores / softcap) if softcap else scores
    if alibi_slopes is not None:
        scores = scores - alibi_slopes[:, None, None] * (places + KEYS - QUERIES).abs()
    scores = in_float32(scores + attn_mask).masked_fill(~seen, -torch.inf)
    is_empty = ~seen.any(3, keepdim=True)
    return scores.masked_fill(is_empty, 0).softmax(3).masked_fill(is_empty, 0) @ v


def assert_trains_like(function, answer, q, k, v, options):
    found, wanted = (torch_cases.results(f, q, k, v, options) for f in (function, answer))
    assert found.keys() == wanted.keys()
    for name, x in wanted.items():  # O, dO and the result are each rounded once.
        assert (found[name] - x).abs().max() <= 2**-6 * x.abs().max(), name


def by_row(device, dtype=torch.float32):
    return (DEPTHS.repeat(3)[:, None] + torch.arange(KEYS) % 3).to(device, dtype)


def by_key(device, dtype=torch.float32):
    return torch.stack([DEPTHS.repeat_interleave(5), DEPTHS.roll(-1).repeat_interleave(5)])[:, None, None].to(
        device, dtype
    )


def attention(q, k, v, **options):
    """Asking for the log-sum-exp keeps a call on the CPU from PyTorch's own function."""
    return cudnn.torch.scaled_dot_product_attention(q, k, v, enable_gqa=True, return_lse=True, **options)[0]


CASES = {
    "rows": lambda on: {"attn_mask": by_row(on)},
    "bfloat16": lambda on: {"attn_mask": by_row(on, torch.bfloat16), "is_causal": True},
    "learned": lambda on: {"attn_mask": by_row(on).expand(1, H, -1, -1).clone().requires_grad_()},
    "one column": lambda on: {"attn_mask": by_row(on)[:, :1]},
    "left padding": lambda on: {"attn_mask": by_key(on, torch.bfloat16), "is_causal": True},
    "window": lambda on: {"attn_mask": by_key(on), "window_size": (2, 1), "bottom_right": True},
    "softcap": lambda on: {"attn_mask": by_row(on), "softcap": 2.0},
    "alibi": lambda on: {"attn_mask": by_row(on), "alibi_slopes": torch.arange(1, 1 + H, device=on) / 8},
    "lengths": lambda on: {
        "attn_mask": by_key(on),
        "is_causal": True,
        "bottom_right": True,
        "seq_len_q": torch.tensor([24, 9], device=on),
        "seq_len_kv": torch.tensor([19, 13], dtype=torch.int32, device=on),
    },
}


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_a_mask(device, name):
    with torch_cases.on_cudnn(device):
        assert_trains_like(attention, exact, *operands(device), CASES[name](device))


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize(
    ("dtype", "largest", "depths"),
    [(torch.float16, 1, DEPTHS), (torch.bfloat16, 32, [-1.5e8, 0]), (torch.bfloat16, 0, [-2e8, -2e7, -1e6, 3e7])],
)
def test_half_and_larger_or_smaller_scores(device, dtype, largest, depths):
    mask = torch.as_tensor(depths, device=device).repeat(QUERIES // len(depths))[:, None].repeat(1, KEYS)
    assert_trains_like(attention, exact, *operands(device, dtype, largest), {"attn_mask": mask})


@pytest.mark.parametrize("device", ON_CUDNN)
def test_repeated_calls_after_those_with_a_boolean_mask(device):
    def repeated(q, k, v, attn_mask):
        return cudnn.torch.scaled_dot_product_attention(q, k, v, attn_mask, enable_gqa=True)

    q, k, v = operands(device)
    mask = by_row(device, torch.bfloat16)[None, None]
    for _ in range(3):
        repeated(q, k, v, mask > -1).sum().backward()
    for _ in range(3):
        assert_trains_like(repeated, exact, q, k, v, {"attn_mask": mask})


def cured(launches):
    """The graphs that were not told that no row can be deep."""
    return ["deep-rows" not in form.waived and "lowest-scores" not in form.waived for form, _ in launches]


@pytest.mark.parametrize("is_boolean", [False, True])
def test_a_boolean_mask_costs_nothing(emulator, is_boolean):
    attention(*operands("cpu"), attn_mask=by_row("cpu") > -1 if is_boolean else by_row("cpu")).sum().backward()
    assert cured(emulator) == [not is_boolean] * 2


@pytest.mark.parametrize("device", ON_CUDNN)
def test_pytorchs_operators(device):
    q, k, v = operands(device)
    mask, seed = by_row(device, torch.bfloat16), torch_cases.randn(B, H, QUERIES, 16, device=device)
    with torch.no_grad():
        out, lse, *rest = aten.forward(q, k, v, mask, True)
        found = aten.backward(seed, q, k, v, out, lse, *rest[4:6], mask, None, None, QUERIES, KEYS, 0.0, False)
    for x, wanted in zip(found, torch.autograd.grad(exact(q, k, v, mask), (q, k, v), seed.double())):
        torch.testing.assert_close(x, wanted, rtol=0, atol=2**-6 * wanted.abs().max().item())


def score_mods(device):
    """Each with whether it may make a row's scores huge."""
    table, slopes = by_row(device), torch.arange(H, device=device) / 8
    return {
        "constant": (lambda s, b, h, q, kv: torch.where(kv < q - 3, s, -1e9), True),
        "product": (lambda s, b, h, q, kv: s + (kv >= q - 3) * -1.5e8, True),
        "tensor": (lambda s, b, h, q, kv: torch.where(kv % 4 > 0, s + table[q, kv], -torch.inf), True),
        "scalar": (lambda s, b, h, q, kv: s + (kv >= q - 3).float() * table[1, 0], True),
        "alibi": (lambda s, b, h, q, kv: s + slopes[h] * (kv - q), False),
        "compared": (lambda s, b, h, q, kv: torch.where(table[q, kv] < 1e9, s * slopes[h], -torch.inf), False),
    }


def rounded(score_mod, mask_mod=None):
    def modified(*arguments):
        scores = score_mod(*arguments)
        return torch.where(scores.isfinite(), in_float32(scores.nan_to_num()), scores)

    return flex_cases.unfused(modified, mask_mod, torch.float64)


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize("name", score_mods("cpu"))
def test_a_score_mod(device, name):
    score_mod, _ = score_mods(device)[name]
    with torch_cases.on_cudnn(device):
        fused = flex_cases.fused(cudnn.torch.flex_attention, score_mod, None)
        assert_trains_like(fused, rounded(score_mod), *operands(device), {})


@pytest.mark.parametrize("name", score_mods("cpu"))
def test_a_score_mod_that_hides_nothing_costs_nothing(emulator, name):
    score_mod, may_be_deep = score_mods("cpu")[name]
    flex_cases.fused(cudnn.torch.flex_attention, score_mod, None)(*operands("cpu")).sum().backward()
    assert cured(emulator) == [may_be_deep] * 2


@pytest.mark.parametrize("device", ALL_DEVICES)
def test_a_score_mod_within_documents(device):
    def score_mod(s, b, h, q, kv):
        return torch.where(s > 0.53, s, -1e9)

    def mask_mod(b, h, q, kv):
        return (q // 7 == kv // 7) & (q >= kv)

    q, k, v = operands(device)
    k, v = (x[:, :, :QUERIES].detach().requires_grad_() for x in (k, v))
    fused = flex_cases.fused(cudnn.torch.flex_attention, score_mod, flex_cases.block_mask(mask_mod, q, k))
    with torch_cases.on_cudnn(device):
        assert_trains_like(fused, rounded(score_mod, mask_mod), q, k, v, {})


@pytest.mark.parametrize("device", [EMULATED, pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("as_score_mod", [False, True])
def test_a_graph_as_a_layer(device, as_score_mod, monkeypatch):
    if device == EMULATED:
        do_without_a_gpu(monkeypatch)
    examples = [*operands(device), by_row(device)[None, None]]
    with cudnn.Graph(handle="auto", io_data_type=torch.bfloat16, **WIDE) as g:
        *qkv, mask = examples
        given = {"score_mod": lambda inner, scores: inner.add(scores, mask)} if as_score_mod else {"bias": mask}
        out, _ = g.sdpa(*qkv, attn_scale=0.25, generate_stats=False, **given)
        g.set_io_tuples(examples, [out.set_output(True)])
    assert_trains_like(lambda *x, attn_mask: g(*x, attn_mask), exact, *qkv, {"attn_mask": mask})
