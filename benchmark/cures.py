"""What the cures of padded and paged attention cost: each graph beside the same graph with its cures waived."""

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
WORK: dict[str, dict[str, Any]] = {
    "Padded, forward": {},
    "Padded, causal forward": {"causal": True},
    "Padded, causal backward": {"causal": True, "backward": True},
    "Paged prefill, causal, pages of 16": {"causal": True, "page": 16},
    "Paged prefill, causal, pages of 128": {"causal": True, "page": 128},
}


def attention(
    waived: Sequence[str], length: int, causal: bool = False, backward: bool = False, page: int = 0
) -> tuple[Run, list[str]]:
    """B8 H16 D128 in bfloat16, with each sequence 40 tokens short of `length`. Gives a call of it, and its cures."""
    float32 = cudnn.data_type.FLOAT
    graph, buffers = cudnn.pygraph("cures", cudnn.data_type.BFLOAT16, float32, float32), {}
    graph.waive_cures(waived)

    def given(array: torch.Tensor) -> Any:
        buffers[tensor := graph.tensor_like(array)] = array
        return tensor

    def rows(count: int = 8, size: int = length) -> torch.Tensor:
        return torch.randn(count, size, 16, 128, dtype=torch.bfloat16, device="cuda").transpose(1, 2)

    lengths = [given(torch.full((8, 1, 1, 1), length - 40, dtype=torch.int32, device="cuda")) for _ in range(2)]
    options: dict[str, Any] = {"attn_scale": 128**-0.5, "use_causal_mask": causal, "use_padding_mask": True}
    options.update(seq_len_q=lengths[0], seq_len_kv=lengths[1])
    q, k, v = given(rows()), *(given(rows(8 * length // page, page) if page else rows()) for _ in range(2))
    for name in "kv" if page else "":
        table = torch.randperm(8 * length // page, dtype=torch.int32, device="cuda").view(8, 1, -1, 1)
        options[f"paged_attention_{name}_table"] = given(table)
    if backward:
        stats = given(torch.full((8, 16, length, 1), 8.0, device="cuda"))
        results = list(graph.sdpa_backward(q, k, v, given(rows()), given(rows()), stats, **options))
    else:
        results = [graph.sdpa(q, k, v, generate_stats=False, **options)[0]]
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


def variants(length: int, work: dict[str, Any]) -> dict[str, Run]:
    """With every cure, with none, and with each alone."""
    run, cures = attention([], length, **work)
    runs = {"all": run, "none": attention(cures, length, **work)[0]}
    return runs | {cure: attention([x for x in cures if x != cure], length, **work)[0] for cure in cures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=31)
    turns = parser.parse_args().turns
    require_optimized(on_gpu=True)
    print(f"{torch.cuda.get_device_name()}, cuDNN {cudnn.backend_version_string()}")
    for title, work in WORK.items():
        times = compare(variants(2048, work), gpu_time, turns)
        each = ", ".join(f"{name} {time - times['none']:+.1f} µs" for name, time in list(times.items())[2:])
        print(f"{title}: {times['none']:.1f} µs waived, {times['all'] / times['none']:.3f} of that cured ({each})")
    times = compare(variants(128, {"causal": True}), host_time, 10 * turns)
    # Hiding the padding also has cuDNN launch a kernel of its own, so the fill is the measure of one step.
    print(f"Host time: {times['none']:.1f} µs waived;", *(f"{x} {times[x] - times['none']:+.1f} µs;" for x in times))


if __name__ == "__main__":
    main()
