"""torch tensors given straight to the operations of a pygraph."""

import pytest
import torch

import cudnn


def test_one_array_is_one_tensor_also_inside_a_score_mod(graph):
    q, bias = torch.empty(2, 4, 128, 64, dtype=torch.half, device="meta"), torch.empty(1, 1, 128, 128, device="meta")
    options = {"attn_scale": torch.tensor(0.125), "score_mod": lambda inner, scores: inner.add(scores, bias)}
    graph.sdpa(q, q, q, generate_stats=False, **options)[0].set_output(True)
    graph.validate()
    described = [(x.dim, x.data_type.name) for x in graph.get_inputs()]
    assert described == [([2, 4, 128, 64], "HALF"), ([1, 1, 128, 128], "FLOAT")]


@pytest.mark.gpu
def test_execute_uses_the_operands_unless_given_others(gpu_graph):
    a, b, other = torch.randint(-3, 4, (3, 1, 64, 64), device="cuda").half()
    scale, out = torch.full((1, 1, 1), 2.0), torch.zeros_like(a)
    y = gpu_graph.mul(gpu_graph.matmul(a, b), scale).set_output(True)
    gpu_graph.execute({y: out})
    assert torch.equal(out, 2 * (a @ b))
    scale.fill_(-1)
    gpu_graph.execute({y: out, gpu_graph.get_inputs()[0]: other})
    assert torch.equal(out, -(other @ b))


@pytest.mark.gpu
def test_a_handle_describes_its_device():
    handle, properties = cudnn.create_handle(), torch.cuda.get_device_properties(0)
    device = handle.device
    assert (device.ordinal, device.compute_capability) == (0, (properties.major, properties.minor))
    assert (device.sm_count, device.l2_cache_bytes) == (properties.multi_processor_count, properties.L2_cache_size)
    assert device.shared_memory_per_block_optin == properties.shared_memory_per_block_optin
    assert device.shared_memory_per_multiprocessor == properties.shared_memory_per_multiprocessor
    cudnn.destroy_handle(handle)
