"""The masks of attn_implementation="cudnn".

A model that Transformers runs with "sdpa" gets masks like those: None, or complete and boolean, because models and
`generate` may read or change them. None is every key for a layer that is not causal, and otherwise the band that ends
at the last key. Any other model gets the masks of "eager", which are additive and None only for every key. A complete
mask may carry a `Shape`, which says the same in terms that let the kernel skip work.
"""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.modes import constant_when_compiled, may_read
from .._dispatch import context_parallel
from .._dispatch.pieces import runs_of
from .transformers_ranks import REAL_KEYS, SEQUENCES

_MASKS = os.path.join("transformers", "masking_utils.py")
# The layers of these pass `sliding_window` on. In another model, the mask may be all that knows of the window.
_TELL_THEIR_WINDOW = (
    "cohere2", "gemma2", "gemma3_text", "gpt_oss", "ministral", "mistral", "mixtral", "olmo3", "phi3", "qwen2", "qwen3",
    "starcoder2",
)  # fmt: skip
# With one of these set, a class of layers serves an encoder too, and some forget to be causal under a causal mask.
_ALSO_ENCODES = ("is_decoder", "is_encoder_decoder", "use_bidirectional_attention")
# These have "sdpa", but it differs from "eager" where there is no mask.
_NEED_THEIR_MASK = (
    "DogeConfig", "LightGlueConfig", "Phi4MultimodalAudioConfig", "Phi4MultimodalVisionConfig", "SaProtConfig",
)  # fmt: skip


class Shape(NamedTuple):
    window: tuple[int, int]  # From the top left
    keys: Tensor | None = None  # [B,1,1,Skv], True for a real token
    starts: Tensor | None = None  # Of the packed sequences, with the batch's rows end to end
    longest: int = 0
    has_keys: Tensor | None = None  # [B,1,Sq,1], unless every query has


def shape_of(mask: Tensor) -> Shape | None:
    if torch.compiler.is_compiling():
        return None
    shape, version = getattr(mask, "_cudnn_shape", (None, 0))
    return shape if shape is not None and version == mask._version else None


def _descendants(kind: Any) -> list[Any]:
    return [x for child in kind.__subclasses__() for x in (child, *_descendants(child))]


def _is_built_in(configuration: type) -> bool:
    return configuration.__module__.startswith("transformers.models.")


@functools.cache
def _finds_causality_declared(configuration: type) -> bool:
    from transformers import PreTrainedModel

    # A built-in model may make the mask with one of its configurations and give it to layers that have another.
    home, is_built_in = configuration.__module__.replace(".configuration_", ".modeling_"), _is_built_in(configuration)
    known = _descendants(PreTrainedModel)
    models = [x for x in known if (x.__module__ == home if is_built_in else x.config_class is configuration)]
    comes_here = any(hasattr(sys.modules.get(x.__module__), "ALL_ATTENTION_FUNCTIONS") for x in models)
    is_tested = getattr(configuration, "model_type", "") in _TELL_THEIR_WINDOW or all(x._supports_sdpa for x in models)
    return comes_here and is_tested and configuration.__name__ not in _NEED_THEIR_MASK


@constant_when_compiled
def _declares_causality(configuration: type) -> bool:
    """Whether `is_causal` of the layers can stand for a causal mask, as it must for "sdpa"."""
    return _finds_causality_declared(configuration)


def unmasked_window(layer: Any, is_causal: bool | None, sliding_window: int | None) -> tuple[int, int]:
    """What a mask of None stands for in this layer. One of the user's own is taken at its word."""
    config = getattr(layer, "config", None)
    is_declared, is_built_in = _declares_causality(type(config)), _is_built_in(type(config))
    if is_causal is None and (is_declared or not is_built_in):
        by_default = not is_built_in and (is_declared or config is None)
        is_causal = getattr(layer, "is_causal", by_default) and getattr(config, "is_causal", True)
    if not is_causal:
        return -1, -1
    if sliding_window and (not is_built_in or getattr(config, "model_type", "") in _TELL_THEIR_WINDOW):
        return sliding_window - 1, 0
    return -1, 0


def _terms(function: Any) -> list[tuple[str, Any]]:
    """The functions that a mask function is the conjunction of: the name of each one's maker, and what it was given."""
    # Under torch.compile, 2.11 gives no `__module__`.
    if not (hasattr(function, "__code__") and function.__code__.co_filename.endswith(_MASKS)):
        return [("", None)]
    name, given = (
        function.__qualname__.partition(".")[0],
        function.__closure__ and function.__closure__[0].cell_contents,
    )
    return [term for part in given for term in _terms(part)] if name == "and_masks" else [(name, given)]


def _shape(function: Any, keys: Tensor | None, is_aligned: bool) -> Shape | None:
    terms = _terms(function)
    named = dict(terms)
    keys = keys if keys is None else keys[:, None, None]
    if list(named) == ["bidirectional_mask_function"]:
        return Shape((-1, -1), keys)
    if len(named) != len(terms) or not is_aligned:
        return None
    window = named.pop("sliding_window_overlay", 0) - 1, 0
    sequences = named.pop("packed_sequence_mask_function", None)
    if list(named) != ["causal_mask_function"]:
        return None
    if sequences is None:
        return Shape(window, keys)
    if keys is not None or not may_read(sequences):
        return None
    return Shape(window, None, *runs_of(sequences))


def _across_ranks(mesh: Any, keys: Tensor | None, length: int, config: Any, rest: dict[str, Any]) -> Tensor | None:
    """The mask under context_parallel. transformers_ranks.py describes it."""
    terms = dict(_terms(rest.get("mask_function")))
    sequences = terms.pop("packed_sequence_mask_function", None)
    is_told = getattr(config, "model_type", "") in _TELL_THEIR_WINDOW
    if is_told or terms.get("sliding_window_overlay", 0) >= length * mesh.size():
        terms.pop("sliding_window_overlay", None)
    is_causal = (
        list(terms) == ["causal_mask_function"] and _declares_causality(type(config)) and not _also_encodes(config)
    )
    if not (list(terms) == ["bidirectional_mask_function"] or is_causal):
        raise ValueError(f"under context_parallel, the mask of {type(config).__name__} lacks the other ranks' keys")
    if keys is None:
        if is_causal and sequences is None:
            sequences = torch.zeros(rest["batch_size"], length, dtype=SEQUENCES, device=rest["device"])
        return sequences[:, None, None] if is_causal else None
    if keys.shape[1] != length:
        raise ValueError(
            f"under context_parallel, attention_mask is {tuple(keys.shape)}, and this rank has {length} tokens; "
            "list it in `buffers`, and use no KV cache"
        )
    keys = context_parallel.whole(keys, mesh)[:, None, None]
    return None if may_read(keys) and keys.all() else keys.to(REAL_KEYS) if is_causal else keys


def _also_encodes(config: Any) -> bool:
    return any(getattr(config, name, None) in (True, "all") for name in _ALSO_ENCODES)


def make_mask(
    *, q_length: int, kv_length: int, q_offset: Any = 0, kv_offset: Any = 0, attention_mask: Tensor | None = None,
    allow_is_causal_skip: bool = True, allow_is_bidirectional_skip: bool = False, local_size: int | None = None,
    config: Any = None, dtype: torch.dtype = torch.float32, **rest: Any,
) -> Tensor | None:  # fmt: skip
    if (mesh := context_parallel.current_mesh()) is not None:
        row = _across_ranks(mesh, attention_mask, kv_length, config, rest)
        if row is not None and not torch.compiler.is_compiling():  # Some models tell their layers no positions.
            row._cudnn_positions = sys._getframe(1).f_locals.get("position_ids")
        return row
    is_declared = _declares_causality(type(config))
    if q_length > 1 and _also_encodes(config):
        allow_is_causal_skip = False
    is_placed = not (isinstance(q_offset, Tensor) or isinstance(kv_offset, Tensor))  # Else a static cache
    keys = attention_mask
    if keys is not None and is_placed:
        keys = keys[:, kv_offset : kv_offset + kv_length]
        if keys.shape[1] < kv_length:
            keys = torch.nn.functional.pad(keys, (0, kv_length - keys.shape[1]))
    is_plain = allow_is_bidirectional_skip and local_size is None
    if is_declared and allow_is_causal_skip and is_placed and q_offset + q_length == kv_offset + kv_length:
        is_told = getattr(config, "model_type", "") in _TELL_THEIR_WINDOW
        is_plain = local_size is None or is_told or kv_offset + kv_length <= local_size
    # The fewest real tokens in a row. Reading it waits for the GPU.
    may_count = is_plain and is_placed and keys is not None and may_read(keys) and keys.numel()
    fewest = int(keys.count_nonzero(1).min()) if may_count and keys is not None else -1
    if is_plain and (keys is None or fewest == kv_length):
        return None

    from transformers.masking_utils import sdpa_mask

    kept = sdpa_mask(
        q_length=q_length, kv_length=kv_length, q_offset=q_offset, kv_offset=kv_offset, attention_mask=attention_mask,
        allow_is_causal_skip=False, local_size=local_size, **rest,
    )  # fmt: skip
    mask = kept if is_declared else torch.where(kept, kept.new_zeros((), dtype=dtype), torch.finfo(dtype).min)
    if not is_placed or q_length == 1 or torch.compiler.is_compiling():
        return mask
    shape = _shape(rest.get("mask_function"), keys, q_offset == kv_offset)
    if shape is not None and keys is not None and not (fewest > 0 and shape.window == (-1, -1)):
        has_keys = kept.any(3, keepdim=True)
        shape = shape if may_read(has_keys) and has_keys.all() else shape._replace(has_keys=has_keys)
    if mask.is_inference():  # Such a tensor does not count the changes to it.
        with torch.inference_mode(False):
            mask = mask.clone()
    mask._cudnn_shape = shape, mask._version
    return mask
