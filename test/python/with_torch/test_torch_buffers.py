"""How execute reads torch tensors."""

import pytest
import torch

import cudnn
from support.planning import new_graph, plan


def scaled_product(profile):
    graph = new_graph(cudnn, profile)
    a, b = graph.tensor([1, 64, 64], name="a"), graph.tensor([1, 64, 64], name="b")
    scale = graph.tensor_like(torch.ones(1, 1, 1), "scale")
    graph.mul(graph.matmul(a, b), scale).set_output(True).set_name("y")
    return plan(cudnn, graph)


class Redirected(torch.Tensor):
    def data_ptr(self):
        return 0


def test_faulty_tensors_are_named_with_no_gpu():
    graph = scaled_product("h100")
    good = {"a": 4096, "b": 4096, "scale": torch.ones(1), "y": 4096}
    for buffers, error, message in (
        2
        * [  # The very first tensor is read in another way than later ones.
            ({"a": torch.ones(8)}, ValueError, "'a'.* is in host memory"),
            ({"a": torch.nn.Parameter(torch.ones(8))}, ValueError, "'a'.* is in host memory"),
            ({"a": torch.ones(8, device="meta")}, ValueError, "'a'.* is null"),
            ({"scale": torch.ones(8)[4:4]}, ValueError, "'scale'.* is null"),
            ({"scale": torch.ones(1).as_subclass(Redirected)}, ValueError, "'scale'.* is null"),
            ({"scale": torch._neg_view(torch.ones(1))}, ValueError, "'scale'.* is a negated view"),
            ({"scale": torch.ones(1).to_sparse()}, RuntimeError, "doesn't have storage"),
            ({"scale": torch.ones(1).view(torch.bits8), "y": 4098}, ValueError, "'y'.* is 2 bytes past"),
        ]
    ):
        with pytest.raises(error, match=message):
            graph.execute(good | buffers, 4096)


@pytest.mark.gpu
def test_every_kind_of_tensor_gives_its_own_address():
    graph = scaled_product(None)
    values = torch.randint(-3, 4, (3, 1, 64, 64)).half()
    on_gpu, scales = values.cuda(), torch.tensor([1.0, 2.0])
    expected = 2 * (values[1].float() @ values[2].float())
    for a in (
        on_gpu[1],
        on_gpu[1].clone().requires_grad_(),
        torch.nn.Parameter(on_gpu[1]),
        on_gpu[1].view(torch.bits8),  # DLPack has no such type.
        on_gpu[1].as_subclass(type("Subclass", (torch.Tensor,), {})),
        values[1].pin_memory(),
    ):
        y = torch.zeros_like(on_gpu[0])
        graph.execute({"a": a, "b": on_gpu[2], "scale": scales[1], "y": y})
        assert torch.equal(y.cpu().float(), expected)
    with pytest.raises(ValueError, match=r"'scale'.* is on the GPU"):
        graph.execute({"a": a, "b": on_gpu[2], "scale": scales.cuda(), "y": y})


@pytest.mark.gpu
def test_a_misfit_is_refused_after_a_call_that_fitted():
    graph = new_graph(cudnn, None)
    graph.tanh(graph.tensor([4, 64, 64], name="x")).set_output(True).set_name("y")
    x, y = torch.ones(2, 4, 64, 64, dtype=torch.half, device="cuda")
    for bad, words in ((x[:2].bfloat16(), "has type BFLOAT16"), (x.mT, "strides"), (x[:3], r"dims \[3,64,64\]")):
        graph.execute({"x": x, "y": y})
        with pytest.raises(ValueError, match=f"'x'.*{words}"):
            graph.execute({"x": bad, "y": y})
    assert torch.allclose(y, x.tanh(), atol=1e-3)
