"""Against float64, the error of each result is at most twice that of PyTorch's own kernel."""

import functools

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask

import cudnn.torch
from support.torch_cases import randn

pytestmark = pytest.mark.gpu
pytorch, ours = torch.nn.functional.scaled_dot_product_attention, cudnn.torch.scaled_dot_product_attention
TOKENS, RUN = 1024, 300


def documents(_, h, q, kv):
    return (q >= kv) & (q // RUN == kv // RUN)


def written_out(mask_mod):
    places = torch.arange(TOKENS, device="cuda")
    return mask_mod(0, 0, places[:, None], places)


def packed(*inputs):
    starts = torch.tensor([*range(0, TOKENS, RUN), TOKENS], dtype=torch.int32, device="cuda")
    by_token = (x[0].transpose(0, 1).contiguous() for x in inputs)
    return cudnn.torch.flash_attn_varlen_func(*by_token, starts, starts, RUN, RUN, causal=True).transpose(0, 1)[None]


def flex(mask_mod, *inputs):
    return cudnn.torch.flex_attention(*inputs, block_mask=create_block_mask(mask_mod, None, None, TOKENS, TOKENS))


def some_blocks(_, h, q, kv):
    return (q // 128 - kv // 128) % 3 == 0


def check(function, options, inputs):
    def results(attention, dtype):
        tensors = [x.to(dtype).detach().requires_grad_(x.requires_grad) for x in inputs]
        out = attention(*tensors)
        pull = randn(*out.shape, device="cuda", seed=9).to(dtype)
        return out, *(torch.autograd.grad(out, tensors, pull) if out.requires_grad else ())

    rival = functools.partial(pytorch, **options)
    exact = results(rival, torch.float64)
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
        theirs = results(rival, inputs[0].dtype)
    for _ in range(3):  # The later calls take shortcuts.
        with cudnn.torch.strict():
            found = results(function, inputs[0].dtype)
        for x, y, answer in zip(found, theirs, exact):
            assert (x - answer).abs().max() <= 2 * (y - answer).abs().max()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("shape", "kv_heads", "keys"), [((1, 4, 128, 64), 4, 128), ((2, 8, 1000, 128), 2, 1000), ((8, 32, 1, 128), 8, 777)]
)
def test_dense_attention_and_decoding(shape, kv_heads, keys, dtype):
    shapes, decodes = [shape, *[(shape[0], kv_heads, keys, shape[3])] * 2], shape[2] == 1
    inputs = [randn(*x, device="cuda", seed=i, dtype=dtype).requires_grad_(not decodes) for i, x in enumerate(shapes)]
    options = {"is_causal": not decodes, "enable_gqa": True}
    check(functools.partial(ours, **options), options, inputs)


@pytest.mark.parametrize(
    ("function", "mask_mod"),
    [(packed, documents), *((functools.partial(flex, x), x) for x in (documents, some_blocks))],
    ids=["packed", "documents", "blocks"],
)
def test_packed_batches_and_masks(function, mask_mod):
    inputs = [randn(1, 4, TOKENS, 128, device="cuda", seed=i).requires_grad_() for i in range(3)]
    check(function, {"attn_mask": written_out(mask_mod)}, inputs)
