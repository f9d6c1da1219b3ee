"""cuDNN attention, and any graph, as functions of JAX arrays. It needs JAX at run time only."""

from ._attention.api import dot_product_attention
from ._function import function

__all__ = ["dot_product_attention", "function"]
