"""The manual's links lead somewhere, it lists what the code has, and its examples give what it says.

with_torch/test_manual.py runs the Python blocks, and test/toolchain/test_manual_code.py the C++ and CMake ones.
support/manual_commands.py names the test of each shell command.
"""

import inspect
import json
import re
import runpy

import pytest

import cudnn
from cudnn._graph.operands import operations
from support.manual import PAGES, ROOT, attribute_rows, blocks, broken_links, name_of, output_of, prose
from support.manual_commands import TESTS, commands_of, untaken

REFERENCE = (ROOT / "docs/operations.md").read_text()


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
def test_every_sample_is_indexed_and_each_in_cpp_is_also_in_python(index):
    text = (ROOT / index).read_text()
    in_cpp = {path.stem for path in ROOT.glob("samples/cpp/*.cpp")}
    topics = in_cpp | {path.stem for path in ROOT.glob("samples/python/[!_]*.py")}
    assert set(re.findall(r"cpp/(\w+)\.cpp\)", text)) == in_cpp
    assert set(re.findall(r"python/([a-z]\w*)\.py\)", text)) == topics


def not_run(pages):
    """The first line of each block that no test takes."""
    outputs = [output_of(block) for block in blocks("python", pages)]

    def is_taken(block):
        if block.language == "sh":
            return not untaken(block)
        if block.language == "json":
            return bool({"json_version", "rules"} & set(json.loads(block.code)))
        return block.language in ("python", "cpp", "cmake") or block in outputs

    return [block.code.partition("\n")[0] for block in blocks(pages=pages) if not is_taken(block)]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "llms.txt"], ids=name_of)
def test_every_block_is_run(page):
    assert not_run([page]) == []
    assert re.findall(r"(?m)(?<=\n\n)(?: {4}|\t).*", prose(page)) == [], (
        "an indented block needs a fence and a language"
    )


def test_a_block_that_nothing_runs_is_found(tmp_path):
    page = tmp_path / "page.md"
    made = [("python", "print(1)"), ("text", "1"), ("text", "2"), ("", "3"), ("py", "4"), ("json", "{}")]
    made += [("sh", "tools/test  # Tests"), ("sh", "tools/test\nmake")]
    page.write_text("".join(f"```{language}\n{code}\n```\n\n" for language, code in made))
    assert not_run([page]) == ["2", "3", "4", "{}", "tools/test"]


def test_the_test_of_each_command_exists():
    source = "".join(path.read_text() for path in ROOT.glob("test/**/test_*.py"))
    assert [test for test in TESTS if not commands_of(test) or f"def {test}(" not in source] == []


@pytest.mark.parametrize("block", [block for block in blocks("json") if "json_version" in block.code], ids=str)
def test_a_graph_in_json(block):
    graph = cudnn.pygraph()
    graph.deserialize(block.code)
    graph.validate()
    assert [x.dim for x in graph.get_outputs()] == [[1, 8, 8]]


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


def test_the_plot_shows_the_table():
    plot, page = runpy.run_path(str(ROOT / "benchmark" / "plot.py")), ROOT / "docs" / "performance.md"
    assert page.with_suffix(".svg").read_text() == plot["picture"](page.read_text()), "run benchmark/plot.py"
