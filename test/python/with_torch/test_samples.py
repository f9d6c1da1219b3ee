"""The Python samples pass their own checks. With no GPU they build their plans, and say that nothing was run."""

import runpy
import sys
from pathlib import Path

import pytest
import torch

from support.compiled import ENGINES
from support.manual_commands import commands_of

FOLDER = Path(__file__).resolve().parents[3] / "samples" / "python"
# test_manual_programs.py runs the others, by the manual's commands.
_TYPED = " ".join(commands_of("test_the_command_of_a_sample"))
SAMPLES = sorted(path for path in FOLDER.glob("[!_]*.py") if f"samples/python/{path.name}" not in _TYPED)
SAMPLES.remove(FOLDER / "jax_training.py")  # with_jax/test_jax_manual.py runs it.
SAMPLES.remove(FOLDER / "compiled_model.py")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_sample(sample, monkeypatch, capsys):
    monkeypatch.syspath_prepend(FOLDER)
    try:
        runpy.run_path(str(sample), run_name="__main__")
    except SystemExit as stop:
        assert stop.code == 0
    output = capsys.readouterr().out
    assert "plan eng" in output or "plan split" in output
    assert ("max error" in output) == torch.cuda.is_available() != ("nothing was run" in output)


@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_the_compiled_model(engine, monkeypatch, capsys):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: engine == "cuda")
    monkeypatch.delitem(sys.modules, "_common", raising=False)
    runpy.run_path(str(FOLDER / "compiled_model.py"))
    del sys.modules["_common"]
    output = capsys.readouterr().out
    assert output.count("regions: 1, ") == 2 and "max error" in output


@pytest.mark.parametrize("wrong", [1.05, torch.nan])
def test_one_wrong_element_fails_a_sample(wrong):
    check, expected = runpy.run_path(str(FOLDER / "_common.py"))["check"], torch.ones(8, dtype=torch.float64)
    result = expected.clone()
    check("Y", result, expected)
    result[5] = wrong
    with pytest.raises(SystemExit, match="Y is wrong"):
        check("Y", result, expected)
