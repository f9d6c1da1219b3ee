"""Graphs that differ only in shape: kernel caches, and overrides at execution."""

import numpy as np
import pytest

import cudnn
from support import gpu
from support.graphs import matmul_bias_gelu, qkv
from support.planning import new_graph, plan

pytestmark = pytest.mark.per_version
DYNAMIC_ATTENTION = 91800 <= cudnn.backend_version() < 92100


def product(graph, rows):
    a, b = graph.tensor([2, rows, 64], uid=1), graph.tensor([2, 64, 96], uid=2)
    return [a, b], graph.matmul(a, b).set_output(True).set_uid(3), np.matmul


def attention(graph, rows, batch=2):
    def answer(q, k, v):
        weights = np.exp(q @ k.swapaxes(2, 3) / 8)
        return weights / weights.sum(-1, keepdims=True) @ v

    inputs = qkv(graph, b=batch, s=rows)
    return inputs, graph.sdpa(*inputs, generate_stats=False, attn_scale=0.125)[0].set_output(True), answer


def check_values(graph, inputs, output, answer, execute=None):
    values = [np.random.default_rng(i).standard_normal(x.get_dim()).astype(np.float16) for i, x in enumerate(inputs)]
    expected = answer(*(x.astype(np.float64) for x in values))
    (found,) = gpu.run(graph, dict(zip(inputs, values)), {output: (expected.shape, np.float16)}, execute)
    assert np.abs(found - expected).max() <= 2**-9 * np.abs(expected).max()


def built(make, rows, cache, profile="h100"):
    graph = new_graph(cudnn, profile, kernel_cache=cache)
    parts = make(graph, rows)
    return plan(cudnn, graph), *parts


def test_a_second_shape_adds_no_kernel_and_the_cache_survives_its_text():
    cache, loaded = cudnn.create_kernel_cache(), cudnn.create_kernel_cache()
    first = built(product, 256, cache)[0]
    saved = cache.serialize()
    assert len(saved) > 10000
    loaded.deserialize(saved)
    assert loaded.serialize() == saved
    for each in (cache, loaded):
        assert built(product, 248, each)[0].key() == first.key()
        assert len(each.serialize()) == pytest.approx(len(saved), rel=0.1)
        with pytest.raises(RuntimeError, match="already loaded or in use"):
            each.deserialize(saved)


def test_a_graph_keeps_its_cache_alive():
    graph = new_graph(cudnn, kernel_cache=cudnn.create_kernel_cache())
    matmul_bias_gelu(graph)
    assert plan(cudnn, graph).get_plan_name().startswith("eng")


@pytest.mark.parametrize("text", ["", "{", "[1, 2]", "{}", '{"a": 1}'])
def test_text_that_is_no_cache_is_refused_and_the_cache_stays_usable(text):
    cache = cudnn.create_kernel_cache()
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="kernel cache"):
        cache.deserialize(text)
    with pytest.raises(ValueError, match="empty"):
        cache.serialize()
    assert built(product, 256, cache)[0].get_plan_name().startswith("eng")


@pytest.mark.gpu
@pytest.mark.parametrize("make", [product, attention])
def test_every_shape_that_shares_a_cache_is_right(make):
    """cuDNN would run a cached attention kernel with the shape that it was compiled for."""
    cache = cudnn.create_kernel_cache()
    if make is attention and not DYNAMIC_ATTENTION:
        with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="no engine"):
            built(make, 256, cache, None)
        return
    for rows in (256, 128, 1000):
        check_values(*built(make, rows, cache, None))


def test_dynamic_shapes_alone_do_not_let_attention_be_overridden():
    if not DYNAMIC_ATTENTION:
        pytest.skip("this cuDNN has no engine for attention with dynamic shapes")
    graph, (q, *_), *_ = built(attention, 256, cudnn.create_kernel_cache())
    pointers = dict.fromkeys(range(1, 9), 4096)
    with pytest.raises(RuntimeError, match="set_override_shape_enabled"):
        graph.execute(pointers, 4096, None, [q.get_uid()], [q.get_dim()], [q.get_stride()])


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [128, 1000])
def test_a_product_follows_its_overrides(rows):
    version = cudnn.backend_version()
    graph = new_graph(cudnn, None, is_dynamic_shape_enabled=version < 92100, is_override_shape_enabled=version >= 92100)
    product(graph, 256)
    plan(cudnn, graph)
    other = new_graph(cudnn, None)
    inputs, output, answer = product(other, rows)
    other.validate()
    overrides = [1, 2, 3], *([getattr(x, get)() for x in (*inputs, output)] for get in ("get_dim", "get_stride"))
    workspace = gpu.Buffer(2**24)

    def execute(buffers, _):
        graph.execute(buffers, workspace.address, None, *overrides)

    if version >= 91800:
        check_values(graph, inputs, output, answer, execute)
    else:
        with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"needs cuDNN 9\.18"):
            check_values(graph, inputs, output, answer, execute)


def overridable_attention(profile):
    if cudnn.backend_version() < 92100:
        pytest.skip("this cuDNN overrides no shape of attention")
    graph = new_graph(cudnn, profile, is_override_shape_enabled=True)
    inputs, output, _ = attention(graph, 256)
    return plan(cudnn, graph), [x.get_uid() for x in (*inputs, output)]


def test_overrides_of_attention_are_refused_before_cudnn_9_21():
    graph = new_graph(cudnn, is_override_shape_enabled=True)
    attention(graph, 256)
    if cudnn.backend_version() >= 92100:
        assert plan(cudnn, graph, compile_kernels=False).get_execution_plan_count()
    else:
        with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"overriding shapes needs cuDNN 9\.21"):
            graph.validate()


def test_dense_attention_on_hopper_refuses_another_length_also_from_its_blob():
    """cuDNN would compute with the length of the build."""
    graph, uids = overridable_attention("h100")
    loaded = new_graph(cudnn)
    loaded.deserialize(graph.serialize())
    for each in (graph, loaded):
        with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"'q'.*\[2,4,128,64\].*batch size"):
            each.execute(dict.fromkeys(uids, 4096), 4096, None, uids, [[2, 4, 128, 64]] * 4, [[32768, 8192, 64, 1]] * 4)


@pytest.mark.gpu
def test_attention_follows_another_batch_size():
    graph, uids = overridable_attention(None)
    other = new_graph(cudnn, None)
    inputs, output, answer = attention(other, 256, batch=1)
    other.build()
    overrides = uids, [output.get_dim()] * 4, [output.get_stride()] * 4
    workspace = gpu.Buffer(graph.get_workspace_size(None, *overrides) if cudnn.backend_version() >= 92300 else 2**20)
    check_values(
        graph, inputs, output, answer, lambda buffers, _: graph.execute(buffers, workspace.address, None, *overrides)
    )
    workspace.read()


def copied_product(profile):
    """Every row of A is the same memory, which cuDNN is given as a copy."""
    version = cudnn.backend_version()
    graph = new_graph(
        cudnn, profile, is_dynamic_shape_enabled=version < 92100, is_override_shape_enabled=version >= 92100
    )
    a, b = graph.tensor([1, 256, 64], [64, 0, 1], name="a", uid=1), graph.tensor([1, 64, 32], uid=2)
    y = graph.matmul(a, b).set_output(True).set_uid(3)
    assert plan(cudnn, graph).get_cures() == ["expanded-matrix"]
    return graph, a, b, y


def with_rows(rows):
    return [1, 3], [[1, rows, 64], [1, rows, 32]], [[64, 0, 1], [rows * 32, 32, 1]]


def test_a_copy_has_no_room_for_a_larger_override():
    words = r"'a'.*\[1,512,64\].*expanded-matrix.*largest dims" if cudnn.backend_version() >= 91800 else r"9\.18"
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=words):
        copied_product("h100")[0].execute(dict.fromkeys([1, 2, 3], 4096), 4096, None, *with_rows(512))


@pytest.mark.gpu
def test_a_copy_follows_a_smaller_override():
    if cudnn.backend_version() < 91800:
        pytest.skip("this cuDNN takes no overrides")
    graph, *_ = copied_product(None)
    row, weights = (np.random.default_rng(0).standard_normal(shape).astype(np.float16) for shape in (64, (64, 32)))
    buffers = {1: gpu.Buffer.of(row), 2: gpu.Buffer.of(weights), 3: gpu.Buffer(100 * 32 * 2)}
    graph.execute({uid: x.address for uid, x in buffers.items()}, None, None, *with_rows(100))
    expected = row.astype(np.float64) @ weights
    np.testing.assert_allclose(buffers[3].read(np.float16).reshape(100, 32), [expected] * 100, atol=0.02)
