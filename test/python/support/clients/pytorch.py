"""PyTorch's attention. Its scale is always passed by value, and its tensors keep whatever strides the user's have."""

import cudnn

from .registry import ONE, T, attend, both_passes, column, host_scalar, packed, replay, sums

UNUSED = 2**31 - 1  # The batch stride of every ragged tensor.
H, D = 4, 64


def dense(graph, backward, order="bhsd", groups=H, sq=100, skv=136, mask=None, seeds=None, changes=(), **options):
    rows, keys = [2, H, sq, D], [2, groups, skv, D]
    places = {name: packed(keys if name in "kv" else rows, order) for name in "qkvo"}
    places |= {"dK": places["k"], "dV": places["v"], "stats": packed([2, H, sq, 1], "bhsd")}
    places |= {name: (places[name if name in places else "o"][0], stride, None) for name, stride in changes}
    if mask:
        options["bias"] = graph.tensor(*mask)
    if seeds:
        options["dropout"] = (0.25, graph.tensor(ONE, ONE, seeds), graph.tensor(ONE, ONE, seeds))
    attend(graph, backward, places, attn_scale=host_scalar(graph), **options)
    return {}


both_passes("grouped heads, transposed", dense, order="bshd", groups=2, use_causal_mask=True)
both_passes("a FLOAT mask beside HALF", dense, io="HALF", mask=([2, 1, 100, 136], [13600, 13600, 136, 1], T.FLOAT))
both_passes("an expanded mask of the keys", dense, mask=([2, H, 100, 136], [136, 0, 0, 1], T.BFLOAT16))
both_passes("dropout with INT32 seeds", dense, seeds=T.INT32)
both_passes("keys expanded over the heads", dense, changes=[(x, [136 * D, 0, D, 1]) for x in "kv"])
replay("dO expanded over the batch", dense, backward=True, changes=[("dO", [0, D, H * D, 1])])
replay("one query cut from a longer tensor", dense, backward=False, sq=1, changes=[("q", [9 * H * D, D, 1, 1])])


def rounded_up(graph, backward):
    """With TORCH_CUDNN_SDPA_AVOID_RECOMPILE, dense tensors are declared ragged, with a power of two of tokens."""
    given = {}

    def place(tokens, width, batch_stride=UNUSED):
        stride = [batch_stride, width, H * width, 1]
        dims = [2, H, 1 << (tokens - 1).bit_length(), width]
        return dims, stride, column(graph, given, sums([tokens] * 2) * stride[2])

    places = {name: place(136 if name in "kv" else 100, D) for name in "qkvo"} | {"stats": place(100, 1, 100 * H)}
    lengths = {"seq_len_q": column(graph, given, [100] * 2), "seq_len_kv": column(graph, given, [136] * 2)}
    attend(graph, backward, places, attn_scale=host_scalar(graph), use_padding_mask=True, **lengths)
    return given


both_passes("lengths rounded up", rounded_up)


def variable(graph, backward, queries=(70, 130, 9), keys=None, groups=H, fused=1, page=0, totals=False, **options):
    """Packed tokens. Stats has the heads outermost, and every tensor has offsets of its own.

    With `fused`, Q, K and V are parts of one projection, and their gradients are not.
    """
    given, keys, batch = {}, keys or queries, len(queries)

    def integers(values):
        return column(graph, given, values).set_alignment(4 if not backward else 16)

    def place(lengths, heads, parts=1):
        step = parts * heads * D
        return [batch, heads, max(lengths), D], [UNUSED, D, step, 1], integers(sums(lengths) * step)

    sides = {"q": (queries, H), "k": (keys, groups), "v": (keys, groups), "o": (queries, H)}
    places = {name: place(*sides[name], 1 if name == "o" else fused) for name in ("qo" if page else "qkvo")}
    places["stats"] = [batch, H, max(queries), 1], [UNUSED, sum(queries), 1, 1], integers(sums(queries))
    if backward:
        places |= {f"d{name.upper()}": place(*side) for name, side in sides.items()}
    if totals:
        options |= {"max_total_seq_len_q": sum(queries), "max_total_seq_len_kv": sum(keys)}
    if page:
        width = -(-max(keys) // page)
        places |= dict.fromkeys("kv", packed([batch * width + 1, groups, page, D], "bshd"))
        for side in "kv":
            table = graph.tensor([batch, 1, width, 1], [width, 1, 1, 1], T.INT32)
            options[f"paged_attention_{side}_table"] = table.set_alignment(4)
        options["paged_attention_max_seq_len_kv"] = width * page
    lengths = {"seq_len_q": integers(queries), "seq_len_kv": integers(keys)}
    attend(graph, backward, places, attn_scale=host_scalar(graph), use_padding_mask=True, **lengths, **options)
    return given


both_passes("variable lengths", variable, use_causal_mask=True)
both_passes("variable lengths from one projection", variable, fused=3)
both_passes("variable lengths, some empty", variable, queries=(70, 0, 130), keys=(0, 40, 150), groups=2)
both_passes("variable lengths, one query each", variable, queries=(1, 1, 1), keys=(70, 300, 9), groups=1)
for name, more in {"": {}, ", grouped": {"groups": 2, "keys": (9, 40, 150)}, ", one projection": {"fused": 3}}.items():
    replay(f"variable lengths with their exact totals{name}", variable, backward=True, totals=True, **more)
replay("pages", variable, backward=False, keys=(90, 200, 33), groups=2, page=16, use_causal_mask_bottom_right=True)
replay("pages, one query each", variable, backward=False, queries=(1, 1, 1), keys=(90, 200, 33), groups=2, page=32)


def cumulative(graph):
    """The sums of the lengths serve as every offset too, in tokens."""
    given, lengths = {}, (70, 130, 9)
    dims, stride = [3, H, 130, D], [UNUSED, D, H * D, 1]

    def counts():
        return column(graph, given, sums(lengths)).set_alignment(4)

    places = {name: (dims, stride, counts()) for name in "qkvo"}
    places["stats"] = [3, H, 130, 1], [UNUSED, sum(lengths), 1, 1], counts()
    options = {"cu_seq_len_q": counts(), "cu_seq_len_kv": counts(), "use_padding_mask": True, "use_causal_mask": True}
    unified = cudnn.attention_implementation.UNIFIED
    attend(graph, False, places, attn_scale=host_scalar(graph), implementation=unified, **options)
    for name in "qkvo":
        graph.find_tensor(name).set_ragged_offset_multiplier(stride[2])
    return given


replay("cumulative lengths", cumulative, since=92400)
