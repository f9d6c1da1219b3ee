"""attn_implementation="cudnn" against "eager", in tiny models with random weights."""

import copy
import subprocess
import sys
import types

import pytest
import torch
import transformers

import cudnn.torch
from cudnn.torch._cudnn import lengths
from cudnn.torch._hooks import transformers as _transformers
from support.torch_cases import ALL_DEVICES, on_cudnn

MODELS = {
    "llama": {},
    "gemma2": {"sliding_window": 8, "attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 64},
    "gpt_oss": {"sliding_window": 8, "num_local_experts": 2, "num_experts_per_tok": 2},
    "phimoe": {"sliding_window": 8, "num_local_experts": 2},  # Only its mask knows of the window.
    "llama4_text": {"attention_chunk_size": 8, "intermediate_size_mlp": 64, "moe_layers": []},
}
MAIN = ["llama", "gemma2", "gpt_oss"]
LENGTH = 24


def build(kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=64, hidden_size=64, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4,
        num_key_value_heads=2, head_dim=64, initializer_range=0.1, pad_token_id=0, bos_token_id=1, eos_token_id=None,
        **MODELS[kind],
    )  # fmt: skip
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="cudnn", experts_implementation="eager"
    )
    for name, weight in model.named_parameters():
        if name.endswith("sinks"):
            torch.nn.init.normal_(weight, 1.0)
    return model.bfloat16().float().eval()  # Every type holds these weights exactly.


def batch(case, device="cpu"):
    ids = torch.randint(2, 64, (2, LENGTH), generator=torch.Generator().manual_seed(1))
    places = torch.arange(LENGTH)
    more = {
        "plain": {},
        "left": {"attention_mask": (places >= torch.tensor([[0], [11]])).long()},
        "right": {"attention_mask": (places < torch.tensor([[24], [13]])).long()},
        "packed": {"position_ids": torch.stack([places % 13, places % 23])},
        "custom": {"attention_mask": torch.where((places[:, None] - places) % 3 == 0, 0.0, -1e9).expand(2, 1, -1, -1)},
    }[case]
    return {name: x.to(device) for name, x in (more | {"input_ids": ids}).items()}


def trained(model, inputs):
    """The logits of the real tokens, and all gradients."""
    logits = model(**inputs, use_cache=False).logits.float()
    mask = inputs.get("attention_mask")
    logits = logits[mask.bool()] if mask is not None and mask.ndim == 2 else logits
    pull = torch.randn(logits.shape, generator=torch.Generator().manual_seed(2)).to(logits.device)
    gradients = torch.autograd.grad(logits, list(model.parameters()), pull / LENGTH, materialize_grads=True)
    return {"logits": logits.detach(), "gradients": torch.cat([x.flatten().float() for x in gradients])}


def generated(model, inputs, forced=None, **options):
    """`forced` are the tokens to go on with, so that one near tie does not change every later step."""
    if forced is not None:
        options["prefix_allowed_tokens_fn"] = lambda row, so_far: [int(forced[row, len(so_far)])]
    found = model.generate(
        **inputs, max_new_tokens=6, do_sample=False, output_logits=True, return_dict_in_generate=True, **options
    )
    return {"tokens": found.sequences, "steps": torch.stack(found.logits)}


def eager(model):
    model = copy.deepcopy(model)
    model.set_attn_implementation("eager")
    return model


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("case", ["plain", "left", "right", "packed", "custom"])
@pytest.mark.parametrize("kind", MODELS)
def test_logits_and_gradients(kind, case):
    model = build(kind)
    assert_same(trained(model, batch(case)), trained(eager(model), batch(case)))


# Transformers cannot make a chunked mask for a static cache, for any implementation.
@pytest.mark.parametrize(
    ("kind", "cache"), [(x, "dynamic") for x in MODELS] + [(x, "static") for x in (*MAIN, "phimoe")]
)
@pytest.mark.parametrize("case", ["plain", "left"])
def test_generate(kind, case, cache):
    model = build(kind)
    assert_same(*(generated(x, batch(case), cache_implementation=cache) for x in (model, eager(model))))


@pytest.mark.parametrize("case", ["plain", "left"])
@pytest.mark.parametrize("kind", MODELS)
def test_a_prompt_in_pieces(kind, case):
    model = build(kind)
    assert_same(generated(model, batch(case), prefill_chunk_size=7), generated(eager(model), batch(case)))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("kind", MAIN)
def test_cu_seq_lens_keep_sequences_apart(kind, masked):
    model, ids, starts = build(kind), batch("plain")["input_ids"][:1], torch.tensor([0, 13, 14, LENGTH])
    parts = ids.tensor_split([13, 14], 1)
    inputs = {"position_ids": torch.cat([torch.arange(x.shape[1]) for x in parts])[None]}
    if masked:
        inputs["attention_mask"] = (torch.arange(LENGTH) < LENGTH - 1)[None]
    found = model(ids, cu_seq_lens_q=starts, cu_seq_lens_k=starts.int(), max_length_q=13, max_length_k=13, **inputs)
    assert_same(found.logits[:, :-1], torch.cat([eager(model)(x).logits for x in parts], 1)[:, :-1])


@pytest.mark.parametrize("case", ["plain", "right"])
@pytest.mark.parametrize("kind", ["bert", "t5"])
def test_encoders_and_cross_attention(kind, case):
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 64}
    more = {"d_ff": 32, "num_decoder_layers": 1} if kind == "t5" else {"intermediate_size": 32}
    inputs = batch(case) | ({"decoder_input_ids": torch.arange(10).view(2, 5)} if kind == "t5" else {})

    def run(name):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **sizes, **more)
        return transformers.AutoModel.from_config(config, attn_implementation=name).eval()(**inputs)[0]

    assert_same(run("cudnn"), run("eager"))


@pytest.mark.parametrize("kind", MAIN)
def test_plain_calls_have_no_mask(kind, monkeypatch):
    seen = []

    def record(q, k, v, **options):
        seen.append((q.shape[2], set(options) - {"softcap", "sinks"}))
        return cudnn.torch.scaled_dot_product_attention(q, k, v, **options)

    monkeypatch.setattr(_transformers, "scaled_dot_product_attention", record)
    generated(build(kind), batch("plain"))
    assert len(seen) == 12 and not any("attn_mask" in options for _, options in seen)
    assert all(options == {"scale", "enable_gqa"} for queries, options in seen if queries == 1)


@pytest.mark.parametrize(("kind", "case"), [("llama", "left"), ("gemma2", "plain")])
def test_a_model_compiles_whole(kind, case):
    model = build(kind)
    with torch.no_grad():
        found = torch.compile(model, fullgraph=True, backend="eager")(**batch(case))
        assert_same(found.logits, eager(model)(**batch(case)).logits)


@torch.inference_mode()
def test_a_mask_that_was_changed_is_read():
    model, x = build("llama"), torch.randn(2, 1, LENGTH, 8)
    mask = transformers.masking_utils.create_causal_mask(model.config, x[:, 0], batch("left")["attention_mask"], None)
    found, _ = _transformers.attention(None, x, x, x, mask.fill_(True))
    assert_same(found.transpose(1, 2), torch.nn.functional.scaled_dot_product_attention(x, x, x))


@pytest.mark.parametrize("is_causal", [False, True])
def test_a_layer_of_the_users_own_is_taken_at_its_word(is_causal):
    layer, x = (
        types.SimpleNamespace(config=transformers.PreTrainedConfig(), is_causal=is_causal),
        torch.randn(1, 2, 5, 8),
    )
    found, _ = _transformers.attention(layer, x, x, x)
    assert_same(found.transpose(1, 2), torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=is_causal))


def test_importing_cudnn_torch_first_imports_nothing_heavy():
    program = """
import sys, cudnn.torch
assert not {"transformers", "torch.distributed.tensor", "torch._dynamo"} & set(sys.modules)
from transformers import AttentionInterface, AttentionMaskInterface
assert "cudnn" in AttentionInterface() and "cudnn" in AttentionMaskInterface()
"""
    subprocess.run([sys.executable, "-W", "error:cudnn.torch", "-c", program], check=True)


@pytest.mark.parametrize("case", ["plain", "left", "packed"])
@pytest.mark.parametrize("kind", MAIN)
def test_cudnn_has_a_plan_for_every_call(planner, kind, case, monkeypatch):
    monkeypatch.setattr(lengths, "FIRST_EXACT", 2 * (kind == "llama"))
    model = build(kind).bfloat16()
    for layer in model.model.layers:  # Nothing runs, and a router must not see what the memory held.
        layer.self_attn.register_forward_hook(lambda _, __, out: (out[0].nan_to_num().clamp(-1, 1), None))
    with cudnn.torch.strict():
        trained(model, batch(case))
        assert [form.backward for form, _ in planner] == [False, False, True, True]
        if case != "packed":
            generated(model, batch(case))
            assert len(planner) == 4 + 12


@pytest.mark.parametrize("device", ALL_DEVICES)
@pytest.mark.parametrize("case", ["plain", "left", "packed"])
@pytest.mark.parametrize("kind", MAIN)
def test_bfloat16_has_at_most_twice_the_error_of_eager(kind, case, device, monkeypatch):
    monkeypatch.setattr(lengths, "FIRST_EXACT", 2 * (kind == "llama"))  # Exact plans, and buckets.
    model, inputs = build(kind).to(device), batch(case, device)
    wide, narrow = eager(model), eager(model).bfloat16()
    tokens = None if case == "packed" else generated(wide, inputs)["tokens"]

    def results(x):
        return trained(x, inputs) | ({} if tokens is None else {"steps": generated(x, inputs, tokens)["steps"]})

    exact, rounded = results(wide), results(narrow)
    with on_cudnn(device):
        found = results(model.bfloat16())
    for name, answer in exact.items():
        assert (found[name] - answer).norm() <= 2 * (rounded[name] - answer).norm(), name


@pytest.mark.gpu
def test_generate_compiles_a_static_cache_into_cuda_graphs():
    torch.compiler.reset()
    model, inputs = build("llama").cuda(), batch("left", "cuda")
    exact = generated(eager(model), inputs)
    rounded = generated(eager(model).bfloat16(), inputs, exact["tokens"])["steps"]
    with cudnn.torch.strict():
        found = generated(model.bfloat16(), inputs, exact["tokens"], cache_implementation="static")["steps"]
    assert (found - exact["steps"]).norm() <= 2 * (rounded - exact["steps"]).norm()
