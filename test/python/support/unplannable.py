"""Graphs with no plan, each for another reason. Split plans are barred, since most of them would have one."""

import cudnn

from .planning import new_graph, whole

TYPE = cudnn.data_type
VERSION = cudnn.backend_version()
GRAPHS = {}


def unplannable(name, make, step, reason, cure, profile="h100", io="HALF", since=0, before=10**6, **options):
    """`reason` and `cure` are patterns for a reason and for a suggestion. Versions outside [since, before) plan it."""

    def describe():
        graph = whole(new_graph(cudnn, profile, io, **options))
        results = make(graph)
        for result in results if isinstance(results, (list, tuple)) else [results]:
            if isinstance(result, cudnn.tensor):
                result.set_output(True)
        return graph

    GRAPHS[name] = (describe, step, reason, cure, not since <= VERSION < before)


def attention(g, s=128, skv=None, d=64, kv_heads=4, **options):
    q = g.tensor([2, 4, s, d], name="q")
    k, v = (g.tensor([2, kv_heads, skv or s, d], name=n) for n in "kv")
    return g.sdpa(q, k, v, name="layer", **({"generate_stats": False} | options))


def backward(g, d=64, **options):
    matrices = [g.tensor([2, 4, 128, d], name=name) for name in ("q", "k", "v", "o", "do")]
    stats = g.tensor([2, 4, 128, 1], None, TYPE.FLOAT, name="stats")
    return g.sdpa_backward(*matrices, stats, name="layer", **options)


def fp8(g, d=64, **options):
    scales = [g.tensor([1, 1, 1, 1], data_type=TYPE.FLOAT) for _ in range(6)]
    return g.sdpa_fp8(*(g.tensor([2, 4, 128, d], name=n) for n in "qkv"), *scales, generate_stats=False, **options)


def philox(g):
    return 0.1, *(g.tensor([1, 1, 1, 1], data_type=TYPE.INT64) for _ in range(2))


def bias(g, dims=(1, 1, 128, 128), **options):
    return g.tensor(dims, name="bias", **options)


def product(g, m=64, k=64, n=64, a=None, b=None, **options):
    return g.matmul(
        g.tensor([1, m, k], name="a", **(a or {})), g.tensor([1, k, n], name="b", **(b or {})), name="mm", **options
    )


def nhwc(g, dims, name, **options):
    return g.tensor(dims, [dims[1] * dims[2] * dims[3], 1, dims[3] * dims[1], dims[1]], name=name, **options)


def convolution(g, x=None, w=None):
    x = x or nhwc(g, [2, 16, 8, 8], "x")
    return g.conv_fprop(x, w or nhwc(g, [16, 16, 3, 3], "w"), [1, 1], [1, 1], [1, 1], name="conv")


def filtered(g, method, argument, make=attention):
    getattr(g, method)(argument)
    return make(g)


def capped(g, scores):
    return g.tanh(scores)


V, H, F, B = "validate", "create_execution_plans", "check_support", "build_plans"
BOTTOM_RIGHT = {"use_causal_mask_bottom_right": True}

unplannable("attention in FLOAT", attention, V, "Q 'q'.* is FLOAT", "make 'q', 'k', 'v', .* BFLOAT16", io="FLOAT")
unplannable(
    "attention in FLOAT, with a callback",
    lambda g: attention(g, score_mod=capped, kv_heads=2),
    V,
    "is FLOAT",
    "BFLOAT16",
    io="FLOAT",
)
unplannable(
    "ungrouped heads", lambda g: attention(g, kv_heads=3), V, "4 heads.* the 3 of K", "head count of 'k', 'v' from 3 to"
)
unplannable(
    "HALF Stats",
    lambda g: [x.set_data_type(TYPE.HALF) for x in attention(g, generate_stats=True)],
    V,
    "Stats .* is HALF",
    "Stats' FLOAT",
)
unplannable(
    "BOOLEAN bias",
    lambda g: attention(g, bias=bias(g, data_type=TYPE.BOOLEAN)),
    V,
    "Bias 'bias'.* BOOLEAN",
    "make 'bias' (BFLOAT16|HALF)",
)
unplannable(
    "bottom right with dropout",
    lambda g: attention(g, dropout=philox(g), **BOTTOM_RIGHT),
    V,
    r"\[bottom-right-scores\]",
    "leave out dropout",
    profile="sm80",
)
unplannable(
    "window over few keys",
    lambda g: attention(g, s=256, skv=128, sliding_window_length=32, use_causal_mask=True),
    V,
    r"\[window-lengths\]",
    "length of 'k', 'v' from 128 to 256",
    profile="sm80",
)
unplannable(
    "wide backward on SM80",
    lambda g: backward(g, d=256),
    V,
    r"\[head-dim-backward\]",
    "head dim .* from 256 to 128",
    profile="sm80",
)
unplannable(
    "Stats in base 2",
    lambda g: attention(g, generate_stats=True, stats_use_log2=True),
    V,
    "needs cuDNN 9.27",
    "leave out stats_use_log2",
    before=92700,
)
unplannable(
    "wide backward", lambda g: backward(g, d=512), V, r"\[head-dim-backward-hopper\]", "head dim .* from 512 to 256"
)
unplannable(
    "dBias in FLOAT",
    lambda g: backward(g, bias=bias(g), dBias=g.tensor([1, 1, 128, 128], None, TYPE.FLOAT, name="dbias")),
    V,
    r"\[dbias-type\]",
    "make 'dbias' HALF",
)
unplannable("wide FP8", lambda g: fp8(g, d=512), V, r"\[fp8-head-dim-hopper\]", "from 512 to 256", io="FP8_E4M3")
unplannable(
    "dBias behind a callback",
    lambda g: backward(g, bias=bias(g), dBias=g.tensor([1, 1, 128, 128]), score_mod_bprop=capped),
    V,
    r"\[score-mod-dbias\]",
    "leave out",
)
unplannable(
    "score_mod with ALiBi",
    lambda g: attention(g, score_mod=capped, use_alibi_mask=True),
    V,
    r"\[score-mod-alibi\]",
    "leave out (alibi_mask|score_mod)",
    profile="sm80",
)
unplannable(
    "two faults",
    lambda g: backward(g, d=256, score_mod=capped, use_alibi_mask=True),
    V,
    r"\[head-dim-backward\].*\[score-mod-alibi\]",
    "from 256 to 128, and leave out",
    profile="sm80",
)
unplannable(
    "odd head dim with its cure waived",
    lambda g: filtered(g, "waive_cures", ["head-dim"], lambda g: attention(g, d=36)),
    H,
    "multiple of 8",
    "head dim .* from 36 to 40",
)
unplannable(
    "ragged operand",
    lambda g: g.gelu(product(g, a={"ragged_offset": g.tensor([2, 1, 1], data_type=TYPE.INT32)})),
    "build_operation_graph",
    r"\[ragged-fusion\]",
    "pad 'a'",
)
unplannable(
    "overrides",
    lambda g: g.gelu(product(g)),
    V,
    "overriding shapes needs cuDNN 9.21",
    "leave out shape overrides",
    before=92100,
    is_override_shape_enabled=True,
)
unplannable(
    "activation after attention",
    lambda g: g.relu(attention(g)[0].set_data_type(TYPE.HALF), name="act"),
    "build_operation_graph",
    r"\[beside-attention\]",
    "the second begins with pointwise 'act'",
)
unplannable(
    "HALF arithmetic",
    lambda g: g.gelu(product(g), compute_data_type=TYPE.HALF),
    H,
    "DATA_TYPE.*pointwise_compute_type",
    "compute type FLOAT",
)
unplannable(
    "DOUBLE product",
    lambda g: g.gelu(product(g)),
    H,
    "DATA_TYPE" if VERSION >= 91900 else "GRAPH_PATTERN",
    "make 'a', 'b', .* FLOAT",
    io="DOUBLE",
)
unplannable(
    "operands of two types",
    lambda g: g.gelu(product(g, b={"data_type": TYPE.BFLOAT16})),
    H,
    "DATA_TYPE.*compute_type_match",
    "'b' HALF|'a'.* BFLOAT16",
)
unplannable(
    "FP8 on SM80", lambda g: g.gelu(product(g)), H, "specific architectures", "BFLOAT16", profile="sm80", io="FP8_E4M3"
)
unplannable(
    "two products",
    lambda g: g.matmul(g.gelu(product(g)).set_data_type(TYPE.HALF), g.tensor([1, 64, 64]), name="second"),
    B,
    "compilation failure",
    "two graphs",
    since=91900,
)
unplannable(
    "two convolutions",
    lambda g: convolution(g, convolution(g).set_data_type(TYPE.HALF)),
    H,
    "mmaNodeCount > 1",
    "two graphs",
)
unplannable(
    "HALF sum",
    lambda g: g.reduction(product(g), cudnn.reduction_mode.ADD).set_dim([1, 64, 1]).set_name("sum"),
    H,
    "DATA_TYPE.*reduction",
    "make 'sum' FLOAT",
)
unplannable(
    "reshape after a product",
    lambda g: g.reshape(product(g), name="flat").set_dim([1, 4096, 1]),
    H,
    "Unsupported node",
    "filters on behavior notes",
)
unplannable(
    "INT8 with FLOAT arithmetic",
    lambda g: product(g, b={"stride": [4096, 1, 64]}).set_data_type(TYPE.INT32),
    H,
    "DATA_TYPE.*compute_type_match",
    "compute type INT32",
    io="INT8",
)
unplannable(
    "no workspace",
    lambda g: filtered(g, "deselect_workspace_greater_than", 0, backward),
    F,
    "workspace of \\d+ bytes",
    "leave out the limit on the workspace",
)
unplannable(
    "no run-time compilation",
    lambda g: filtered(g, "deselect_behavior_notes", [cudnn.behavior_note.RUNTIME_COMPILATION]),
    F,
    "RUNTIME_COMPILATION",
    "filters on behavior notes",
)
unplannable(
    "every engine barred",
    lambda g: filtered(g, "deselect_engines", ["eng"]),
    F,
    "deselected 'eng'",
    "leave out deselect_engines",
)
