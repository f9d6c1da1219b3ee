"""One model with one backend, for backend.py. It reads a number of steps from each line, and answers with a line."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

import torch
import torch._dynamo
import transformers

import cudnn.torch

LLAMA = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 32, "num_key_value_heads": 4}
SMALL = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2, "num_hidden_layers": 1}
LABELS = {"num_labels": 1000, "problem_type": "single_label_classification"}  # Else a first call sets the latter.


def model_and_batch(name: str, tiny: bool) -> tuple[Any, dict[str, torch.Tensor]]:
    """On the default device, with seeded weights and data."""
    torch.manual_seed(0)
    if name == "llama":
        sizes = SMALL | {"vocab_size": 64} if tiny else LLAMA | {"vocab_size": 32000, "num_hidden_layers": 4}
        tokens = torch.randint(sizes["vocab_size"], (2, 16) if tiny else (4, 2048))
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, use_cache=False))
        return model, {"input_ids": tokens, "labels": tokens}
    images = torch.randn((4, 3, 32, 32) if tiny else (128, 3, 224, 224))
    batch = {"pixel_values": images, "labels": torch.randint(1000, images.shape[:1])}
    if name == "vit":
        config = transformers.ViTConfig(**SMALL if tiny else {}, image_size=images.shape[2], **LABELS)
        return transformers.ViTForImageClassification(config), batch
    stages = {"embedding_size": 8, "hidden_sizes": [32, 64], "depths": [1, 1]} if tiny else {}
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(**stages, **LABELS))
    batch["pixel_values"] = images.to(memory_format=torch.channels_last)
    return model.to(memory_format=torch.channels_last), batch


class Training:
    def __init__(self, name: str, backend: str, device: str, tiny: bool) -> None:
        with torch.device(device):
            model, self.batch = model_and_batch(name, tiny)
        self.optimizer = torch.optim.AdamW(model.train().parameters(), lr=2e-5, fused=True)
        self.model, self.backend, self.device = model, backend, device
        self.mixes_types = True
        self.compiled = model if backend == "none" else None

    def step(self) -> torch.Tensor:
        if self.compiled is None:  # Finding a backend imports it, which belongs to the first step's time.
            self.compiled = torch.compile(self.model, backend=self.backend)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.mixes_types):
            loss: torch.Tensor = self.compiled(**self.batch).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()

    def run(self, steps: int) -> dict[str, Any]:
        start = time.perf_counter()
        losses = torch.stack([self.step() for _ in range(steps)]).tolist()
        return {"seconds": (time.perf_counter() - start) / steps, "losses": losses}

    def rest(self) -> dict[str, Any]:
        """Gives its spare memory back, for the other processes."""
        peak = torch.cuda.max_memory_allocated() if self.device == "cuda" else 0
        torch.cuda.empty_cache()
        reports = cudnn.torch.compile_reports()
        return {
            "peak": peak,
            "report": "\n".join(map(str, reports)),
            "building": sum(x.seconds for x in reports),
        }


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a library prints is no answer.
    transformers.logging.set_verbosity_error()
    training = Training(*json.loads(sys.argv[1]))
    for line in sys.stdin:
        (steps,) = json.loads(line)
        print(json.dumps(training.run(steps) if steps else training.rest()), file=answers)


if __name__ == "__main__":
    main()
