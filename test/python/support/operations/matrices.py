"""The cases of matrix products, views and RoPE."""

import numpy as np

from . import reference
from .case import case


@case()
def slice_into_matmul(c, g):
    """Both operands are views of one tensor."""
    X, x = c.input("x", [4, 96, 80])
    left, right = np.s_[0:4:2, 8:40, 16:64], np.s_[1:3, 48:96, 8:72]
    A, B = (g.slice(X, list(part), name=name).set_data_type(c.type()) for name, part in (("a", left), ("b", right)))
    c.expect(g.matmul(A, B, name="product"), x[left] @ x[right])


@case(io="f32")
def slice_of_a_slice_as_output(c, g):
    X, x = c.input("x", [4, 24, 40])
    inner = g.slice(X, np.s_[1:, 3:, 4:])
    c.expect(g.slice(inner, np.s_[:-1, 1:9, 1:-3]), x[1:3, 4:12, 5:37], layout="row")


@case(("scaled", {}), ("amax", {"amax": True}), io="e4m3")
def matmul_fp8(c, g, amax=False):
    (A, a), (B, b) = c.input("a", [2, 64, 96]), c.input("b", [2, 96, 48], "col")
    scales = [c.input(f"scale{value}", [1, 1, 1], dtype="f32", values=value)[0] for value in (0.5, 0.25, 3.0)]
    C, largest = g.matmul_fp8(A, B, *scales)
    c.expect(C, 0.375 * (a @ b), "bf16")
    if amax:
        c.expect(largest, np.abs(0.125 * (a @ b)).max(keepdims=True), "f32", like="half")


STARTS = [0, 40, 40, 104]


def by_expert(count):
    return np.searchsorted(STARTS, np.arange(count), "right") - 1


@case(
    ("plain", {}),
    ("gather", {"mode": "GATHER", "since": 92700}),
    ("scatter", {"mode": "SCATTER", "profile": "sm100", "since": 92700}),
    since=91800,
)
def moe_grouped_matmul(c, g, mode="NONE"):
    (T, t), (W, w) = c.input("token", [1, 64 if mode == "GATHER" else 128, 64]), c.input("weight", [4, 64, 96], "col")
    options = {"first_token_offset": c.input("starts", [4, 1, 1], dtype="i32", values=STARTS)[0], "name": "experts"}
    order, rows = c.random.permutation(128), t[0]
    if mode != "NONE":
        options["token_index"] = c.input("index", [1, 128, 1], dtype="i32", values=order // 2)[0]
    if mode == "SCATTER":
        options |= {"token_ks": c.input("ks", [1, 128, 1], dtype="i32", values=order % 2)[0], "top_k": 2}
    answer = np.einsum("tk,tkn->tn", rows[order // 2] if mode == "GATHER" else rows, w[by_expert(128)])
    answer = answer[np.argsort(order)] if mode == "SCATTER" else answer
    c.expect(g.moe_grouped_matmul(T, W, mode=getattr(c.cudnn.moe_grouped_matmul_mode, mode), **options), answer[None])


@case(since=92200)
def moe_grouped_matmul_bwd(c, g):
    (D, d), (T, t) = c.input("doutput", [1, 128, 96]), c.input("token", [1, 128, 64])
    starts = c.input("starts", [4, 1, 1], dtype="i32", values=STARTS)[0]
    answer = np.einsum("te,tk,tn->ekn", np.eye(4)[by_expert(128)], t[0], d[0])
    c.expect(g.moe_grouped_matmul_bwd(D, T, starts, name="experts"), answer)


@case(("forward", {}), ("partial", {"width": 32, "scale": 0.5}), ("backward", {"sign": -1}), since=92400)
def rope(c, g, width=64, scale=1.0, sign=1):
    (X, x), (F, f) = c.input("x", [2, 4, 24, 64]), c.input("angles", [24, 1, 1, width], dtype="f32")
    rotate = g.rope if sign > 0 else g.rope_backward
    c.expect(rotate(X, F, scale, width % 64, name="rope"), reference.rope(x, sign * f, scale))


@case(since=92400)
def rope_into_attention(c, g):
    (Q, q), (K, k), (V, v) = (c.input(name, [2, 4, 128, 64]) for name in "qkv")
    F, f = c.input("angles", [128, 1, 1, 64], dtype="f32")
    rotated = [(g.rope(tensor, F, name=tensor.get_name()), reference.rope(x, f)) for tensor, x in ((Q, q), (K, k))]
    for pair in rotated:
        c.expect(*pair)
    weights = np.exp(rotated[0][1] @ rotated[1][1].swapaxes(2, 3) / 8)
    output = g.sdpa(rotated[0][0], rotated[1][0], V, attn_scale=0.125, generate_stats=False, name="attention")[0]
    c.expect(output, weights / weights.sum(-1, keepdims=True) @ v, layout="row", like="bf16")


@case(since=92200)
def transpose(c, g):
    X, x = c.input("x", [2, 32, 64])
    c.expect(
        g.relu(g.transpose(X, [0, 2, 1], name="turn").set_data_type(c.type()), name="relu"),
        np.maximum(x, 0).swapaxes(1, 2),
        layout="row",
    )


@case(since=92200)
def slice_of_a_result(c, g):
    X, x = c.input("x", [2, 32, 64])
    part = g.slice(
        g.relu(X, name="relu").set_dim(x.shape), [slice(0, 2), slice(8, 24), slice(16, 48)], name="part"
    ).set_data_type(c.type("f32"))
    c.expect(g.neg(part, name="neg"), -np.maximum(x, 0)[:, 8:24, 16:48], layout="row")


@case(since=92200)
def reshape_logical(c, g):
    X, x = c.input("x", [2, 32, 64])
    flat = (
        g.reshape(X, name="flat", reshape_mode=c.cudnn.reshape_mode.LOGICAL)
        .set_dim([2, 64, 32])
        .set_stride([2048, 32, 1])
    )
    c.expect(g.relu(flat.set_data_type(c.type()), name="relu"), np.maximum(x, 0).reshape(2, 64, 32))


@case(io="f32")
def reduction(c, g):
    X, x = c.input("x", [3, 16, 7, 5], "nhwc")
    answer = x.sum((0, 2, 3), keepdims=True)
    c.expect(g.reduction(X, mode=c.cudnn.reduction_mode.ADD, name="sum"), answer, layout="nhwc")
