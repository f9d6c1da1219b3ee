"""Prints, as JSON, the public names of the importable `cudnn` with the parameters of each callable.

Only dir(), inspect.signature and the signature lines of docstrings are read, so NVIDIA's module stays a black box.
"""

import inspect
import json
import re
import types

import cudnn

CLASSES = ("pygraph", "tensor", "knob", "Graph", "Handle", "DeviceInfo")
# Each of these says "not given", in one implementation or the other.
UNSET = {"None", "NOT_SET", "NONE", "-1", "[]", "()"}


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def plain(default):
    text = re.sub(r"^<?\w+\.([A-Z]\w*)(: \d+>)?$", r"\1", default)
    return "unset" if text in UNSET else text


def from_docstring(name, function):
    """Extension modules write one line for each overload, and so do Python functions that take *args."""
    for line in re.findall(rf"^ *(?:\d+\. )?{name}\((.*)\) ->", function.__doc__ or "", re.MULTILINE):
        while (shorter := re.sub(r"(?<!= )\[[^][]*\]", "", line)) != line:  # Annotations hold commas too.
            line = shorter
        form, kind = [], "both"
        for text in line.split(", "):
            if text == "/":
                form = [(x[0], "position", x[2]) for x in form]
            elif text.startswith("*"):
                kind = "keyword"
            elif (parameter := re.match(r"\w*", text)[0]) not in ("self", ""):
                form.append((parameter, kind, plain(text.partition(" = ")[2]) or None))
        yield form


def overloads(name, function):
    """Lists of (name, how it is passed, default). A `*args` has the name "*"."""
    if not callable(function):
        return []
    if not inspect.isfunction(function):
        made = function.__init__ if isinstance(function, type) else function
        if not inspect.isfunction(made) and (
            found := list(from_docstring(name if made is function else "__init__", made))
        ):
            return found
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    kinds = {"POSITIONAL_ONLY": "position", "POSITIONAL_OR_KEYWORD": "both", "KEYWORD_ONLY": "keyword"}
    takes_any = any(x.kind == x.VAR_POSITIONAL for x in parameters)
    return [
        *(from_docstring(name, function) if takes_any else []),
        [
            (x.name, kinds[x.kind.name], None if x.default is x.empty else plain(repr(x.default)))
            if x.kind.name in kinds
            else ("*", "position", None)
            for x in parameters
            if x.name != "self" and x.kind != x.VAR_KEYWORD
        ],
    ]


def members(prefix, owner):
    return {f"{prefix}.{name}": overloads(name, getattr(owner, name)) for name in public(owner)}


def public_names():
    names = {}
    for name in public(cudnn):
        thing = getattr(cudnn, name)
        home = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
        if (home or "cudnn").partition(".")[0] != "cudnn":
            continue  # An import, such as `os`.
        is_enum = hasattr(thing, "__members__")
        names[name] = [] if is_enum or isinstance(thing, types.ModuleType) else overloads(name, thing)
        if is_enum:
            names |= {f"{name}.{member}": [] for member in thing.__members__}
        elif name in CLASSES:
            names |= members(name, thing)

    # NVIDIA's graphs hand out tensors of a second class, and pass *args on to the methods of a second graph class.
    made = cudnn.pygraph().tensor([1])
    for name, forms in members("tensor", made).items():
        names[name] = names.get(name, []) + forms
    for name, forms in members("pygraph", getattr(cudnn._compiled_module, "backend_graph", None)).items():
        if name not in names or any(x[0] == "*" for form in names[name] for x in form):
            inner = {x[0] for form in forms for x in form}
            names[name] = [[x for x in form if x[0] not in inner] for form in names.get(name, [])] + forms
    return names


def enum_values():
    enums = {name: getattr(getattr(cudnn, name), "__members__", {}) for name in public(cudnn)}
    return {f"{name}.{key}": member.value for name, found in enums.items() for key, member in found.items()}


if __name__ == "__main__":
    print(json.dumps({"file": cudnn.__file__, "names": public_names(), "values": enum_values()}))
