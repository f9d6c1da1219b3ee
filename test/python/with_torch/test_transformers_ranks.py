"""attn_implementation="cudnn" under context_parallel, against "eager" in one process."""

import copy

import pytest
import torch
import transformers
from test_transformers import LENGTH, batch, build
from torch.distributed.tensor.experimental import _attention, context_parallel

from support import ranks
from support.torch_cases import DEVICES, EMULATED


def directly(model, **inputs):
    return model(**inputs)


def results(model, inputs, pulls, call=directly):
    """The logits, which are 0 in padding, and the gradients for each of `pulls`."""
    logits = call(model, **inputs, use_cache=False)[0].float() * (pulls[0] != 0)
    parameters = dict(model.named_parameters())
    gradients = [
        torch.autograd.grad(logits, [*parameters.values()], pull, retain_graph=len(pulls) > 1, materialize_grads=True)
        for pull in pulls
    ]
    return {"logits": logits.detach(), **dict(zip(parameters, map(torch.stack, zip(*gradients))))}


def check(mesh, device, model, inputs, eager_inputs=None, call=directly):
    """Gives the collectives."""
    inputs = {"position_ids": torch.arange(LENGTH).repeat(2, 1)} | inputs
    # gpt-oss has parameters of 2 and 4 numbers. In one gradient, chance decides whose rounding errors are larger there.
    count = 32 if device == "cuda" and model.config.model_type == "gpt_oss" else 1
    pull, mask = torch.randn(count, 2, LENGTH, 64) / LENGTH, inputs.get("attention_mask")
    pull = pull * mask[..., None] if mask is not None and mask.ndim == 2 else pull
    dtype, eager = torch.float32 if device == "cpu" else torch.bfloat16, copy.deepcopy(model)
    eager.set_attn_implementation("eager")
    exact = results(eager, eager_inputs or inputs, pull)

    own = {name: x.to(device, copy=True, memory_format=torch.contiguous_format) for name, x in inputs.items()}
    places, own_pull = torch.arange(LENGTH, device=device)[None].clone(), pull.to(device, copy=True)
    buffers = [places, own_pull, *(x for x in own.values() if x.ndim > 1)]
    axes = [2 if x.ndim == 4 else 1 for x in buffers]
    with context_parallel(mesh, buffers=buffers, buffer_seq_dims=axes), ranks.collectives() as counts:
        found = results(copy.deepcopy(model).to(device, dtype), own, own_pull, call)
        logits = torch.zeros(pull.shape[1:]).index_copy(1, places[0].cpu(), found["logits"].cpu())
    found = {name: ranks.total(x) for name, x in (found | {"logits": logits}).items()}
    if device == "cpu":
        torch.testing.assert_close(found, exact, atol=1e-4, rtol=1e-4)
    else:
        rounded = results(eager.to(dtype), eager_inputs or inputs, pull)
        for name, x in exact.items():
            assert (found[name] - x).norm() <= 2 * (rounded[name] - x).norm(), name
    return counts


def check_the_ring(mesh, device):
    count, llama = mesh.size(), build("llama")
    # Two layers, and one all-gather of the positions or the padding
    assert check(mesh, device, llama, batch("plain")) == {"all_gather": 1 + 2 * 2, "all_to_all": 2 * count}
    _attention.set_rotate_method("alltoall")
    unpadded = batch("plain") | {"attention_mask": torch.ones(2, LENGTH).long()}
    assert check(mesh, device, llama, unpadded) == {"all_gather": 1, "all_to_all": 2 * (3 * count - 2)}
    if count == 2:
        compiled = torch.compile(directly, fullgraph=torch.__version__ >= "2.16", backend="eager")
        assert check(mesh, device, llama, batch("plain"), call=compiled)["all_to_all"] == 2 * 4
        if device != "cuda":  # There the assertion would end the process.
            with pytest.raises(RuntimeError, match="need cu_seq_lens_q"):
                check(mesh, device, llama, batch("packed"), call=compiled)
    llama.config.is_causal = False
    assert check(mesh, device, llama, batch("plain")) == {"all_to_all": 2 * (3 * count - 2)}


def check_masks(mesh, device):
    for kind, balanced in (("llama", True), ("gemma2", False), ("gpt_oss", True)):
        _attention._cp_options.enable_load_balance, model = balanced, build(kind)
        for case in ("plain", "left", "right", "packed", "custom"):
            check(mesh, device, model, batch(case))
        # Each sequence starts where a rank's run of tokens does, so no rank sees that by itself.
        packed = batch("plain") | {"position_ids": torch.arange(LENGTH).repeat(2, 1) % 12}
        check(mesh, device, model, packed)
    starts = torch.arange(0, 2 * LENGTH + 1, 12, dtype=torch.int32)
    check(mesh, device, build("llama"), packed | {"cu_seq_lens_q": starts, "cu_seq_lens_k": starts}, packed)
    vars(torch.jit).setdefault("script", lambda function: function)  # This model needs it, and torch 2.16 lacks it.
    config = transformers.GPTBigCodeConfig(vocab_size=64, n_embd=64, n_layer=1, n_head=2, initializer_range=0.1)
    silent = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="cudnn")
    check(mesh, device, silent.bfloat16().float().eval(), packed)  # It tells its layers no positions.
    if device == "cpu":
        check_refusals(mesh)


def check_refusals(mesh):
    def refuses(model, message, **more):
        ids = batch("plain")["input_ids"]
        with context_parallel(mesh, buffers=[ids], buffer_seq_dims=[1]), pytest.raises(ValueError, match=message):
            model(ids, **more)

    refuses(build("phimoe"), "the mask of PhimoeConfig")
    refuses(build("llama"), "list it in `buffers`", attention_mask=torch.ones(2, LENGTH))
    refuses(build("llama"), "needs 24 columns", attention_mask=torch.zeros(2, 1, 12, 12))
    cache = transformers.DynamicCache()
    build("llama")(torch.ones(2, 4).long(), past_key_values=cache)
    refuses(build("llama"), "KV cache", past_key_values=cache)


@pytest.mark.parametrize("device", [EMULATED, DEVICES[1]])
@pytest.mark.parametrize("count", [2, 4])
def test_the_layers_run_the_ring(count, device):
    ranks.run(check_the_ring, count, device)


@pytest.mark.parametrize("device", DEVICES)
def test_masks_and_packed_sequences(device):
    ranks.run(check_masks, 2, device)
