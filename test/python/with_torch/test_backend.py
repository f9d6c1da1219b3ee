"""torch.compile(backend="cudnn"): how it cuts, what it leaves, and its cache."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import cudnn.torch
from cudnn.torch._backend.region import Region
from support.compiled import ALL_ENGINES, ENGINES, check, compiled, random_tensors
from support.graphs import run_python
from support.manual import ROOT


def left(report):
    return {name.split(".")[1]: why for name, why in report.left}


def test_a_region_takes_all_that_does_not_wait_for_pytorch(engine):
    def function(x, y):
        first = x.exp() + 1
        ranks = first.cumsum(0)
        second = y.flip(0).sin() * first  # The flip can run before the region, and so this joins it.
        return ranks.tanh() + second

    (report,) = check(function, [x.detach() for x in random_tensors([(4, 8), (4, 8)], engine)])
    assert (report.kind, len(report.regions)) == ("inference", 2)
    assert str(report).splitlines() == [
        "inference: operators taken: 6, regions: 2, operators left: 2",
        "  1 x aten.flip.default: there is no rule for it",
        "  1 x aten.cumsum.default: there is no rule for it",
    ]
    assert [repr(x).count('"mode"') for x in report.regions] == [4, 2]


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_it_says_why_it_leaves_an_operator(engine):
    def function(x):
        return x @ x, x.double().exp(), x.long(), x[:0].sin(), x.long() | 1, x.cpu().cos(), F.layer_norm(x[:, :1], [1])

    torch.backends.cuda.matmul.allow_tf32 = False
    reasons = left(check(function, [random_tensors([(8, 8)], engine)[0].detach() * 3])[0])
    assert "TF32" in reasons["mm"] and "float64" in reasons["exp"] and "empty" in reasons["sin"]
    assert "single elements" in reasons["native_layer_norm"]
    assert ("cos" in reasons) == (engine == "cuda")


def test_it_follows_the_switch_for_convolutions_at_each_call(engine):
    inputs, function = [x.detach() for x in random_tensors([(1, 8, 4, 4), (8, 8, 3, 3)], engine)], compiled(F.conv2d)
    assert not check(F.conv2d, inputs, function)[0].left
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert "TF32" in left(check(F.conv2d, inputs, function)[0])["convolution"]


def test_a_write_through_an_expanded_view_reaches_its_tensor(engine):
    def function(x):
        y = x + 1
        y.expand(2, 8)[1:].add_(1)
        return y

    check(function, [x.detach() for x in random_tensors([(8,)], engine)])


def test_a_detached_view_of_a_result_requires_no_gradient(engine):
    def function(x):
        y = x.tanh()
        return y, y[0].detach(), y.detach()[1], y[2]

    inputs = random_tensors([(4, 8)], engine)
    assert [y.requires_grad for y in compiled(function)(*inputs)] == [True, False, False, True]
    check(function, inputs)


@pytest.mark.parametrize("pick", [lambda y: y.amax(1), lambda y: y.t().amin(0), lambda y: y.norm(torch.inf, 1)])
def test_the_gradient_of_a_maximum_finds_it_though_another_kernel_runs_that_pass(engine, pick):
    def function(x):
        return pick(F.gelu(x * 1.1))

    inputs, run = (
        [torch.linspace(0.1, 1.9, 64 * 5, device=engine).view(64, 5).requires_grad_()],
        compiled(function, dynamic=True),
    )
    run(*inputs)  # So the forward pass is built, and the backward pass, at its first call, runs in PyTorch.
    assert [report.kind for report in check(function, inputs, run)] == ["forward"]


def test_a_region_that_is_refused_runs_in_pytorch(engine, monkeypatch):
    monkeypatch.setattr(Region, "build", lambda *_: "no engine")
    forward, _ = check(lambda x: (x.t().exp() * 2).sum(0), random_tensors([(4, 8)], engine))
    assert not forward.regions and set(left(forward).values()) == {"its region was refused: no engine"}


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_inputs_that_are_changed_in_place_are_read_first(engine):
    def function(a, b, c):
        kept = a.clone()
        a.copy_(b * 2)
        b.copy_(kept)
        c[1:].add_(a[:-1])
        return kept + c, a.view(-1)

    ours, theirs = ([x.detach() for x in random_tensors([(4, 8)] * 3, engine)] for _ in range(2))
    found, wanted = compiled(function)(*ours), function(*theirs)
    torch.testing.assert_close([*found, *ours], [*wanted, *theirs], rtol=0, atol=0)
    assert found[1].data_ptr() == ours[0].data_ptr()


@pytest.mark.parametrize("engine", ALL_ENGINES, indirect=True)
def test_inputs_of_any_strides_and_address(engine):
    def function(x, y):
        return (x * y).sum(1), x.t() + 1

    run, pool = compiled(function, dynamic=False), random_tensors([(3 * 64 * 80,)], engine)[0].detach()
    for offset in (0, 1):  # Dynamo does not look at the address.
        for strides in ((80, 1), (1, 64), (0, 1), (1, 1), (200, 2)):
            reports = check(function, [pool.as_strided((64, 80), strides, offset), pool[:80]], run)
            assert [len(x.regions) for x in reports] == ([] if offset else [1])


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_a_size_is_built_when_it_comes_again(engine):
    def function(x, w):
        return (x.flatten(0, 1) @ w).relu().view(x.shape[0], -1).sum(1) * x.shape[1]

    run = compiled(function, dynamic=True)
    built = [len(check(function, random_tensors([(b, s, 8), (8, 16)], engine), run)) for b, s in [(2, 3), (5, 4)] * 3]
    assert built == [0, 0, 2, 2, 0, 0]


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_sizes_and_numbers_that_depend_on_the_data(engine):
    def function(x):
        return x[x > 0].exp().sum() + x.cos().sum() * (x > 1).sum().item(), x.sin() * x.max().item()

    run = compiled(function, fullgraph=True)
    for seed in range(3):
        reports = check(function, [random_tensors([(32,)], engine, seed=seed)[0].detach()], run)
        assert len(reports) == (seed == 0)
        assert not reports or ("data" in left(reports[0])["exp"] and reports[0].taken["aten.cos.default"])


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_a_number_that_changes_between_calls(engine):
    run, x = compiled(lambda x, scale: x.exp() * scale), random_tensors([(8,)], engine)[0].detach()
    for scale in (0.5, 1.5, 2.5, 3.5, 2, 3, 3, 4):
        torch.testing.assert_close(run(x, scale), x.exp() * scale)


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_random_numbers_are_those_of_eager(engine):
    def function(x):
        return checkpoint(lambda y: F.dropout(y.exp(), 0.5).sin(), x, use_reentrant=False) + torch.rand_like(x)

    results = []
    for run in (compiled(function), function):
        torch.manual_seed(0)
        (x,) = random_tensors([(16, 8)], engine)
        results.append((y := run(x), torch.autograd.grad(y.sum(), x)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_control_flow_and_constants(engine):
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, [x * torch.tensor([1.0, 2.0], device=x.device)]).exp()

    assert "cond" in str(check(function, random_tensors([(4, 2)], engine))[0])


def test_a_label_that_is_no_class_is_an_error(engine):
    run, (x,) = compiled(F.cross_entropy), random_tensors([(2, 8)], engine)
    for label in (8, -1):
        with pytest.raises(RuntimeError, match="no class"):
            run(x, torch.tensor([0, label]))


def test_a_mode_is_refused_by_name(engine):
    with pytest.raises(Exception, match="takes no mode='max-autotune'"):
        compiled(torch.exp, mode="max-autotune")(torch.ones(2))


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_attention_goes_to_cudnn_torch_unless_it_is_barred(engine, request):
    if engine == "cpu":
        request.getfixturevalue("emulator")

    def attend(q, k):
        return F.scaled_dot_product_attention(q * 2, k, k, is_causal=True, enable_gqa=True)

    def barred(q, k):
        with sdpa_kernel(SDPBackend.MATH):
            return attend(q, k)

    inputs = random_tensors([(1, 4, 16, 64), (1, 2, 16, 64)], engine, torch.float16)
    forward, backward = check(attend, inputs, rtol=0.01, atol=0.05)
    assert set(left(forward)) == {"attention"} and set(left(backward)) == {"attention_backward"}
    assert check(barred, inputs, rtol=0.01, atol=0.05)[0].taken["aten.bmm.default"] == 2


_SECOND_PROCESS = """
import sys, pytest, torch
sys.path.append(sys.argv[1])
torch.compile(backend="cudnn")(abs)
from support import compiled
compiled.stand_in(pytest.MonkeyPatch())
for seed in range(2):
    torch.compiler.reset()
    function = lambda x, w: torch.nn.functional.layer_norm(x * torch.tensor([1.0, 2.0] * 4), [8], w).cumsum(0).relu()
    reports = compiled.check(function, compiled.random_tensors([(4, 8), (8,)], "cpu", seed=seed))
    counts = torch._dynamo.utils.counters["aot_autograd"]
    print(counts["autograd_cache_miss"], counts["autograd_cache_hit"], *(len(x.regions) for x in reports))
"""


def test_it_is_found_with_no_import_and_its_traced_passes_come_back_from_the_disk(tmp_path):
    declared = (ROOT / "pyproject.toml").read_text().partition("[project.entry-points.")[2].partition("\n\n")[0]
    (tmp_path / "ours-1.dist-info").mkdir()
    (tmp_path / "ours-1.dist-info/entry_points.txt").write_text("[" + declared.replace('"', ""))
    lines = run_python("-c", _SECOND_PROCESS, str(tmp_path), TORCHINDUCTOR_CACHE_DIR=str(tmp_path)).splitlines()
    assert lines[-2:] == ["1 0 2 2", "1 1 2 2"]


def test_buffers_are_updated_by_one_call_for_each_type(engine):
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(8), torch.nn.BatchNorm1d(8))
    run, (x,) = compiled(model), random_tensors([(4, 8)], engine)
    run(x)
    with torch.profiler.profile() as profile:
        run(x)
    assert [event.name for event in profile.events()].count("aten::_foreach_copy_") == 2
    assert model[1].num_batches_tracked == 2


@torch.library.custom_op("test_backend::halved", mutates_args=())
def halved(x: torch.Tensor) -> torch.Tensor:
    return x[: len(x) // 2].clone()


halved.register_fake(torch.empty_like)


def test_an_operator_whose_fake_kernel_is_wrong_is_named(engine):
    with pytest.raises(RuntimeError, match=r"test_backend.halved.default gave torch.float32 \[4\], but was traced .*8"):
        compiled(lambda x: halved(x).exp())(torch.ones(8))


class Layers(torch.nn.Sequential):
    def forward(self, x):  # Dynamo begins only in a frame that is not PyTorch's own.
        return super().forward(x)


def test_a_model_under_distributed_data_parallel(engine, tmp_path):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        model = Layers(*(torch.nn.Linear(512, 512) for _ in range(3)), torch.nn.Tanh())
        (x,) = random_tensors([(4, 512)], engine)
        wanted = torch.autograd.grad(model(x).sum(), [*model.parameters()])
        compiled(torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1))(x).sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    torch.testing.assert_close([p.grad for p in model.parameters()], [*wanted], rtol=1e-4, atol=1e-4)
    assert len([report for report in cudnn.torch.compile_reports() if report.regions]) > 2  # Each bucket has its own.
