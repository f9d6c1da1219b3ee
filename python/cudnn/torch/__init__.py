"""cuDNN attention for PyTorch. It needs torch at run time only."""

from . import _overrides, _sharding, _transformers
from ._enable import disable, enable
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
from ._merge import merge_attention
from ._overrides import install, install_sdpa_overrides
from ._plans import calls, served_plan_names
from ._routing import Route, last_route, strict
from ._sdpa import route, scaled_dot_product_attention

__all__ = [
    "Route",
    "calls",
    "disable",
    "enable",
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
    "flex_attention",
    "install",
    "install_sdpa_overrides",
    "last_route",
    "merge_attention",
    "route",
    "scaled_dot_product_attention",
    "served_plan_names",
    "strict",
]

_overrides.register_provider()
_sharding.register()
_transformers.register()
