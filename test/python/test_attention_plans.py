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
LIMITS = {"NO_IMPLEMENTATION", "NOT_UNIFIED", "NOT_COMPOSITE", "REFUSE"}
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


@pytest.mark.gpu
def test_a_profile_of_another_gpu_than_the_visible_one_is_told_to_hide_it():
    is_ampere = json.loads(cudnn.create_device_properties(0).serialize())["deviceVer"] < 900
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="set CUDA_VISIBLE_DEVICES="):
        plan_attention(cudnn, Case(), "h100" if is_ampere else "sm80")


def test_every_feature_is_supported_somewhere():
    for name, case in FEATURES.items():
        assert any(ask(cudnn, case, sm=sm, cudnn_version=(9, 29, 0)) for sm in PROFILES.values()), name


OURS_ALONE = [
    row for row, cure, *_, source in cudnn._compiled_module._faults(True) if source != "FE" and cure not in LIMITS
]


def refused_on_purpose(key):
    """NVIDIA's frontend builds these, and rules of ours refuse them."""
    profile, name, _ = key.split()
    rules = {reason.split(":")[0] for reason in ask(cudnn, FEATURES[name], sm=PROFILES[profile]).reasons}
    return rules & {"deterministic-fp8", "deterministic-blackwell", "mxfp8"}


def test_first_plans_and_workspaces_equal_those_of_nvidias_frontend():
    folder = os.environ.get("CUDNN_FRONTEND_TEST_NVIDIA")
    if not folder:
        pytest.skip("CUDNN_FRONTEND_TEST_NVIDIA names no folder with NVIDIA's wheel")
    compiled = list(FEATURES) if THOROUGH else ["causal-gqa", "ragged-compact"]
    path = os.pathsep.join([folder, str(Path(__file__).parent)])
    theirs = json.loads(run_python("-m", "support.first_plans", *compiled, PYTHONPATH=path).splitlines()[-1])
    assert theirs["file"].startswith(folder) and theirs["version"] == cudnn.backend_version()

    # A cure may change both, so those that NVIDIA's frontend lacks are waived.
    ours = first_plans(compiled, OURS_ALONE)
    comparable = [key for key, plan in theirs["plans"].items() if plan]
    assert len(comparable) > 200
    different = {key: (ours[key], theirs["plans"][key]) for key in comparable if ours[key] != theirs["plans"][key]}
    assert {key: pair for key, pair in different.items() if pair[0] or not refused_on_purpose(key)} == {}
