"""cudnn.torch.merge_attention."""

import pytest
import torch

from cudnn.torch import merge_attention
from cudnn.torch import scaled_dot_product_attention as sdpa
from support import torch_cases


@pytest.mark.parametrize("scale", [0.3, 300.0])
def test_blocks_merge_into_the_whole_with_empty_rows(scale):
    def in_blocks(q, k, v, attn_mask, **options):
        blocks = zip(k.split(4, 2), v.split(4, 2), attn_mask.split(4, 1))
        return merge_attention(*zip(*(sdpa(q, *block, **options) for block in blocks)))

    torch.manual_seed(0)
    q, k, v = (torch.randn(2, 2, 11, 8, dtype=torch.float64, requires_grad=True) for _ in range(3))
    options = {"attn_mask": torch.ones(11, 11, dtype=torch.bool).tril(-2), "scale": scale, "return_lse": True}
    torch.testing.assert_close(*(torch_cases.results(f, q, k, v, options) for f in (in_blocks, torch_cases.reference)))


def test_an_empty_block_counts_for_nothing_whatever_it_holds():
    out, lse, junk = torch.randn(3, 4).bfloat16(), torch.randn(3), torch.full((3, 4), torch.nan).bfloat16()
    merged = merge_attention([junk, out], [torch.tensor([torch.inf, -torch.inf, torch.inf]), lse])
    torch.testing.assert_close(merged, (out, lse), atol=0, rtol=0)


def test_blocks_that_do_not_fit_are_named():
    out, lse = torch.ones(3, 4), torch.ones(3)
    with pytest.raises(ValueError, match=r"lses\[1\] \(3, 1\)"):
        merge_attention([out, out], [lse, lse[:, None]])
    with pytest.raises(ValueError, match="outs has 2 blocks and lses 1"):
        merge_attention([out, out], [lse])
