"""The attention workloads. All have 32 query heads, 8 KV heads and head dim 128, in BSHD layout."""

from __future__ import annotations

from dataclasses import dataclass

HEADS, KV_HEADS, HEAD_DIM = 32, 8, 128


@dataclass(frozen=True)
class Workload:
    lengths: tuple[int, ...]  # Of each sequence's keys.
    window: int | None = None
    packed: bool = False
    page: int = 0  # With pages it decodes: one query for each sequence, and no mask.
    fp8: bool = False

    @property
    def training(self) -> bool:
        return not self.page

    @property
    def plain(self) -> bool:
        return self == Workload(self.lengths)

    def work(self, backward: bool) -> tuple[float, str]:
        """The work of one call, and the unit of that over seconds. Only scores that the mask keeps count."""
        if self.page:
            return 2 * sum(self.lengths) * KV_HEADS * HEAD_DIM * 2 / 1e9, "GB/s"
        scores = sum(min(row + 1, self.window or length) for length in self.lengths for row in range(length))
        return (10 if backward else 4) * scores * HEADS * HEAD_DIM / 1e12, "TFLOP/s"


WORKLOADS = {f"causal-{k}k": Workload((1024 * k,) * (16 // k)) for k in (2, 4, 8, 16)}
WORKLOADS |= {
    "window-1k-of-8k": Workload((8192,) * 2, window=1024),
    "packed": Workload((4096, 1000, 3000, 517, 2048, 3571, 128, 2024), packed=True),
    "paged-decode": Workload((8192,) * 32, page=64),
    "fp8-8k": Workload((8192,) * 2, fp8=True),
}
