"""Every Python block of the manual runs to its end, after the earlier blocks of its page and in an empty folder.

With no GPU, "cuda" stands for the CPU. Graphs are built for the H100 profile, and the reference computes their results.
"""

import contextlib
import re
import shutil

import pytest
import torch

import cudnn
from support import ranks, torch_cases
from support.manual import JAX_PAGE, PAGES, ROOT, blocks, name_of, output_of
from support.torch_cases import DEVICES, EMULATED, on_cudnn
from support.without_gpu import do_without_a_gpu

RANKS, COMPILING = ROOT / "docs/distributed.md", ROOT / "docs/compile.md"


def refused_without_graphviz(code):
    """Where it is not installed, a block that draws SVG must give the error that the manual promises."""
    is_refused = ".to_svg(" in code and not shutil.which("dot")
    return pytest.raises(RuntimeError, match="Graphviz") if is_refused else contextlib.nullcontext()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "page", [x for x in PAGES if blocks("python", [x]) and x not in (RANKS, JAX_PAGE)], ids=name_of
)
def test_the_examples(page, device, monkeypatch, tmp_path, capsys, request):
    monkeypatch.chdir(tmp_path)
    if page == COMPILING:
        request.getfixturevalue("engine") if device == "cpu" else torch.compiler.reset()
    elif device == "cpu":
        do_without_a_gpu(monkeypatch)
    names = {"cudnn": cudnn, "torch": torch}
    for block in blocks("python", [page]):
        code = "\n" * (block.line - 1) + block.code.replace('"cuda"', f'"{device}"')
        with on_cudnn(device), refused_without_graphviz(code):
            exec(compile(code, page, "exec"), names)
        printed = capsys.readouterr().out
        if shown := output_of(block):
            assert re.fullmatch(".*".join(map(re.escape, shown.code.split("..."))), printed), f"{shown}:\n{printed}"
        if "out = cudnn.torch." in code:  # These are causal, so the first query sees only the first value.
            torch.testing.assert_close(names["out"][:, :, 0], names["v"][:, :, 0])
            assert names["q"].grad.any()
    if device == "cuda":
        torch.cuda.synchronize()


def run_as_a_rank(mesh, device):
    (block,), names = blocks("python", [RANKS]), {}
    exec(compile(block.code.replace('"cuda"', f'"{mesh.device_type}"'), RANKS, "exec"), names)
    assert ranks.passes() == (2, 2) and all(x.grad.any() for x in names["own"])
    runs = torch_cases.reference(*(names[x] for x in "qkv"), is_causal=True)[0].chunk(4, 2)
    expected = torch.cat([runs[mesh.get_rank()], runs[3 - mesh.get_rank()]], 2)
    torch.testing.assert_close(names["out"].double(), expected, atol=2**-6, rtol=0)


@pytest.mark.parametrize("device", [EMULATED, DEVICES[1]])
def test_the_example_for_two_ranks(device):
    ranks.run(run_as_a_rank, 2, device)
