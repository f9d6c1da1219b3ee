"""The manual's shell commands that need torch."""

import os
import re

import pytest
import torch

from support.graphs import child_environment
from support.manual import ROOT
from support.manual_commands import commands_of, typed

# tools/test builds the module without optimizing it, and the benchmarks refuse such a one. No time is judged here.
AS_IF_OPTIMIZED = """
import sys
if sys.argv == ["-c"]:
    import cudnn
    cudnn._compiled_module._optimized = True
"""
LAST_ROWS = {"attention": "fp8-8k | backward", "tuning": "geometric mean"}


@pytest.mark.parametrize("command", commands_of("test_the_command_of_a_sample"))
def test_the_command_of_a_sample(command):
    done = typed(command, ROOT, child_environment())
    assert done.returncode == 0, done.stdout + done.stderr
    if "context_parallel" in command:
        assert done.stdout.count("max error") == 8
        assert done.stdout.count("backend='cudnn'") == 2 * torch.cuda.is_available()
    else:
        assert "plan eng" in done.stdout
        assert ("max error" in done.stdout) == torch.cuda.is_available() != ("nothing was run" in done.stdout)


@pytest.mark.parametrize("has_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("command", commands_of("test_the_command_of_a_benchmark"))
def test_the_command_of_a_benchmark(command, has_gpu, tmp_path):
    nvidia = os.environ.get("CUDNN_FRONTEND_TEST_NVIDIA") or pytest.skip("needs NVIDIA's frontend")
    (tmp_path / "nvidia").symlink_to(nvidia)
    (tmp_path / "benchmark").symlink_to(ROOT / "benchmark")
    (tmp_path / "sitecustomize.py").write_text(AS_IF_OPTIMIZED)
    variables = child_environment(**{} if has_gpu else {"CUDA_VISIBLE_DEVICES": ""})
    done = typed(command, tmp_path, variables | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{variables['PYTHONPATH']}"})
    if has_gpu:
        assert done.returncode == 0, done.stdout + done.stderr
        assert LAST_ROWS[re.search(r"/(\w+)\.py", command)[1]] in done.stdout.splitlines()[-1]
    else:
        assert (done.returncode, done.stderr) == (1, "this benchmark needs a GPU, and CUDA's driver finds none\n")
