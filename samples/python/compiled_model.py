"""Trains a small convolutional network under torch.compile(backend="cudnn"), beside a copy in float64."""

import copy

import torch
from _common import HAS_GPU, check
from torch import nn

import cudnn.torch

device = "cuda" if HAS_GPU else "cpu"
layers = [nn.Conv2d(8, 32, 3, bias=False), nn.BatchNorm2d(32), nn.GELU(), nn.Flatten(), nn.Linear(32 * 6 * 6, 16)]
model = nn.Sequential(*layers).to(device, memory_format=torch.channels_last)
reference = copy.deepcopy(model).double()
images, labels = torch.randn(64, 8, 8, 8, device=device), torch.randint(16, (64,), device=device)


def train(network: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    optimizer, losses = torch.optim.SGD(network.parameters(), lr=0.02), []
    for _ in range(20):
        with torch.autocast(device, torch.bfloat16):  # It leaves float64 alone.
            loss = nn.functional.cross_entropy(network(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


losses = train(torch.compile(model, backend="cudnn"), images.to(memory_format=torch.channels_last))
for report in cudnn.torch.compile_reports():
    print(report)
if not HAS_GPU:
    print("There is no GPU, so PyTorch ran every operator.")
check("Loss", losses, train(reference, images.double()))
