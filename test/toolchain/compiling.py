"""Compiles and runs programs, with the paths that tools/test exports."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "include"
PROGRAMS = Path(__file__).with_name("programs")
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
LOADED = "-DNV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING"
NO_JSON = "-DCUDNN_FRONTEND_SKIP_JSON_LIB"


def setting(name):
    name = f"CUDNN_FRONTEND_TEST_{name}"
    return os.environ.get(name) or pytest.skip(f"{name} is not set; tools/test sets it where it can")


def run(*command, status=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, f"{command}\n{result.stdout}\n{result.stderr}"
    return result


def facts(*command, **options):
    """The name=value lines that a program prints."""
    return dict(line.split("=", 1) for line in run(*command, **options).stdout.splitlines() if "=" in line)


def third_party(json=True, cudnn=None):
    folders = [cudnn or Path(setting("CUDNN"), "include"), *setting("CUDA_INCLUDE").split(os.pathsep)]
    folders += [setting("JSON_INCLUDE")] if json else []
    # Naming the compiler's own folder would break the standard library's #include_next.
    return [word for folder in folders if folder != "/usr/include" for word in ("-isystem", folder)]


def compile_cleanly(compiler, *arguments, standard=17, cudnn=None, include=True):
    """Fails on any diagnostic. Returns the standard output."""
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    folders = [*(["-I", INCLUDE] if include else []), *third_party(NO_JSON not in arguments, cudnn)]
    result = run(compiler, f"-std=c++{standard}", *WARNINGS, *folders, *arguments)
    assert result.stderr == ""
    return result.stdout


def needed_libraries(program):
    return re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", program).stdout)
