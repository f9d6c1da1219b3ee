"""Arrangements of operations that cuDNN accepts, and then runs in part or crashes on."""

import cudnn

from ..clients.transformer_engine import quantized_norm
from ..generated.layouts import channels_last
from .registry import FATAL, faulty

T = cudnn.data_type


def _outputs(*results):
    for result in results:
        result.set_output(True)


def _product(graph, a=None):
    return graph.matmul(a or graph.tensor([1, 32, 24]), graph.tensor([1, 24, 40]))


@faulty("convolution-with-matmul", FATAL)
def _both(graph):
    x, w = (graph.tensor(dims, channels_last(dims)) for dims in ([2, 16, 8, 8], [16, 16, 1, 1]))
    _outputs(graph.matmul(graph.conv_fprop(x, w, [0, 0], [1, 1], [1, 1]), graph.tensor([2, 16, 8, 8])))


@faulty("beside-attention", FATAL)
def _gated(graph):
    o = graph.sdpa(*(graph.tensor([2, 1, 64, 64]) for _ in range(3)), generate_stats=False)[0].set_data_type(T.HALF)
    _outputs(graph.mul(o, graph.tensor([1, 1, 1, 64])))


@faulty("separate-pieces", hidden_by=["side-result"])
def _apart(graph):
    _outputs(_product(graph), graph.elu(graph.tensor([1, 32, 40])))


@faulty("side-result", hidden_by=["separate-pieces"])
def _beside(graph):
    a = graph.tensor([1, 32, 24])
    _outputs(graph.exp(a), _product(graph, a))


@faulty("inverse-scale", FATAL, io="BFLOAT16")
def _inverse(graph):
    return quantized_norm(graph, "layernorm", dividend=3.0)


@faulty("widened-result")
def _widened(graph):
    _outputs(graph.add(_product(graph), graph.tensor([8, 32, 40])))


@faulty("elementwise-results")
def _uneven(graph):
    x = graph.tensor([24, 16, 1], [16, 1, 16])
    _outputs(graph.gelu(x).set_dim([24, 16, 1]).set_stride([16, 1, 1]))
    _outputs(graph.abs(x).set_dim([24, 16, 8]).set_stride([128, 8, 1]))


@faulty("elementwise-results", name="larger")
def _repeated(graph):
    _outputs(graph.abs(graph.tensor([17, 130, 1])).set_dim([17, 130, 8]).set_stride([1040, 8, 1]))


@faulty("elementwise-gradients", io="FLOAT")
def _shared_input(graph):
    _outputs(graph.gelu_backward(graph.tensor([8, 9, 16]), graph.tensor([8, 9, 1])))


@faulty("beside-norm-gradient")
def _after_a_gradient(graph):
    dy, x, scale = graph.tensor([2, 7, 2]), graph.tensor([2, 7, 2]), graph.tensor([1, 1, 2])
    dx, dscale, _ = graph.rmsnorm_backward(dy, x, scale, graph.tensor([2, 7, 1], data_type=T.FLOAT), False)
    _outputs(dx, dscale, graph.tanh(dx))


@faulty("shared-identity")
def _copied(graph):
    product = _product(graph).set_data_type(T.HALF)
    _outputs(graph.tanh(product), graph.identity(product))


@faulty("leaky-clips")
def _leaky(graph):
    _outputs(graph.relu(_product(graph), negative_slope=0.25, upper_clip=1.5))
