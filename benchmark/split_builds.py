"""Builds one split graph for the H100 profile, for split.py. It prints the seconds of each step as a line of JSON."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable

import cudnn

WIDTH, HIDDEN, TOKENS = 256, 512, 128
TYPES = cudnn.data_type
MODES = [cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK]


def layer(g: cudnn.pygraph, x: cudnn.tensor) -> cudnn.tensor:
    """Ten nodes: a norm, a SwiGLU MLP, a residual, and a division by each row's largest magnitude."""

    def narrow(result: cudnn.tensor) -> cudnn.tensor:
        return result.set_data_type(TYPES.BFLOAT16)

    h = narrow(g.rmsnorm(cudnn.norm_forward_phase.INFERENCE, x, g.tensor([1, 1, WIDTH]), epsilon=1e-5)[0])
    gate, up = (narrow(g.matmul(h, g.tensor([1, WIDTH, HIDDEN]))) for _ in range(2))
    total = g.add(x, narrow(g.matmul(narrow(g.mul(g.swish(gate), up)), g.tensor([1, HIDDEN, WIDTH]))))
    largest = g.reduction(total, cudnn.reduction_mode.AMAX).set_dim([1, TOKENS, 1]).set_stride([TOKENS, 1, 1])
    return narrow(g.tanh(g.div(total, largest)))


def describe(shape: str, nodes: int) -> cudnn.pygraph:
    """Layers, each with weights of its own, or a chain that adds one row again and again."""
    profile = cudnn.create_device_properties(cudnn.device_profile("h100"))
    g = cudnn.pygraph(shape, TYPES.BFLOAT16, TYPES.FLOAT, TYPES.FLOAT, device_property=profile)
    x = g.tensor([1, TOKENS, WIDTH] if shape == "layers" else [TOKENS, WIDTH])
    row = None if shape == "layers" else g.tensor([WIDTH])
    for _ in range(nodes // 10 if row is None else nodes):
        x = layer(g, x) if row is None else g.add(x, row)
    x.set_output(True)
    return g


def measure(name: str, step: Callable[[], object]) -> None:
    start = time.perf_counter()
    step()
    print(json.dumps({name: time.perf_counter() - start}), flush=True)


def main(shape: str, nodes: int) -> None:
    """Ten nodes come first in any case, so that the larger graphs pay for their size, and not for the compiler."""
    first = describe(shape, 10)
    measure("first", lambda: first.build(MODES))
    print(json.dumps({"plan": first.get_plan_name(), "misses": cudnn.plan_cache.statistics().misses}), flush=True)
    if nodes == 10:
        cudnn.plan_cache.clear()
    built, explained = describe(shape, nodes), describe(shape, nodes)
    measure("build", lambda: built.build(MODES))
    measure("explain", lambda: str(explained.explain()))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
