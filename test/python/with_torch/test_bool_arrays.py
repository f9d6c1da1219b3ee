"""An array of bool has a byte for each element of a BOOLEAN tensor, which cuDNN reads and writes as bits."""

import pytest
import torch

import cudnn
from support.arrays import Array
from support.planning import new_graph, plan

DIMS = [2, 32, 64]


def masked(role, profile=None):
    graph = new_graph(cudnn, profile)
    x = graph.matmul(graph.tensor([2, 32, 32], name="a"), graph.tensor(DIMS, name="b"))
    c = graph.tensor(DIMS, name="c")
    if role == "input":
        mask = graph.tensor(DIMS, data_type=torch.bool, name="mask")
        graph.binary_select(x, c, mask).set_output(True).set_name("y")
    else:
        graph.cmp_gt(x, c).set_output(True).set_data_type(torch.bool).set_name("mask")
    return plan(cudnn, graph)


def test_the_array_is_compared_element_by_element():
    graph, addresses = masked("input", "h100"), dict.fromkeys("abcy", 4096)
    for mask, words in (
        (Array([512], dtype="bool8"), "has 512 bytes.*built for 4096"),
        (Array(DIMS, [2048, 1, 32], "bool8"), r"strides \[2048,1,32\]"),
    ):
        with pytest.raises(ValueError, match=f"'mask'.*{words}"):
            graph.execute(addresses | {"mask": mask}, 4096)
    with pytest.raises(ValueError, match=r"'mask'.*takes BOOLEAN as bits"):
        graph.populate_cuda_graph(None, addresses | {"mask": Array(DIMS, dtype="bool8")}, 4096, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("role", ["input", "output"])
@pytest.mark.parametrize("way", ["execute", "unchecked", "captured", "autotune", "tune", "cupy"])
def test_each_byte_is_one_element(role, way):
    graph, random = masked(role), torch.Generator().manual_seed(0)
    a, b, c = (torch.randint(-3, 4, dims, generator=random).half().cuda() for dims in ([2, 32, 32], DIMS, DIMS))
    memory = torch.randint(0, 2 if role == "input" else 4, [4096 + 2], generator=random, dtype=torch.uint8).cuda()
    before, mask = memory.clone(), memory[1:-1].view(torch.bool).view(DIMS)
    buffers = {"a": a, "b": b, "c": c, "mask": mask, "y": torch.zeros_like(c)}
    graph.check_buffers = way != "unchecked"
    if way == "captured":
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
            graph.execute(buffers)
        captured.replay()
    elif way == "tune":
        graph.tune(buffers, seconds=1e-3, rounds=1)
    elif way == "cupy":
        graph.execute(buffers | {"mask": pytest.importorskip("cupy").from_dlpack(mask)})
    else:
        (graph.autotune if way == "autotune" else graph.execute)(buffers)
    x = (a.cpu().double() @ b.cpu().double()).half().cuda()
    if role == "input":
        assert torch.equal(buffers["y"], torch.where(mask, x, c))
    else:
        before[1:-1] = (x > c).flatten()
    assert torch.equal(memory, before)
