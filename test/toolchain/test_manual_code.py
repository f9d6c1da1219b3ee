"""Every C++ block of the manual compiles, and the classes and setters that the reference names exist."""

import json
import re

from compiling import compile_cleanly

from support.manual import attribute_rows, blocks

INCLUDES = re.compile(r"^#include .*", re.MULTILINE)
# What a block that is only statements may use. A block that includes a header must stand alone.
GIVEN = """
namespace given {
namespace fe = cudnn_frontend;
extern cudnnHandle_t handle;
extern fe::graph::Graph graph;
extern std::unordered_map<int64_t, void*> pointers;
extern void *workspace, *addresses[3];
extern int64_t uids[3];
extern fe::Tensor x, w, y;
extern fe::ConvDesc window;
}
"""


def placed(index, block):
    code = f"#line {block.line} {json.dumps(str(block.page))}\n{INCLUDES.sub('', block.code)}"
    if INCLUDES.search(block.code):
        return f"namespace block_{index} {{\n{code}}}\n"
    return f"namespace given {{ fe::error_t block_{index}() {{\n{code}return {{}}; }} }}\n"


def test_the_cpp_of_the_manual(tmp_path):
    examples = blocks("cpp")
    assert examples
    parts = ["#include <cudnn_frontend.h>", *(line for x in examples for line in INCLUDES.findall(x.code)), GIVEN]
    for _, name, setters in attribute_rows():
        members = "".join(f"using {name}::{setter}; " for setter in setters)
        parts.append(f"struct Has_{name} : cudnn_frontend::graph::{name} {{ {members}}};")
    source = tmp_path / "manual.cpp"
    source.write_text("\n".join([*parts, *(placed(*pair) for pair in enumerate(examples))]))
    # An example may leave a result unused, and a `main` inside a namespace is an ordinary function.
    compile_cleanly(
        "g++", "-fsyntax-only", "-Wno-unused-variable", "-Wno-unused-but-set-variable", "-Wno-return-type", source
    )
