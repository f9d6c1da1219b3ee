"""The public names and keywords against those of NVIDIA's wheel. docs/python-names.md lists every gap."""

import json
import os
import re
from pathlib import Path

import pytest

import cudnn
from support.graphs import run_python
from support.public_names import enum_values, public_names

PAGE = Path(__file__).resolve().parents[2] / "docs" / "python-names.md"


@pytest.fixture(scope="module")
def theirs():
    folder = os.environ.get("CUDNN_FRONTEND_TEST_NVIDIA")
    if not folder:
        pytest.skip("CUDNN_FRONTEND_TEST_NVIDIA names no folder with NVIDIA's wheel")
    path = os.pathsep.join([folder, str(Path(__file__).parent)])
    found = json.loads(run_python("-m", "support.public_names", PYTHONPATH=path).splitlines()[-1])
    assert found["file"].startswith(folder) and len(found["names"]["pygraph.sdpa"][-1]) > 30
    assert len(found["values"]) > 100
    return found


def parameter_gaps(form, our_forms):
    """What a call written for `form` would miss: a keyword, its position ("@") or its default ("=")."""
    for position, (name, kind, default) in enumerate(form):
        if kind == "position" or re.fullmatch(r"arg\d*", name):
            continue
        same = [(i, *x[1:]) for ours in our_forms for i, x in enumerate(ours) if x[0] == name and x[1] != "position"]
        if not same:
            yield name
            continue
        # A keyword-only name after all the positional ones is a second name for one of them.
        is_alias = all(x[1] == "keyword" for x in same) and any(
            len(ours) > position and ours[position][1] == "both" and ours[position][0] not in [x[0] for x in form]
            for ours in our_forms
        )
        if kind == "both" and not is_alias and (position, "both") not in [x[:2] for x in same]:
            yield f"@{name}"
        if default is not None and default not in [x[2] for x in same]:
            yield f"{name}="


def gaps(their_names, our_names):
    found = set()
    for name, forms in their_names.items():
        owner = name.partition(".")[0]
        if name not in our_names:
            found.add(name if owner in our_names else owner)
        else:
            found |= {f"{name}({gap})" for form in forms for gap in parameter_gaps(form, our_names[name])}
    return found


def listed():
    rows = re.findall(r"^\| (`.*?) \| (.*) \|$", PAGE.read_text(), re.MULTILINE)
    assert all(reason.strip() for _, reason in rows)
    return {name for names, _ in rows for name in re.findall(r"`([^`]+)`", names)}


def test_the_page_lists_exactly_the_gaps(theirs):
    found, page = gaps(theirs["names"], public_names()), listed() | {"module_name", "symbol_name", "symbols_to_import"}
    assert {"not listed": sorted(found - page), "no gap": sorted(page - found)} == {"not listed": [], "no gap": []}


def test_only_the_types_after_boolean_have_other_numbers(theirs):
    numbers = enum_values()
    types = "FP8_E4M3 FP8_E5M2 FAST_FLOAT_FOR_FP8 FP8_E8M0 FP8_E5M3 FP4_E2M1 INT4 BYTE_BOOLEAN"
    found = {name for name, number in theirs["values"].items() if numbers.get(name, number) != number}
    assert found == {f"data_type.{name}" for name in types.split()}


def test_loading_cudnn_again_keeps_it():
    version = cudnn.backend_version()
    cudnn.load_cudnn()
    assert (cudnn.backend_version(), cudnn.is_windows()) == (version, os.name == "nt")


def test_the_comparison_finds_each_kind_of_gap():
    form = [("a", "both", None), ("b", "both", "1"), ("c", "both", None), ("d", "keyword", None)]
    ours = {"f": [[("c", "both", None), ("b", "both", "2"), ("a", "both", None)]]}
    assert gaps({"f": [form], "g": [], "g.x": [], "f.y": []}, ours) == {"f(@a)", "f(b=)", "f(@c)", "f(d)", "g", "f.y"}


@pytest.mark.parametrize(
    "statement",
    [
        *(
            f"from cudnn import {name}"
            for name in ("NSA", "GemmAmaxSm100", "gemm_amax_wrapper_sm100", "Node", "Tensor")
        ),
        "import cudnn.sdpa",
        "from cudnn.ops import causal_conv1d",
        "from cudnn import causal_conv1d_forward",
        "from cudnn.api_base import APIBase",
        "from cudnn.frost.buffers import cutedsl_state",
    ],
)
def test_kernels_outside_the_graph_api_are_import_errors(statement):
    with pytest.raises(ImportError, match="NVIDIA's own kernels"):
        exec(statement, {})


def test_such_a_kernel_is_no_attribute_and_a_misspelt_name_is_not_taken_for_one():
    assert not hasattr(cudnn, "NSA")
    with pytest.raises(ImportError, match="cannot import name 'pygrap'"):
        exec("from cudnn import pygrap", {})


def test_all_lists_every_public_name():
    late = {"collect_env", "experimental", "ops"}  # They are attributes once another test has imported them.
    assert {name for name in public_names() if "." not in name} - late == set(cudnn.__all__) - {"__version__"}
