"""The cuDNN graph for a form of attention and the layouts of its operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable, NamedTuple

import torch

from ... import data_type, diagonal_alignment, pygraph
from .._core import program as _program

RESULTS = ("o", "stats"), ("dq", "dk", "dv")


class Form(NamedTuple):
    """What a graph holds besides its tensors."""

    backward: bool
    scale: float
    left: int
    right: int
    bottom_right: bool
    softcap: float
    dropout: float
    deterministic: bool
    program: str
    waived: tuple[str, ...] = ()
    paged_keys: int = 0
    total_q: int = 0
    total_kv: int = 0


# Its role, type, dims and strides, and the role of its ragged offsets or "". Its uid is its position.
Layout = tuple[str, torch.dtype, tuple[int, ...], tuple[int, ...], str]


class _Scores:
    """Soft-capping, ALiBi and a traced score_mod, with their gradient."""

    def __init__(self, form: Form, tensors: dict[str, Any]) -> None:
        self.form, self.tensors = form, tensors
        self.gradients: list[Callable[[Any, Any], Any]] = []

    def forward(self, g: Any, x: Any) -> Any:
        form, tensors = self.form, self.tensors
        self.gradients.clear()
        if form.softcap:
            inner = g.mul(x, g.tensor_scalar(1 / form.softcap))
            x = g.mul(g.tanh(inner), g.tensor_scalar(form.softcap))
            self.gradients.append(lambda g, d: g.tanh_backward(d, inner))  # The two factors cancel.
        if "slopes" in tensors:
            distance = g.sub(g.add(g.gen_index(x, 2), tensors["shift"]), g.gen_index(x, 3))
            x = g.sub(x, g.mul(g.abs(distance), tensors["slopes"]))
        if form.program:
            x, derived = _program.emit(
                form.program, g, x, [t for role, t in tensors.items() if role.startswith("captured")]
            )
            self.gradients += [derived] if derived else []
        return x

    def backward(self, g: Any, d: Any) -> Any:
        for gradient in reversed(self.gradients):
            d = gradient(g, d)
        return d


def _options(form: Form, t: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {"attn_scale": form.scale, "bias": t.get("bias")}
    options["diagonal_alignment"] = (
        diagonal_alignment.BOTTOM_RIGHT if form.bottom_right else diagonal_alignment.TOP_LEFT
    )
    prefix = "" if "descale_q" in t else "diagonal_band_"
    options[f"{prefix}left_bound"] = form.left + 1 if form.left >= 0 else None
    options[f"{prefix}right_bound"] = form.right if form.right >= 0 else None
    if "len_q" in t:
        options.update(use_padding_mask=True, seq_len_q=t["len_q"], seq_len_kv=t["len_kv"])
    if form.dropout:
        options["dropout"] = (form.dropout, t["seed"], t["offset"])
    if form.paged_keys:
        options.update(paged_attention_k_table=t["k_pages"], paged_attention_v_table=t["v_pages"])
        options["paged_attention_max_seq_len_kv"] = form.paged_keys
    if form.softcap or form.program or "slopes" in t:
        scores = _Scores(form, t)
        options["score_mod"] = scores.forward
        if form.backward:
            options["score_mod_bprop"] = scores.backward
    return options


def describe(form: Form, layouts: Sequence[Layout], **machine: Any) -> pygraph:
    g = pygraph("cudnn.torch", layouts[0][1], data_type.FLOAT, data_type.FLOAT, **machine)
    g.waive_cures(form.waived)
    results = RESULTS[form.backward]
    t = {role: g.tensor(dims, strides, dtype) for role, dtype, dims, strides, _ in layouts if role not in results}
    options = _options(form, t)
    if form.backward:
        options.update(dBias=t.get("dbias"), use_deterministic_algorithm=form.deterministic)
        options.update(max_total_seq_len_q=form.total_q or None, max_total_seq_len_kv=form.total_kv or None)
        made = g.sdpa_backward(t["q"], t["k"], t["v"], t["o"], t["do"], t["stats"], **options)
    else:
        options["generate_stats"] = any(layout[0] == "stats" for layout in layouts)
        scales = [
            t[role] for role in ("descale_q", "descale_k", "descale_v", "descale_s", "scale_s", "scale_o") if role in t
        ]
        attention: Any = g.sdpa_fp8 if scales else g.sdpa
        made = attention(t["q"], t["k"], t["v"], *scales, **options)
    t.update(zip(results, made))
    for uid, (role, dtype, dims, strides, offsets) in enumerate(layouts):
        t[role].set_output(True).set_name(role).set_uid(uid).set_dim(dims).set_stride(strides).set_data_type(dtype)
        t[role].set_ragged_offset(t.get(offsets))
    return g
