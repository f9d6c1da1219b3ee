"""A graph's forward operations in PyTorch and float64, with no rounding, for autograd to differentiate."""

import math

import torch
import torch.nn.functional as F

from cudnn._reference.structure import Structure


def _relu(x, f):
    low, high = float(f.get("relu_lower_clip", 0)), float(f.get("relu_upper_clip", math.inf))
    capped = torch.where(x < high, x, high)
    return torch.where(x > low, capped, low + f.get("relu_lower_clip_slope", 0) * (x - low))


_ACTIVATIONS = {
    "RELU": _relu,
    "TANH": lambda x, f: x.tanh(),
    "SIGMOID": lambda x, f: x.sigmoid(),
    "ELU": lambda x, f: F.elu(x, f.get("elu_alpha", 1)),
    "GELU": lambda x, f: F.gelu(x),
    "GELU_APPROX_TANH": lambda x, f: F.gelu(x, approximate="tanh"),
    "SOFTPLUS": lambda x, f: F.softplus(x, f.get("softplus_beta", 1), 100),
    "SWISH": lambda x, f: x * (f.get("swish_beta", 1) * x).sigmoid(),
}
_MODES = {
    "IDENTITY": lambda x: x,
    "ADD_SQUARE": lambda a, b: a + b * b,
    "MOD": torch.fmod,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
    "CMP_NEQ": torch.ne,
    "BINARY_SELECT": lambda a, b, keep: torch.where(keep != 0, a, b),
}


def pointwise(node, x, f):
    mode, operands, dims = f["mode"], list(x.values()), node.outputs["OUT_0"].dims
    if mode == "GEN_INDEX":
        return torch.meshgrid(*map(torch.arange, dims), indexing="ij")[f.get("axis", -1)]
    if mode.endswith("_FWD"):
        return _ACTIVATIONS[mode[:-4]](operands[0], f)
    if mode.endswith("_BWD"):
        at = operands[1] if operands[1].requires_grad else operands[1].clone().requires_grad_()
        return operands[0] * torch.autograd.grad(_ACTIVATIONS[mode[:-4]](at, f).sum(), at, create_graph=True)[0]
    y = (_MODES.get(mode) or getattr(torch, mode.removeprefix("CMP_").lower()))(*operands)
    return y.detach().trunc() if f["compute_data_type"].startswith("INT") else y


_REDUCTIONS = {
    "ADD": lambda x: x.sum(-1),
    "AVG": lambda x: x.mean(-1),
    "MAX": lambda x: x.amax(-1),
    "MIN": lambda x: x.amin(-1),
    "AMAX": lambda x: x.abs().amax(-1),
    "NORM1": lambda x: x.norm(1, -1),
    "NORM2": lambda x: x.norm(2, -1),
    "MUL": lambda x: x.prod(-1),
    "MUL_NO_ZEROS": lambda x: torch.where(x == 0, 1, x).prod(-1),
}


def reduction(node, x, f):
    dims = node.outputs["Y"].dims
    runs = x["X"].reshape([n for kept, size in zip(dims, x["X"].shape) for n in (kept, size // kept)])
    return _REDUCTIONS[f["mode"]](runs.permute(*range(0, runs.ndim, 2), *range(1, runs.ndim, 2)).reshape(*dims, -1))


def reshape(node, x, f):
    source, y = node.inputs["X"], node.outputs["Y"]
    if f["reshape_mode"] == "LOGICAL":
        return x["X"].reshape(y.dims)
    memory = x["X"].permute(sorted(range(len(source.dims)), key=lambda axis: -source.strides[axis]))
    return memory.flatten().contiguous().clone().as_strided(y.dims, y.strides)


def rope(node, x, f):
    source = x.get("INPUT", x.get("DY"))
    half = x["FREQS"].shape[3] // 2
    rest, low, high = source.split([source.shape[3] - 2 * half, half, half], 3)
    angles = x["FREQS"][: source.shape[2], 0, 0, :half] * (-1 if "DY" in x else 1)
    turned = torch.complex(low, high) * torch.exp(1j * angles)
    return torch.cat([rest, turned.real, turned.imag], 3) * f["output_scale"]


def _repeated(x, batch):
    x = x.reshape(*[1] * (len(batch) + 2 - x.ndim), *x.shape)
    for axis, size in enumerate(batch):
        x = x.repeat_interleave(size // x.shape[axis], axis)
    return x


def matmul(node, x, f):
    batch = node.outputs["C"].dims[:-2]
    return _repeated(x["A"], batch) @ _repeated(x["B"], batch)


def convolution(node, x, f):
    def forward(image, weight):
        image = F.pad(image, [n for pair in zip(f["pre_padding"][::-1], f["post_padding"][::-1]) for n in pair])
        weight = weight.flip([*range(2, weight.ndim)]) if f["convolution_mode"] == "CONVOLUTION" else weight
        function = getattr(F, f"conv{image.ndim - 2}d")
        return function(image, weight, None, f["stride"], 0, f["dilation"], image.shape[1] // weight.shape[1])

    if "DY" not in x:
        return forward(x["X"], x["W"])
    unknown = torch.zeros(next(iter(node.outputs.values())).dims, dtype=torch.float64, requires_grad=True)
    return torch.autograd.grad(forward(x.get("X", unknown), x.get("W", unknown)), unknown, x["DY"], create_graph=True)[
        0
    ]


def norm(node, x, f):
    data, model = x["X"], x.get("SCALE", x.get("BIAS"))
    if node.tag in ("BATCHNORM", "BATCHNORM_INFERENCE", "INSTANCENORM"):
        axes = [0] * (node.tag != "INSTANCENORM") + [*range(2, data.ndim)]
    else:
        axes = [axis for axis in range(1 - data.ndim, 0) if model is None]
        axes = axes or [axis for axis in range(-model.ndim, 0) if model.shape[axis] > 1]
        axes = [axis for axis in axes if node.tag != "ADALAYERNORM" or axis > -data.ndim]
    mean = x.get("MEAN", 0 if node.tag == "RMSNORM" else data.mean(axes, keepdim=True))
    inverse = x.get("INV_VARIANCE")
    if inverse is None:
        inverse = ((data - mean).square().mean(axes, keepdim=True) + x["EPSILON"].sum()).rsqrt()
    return {"Y": (data - mean) * inverse * x.get("SCALE", 1) + x.get("BIAS", 0), "MEAN": mean, "INV_VARIANCE": inverse}


_RULES = {
    "POINTWISE": pointwise,
    "REDUCTION": reduction,
    "RESHAPE": reshape,
    "TRANSPOSE": lambda node, x, f: x["X"].permute(f["permutation"]),
    "SLICE": lambda node, x, f: x["X"][tuple(map(slice, f["starts"], f["limits"], [*f["steps"], *[1] * 8]))],
    "CONCATENATE": lambda node, x, f: torch.cat(list(x.values()), f["axis"]),
    "MATMUL": matmul,
    **dict.fromkeys(("ROPE", "ROPE_BACKWARD"), rope),
    **dict.fromkeys(("CONV_FPROP", "CONV_DGRAD", "CONV_WGRAD"), convolution),
    **dict.fromkeys(("LAYERNORM", "ADALAYERNORM", "RMSNORM", "INSTANCENORM", "BATCHNORM", "BATCHNORM_INFERENCE"), norm),
}
RENDERED = {*_RULES, "SDPA"}


class Rendering:
    """`known` has arrays by tensor: the inputs, and the results that have no gradient or no rendering."""

    def __init__(self, structure: Structure, known, mask=None):
        self.known, self.mask = known, mask
        self.values = {x: self.constant(x) for x in structure.tensors.values() if x.held is not None}
        self.values |= {x: self.constant(x).requires_grad_(x.format.is_float) for x in structure.inputs}
        self.run(structure.nodes)

    def constant(self, x):
        return torch.tensor(self.known[x].copy(), dtype=torch.float64)

    def run(self, nodes):
        for node in nodes:
            x = {port: self.values[tensor] for port, tensor in node.inputs.items()}
            results = {}
            if node.tag in RENDERED:
                results = _RULES.get(node.tag, self.attention)(node, x, node.fields)
                results = results if isinstance(results, dict) else dict.fromkeys(node.outputs, results)
            for port, y in node.outputs.items():
                is_rendered = port in results and y.format.is_float
                self.values[y] = results[port].double().expand(y.dims) if is_rendered else self.constant(y)

    def attention(self, node, x, f):
        batch, heads, queries, _ = x["Q"].shape
        k, v = (_repeated(x[port], (batch, heads)) for port in "KV")
        scores = x["Q"] @ k.mT * x.get("Attn_scale", f.get("attn_scale", 1))
        if body := node.bodies.get("score_mod"):
            self.values[body.input] = scores
            self.run(body.nodes)
            scores = self.values[body.output]
        row, column = torch.arange(queries)[:, None], torch.arange(k.shape[2])
        scores = scores + x.get("Bias", 0)
        if f["alibi_mask"]:  # For a power of two of heads.
            scores = scores + (column - row) * 2 ** (-8 * torch.arange(1.0, heads + 1).double() / heads)[:, None, None]

        def lengths(side, full):
            given = x[f"CU_SEQ_LEN_{side}"].flatten().diff() if f"CU_SEQ_LEN_{side}" in x else x.get(f"SEQ_LEN_{side}")
            return full if given is None else given.reshape(-1, 1, 1, 1)

        rows, columns = lengths("Q", queries), lengths("KV", k.shape[2])
        ahead = column - row - (columns - rows) * (f["diagonal_alignment"] == "BOTTOM_RIGHT")
        visible = (row < rows) & (column < columns) & (ahead <= f.get("right_bound", math.inf))
        visible = visible & (-ahead < f.get("left_bound", math.inf))
        scores = scores.masked_fill(~visible, -1e300)
        sink = x.get("SINK_TOKEN", scores.new_full((), -1e300)).expand(batch, heads, queries, 1)
        stats = torch.cat([scores, sink], 3).logsumexp(3, keepdim=True)
        weights = (scores - stats).exp() * visible * x.get("Dropout_mask", 1) * x.get("Dropout_scale", 1)
        if f.get("dropout_probability"):
            weights = weights * torch.tensor(self.mask) / (1 - f["dropout_probability"])
        stats = torch.where(visible.any(-1, keepdim=True), stats, stats.detach())
        return {"O": weights @ v, "Stats": stats / (math.log(2) if f["stats_use_log2"] else 1)}
