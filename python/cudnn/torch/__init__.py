"""cuDNN attention for PyTorch. It needs torch at run time only."""

from ._api.flash import (
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
)
from ._api.flex import flex_attention
from ._api.kv_cache import flash_attn_with_kvcache
from ._api.merge import merge_attention
from ._api.sdpa import route, scaled_dot_product_attention
from ._backend import registration as _registration
from ._backend.report import Report, compile_reports
from ._core.routing import Route, fallbacks, last_route, strict
from ._cudnn.plans import calls, served_plan_names
from ._dispatch import flops as _flops
from ._dispatch import sharding as _sharding
from ._hooks import overrides as _overrides
from ._hooks import transformers as _transformers
from ._hooks.enable import disable, enable
from ._hooks.overrides import install
from ._score_mod import blocks as _blocks
from .sdpa_provider import SdpaOverrides, install_sdpa_overrides

__all__ = [
    "Report",
    "Route",
    "SdpaOverrides",
    "calls",
    "compile_reports",
    "disable",
    "enable",
    "fallbacks",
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

_registration.register()
_blocks.register()
_flops.register()
_overrides.register_provider()
_sharding.register()
_transformers.register()
