"""Our generated kernels give the reference's values: on the CPU by simulation, and on the GPU."""

import math
import random

import numpy as np
import pytest

import cudnn
from cudnn._reference.formats import FORMATS
from support import simulated
from support.faulty import FAULTY
from support.generated import aliases, generate
from support.generated.layouts import channels_last, packed, row_major
from support.planning import new_graph, plan
from support.simulated import blob

T, R = cudnn.data_type, cudnn.reduction_mode


class Place:
    def __init__(self, profile):
        self.profile = profile

    def graph(self, io="HALF"):
        return new_graph(cudnn, self.profile, io)

    def check(self, graph, given=None, **options):
        verify = simulated.verify if self.profile else cudnn.verify
        result = verify(simulated.split(graph), given, **options)
        assert result, result
        return len(graph.explain().parts)


@pytest.fixture(params=["h100", pytest.param(None, marks=pytest.mark.gpu)], ids=["simulated", "gpu"])
def place(request):
    return Place(request.param)


def output(y, dims=None, strides=None, dtype=T.NOT_SET):
    if dims:
        y.set_dim(dims).set_stride(strides or row_major(dims))
    return y.set_data_type(dtype).set_output(True)


def kernels(graph):
    return [step.kernel for step in blob.steps(blob.fields(graph.serialize()))]


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_generated_chains_are_right(place, first):
    for seed in range(first, first + 10):
        kind, graph, given = generate(seed, place.profile, "chain")
        place.check(graph, given, seed=seed, in_place=aliases(seed, kind, graph))


@pytest.mark.parametrize(
    ("dims", "order"),
    [([72, 136], [1, 0]), ([3, 20, 6, 4], [0, 2, 3, 1]), ([2, 3, 8, 40], [0, 2, 3, 1]), ([33, 70], [1, 0])],
)
@pytest.mark.parametrize("io", ["HALF", "FLOAT", "FP8_E4M3"])
def test_a_change_of_layout_is_one_kernel(place, dims, order, io):
    g = place.graph(io)
    x = g.add(g.tensor(dims), g.tensor(dims[-1:]))
    output(x, dims, packed(dims, order))
    output(g.neg(x), dims)
    assert place.check(g) == 1


@pytest.mark.parametrize(
    ("dims", "kept", "steps"),
    [
        ([5, 3], [5, 1], 1),
        ([3, 20000], [3, 1], 1),
        ([300, 264], [1, 264], 1),
        ([2, 70001], [2, 1], 2),
        ([9000, 16], [1, 16], 2),
        ([40, 3, 2048], [1, 3, 1], 2),
    ],
)
def test_reductions_along_any_axes(place, dims, kept, steps):
    g = place.graph()
    x = g.mul(g.tensor(dims), g.tensor(dims[-1:])) if steps == 2 else g.tensor(dims)
    for mode in (R.AVG, R.NORM2, R.MIN):
        output(g.reduction(x, mode), kept, dtype=T.FLOAT)
    assert place.check(g) == steps


def test_a_reduction_of_runs(place):
    g = place.graph()
    output(g.reduction(g.tensor([4, 6, 10]), R.AVG), [2, 6, 5], dtype=T.FLOAT)
    place.check(g)


@pytest.mark.parametrize("width", [7, 1000, 16384, 40000])
def test_a_residual_with_its_softmax_is_one_kernel_and_runs_in_place(place, width):
    g = place.graph()
    x, r = g.tensor([3, width]), g.tensor([3, width])
    h = output(g.add(x, r))
    e = g.exp(g.sub(h, g.reduction(h, R.MAX).set_dim([3, 1])))
    y = output(g.div(e, g.reduction(e, R.ADD).set_dim([3, 1])), [3, width], dtype=T.BFLOAT16)
    assert place.check(g, in_place={h: r, y: x}) == 1
    assert not place.profile or simulated.Simulator.copied == 0


def test_an_input_is_copied_only_if_an_output_would_overwrite_it_too_soon(place):
    for make, copied in ((lambda g, x: g.transpose(x, [1, 0]), 1), (lambda g, x: g.sin(g.neg(x)), 0)):
        g = place.graph()
        x = g.tensor([64, 64])
        place.check(g, in_place={output(make(g, x), [64, 64]): x})
        assert not place.profile or simulated.Simulator.copied == copied


@pytest.mark.parametrize("name", [x for x in FORMATS if x != "FAST_FLOAT_FOR_FP8"])
def test_each_type_is_written_and_read_back_as_the_reference_rounds(place, name):
    """The values are ties, neighbours of ties and those beyond each range, in runs that fill bytes and that do not."""
    steps = np.array([1, 1.0625, 1.125, 1.1875, 1.25, 1.3, 1.5, 1.75], np.float32)
    values = np.concatenate([sign * steps * 2.0**n for n in range(-19, 17) for sign in (1, -1)])
    values = np.abs(values) if name == "FP8_E8M0" else values[np.abs(values) < 65000]
    g, given = place.graph("FLOAT"), {}
    for count in (len(values) // 8 * 8, 99):
        x = g.tensor([count])
        output(g.identity(output(g.identity(x), dtype=getattr(T, name))))
        given[x] = values[-count:]
    place.check(g, given)


@pytest.mark.parametrize(("name", "step"), [("HALF", 2**-10), ("BFLOAT16", 2**-7)])
def test_a_double_near_a_tie_is_rounded_once(place, name, step):
    g = place.graph("DOUBLE")
    x = g.tensor([4])
    output(g.identity(x, T.DOUBLE), dtype=getattr(T, name))
    place.check(g, {x: 1 + step * np.array([0.5, 0.5, 1.5, 1.5]) + 1e-12 * np.array([1, -1, 1, -1])})


def test_a_pool_of_pages_is_never_taken_for_an_input_that_an_output_overwrites():
    g = new_graph(cudnn)
    FAULTY["empty-keys paged"].describe(g)
    pools = [x for x in g.get_inputs() if x.name in ("k", "v")]
    sizes = blob.fields(plan(cudnn, g).serialize())["last_reads"][3::4]
    assert sizes and len(pools) == 2 and max(sizes) < min(2 * math.prod(x.dim) for x in pools)


def test_doubles_beyond_the_range_of_float_are_rounded_right(place):
    g = place.graph("DOUBLE")
    x = g.tensor([12])
    output(g.identity(x, T.DOUBLE), dtype=T.BFLOAT16)
    place.check(g, {x: np.array([0, -0.0, 5e-324, 1e-60, -1e-39, 2**-126, 3e38, 1e39, -1e300, np.inf, np.nan, -2.5])})


@pytest.mark.parametrize("step", [1, 2])
def test_each_lane_of_a_comparison_in_double_has_its_own_result(place, step):
    g = place.graph()
    limit = g.tensor([1], data_type=T.INT32, is_pass_by_value=True)
    output(g.cmp_lt(g.tensor([192], [step]), limit), [192], dtype=T.HALF)
    place.check(g, {limit: 0})


@pytest.mark.parametrize("mode", ["MAXPOOL", "AVGPOOL_INCLUDE_PADDING", "AVGPOOL_EXCLUDE_PADDING"])
def test_pooling_that_cudnn_has_no_engine_for(place, mode):
    g, is_max = place.graph("DOUBLE"), mode == "MAXPOOL"
    fill = cudnn.padding_mode.NEG_INF_PAD if is_max else cudnn.padding_mode.ZERO_PAD
    x = g.tensor([2, 3, 7, 6], channels_last([2, 5, 7, 9]))
    y, index = g.resample(x, getattr(cudnn.resample_mode, mode), [3, 2], [2, 1], [1, 0], [0, 1], fill, is_max)
    output(y, dtype=T.HALF), index and output(index, dtype=T.INT8)
    place.check(g)
    assert not any(part.plan for part in g.explain().parts)


@pytest.mark.parametrize("io", ["INT32", "DOUBLE", "INT8"])
def test_a_product_in_a_type_that_tensor_cores_lack(place, io):
    g = place.graph(io)
    y = g.matmul(g.tensor([4, 5, 7]), g.tensor([2, 7, 3]), T.DOUBLE if io == "DOUBLE" else T.INT32)
    output(y, dtype=T.DOUBLE if io == "DOUBLE" else T.INT32)
    place.check(g)


def scaled(dims, name="x", factor=2.0):
    g = new_graph(cudnn, name=name)
    output(g.relu(g.mul(g.tensor(dims, name=name), g.tensor_scalar(factor), name=name)))
    return simulated.split(g)


def test_one_kernel_serves_every_size_and_holds_nothing_of_the_users():
    hostile = '"); asm("trap;"); // é'
    assert kernels(scaled([64, 64])) == kernels(scaled([8, 1000, 24], hostile, 3.5)) == kernels(scaled([4096]))


@pytest.mark.parametrize(("dims", "index"), [([2**15, 2**15], "u32"), ([2**16, 2**15 + 8], "u64")])
def test_indices_have_64_bits_where_they_need_them(dims, index):
    (step,) = blob.steps(blob.fields(scaled(dims).serialize()))
    assert f"Tile<{index}," in step.kernel and step.blocks * 256 * 16 >= math.prod(dims)


def _random_view(graph, x, dims, rng):
    axis, kind = rng.randrange(len(dims)), rng.choice(["transpose", "slice", "merge", "split"])
    if kind == "transpose":
        order = rng.sample(range(len(dims)), len(dims))
        return graph.transpose(x, order), [dims[i] for i in order]
    if kind == "slice":
        part = slice(rng.randrange(dims[axis]), None, rng.choice([1, 1, 2]))
        size = len(range(dims[axis])[part])
        return graph.slice(x, [slice(None)] * axis + [part]), [*dims[:axis], size, *dims[axis + 1 :]]
    if kind == "merge":
        dims = [*dims[:axis], math.prod(dims[axis : axis + 2]), *dims[axis + 2 :]]
    else:
        factor = math.gcd(dims[axis], rng.choice([2, 3, 4]))
        dims = [*dims[:axis], factor, dims[axis] // factor, *dims[axis + 1 :]]
    return graph.reshape(x, reshape_mode=cudnn.reshape_mode.LOGICAL).set_dim(dims), dims


def views_of_arithmetic(graph, seed):
    rng = random.Random(seed)
    for _ in range(4):
        dims = [rng.choice([2, 3, 4, 6, 8]) for _ in range(3)]
        x = graph.tensor(dims, packed(dims, rng.sample(range(3), 3)))
        narrow = [rng.choice([1, size]) for size in dims]
        other = graph.reduction(x, R.MAX).set_dim(narrow) if rng.random() < 0.3 else graph.tensor(narrow)
        y = graph.mul(graph.sub(x, other), graph.gen_index(x, rng.randrange(3)) if rng.random() < 0.3 else other)
        for _ in range(rng.randint(1, 3)):
            y, dims = _random_view(graph, y, dims, rng)
        output(graph.neg(y) if rng.random() < 0.7 else graph.reduction(y, R.ADD).set_dim([1, *dims[1:]]))
    return graph


@pytest.mark.parametrize("seed", range(6))
def test_views_of_arithmetic_are_right(place, seed):
    place.check(views_of_arithmetic(place.graph(), seed))


def test_a_view_of_arithmetic_is_stored_only_if_that_moves_fewer_bytes(place):
    for operands, steps in ((1, 1), (4, 2)):
        graph = place.graph()
        y = graph.tensor([1, 1, 16])
        for _ in range(operands):
            y = graph.add(graph.tensor([4, 6, 16]), y)
        rows = graph.reshape(y, reshape_mode=cudnn.reshape_mode.LOGICAL).set_dim([24, 16])
        output(graph.exp(graph.transpose(graph.slice(rows, [slice(2, None), slice(8, None)]), [1, 0])))
        assert place.check(graph) == steps


def test_a_large_batch_norm_takes_both_sums_in_one_pass_and_cancels_little(place):
    dims, graph = [32, 16, 128, 128], place.graph("FLOAT")
    x, scale, bias = graph.tensor(dims, channels_last(dims)), graph.tensor([1, 16, 1, 1]), graph.tensor([1, 16, 1, 1])
    _, mean, inverse, *_ = graph.batchnorm(x, scale, bias, None, None, 1e-5, None)
    values = np.random.default_rng(0).standard_normal(dims, np.float32) + 1000
    values[0, :8] += 300  # The first image, around whose mean the sums are taken, is far from the rest.
    output(mean), output(inverse)
    assert place.check(graph, {x: values}) == 4  # The sums of one image, those of all, and a kernel to end each
