"""Graphs for the modes and forms that the cases of operations and of attention leave out. Each fills a graph."""

import re
from pathlib import Path

import cudnn

from .graphs import matmul_bias_gelu

HEADERS = Path(__file__).resolve().parents[3] / "include" / "cudnn_frontend"
TYPES = cudnn.data_type
POINTWISE_MODES = re.findall(r"X\((\w+), CUDNN_POINTWISE_", (HEADERS / "core" / "enums.h").read_text())
REDUCTION_MODES = [name for name in cudnn.reduction_mode.__members__ if name != "NOT_SET"]
WITH_ENGINES = ("ADD", "MAX", "MIN", "AMAX")
BINARY = ("ADD", "SUB", "MUL", "DIV", "MOD", "POW", "MAX", "MIN", "ADD_SQUARE", "LOGICAL_AND", "LOGICAL_OR")
OPTIONS = {
    "RELU": {"relu_lower_clip": -0.5, "relu_upper_clip": 0.75, "relu_lower_clip_slope": 0.25},
    "ELU": {"elu_alpha": 0.5},
    "SOFTPLUS": {"softplus_beta": 2.0},
    "SWISH": {"swish_beta": 3.0},
}
# Each mode, and each activation once more with its options set.
POINTWISE = {mode: (mode, {"axis": 2} if mode == "GEN_INDEX" else {}) for mode in POINTWISE_MODES}
POINTWISE |= {f"{x}_{way}-options": (f"{x}_{way}", OPTIONS[x]) for x in OPTIONS for way in ("FWD", "BWD")}


def arity(mode):
    return 3 if mode == "BINARY_SELECT" else 1 + (mode in BINARY or mode.endswith("BWD") or mode.startswith("CMP"))


def pointwise(graph, name, operands, compute=TYPES.NOT_SET):
    mode, fields = POINTWISE[name]
    ports = {f"IN_{i}": x for i, x in enumerate(operands[: arity(mode)])}
    return graph._one("pointwise", "step", compute, ports, mode=mode, **fields)


def output(x, dtype=TYPES.FLOAT):
    return x.set_output(True).set_data_type(dtype)


def product(graph, dtype=TYPES.HALF, k=64, batch=2):
    a, b = graph.tensor([batch, 32, k], data_type=dtype), graph.tensor([batch, k, 64], [64 * k, 1, k], dtype)
    return graph.matmul(a, b, TYPES.INT32 if dtype == TYPES.INT8 else TYPES.FLOAT, name="product")


def fused_pointwise(graph, name):
    """The mode follows a matmul, since cuDNN's engines take every mode there."""
    mode = POINTWISE[name][0]
    x, y = graph.mul(product(graph), graph.tensor_scalar(0.125)), graph.tensor([2, 32, 64], name="y")
    tests = [graph.cmp_gt(x, y).set_data_type(TYPES.BOOLEAN)] if re.match("LOGICAL|BINARY", mode) else []
    if mode.startswith("LOGICAL"):
        tests += [graph.cmp_lt(x, graph.neg(y)).set_data_type(TYPES.BOOLEAN)] if arity(mode) == 2 else []
        result = pointwise(graph, name, tests, TYPES.BOOLEAN)
    else:
        result = pointwise(graph, name, [graph.abs(x) if mode in ("LOG", "SQRT", "RSQRT", "POW") else x, y, *tests])
    if re.match("LOGICAL|CMP", mode):
        result = graph.binary_select(x, graph.neg(x), result.set_data_type(TYPES.BOOLEAN))
    output(graph.add(x, result) if mode == "GEN_INDEX" else result)


def lone_reduction(graph, mode):
    x = graph.tensor([3, 16, 7, 5], [560, 1, 80, 16], TYPES.FLOAT, name="x")
    output(graph.reduction(x, getattr(cudnn.reduction_mode, mode))).set_dim([1, 16, 1, 1]).set_stride([16, 1, 16, 16])


def fused_reduction(graph, mode):
    result = graph.reduction(product(graph, batch=1), getattr(cudnn.reduction_mode, mode))
    output(result).set_dim([1, 32, 1]).set_stride([32, 1, 1])


def integer_division(graph):
    divisor = graph.tensor([2, 32, 64], data_type=TYPES.INT32, name="divisor")
    quotient = graph.div(product(graph, TYPES.INT8).set_data_type(TYPES.INT32), divisor, TYPES.INT32)
    output(quotient, TYPES.INT32)


def narrow_output(graph, dtype, factor):
    output(graph.mul(product(graph), graph.tensor_scalar(factor)), getattr(TYPES, dtype))


def narrow_intermediate(graph):
    output(graph.sub(product(graph).set_data_type(TYPES.BFLOAT16), graph.tensor([2, 32, 64])))


def row_index(graph, batch):
    x = product(graph, batch=batch)
    output(graph.add(x, graph.gen_index(x, 1)))


def prologue(graph):
    a = graph.exp(graph.tensor([2, 32, 64])).set_data_type(TYPES.HALF)
    output(graph.matmul(a, graph.tensor([2, 64, 64])))


def gapped(graph):
    output(product(graph), TYPES.HALF).set_dim([2, 32, 64]).set_stride([33 * 80, 80, 1])


def _with(function, *arguments):
    return lambda graph: function(graph, *arguments)


GRAPHS = {
    **{f"pointwise-{name}": _with(fused_pointwise, name) for name in POINTWISE},
    **{f"reduction-{mode}": _with(lone_reduction, mode) for mode in WITH_ENGINES},
    **{f"fused-reduction-{mode}": _with(fused_reduction, mode) for mode in WITH_ENGINES},
    **{
        f"matmul-{dtype}-{k}": lambda graph, dtype=dtype, k=k: output(product(graph, getattr(TYPES, dtype), k))
        for dtype in ("HALF", "BFLOAT16", "FLOAT", "FP8_E4M3")
        for k in (64, 4096)
    },
    **{
        f"output-{dtype}": _with(narrow_output, dtype, factor)
        for dtype, factor in (("INT8", 10.0), ("INT32", 10.0), ("FP8_E4M3", 40.0), ("FP8_E5M2", 4e3), ("HALF", 4e3))
    },
    "matmul-bias-gelu": matmul_bias_gelu,
    "integer-division": integer_division,
    "narrow-intermediate": narrow_intermediate,
    "row-index": _with(row_index, 1),
    "prologue": prologue,
    "gapped": gapped,
}
