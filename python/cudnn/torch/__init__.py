"""cuDNN attention for PyTorch. It needs torch at run time only."""

from ._flash import (
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
)
from ._flex import flex_attention
from ._kv_cache import flash_attn_with_kvcache
from ._plans import calls, served_plan_names
from ._routing import Route, last_route, strict
from ._sdpa import route, scaled_dot_product_attention

__all__ = [
    "Route",
    "calls",
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "flex_attention",
    "last_route",
    "route",
    "scaled_dot_product_attention",
    "served_plan_names",
    "strict",
]
