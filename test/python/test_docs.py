"""The manual's links lead somewhere, it lists what the code has, and its examples give what it says.

with_torch/test_manual.py runs every Python block, and test/toolchain/test_manual_code.py compiles every C++ block.
"""

import inspect
import json
import re
import runpy

import pytest

import cudnn
from cudnn._graph.operands import operations
from support.graphs import qkv
from support.manual import PAGES, ROOT, attribute_rows, blocks, broken_links, name_of
from support.planning import plan

CHECKED = {"cpp", "python", "json"}
NOT_CODE_OF_OURS = {"", "text", "sh", "cmake", "toml"}
REFERENCE = (ROOT / "docs/operations.md").read_text()


def examples(page, language):
    return [block.code for block in blocks(language, [ROOT / "docs" / page])]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "llms.txt"], ids=name_of)
def test_links(page):
    assert broken_links(page) == []


def test_broken_links_and_odd_fences_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# `A.b`, c\n[1](#ab-c) [2](#gone) [3](page.md#comment) [4](gone.md) [5](https://example.com) `f[0](x)`\n"
        "1. Step\n   ~~~python\n   # comment\n   x = 1\n   ~~~\n"
    )
    assert broken_links(page) == ["#gone", "page.md#comment", "gone.md"]
    assert blocks(pages=[page]) == [(page, 5, "python", "# comment\nx = 1\n")]


@pytest.mark.parametrize("index", ["README.md", "llms.txt"])
def test_every_page_is_indexed(index):
    text = (ROOT / index).read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in text] == []


@pytest.mark.parametrize("index", ["samples/README.md", "llms.txt"])
def test_every_sample_is_indexed_in_both_languages(index):
    text = (ROOT / index).read_text()
    topics = {path.stem for path in (*ROOT.glob("samples/cpp/*.cpp"), *ROOT.glob("samples/python/[!_]*.py"))}
    assert set(re.findall(r"cpp/(\w+)\.cpp\)", text)) == topics
    assert set(re.findall(r"python/([a-z]\w*)\.py\)", text)) == topics


def test_no_block_escapes_under_another_label():
    assert [str(block) for block in blocks() if block.language not in CHECKED | NOT_CODE_OF_OURS] == []


@pytest.mark.parametrize("block", blocks("json"), ids=str)
def test_json_blocks(block):
    if "json_version" in json.loads(block.code):
        graph = cudnn.pygraph()
        graph.deserialize(block.code)
        graph.validate()


def test_the_reference_has_each_python_operation_with_its_arguments():
    listed = dict(re.findall(r"(?m)\| `(\w+)\(([^)]*)\)` \|$", REFERENCE))
    for names, arguments in re.findall(r"(?m)^\| ([^|]*) \| `\(([^)]*)\)` \|$", REFERENCE):
        listed |= dict.fromkeys(re.findall(r"\w+", names), arguments)

    def arguments(method):
        shown = []
        for x in list(inspect.signature(method).parameters.values())[1:]:
            if x.kind == x.VAR_POSITIONAL:
                shown.append("...")
            elif x.kind != x.VAR_KEYWORD and x.name not in ("name", "compute_data_type", "out_dims"):
                shown.append(x.name + "=" * (x.default is not x.empty))
        return ", ".join(shown)

    attention = ("sdpa", "scaled_dot_product")
    assert listed == {name: arguments(x) for name, x in operations(cudnn.pygraph) if not name.startswith(attention)}


def test_the_reference_has_each_cpp_operation_and_setter():
    headers = ROOT / "include/cudnn_frontend"
    facade = "".join((headers / name).read_text() for name in ("graph_operations.h", "graph_norms.h"))
    methods = re.findall(r" (\w+)\([^(){}]*graph::(\w+_attributes)", facade)
    assert {row[:2] for row in attribute_rows()} == set(methods)
    nodes = "".join(path.read_text() for path in (*headers.glob("node/*.h"), *headers.glob("node/norm/*.h")))
    setters = set(re.findall(r"(?:Self|_attributes)& (set_\w+)\(", nodes))
    assert setters - {setter for row in attribute_rows() for setter in row[2]} == set()


def test_the_zero_element_example():
    names = {"cudnn": cudnn}
    exec(examples("zero-element-graphs.md", "python")[0], names)
    assert names["graph"].is_zero_element_graph()


def test_the_attention_examples(graph, capsys):
    names = {"cudnn": cudnn}
    for code in examples("attention.md", "python"):
        exec(code, names)
    assert capsys.readouterr().out.strip() in code
    graph.sdpa(*qkv(graph), generate_stats=False, score_mod=names["softcap"])[0].set_output(True)
    assert plan(cudnn, graph).get_plan_name().startswith("eng")


def test_the_json_example():
    graph = cudnn.pygraph()
    graph.deserialize(examples("formats.md", "json")[0])
    graph.validate()
    assert graph.query_tensor_attributes_of_uid(2).get_dim() == [1, 8, 8]


def test_the_plot_shows_the_table():
    plot, page = runpy.run_path(str(ROOT / "benchmark" / "plot.py")), ROOT / "docs" / "performance.md"
    assert page.with_suffix(".svg").read_text() == plot["picture"](page.read_text()), "run benchmark/plot.py"
