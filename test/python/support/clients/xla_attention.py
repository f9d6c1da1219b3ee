"""XLA's attention, as JAX asks for it: [B,S,H,D] memory, a scale that is a number, and seeds on the host."""

from .registry import ONE, T, attend, both_passes, column, host_scalar, output, packed, replay, strides

B, H, S, D = 2, 4, 128, 64


def places_of(batch=B, width=D):
    return dict.fromkeys("qkvo", packed([batch, H, S, width], "bshd")) | {"stats": packed([batch, H, S, 1], "bhsd")}


def plain(graph, backward, bias=None, dropout=False, lengths=None, modify=None, **options):
    given = {}
    if bias:
        options["bias"] = graph.tensor(bias, data_type=T.BFLOAT16)
        options |= {"dBias": graph.tensor(bias)} if backward else {}
    if dropout:
        options["dropout"] = (0.25, host_scalar(graph, T.INT64), host_scalar(graph, T.INT64))
    if lengths:
        options |= {f"seq_len_{side}": column(graph, given, lengths) for side in ("q", "kv")}
        options["use_padding_mask"] = True
    if modify:
        options["score_mod"], gradient = modify(graph)
        options |= {"score_mod_bprop": gradient} if backward else {}
    attend(graph, backward, places_of(), attn_scale=0.125, **options)
    return given


def soft_cap(graph):
    """The gradient is that of the whole function, so it computes the forward one again from the saved scores."""
    saved, cap = [], graph.tensor_scalar(3.0)

    def forward(g, scores):
        saved.append(scores)
        return g.mul(g.tanh(g.div(scores, cap)), cap)

    def backward(g, gradient):
        t = g.tanh(g.div(saved[0], cap))
        inner = g.mul(g.mul(gradient, cap), g.neg(g.sub(t, graph.tensor_scalar(1.0))))
        return g.div(g.add(inner, g.mul(inner, t)), cap)

    return forward, backward


def band(graph):
    """Comparisons compute in BOOLEAN, and become INT32 on their way into AND."""
    hidden, zero, reach = graph.tensor_scalar(-1e4), graph.tensor_scalar(0.0), graph.tensor_scalar(40)

    def typed(operation, data_type, *operands):
        return operation(*operands, compute_data_type=data_type).set_data_type(data_type)

    def select(g, x, otherwise):
        row, key = (typed(g.gen_index, T.INT32, x, axis) for axis in (2, 3))
        tests = typed(g.cmp_ge, T.BOOLEAN, row, key), typed(g.cmp_lt, T.BOOLEAN, typed(g.sub, T.INT32, row, key), reach)
        seen = typed(g.logical_and, T.INT32, *(typed(g.identity, T.INT32, test) for test in tests))
        return typed(g.binary_select, T.FLOAT, x, otherwise, seen.set_data_type(T.BOOLEAN))

    return lambda g, x: select(g, x, hidden), lambda g, x: select(g, x, zero)


both_passes("a shared bias and padding", plain, bias=[1, H, S, S], lengths=[S, 45])
both_passes("a causal window", plain, use_causal_mask=True, sliding_window_length=32)
both_passes("dropout with seeds on the host", plain, dropout=True)
both_passes("soft-capping", plain, modify=soft_cap)
both_passes("a mask from indices", plain, modify=band)


def segments(graph, backward):
    """Each row of the batch holds up to three sequences. Stats stays dense, with an entry for each possible one."""
    given = {}
    lengths, starts = [50, 60, 100, 0, 0, 0], [0, 50, S, *[B * S] * 4]
    rows, keys = (column(graph, given, [x * H * D for x in starts]) for _ in range(2))
    places = places_of(3 * B)
    places |= {name: (*places[name][:2], keys if name in "kv" else rows) for name in "qkvo"}
    options = {f"seq_len_{side}": column(graph, given, lengths) for side in ("q", "kv")}
    attend(graph, backward, places, attn_scale=0.125, use_padding_mask=True, use_causal_mask=True, **options)
    return given


both_passes("segments", segments)


def pages(graph):
    given = {}
    places = dict.fromkeys("qo", packed([B, H, 1, D], "bshd")) | dict.fromkeys("kv", packed([8, H, 32, D], "bshd"))
    options = {f"paged_attention_{side}_table": graph.tensor([B, 1, 4, 1], data_type=T.INT32) for side in "kv"}
    options |= {"seq_len_q": column(graph, given, [1, 1]), "seq_len_kv": column(graph, given, [S, 45])}
    attend(graph, False, places, attn_scale=0.125, use_padding_mask=True, paged_attention_max_seq_len_kv=S, **options)
    return given


replay("pages", pages)


def eight_bits(graph, backward):
    dims, stats = [B, H, S, 128], [B, H, S, 1]
    matrices = [graph.tensor(dims, strides(dims, "bshd")) for _ in range(5 if backward else 3)]
    scales = [graph.tensor(ONE, ONE, T.FLOAT) for _ in range(12 if backward else 6)]
    options = {"attn_scale": 0.09, "use_causal_mask": True}
    if backward:
        made = graph.sdpa_fp8_backward(*matrices, graph.tensor(stats, data_type=T.FLOAT), *scales, **options)
        results, maxima = made[:3], made[3:]
    else:
        made = graph.sdpa_fp8(*matrices, *scales, is_inference=False, **options)
        results, maxima = made[:1], made[2:]
        output(made[1], stats, strides(stats, "bhsd"), T.FLOAT)
    for result in results:
        output(result, dims, strides(dims, "bshd"))
    for maximum in maxima:
        output(maximum, ONE, ONE, T.FLOAT)
    return {}


both_passes("FP8", eight_bits, io="FP8_E4M3")
