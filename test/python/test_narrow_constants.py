"""A held integer may be given a narrower integer type that it fits, as XLA does with its INT8 constants."""

import numpy as np
import pytest

import cudnn
from support import simulated
from support.planning import new_graph

T = cudnn.data_type


def shifted(value, data_type):
    graph = new_graph(cudnn)
    x, shift = graph.tensor([2, 8, 16], data_type=T.INT32), graph.tensor_scalar(value, name="shift")
    y = graph.add(x, shift.set_data_type(data_type), compute_data_type=T.INT32).set_output(True).set_data_type(T.INT32)
    return graph, x, y


@pytest.mark.parametrize("value, data_type", [(-128, T.INT8), (255, T.UINT8)])
def test_it_keeps_its_value(value, data_type):
    graph, x, y = shifted(value, data_type)
    assert (cudnn.reference(graph, {x: np.ones([2, 8, 16], np.int32)})[y] == 1 + value).all()
    result = simulated.verify(graph)
    assert result, result


@pytest.mark.parametrize(
    "value, data_type", [(128, T.INT8), (-1, T.UINT8), (2**31, T.INT32), (1, T.INT64), (1.0, T.INT8)]
)
def test_one_that_would_change_is_refused(value, data_type):
    with pytest.raises((ValueError, RuntimeError), match=rf"'shift'.* its type is {data_type.name} but it holds"):
        shifted(value, data_type)[0].validate()
