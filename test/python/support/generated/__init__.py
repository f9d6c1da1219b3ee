"""Seeded random graphs of every operation, in any layout. `python -m support.generated` runs many of them."""

import random

import cudnn

from ..operations import CASES, Case
from ..planning import new_graph
from . import attention, chains, fusions, norms
from .layouts import scramble

_WEIGHTS = {
    fusions.product: 30,
    fusions.convolution: 26,
    fusions.elementwise: 10,
    norms.norm: 17,
    norms.pooling: 3,
    attention.attention: 9,
    chains.chain: 0,
    None: 5,
}
KINDS = {getattr(make, "__name__", "case"): make for make in _WEIGHTS}


def generate(seed, profile=None, kind=None):
    """The kind, the graph, and the inputs that `cudnn.verify` must not choose itself."""
    rng = random.Random(seed)
    make = KINDS[kind] if kind else rng.choices(list(_WEIGHTS), list(_WEIGHTS.values()))[0]
    if make is None:
        name = rng.choice([x for x, case in CASES.items() if case["profile"] == "h100" and not case["since"]])
        graph, given = Case(cudnn, name, on_gpu=not profile).graph, {"one": 1} if "zero_centered" in name else {}
    else:
        graph = new_graph(cudnn, profile, rng.choice(["HALF", "HALF", "BFLOAT16", "FLOAT"]))
        given = make(graph, rng)
    graph._infer()
    if make is not chains.chain:  # It draws its own strides, on which the meaning of a reshape depends.
        scramble(graph, rng, keep=given or {})
    return getattr(make, "__name__", "case"), graph, given


def aliases(seed, kind, graph):
    """The `in_place` argument of `cudnn.verify` for what `generate` gave."""
    return chains.aliases(graph, random.Random(f"aliases {seed}")) if kind == "chain" else {}
