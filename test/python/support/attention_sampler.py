"""Seeded random attention cases."""

import random

from .attention_case import TYPES, Case

LENGTHS = (1, 2, 7, 33, 64, 100, 128, 129, 192, 256, 300)


def sample(seed, head_dims=(8, 24, 32, 64, 72, 128, 128, 192, 256), mx=False):
    rng = random.Random(seed)

    def often(chance):
        return rng.random() < chance

    def one_of(chance, *values, otherwise=""):
        return rng.choice(values) if often(chance) else otherwise

    dtype = one_of(0.2, "e4m3", "e4m3", "e5m2", otherwise=rng.choice(["half", "bf16"]))
    fp8, training = dtype[0] == "e", often(0.6)
    hk, d, sq = (
        rng.choice([1, 2, 3]),
        rng.choice([64, 128, 128] if fp8 and often(0.8) else head_dims),
        rng.choice(LENGTHS),
    )
    bias, ragged = one_of(0.2, "bhss", "1hss", "b1ss", "11ss", "b11s", "111s", "bhs1"), one_of(0.25, "i32", "i64")
    mx = mx and fp8 and often(0.3)
    extras = {} if mx else {
        "bias": "" if fp8 and training else bias,  # sdpa_fp8_backward has no such keyword.
        "dbias": bool(bias) and training and not fp8 and often(0.6),
        "alibi": not fp8 and often(0.1),
        "dropout": one_of(0.15, "philox"),
        "softcap": not fp8 and often(0.08),
        "max_sum": often(0.05),
        "page": 0 if training else one_of(0.3, 16, 32, 64, otherwise=0),
    }  # fmt: skip
    return Case(
        b=rng.choice([1, 2, 3, 4]),
        hq=hk * rng.choice([1, 1, 2, 4]),
        hk=hk,
        sq=sq,
        skv=sq if often(0.4) else rng.choice(LENGTHS),
        d=d,
        dv=128 if d == 192 and often(0.7) else one_of(0.15, *head_dims, otherwise=d),
        dtype=dtype,
        layout=rng.choice(["bhsd", "bshd", "sbhd", "gaps"]),
        do_layout="" if ragged else one_of(0.3, "bhsd", "bshd", "gaps"),
        scale=one_of(0.25, "host", "host", "none" if d <= 32 else "host", otherwise="number"),
        right=one_of(0.55, 0, 0, 0, 5, otherwise=None),
        left=one_of(0.2, 1, 16, 70, otherwise=None),
        bottom_right=often(0.25),
        padding=often(0.3),
        ragged=ragged,
        ragged_stats=bool(ragged) and often(0.5),
        totals=bool(ragged) and not fp8 and often(0.5),
        cu_seq=bool(ragged) and often(0.15),
        sink=often(0.12),
        mx=mx,
        training=training,
        deterministic=often(0.25),
        seed=seed + 1,
        **extras,
    )


def ask(cudnn, case, **machine):
    output = cudnn.data_type.BFLOAT16 if case.mx else None
    return cudnn.attention_support(
        dtype=getattr(cudnn.data_type, TYPES[case.dtype]), output_dtype=output, **case.query(), **machine
    )
