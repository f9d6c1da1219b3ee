"""Any model of Transformers at a small size with seeded weights, and what it gives for a few kinds of input."""

import importlib
import inspect
import re
from pathlib import Path

import torch
import transformers

LENGTH, WIDTH, WORDS, MOST_WEIGHTS = 12, 64, 128, 40_000_000
# The first pattern that matches the name of an integer in a configuration gives its greatest value.
SIZES = {
    r"(pad|bos|eos|sep|cls|mask|unk|decoder_start)_token_id|pad_index": 3,
    r"(src_|tgt_|entity_|decoder_|unpadded_)?vocab_size(_per_layer_input)?": WORDS,
    r"(num_|n_)?(hidden_|encoder_|decoder_)?layers?|depth|(en|de)coder_num_hidden_layers": 4,
    r"(swa_|decoder_|encoder_)?num_(key_value|kv)_heads|num_query_groups": 2,
    r"(num_|n_)?(encoder_|decoder_|swa_)?(num_)?(attention_)?heads?|index_n_heads|linear_num_\w+_heads": 4,
    r"mamba_(n|num)_heads|num_local_experts|\w*num_experts|n_routed_experts|zero_expert_num": 4,
    r"num_experts_per_tok(en)?|top_k_experts|moe_(top)?_?k|num_selected_experts": 2,
    r"n_groups?|topk_group|first_k_dense_replace|mamba_n_groups|num_kv_shared_layers": 1,
    r"sliding_window(_size)?|attention_chunk_size|local_attention|index_topk|index_block_size": 4,
    r"index_topk_blocks": 2,
    r"max_source_positions": 64,
    r"image_size": 448,
    r"encoder_hash_byte_group_vocab": WORDS,
    r"qk_(no|ro)pe_head_dim|rotary_dim": 8,
    r"\w*head_dim|d_kv|kv_channels|\w+_lora_rank|mamba_d_state|(ssm_)?state_size|(mamba_)?chunk_size": 16,
    r"hidden_size(_global)?|d_model|n_embd|embed_dim|(emb|hidden)_dim|dim|embedding_size|word_embed_proj_dim": WIDTH,
    r"\w*intermediate_size\w*|\w*ffn_(dim|hidden_size)|d_ff|n_inner|mlp_dim|(out|output|encoder)_hidden_size": WIDTH,
}
# Models tie their sizes together in different ways. Each variant lists what to set, and with None what to leave alone.
_UNGROUPED = {"num_key_value_heads": 4, "mamba_d_head": 32, "mamba_d_ssm": 128, "mamba_head_dim": 32}
VARIANTS = (
    {},
    _UNGROUPED,
    _UNGROUPED | {"head_dim": 8, r"qk_head_dim": 16},
    _UNGROUPED | {r"\w*layers?": None, "attn_layer_indices": [1]},
    {r"\w*head_dim": None, "rotary_dim": None},
    {r"\w*layers?": None, "depth": None},
    {r"\w*vocab_size": None, r"\w+_token_id": None},
    {r"\w*head_dim": 128, "hidden_size": 512, "num_hidden_layers": 2},
    {r"\w*head_dim": 64, "hidden_size": 256},
    {r"\w*(heads?|dim|hidden_size|d_model)": None, r"\w*layers?": 1},
)
# What some configurations leave unset and their models need
MISSING = {
    "vocab_size": WORDS, "num_experts": 4, "n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2,
    "top_k_experts": 2, "moe_intermediate_size": WIDTH, "prediction_length": 4, "vocabulary_map": {"<image>": 100},
}  # fmt: skip
# What no pattern gets right
SETTINGS = {
    "BltConfig": {"use_cache": False, "patch_in_forward": False},
    "DbrxAttentionConfig": {"rope_theta": 1e4, "clip_qkv": 8.0},
    "DbrxFFNConfig": {"hidden_size": WIDTH},
    "Glm5NextTextConfig": {"num_key_value_heads": 4, "qk_rope_head_dim": 0, "index_kpool": 2},
    "GraniteMoeHybridConfig": {"layer_types": ["linear_attention", "full_attention"] * 2, "mamba_d_head": 32},
    "KimiLinearConfig": {"layer_types": ["linear_attention", "full_attention"] * 2, "num_key_value_heads": 4},
    "Lfm2MoeConfig": {"layer_types": ["conv", "full_attention"] * 2},
    "MllamaTextConfig": {"cross_attention_layers": [1]},
    "Pix2StructTextConfig": {"initializer_range": 0.02},
    "Pop2PianoConfig": {"use_cache": False},
    "Sam2HieraDetConfig": {"image_size": 128},
    "SeamlessM4TConfig": {"upsample_initial_channel": 32, "unit_embed_dim": 64},
    "SeamlessM4Tv2Config": {"upsample_initial_channel": 32, "unit_embed_dim": 64},
    "VitsConfig": {"speaking_rate": 1e9, "upsample_initial_channel": 32},
    "XmodConfig": {"default_language": "en_XX"},
    "MobileBertConfig": {"num_hidden_layers": 1},  # It has no norm, so more layers would blow up its rounding errors.
    "MoonshineStreamingConfig": {"num_key_value_heads": 4},
}
# Each changes the masks of the models that have its first name.
OPTIONS = {
    "default": {},
    "decoder": {"is_decoder": True, "add_cross_attention": True},
    "encoder": {"use_cache": True, "is_causal": False},
    "bidirectional": {"use_bidirectional_attention": True},
    "all bidirectional": {"use_bidirectional_attention": "all"},
    "window": {"sliding_window": 5, "use_sliding_window": True, "max_window_layers": 1},
}


class CannotBuild(Exception):
    pass


def families():
    """Those that `attn_implementation` can reach."""
    words = re.compile("ALL_ATTENTION_FUNCTIONS|masking_utils|AutoModel")
    files = Path(transformers.models.__path__[0]).glob("*/modeling_*.py")
    return sorted({path.parent.name for path in files if words.search(path.read_text())} - {"auto"})


def classes(family):
    """One model for each of its configurations: the bare one, if there is one."""
    found = {}
    for path in sorted(Path(transformers.models.__path__[0], family).glob("modeling_*.py")):
        try:
            module = importlib.import_module(f"transformers.models.{family}.{path.stem}")
        except ImportError:  # It needs another package.
            continue
        for name, x in vars(module).items():
            is_model = inspect.isclass(x) and issubclass(x, transformers.PreTrainedModel)
            if is_model and x.__module__ == module.__name__ and x.config_class and "forward" in vars(x):
                found.setdefault(x.config_class, []).append((not name.endswith("Model"), len(name), name, x))
    return [min(candidates)[3] for candidates in found.values()]


def _shrunk(config, variant, option):
    values = {}
    for name, value in vars(config).items():
        rule = [size for pattern, size in variant.items() if re.fullmatch(pattern, name)]
        most = [size for pattern, size in SIZES.items() if re.fullmatch(pattern, name)]
        if isinstance(value, transformers.PreTrainedConfig):
            values[name] = _shrunk(value, variant, option)
        elif type(value) is int and (rule or most):
            values[name] = (rule[0] or value) if rule else min(value, most[0])
        elif value is None and (name in MISSING or name in variant):
            values[name] = MISSING.get(name) or variant[name]
    values |= SETTINGS.get(type(config).__name__, {})
    return type(config)(**values | (option if hasattr(config, next(iter(option), "")) else {}))


def _seeded(kind, variant, option, implementation):
    config = _shrunk(kind.config_class(), variant, option)
    torch.manual_seed(0)
    return kind._from_config(config, attn_implementation=implementation, experts_implementation="eager").eval()


def build(kind, variant, option, implementation):
    """Its weights are large enough for attention to matter, also behind a gate that starts at 0."""
    model = _seeded(kind, variant, option, implementation).float()
    torch.manual_seed(0)
    for weight in model.parameters():
        if weight.ndim > 1 and weight.numel():
            weight.data.normal_(0, max(weight.shape[-1], weight[0].numel() * (weight.ndim != 3)) ** -0.5)
        elif (weight.abs() < 1e-3).all():
            weight.data.normal_(0, 0.3)
    return model


def _setting(config, names, default):
    parts = config, getattr(config, "vision_config", None), getattr(config, "encoder_config", None)
    return next((x for part in parts for name in names.split() if (x := getattr(part, name, None))), default)


def _inputs(model):
    """Guesses, for the arguments that it has."""
    config, takes = model.config, inspect.signature(model.forward).parameters
    needs = {name for name, x in takes.items() if x.default is x.empty and x.kind is x.POSITIONAL_OR_KEYWORD}
    torch.manual_seed(1)
    ids, side = torch.randint(4, 20, (2, LENGTH)), _setting(config, "image_size", 64)
    sides = (side, side) if isinstance(side, int) else tuple(side)
    channels, bins = _setting(config, "num_channels", 3), _setting(config, "num_mel_bins input_feat_per_channel", 80)
    frames, patch = _setting(config, "num_frames frames_per_clip", 2), _setting(config, "patch_size", 16)
    more = {"decoder_input_ids": ids[:, :7].flip(1)} if "decoder_input_ids" in takes else {}
    grids = torch.tensor([[1, 4, 4]] * 2)

    def patches():
        return torch.randn(32, 3 * _setting(config, "temporal_patch_size", 1) * patch**2)

    guesses = [
        lambda: {"input_ids": ids},
        lambda: {"input_ids": ids, "pixel_values": torch.randn(2, channels, *sides)},
        lambda: {"pixel_values": torch.randn(2, channels, *sides)},
        lambda: {"pixel_values": torch.randn(1, frames, channels, *sides)},
        lambda: {"pixel_values_videos": torch.randn(1, 2, channels, *sides)},
        lambda: {"input_values": torch.randn(2, 4000)},
        lambda: {"input_values": torch.randn(2, 1, 8000)},
        lambda: {"input_values": torch.randn(2, config.max_length, bins)},
        lambda: {"input_features": torch.randn(2, 64, _setting(config, "feature_projection_input_dim", bins))},
        lambda: {"input_features": torch.randn(1, bins, 2 * config.max_source_positions)},
        lambda: {"input_features": torch.randn(1, bins, 128), "input_features_mask": torch.ones(1, 128).long()},
        lambda: {"query_embeds": torch.randn(2, 4, WIDTH), "encoder_hidden_states": torch.randn(2, 5, WIDTH)},
        lambda: {"inputs_embeds": torch.randn(2, LENGTH, config.hidden_size)},
        lambda: {"past_values": torch.randn(2, config.context_length, config.num_input_channels)},
        lambda: {"past_values": torch.randn(2, config.context_length)},
        lambda: {"hidden_states": patches(), "grid_thw": grids},
        lambda: {"pixel_values": patches(), "grid_thw": grids},
        lambda: {"input_ids": ids, "pixel_values": torch.randn(2, channels, *sides), "qformer_input_ids": ids},
        lambda: {"input_ids": ids, "bbox": torch.rand(2, LENGTH, 4)},
        lambda: {
            "input_ids": ids,
            "pixel_values": torch.randn(2, 1, channels, *sides),
            "image_attention_mask": torch.ones(2, LENGTH, 1),
        },
    ]
    for guess in guesses:
        try:
            inputs = guess()
        except (AttributeError, TypeError):
            continue
        if needs <= (inputs | more).keys() <= takes.keys():
            yield inputs | more


def _tensors(found):
    if isinstance(found, torch.Tensor):
        return [found] if found.is_floating_point() else []
    if isinstance(found, dict):
        found = [x for name, x in found.items() if not name.endswith("attentions")]
    return [x for part in found for x in _tensors(part)] if isinstance(found, (list, tuple)) else []


def _padded(model, inputs, real):
    return _tensors(model(**inputs, attention_mask=real.long()))


def _cached(model, inputs):
    name = "decoder_input_ids" if "decoder_input_ids" in inputs else "input_ids"
    cache, steps = None, []
    for piece in inputs[name].tensor_split([-4, -3, -1], 1):
        found = model(**inputs | {name: piece}, past_key_values=cache, use_cache=True)
        cache = found["past_key_values"]
        steps += _tensors(found)
    return steps


def _crossed(model, inputs):
    (name,) = inspect.signature(model.forward).parameters.keys() & {"encoder_hidden_states", "cross_attention_states"}
    return _tensors(model(**inputs, **{name: torch.randn(2, 5, WIDTH)}))


CASES = {
    "plain": lambda model, inputs: _tensors(model(**inputs)),
    "right": lambda model, inputs: _padded(model, inputs, torch.arange(LENGTH) < torch.tensor([[LENGTH], [7]])),
    "left": lambda model, inputs: _padded(model, inputs, torch.arange(LENGTH) >= torch.tensor([[0], [5]])),
    "cached": _cached,
    "crossed": _crossed,
}


@torch.no_grad()
def run(model, case, inputs):
    torch.manual_seed(2)
    return CASES[case](model, inputs)


def _attempt(model, case, inputs, errors):
    try:
        found = run(model, case, inputs)
    except Exception as error:  # A guess was wrong.
        errors.append(error)
        return None
    return found if found and not any(x.isnan().any() for x in found) else None


def _masks_on_request(model):
    """These causal models make no mask unless they are given one, and without it "eager" sees the future."""
    return model.config.model_type in ("blt_global_transformer", "kyutai_speech_to_text", "moshi")


def _results(model, inputs, errors):
    cases = CASES if inputs.keys() & {"input_ids", "inputs_embeds"} else ["plain"]
    if _masks_on_request(model):
        cases = ["right", "left"]
    return {case: found for case in cases if (found := _attempt(model, case, inputs, errors))}


def _first_that_runs(kind):
    errors = []
    for variant in VARIANTS:
        try:
            with torch.device("meta"):
                count = _seeded(kind, variant, {}, "eager").num_parameters()
            if count > MOST_WEIGHTS:
                raise CannotBuild(f"it has {count} weights")
            model = build(kind, variant, {}, "eager")
        except Exception as error:  # These sizes do not fit together.
            errors.append(error)
            continue
        guesses = list(_inputs(model))
        if not guesses:
            raise CannotBuild(f"{kind.__name__} takes inputs of an unknown kind")
        for inputs in guesses:
            if _attempt(model, "right" if _masks_on_request(model) else "plain", inputs, errors):
                return variant, inputs, model
    raise CannotBuild(f"{kind.__name__}: {errors[:1]!r:.200}")


def comparisons(kind):
    """A label, and the results of "cudnn" and "eager", for each option and case in which the latter runs."""
    variant, inputs, default = _first_that_runs(kind)
    for name, option in OPTIONS.items():
        try:
            if option and len({repr(_shrunk(kind.config_class(), variant, x)) for x in (option, {})}) == 1:
                continue
            expected = _results(build(kind, variant, option, "eager") if option else default, inputs, [])
        except Exception:  # It does not take the option.
            continue
        model = build(kind, variant, option, "cudnn")
        for case, wanted in expected.items():
            yield f"{kind.__name__}, {name}, {case}", run(model, case, inputs), wanted
