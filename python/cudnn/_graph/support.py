"""The attention support query."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .._compiled_module import _attention_support, data_type
from ..datatypes import _to_data_type
from .nodes import DataType


@dataclass(frozen=True)
class AttentionSupport:
    """True if no rule refused. `reasons` has each rule that did: its id, a colon and its reason."""

    reasons: list[str]

    def __bool__(self) -> bool:
        return not self.reasons


def _version_number(version: int | Sequence[int] | None) -> int:
    if version is None or (isinstance(version, int) and version >= 1000):
        return version or 0
    if isinstance(version, (int, str)) or len(version) not in (2, 3) or not all(0 <= part < 100 for part in version):
        raise ValueError(f"cudnn_version must be like (9, 19, 0) or 91900, not {version!r}")
    major, minor, patch = (*version, 0)[:3]
    return major * (10000 if major >= 9 else 1000) + minor * 100 + patch


def attention_support(
    *,
    sm: int | tuple[int, int] | None = None,
    cudnn_version: int | Sequence[int] | None = None,
    dtype: DataType = data_type.BFLOAT16,
    output_dtype: DataType = None,
    mxfp8: bool = False,
    batch: int = 0,
    heads: int = 0,
    kv_heads: int = 0,
    seq_len_q: int = 0,
    seq_len_kv: int = 0,
    head_dim: int = 0,
    head_dim_v: int = 0,
    is_training: bool = False,
    deterministic: bool = False,
    causal: bool = False,
    bottom_right: bool = False,
    sliding_window: int | None = None,
    right_bound: int = 0,
    padding_mask: bool = False,
    ragged: bool = False,
    ragged_stats: bool = False,
    cu_seq_len: bool = False,
    paged: bool = False,
    bias: bool = False,
    bias_grad: bool = False,
    alibi: bool = False,
    dropout: bool | float = False,
    sink: bool = False,
    score_mod: bool = False,
    block_mask: bool = False,
    max_logit: bool = False,
    bias_one_row: bool = False,
    bias_one_column: bool = False,
) -> AttentionSupport:
    """Whether cuDNN attention can be relied on for this call. It needs no GPU, handle or graph.

    `sm` (90, or (9, 0)) and `cudnn_version` default to the current ones. A size of 0 is unknown, and is taken to be no
    obstacle; `kv_heads` and `head_dim_v` default to `heads` and `head_dim`.
    """
    sizes = (batch, heads, kv_heads, seq_len_q, seq_len_kv, head_dim, head_dim_v, sliding_window or 0, right_bound)
    modes = (
        mxfp8,
        is_training,
        deterministic,
        causal,
        bottom_right,
        padding_mask,
        ragged,
        ragged_stats,
        cu_seq_len,
        paged,
    )
    options = (bias, bias_grad, alibi, dropout, sink, score_mod, block_mask, max_logit, bias_one_row, bias_one_column)
    architecture = 10 * sm[0] + sm[1] if isinstance(sm, tuple) else sm or 0
    types = _to_data_type(dtype), _to_data_type(output_dtype)
    version = _version_number(cudnn_version)
    return AttentionSupport(_attention_support(architecture, version, *types, sizes, modes + options))
