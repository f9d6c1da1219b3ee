"""Graphs of 1 to 12 nodes of any operations, which fork and join. Each is valid, and its results are finite."""

import json

from . import elements, layers, views
from .draft import Draft

_MOVES = {
    elements.smooth: 12,
    elements.arithmetic: 18,
    elements.plain: 6,
    elements.of_positive: 6,
    elements.gradient: 4,
    elements.predicate: 6,
    elements.select: 3,
    elements.remainder: 1,
    elements.integers: 2,
    elements.reduction: 12,
    elements.softmax: 2,
    elements.random: 1.5,
    views.reshape: 5,
    views.transpose: 3,
    views.slice_: 4,
    views.concatenate: 3,
    views.rope: 1.5,
    views.quantize: 1,
    views.dequantize: 1,
    layers.matmul: 10,
    layers.convolution: 4,
    layers.norm: 6,
    layers.attention: 1,
}


def chain(graph, rng):
    draft = Draft(graph, rng, json.loads(repr(graph))["context"]["io_data_type"])
    while draft.left > 0:
        rng.choices(list(_MOVES), list(_MOVES.values()))[0](draft)
    draft.finish()
    return draft.given


def aliases(graph, rng):
    """Outputs, and the inputs whose memory they take. Most pairs have the same dims and type, as users' do."""
    text, pairs = json.loads(repr(graph)), {}
    read = {
        place for node in text["nodes"] for x in node["inputs"].values() for place in (x if type(x) is list else [x])
    }
    inputs = set(graph.get_inputs())
    free = [x for i, x in enumerate(graph._tensors()) if i in read and x in inputs and not x.is_pass_by_value]
    for y in graph.get_outputs() if rng.random() < 0.3 else ():
        alike = [x for x in free if (x.dim, x.data_type) == (y.dim, y.data_type)]
        if free and rng.random() < (0.9 if alike else 0.4):
            pairs[y] = rng.choice(alike or free)
            free = [x for x in free if x is not pairs[y]]
    return pairs
