"""What the cures of padded, paged and biased attention cost: each graph beside the same graph with its cures waived."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from contest import in_turn, require_optimized

import cudnn

Run = Callable[[], None]
LOWEST = torch.finfo(torch.bfloat16).min
WORK: dict[str, dict[str, Any]] = {
    "Padded, forward": {},
    "Padded, causal forward": {"causal": True},
    "Padded, causal backward": {"causal": True, "backward": True},
    "Paged prefill, causal, pages of 16": {"causal": True, "page": 16},
    "Paged prefill, causal, pages of 128": {"causal": True, "page": 128},
    "With a bias, forward": {"bias": True},
    "The same, causal": {"bias": True, "causal": True},
    "The same with dropout": {"bias": True, "causal": True, "dropout": True},
    "With 128 rows under the lowest value, forward": {"bias": True, "covered": 128, "mask": LOWEST},
    "With 512 such rows": {"bias": True, "covered": 512, "mask": LOWEST},
    "With 512 rows under -inf": {"bias": True, "covered": 512, "mask": -torch.inf},
    "With a bias, backward": {"bias": True, "backward": True},
    "The same, with 128 rows under -1e9": {"bias": True, "backward": True, "covered": 128},
    "With a bias, 32 x 512 at head dim 64, forward": {"bias": True, "batch": 32, "length": 512, "width": 64},
    "The same, backward": {"bias": True, "backward": True, "batch": 32, "length": 512, "width": 64},
}


def attention(
    waived: Sequence[str],
    batch: int = 8,
    length: int = 2048,
    width: int = 128,
    causal: bool = False,
    backward: bool = False,
    page: int = 0,
    bias: bool = False,
    covered: int = 0,
    mask: float = -1e9,
    dropout: bool = False,
) -> tuple[Run, list[str]]:
    """16 heads in bfloat16. With no bias, each sequence is 40 tokens short. Gives a call of it, and its cures."""
    float32 = cudnn.data_type.FLOAT
    graph, buffers = cudnn.pygraph("cures", cudnn.data_type.BFLOAT16, float32, float32), {}
    graph.waive_cures(waived)

    def given(array: torch.Tensor) -> Any:
        buffers[tensor := graph.tensor_like(array)] = array
        return tensor

    def rows(count: int = batch, size: int = length) -> torch.Tensor:
        return torch.randn(count, size, 16, width, dtype=torch.bfloat16, device="cuda").transpose(1, 2)

    options: dict[str, Any] = {"attn_scale": width**-0.5, "use_causal_mask": causal, "use_padding_mask": not bias}
    if bias:
        options["bias"] = given(torch.randn(1, 16, length, length, dtype=torch.bfloat16, device="cuda"))
        buffers[options["bias"]][:, :, :covered] = mask
    if dropout:
        options["dropout"] = 0.1, *(given(torch.ones(1, 1, 1, 1, dtype=torch.int64, device="cuda")) for _ in range(2))
    for name in () if bias else ("seq_len_q", "seq_len_kv"):
        options[name] = given(torch.full((batch, 1, 1, 1), length - 40, dtype=torch.int32, device="cuda"))
    q, k, v = given(rows()), *(given(rows(batch * length // page, page) if page else rows()) for _ in range(2))
    for name in "kv" if page else "":
        table = torch.randperm(batch * length // page, dtype=torch.int32, device="cuda").view(batch, 1, -1, 1)
        options[f"paged_attention_{name}_table"] = given(table)
    if backward:
        stats = given(torch.full((batch, 16, length, 1), 8.0, device="cuda"))
        if covered:
            buffers[stats][:, :, :covered] = buffers[options["bias"]][0, 0, 0, 0]
        results = list(graph.sdpa_backward(q, k, v, given(rows()), given(rows()), stats, **options))
    else:
        *results, stats = graph.sdpa(q, k, v, generate_stats=bias, **options)
        if bias:
            buffers[stats.set_output(True)] = torch.empty(batch, 16, length, 1, device="cuda")
    for result in results:
        buffers[result] = array = rows()
        result.set_output(True).set_dim(array.shape).set_stride(array.stride())
    graph.build([cudnn.heur_mode.A])
    workspace = torch.empty(max(graph.get_workspace_size(), 1), dtype=torch.uint8, device="cuda")
    return lambda: graph.execute(buffers, workspace), graph.get_cures()


def gpu_time(run: Run) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    run()
    start.record()
    for _ in range(10):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 100


def host_time(run: Run) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(20):
        run()
    return (time.perf_counter() - start) / 20 * 1e6


def compare(runs: dict[str, Run], measure: Callable[[Run], float], turns: int) -> dict[str, float]:
    """The median of each, in microseconds."""
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for turn in range(turns):
        for name in in_turn(list(runs), turn):
            samples[name].append(measure(runs[name]))
    return {name: statistics.median(values) for name, values in samples.items()}


def variants(work: dict[str, Any]) -> dict[str, Run]:
    """With every cure, with none, and with each alone."""
    run, cures = attention([], **work)
    runs = {"all": run, "none": attention(cures, **work)[0]}
    return runs | {cure: attention([x for x in cures if x != cure], **work)[0] for cure in cures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=31)
    turns = parser.parse_args().turns
    require_optimized(on_gpu=True)
    print(f"{torch.cuda.get_device_name()}, cuDNN {cudnn.backend_version_string()}")
    for title, work in WORK.items():
        times = compare(variants(work), gpu_time, turns)
        each = ", ".join(f"{name} {time - times['none']:+.1f} µs" for name, time in list(times.items())[2:])
        print(f"{title}: {times['none']:.1f} µs waived, {times['all'] / times['none']:.3f} of that cured ({each})")
    times = compare(variants({"length": 128, "causal": True}), host_time, 10 * turns)
    # Hiding the padding also has cuDNN launch a kernel of its own, so the fill is the measure of one step.
    print(f"Host time: {times['none']:.1f} µs waived;", *(f"{x} {times[x] - times['none']:+.1f} µs;" for x in times))


if __name__ == "__main__":
    main()
