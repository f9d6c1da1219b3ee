"""Sound graphs with one tensor declared in another way. Each must be refused, or give right values."""

import dataclasses
import json
import math

import cudnn

from . import operations
from .attention_case import AttentionGraph
from .attention_features import FEATURES
from .planning import new_graph

ATTENTION = ["host-scale", "padding-causal", "dbias-1hss", "dropout-training", "dropout-mask", "sink", "softcap"]
ATTENTION += ["max-sum", "ragged-compact", "paged-prefill", "paged-decode", "fp8-gqa", "plain"]
FLOAT = cudnn.data_type.FLOAT
BYTES = {"HALF": 2, "BFLOAT16": 2, "FLOAT": 4, "DOUBLE": 8, "INT32": 4, "INT64": 8}
OTHER_TYPES = {
    "HALF": ["BFLOAT16", "FLOAT"],
    "BFLOAT16": ["HALF", "FLOAT"],
    "FLOAT": ["HALF", "DOUBLE", "INT32"],
    "INT32": ["INT64", "FLOAT"],
    "INT64": ["INT32"],
    "FP8_E4M3": ["FP8_E5M2", "HALF"],
}


def _strides(dims, order, inner=1, gap=0):
    """`order` lists the axes from the fastest. `gap` elements follow each run along the fastest."""
    strides, step = [0] * len(dims), inner
    for axis in order:
        strides[axis] = step
        step *= dims[axis]
        if dims[axis] > 1:
            step, gap = step + gap, 0
    return strides


def _changes(tensor):
    """Each is a name and the fields that it replaces."""
    dims, strides, rank = tensor["dim"], tensor["stride"], len(tensor["dim"])
    for other in OTHER_TYPES.get(tensor["data_type"], []):
        yield other, {"data_type": other}
    if math.prod(dims) == 1:
        yield "other side", {"is_pass_by_value": not tensor.get("is_pass_by_value")}
        return
    yield "misaligned", {"alignment": BYTES.get(tensor["data_type"], 1)}
    own, row = sorted(range(rank), key=lambda axis: (strides[axis], -axis)), list(reversed(range(rank)))
    layouts = {
        "row": _strides(dims, row),
        "channels-last": _strides(dims, [1] + [axis for axis in row if axis != 1]),
        "column": _strides(dims, row[1::-1] + row[2:]),
        "outermost fastest": _strides(dims, [0, 1, *row[:-2]]),
        "first two swapped": _strides(dims, [*row[:-2], 0, 1]),
        "every second": _strides(dims, own, inner=2),
        "odd gap": _strides(dims, own, gap=1),
        "even gap": _strides(dims, own, gap=16),
    }
    seen = [[stride for stride, dim in zip(strides, dims) if dim > 1]]
    for name, changed in layouts.items():
        seen.append([stride for stride, dim in zip(changed, dims) if dim > 1])
        if seen[-1] not in seen[:-1]:
            yield name, {"stride": changed}


def _nhwc(g, dims, **options):
    return g.tensor(dims, operations.case.strides_of(dims, "nhwc"), **options)


def _epilogue(g, x, make):
    scalars = [g.tensor([1] * len(x.dim), data_type=FLOAT, is_pass_by_value=host) for host in (True, False)]
    channels = [size if axis == 1 else 1 for axis, size in enumerate(x.dim)]
    return g.tanh(g.add(g.add(g.mul(g.mul(x, scalars[0]), scalars[1]), make(channels)), make(x.dim)))


def _product(g):
    return g.matmul(g.tensor([2, 32, 64]), g.tensor([2, 64, 48])).set_dim([2, 32, 48])


def _convolution(g):
    y = g.conv_fprop(_nhwc(g, [2, 16, 6, 5]), _nhwc(g, [32, 16, 3, 3]), [1, 1], [1, 1], [1, 1])
    return y.set_dim([2, 32, 6, 5])


def _integer_convolution(g):
    x, w = (_nhwc(g, dims, data_type=cudnn.data_type.INT8) for dims in ([2, 16, 6, 5], [32, 16, 3, 3]))
    return g.conv_fprop(x, w, [1, 1], [1, 1], [1, 1], compute_data_type=cudnn.data_type.INT32).set_data_type(FLOAT)


def _modified_scores(g):
    extra = g.tensor([2, 2, 128, 128], data_type=FLOAT)
    operands = [g.tensor([2, 2, 128, 64]) for _ in range(3)]
    return g.sdpa(*operands, generate_stats=False, attn_scale=0.125, score_mod=lambda inner, x: inner.add(x, extra))[0]


FUSIONS = {
    "product": _product,
    "product-epilogue": lambda g: _epilogue(g, _product(g), g.tensor),
    "product-vectors": lambda g: g.add(g.add(_product(g), g.tensor([2, 1, 48])), g.tensor([2, 32, 1])),
    "product-bias-relu": lambda g: g.relu(g.bias(_product(g), g.tensor([1, 1, 48]))),
    "product-sum": lambda g: (
        g.reduction(_product(g), cudnn.reduction_mode.ADD).set_dim([2, 32, 1]).set_data_type(FLOAT)
    ),
    "convolution-epilogue": lambda g: _epilogue(g, _convolution(g), lambda dims: _nhwc(g, dims)),
    "convolution-residual": lambda g: g.relu(
        g.bias(g.add(_convolution(g), _nhwc(g, [2, 32, 6, 5])), _nhwc(g, [1, 32, 1, 1]))
    ),
    "elementwise": lambda g: _epilogue(g, g.tensor([1, 32, 48]), g.tensor),
    "elementwise-batch": lambda g: g.add(g.add(g.tensor([2, 32, 48]), g.tensor([2, 1, 48])), g.tensor([2, 32, 1])),
    "elementwise-image": lambda g: _epilogue(g, _nhwc(g, [2, 32, 6, 5]), lambda dims: _nhwc(g, dims)),
    "integer-convolution": _integer_convolution,
    "modified-scores": _modified_scores,
}


def _graphs():
    for name, make in FUSIONS.items():
        graph = new_graph(cudnn)
        make(graph).set_output(True)
        yield f"fusion-{name}", graph
    for name, settings in operations.CASES.items():
        if settings["profile"] == "h100" and settings["since"] <= cudnn.backend_version():
            yield name, operations.Case(cudnn, name).graph
    for name in ATTENTION:
        case = FEATURES[name]
        case = dataclasses.replace(case, sq=min(case.sq, 128), skv=128, hq=2 * min(case.hk, 2), hk=2, hv=2)
        for backward in (False, True)[: 1 + case.training]:
            yield (
                f"attention-{name}{'-backward' * backward}",
                AttentionGraph(cudnn, new_graph(cudnn), case, backward).graph,
            )


def _places(nodes, tensors):
    """Each real tensor's position, with the operation and the port that first use it."""
    for node in nodes:
        for port, where in (node["inputs"] | node["outputs"]).items():
            for position in where if isinstance(where, list) else [where]:
                yield position, node["tag"], port
                if "ragged_offset" in tensors[position]:
                    yield tensors[position]["ragged_offset"], node["tag"], f"offsets of {port}"
        for key in ("score_mod", "score_mod_bprop"):
            yield from _places(node.get(key, {"nodes": []})["nodes"], tensors)


def mutants(each=2):
    """Maps a name to JSON. One change of one port is made in at most `each` graphs of a kind."""
    found, counts = {}, {}
    for name, graph in _graphs():
        try:
            graph.validate()
        except cudnn.cudnnGraphNotSupportedError:
            continue
        saved = json.loads(repr(graph))
        saved["context"]["sm_version"] = -1
        tensors, done = saved["tensors"], set()
        kind = (len(saved["nodes"]) > 1, "decode" in name, any("ragged_offset" in tensor for tensor in tensors))
        for position, tag, port in _places(saved["nodes"], tensors):
            tensor = tensors[position]
            if position in done or tensor["is_virtual"] or "value" in tensor:
                continue
            done.add(position)
            like = ("dim", "stride", "data_type", "is_virtual")
            twins = [
                x
                for x in tensors
                if all(x[key] == tensor[key] for key in like) and not {"value", "ragged_offset"} & set(x)
            ]
            for change, fields in _changes(tensor):
                key = (kind, tag, port, tensor["data_type"], change)
                counts[key] = counts.get(key, 0) + ("fusion" not in name)
                if counts[key] > each and "fusion" not in name:
                    continue
                for group, suffix in (([tensor], ""), (twins, " for all alike"))[
                    : 1 + (len(twins) > 1 and twins[0] is tensor)
                ]:
                    changed = [x | fields if any(x is y for y in group) else x for x in tensors]
                    found[f"{name}#{position}: {tag} {port}: {change}{suffix}"] = json.dumps(
                        saved | {"tensors": changed}
                    )
    return found
