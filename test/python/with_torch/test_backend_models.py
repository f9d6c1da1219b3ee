"""torch.compile(backend="cudnn") on whole models, and with its real plans."""

import copy
import sys

import pytest
import torch
import torch.nn.functional as F

import cudnn.torch
from support.compiled import ENGINES, GPU, check, compiled, random_tensors
from support.manual import ROOT

sys.path.append(str(ROOT / "benchmark"))


def _losses(name, backend, device):
    from backend_worker import Training

    training = Training(name, backend, device, True)
    training.mixes_types = name != "resnet"  # In BFLOAT16, a fifth of so small a batch's gradient is rounding.
    for group in training.optimizer.param_groups:
        group["lr"] = 3e-3
    return torch.tensor(training.run(20)["losses"]), training.model


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
@pytest.mark.parametrize("name", ["llama", "vit", "resnet"])
def test_twenty_steps_follow_eagers_loss(name, engine):
    pytest.importorskip("transformers")
    (ours, model), (theirs, reference) = (_losses(name, backend, engine) for backend in ("cudnn", "none"))
    assert theirs[-1] < 0.8 * theirs[0]
    torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0)
    torch.testing.assert_close([*model.buffers()], [*reference.buffers()], rtol=0.1, atol=0.05)
    for report in cudnn.torch.compile_reports():
        assert sum(report.taken.values()) > 10 * sum(n for (x, _), n in report.left.items() if "copy_" not in x)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = torch.nn.Conv2d(8, 16, 3, padding=1, bias=False), torch.nn.BatchNorm2d(16)
        self.head = torch.nn.Sequential(torch.nn.LayerNorm(16), torch.nn.Linear(16, 8), torch.nn.GELU())

    def forward(self, x, labels):
        tokens = self.norm(self.convolution(x)).relu().flatten(2).transpose(1, 2)
        return F.cross_entropy(self.head(tokens).flatten(0, 1), labels)


def _block(device):
    torch.manual_seed(0)
    block = Block().to(device)
    return block, random_tensors([(2, 8, 4, 4)], device)[0].detach(), torch.arange(32, device=device) % 8


@pytest.mark.parametrize("engine", ["simulation", GPU], indirect=True)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=["nchw", "nhwc"])
def test_the_plans_of_a_block_give_its_gradients(layout, engine):
    block, x, labels = _block(engine)
    block, x = block.to(memory_format=layout), x.to(memory_format=layout)
    reference = copy.deepcopy(block).double()
    compiled(block)(x, labels).backward()
    reference(x.double(), labels).backward()
    for ours, theirs in zip(block.parameters(), reference.parameters()):
        assert ours.grad.stride() == theirs.grad.stride()
        assert (ours.grad - theirs.grad).norm() < 0.005 * theirs.grad.norm()
    torch.testing.assert_close([*block.buffers()], [*reference.buffers()], rtol=1e-3, atol=1e-3, check_dtype=False)


@pytest.mark.parametrize("engine", [GPU], indirect=True)
def test_a_step_on_a_side_stream_in_a_cuda_graph_and_twice_alike(engine):
    block, x, labels = _block(engine)
    run, stream, graph = compiled(block), torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def step():
        return torch.autograd.grad(run(x, labels), [*block.parameters()])

    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()
        with torch.cuda.graph(graph, stream=stream):
            captured = step()
        x.mul_(-2)
        graph.replay()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            wanted = step()
        stream.synchronize()
    torch.testing.assert_close(captured, wanted, rtol=0, atol=0)


@pytest.mark.parametrize("engine", ["simulation", GPU], indirect=True)
def test_a_product_writes_the_gradient_of_a_float_weight_itself(engine):
    def function(x, w, b):
        return F.linear(x, w.bfloat16(), b)

    x, w, b = random_tensors([(64, 32), (48, 32), (48,)], engine)
    x, b = (y.detach().bfloat16() for y in (x, b))
    _, backward = check(function, [x, w, b], rtol=0.016, atol=0.01)
    assert [bool(part.plan) for part in backward.regions[0].explain().parts] == [True]
