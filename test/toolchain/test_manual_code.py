"""The manual's C++ runs, its build commands work, and the classes and setters that the reference names exist.

With no GPU, the examples build for the H100 profile, and each ends where it first needs a handle.
"""

import json
import os
import re
from pathlib import Path

import pytest
from compiling import PROGRAMS, ROOT, compile_cleanly, facts, run, setting
from installing import copy_of_checkout

from support.manual import attribute_rows, blocks
from support.manual_commands import commands_of

INCLUDES = re.compile(r"^#include .*", re.MULTILINE)
# A block that includes a header defines a function, which is called in this way. Any other block is statements.
CALLS = {
    "attend": "return attend(handle, pointers, workspace);",
    "fastest": """
        fe::GeneratorSource const source = [](fe::OperationGraph& asked) {
            fe::EngineConfigList configs;
            fe::get_heuristics_list<1>({"heuristics_mode_a"}, asked, fe::allowAllConfig, configs);
            return configs;
        };
        fe::EngineConfigGenerator generator(1, &source);
        auto convolution = new_convolution();
        fe::VariantPackBuilder pack;
        pack.setDataPointers(3, addresses).setUids(3, uids).setWorkspacePointer(workspace);
        fastest(handle, convolution, generator, pack.build(), WORKSPACE_BYTES);
    """,
}
ERRATA = """
    if (!fe::check_errata(nlohmann::json::parse(R"({})"), "ConvFwd_ADD_eng5_k2=1", handle, [] {{ return true; }}))
        return {{fe::error_code_t::INVALID_VALUE, "the rule does not match the tag that the page gives"}};
"""


def placed(index, block, has_gpu):
    """The block as the function `given::example_<index>`."""
    code = ERRATA.format(block.code) if block.language == "json" else INCLUDES.sub("", block.code)
    if not has_gpu:
        code = re.sub(r"fe::graph::Graph (\w+);", r"auto \1 = given::new_graph();", code)
        code = code.replace(".setHandle(handle)", ".setDeviceProperties(given::profile)")
    code, outside = f"#line {block.line} {json.dumps(str(block.page))}\n{code}", ""
    if INCLUDES.search(block.code):
        (name,) = re.findall(r"(?m)^\w[\w:]* (\w+)\(", block.code)
        assert name in CALLS, f"nothing calls {name} of {block}"
        code, outside = f"using page_{index}::{name};\n{CALLS[name]}", f"namespace page_{index} {{\n{code}}}\n"
    return f"{outside}namespace given {{ fe::error_t example_{index}() {{\n{code}\nreturn {{}}; }} }}\n"


def test_the_cpp_of_the_manual(tmp_path):
    examples = blocks("cpp") + [block for block in blocks("json") if '"rules"' in block.code]
    has_gpu = setting("GPU") == "True"
    parts = ['#include "manual.h"', "#include <nlohmann/json.hpp>"]
    parts += [line for x in examples for line in INCLUDES.findall(x.code)]
    for _, name, setters in attribute_rows():
        members = "".join(f"using {name}::{setter}; " for setter in setters)
        parts.append(f"struct Has_{name} : cudnn_frontend::graph::{name} {{ {members}}};")
    parts += [placed(index, block, has_gpu) for index, block in enumerate(examples)]
    reports = "".join(f'given::report("{x}", given::example_{index});' for index, x in enumerate(examples))
    parts.append(f"int main(int, char** words) {{ if (given::set_up(words[1]).is_bad()) return 1; {reports} }}")
    source, program = tmp_path / "manual.cpp", tmp_path / "manual"
    source.write_text("\n".join(parts))
    libraries = [Path(setting("CUDNN"), "lib/libcudnn.so.9"), setting("CUDART"), "-ldl"]
    unused = ["-Wno-unused-variable", "-Wno-unused-but-set-variable"]  # An example may leave a result unused.
    compile_cleanly("g++", *unused, "-I", PROGRAMS, source, *libraries, "-o", program)

    printed = facts(program, ROOT / "python/cudnn/devices/h100.json", cwd=tmp_path)
    assert list(printed) == list(map(str, examples))
    ends = "OK" if has_gpu else "OK|.*handle is null.*"
    assert {name: text for name, text in printed.items() if not re.fullmatch(ends, text)} == {}


def test_the_cmake_of_the_manual_is_that_of_the_project_that_the_tests_build():
    project = Path(__file__).with_name("consumer").joinpath("CMakeLists.txt").read_text()
    for block in blocks("cmake"):
        assert re.sub(r" *#.*", "", block.code).replace("(app ", "(consumer ") in project


def test_the_cmake_commands_of_the_samples(tmp_path):
    json_root = Path(setting("JSON_INCLUDE")).parent
    variables = os.environ | {"CUDNN_PATH": setting("CUDNN"), "nlohmann_json_ROOT": str(json_root)}
    script = "\n".join(commands_of("test_the_cmake_commands_of_the_samples"))
    assert "plan eng" in run("bash", "-ec", script, cwd=copy_of_checkout(tmp_path), env=variables).stdout


def test_the_command_that_repeats_a_run():
    (command,) = commands_of("test_the_command_that_repeats_a_run")
    if "9.14.0" not in setting("RUNTIMES") or not (ROOT / command.split()[-1]).exists():
        pytest.skip("it needs the C++ tests and cuDNN 9.14")
    done = run("bash", "-c", f"LD_DEBUG=files {command} 'a race ranks*'", cwd=ROOT)
    assert "All tests passed" in done.stdout
    assert re.search(r"calling init: \S*/build/cudnn/9\.14\.0/lib/libcudnn\.so", done.stderr)
