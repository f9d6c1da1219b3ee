"""Mistakes with convolutions, norms, views and the other operations: each error names the node and the culprit."""

import numpy as np
import pytest

import cudnn
from support.planning import new_graph, plan

TYPE, TRAINING = cudnn.data_type, cudnn.norm_forward_phase.TRAINING
MODES = cudnn.moe_grouped_matmul_mode


def conv(g, x=(2, 8, 9, 9), w=(4, 8, 3, 3), **changes):
    options = {"padding": [1, 1], "stride": [1, 1], "dilation": [1, 1]} | changes
    return g.conv_fprop(g.tensor(x, name="image"), g.tensor(w, name="kernel"), name="node", **options)


def dgrad(g):
    return g.conv_dgrad(
        g.tensor([2, 4, 9, 9], name="loss"), g.tensor([4, 8, 3, 3]), [1, 1], [1, 1], [1, 1], name="node"
    )


def scalar(g, by_value=True):
    return g.tensor([1, 1, 1], data_type=TYPE.FLOAT, is_pass_by_value=by_value, name="tiny")


def norm(g, kind="layernorm", scale=(1, 1, 16), bias=(1, 1, 16), phase=TRAINING, by_value=True):
    inputs = [g.tensor(dims, name=name) for name, dims in (("x", (2, 8, 16)), ("gamma", scale), ("beta", bias))]
    return getattr(g, kind)(phase, *inputs, scalar(g, by_value), name="node")[0]


def backward(g, dy=(2, 8, 16), mean=(2, 8, 1)):
    dims = {"dy": dy, "x": (2, 8, 16), "gamma": (1, 1, 16), "mu": mean, "inverse": (2, 8, 1)}
    return g.layernorm_backward(*(size and g.tensor(size, name=name) for name, size in dims.items()), name="node")[0]


def half_running(g):
    x, channel = g.tensor([2, 8, 16]), g.tensor([1, 8, 1])
    return g.batchnorm(x, channel, channel, channel, None, scalar(g), None, name="node")[0]


def pool(g, window=(2, 2), stride=(2, 2)):
    return g.resample(g.tensor([2, 8, 9, 9], name="x"), cudnn.resample_mode.MAXPOOL, window, stride, name="node")[0]


def cut(g, *parts):
    return g.slice(g.tensor([4, 16], name="x"), parts, name="node")


def join(g, axis, second=(2, 8, 4), **options):
    return g.concatenate([g.tensor([2, 8, 4], name="one"), g.tensor(second, name="two")], axis, name="node", **options)


def experts(g, weight=(4, 64, 32), starts=TYPE.INT32, **options):
    inputs = g.tensor([1, 128, 64]), g.tensor(weight, name="w"), g.tensor([4, 1, 1], data_type=starts, name="starts")
    return g.moe_grouped_matmul(*inputs, name="node", **options)


def rope(g, angles=(24, 1, 1, 64), dtype=TYPE.FLOAT, **options):
    return g.rope(g.tensor([2, 4, 24, 64]), g.tensor(angles, data_type=dtype, name="angles"), name="node", **options)


MISTAKES = {
    "zero stride": (lambda g: conv(g, stride=[0, 0]), "stride [0,0]"),
    "no dilation": (lambda g: conv(g, dilation=[]), "set_dilation"),
    "short padding": (lambda g: conv(g, padding=[1]), "pre_padding [1]", "2 spatial axes"),
    "negative padding": (lambda g: conv(g, padding=[-1, 0]), "[-1,0]"),
    "huge dilation": (lambda g: conv(g, dilation=[2**62, 1]), "dilation", "2147483647"),
    "channels": (lambda g: conv(g, w=(4, 3, 3, 3)), "'image'", "'kernel'", "8 channels"),
    "groups": (lambda g: conv(g, w=(6, 2, 3, 3)), "4 groups", "6 output channels"),
    "wide filter": (lambda g: conv(g, w=(4, 8, 3, 12)), "axis 3", "spans 12", "only 11"),
    "ranks": (lambda g: conv(g, w=(4, 8, 3)), "same rank"),
    "wrong result": (lambda g: conv(g).set_dim([2, 4, 7, 7]), "must have dims [2,4,9,9]"),
    "gradient with no dims": (dgrad, "set_dim"),
    "gradient's dims": (lambda g: dgrad(g).set_dim([2, 8, 7, 9]), "'loss'", "[2,4,7,9]"),
    "scale": (lambda g: norm(g, scale=(1, 1, 12)), "'gamma' [1,1,12]", "'x' [2,8,16]"),
    "bias": (lambda g: norm(g, bias=(1, 8, 16)), "'beta'", "[1,1,16]"),
    "channel scale": (lambda g: norm(g, "instancenorm"), "'gamma'", "[1,8,1]"),
    "no phase": (lambda g: norm(g, phase=cudnn.norm_forward_phase.NOT_SET), "set_forward_phase"),
    "epsilon on the device": (lambda g: norm(g, by_value=False), "'tiny'", "set_is_pass_by_value"),
    "dy": (lambda g: backward(g, dy=(2, 8, 8)), "'dy'", "[2,8,16]"),
    "saved mean": (lambda g: backward(g, mean=(2, 1, 1)), "'mu'", "[2,8,1]"),
    "no saved mean": (lambda g: backward(g, mean=None), "set_saved_mean_and_inv_variance"),
    "half of the running statistics": (half_running, "the variance and the momentum"),
    "zero pooling stride": (lambda g: pool(g, stride=(0, 2)), "stride [0,2]"),
    "wide window": (lambda g: pool(g, window=(2, 10)), "axis 3", "window 10"),
    "backward step": (lambda g: cut(g, np.s_[::-1]), "steps [-1]"),
    "too many slices": (lambda g: cut(g, np.s_[:], np.s_[:], np.s_[:]), "'x' [4,16]", "not 3"),
    "strides of a view": (lambda g: g.relu(cut(g, np.s_[:], np.s_[:8]).set_stride([8, 1])), "are [16,1], not [8,1]"),
    "axis": (lambda g: join(g, 3), "axis 3", "'one'"),
    "negative axis": (lambda g: join(g, -1), "axis -1"),
    "parts": (lambda g: join(g, 1, (2, 8, 5)), "'two' [2,8,5]", "[2,8,4]"),
    "in-place index": (lambda g: join(g, 1, in_place_index=2), "index 2", "2 inputs"),
    "block size": (lambda g: g.block_scale_quantize(g.tensor([4, 64]), 0, name="node")[0], "block size 0"),
    "block axis": (lambda g: g.block_scale_quantize(g.tensor([4, 64]), 32, 2, name="node")[0], "axis 2"),
    "expert weights": (lambda g: experts(g, (4, 48, 32)), "'w'", "[experts,64,N]"),
    "float offsets": (lambda g: experts(g, starts=TYPE.FLOAT), "'starts'", "INT32"),
    "no token index": (lambda g: experts(g, mode=MODES.GATHER), "TokenIndex is null"),
    "few angles": (lambda g: rope(g, (16, 1, 1, 64)), "'angles'", "24 or more"),
    "half angles": (lambda g: rope(g, dtype=TYPE.HALF), "'angles'", "FLOAT"),
    "odd rope dim": (lambda g: rope(g, rope_dim=31), "rope dim 31"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_validate_names_the_mistake(graph, name):
    make, *words = MISTAKES[name]
    make(graph).set_output(True)
    with pytest.raises((ValueError, RuntimeError)) as caught:
        graph.validate()
    assert [word for word in ("'node'", *words) if word not in str(caught.value)] == [], caught.value


def test_both_forms_of_padding_bind_by_position_and_by_keyword():
    def key(*args, **kwargs):
        g = new_graph(cudnn)
        g.conv_fprop(g.tensor([2, 8, 9, 9]), g.tensor([4, 8, 3, 3]), *args, **kwargs).set_output(True)
        return g.key()

    pad, step, spread = (1, 2), np.array([2, 1]), [1, 1]
    same = {
        key(pad, step, spread),
        key(pad, pad, step, spread),
        key(pad, pad, stride=step, dilation=spread),
        key(pad, post_padding=pad, stride=step, dilation=spread),
        key(pad, step, spread, cudnn.convolution_mode.CROSS_CORRELATION, TYPE.FLOAT, "named"),
    }
    assert len(same) == 1 and key(pad, (0, 0), step, spread) not in same
    with pytest.raises(TypeError, match="'strides' is unknown"):
        key(pad, strides=step)


@pytest.mark.parametrize("parts", [np.s_[1:, :-3], np.s_[-2:, 3:99:5], np.s_[-99:2,], np.s_[3:1, :]])
def test_slices_resolve_as_in_numpy(graph, parts):
    result, expected = cut(graph, *parts), np.zeros((4, 16), np.uint8)[parts]
    graph.relu(result).set_output(True)
    graph.validate()
    assert tuple(result.get_dim()) == expected.shape
    assert expected.size == 0 or tuple(result.get_stride()) == expected.strides


def test_an_empty_batch_makes_a_convolution_and_a_norm_do_nothing():
    for make in (
        lambda g: conv(g, x=(0, 8, 9, 9)),
        lambda g: g.rmsnorm(TRAINING, g.tensor([0, 8, 16]), g.tensor([1, 1, 16]), None, scalar(g))[0],
    ):
        graph = new_graph(cudnn)
        make(graph).set_output(True)
        assert plan(cudnn, graph).is_zero_element_graph()


@pytest.mark.per_version
def test_hopper_refuses_the_scatter_that_writes_out_of_bounds(graph):
    index = graph.tensor([1, 128, 1], data_type=TYPE.INT32)
    experts(graph, token_index=index, token_ks=index, mode=MODES.SCATTER, top_k=2).set_output(True)
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"SCATTER|needs cuDNN 9\.15"):
        graph.validate()
