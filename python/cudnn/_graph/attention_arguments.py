"""Turns the arguments of any attention method into the ports and fields of the C++ node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._compiled_module import diagonal_alignment, tensor
from .nodes import NodeGraph

_INPUTS = {
    **{name: name[0].upper() + name[1:] for name in ("q", "k", "v", "o", "q_T", "k_T", "stats", "bias", "block_mask")},
    **{name: name for name in ("dO", "dO_T", "dO_f16")},
    **{name: name.upper() for name in ("seq_len_q", "seq_len_kv", "cu_seq_len_q", "cu_seq_len_kv", "sink_token")},
    **{f"descale_{x}": f"Descale_{x.upper()}" for x in ("q", "k", "v", "o", "s", "q_T", "k_T")},
    **{f"descale_{x}": f"Descale_{x}" for x in ("dO", "dO_T", "dP")},
    **{f"scale_{x}": f"Scale_{x}" for x in ("dQ", "dK", "dV", "dP")},
    "scale_s": "Scale_S",
    "scale_o": "Scale_O",
    "o_f16": "O",
    "paged_attention_k_table": "Page_table_K",
    "paged_attention_v_table": "Page_table_V",
}
_OUTPUTS = {"score_max": "Max", "score_sum_exp": "Sum_exp", "dBias": "dBias", "dSink_token": "DSINK_TOKEN"}
_FLAGS = {
    "use_padding_mask": "padding_mask",
    "use_alibi_mask": "alibi_mask",
    "use_deterministic_algorithm": "is_deterministic",
    "unfuse_fma": "unfuse_fma",
    "stats_use_log2": "stats_use_log2",
}
_FIELDS = {
    "max_total_seq_len_q": "max_total_seq_len_q",
    "max_total_seq_len_kv": "max_total_seq_len_kv",
    "paged_attention_max_seq_len_kv": "max_seq_len_kv",
    "implementation": "implementation",
}
_CALLBACKS = {"score_mod": "score_mod", "fn": "score_mod", "score_mod_bprop": "score_mod_bprop"}


def _renamed(arguments: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names[key]: value for key, value in arguments.items() if key in names}


def _band(operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
    window = arguments.get("sliding_window_length", arguments.get("sliding_window"))
    left = arguments.get("diagonal_band_left_bound", arguments.get("left_bound"))
    right = arguments.get("diagonal_band_right_bound", arguments.get("right_bound"))
    top_left, bottom_right = arguments["use_causal_mask"], arguments["use_causal_mask_bottom_right"]
    # Programs pass sdpa_backward both spellings at once, and there the explicit bounds win.
    if operation != "sdpa_backward":
        if top_left and bottom_right:
            raise RuntimeError(f"{operation}: set use_causal_mask or use_causal_mask_bottom_right, not both")
        if (top_left or bottom_right) and right is not None:
            raise RuntimeError(
                f"{operation}: a causal mask is a right bound of 0, so the right bound {right} cannot be set too"
            )
        if window is not None and left is not None:
            raise RuntimeError(
                f"{operation}: the sliding window {window} is the left bound, so {left} cannot be set too"
            )
    alignment = arguments["diagonal_alignment"]
    if top_left or bottom_right:
        alignment = diagonal_alignment.BOTTOM_RIGHT if bottom_right else diagonal_alignment.TOP_LEFT
        right = 0 if right is None else right
    return {"diagonal_alignment": alignment, "left_bound": window if left is None else left, "right_bound": right}


def _wants_stats(operation: str, arguments: dict[str, Any]) -> bool:
    wanted, inference = arguments["generate_stats"], arguments.get("is_inference")
    if (wanted is None) == (inference is None):
        raise RuntimeError(f"{operation}: set exactly one of generate_stats and is_inference")
    return not inference if wanted is None else bool(wanted)


def _dropout_ports(operation: str, dropout: Sequence[Any]) -> tuple[str, ...]:
    by_mask = ("Dropout_mask", "Dropout_scale", "Dropout_scale_inv")[: 3 if operation.endswith("backward") else 2]
    if isinstance(dropout, (tuple, list)) and dropout:
        ports = by_mask if isinstance(dropout[0], tensor) else ("probability", "Seed", "Offset")
        if len(dropout) == len(ports):
            return ports
    raise RuntimeError(
        f"{operation}: dropout must be (probability, seed, offset) or ({', '.join(by_mask)}), not {dropout!r}"
    )


def add_attention(operation: str, self: NodeGraph, **arguments: Any) -> list[Any]:
    inputs, outputs = _renamed(arguments, _INPUTS), _renamed(arguments, _OUTPUTS)
    fields = {key: bool(value) for key, value in _renamed(arguments, _FLAGS).items()}
    fields.update(_renamed(arguments, _FIELDS), **_band(operation, arguments))
    if "generate_stats" in arguments:
        fields["generate_stats"] = _wants_stats(operation, arguments)

    scale = arguments["attn_scale"]
    if isinstance(scale, tensor):
        inputs["Attn_scale"] = scale
    else:
        fields["attn_scale"] = scale

    dropout = arguments.get("dropout")
    if dropout is not None:
        inputs.update(zip(_dropout_ports(operation, dropout), dropout))
        if "probability" in inputs:
            fields["dropout_probability"] = inputs.pop("probability")
            outputs["RNG_DUMP"] = arguments.get("rng_dump")

    name, compute = arguments["name"], arguments["compute_data_type"]
    return self._node(operation, name, compute, inputs, outputs, _renamed(arguments, _CALLBACKS), **fields)
