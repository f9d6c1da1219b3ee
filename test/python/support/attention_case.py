"""One attention configuration, and its graphs. The `cudnn` module is an argument, so that NVIDIA's works too."""

from __future__ import annotations

import functools
import inspect
from dataclasses import dataclass, field, fields

TYPES = {"half": "HALF", "bf16": "BFLOAT16", "e4m3": "FP8_E4M3", "e5m2": "FP8_E5M2", "f32": "FLOAT"}
TYPES |= {"i32": "INT32", "i64": "INT64", "u8": "UINT8", "e8m0": "FP8_E8M0"}
SOFTCAP = 2.0


@dataclass(frozen=True)
class Case:
    b: int = 2
    hq: int = 4
    hk: int = 4
    hv: int = 0  # 0 is hk
    sq: int = 256
    skv: int = 256
    d: int = 64
    dv: int = 0  # 0 is d
    dtype: str = "bf16"
    result: str = ""  # the type of O and the gradients, if FP8 has 16-bit ones
    layout: str = "bhsd"  # bhsd, bshd, sbhd, or gaps
    do_layout: str = ""
    sliced: str = ""  # the tensors that are part of one with twice the heads, tokens outermost: "k dk"
    scale: str = "number"  # number, host, device, none
    sign: int = 1  # of the scale; it may be 0
    right: int | None = None
    left: int | None = None
    bottom_right: bool = False
    padding: bool = False
    ragged: str = ""  # the offsets' type
    ragged_stats: bool = False
    totals: bool = False
    multiplier: bool = False
    cu_seq: bool = False
    page: int = 0
    bias: str = ""  # which of b, h, s, s are full: "1hss"
    bias_type: str = ""  # if it is not that of Q
    dbias: bool = False
    alibi: bool = False
    dropout: str = ""  # philox, mask
    sink: bool = False
    softcap: bool = False
    block_mask: bool = False
    mx: bool = False
    stats: bool = False
    max_sum: bool = False
    training: bool = False
    deterministic: bool = False
    implementation: str = "AUTO"
    seed: int = 0

    def __post_init__(self):
        for name, value in (
            ("hv", self.hv or self.hk),
            ("dv", self.dv or self.d),
            ("padding", self.padding or bool(self.ragged or self.page or self.cu_seq)),
            ("stats", self.stats or self.training),
            ("layout", "bshd" if self.ragged else self.layout),
        ):
            object.__setattr__(self, name, value)

    def __str__(self):
        plain = Case(hk=self.hk, d=self.d)
        changed = [f.name for f in fields(self) if getattr(self, f.name) != getattr(plain, f.name)]
        return "-".join(f"{name}={getattr(self, name)}" for name in ("hk", "d", *changed))

    @property
    def fp8(self):
        return self.dtype in ("e4m3", "e5m2")

    @property
    def scale_value(self):
        return 1.0 if self.scale == "none" else self.sign * self.d**-0.5

    @property
    def dropout_probability(self):
        return 0.25 if self.dropout else 0.0

    @property
    def scores(self):
        return (self.b, self.hq, self.sq, self.skv)

    @property
    def bias_dims(self):
        return [n if full != "1" else 1 for n, full in zip(self.scores, self.bias)]

    def query(self):
        """The arguments of attention_support, less the types."""
        return {
            "batch": self.b,
            "heads": self.hq,
            "kv_heads": self.hk,
            "seq_len_q": self.sq,
            "seq_len_kv": self.skv,
            "head_dim": self.d,
            "head_dim_v": self.dv,
            "is_training": self.training,
            "deterministic": self.deterministic,
            "causal": self.right is not None,
            "bottom_right": self.bottom_right,
            "sliding_window": self.left,
            "right_bound": self.right or 0,
            "ragged_stats": self.ragged_stats,
            "padding_mask": self.padding,
            "ragged": bool(self.ragged),
            "cu_seq_len": self.cu_seq,
            "paged": bool(self.page),
            "bias": bool(self.bias),
            "bias_grad": self.dbias,
            "bias_one_row": self.bias[2:3] == "1",
            "bias_one_column": self.bias[3:] == "1",
            "alibi": self.alibi,
            "dropout": bool(self.dropout),
            "sink": self.sink,
            "score_mod": self.softcap,
            "block_mask": self.block_mask,
            "max_logit": self.max_sum,
            "mxfp8": self.mx,
        }


def strides(dim, layout="bhsd"):
    b, h, s, d = dim
    return {
        "bhsd": (h * s * d, s * d, d, 1),
        "bshd": (s * h * d, d, h * d, 1),
        "sliced": (2 * s * h * d, d, 2 * h * d, 1),
        "sbhd": (h * d, d, b * h * d, 1),
        "gaps": ((h + 1) * (s + 3) * (d + 16), (s + 3) * (d + 16), d + 16, 1),
    }[layout]


@dataclass
class Spec:
    uid: int
    dim: tuple
    stride: tuple
    dtype: str
    is_output: bool = False
    on_host: bool = False
    side: str = ""  # "q" or "kv" for a tensor with a sequence axis
    offsets: str = ""
    multiplier: int = 1


def _up(n, multiple):
    return -(-n // multiple) * multiple


def _biased_fp8_backward(graph, *operands, bias, **options):
    """C++ has this form, and Python no keyword for it."""
    from cudnn._graph.attention_arguments import add_attention

    given = inspect.signature(graph.sdpa_fp8_backward).bind(*operands, **options)
    given.apply_defaults()
    return add_attention("sdpa_fp8_backward", self=graph, bias=bias, **given.arguments)


@dataclass
class AttentionGraph:
    """Describes one pass of `case` in `graph`. `specs` then has every tensor that execution needs."""

    cudnn: object
    graph: object
    case: Case
    backward: bool = False
    specs: dict = field(default_factory=dict)

    def __post_init__(self):
        c = self.case
        self._dims = {"q": (c.b, c.hq, c.sq, c.d), "k": (c.b, c.hk, c.skv, c.d), "v": (c.b, c.hv, c.skv, c.dv)}
        self._dims["o"] = (c.b, c.hq, c.sq, c.dv)
        self._backward() if self.backward else self._forward()

    def _declare(self, name, dim, dtype, layout="bhsd", result=None, side="", ragged=False, **flags):
        spec = Spec(len(self.specs) + 1, tuple(dim), strides(dim, layout), dtype, side=side, **flags)
        self.specs[name] = spec
        data_type = getattr(self.cudnn.data_type, TYPES[dtype])
        if result is None:
            reordering = self.cudnn.tensor_reordering.F8_128x4 if dtype == "e8m0" else self.cudnn.tensor_reordering.NONE
            options = {"is_pass_by_value": spec.on_host, "reordering_type": reordering}
            result = self.graph.tensor(
                dim=list(dim), stride=list(spec.stride), data_type=data_type, name=name, **options
            )
        else:
            spec.is_output = True
            result.set_output(True).set_dim(list(dim)).set_stride(list(spec.stride)).set_data_type(data_type)
        result.set_uid(spec.uid)
        if ragged:
            spec.offsets = f"{name}_offsets"
            result.set_ragged_offset(self._declare(spec.offsets, (dim[0] + 1, 1, 1, 1), self.case.ragged))
            if self.case.multiplier:
                spec.multiplier = spec.stride[2]
                result.set_ragged_offset_multiplier(spec.multiplier)
        return result

    def _matrix(self, name, like, result=None, layout="", dtype=""):
        c = self.case
        side = "kv" if like in "kv" else "q"
        layout = "sliced" if name in c.sliced.split() else layout
        return self._declare(name, self._dims[like], dtype or c.dtype, layout or c.layout, result, side, bool(c.ragged))

    def _rows(self, name, result=None, **flags):
        c = self.case
        layout = "bshd" if c.ragged_stats else "bhsd"
        return self._declare(
            name, (c.b, c.hq, c.sq, 1), "f32", layout, result, "q", c.ragged_stats and bool(c.ragged), **flags
        )

    def _scalar(self, name, dtype="f32", result=None, **flags):
        return self._declare(name, (1, 1, 1, 1), dtype, result=result, **flags)

    def _block_scale(self, name, like, along_sequence=False):
        b, h, s, d = self._dims[like]
        dim = (
            (b, h, _up(_up(s, 32) // 32, 4), _up(d, 128))
            if along_sequence
            else (b, h, _up(s, 128), _up(_up(d, 32) // 32, 4))
        )
        return self._declare(name, dim, "e8m0")

    def _options(self):
        c = self.case
        prefix = "" if c.fp8 and (self.backward or not c.mx) else "diagonal_band_"
        alignment = self.cudnn.diagonal_alignment
        options = {
            "name": "layer",
            "diagonal_alignment": alignment.BOTTOM_RIGHT if c.bottom_right else alignment.TOP_LEFT,
        }
        options |= {f"{prefix}left_bound": c.left, f"{prefix}right_bound": c.right}
        if c.scale != "none":
            options["attn_scale"] = (
                c.scale_value if c.scale == "number" else self._scalar("scale", on_host=c.scale == "host")
            )
        if c.padding:
            cumulative = c.cu_seq and not self.backward
            options["use_padding_mask"] = True
            for side in ("q", "kv"):
                name = f"{'cu_' * cumulative}seq_len_{side}"
                options[name] = self._declare(name, (c.b + cumulative, 1, 1, 1), "i32")
        if c.bias:
            options["bias"] = self._declare("bias", c.bias_dims, c.bias_type or ("bf16" if c.fp8 else c.dtype))
        if c.alibi:
            options["use_alibi_mask"] = True
        if c.sink:
            options["sink_token"] = self._declare("sink", (1, c.hq, 1, 1), "f32")
        if c.dropout == "philox":
            options["dropout"] = (c.dropout_probability, self._scalar("seed", "i64"), self._scalar("offset", "i64"))
        if c.dropout == "mask":
            scales = ["keep_scale", "keep_rate"][: 1 + self.backward]
            options["dropout"] = (self._declare("keep", c.scores, c.dtype), *map(self._scalar, scales))
        if c.softcap:
            self._add_softcap(options)
        return options

    def _add_softcap(self, options):
        cap, saved = self._scalar("cap", on_host=True), []

        def forward(graph, scores):
            saved.append(graph.div(a=scores, b=cap))
            return graph.mul(a=graph.tanh(input=saved[-1]), b=cap)

        def backward(graph, gradient):
            return graph.div(a=graph.tanh_backward(loss=graph.mul(a=gradient, b=cap), input=saved[-1]), b=cap)

        options["fn" if self.case.fp8 else "score_mod"] = forward
        if self.backward:
            options["score_mod_bprop"] = backward

    def _paged(self, name, options):
        c = self.case
        _, heads, _, width = self._dims[name]
        pages = -(-c.skv // c.page)
        options[f"paged_attention_{name}_table"] = self._declare(f"{name}_table", (c.b, 1, pages, 1), "i32")
        options["paged_attention_max_seq_len_kv"] = c.skv
        return self._declare(
            name, (c.b * pages, heads, c.page, width), c.dtype, "bhsd" if c.layout == "bhsd" else "bshd"
        )

    def _forward(self):
        c, graph = self.case, self.graph
        options = self._options()
        q = self._matrix("q", "q")
        k, v = (self._paged(name, options) if c.page else self._matrix(name, name) for name in "kv")
        options |= {"generate_stats": c.stats}
        if c.implementation != "AUTO":
            options["implementation"] = getattr(self.cudnn.attention_implementation, c.implementation)
        if c.max_sum:
            options |= {
                "score_max": self._rows("max", is_output=True),
                "score_sum_exp": self._rows("sum_exp", is_output=True),
            }
        if c.dropout == "philox" and c.seed:
            options["rng_dump"] = self._declare("keep", c.scores, "f32", is_output=True)
        if c.block_mask:
            options["block_mask"] = self._declare(
                "block_mask", (c.b, c.hq, _up(c.sq, 128) // 128, _up(c.skv, 1024) // 1024), "u8"
            )

        if c.mx:
            scales = [self._block_scale(f"descale_{x}", x, x == "v") for x in "qkv"]
            o, stats, amax = graph.sdpa_mxfp8(q, k, v, *scales, **options)
            self._scalar("amax_o", result=amax)
        elif c.fp8:
            scales = [
                self._scalar(x) for x in ("descale_q", "descale_k", "descale_v", "descale_s", "scale_s", "scale_o")
            ]
            o, stats, *amaxes = graph.sdpa_fp8(q, k, v, *scales, **options)
            for name, amax in zip(("amax_s", "amax_o"), amaxes):
                self._scalar(name, result=amax)
        else:
            o, stats = graph.sdpa(q, k, v, **options)
        self._matrix("o", "o", o, dtype="bf16" if c.mx else c.result)
        if c.stats:
            self._rows("stats", stats)

    def _backward(self):
        c, graph = self.case, self.graph
        options = self._options() | {"use_deterministic_algorithm": c.deterministic}
        q, k, v = (self._matrix(name, name) for name in "qkv")
        o, d_o = self._matrix("o", "o", dtype="bf16" if c.mx else c.result), self._matrix("do", "o", layout=c.do_layout)
        stats = self._rows("stats")
        if c.dbias:
            options["dBias"] = self._declare("dbias", c.bias_dims, c.dtype, is_output=True)
        if c.sink:
            options["dSink_token"] = self._declare("dsink", (1, c.hq, 1, 1), "f32", is_output=True)
        if c.totals:
            options |= {"max_total_seq_len_q": _up(c.b * c.sq, 64), "max_total_seq_len_kv": _up(c.b * c.skv, 64)}

        if c.mx:
            q_t, k_t, do_t = self._matrix("q_t", "q"), self._matrix("k_t", "k"), self._matrix("do_t", "o")
            likes = {"q": "q", "q_t": "q", "k": "k", "k_t": "k", "v": "v", "do": "o", "do_t": "o"}
            scales = [self._block_scale(f"descale_{x}", like, x.endswith("_t")) for x, like in likes.items()]
            do_16 = self._matrix("do_16", "o", dtype="bf16")
            results = graph.sdpa_mxfp8_backward(q, q_t, k, k_t, v, o, do_16, d_o, do_t, stats, *scales, **options)
        elif c.fp8:
            names = [f"descale_{x}" for x in ("q", "k", "v", "o", "do", "s", "dp")]
            names += [f"scale_{x}" for x in ("s", "dq", "dk", "dv", "dp")]
            call = functools.partial(_biased_fp8_backward, graph) if c.bias else graph.sdpa_fp8_backward
            results = call(q, k, v, o, d_o, stats, *map(self._scalar, names), **options)
        else:
            results = graph.sdpa_backward(q, k, v, o, d_o, stats, **options)
        for name, gradient in zip("qkv", results):
            self._matrix(f"d{name}", name, gradient, dtype="bf16" if c.mx else c.result)
        for name, amax in zip(("dq", "dk", "dv", "dp"), results[3:]):
            self._scalar(f"amax_{name}", result=amax)
