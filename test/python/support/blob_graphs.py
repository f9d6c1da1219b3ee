"""The graphs of the blobs in test/fixtures/launches_v1 and launches_v2. Their uids must stay as they are."""

import numpy as np

import cudnn

from .attention_case import AttentionGraph, Case

SMALL = {"b": 2, "hq": 2, "hk": 2, "sq": 100, "skv": 100}
ATTENTION = {
    "alibi_backward": (Case(**SMALL, right=0, alibi=True, training=True), True),
    "padded_unified": (Case(**SMALL, padding=True, stats=True), False),
    "padded_causal": (Case(**SMALL, padding=True, right=0), False),
    "padded_backward": (Case(**SMALL, padding=True, training=True), True),
    "paged_causal": (Case(**SMALL, page=16, right=0), False),
}


def describe(graph, name):
    if name in ATTENTION:
        AttentionGraph(cudnn, graph, *ATTENTION[name])
        return graph
    x = graph.tensor([1, 32, 128], name="x", uid=1)
    w = graph.tensor([1, 64, 16], [1024, 0 if name == "expanded_matmul" else 16, 1], name="w", uid=2)
    half = graph.slice(x, np.s_[:, :, 64:]).set_data_type(cudnn.data_type.HALF)
    graph.mul(graph.matmul(half, w), graph.tensor_scalar(0.5)).set_output(True).set_uid(3)
    return graph


NAMES = (*ATTENTION, "sliced_matmul", "expanded_matmul")
