"""The graphs of PyTorch, TransformerEngine and XLA, with the dims, strides and omissions that they have there."""

from . import pytorch, transformer_engine, xla_attention, xla_fusions
from .registry import GRAPHS

__all__ = ["GRAPHS", "pytorch", "transformer_engine", "xla_attention", "xla_fusions"]
