"""The real cuDNN judges the lowering of each attention feature, with no GPU."""

import json
import os
from pathlib import Path

import pytest

import cudnn
from support import gpu
from support.attention_case import Case
from support.attention_features import FEATURES
from support.attention_sampler import ask
from support.first_plans import first_plans
from support.graphs import run_python
from support.planning import PROFILES, plan_attention

pytestmark = pytest.mark.per_version
THOROUGH = bool(os.environ.get("CUDNN_FRONTEND_TEST_THOROUGH"))
# Each range holds one version of the test matrix.
COMPILED_ON = {"sm80": range(91900), "sm120": range(91900, 92000), "sm100": range(92000, 100000)}


def compiles(profile, name):
    """Every profile goes up to the heuristics on every version. Compiling takes far longer, so it is shared out."""
    version = cudnn.backend_version()
    turn = (list(FEATURES).index(name) + (version >= 91900) + (version >= 92000)) % 3 == 0
    if profile == "h100":
        return THOROUGH or turn
    # With a GPU present cuDNN also loads the kernel, which fails for another architecture.
    return not gpu.available() and (THOROUGH or (turn and version in COMPILED_ON[profile]))


@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("profile", PROFILES)
def test_a_feature_builds_unless_the_query_says_why_not(profile, name):
    case = FEATURES[name]
    support = ask(cudnn, case, sm=PROFILES[profile])
    for backward in (False, True)[: 1 + case.training]:
        try:
            graph = plan_attention(cudnn, case, profile, backward, compiles(profile, name)).graph
        except cudnn.cudnnGraphNotSupportedError as error:
            assert not support, error
            assert any(reason.split(": ", 2)[-1] in str(error) for reason in support.reasons) or "no engine" in str(
                error
            )
        else:
            assert graph.get_plan_name_at_index(0).startswith("eng")


def test_the_engine_that_skips_empty_sequences_is_not_offered_but_can_be_chosen():
    def engines(case):
        graph = plan_attention(cudnn, case, compile_kernels=False).graph
        return graph, {graph.get_plan_name_at_index(i).split("_")[0] for i in range(graph.get_execution_plan_count())}

    version = cudnn.backend_version()
    graph, padded = engines(Case(padding=True))
    assert ("eng9" in padded) == (version >= 92500)
    assert "eng9" in engines(Case())[1] or version < 91500
    assert "eng2" in engines(Case(padding=True, implementation="COMPOSITE"))[1]
    if version >= 91500:
        graph.create_execution_plan(9, {cudnn.knob_type.KERNEL_CFG: 7})
        assert graph.get_plan_name_at_index(graph.get_execution_plan_count() - 1) == "eng9_k24=7"


@pytest.mark.gpu
def test_a_profile_of_another_gpu_than_the_visible_one_is_told_to_hide_it():
    is_ampere = json.loads(cudnn.create_device_properties(0).serialize())["deviceVer"] < 900
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="set CUDA_VISIBLE_DEVICES="):
        plan_attention(cudnn, Case(), "h100" if is_ampere else "sm80")


def test_every_feature_is_supported_somewhere():
    for name, case in FEATURES.items():
        assert any(ask(cudnn, case, sm=sm, cudnn_version=(9, 29, 0)) for sm in PROFILES.values()), name


def refused_on_purpose(key):
    """NVIDIA's frontend builds these, and rules of ours refuse them."""
    profile, name, _ = key.split()
    rules = {reason.split(":")[0] for reason in ask(cudnn, FEATURES[name], sm=PROFILES[profile]).reasons}
    return rules & {"deterministic-fp8", "deterministic-blackwell", "fp8-dropout", "mxfp8", "unified-fp8-hopper"}


def test_first_plans_and_workspaces_equal_those_of_nvidias_frontend():
    folder = os.environ.get("CUDNN_FRONTEND_TEST_NVIDIA")
    if not folder:
        pytest.skip("CUDNN_FRONTEND_TEST_NVIDIA names no folder with NVIDIA's wheel")
    # A workaround that NVIDIA's frontend lacks adds lengths to the workspace of "half-tile".
    compiled = [name for name in FEATURES if name != "half-tile"] if THOROUGH else ["causal-gqa", "ragged-compact"]
    path = os.pathsep.join([folder, str(Path(__file__).parent)])
    # NVIDIA's module applies the rule "empty-keys-unified" only where it sees a GPU.
    flags = ["--shun-engine-9"] * (cudnn.backend_version() < 92500 and not gpu.available())
    theirs = json.loads(run_python("-m", "support.first_plans", *flags, *compiled, PYTHONPATH=path).splitlines()[-1])
    assert theirs["file"].startswith(folder) and theirs["version"] == cudnn.backend_version()

    ours = first_plans(compiled)
    comparable = [key for key, plan in theirs["plans"].items() if plan]
    assert len(comparable) > 200
    different = {key: (ours[key], theirs["plans"][key]) for key in comparable if ours[key] != theirs["plans"][key]}
    assert {key: pair for key, pair in different.items() if pair[0] or not refused_on_purpose(key)} == {}
