import pytest
import torch

import cudnn


@pytest.mark.graphviz
def test_a_wrapped_graph_is_drawn():
    device = cudnn.create_device_properties(cudnn.device_profile("h100"))
    x = torch.empty(1, 0, 8, dtype=torch.float16, device="meta")
    with cudnn.Graph(io_data_type=torch.float16, compute_data_type=torch.float32, device_property=device) as graph:
        graph.relu(x).set_output(True)
    assert "HALF [1,0,8]" in graph.to_dot()
    assert graph._repr_svg_() == graph.to_svg() and "RELU_FWD" in graph.to_svg()
