"""cudnn.jax's causal attention beside JAX's own cuDNN route and, with a soft cap, beside plain JAX."""

from __future__ import annotations

import argparse
import functools
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
from contest import in_turn, require_optimized
from workloads import HEAD_DIM, HEADS, KV_HEADS

import cudnn
import cudnn.jax

CAP = 30.0
Attention = Callable[..., Any]


def plain_capped(q: Any, k: Any, v: Any) -> Any:
    """As a model would write it, since jax.nn.dot_product_attention has no soft cap."""
    grouped = q.reshape(*q.shape[:2], KV_HEADS, -1, HEAD_DIM)
    scores = jnp.einsum("btkgd,bskd->bkgts", grouped, k, preferred_element_type=jnp.float32) * HEAD_DIM**-0.5
    scores = jnp.where(jnp.tri(q.shape[1], dtype=bool), CAP * jnp.tanh(scores / CAP), -1e30)
    return jnp.einsum("bkgts,bskd->btkgd", jax.nn.softmax(scores).astype(v.dtype), v).reshape(q.shape)


OURS = functools.partial(cudnn.jax.dot_product_attention, is_causal=True, implementation="cudnn")
# The batch, our call and the rival's. Plain JAX has memory for one sequence only.
WORK: dict[str, tuple[int, Attention, Attention]] = {
    "causal": (2, OURS, functools.partial(jax.nn.dot_product_attention, is_causal=True, implementation="cudnn")),
    "softcap": (1, functools.partial(OURS, softcap=CAP), plain_capped),
}


def forward(attention: Attention, q: Any, k: Any, v: Any, _: Any) -> Any:
    return [attention(q, k, v)]


def training(attention: Attention, q: Any, k: Any, v: Any, seed: Any) -> Any:
    out, pull = jax.vjp(attention, q, k, v)
    return [out, *pull(seed)]


def milliseconds(program: Any, arrays: Sequence[Any], calls: int) -> float:
    """The calls are queued together, so the GPU does not wait for the host."""
    start = time.perf_counter()
    for _ in range(calls):
        results = program(*arrays)
    jax.block_until_ready(results)
    return (time.perf_counter() - start) / calls * 1e3


def compare(title: str, programs: Sequence[Any], arrays: Sequence[Any], turns: int) -> None:
    ours, theirs = (jax.device_get([x[:, ::61] for x in program(*arrays)]) for program in programs)
    error = max(abs(x.astype(float) - y.astype(float)).max() / abs(y.astype(float)).max() for x, y in zip(ours, theirs))
    if not error < 0.02:
        raise SystemExit(f"{title}: the results differ by {error:.1%} of the largest")
    calls = [max(1, round(30 / milliseconds(program, arrays, 1))) for program in programs]
    times: list[list[float]] = [[], []]
    for turn in range(turns):
        for i in in_turn([0, 1], 2 * turn):
            times[i].append(milliseconds(programs[i], arrays, calls[i]))
    low, ratio, high = statistics.quantiles(a / b for a, b in zip(*times))
    mine, other = map(statistics.median, times)
    memory = [program.memory_analysis().temp_size_in_bytes / 2**20 for program in programs]
    print(
        f"{title}: {mine:.3f} ms against {other:.3f} ms, {ratio:.3f} of the rival's time (quartiles {low:.3f} and "
        f"{high:.3f}); scratch memory {memory[0]:.0f} MiB against {memory[1]:.0f} MiB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORK, default=[*WORK])
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--turns", type=int, default=20)
    arguments = parser.parse_args()
    require_optimized(on_gpu=True)
    print(f"{jax.devices('cuda')[0].device_kind}, cuDNN {cudnn.backend_version_string()}, JAX {jax.__version__}")
    for name in arguments.work:
        batch, *contenders = WORK[name]
        shapes = [(batch, arguments.tokens, heads, HEAD_DIM) for heads in (HEADS, KV_HEADS, KV_HEADS, HEADS)]
        arrays = [jax.random.normal(jax.random.key(i), shape, jnp.bfloat16) for i, shape in enumerate(shapes)]
        steps = [functools.partial(step, attention) for step in (forward, training) for attention in contenders]
        with ThreadPoolExecutor() as threads:
            programs = [*threads.map(lambda x: x.compile(), [jax.jit(step).lower(*arrays) for step in steps])]
        compare(f"{name}, forward", programs[:2], arrays, arguments.turns)
        compare(f"{name}, forward and backward", programs[2:], arrays, arguments.turns)


if __name__ == "__main__":
    main()
