"""Seeded calls of cudnn.torch's attention, and their answers from PyTorch's math backend in float64."""

import contextlib
import random

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import cudnn.torch

LAYOUTS = ("bhsd", "bshd", "sbhd", "slice", "misaligned", "expanded", "transposed")


def tensor(shape, layout, dtype, device, generator):
    b, h, s, d = shape

    def randn(*dims):
        return torch.randn(dims, generator=generator).to(device, dtype)

    return {
        "bhsd": lambda: randn(b, h, s, d),
        "bshd": lambda: randn(b, s, h, d).transpose(1, 2),
        "sbhd": lambda: randn(s, b, h, d).permute(1, 2, 0, 3),
        "slice": lambda: randn(b, s + 3, 3, h, d)[:, 2:-1, 1].transpose(1, 2),
        "misaligned": lambda: randn(b * h * s * d + 1)[1:].view(shape),
        "expanded": lambda: randn(1, h, s, d).expand(shape),
        "transposed": lambda: randn(b, h, d, s).mT,
    }[layout]()


def sample(seed, device, dtype=None):
    """Gives q, k, v and the keywords. A q that requires a gradient marks a training case."""
    r, generator = random.Random(seed), torch.Generator().manual_seed(seed)

    def often(probability):
        return r.random() < probability

    dtype = dtype or r.choice([torch.float16, torch.bfloat16])
    b, (h, hk), d = (
        0 if often(0.02) else r.choice([1, 3]),
        r.choice([(4, 4), (4, 2), (4, 1)]),
        r.choice([64, 64, 128, 40]),
    )
    sq = r.choice([1, 1, 1, 2, 37, 128, 150, 200])
    skv = sq if sq > 1 and often(0.4) else r.choice([1, 5, 64, 128, 192, 301])
    layout = r.choice(["bhsd", "bshd"])
    q, k, v = (
        tensor((b, heads, length, d), r.choice(LAYOUTS) if often(0.25) else layout, dtype, device, generator)
        for heads, length in ((h, sq), (hk, skv), (hk, skv))
    )
    options = {"enable_gqa": True, "scale": r.choice([None, 0.2]), "return_lse": often(0.3)}
    if often(0.08):  # Every score is near -120.
        q, k, options["scale"] = q * 0.05 + 1, k * 0.05 - 1, 120 / d
    training = often(0.5)
    if often(0.35):
        shape = [size if often(0.7) else 1 for size in (b, h, sq)] + [skv if often(0.9) else 1]
        values = torch.randn(shape[r.choice([0, 0, 2]) :], generator=generator).to(device)
        mask = values > -0.5 if often(0.5) else values.to(r.choice([dtype, dtype, torch.float32]))
        if often(0.4) and sq > 1 and mask.shape[-2] > 1:
            mask[..., r.randrange(sq), :] = False if mask.dtype == torch.bool else -torch.inf
        options["attn_mask"] = mask.requires_grad_(training and mask.is_floating_point() and often(0.5))
    else:
        options |= {"is_causal": often(0.5), "bottom_right": often(0.4)}
    if often(0.15):
        options["window_size"] = r.choice([(0, 0), (17, 0), (40, 9), (100, -1), (-1, 6)])
    if often(0.15):
        options["softcap"] = r.choice([2.0, 30.0])
    if often(0.15):
        options["sinks"] = torch.randn(h, generator=generator).to(device).requires_grad_(training)
    if often(0.1):
        options["alibi_slopes"] = torch.rand(r.choice([(h,), (b, h)]), generator=generator).to(device) / 8
    for name, inputs in (("seq_len_q", [q]), ("seq_len_kv", [k, v])):
        if often(0.15):
            size = inputs[0].shape[2]
            options[name] = torch.tensor(
                [r.choice([0, size, r.randint(1, size)]) for _ in range(b)], dtype=torch.int32
            ).to(device)
            for x in inputs:  # What lies beyond a length must not reach the result.
                if b and x.stride(0):
                    x.masked_fill_(
                        torch.arange(size, device=device)[:, None] >= options[name].view(-1, 1, 1, 1), torch.nan
                    )
    return *(x.requires_grad_(training) for x in (q, k, v)), options


def reference(q, k, v, dtype=torch.float64, **o):
    """Gives the output and the log-sum-exp. All options become one additive mask for PyTorch's math backend."""
    (b, h, sq, d), skv, device = q.shape, k.shape[2], q.device
    rows, columns = torch.arange(sq, device=device)[:, None], torch.arange(skv, device=device)
    len_q, len_kv = (
        o.get(name, torch.full((b,), n, device=device)).view(b, 1, 1, 1)
        for name, n in (("seq_len_q", sq), ("seq_len_kv", skv))
    )
    q = torch.where(rows < len_q, q, 0).to(dtype)
    k, v = (
        torch.where(columns[:, None] < len_kv, x, 0).to(dtype).repeat_interleave(h // x.shape[1], 1) for x in (k, v)
    )
    scale = o.get("scale") or d**-0.5
    products = q @ k.mT * scale
    extra = (
        o["softcap"] * torch.tanh(products / o["softcap"]) - products
        if o.get("softcap")
        else torch.zeros_like(products)
    )
    if "alibi_slopes" in o:
        extra = extra - (o["alibi_slopes"].view(-1, h, 1, 1) * (rows + len_kv - len_q - columns).abs()).to(dtype)
    left, right = o.get("window_size", (-1, -1))
    right = 0 if o.get("is_causal") else right
    distance = columns - rows - (len_kv - len_q) * bool(o.get("bottom_right"))
    keep = (
        (rows < len_q) & (columns < len_kv) & ((distance >= -left) | (left < 0)) & ((distance <= right) | (right < 0))
    )
    if (mask := o.get("attn_mask")) is not None:
        keep = keep & (mask if mask.dtype == torch.bool else mask > -torch.inf)
        extra = extra if mask.dtype == torch.bool else extra + mask.to(dtype)
    extra = extra.masked_fill(~keep, -torch.inf)
    if "sinks" in o:  # One more key, which is zero and so has the mask for its score.
        extra = torch.cat([extra, o["sinks"].to(dtype).view(1, h, 1, 1).expand(b, h, sq, 1)], -1)
        k, v, products = (
            *(torch.nn.functional.pad(x, (0, 0, 0, 1)) for x in (k, v)),
            torch.nn.functional.pad(products, (0, 1)),
        )
    scores = products + extra
    empty = (scores == -torch.inf).all(-1, keepdim=True)
    lse = scores.masked_fill(empty, 0).logsumexp(-1).masked_fill(empty[..., 0], -torch.inf)
    if dtype != torch.float64:  # Each step rounded, as an unfused computation would be.
        return scores.masked_fill(empty, 0).softmax(-1).masked_fill(empty, 0) @ v, lse
    with sdpa_kernel(SDPBackend.MATH):
        return torch._C._nn.scaled_dot_product_attention(q, k, v, extra, scale=scale), lse


def results(function, q, k, v, options, seed=0):
    """The output, the log-sum-exp if it is asked for, and every gradient, from a gradient that is not contiguous."""
    found = function(q, k, v, **options)
    out, lse = found if isinstance(found, tuple) else (found, None)
    named = {"out": out} | ({"lse": lse} if options.get("return_lse") else {})
    leaves = {"q": q, "k": k, "v": v} | {name: x for name, x in options.items() if isinstance(x, torch.Tensor)}
    leaves = {name: x for name, x in leaves.items() if x.requires_grad}
    if leaves:
        generator = torch.Generator().manual_seed(seed)
        pulls = [tensor(out.shape, LAYOUTS[seed % len(LAYOUTS)], q.dtype, q.device, generator).to(out.dtype)]
        if "lse" in named:
            pulls.append(torch.randn(lse.shape, generator=generator).to(lse) * (lse > -torch.inf))
        named |= {
            f"d{name}": x
            for name, x in zip(leaves, torch.autograd.grad(list(named.values()), list(leaves.values()), pulls))
        }
    return {name: x.detach().double() for name, x in named.items()}


def check(found, exact, rounded, dtype):
    """At most twice the error of an unfused computation in the same type, plus one rounding of the largest value."""
    assert found.keys() == exact.keys()
    for name, answer in exact.items():
        assert found[name].shape == answer.shape, name
        finite = answer.isfinite()
        assert torch.equal(found[name][~finite], answer[~finite]), f"{name} differs where it is infinite"
        if finite.any():
            error, unfused = ((x[name] - answer)[finite].abs().max().item() for x in (found, rounded))
            allowed = 2 * unfused + torch.finfo(dtype).eps * max(answer[finite].abs().max().item(), 1.0)
            assert error <= allowed, f"{name} is off by {error}; {allowed} is allowed"


def compare(function, q, k, v, options, seed=0):
    def unfused(*inputs, **keywords):
        return reference(*inputs, dtype=q.dtype, **keywords)

    found = results(function, q, k, v, options, seed)
    check(found, results(reference, q, k, v, options, seed), results(unfused, q, k, v, options, seed), q.dtype)


# On the CPU a test checks the fallbacks, and on a GPU it must run on cuDNN.
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
# A name of the CPU under which conftest.py routes calls as on a GPU, and has the reference run their graphs.
EMULATED = "cpu:0"
ALL_DEVICES = [*DEVICES, EMULATED]


def randn(*shape, device, seed=0, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device, dtype)


def qkv(device, queries=150, keys=None, batch=2, grad=True, dtype=torch.bfloat16):
    shapes = [(batch, 4, queries, 64), *[(batch, 2, keys or queries, 64)] * 2]
    return [randn(*shape, device=device, seed=i, dtype=dtype).requires_grad_(grad) for i, shape in enumerate(shapes)]


def on_cudnn(device):
    return cudnn.torch.strict() if device != "cpu" else contextlib.nullcontext()
