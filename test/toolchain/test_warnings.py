"""Each compiler sees both standards and both ways of reaching cuDNN, though not every combination."""

import shutil

import pytest
from compiling import INCLUDE, LOADED, NO_JSON, PROGRAMS, compile_cleanly, run, setting, third_party

SOURCE = PROGRAMS / "wide_api.cpp"
DEPRECATED = "-DCUDNN_WARN_DEPRECATED"


@pytest.mark.parametrize(
    ("compiler", "standard", "flags"),
    [
        ("g++", 17, [DEPRECATED]),
        ("g++", 20, [LOADED]),
        ("clang++", 17, [LOADED, DEPRECATED]),
        ("clang++", 20, []),
    ],
)
def test_no_warnings(compiler, standard, flags):
    compile_cleanly(compiler, "-fsyntax-only", *flags, SOURCE, standard=standard)


@pytest.mark.parametrize(("library", "flags"), [("libc++", [LOADED]), ("libstdc++", [NO_JSON])])
def test_a_recent_clang_in_cpp20(library, flags):
    compile_cleanly(setting("RECENT_CLANG"), f"-stdlib={library}", "-fsyntax-only", *flags, SOURCE, standard=20)


def test_no_warnings_from_the_optimizer(tmp_path):
    compile_cleanly("g++", "-O2", NO_JSON, "-S", SOURCE, "-o", tmp_path / "wide_api.s")


@pytest.mark.parametrize(("compiler", "flags"), [("g++", []), ("clang++", [LOADED])])
def test_oldest_cudnn_headers(compiler, flags, tmp_path):
    source = tmp_path / "oldest.cpp"
    source.write_text(f'#include "{SOURCE}"\nstatic_assert(CUDNN_MAJOR == 9 && CUDNN_MINOR == 1);\n')
    compile_cleanly(compiler, "-fsyntax-only", *flags, source, cudnn=setting("OLDEST_INCLUDE"))


@pytest.mark.parametrize(("standard", "flags"), [(17, []), (20, [LOADED, NO_JSON])])
def test_nvcc(standard, flags, tmp_path):
    nvcc = setting("NVCC")
    source = shutil.copy(SOURCE, tmp_path / "wide_api.cu")
    # No -Wpedantic: it objects to the line markers that nvcc itself writes.
    warnings = ["-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra,-Werror"]
    # nvcc puts the toolkit's folder, which may hold another cuDNN, ahead of every -isystem.
    folders = ["-I", INCLUDE, "-I", PROGRAMS, "-I", f"{setting('CUDNN')}/include", *third_party()[2:]]
    result = run(nvcc, f"-std=c++{standard}", *warnings, *flags, *folders, "-c", source, "-o", tmp_path / "wide_api.o")
    assert result.stderr == ""
