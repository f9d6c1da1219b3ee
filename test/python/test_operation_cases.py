"""Every operation: cuDNN builds it, its JSON and its blob hold all of it, and on a GPU its values are right."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

import cudnn
from support import gpu
from support.graphs import run_python
from support.operations import CASES, Case
from support.operations.first_plans import summary
from support.planning import new_graph, plan, whole

HERE = Path(__file__).parent
RUNNABLE = [name for name, settings in CASES.items() if settings["profile"] == "h100"]
# Its engine is cuBLASLt's. This is how cuDNN fails on a release of that library that lacks grouped products.
LACKING = {"moe_grouped_matmul_bwd": "cublasLtMatmulDescSetAttribute|create_cublas_handle"}


def is_too_old(name):
    return cudnn.backend_version() < CASES[name]["since"]


def check_refusal(case):
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"needs cuDNN 9\.\d+|no engine"):
        plan(cudnn, whole(case.graph))


def plan_or_skip(name, graph):
    """Skips only if cuDNN took the graph as far as a library that this machine lacks."""
    try:
        plan(cudnn, graph)
    except cudnn.cudnnGraphNotSupportedError as error:
        if name in LACKING and re.search(LACKING[name], str(error)):
            pytest.skip("needs a GPU and a cuBLASLt that is newer than CUDA 13.0's")
        raise


@pytest.mark.per_version
@pytest.mark.parametrize("name", CASES)
def test_it_builds_and_its_blob_loads(name):
    case = Case(cudnn, name)
    if is_too_old(name):
        return check_refusal(case)
    # With a GPU present cuDNN also loads the kernel, which fails for another architecture.
    if name not in RUNNABLE and gpu.available():
        assert plan(cudnn, case.graph, compile_kernels=False).get_execution_plan_count() > 0
        return
    plan_or_skip(name, case.graph)
    loaded = new_graph(cudnn, CASES[name]["profile"])
    loaded.deserialize(case.graph.serialize())
    assert (loaded.get_plan_name(), loaded.get_workspace_size()) == (
        case.graph.get_plan_name(),
        case.graph.get_workspace_size(),
    )


@pytest.mark.parametrize("name", CASES)
def test_its_json_gives_the_same_graph(name):
    graph = Case(cudnn, name).graph
    for step in ("described", "validated")[: 2 - is_too_old(name)]:
        if step == "validated":
            graph.validate()
        loaded = new_graph(cudnn, CASES[name]["profile"])
        loaded.deserialize(repr(graph))
        assert (repr(loaded), loaded.key()) == (repr(graph), graph.key())


def test_no_two_cases_have_one_key():
    assert len({Case(cudnn, name).graph.key() for name in CASES}) == len(CASES)


def test_the_cases_cover_every_operation():
    """Attention and its parts have suites of their own."""
    headers = (HERE.parents[1] / "include" / "cudnn_frontend").glob("graph_*.h")
    methods = {
        name for file in headers for name in re.findall(r"^    (?:T|std::array<T, \d>) (\w+)\(", file.read_text(), re.M)
    }
    covered = {node["tag"].lower() for name in CASES for node in json.loads(repr(Case(cudnn, name).graph))["nodes"]}
    assert len(methods) > 30
    assert {name for name in methods - covered if not re.match("sdpa|scaled_dot|tensor", name)} == {
        "rng",
        "diagonal_band_mask",
        "block_scale_dequantize",
    }


@pytest.mark.per_version
def test_first_plans_and_inferred_shapes_equal_those_of_nvidias_frontend():
    folder = os.environ.get("CUDNN_FRONTEND_TEST_NVIDIA")
    if not folder:
        pytest.skip("CUDNN_FRONTEND_TEST_NVIDIA names no folder with NVIDIA's wheel")
    path = os.pathsep.join([folder, str(HERE), str(Path(np.__file__).parents[1])])
    printed = run_python("-m", "support.operations.first_plans", PYTHONPATH=path)
    theirs = json.loads(printed.splitlines()[-1])
    assert theirs["file"].startswith(folder) and theirs["version"] == cudnn.backend_version()
    built = {name: found for name, found in theirs["plans"].items() if isinstance(found, dict) and not is_too_old(name)}
    assert len(built) >= 55
    assert {name: summary(name) for name in built} == built


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize("name", RUNNABLE)
def test_its_values_are_right(name):
    case = Case(cudnn, name, on_gpu=True)
    if is_too_old(name):
        return check_refusal(case)
    plan_or_skip(name, case.graph)
    case.run_and_check()


SAVE = """
import sys, pathlib, cudnn
from support import gpu, operations, planning
assert not gpu.available()
graph = planning.plan(cudnn, operations.Case(cudnn, sys.argv[1]).graph)
pathlib.Path(sys.argv[2]).write_bytes(bytes(graph.serialize()))
"""


@pytest.mark.gpu
@pytest.mark.per_version
@pytest.mark.parametrize(
    "name", ["conv_bias_relu", "norm-layernorm", "batchnorm-running", "slice_into_matmul", "matmul_fp8-amax"]
)
def test_a_blob_built_with_no_gpu_gives_right_values(name, tmp_path):
    run_python("-c", SAVE, name, str(tmp_path / "plan"), CUDA_VISIBLE_DEVICES="")
    case, loaded = Case(cudnn, name), cudnn.pygraph()
    case.graph.build()  # For the uids.
    loaded.deserialize((tmp_path / "plan").read_bytes())
    case.run_and_check(loaded)
