"""The examples of docs/torch.md run."""

import re
from pathlib import Path

import pytest
import torch

from support.torch_cases import DEVICES, on_cudnn, randn


@pytest.mark.parametrize("device", DEVICES)
def test_the_examples(device):
    page = (Path(__file__).resolve().parents[3] / "docs" / "torch.md").read_text()
    q, k, v = (randn(2, 4, 256, 64, device=device, seed=i).requires_grad_() for i in range(3))
    names = {"torch": torch, "q": q, "k": k, "v": v, "slopes": torch.ones(4, device=device)}
    with on_cudnn(device):
        for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
            exec(code, names)
            torch.testing.assert_close(names["out"][:, :, 0], v[:, :, 0])  # Both are causal.
    assert q.grad.any()
