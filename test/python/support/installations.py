"""Folders that break cuDNN's installation when they come first on the library path, and the command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cudnn

from .graphs import child_environment


def cudnn_folder():
    maps = Path("/proc/self/maps").read_text().splitlines()
    assert cudnn.backend_version()
    return next(Path(line.split(maxsplit=5)[5]).parent for line in maps if "/libcudnn.so" in line)


def first_on_path(folder):
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))}


def linked_cudnn(folder):
    for library in cudnn_folder().glob("libcudnn*.so.9"):
        (folder / library.name).symlink_to(library)
    return first_on_path(folder)


def without(folder, *names):
    """The dynamic loader stops at the first file of a name, so an empty one hides all others."""
    for name in names:
        for file in (folder / f"lib{name}.so{ending}" for ending in ("", ".1", ".9", ".12", ".13")):
            file.unlink(missing_ok=True)
            file.touch()
    return first_on_path(folder)


def stub(file, source):
    """A small shared library."""
    file.unlink(missing_ok=True)
    command = ["g++", "-shared", "-fPIC", "-nostdlib", "-xc", "-", f"-Wl,-soname,{file.name}", "-o", file]
    subprocess.run(command, input=source, text=True, check=True)


def command(*arguments, input="", **environment):
    """Runs `python -m cudnn`. With --json, `facts` is what it printed."""
    line, variables = [sys.executable, "-m", "cudnn", *map(str, arguments)], child_environment(**environment)
    done = subprocess.run(line, env=variables, input=input, capture_output=True, encoding="utf-8", timeout=300)
    assert "Traceback" not in done.stderr and done.returncode >= 0, done.stderr
    done.facts = json.loads(done.stdout) if "--json" in arguments else None
    return done
