"""The graphs of benchmark/split.py compute what their rivals in PyTorch do. Nothing is timed here."""

import importlib

import pytest
import torch

from support.manual import ROOT


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmark")
    return importlib.import_module("split_worker")


def test_each_row_agrees_with_torch(worker):
    groups = importlib.import_module("split").GROUPS
    assert [*groups["bandwidth"], *groups["layers"], *groups["blocks"]] == list(worker.WORK)
    assert {name: error for name in worker.WORK if (error := worker.reference_error(name)) > 0.01} == {}


@pytest.mark.parametrize("wrong", [1.05, torch.nan])
def test_one_wrong_element_fails_a_row(worker, wrong):
    found = torch.ones(1000)
    found[5] = wrong
    with pytest.raises(ValueError, match="WRONG: result 0"):
        worker.compare([found], [torch.ones(1000)])
