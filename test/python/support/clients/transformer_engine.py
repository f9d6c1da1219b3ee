"""TransformerEngine's attention and norms. It declares more than its buffers hold, so that few graphs serve."""

import cudnn

from .registry import ONE, T, attend, both_passes, column, host_scalar, output, packed, replay, strides, sums

H, D = 4, 64
# Where it has no causal mask, it asks for this alignment all the same.
BOTTOM_RIGHT = {"diagonal_alignment": cudnn.diagonal_alignment.BOTTOM_RIGHT}


def sinks(graph, backward):
    sink = {"sink_token": graph.tensor([1, H, 1, 1], data_type=T.FLOAT)}
    return sink | ({"dSink_token": graph.tensor([1, H, 1, 1], data_type=T.FLOAT)} if backward else {})


def interleaved(graph, backward):
    """[S,B,H,3,D] with padding: Q, K and V lie between each other, and so do their gradients."""
    given, dims = {}, [3, H, 140, D]
    places = dict.fromkeys("qkv", (dims, [3 * x for x in strides(dims, "sbhd")[:3]] + [1], None))
    places |= {"o": packed(dims, "sbhd"), "stats": packed([3, H, 140, 1], "bhsd")}
    lengths = {f"seq_len_{side}": column(graph, given, [90, 140, 11]) for side in ("q", "kv")}
    attend(graph, backward, places, attn_scale=host_scalar(graph), use_padding_mask=True, **lengths, **BOTTOM_RIGHT)
    return given


both_passes("interleaved and padded", interleaved)


def bucketed(graph, backward, sink=False, page=0):
    """Packed tokens with gaps. Empty sequences fill the batch, and each length is declared as that of all tokens."""
    given, batch, tokens = {}, 8, 256
    lengths = [70, 130, 9] + [0] * (batch - 3)
    starts = sums([n and n + 3 for n in lengths])

    def place(heads, width):
        dims = [batch, heads, tokens, width]
        return dims, strides(dims, "bshd"), column(graph, given, starts * heads * width, T.INT64)

    places = {"q": place(H, D), "o": place(H, D), "stats": place(H, 1)}
    options = {f"seq_len_{side}": column(graph, given, lengths) for side in ("q", "kv")}
    if page:
        width = 192 // page
        places |= dict.fromkeys("kv", packed([3 * width, 2, page, D], "sbhd"))
        for side in "kv":
            table = graph.tensor([batch, 1, width, 1], [width, width, 1, 1], T.INT32)
            options[f"paged_attention_{side}_table"] = table
        options |= {"paged_attention_max_seq_len_kv": 192, **BOTTOM_RIGHT}
    else:
        places |= {"k": place(2, D), "v": place(2, D)}
    if backward:
        options |= {"max_total_seq_len_q": tokens, "max_total_seq_len_kv": tokens}
    options |= {"use_padding_mask": True, "diagonal_band_right_bound": 0, **(sinks(graph, backward) if sink else {})}
    attend(graph, backward, places, attn_scale=host_scalar(graph), **options)
    return given


both_passes("packed tokens in a bucket", bucketed)
both_passes("packed tokens with a sink", bucketed, sink=True)
replay("packed queries and pages", bucketed, backward=False, page=16)


def unmasked(graph, backward, sq, skv, sink=False):
    places = {name: packed([2, H, skv if name in "kv" else sq, D], "sbhd") for name in "qkvo"}
    places["stats"] = packed([2, H, sq, 1], "bhsd")
    options = BOTTOM_RIGHT | (sinks(graph, backward) if sink else {})
    attend(graph, backward, places, attn_scale=host_scalar(graph), **options)
    return {}


both_passes("more queries than keys, aligned at the bottom", unmasked, sq=200, skv=77)
both_passes("one query with a sink", unmasked, sq=1, skv=130, sink=True)


def current_scaling(graph, results=T.BFLOAT16):
    """The backward pass of FP8. With results in 16 bits, their scales are ones that the graph holds."""
    dims = [2, H, 128, 128]

    def matrix(data_type):
        return graph.tensor(dims, strides(dims, "sbhd"), data_type)

    inputs = [matrix(x) for x in (*[T.FP8_E4M3] * 3, results, T.FP8_E5M2)]
    inputs.append(graph.tensor([2, H, 128, 1], data_type=T.FLOAT))
    held = ("descale_o", "scale_dQ", "scale_dK", "scale_dV")
    stored = ("descale_q", "descale_k", "descale_v", "descale_dO", "descale_s", "descale_dP", "scale_s", "scale_dP")
    scales = {x: graph.tensor_scalar(1.0) for x in held} | {x: graph.tensor(ONE, ONE, T.FLOAT) for x in stored}
    made = graph.sdpa_fp8_backward(*inputs, **scales, attn_scale=host_scalar(graph), use_causal_mask=True)
    for gradient in made[:3]:
        output(gradient, dims, strides(dims, "sbhd"), results)
    for maximum in made[3:]:
        output(maximum, ONE, ONE, T.FLOAT)
    return {}


replay("FP8 with current scaling, backward", current_scaling, io="FP8_E4M3")


def quantized_norm(graph, kind, dividend=1.0):
    """With the result in FP8 come its amax and the inverse of its scale, which shares no result with the norm."""
    x, *weights = (graph.tensor([rows, 1024, 1, 1], [1024, 1, 1024, 1024]) for rows in (40, 1, 1))
    weights = weights if kind == "layernorm" else weights[:1]
    y, *statistics = getattr(graph, kind)(cudnn.norm_forward_phase.TRAINING, x, *weights, epsilon=host_scalar(graph))
    scale, one = graph.tensor(ONE, ONE, T.FLOAT), host_scalar(graph)
    graph.mul(y, scale).set_output(True).set_data_type(T.FP8_E4M3)
    output(graph.reduction(y, cudnn.reduction_mode.AMAX), ONE, ONE, T.FLOAT)
    for result in (*statistics, graph.div(one, scale)):
        result.set_output(True).set_data_type(T.FLOAT)
    return {one: dividend}


replay("a layer norm in FP8", quantized_norm, kind="layernorm")
replay("an RMS norm in FP8", quantized_norm, kind="rmsnorm")
