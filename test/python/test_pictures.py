"""Pictures, as DOT and as Graphviz draws them."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import cudnn
from support.attention_case import AttentionGraph
from support.attention_features import FEATURES
from support.graphs import matmul_bias_gelu, qkv
from support.operations import CASES, Case
from support.planning import new_graph, plan

NAMES = {
    'say "hi"': None,
    "a\\": None,
    '\\"]; x -> y [label="\\N\\G\\l': None,
    "<b>x</b>]]><script>alert(1)</script><!--": None,
    "&amp; &#10; &lt &nbsp; &": None,
    "{a|b} 'c' % é 注意 🙂": None,
    "two\nlines\r\0\x1b\x7f": "two\\x0alines\\x0d\\x00\\x1b\\x7f",
    "\x85\uffff": "\\xc2\\x85\\xef\\xbf\\xbf",
    "é" * 20000: "é" * 120 + "...",
}


def shown(graph, expand=False):
    """The lines of each box, arrow and cluster, and all lines."""
    root = ElementTree.fromstring(graph.to_svg(expand))
    tags = {x.tag.partition("}")[2] for x in root.iter()}
    assert tags <= {"svg", "g", "title", "text", "path", "polygon"}
    found = {
        kind: [[text.text for text in x.findall("{*}text")] for x in root.findall(f".//{{*}}g[@class='{kind}']")]
        for kind in ("node", "edge", "cluster")
    }
    return found | {"all": [text.text for text in root.findall(".//{*}text")]}


def attention(graph, **options):
    def softcap(inner, scores):
        return inner.tanh(inner.div(scores, inner.tensor_scalar(30.0)))

    graph.sdpa(*qkv(graph), generate_stats=False, score_mod=softcap, name="attn", **options)[0].set_output(True)
    return graph


@pytest.mark.graphviz
def test_arrows_have_the_inferred_types_and_shapes(graph):
    matmul_bias_gelu(graph)
    found = shown(graph)
    assert len(found["node"]) == 7 and ["matmul", "'product'"] in found["node"]
    assert sorted(found["edge"]) == [
        ["A", "HALF [2,72,40]"],
        ["B", "HALF [2,40,56]"],
        ["IN_0", "FLOAT [2,72,56]"],
        ["IN_0", "FLOAT [2,72,56]"],
        ["IN_1", "HALF [1,1,56]"],
        ["OUT_0", "HALF [2,72,56]"],
    ]


@pytest.mark.graphviz
def test_attention_is_one_box_with_its_score_mod_as_a_cluster(graph):
    found = shown(attention(graph, use_causal_mask=True))
    assert ["sdpa", "'attn'", "right_bound: 0"] in found["node"] and "matmul" not in found["all"]
    assert found["cluster"] == [["score_mod of 'attn'"]] and ["score_mod", "FLOAT [2,4,128,128]"] in found["edge"]


@pytest.mark.per_version
@pytest.mark.graphviz
def test_expanded_attention_is_its_primitives(graph):
    found = shown(attention(graph, implementation=cudnn.attention_implementation.COMPOSITE), expand=True)
    assert found["all"].count("matmul") == 2 and "pointwise TANH_FWD" in found["all"] and "sdpa" not in found["all"]
    assert ["B (view)", "HALF [2,4,64,128]"] in found["edge"]


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
@pytest.mark.graphviz
def test_names_stay_text(name):
    graph = new_graph(cudnn, name=name)
    graph.relu(graph.tensor([1, 8, 8], name=name), name=name).set_name("y").set_output(True)
    found, expected = shown(graph), NAMES[name] or name
    assert (len(found["node"]), len(found["edge"])) == (3, 2)
    assert [expected] in found["node"] and found["all"].count(expected) == 2
    assert any(line.startswith(f"'{expected[:100]}") for line in found["all"])
    assert json.loads(repr(graph))["nodes"][0]["name"] == name


@pytest.mark.graphviz
def test_bytes_that_are_no_utf8_are_spelled_out(graph):
    graph.relu(graph.tensor([1, 8, 8], name=b"a\xff\xc3\xed\xa0\x80"))
    assert ["a\\xff\\xc3\\xed\\xa0\\x80"] in shown(graph)["node"]


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.graphviz
def test_an_invalid_graph_shows_its_error(graph, expand):
    graph.relu(graph.matmul(graph.tensor([1, 8, 16]), graph.tensor([1, 32, 8]), name="mm"))
    found = shown(graph, expand)
    assert "matmul 'mm': the inner dims 16 and 32 must be equal" in " ".join(found["all"])
    assert ["IN_0", "? [?]"] in found["edge"] and ["1::OUT_0", "virtual"] in found["node"]


@pytest.mark.graphviz
def test_cycles_and_missing_ports_are_drawn(graph):
    graph.relu(graph.relu(graph.add(graph.tensor([1, 8, 8]), graph.tensor([1, 8, 8]))))
    saved = json.loads(repr(graph))
    first, _, last = saved["nodes"]
    first["inputs"] = {"IN_0": last["outputs"]["OUT_0"], "IN_1": first["outputs"]["OUT_0"]}
    saved["nodes"].append({"tag": "MATMUL", "name": "empty"})
    graph.deserialize(json.dumps(saved))
    found = shown(graph)
    assert len(found["edge"]) == 4 and ["matmul", "'empty'", "A: null", "B: null"] in found["node"]


def test_drawing_changes_nothing():
    drawn, untouched = (attention(new_graph(cudnn)) for _ in range(2))
    for step in (repr, cudnn.pygraph.validate, lambda graph: plan(cudnn, graph, compile_kernels=False)):
        step(drawn), step(untouched)
        assert drawn.to_dot() != drawn.to_dot(expand=True)
        assert (repr(drawn), drawn.key()) == (repr(untouched), untouched.key())
        assert drawn.get_execution_plan_count() == untouched.get_execution_plan_count()


def test_a_zero_element_graph_is_not_expanded(graph):
    graph.sdpa(*qkv(graph, b=0), generate_stats=False)[0].set_output(True)
    assert "Not expanded: a tensor has no elements" in graph.to_dot(expand=True)


def check_picture(graph, expand):
    """All that is drawn hangs together, and Graphviz draws all of it."""
    dot = graph.to_dot(expand)
    if "Not expanded" in dot:
        return
    boxes = dict(re.findall(r"^  (n\d+) \[(.*)", dot, re.MULTILINE))
    arrows = re.findall(r"^  (n\d+) -> (n\d+) (.*)", dot, re.MULTILINE)
    assert boxes and {end for arrow in arrows for end in arrow[:2]} == set(boxes)
    assert not any("?" in text for *_, text in arrows)
    assert not any("virtual" in boxes[box] for box in boxes.keys() - {target for _, target, _ in arrows})
    found = shown(graph, expand)
    assert [len(found[kind]) for kind in ("node", "edge", "cluster")] == [
        len(boxes),
        len(arrows),
        dot.count("subgraph "),
    ]


@pytest.mark.graphviz
@pytest.mark.parametrize("name", CASES)
def test_every_operation(name):
    graph = Case(cudnn, name).graph
    check_picture(graph, False), check_picture(graph, True)


@pytest.mark.graphviz
@pytest.mark.per_version
def test_every_attention_feature():
    expanded = 0
    for case in FEATURES.values():
        for backward in (False, True)[: 1 + case.training]:
            try:
                graph = AttentionGraph(cudnn, new_graph(cudnn), case, backward).graph
            except cudnn.cudnnGraphNotSupportedError:
                continue
            check_picture(graph, False), check_picture(graph, True)
            expanded += "Not expanded" not in graph.to_dot(True)
    assert expanded > len(FEATURES)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (None, "needs Graphviz.*`dot` cannot be run.*install graphviz"),
        ("echo '<svg'; echo 'out of memory' >&2; exit 1", "status 1: out of memory"),
        ("exit 0", "drew no picture"),
    ],
)
def test_a_dot_that_is_absent_or_fails_is_named(graph, tmp_path, monkeypatch, script, words):
    if script:
        (tmp_path / "dot").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "dot").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    matmul_bias_gelu(graph)
    with pytest.raises(RuntimeError, match=words):
        graph.to_svg()
    with pytest.warns(UserWarning, match=words):
        assert graph._repr_svg_() is None
    assert graph.to_dot().startswith("digraph")


@pytest.mark.graphviz
def test_the_example_of_the_manual():
    page, names = (Path(__file__).parents[2] / "docs" / "debugging.md").read_text(), {"cudnn": cudnn}
    exec(page.partition("## Pictures")[2].split("```python\n")[1].split("```")[0], names)
    assert "HALF [2,8,512,64]" in names["dot"] and "Not expanded" not in names["svg"] and ">sdpa<" not in names["svg"]


@pytest.mark.graphviz
def test_notebooks_get_a_picture_unless_it_is_empty_or_huge(graph):
    assert graph._repr_svg_() is None
    y = matmul_bias_gelu(graph).y
    assert graph._repr_svg_() == graph.to_svg() and graph.to_svg().startswith("<svg")
    for _ in range(300):
        y = graph.relu(y)
    assert graph._repr_svg_() is None
