"""The norms, their gradients, and the parts of a fused batch norm."""

from __future__ import annotations

import math

from .estimate import Axes, Estimate, with_rank
from .formats import FLOAT
from .step import Definition, Results, Step


def _prepare(step: Step, port: str = "X") -> tuple[Estimate, Axes]:
    """The data and the axes that are normalized. Norms have no compute type: they work in FLOAT or DOUBLE."""
    if "PEER_STATS.0" in step:
        raise NotImplementedError(f"{step.node}: with peer statistics, the result depends on the data of other GPUs")
    data, tag = step.tensor(port), step.node.tag
    step.work_in(data.format if data.format.name == "DOUBLE" else FLOAT)
    every = range(len(data.dims))
    if tag.startswith("INSTANCENORM"):
        return step[port], every[2:]
    if not tag.startswith(("LAYERNORM", "ADALAYERNORM", "RMSNORM")):
        return step[port], [0, *every[2:]]
    model = step.node.inputs.get("SCALE") or step.node.inputs.get("BIAS")
    if model is None:
        return step[port], every[1:]
    sizes = with_rank(model.dims, len(every))
    return step[port], [
        axis for axis in every[tag.startswith("ADA") or step.field("adaptive", False) :] if sizes[axis] != 1
    ]


def _is_centred(step: Step) -> bool:
    return not step.node.tag.startswith("RMSNORM")


def moments(step: Step) -> tuple[Estimate, Estimate]:
    """The mean and the biased variance of X."""
    x, axes = _prepare(step)
    mean = x.mean(axes) if _is_centred(step) else step.constant(0)
    # A kernel may take the variance as the mean square less the squared mean, which cancel.
    cancelled = math.sqrt(math.prod(x.shape[axis] for axis in axes)) * mean.value**2
    return mean, (x - mean).power(2).mean(axes).noisy(step.unit, cancelled)


def _inverse(step: Step, variance: Estimate) -> Estimate:
    return (variance + step.scalar("EPSILON")).power(-0.5)


def _running(step: Step, mean: Estimate, variance: Estimate, count: float) -> Results:
    if "MOMENTUM" not in step:
        return {}
    new = step.scalar("MOMENTUM")
    old = -new + 1
    return {
        "NEXT_RUNNING_MEAN": step["PREV_RUNNING_MEAN"] * old + mean * new,
        "NEXT_RUNNING_VAR": step["PREV_RUNNING_VAR"] * old + variance * count / (count - 1) * new,
    }


def _normalized(x: Estimate, mean: Estimate, inverse: Estimate) -> Estimate:
    # A kernel may multiply first, and subtract then.
    return (x - mean).noisy(x.unit, mean.value) * inverse


def forward(step: Step) -> Results:
    (x, axes), (mean, variance) = _prepare(step), moments(step)
    inverse = _inverse(step, variance)
    y = _normalized(x, mean, inverse) * step.get("SCALE", 1) + step.get("BIAS", 0)
    running = _running(step, mean, variance, math.prod(x.shape[axis] for axis in axes))
    return {"Y": y, "MEAN": mean, "INV_VARIANCE": inverse, **running}


def batchnorm_inference(step: Step) -> Results:
    x, _ = _prepare(step)
    return {"Y": _normalized(x, step["MEAN"], step["INV_VARIANCE"]) * step["SCALE"] + step["BIAS"]}


def backward(step: Step) -> Results:
    x, axes = _prepare(step)
    if "INV_VARIANCE" in step:
        mean, inverse = step.get("MEAN", 0), step["INV_VARIANCE"]
    else:
        mean, variance = moments(step)
        inverse = _inverse(step, variance)
    normal, dy = _normalized(x, mean, inverse), step["DY"]
    gradient = dy * step.get("SCALE", 1)
    shift = gradient.mean(axes) if _is_centred(step) else 0
    results = {"DX": (gradient - shift - normal * (gradient * normal).mean(axes)) * inverse}
    for port, tensor in step.node.outputs.items():
        if port != "DX":
            results[port] = (dy * normal if port.upper() == "DSCALE" else dy).sum_to(tensor.dims)
    return results


def genstats(step: Step) -> Results:
    x, axes = _prepare(step)
    return {"SUM": x.sum(axes), "SQ_SUM": x.power(2).sum(axes)}


def bn_finalize(step: Step) -> Results:
    total, count = _prepare(step, "SUM")[0], step.scalar("ACCUM_COUNT").value
    mean = total / count
    variance = step["SQ_SUM"] / count - mean.power(2)
    inverse = _inverse(step, variance)
    scale = step["SCALE"] * inverse
    results = {"EQ_SCALE": scale, "EQ_BIAS": step["BIAS"] - scale * mean, "MEAN": mean, "INV_VARIANCE": inverse}
    return {**results, **_running(step, mean, variance, count)}


def dbn_weight(step: Step) -> Results:
    x, axes = _prepare(step)
    mean, inverse, count = step["MEAN"], step["INV_VARIANCE"], math.prod(x.shape[axis] for axis in axes)
    dscale, dbias = (step["DY"] * _normalized(x, mean, inverse)).sum(axes), step["DY"].sum(axes)
    of_dy = step["SCALE"] * inverse
    of_x = -of_dy * inverse * dscale / count
    rest = -of_dy * dbias / count - of_x * mean
    return {"DSCALE": dscale, "DBIAS": dbias, "EQ_SCALE_DY": of_dy, "EQ_SCALE_X": of_x, "EQ_BIAS": rest}


_KINDS = ("LAYERNORM", "ADALAYERNORM", "RMSNORM", "INSTANCENORM", "BATCHNORM")
DEFINITIONS: dict[str, Definition] = {
    **dict.fromkeys(_KINDS, forward),
    **{f"{kind}_BACKWARD": backward for kind in _KINDS},
    "BATCHNORM_INFERENCE": batchnorm_inference,
    "GENSTATS": genstats,
    "BN_FINALIZE": bn_finalize,
    "DBN_WEIGHT": dbn_weight,
}
