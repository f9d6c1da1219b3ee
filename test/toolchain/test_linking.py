import json
import os
from pathlib import Path

import pytest
from compiling import (
    LOADED,
    NO_JSON,
    PROGRAMS,
    ROOT,
    compile_cleanly,
    facts,
    needed_libraries,
    run,
    setting,
    third_party,
)

from support.manual_commands import commands_of


def nvidia_libraries(program):
    return {name.split(".")[0] for name in needed_libraries(program) if name.startswith(("libcu", "libnv"))}


def test_files_with_and_without_exceptions_share_a_linked_program(tmp_path):
    objects = [tmp_path / "with.o", tmp_path / "without.o"]
    compile_cleanly("g++", NO_JSON, "-c", PROGRAMS / "with_exceptions.cpp", "-o", objects[0])
    no_exceptions = ["-fno-exceptions", "-DNV_CUDNN_DISABLE_EXCEPTION"]
    compile_cleanly("g++", NO_JSON, *no_exceptions, "-c", PROGRAMS / "without_exceptions.cpp", "-o", objects[1])
    libraries = ["-Wl,--no-as-needed", Path(setting("CUDNN"), "lib/libcudnn.so.9"), setting("CUDART"), "-ldl"]

    # The linker keeps the first copy of an inline function, so each order can fail in its own way.
    for order in (objects, objects[::-1]):
        program = tmp_path / "program"
        compile_cleanly("g++", *order, *libraries, "-o", program)
        printed = facts(program)
        assert "layer" in printed.pop("message")
        assert printed == {
            "with, v0": "thrown",
            "without, v0": "2000",
            "with, sm75": "thrown",
            "without, sm75": "GRAPH_NOT_SUPPORTED",
            "with, sm90": "OK",
            "without, sm90": "OK",
        }
        assert nvidia_libraries(program) == {"libcudnn", "libcudart"}


def test_a_program_of_the_oldest_headers_behaves_alike_on_newer_runtimes(tmp_path):
    program, headers = tmp_path / "program", setting("OLDEST_INCLUDE")
    libraries = [Path(setting("CUDNN"), "lib/libcudnn.so.9"), setting("CUDART"), "-ldl"]
    compile_cleanly("g++", NO_JSON, PROGRAMS / "old_headers.cpp", *libraries, "-o", program, cudnn=headers)

    keys = set()
    for version, path in json.loads(setting("RUNTIMES")).items():
        printed = facts(program, env={**os.environ, "LD_LIBRARY_PATH": path})
        major, minor, patch = map(int, version.split("."))
        keys.add(printed.pop("key"))
        assert printed == {
            "headers": "90101",
            "runtime": str(10000 * major + 100 * minor + patch),
            "validate": "OK",
            "v0": "0",
            "newer": "GRAPH_NOT_SUPPORTED: overriding shapes needs cuDNN 9.21.0; "
            f"compiled against 9.1.1, running {version}",
            **({"run": "OK", "right": "32768"} if setting("GPU") == "True" else {}),
        }
    assert len(keys) == 1


def test_a_loaded_program_starts_without_cudnn_and_gets_it_late(tmp_path):
    program = tmp_path / "program"
    compile_cleanly("g++", NO_JSON, LOADED, PROGRAMS / "late_loading.cpp", "-ldl", "-o", program)
    assert nvidia_libraries(program) == set()

    printed = facts(program, ROOT / "python/cudnn/devices/h100.json")
    assert printed["empty"] == "OK"
    assert printed["loaded"] == "0"
    assert printed["before"].startswith("thrown: ")
    assert "cuDNN 9 is not loaded" in printed["before"]
    assert printed["after"] == "OK"
    assert printed["version"] == setting("VERSION")


def test_a_sample_needs_only_the_plain_compiler_line(tmp_path):
    links = {"libcudnn.so": Path(setting("CUDNN"), "lib/libcudnn.so.9"), "libcudart.so": setting("CUDART")}
    for name, target in (links | {name: ROOT / name for name in ("include", "samples", "python")}).items():
        (tmp_path / name).symlink_to(target)
    # As if CUDA and cuDNN were installed where the compiler looks.
    found = {"CPLUS_INCLUDE_PATH": os.pathsep.join(map(str, third_party()[1::2])), "LIBRARY_PATH": str(tmp_path)}
    (command,) = commands_of("test_a_sample_needs_only_the_plain_compiler_line")
    printed = run("bash", "-c", command, cwd=tmp_path, env=os.environ | found | {"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert "building for the bundled H100 profile" in printed


@pytest.mark.parametrize("flag", ["-fno-exceptions", "-DNV_CUDNN_DISABLE_EXCEPTION"])
def test_either_flag_alone_turns_exceptions_off(flag):
    macros = compile_cleanly(
        "g++", flag, NO_JSON, "-E", "-dM", "-xc++", "-include", "cudnn_frontend/core/config.h", os.devnull
    )
    assert "#define CUDNN_FRONTEND_EXCEPTIONS 0\n" in macros


def test_a_macro_keeps_the_log_off(tmp_path):
    source = tmp_path / "log.cpp"
    main = 'int main() { cudnn_frontend::detail::log_line({"heard"}); }'
    source.write_text(f"#include <cudnn_frontend/core/log.h>\n{main}")
    variables = os.environ | {"CUDNN_FRONTEND_LOG_INFO": "1", "CUDNN_FRONTEND_LOG_FILE": "stdout"}
    for flags in ([], ["-DNV_CUDNN_FRONTEND_DISABLE_LOGGING"]):
        compile_cleanly("g++", *flags, source, "-o", tmp_path / "log")
        assert ("heard" in run(tmp_path / "log", env=variables).stdout) == (not flags)
