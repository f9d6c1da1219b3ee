"""The manual's links lead somewhere, and its examples work."""

import re
import runpy
from pathlib import Path

import pytest

import cudnn
from support.graphs import qkv
from support.planning import plan

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "llms.txt", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]+))?\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("index", ["README.md", "llms.txt"])
def test_every_page_is_indexed(index):
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in (ROOT / index).read_text()] == []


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
