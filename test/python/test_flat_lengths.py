"""Sequence lengths of rank 1, as FlashInfer passes them."""

import numpy as np
import pytest

import cudnn
from support import gpu
from support.graphs import qkv
from support.planning import new_graph, plan

pytestmark = pytest.mark.per_version
KINDS = [("seq_len", "AUTO", [70, 128]), ("seq_len", "COMPOSITE", [70, 128])]
if cudnn.backend_version() >= 92400:
    KINDS.append(("cu_seq_len", "UNIFIED", [0, 70, 198]))


def attention(profile, kind, implementation, dim):
    graph = new_graph(cudnn, profile)
    inputs = qkv(graph)
    lengths = {f"{kind}_{side}": graph.tensor(dim, data_type=cudnn.data_type.INT32) for side in ("q", "kv")}
    chosen = getattr(cudnn.attention_implementation, implementation)
    o, _ = graph.sdpa(*inputs, generate_stats=False, use_padding_mask=True, implementation=chosen, **lengths)
    o.set_output(True)
    return plan(cudnn, graph), inputs, list(lengths.values()), o


@pytest.mark.parametrize("kind, implementation, values", KINDS)
def test_flat_lengths_get_the_same_plan_and_keep_their_dims(kind, implementation, values):
    flat, _, lengths, _ = attention("h100", kind, implementation, [len(values)])
    usual = attention("h100", kind, implementation, [len(values), 1, 1, 1])[0]
    assert flat.get_plan_name() == usual.get_plan_name() and lengths[0].get_dim() == [len(values)]
    with pytest.raises(RuntimeError, match=rf"SEQ_LEN_Q .* must have dims \[{len(values)},1,1,1\]"):
        attention("h100", kind, implementation, [len(values) - 1])


@pytest.mark.gpu
@pytest.mark.parametrize("kind, implementation, values", KINDS)
def test_flat_lengths_give_the_same_values(kind, implementation, values):
    arrays, results = np.random.default_rng(0).standard_normal((3, 2, 4, 128, 64)).astype(np.float16), []
    for dim in ([len(values)], [len(values), 1, 1, 1]):
        graph, inputs, lengths, o = attention(None, kind, implementation, dim)
        given = dict(zip(inputs, arrays)) | dict.fromkeys(lengths, np.array(values, np.int32))
        results.append(gpu.run(graph, given, {o: (arrays[0].shape, np.float16)})[0][:, :, :70])
    assert np.array_equal(*results)
