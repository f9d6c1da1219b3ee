"""What `help` and an editor show: each public name has a docstring, and the stubs have the module's parameters."""

import ast
import inspect
import re
from pathlib import Path

import cudnn
from cudnn import _compiled_module as native

# What pybind11 writes by itself: signatures, and the members of an enum.
GENERATED = re.compile(r"^(\d+\. )?\w+\(.*\).*$|^Overloaded function\.$|^Members:(.|\n)*|^--$", re.MULTILINE)


def public(prefix, owner):
    names = getattr(owner, "__all__", None) or [name for name in dir(owner) if not name.startswith("_")]
    if hasattr(owner, "__members__"):
        return
    for name in names:
        member = getattr(owner, name, None)
        foreign = not (getattr(member, "__module__", None) or "cudnn").startswith("cudnn")
        if inspect.ismodule(member) and member.__name__ != f"{prefix}.{name}":
            continue
        if not foreign and (callable(member) or inspect.ismodule(member) or isinstance(member, property)):
            yield f"{prefix}.{name}", member
            if inspect.isclass(member) or inspect.ismodule(member):
                yield from public(f"{prefix}.{name}", member)


def test_every_public_name_has_a_docstring():
    members = dict(public("cudnn", cudnn))
    assert {"cudnn.pygraph.sdpa", "cudnn.tensor.dim", "cudnn.plan_cache.clear", "cudnn.data_type"} <= set(members)
    assert [name for name, member in members.items() if not GENERATED.sub("", member.__doc__ or "").strip()] == []


def stubbed_keywords(body, owner):
    for node in body:
        if isinstance(node, ast.ClassDef) and hasattr(owner, node.name):
            yield from stubbed_keywords(node.body, getattr(owner, node.name))
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            yield (owner, node.name), {each.arg for each in node.args.args + node.args.kwonlyargs} - {"self"}


def test_the_stubs_have_the_keywords_of_the_module():
    """mypy.stubtest cannot read pybind11's signatures."""
    stubbed = {}
    for key, keywords in stubbed_keywords(
        ast.parse(Path(native.__file__).with_name("_compiled_module.pyi").read_text()).body, native
    ):
        stubbed.setdefault(key, set()).update(keywords)
    assert len(stubbed) > 80
    for (owner, name), keywords in stubbed.items():
        member = getattr(owner, name)
        signatures = re.findall(rf"^(?:\d+\. )?{name}\((.*)\)", member.__doc__ or "", re.MULTILINE)
        found = set(re.findall(r"(?:^|, )(\w+): ", ", ".join(signatures)))
        if getattr(member, "__text_signature__", None):
            found = set(inspect.signature(member).parameters)
        assert {each for each in found if not re.fullmatch(r"self|arg\d+", each)} == keywords, name
