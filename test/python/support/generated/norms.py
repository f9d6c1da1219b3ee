"""The norms, their gradients, and pooling."""

import cudnn

from .layouts import channels_last, row_major, size

FLOAT = cudnn.data_type.FLOAT


def _shapes(kind, rng):
    """The dims of the data, the scale and the statistics, and the layout."""
    if kind in ("instancenorm", "batchnorm"):
        x = [rng.choice([2, 3, 5]), size(rng, 72), rng.randint(2, 9), rng.randint(1, 9)]
        scale = [1, x[1], 1, 1]
        statistics = scale if kind == "batchnorm" else [*x[:2], 1, 1]
        return x, scale, statistics, rng.choice([channels_last, channels_last, row_major])
    rows, width = size(rng, 72), max(size(rng), 2)
    if kind != "adalayernorm" and rng.random() < 0.5:
        return [rows, width, 1, 1], [1, width, 1, 1], [rows, 1, 1, 1], channels_last
    batch = rng.choice([1, 2, 3])
    return [batch, rows, width], [batch if kind == "adalayernorm" else 1, 1, width], [batch, rows, 1], row_major


def norm(g, rng):
    kind = rng.choice(["layernorm", "layernorm", "rmsnorm", "rmsnorm", "adalayernorm", "instancenorm", "batchnorm"])
    dims, parameters, statistics, layout = _shapes(kind, rng)
    weights = FLOAT if kind in ("instancenorm", "batchnorm") or rng.random() < 0.3 else cudnn.data_type.NOT_SET

    def tensor(name, shape, dtype=cudnn.data_type.NOT_SET):
        return g.tensor(shape, layout(shape), dtype, name=name)

    x, scale = tensor("x", dims), tensor("scale", parameters, weights)
    if rng.random() < 0.4:
        saved = {"inv_variance": tensor("inverse", statistics, FLOAT)}
        saved |= {"has_dbias": rng.random() < 0.5} if kind == "rmsnorm" else {"mean": tensor("mean", statistics, FLOAT)}
        y, *small = getattr(g, f"{kind}_backward")(tensor("dy", dims), x, scale, **saved)
        small_type = weights
    else:
        epsilon = g.tensor([1] * len(dims), data_type=FLOAT, is_pass_by_value=True)
        bias, small_type = tensor("bias", parameters, weights), FLOAT
        phase = rng.choice([cudnn.norm_forward_phase.TRAINING, cudnn.norm_forward_phase.INFERENCE])
        if kind == "batchnorm":
            y, *small = g.batchnorm(x, scale, bias, None, None, epsilon, None)
        else:
            y, *small = getattr(g, kind)(phase, x, scale, bias, epsilon)
        if rng.random() < 0.15:
            y = g.relu(g.add(y, tensor("residual", dims)) if rng.random() < 0.4 else y)
    y.set_dim(dims).set_stride(layout(dims)).set_output(True)
    if rng.random() < 0.1:
        y.set_data_type(rng.choice([FLOAT, cudnn.data_type.HALF]))
    for result in filter(None, small):
        result.set_data_type(small_type).set_output(True)


def pooling(g, rng):
    dims = [rng.choice([1, 2, 3]), size(rng, 72), rng.randint(3, 12), rng.randint(3, 12)]
    mode = rng.choice(["MAXPOOL", "AVGPOOL_INCLUDE_PADDING", "AVGPOOL_EXCLUDE_PADDING"])
    window, stride = ([rng.choice(x) for _ in range(2)] for x in ([2, 3], [1, 2]))
    padding = [rng.choice([0, 1]) for _ in range(2)]
    fill = cudnn.padding_mode.NEG_INF_PAD if mode == "MAXPOOL" else cudnn.padding_mode.ZERO_PAD
    x = g.tensor(dims, channels_last(dims), name="x")
    g.resample(x, getattr(cudnn.resample_mode, mode), window, stride, padding, padding, fill)[0].set_output(True)
