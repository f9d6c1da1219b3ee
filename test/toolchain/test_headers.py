import re

import pytest
from compiling import INCLUDE, NO_JSON, WARNINGS, compile_cleanly, run, third_party

LIBRARY = INCLUDE / "cudnn_frontend"
LAYERS = [
    "core",
    "backend",
    "model",
    "store",
    "kernel",
    "run",
    "node",
    "faults",
    "plan",
    "inspect",
    "legacy",
    "gradient",
]
FORWARDING = [
    "cudnn_frontend_shim.h",
    "cudnn_frontend_utils.h",
    "cudnn_frontend/graph_helpers.h",
    "cudnn_frontend/graph_interface.h",
    "cudnn_frontend/graph_properties.h",
]
LEGACY_FORWARDING = (
    "find_plan get_plan EngineConfig Errata ExecutionPlan Filters Heuristics MatMulDesc Operation OperationGraph "
    "PointWiseDesc Tensor VariantPack ConvDesc Engine EngineConfigGenerator EngineFallbackList ExecutionPlanCache "
    "Logging ReductionDesc Reorder_Tensor Resample Rng"
)


@pytest.mark.parametrize("header", FORWARDING)
def test_forwarding_header_alone_and_again_in_a_namespace(header, tmp_path):
    """The library is not on the include path, so its headers must find each other by relative paths."""
    source = tmp_path / "user.cpp"
    source.write_text(
        f'#include "{INCLUDE / header}"\n'
        "static_assert(sizeof(cudnn_frontend::graph::Graph) > 0 && CUDNN_FRONTEND_VERSION > 0);\n"
        f'namespace user {{\n#include "{INCLUDE / "cudnn_frontend.h"}"\n'
        "static_assert(std::is_same_v<cudnn_frontend::graph::Graph, ::cudnn_frontend::graph::Graph>);\n}\n"
    )
    compile_cleanly("g++", "-fsyntax-only", NO_JSON, source, include=False)


@pytest.mark.parametrize("name", LEGACY_FORWARDING.split())
def test_legacy_forwarding_header_is_like_the_others(name):
    assert (INCLUDE / f"cudnn_frontend_{name}.h").read_bytes() == (INCLUDE / FORWARDING[0]).read_bytes()


def test_device_properties_header_alone():
    compile_cleanly(
        "g++", "-fsyntax-only", NO_JSON, "-include", LIBRARY / "backend/device_properties.h", "-xc++", "/dev/null"
    )


@pytest.mark.parametrize("skipped", [False, True])
def test_nlohmann_is_included_unless_skipped(skipped):
    """The list of dependencies tells, even where nlohmann is in a folder that the compiler always searches."""
    files = compile_cleanly("g++", "-M", *([NO_JSON] if skipped else []), "-xc++", INCLUDE / "cudnn_frontend.h")
    assert ("nlohmann/json.hpp" in files) != skipped


def test_a_program_without_json_needs_no_nlohmann(tmp_path):
    source = tmp_path / "user.cpp"
    source.write_text(
        "#include <cudnn_frontend.h>\n"
        "#if __has_include(<nlohmann/json.hpp>) == defined(CUDNN_FRONTEND_SKIP_JSON_LIB)\n#error\n#endif\n"
        "std::string text() { return cudnn_frontend::graph::Graph().print(); }\n"
    )
    result = run("g++", "-std=c++17", *WARNINGS, "-I", INCLUDE, *third_party(json=False), "-fsyntax-only", source)
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("before", "after"),
    [("#define CUDNN_FRONTEND_UNUSED(v) (void)(v)", ""), ("", "#define CUDNN_FRONTEND_UNUSED(X) ((void)X)")],
)
def test_a_program_may_define_the_unused_macro(before, after, tmp_path):
    source = tmp_path / "user.cpp"
    source.write_text(f"{before}\n#include <cudnn_frontend.h>\n{after}\nCUDNN_FRONTEND_UNUSED(mine)\n")
    assert "(void)" in compile_cleanly("g++", "-E", "-P", NO_JSON, source).splitlines()[-1]


def layer(file):
    """The version header is below every layer, and the files outside the layers' folders are above them."""
    if file == INCLUDE / "cudnn_frontend_version.h":
        return -1
    return next((index for index, name in enumerate(LAYERS) if LIBRARY / name in file.parents), len(LAYERS))


def test_a_layer_includes_no_later_layer():
    assert {folder.name for folder in LIBRARY.iterdir() if folder.is_dir()} == set(LAYERS)
    includes = [
        (file, (file.parent / name).resolve())
        for file in INCLUDE.rglob("*.*")
        for name in re.findall(r'^\s*#\s*include "(.*)"', file.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    assert includes
    assert [(file, target) for file, target in includes if not target.is_file() or layer(target) > layer(file)] == []
    beneath_legacy = {target.parent.name for file, target in includes if file.parent.name == "legacy"}
    assert beneath_legacy == {"core", "backend", "faults", "legacy"}


def test_the_preprocessed_size_of_the_library_stays_small():
    """A user compiles all of it. Unlike a time, this size is the same in every run."""
    own, size = False, 0
    for line in compile_cleanly(
        "g++", "-E", "-include", INCLUDE / "cudnn_frontend.h", "-xc++", "/dev/null"
    ).splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            own = marker[1].startswith(str(INCLUDE))
        elif own:
            size += len("".join(line.split()))
    assert 100_000 < size < 880_000, "check benchmark/compile_time.py before you raise the bound"
