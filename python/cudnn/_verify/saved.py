"""Makes the inputs that a forward pass would have saved agree with the other inputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from .._reference.attention import _MX_BLOCK, Attention
from .._reference.estimate import Estimate
from .._reference.evaluation import evaluate
from .._reference.formats import Array
from .._reference.norms import moments
from .._reference.step import Step
from .._reference.structure import Node, Structure, Tensor

_PORTS = ("O", "Stats", "MEAN", "INV_VARIANCE", "SQ_SUM", "Q_T", "K_T", "dO_T", "dO_f16")


def _of_attention(step: Step) -> dict[str, Array]:
    attention = Attention(step)
    whole, rows = attention.softmax()
    p = attention.dropped(whole)
    o, stats = attention.product(p, attention.operand("V")).value, rows["Stats"].value
    saved = {"O": o / step.scalar("Descale_O").value, "Stats": np.where(np.isfinite(stats), stats, 0)}
    if attention.mx:
        saved["dO_f16"] = attention.operand("dO").value
        for port in ("Q", "K", "dO"):
            x = attention.operand(port).value
            scales = step[f"Descale_{port}_T"].value.repeat(_MX_BLOCK, 2)[:, :, : x.shape[2], : x.shape[3]]
            saved[f"{port}_T"] = x / scales
    return saved


def _saved(step: Step) -> dict[str, Array]:
    if step.node.tag.startswith("SDPA"):
        return _of_attention(step)
    if "SQ_SUM" in step:
        count, total = step.scalar("ACCUM_COUNT").value, step["SUM"].value
        return {"SQ_SUM": total**2 / count + count * (0.5 + np.abs(step["SQ_SUM"].value))}
    mean, variance = moments(step)
    return {"MEAN": mean.value, "INV_VARIANCE": (variance.value + step.scalar("EPSILON", 1e-3).value) ** -0.5}


def make_consistent(
    structure: Structure, values: dict[Tensor, Array], given: Collection[Tensor], masks: Mapping[Node, Array]
) -> None:
    """Replaces those of `values` that are not given."""
    left = {x for node in structure.nodes for port, x in node.inputs.items() if port in _PORTS}
    left = {x for x in left if x in structure.inputs and x not in given}

    def before(step: Step) -> bool:
        ports = {port: x for port, x in step.node.inputs.items() if port in _PORTS and x in left}
        saved = _saved(step) if ports else {}
        for port, x in ports.items():
            values[x] = x.format.round(np.broadcast_to(saved[port], x.dims))
            step.evaluation.values[x] = Estimate(values[x])
            left.discard(x)
        return bool(left)

    evaluate(structure, values, masks, before=before)
