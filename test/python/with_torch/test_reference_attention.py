"""The attention of cudnn.reference against PyTorch's on the CPU, one sequence at a time, and against autograd."""

import dataclasses
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention.bias import causal_lower_right

import cudnn
from support.attention_case import AttentionGraph, Case
from support.attention_features import FEATURES
from support.planning import new_graph
from support.sampled import Sampled


def small(case):
    """The features are sized for kernels. Windows and blocks still have an effect at these sizes."""
    sq, skv = (130, 140) if case.block_mask else (min(case.sq, case.sq // 8 + 3), min(case.skv, case.skv // 8 + 7))
    case = dataclasses.replace(case, sq=sq, skv=skv, left=case.left and 6, page=case.page and 8)
    return dataclasses.replace(case, implementation="UNIFIED" if case.block_mask or case.cu_seq else "COMPOSITE")


def real(x, name, case, along_sequence=False):
    """An operand as the numbers that it stands for."""
    value, scales = x[name], x.get(f"descale_{name}", torch.tensor(1))
    if case.mx and scales.ndim:
        scales = scales.repeat_interleave(32, 2 if along_sequence else 3)[:, :, : value.shape[2], : value.shape[3]]
    if f"{name}_table" in x:
        value = torch.stack([torch.cat(list(value[pages.flatten()]), 1) for pages in x[f"{name}_table"]])
    return (value * scales).requires_grad_()


def length(x, side, entry, case):
    if f"cu_seq_len_{side}" in x:
        return int(x[f"cu_seq_len_{side}"].flatten().diff()[entry])
    return int(x[f"seq_len_{side}"][entry]) if case.padding else getattr(case, f"s{side}")


def slopes(heads):
    if math.log2(heads).is_integer():
        return [2 ** (-8 * (i + 1) / heads) for i in range(heads)]
    below = 2 ** int(math.log2(heads))
    return slopes(below) + slopes(2 * below)[::2][: heads - below]


def sequence(case, x, entry, q, k, v, keep):
    """The results for one entry of the batch, without its padding."""
    rows, keys = length(x, "q", entry, case), length(x, "kv", entry, case)
    q = q[entry, :, :rows]
    k, v = (t[entry, :, :keys].repeat_interleave(case.hq // t.shape[1], 0) for t in (k, v))
    s = q @ k.mT * x.get("scale", case.scale_value)
    s = x["cap"][0] * torch.tanh(s / x["cap"][0]) if case.softcap else s.view(s.shape[-3:])
    s = s + x["bias"].expand(case.scores)[entry, :, :rows, :keys] if case.bias else s
    if case.alibi:
        s = s + torch.tensor(slopes(case.hq)).view(-1, 1, 1) * (torch.arange(keys) - torch.arange(rows)[:, None])
    seen, diagonal = torch.ones(rows, keys, dtype=torch.bool), (keys - rows) * case.bottom_right
    seen = seen if case.right is None else seen.tril(diagonal + case.right)
    seen = seen if case.left is None else seen.triu(diagonal - case.left + 1)
    if case.block_mask:
        bits = x["block_mask"][entry] >> torch.arange(8) & 1
        seen = seen & bits.repeat_interleave(128, 1).repeat_interleave(128, 2)[:, :rows, :keys].bool()
    s = s.masked_fill(~seen, -torch.inf)
    s = torch.cat([s, x["sink"][0].expand(-1, rows, 1)], 2) if case.sink else s
    p = torch._safe_softmax(s, 2)[..., :keys] * keep[entry, :, :rows, :keys]
    top = s.amax(2, keepdim=True)
    return {"O": p @ v, "Stats": s.logsumexp(2, True), "max": top, "sum_exp": (s - top).exp().sum(2, True), "S": p}


def attention(case, x, q, k, v, mask):
    keep = (
        x["keep"] * x["keep_scale"] if case.dropout == "mask" else torch.tensor(mask / (1 - case.dropout_probability))
    )
    parts = [sequence(case, x, entry, q, k, v, keep) for entry in range(case.b)]
    results = {"Amax_S": max(part.pop("S").max() for part in parts)}
    for name in parts[0]:
        results[name] = torch.stack([F.pad(part[name], (0, 0, 0, case.sq - part[name].shape[1])) for part in parts])
    return results


def prepared(case, backward):
    graph = AttentionGraph(cudnn, new_graph(cudnn), case, backward).graph
    mask = np.random.default_rng(0).random(case.scores) >= case.dropout_probability
    options = {"random_mask": mask} if case.dropout == "philox" else {}
    sampled = Sampled(graph, mask=options.get("random_mask"))
    found = cudnn.reference(graph, sampled.inputs, rounded=False, **options)
    found = {
        x.name.removeprefix("layer::"): sampled.layout(x).unpack(array) if x.ragged_offset else array
        for x, array in found.items()
    }
    return sampled, {name: torch.tensor(value) for name, value in sampled.values.items()}, found, mask


@pytest.mark.parametrize("name", FEATURES)
def test_forward(name):
    case = small(FEATURES[name])
    _, x, found, mask = prepared(case, False)
    answers = attention(case, x, real(x, "q", case), real(x, "k", case), real(x, "v", case, True), mask)
    answers |= {"Amax_O": answers["O"].abs().max(), "O": answers["O"] * x.get("scale_o", 1)}
    defined = answers["max"].isfinite().numpy()
    for port, array in found.items():
        answer = answers[port].detach().numpy().reshape(array.shape)
        counts = ... if port.startswith(("O", "Amax")) else defined & (answers["sum_exp"] > 0).numpy()
        # The scale and the slopes are FLOAT in places, and so are the tensors of score_mod.
        np.testing.assert_allclose(array[counts], answer[counts], rtol=1e-6, atol=1e-6, err_msg=port)


@pytest.mark.parametrize("name", [name for name, case in FEATURES.items() if case.training])
def test_backward(name, monkeypatch):
    """The graph is given O and Stats with no rounding, so that it must agree with autograd."""
    case = small(FEATURES[name])
    monkeypatch.setattr("cudnn._reference.given._typed", lambda tensor, value: value)
    sampled, x, _, mask = prepared(case, True)
    leaves = {f"d{name.upper()}": real(x, name, case) for name in "qkv"}
    leaves |= {f"d{name}": x[name].requires_grad_() for name in ("bias", "sink") if name in x}
    forward, d_o = attention(case, x, *list(leaves.values())[:3], mask), real(x, "do", case).detach()
    answers = dict(zip(leaves, torch.autograd.grad(forward["O"], list(leaves.values()), d_o)))

    exact = {"o": forward["O"] / x.get("descale_o", 1), "stats": forward["Stats"].nan_to_num(neginf=0)}
    if case.mx:
        exact["do_16"] = d_o
        for like in ("q", "k", "do"):
            scales = real(x | {f"{like}_t": torch.ones_like(x[like])}, f"{like}_t", case, True)
            exact[f"{like}_t"] = real(x, like, case) / scales
    graph, inputs = sampled.structure.graph, dict(sampled.inputs)
    for port, value in exact.items():
        tensor, value = graph.find_tensor(port), value.detach().numpy()
        inputs[tensor] = sampled.layout(tensor).pack(value) if tensor.ragged_offset else value
    found = cudnn.reference(graph, inputs, rounded=False, random_mask=mask if case.dropout == "philox" else None)
    for tensor, array in found.items():
        port = tensor.name.removeprefix("layer::")
        if port == "Amax_dP":
            continue  # Autograd keeps no such tensor; test_the_largest_score_gradient has it.
        answer = answers[port[5:]].abs().max() if "Amax" in port else answers[port] * x.get(f"scale_{port.lower()}", 1)
        array = sampled.layout(tensor).unpack(array) if tensor.ragged_offset else array
        np.testing.assert_allclose(array, answer.reshape(array.shape), rtol=1e-6, atol=1e-6, err_msg=port)


def test_the_largest_score_gradient():
    case = small(FEATURES["fp8-deterministic"])
    _, x, found, _ = prepared(case, True)
    q, k, v, d_o = (real(x, name, case) for name in ("q", "k", "v", "do"))
    s = q @ k.mT
    (gradient,) = torch.autograd.grad(torch.softmax(s * case.scale_value, 3) @ v, s, d_o)
    assert found["Amax_dP"].item() == pytest.approx(gradient.abs().max().item(), rel=0.05)  # O is rounded to FP8.


@pytest.mark.parametrize("bottom_right", [False, True])
def test_against_scaled_dot_product_attention_itself(bottom_right):
    case = Case(hk=2, sq=20, skv=33, d=16, right=0, bottom_right=bottom_right)
    _, x, found, _ = prepared(case, False)
    mask = {"attn_mask": causal_lower_right(20, 33)} if bottom_right else {"is_causal": True}
    answer = F.scaled_dot_product_attention(x["q"], x["k"], x["v"], enable_gqa=True, **mask)
    np.testing.assert_allclose(found["O"], answer, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("name", "dtype"), [("half", torch.float16), ("bf16", torch.bfloat16)])
def test_the_bound_admits_pytorchs_flash_kernel_and_not_a_lost_key(name, dtype):
    sampled, x, _, _ = prepared(Case(b=1, hq=2, hk=2, dtype=name), False)
    q, k, v = (x[name].to(dtype) for name in "qkv")
    outputs = (F.scaled_dot_product_attention(q, k[:, :, :n], v[:, :, :n]).double() for n in (256, 255))
    right, wrong = sampled.check("layer::O", *outputs)
    assert right and wrong.wrong > wrong.compared / 3
