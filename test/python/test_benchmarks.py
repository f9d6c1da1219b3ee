"""The benchmarks refuse a module whose times would mislead. Nothing is timed here."""

import subprocess
import sys

import pytest

from support.graphs import child_environment
from support.manual import ROOT


def run(tmp_path, module, *arguments):
    """Python in the folder of the benchmarks, with a stand-in for `cudnn`."""
    (tmp_path / "cudnn").mkdir()
    (tmp_path / "cudnn" / "__init__.py").write_text(module)
    options = {"cwd": ROOT / "benchmark", "env": child_environment(PYTHONPATH=str(tmp_path))}
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False, **options)


def module(optimized):
    return f"class _compiled_module: _optimized = {optimized}"


@pytest.mark.parametrize("name", ["attention", "backend", "calls", "models", "scaling", "split", "startup", "tuning"])
def test_an_unoptimized_module_is_refused(tmp_path, name):
    nvidia = [] if name in ("backend", "models", "split") else ["--nvidia", tmp_path]
    result = run(tmp_path, module(False), f"{name}.py", *nvidia)
    assert result.returncode == 1
    assert f"the module in {tmp_path / 'cudnn'} is not optimized" in result.stderr


def test_another_library_is_refused(tmp_path):
    result = run(tmp_path, "", "scaling.py")
    assert result.returncode == 1
    assert "must give this library" in result.stderr


def test_an_optimized_module_is_taken(tmp_path):
    result = run(tmp_path, module(True), "-c", "import contest; contest.require_optimized()")
    assert (result.returncode, result.stderr) == (0, "")
