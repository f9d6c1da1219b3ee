"""A graph for each operation and each of its main forms. Those with no engine alone are fused."""

from . import convolutions, matrices, norms
from .case import CASES, Case

__all__ = ["CASES", "Case", "convolutions", "matrices", "norms"]
