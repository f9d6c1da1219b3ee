"""One model in a process of its own, for models.py. It reads a request from each line and answers with a line."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

import torch
import transformers

import cudnn.torch  # noqa: F401

LLAMA = {"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
# Llama 3 8B, Gemma 2 27B and gpt-oss 20B, with the tokens of a step
MODELS: dict[str, tuple[dict[str, Any], int]] = {
    "llama-train": (LLAMA | {"num_key_value_heads": 8, "head_dim": 128}, 8192),
    "llama-generate": (LLAMA | {"num_key_value_heads": 8, "head_dim": 128}, 2100),
    "gemma2-train": (
        {
            "model_type": "gemma2", "hidden_size": 4608, "intermediate_size": 36864, "num_attention_heads": 32,
            "num_key_value_heads": 16, "head_dim": 128, "query_pre_attn_scalar": 144, "sliding_window": 4096,
        },
        6144,
    ),
    "gpt-oss-train": ({"model_type": "gpt_oss", "num_local_experts": 32}, 4096),
}  # fmt: skip
TINY = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
CUT_OFF = 1.5  # The seconds after which `generate` is stopped, and its time is extrapolated


class Model:
    def __init__(self, workload: str, device: str, tiny: bool, implementation: str) -> None:
        sizes, self.tokens = MODELS[workload]
        self.new_tokens, self.device, self.generates = 256, device, workload.endswith("generate")
        if tiny:
            sizes, self.tokens, self.new_tokens = sizes | TINY, 96, 8
        config = transformers.AutoConfig.for_model(
            **sizes, num_hidden_layers=2, vocab_size=1024, max_position_embeddings=131072, pad_token_id=0,
            bos_token_id=1, eos_token_id=None,
        )  # fmt: skip
        torch.manual_seed(0)
        with torch.device(device):
            self.model = transformers.AutoModelForCausalLM.from_config(
                config, dtype=torch.bfloat16, attn_implementation=implementation
            )
        self.model.train(not self.generates)

    def now(self) -> float:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def random_tokens(self, count: int) -> torch.Tensor:
        return torch.randint(2, 1024, (1, count), generator=torch.Generator().manual_seed(count)).to(self.device)

    def train(self) -> dict[str, Any]:
        ids = self.random_tokens(self.tokens)
        start = self.now()
        loss = self.model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        seconds = self.now() - start
        return {"seconds": seconds, "loss": loss.item()}

    def generate(self, prompt: int, wanted: int, limit: float | None = None) -> dict[str, Any]:
        ids = self.random_tokens(prompt)
        start = self.now()
        found = self.model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=wanted, do_sample=False, max_time=limit
        )
        made = found.shape[1] - prompt
        return {"seconds": (self.now() - start) * wanted / made} | ({"cut_off_after": made} if made < wanted else {})

    def run(self, contender: str, turn: int | None) -> dict[str, Any]:
        """With no turn it warms up. Each turn of `generate` has lengths that neither that nor another turn had."""
        try:
            self.model.set_attn_implementation(contender.removesuffix("-no-cudnn"))
            torch.backends.cuda.enable_cudnn_sdp(not contender.endswith("-no-cudnn"))
            if not self.generates:
                return self.train()
            if turn is None:
                return [self.generate(self.tokens - back, 3) for back in (30, 20, 10)][-1]
            return self.generate(self.tokens + turn * (self.new_tokens + 8), self.new_tokens, CUT_OFF)
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}".splitlines()[0][:160]}
        finally:
            self.model.zero_grad()


def main() -> None:
    workload, device, size, *warmed = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a library prints is no answer.
    transformers.logging.set_verbosity_error()
    model = Model(workload, device, size == "tiny", warmed[0])
    failures = {name: found for name in warmed if "error" in (found := model.run(name, None))}
    torch.cuda.empty_cache()
    machine = torch.cuda.get_device_name() if device == "cuda" else device
    versions = f"{machine}, torch {torch.__version__}, transformers {transformers.__version__}"
    print(json.dumps({"machine": versions, "tokens": model.tokens}), file=answers)
    for line in sys.stdin:
        contender, turn = json.loads(line)
        if contender is None:
            torch.cuda.empty_cache()
        print(
            json.dumps({} if contender is None else failures.get(contender) or model.run(contender, turn)), file=answers
        )


if __name__ == "__main__":
    main()
