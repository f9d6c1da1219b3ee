#!/usr/bin/env python3
"""cudnn.torch where the host, packing or sparsity decide, each beside its best rival in one run. Needs a GPU.

A time is wall time until the GPU has finished, and the median of turns taken in rotating order. Tensors are bfloat16.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable

import torch
from contest import in_turn, require_optimized
from torch.nn.attention import SDPBackend, sdpa_kernel

import cudnn.torch

Work = Callable[[], object]
Row = tuple[str, dict[str, Work], int]  # Its title, the contenders, and the calls in a turn
FLASH = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]  # The others take masks.
pytorch = torch.nn.functional.scaled_dot_product_attention
ours = cudnn.torch.scaled_dot_product_attention


class Bench:
    def __init__(self, is_tiny: bool) -> None:
        self.is_tiny, self.device, self.tokens = is_tiny, "cpu" if is_tiny else "cuda", 1024 if is_tiny else 8192

    def randn(self, *shape: int, grad: bool = False) -> torch.Tensor:
        return torch.randn(shape, dtype=torch.bfloat16, device=self.device, requires_grad=grad)

    def seconds(self, name: str, work: Work, calls: int) -> float:
        wait = bool if self.is_tiny else torch.cuda.synchronize
        with sdpa_kernel(FLASH if name == "flash" else [SDPBackend.CUDNN_ATTENTION, *FLASH]):
            wait()
            start = time.perf_counter()
            for _ in range(calls):
                work()
            wait()
            return (time.perf_counter() - start) / calls

    def race(self, works: dict[str, Work], calls: int, turns: int) -> dict[str, float]:
        times: dict[str, list[float]] = {name: [] for name in works}
        for turn in range(-1, turns):
            for name in in_turn(list(works), turn):
                times[name].append(self.seconds(name, works[name], calls))
        return {name: statistics.median(values[1:]) for name, values in times.items()}


def training(inputs: list[torch.Tensor], **functions: Callable[..., torch.Tensor]) -> dict[str, Work]:
    """Both passes of each function. Their results must agree."""
    with sdpa_kernel(FLASH):
        first, *others = (function(*inputs).detach() for function in functions.values())
    if not all((x - first).abs().max() <= 0.02 * first.abs().max() for x in others):
        sys.exit(f"{list(functions)} compute different results")

    def run(function: Callable[..., torch.Tensor]) -> object:
        return torch.autograd.grad(function(*inputs), inputs, first)

    return {name: functools.partial(run, function) for name, function in functions.items()}


def small(b: Bench) -> Iterator[Row]:
    functions = {"ours": functools.partial(ours, is_causal=True), "flash": functools.partial(pytorch, is_causal=True)}
    inputs = [b.randn(1, 4, 128, 64) for _ in range(3)]
    yield "Small forward", {name: functools.partial(f, *inputs) for name, f in functions.items()}, 50
    yield "Small forward and backward", training([x.clone().requires_grad_() for x in inputs], **functions), 20
    q, k, v = (b.randn(8, heads, length, 128) for heads, length in ((32, 1), (8, 1000), (8, 1000)))

    def stepper(function: Callable[..., torch.Tensor]) -> Work:
        caches = itertools.cycle([(k[:, :, :n], v[:, :, :n]) for n in range(600, 1000)])
        return lambda: function(q, *next(caches), enable_gqa=True)

    yield "Decode call", {"ours": stepper(ours), "flash": stepper(pytorch)}, 50


def packed(b: Bench) -> Iterator[Row]:
    from torch.nn.attention.varlen import varlen_attn

    starts = torch.tensor([*range(0, b.tokens, 500), b.tokens], dtype=torch.int32, device=b.device)
    where = starts, starts, 500, 500
    functions = {"ours": lambda *x: cudnn.torch.flash_attn_varlen_func(x[0], x[1], x[2], *where, causal=True)}
    if not b.is_tiny:  # PyTorch has no kernel for the CPU.
        functions["flash"] = lambda *x: varlen_attn(*x, *where, window_size=(-1, 0))
    yield "Packed runs of 500", training([b.randn(b.tokens, 16, 128, grad=True) for _ in range(3)], **functions), 10


def masks(b: Bench) -> Iterator[Row]:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    document, blocks = torch.arange(b.tokens, device=b.device) // 500, b.tokens // 128
    table = torch.rand(blocks, blocks, generator=torch.Generator().manual_seed(0)).add(torch.eye(blocks)).to(b.device)
    mask_mods = {
        "Causal mask": lambda _, h, q, kv: q >= kv,
        "Document mask": lambda _, h, q, kv: (q >= kv) & (document[q] == document[kv]),
        "11% block mask": lambda _, h, q, kv: table[q // 128, kv // 128] > 0.9,
    }
    inputs = [b.randn(1, 2 if b.is_tiny else 16, b.tokens, 128, grad=True) for _ in range(3)]
    rivals = {} if b.is_tiny else {"compiled Flex": torch.compile(flex_attention, dynamic=False)}
    for title, mask_mod in mask_mods.items():
        mask = create_block_mask(mask_mod, None, None, b.tokens, b.tokens, b.device)
        functions = {"ours": cudnn.torch.flex_attention} | rivals
        yield title, training(inputs, **{x: functools.partial(f, block_mask=mask) for x, f in functions.items()}), 10


def _contenders(b: Bench, kind: str, work: Callable[[Any], object], **sizes: Any) -> dict[str, Work]:
    """Models with random weights."""
    import transformers

    transformers.logging.set_verbosity_error()
    classes = {"llama": transformers.AutoModelForCausalLM, "t5": transformers.AutoModelForSeq2SeqLM}

    def model(implementation: str) -> Any:
        config = transformers.AutoConfig.for_model(kind, vocab_size=1024, pad_token_id=0, eos_token_id=None, **sizes)
        with torch.device(b.device):
            made: Any = classes.get(kind, transformers.AutoModelForMaskedLM)
            return made.from_config(config, dtype=torch.bfloat16, attn_implementation=implementation)

    stock = functools.partial(work, model("sdpa"))
    return {"ours": functools.partial(work, model("cudnn")), "sdpa": stock, "flash": stock}


def _llama(b: Bench) -> dict[str, int]:
    width = 256 if b.is_tiny else 4096
    sizes = {"hidden_size": width, "intermediate_size": width * 7 // 2, "num_attention_heads": 32}
    return sizes | {"num_key_value_heads": 8, "num_hidden_layers": 2, "max_position_embeddings": 16384}


def _batch(b: Bench, batch: int, length: int, padding: str = "") -> dict[str, torch.Tensor]:
    ids = torch.randint(2, 1024, (batch, length), generator=torch.Generator().manual_seed(0)).to(b.device)
    used = torch.linspace(length // 2 if padding else length, length, batch, device=b.device)
    mask = (torch.arange(length, device=b.device) < used[:, None]).long()
    return {"input_ids": ids, "attention_mask": mask.flip(1) if padding == "left" else mask}


def generation(b: Bench) -> Iterator[Row]:
    def generate(inputs: dict[str, torch.Tensor], cache: str | None, model: Any) -> object:
        options = {"max_new_tokens": 2 if b.is_tiny else 32, "do_sample": False, "disable_compile": True}
        return model.eval().generate(**inputs, **options, cache_implementation=cache)

    for batch, padding, cache in itertools.product((1, 32), ("", "left"), (None, "static")):
        work = functools.partial(generate, _batch(b, batch, b.tokens // 16, padding), cache)
        title = f"generate, batch {batch}, {'padded' if padding else 'not padded'}, {cache or 'dynamic'} cache"
        yield title, _contenders(b, "llama", work, **_llama(b)), 1


def steps(b: Bench) -> Iterator[Row]:
    def step(inputs: dict[str, Any], model: Any) -> None:
        model.train()(**inputs, labels=inputs["input_ids"]).loss.backward()
        model.zero_grad()

    whole = {"input_ids": _batch(b, 1, b.tokens)["input_ids"], "use_cache": False}
    positions = {"position_ids": torch.arange(b.tokens, device=b.device)[None] % 500}
    padded = _batch(b, 2 if b.is_tiny else 32, b.tokens // 16, "right")
    for title, kind, inputs, sizes in (
        ("Llama at 8k", "llama", whole, _llama(b)),
        ("packed Llama", "llama", whole | positions, _llama(b)),
        ("padded BERT", "bert", padded, {"num_hidden_layers": 1 if b.is_tiny else 12}),
        ("padded T5", "t5", padded, {"num_layers": 1 if b.is_tiny else 6, "decoder_start_token_id": 0}),
    ):
        yield f"Training step, {title}", _contenders(b, kind, functools.partial(step, inputs), **sizes), 1


def shrinking(b: Bench) -> float:
    """The seconds for one decoding call at each batch size from 64 to 1, with no plan built before."""
    q, k = b.randn(64, 32, 1, 128), b.randn(64, 8, b.tokens // 8, 128)
    return b.seconds("ours", lambda: [ours(q[:n], k[:n], k[:n], enable_gqa=True) for n in range(64, 0, -1)], 1)


def main() -> None:
    groups = {group.__name__: group for group in (small, packed, masks, generation, steps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*groups, "shrinking"], default=["shrinking", *groups])
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--tiny", action="store_true", help="small sizes on the CPU, to check this program")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    options = parser.parse_args()
    os.environ["CUDNN_FRONTEND_CACHE_DIR"] = ""
    bench, figures = Bench(options.tiny), {}
    if not options.tiny:
        require_optimized(on_gpu=True)
        print(f"{torch.cuda.get_device_name()}, cuDNN {cudnn.backend_version_string()}, torch {torch.__version__}")
    if "shrinking" in options.only:
        figures["shrinking"] = {"ours": shrinking(bench)}
        print(f"Decoding while the batch shrinks from 64 to 1, cold: {figures['shrinking']['ours']:.2f} s")
    print("| Work | Microseconds | Ours over the best rival's | Ours ran on |\n| --- | --- | --- | --- |")
    for title, works, calls in itertools.chain(*(groups[x](bench) for x in options.only if x in groups)):
        cudnn.torch.fallbacks(clear=True)
        times = figures[title] = bench.race(works, calls, options.turns)
        cells = ", ".join(f"{name} {seconds * 1e6:.1f}" for name, seconds in times.items())
        ratio = times["ours"] / min((x for name, x in times.items() if name != "ours"), default=float("nan"))
        routes = {route.backend for route in cudnn.torch.fallbacks()} or {"cudnn"}
        print(f"| {title} | {cells} | {ratio:.2f} | {', '.join(sorted(routes))} |", flush=True)
    if options.json:
        options.json.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
