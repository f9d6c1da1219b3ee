"""FlashInfer's attention on this module: the plans that NVIDIA's frontend gets, and the right values."""

import json
import math
import os

import pytest
import torch

import cudnn
from support.flashinfer_calls import CALLS, FP8, HEADS, KEYS, KV_HEADS, SCALE, inputs, run
from support.graphs import child_environment, run_python

pytestmark = pytest.mark.skipif(
    not os.environ.get("CUDNN_FRONTEND_TEST_FLASHINFER"), reason="CUDNN_FRONTEND_TEST_FLASHINFER names no folder"
)
# FlashInfer itself refuses these.
REFUSED = {name for name, call in CALLS.items() if call.dtype == FP8 and cudnn.backend_version() < 91701}
# NVIDIA's frontend refuses these on SM90.
OURS_ALONE = {"decode-sinks", "ragged-fp8-to-bf16", "paged-fp8-to-bf16"}
OURS_ALONE |= {"ragged-fp8-tokens"} if cudnn.backend_version() >= 92500 else set()


def plans(**environment):
    return json.loads(run_python("-m", "support.flashinfer_calls", "h100", **environment).splitlines()[-1])


def test_its_plans_equal_those_of_nvidias_frontend():
    ours = plans()["plans"]
    for name in REFUSED:
        assert "FP8 is not supported" in ours.pop(name)
    assert {name: plan for name, plan in ours.items() if isinstance(plan, str)} == {}

    folder = os.environ.get("CUDNN_FRONTEND_TEST_NVIDIA")
    if not folder:
        pytest.skip("CUDNN_FRONTEND_TEST_NVIDIA names no folder with NVIDIA's wheel")
    theirs = plans(PYTHONPATH=os.pathsep.join([folder, child_environment()["PYTHONPATH"]]))
    assert theirs["file"].startswith(folder) and theirs["version"] == cudnn.backend_version()
    for name, (plan, workspace) in ours.items():
        if name not in OURS_ALONE:
            assert plan == theirs["plans"][name][0] and workspace >= theirs["plans"][name][1], name


def reference(call):
    """In float64, one sequence at a time."""
    q, k, v, sinks = (x.double() for x in inputs(call))
    k, v = (x.repeat_interleave(HEADS // KV_HEADS, 1) for x in (k, v))
    outputs, sums = [], []
    for queries, keys, values in zip(q.split(call.queries), k.split(KEYS), v.split(KEYS)):
        behind = torch.arange(len(keys) - len(queries), len(keys))[:, None, None] - torch.arange(len(keys))
        hidden = (behind < 0) & call.causal | (behind > (call.window or len(keys)))
        scores = (torch.einsum("qhd,khd->qhk", queries, keys) * SCALE).masked_fill(hidden, -math.inf)
        total = torch.logaddexp(scores.logsumexp(-1), sinks) if call.sinks else scores.logsumexp(-1)
        outputs.append(torch.einsum("qhk,khd->qhd", (scores - total[..., None]).exp(), values))
        sums.append(total / math.log(2))
    return torch.cat(outputs), torch.cat(sums)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
def test_its_values(name):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("FP8 needs SM90")
    call = CALLS[name]
    if name in REFUSED:
        with pytest.raises(RuntimeError, match="FP8 is not supported"):
            run(call, "cuda")
        return
    (output, lse), (want, want_lse) = run(call, "cuda"), reference(call)
    assert (output.cpu().double() - want).norm() < (0.08 if call.dtype == FP8 else 0.01) * want.norm()
    if call.lse:
        torch.testing.assert_close(lse.cpu().double(), want_lse, rtol=0, atol=2e-3)
