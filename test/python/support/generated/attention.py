"""Attention at the edges: lengths around each tile, empty sequences, extreme scores and every mask."""

import dataclasses

import numpy as np

import cudnn

from .. import gpu
from ..attention_case import AttentionGraph
from ..attention_sampler import sample

LENGTHS = (1, 1, 2, 7, 31, 33, 63, 64, 65, 100, 127, 128, 129, 191, 192, 193, 255, 257, 520)


def draw(rng):
    """A case, and whether it is the backward pass."""
    case = sample(rng.getrandbits(32), head_dims=(8, 24, 36, 64, 64, 64, 100, 128, 128, 192))
    sq = rng.choice(LENGTHS)
    changes = {"sq": sq, "skv": sq if rng.random() < 0.3 else rng.choice(LENGTHS), "dropout": "", "cu_seq": False}
    if sq == 1 and rng.random() < 0.3:
        changes["skv"] = rng.choice([520, 1100])  # Enough for the kernels that divide the keys.
    changes |= {"b": min(case.b, 3), "hk": min(case.hk, 2), "hv": min(case.hk, 2), "deterministic": False}
    changes |= {"hq": changes["hk"] * rng.choice([1, 1, 2]), "scale": rng.choice(["host", "number"])}
    if case.fp8:
        changes["bias"] = ""
    elif case.bias and rng.random() < 0.3:
        changes["bias"] = rng.choice(["bh11", "b111", "11s1", "1h1s"])
    if not case.fp8 and rng.random() < 0.2:
        changes |= {"sign": rng.choice([0, -1]), "scale": rng.choice(["number", "number", "device", "host"])}
    return dataclasses.replace(case, **changes), case.training and rng.random() < 0.7


def inputs(case, specs, rng, level=0, empty=0.15):
    """Scores lie near `level`. A sequence is empty on either side with the chance `empty`."""
    given, scale = {"scale": case.scale_value} if "scale" in specs else {}, case.d**-0.5
    for side, full in (("q", case.sq), ("kv", case.skv)) if case.padding else ():
        choices = [full, full, *(n for n in LENGTHS if n < full)]
        lengths = [0 if rng.random() < empty else rng.choice(choices) for _ in range(case.b)]
        lengths[0] = lengths[0] or full
        given[f"seq_len_{side}"] = np.array(lengths, np.int32).reshape(-1, 1, 1, 1)
    if level and not (case.ragged or case.fp8):
        noise = np.random.default_rng(rng.getrandbits(32)).standard_normal
        given["q"] = (1 + 0.05 * noise(specs["q"].dim)).astype(gpu.DTYPES[case.dtype])
        given["k"] = (level / (scale * case.d) + 0.3 * noise(specs["k"].dim)).astype(gpu.DTYPES[case.dtype])
    return given


def attention(g, rng):
    case, backward = draw(rng)
    specs = AttentionGraph(cudnn, g, case, backward).specs
    return inputs(case, specs, rng, rng.choice([0, 0, -120, 120]))
