"""cuDNN attention for PyTorch. It needs torch at run time only."""

from ._plans import calls, served_plan_names
from ._routing import Route, last_route, strict
from ._sdpa import route, scaled_dot_product_attention

__all__ = ["Route", "calls", "last_route", "route", "scaled_dot_product_attention", "served_plan_names", "strict"]
