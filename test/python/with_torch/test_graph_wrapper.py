"""cudnn.Graph. Without a GPU it is described with meta tensors, and built for the H100 profile."""

import gc
import weakref

import pytest
import torch

import cudnn
from cudnn._graph.gradients import refuse_gradients

TYPES = {"io_data_type": torch.float16, "intermediate_data_type": torch.float32, "compute_data_type": torch.float32}


def for_h100(**options):
    device = cudnn.create_device_properties(cudnn.device_profile("h100"))
    return cudnn.Graph(device_property=device, sm_version=90, **TYPES, **options)


def meta(*shape, dtype=torch.float16):
    return torch.empty(shape, dtype=dtype, device="meta")


def linear(graph, a, b, bias):
    with graph as g:
        product = g.matmul(a, B=b, name="mm")
        return product, g.relu(g.bias(product, bias)).set_output(True)


@pytest.fixture(scope="module")
def built():
    graph, arrays = for_h100(), (meta(1, 64, 32), meta(1, 48, 32).transpose(1, 2), meta(1, 1, 48))
    return graph, arrays, *linear(graph, *arrays)


def test_arrays_become_tensors_named_after_their_node(built):
    graph, _, product, y = built
    assert cudnn.Graph is cudnn.wrapper.Graph
    described = [(x.name, x.dim, x.stride) for x in graph.get_inputs()]
    assert described[1:] == [("mm::B", [1, 32, 48], [1536, 1, 32]), ("bias.0::bias", [1, 1, 48], [48, 48, 1])]
    assert (product.name, y.name, y.dim, y.data_type) == ("mm::C", "relu.0::OUT_0", [1, 64, 48], cudnn.data_type.HALF)
    loaded = cudnn.pygraph(device_property=cudnn.create_device_properties(cudnn.device_profile("h100")))
    loaded.deserialize(graph.serialize())
    assert loaded.get_workspace_size() == graph.get_workspace_size()


def test_every_spelling_of_a_tensor_fixes_the_order(built):
    graph, (a, b, bias), _, y = built
    first, second, third = (x.uid for x in graph.get_inputs())
    for inputs, output in [
        (["mm::1", "mm::0", "bias.0::1"], "relu.0::OUT_0"),
        (["mm::B", "mm::A", "bias.0::bias"], y),
        ([b, a, bias], y.uid),
        ([second, first, third], y),
    ]:
        graph.set_io_tuples(inputs, [output])
        with pytest.raises(ValueError, match=r"takes 'mm::B', 'mm::A', 'bias\.0::bias', but got 1"):
            graph(a)


@pytest.mark.parametrize(
    "inputs, outputs, message",
    [
        (["mm::0", "mm::1", "mm::2"], ["relu.0::OUT_0"], "does not know the name 'mm::2'; it has 'mm::A'"),
        (["mm::0", "mm::A", "mm::1", "bias.0::1"], ["relu.0::OUT_0"], "'mm::A' is listed 2 times"),
        (["mm::0", "mm::1", "bias.0::1"], ["mm::C"], "'mm::C' is virtual"),
        (["mm::0", "mm::1"], ["relu.0::OUT_0"], "leave out 'bias.0::bias'"),
        (["mm::0", "mm::1", "bias.0::1"], [], "leave out 'relu.0::OUT_0'"),
        (["mm::0", "mm::1"], ["bias.0::1"], "no operation writes it"),
        ([meta(3)], [], r"the array of shape \(3,\)"),
        ([99], [], "the uid 99"),
        ([1.5], [], "1.5 is no name"),
    ],
)
def test_a_wrong_order_is_refused(built, inputs, outputs, message):
    with pytest.raises(ValueError, match=message):
        built[0].set_io_tuples(inputs, outputs)


@pytest.mark.parametrize("spell", [lambda x: x, lambda x: x.name, lambda x: x.uid], ids=["tensor", "name", "uid"])
def test_a_longer_order_takes_no_more_passes_over_the_graph(spell, monkeypatch):
    def passes(count):
        with for_h100() as g:
            inputs = [g.tensor([1, 0, 8], name=f"x{i}") for i in range(count)]
            outputs = [g.relu(x).set_output(True).set_name(f"y{i}") for i, x in enumerate(inputs)]
        calls, tensors = [], g._graph._tensors
        monkeypatch.setattr(g._graph, "_tensors", lambda: calls.append(1) or tensors())
        g.set_io_tuples(map(spell, inputs), map(spell, outputs))
        assert g._order == (inputs, outputs)
        return len(calls)

    assert passes(40) == passes(1) > 0


def test_one_array_is_one_tensor_and_is_not_kept():
    q, seed = meta(2, 4, 128, 64).requires_grad_(), meta(1, 1, 1, 1, dtype=torch.int64)
    with for_h100(inputs=["sdpa.0::v", "sdpa.0::dropout::1", "sdpa.0::dropout::2"], outputs=["out"]) as g:
        o, stats = g.sdpa(q, q, q, generate_stats=False, dropout=(0.1, seed, seed.clone()))
        o.set_output(True).set_name("out")
    assert stats is None and [x.name for x in g.get_inputs()] == [
        "sdpa.0::q",
        *(f"sdpa.0::dropout::{i}" for i in (1, 2)),
    ]
    example = weakref.ref(q)
    del q
    gc.collect()
    assert example() is None


def test_a_convolution_takes_its_options_by_position():
    x, w = (meta(*shape).to(memory_format=torch.channels_last) for shape in ((2, 16, 8, 8), (32, 16, 3, 3)))
    with for_h100(inputs=["conv_fprop.0::image", "conv_fprop.0::1"], outputs=["conv_fprop.0::Y"]) as g:
        y = g.conv_fprop(x, w, [1, 1], [2, 2], dilation=[1, 1]).set_output(True)
    assert y.dim == [2, 32, 4, 4]


def test_misuse_is_named(built):
    graph, (a, b, bias), _, _ = built
    buffers = {"mm::A": a, "mm::B": b, "bias.0::bias": bias}
    for call, message in [
        (lambda: graph.relu(a), "inside the graph's `with` block"),
        (lambda: graph.build_plans(), "to call build_plans, use cudnn.pygraph"),
        (lambda: graph.execute({}), "to call execute"),
        (graph.__enter__, "one `with` block"),
        (lambda: graph({"mm::A": a}), "no buffer for 'mm::B', 'bias.0::bias'"),
        (lambda: graph(buffers), "there is no handle"),
        (lambda: for_h100()(a), "not built"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()
    with pytest.raises(ValueError, match="two different buffers for tensor 'mm::A'"):
        graph(buffers | {"mm::0": b})
    with pytest.raises(ValueError, match="'automatic'"):
        cudnn.Graph(handle="automatic")
    with pytest.raises(ValueError, match=r"already has a node named 'exp\.0'"), for_h100() as g:
        g.relu(g.exp(a), name="exp.0")
    assert not hasattr(graph, "no_such_operation")


def integers(*shape):
    return torch.randint(-3, 4, shape, device="cuda").half()


def draw():
    return integers(1, 64, 32), integers(1, 32, 48), integers(1, 1, 48)


def expected(a, b, bias):
    return torch.relu(a.float() @ b.float() + bias).half()


@pytest.mark.gpu
def test_calls_by_position_and_by_dict():
    graph = cudnn.Graph(handle="auto", inputs=["mm::0", "mm::B", "bias.0::1"], outputs=["relu.0::OUT_0"], **TYPES)
    _, y = linear(graph, *draw())
    a, b, bias = draw()
    assert torch.equal(graph(a, b, bias), expected(a, b, bias))
    buffers = {"mm::A": a, "mm::1": b, graph.get_inputs()[2]: bias}
    assert graph(buffers) is buffers and torch.equal(buffers.pop("relu.0::OUT_0"), expected(a, b, bias))
    out = torch.zeros_like(expected(a, b, bias))
    assert len(graph(buffers | {y.uid: out})) == 4 and torch.equal(out, expected(a, b, bias))


@pytest.mark.gpu
def test_the_automatic_handle_follows_torchs_stream_into_a_capture():
    graph, arrays = cudnn.Graph(handle="auto", **TYPES), draw()
    _, y = linear(graph, *arrays)
    graph.set_io_tuples(arrays, [y])
    graph(*arrays)
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        out = graph(*arrays)
    arrays[0].copy_(draw()[0])
    captured.replay()
    assert torch.equal(out, expected(*arrays))


@pytest.mark.gpu
def test_several_outputs_with_the_callers_handle_and_workspace():
    q, k, v = torch.randn(3, 2, 128, 4, 64, device="cuda").half().transpose(2, 3)
    with cudnn.Graph(workspace_alloc=False, **TYPES) as g:
        o, stats = g.sdpa(q, k, v, generate_stats=True, attn_scale=0.125, name="attention")
        o.set_output(True).set_stride(q.stride())
        stats.set_output(True).set_data_type(torch.float32)
        g.set_io_tuples([q, k, v], ["attention::O", "attention::Stats"])
    handle = cudnn.create_handle()
    with pytest.raises(RuntimeError, match="needs workspace="):
        g(q, k, v, handle=handle)
    workspace = torch.empty(g.get_workspace_size(), dtype=torch.uint8, device="cuda")
    out, lse = g(q, k, v, handle=handle, workspace=workspace)
    scores = q.double() @ k.double().mT / 8
    assert out.stride() == q.stride()
    torch.testing.assert_close(out.double(), scores.softmax(-1) @ v.double(), atol=2e-3, rtol=2e-3)
    torch.testing.assert_close(lse.double(), scores.logsumexp(-1, keepdim=True), atol=1e-3, rtol=0)
    cudnn.destroy_handle(handle)


def test_a_backward_pass_through_a_result_names_the_weight(built):
    a, b, _ = built[0].get_inputs()
    weight = torch.ones(3, requires_grad=True)
    inputs, (result, untracked, part) = {a: torch.ones(3), b: weight}, (torch.ones(3) for _ in range(3))
    refuse_gradients(inputs, [result, part[1:], torch.ones(3, dtype=torch.int32), 4096])
    mark = result.grad_fn
    refuse_gradients(inputs, [result])
    assert result.grad_fn is mark
    for reached in (result, part):
        with pytest.raises(RuntimeError, match=r"needs the gradient of 'mm::B'\."):
            (reached + weight).sum().backward()
    with pytest.raises(RuntimeError, match="needs the gradient of 'mm::B'"):
        refuse_gradients(inputs, torch.ones(2, 3).unbind())
    with torch.no_grad():
        refuse_gradients(inputs, [untracked])
    refuse_gradients({a: torch.ones(3)}, [untracked])
    assert not untracked.requires_grad


@pytest.mark.gpu
def test_a_call_with_keywords_runs_forward_and_refuses_backward():
    graph, (a, b, bias) = cudnn.Graph(handle="auto", **TYPES), draw()
    _, y = linear(graph, a, b.requires_grad_(), bias)
    graph.set_io_tuples([a, b, bias], [y])
    out = graph(a, b, bias, handle="auto")
    assert torch.equal(out, expected(a, b, bias))
    with pytest.raises(RuntimeError, match="needs the gradient of 'mm::B'"):
        (out.sum() + b.sum()).backward()


@pytest.mark.gpu
@pytest.mark.parametrize("own", ["none", "default", "another"])
def test_allocated_results_are_ordered_with_torchs_stream_whatever_the_handles(own):
    handle, arrays, other = cudnn.create_handle(), draw(), torch.cuda.Stream()
    if own != "none":
        cudnn.set_stream(handle, other.cuda_stream if own == "another" else 0)
    graph, fresh = cudnn.Graph(handle=handle, **TYPES), draw()[0]
    _, y = linear(graph, *arrays)
    graph.set_io_tuples(arrays, [y])
    graph(*arrays)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        arrays[0].copy_(fresh)
        assert torch.equal(graph(*arrays), expected(*arrays))
    cudnn.destroy_handle(handle)
