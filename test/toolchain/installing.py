"""Builds distributions and installs them into new environments, away from the checkout."""

import os
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

from compiling import PROGRAMS, ROOT, run

FOLDERS = ("benchmark", "cmake", "docs", "include", "python", "samples", "test", "tools")
_SEARCH = ("PYTHONPATH", "CUDNN_PATH", "CUDAToolkit_ROOT", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")


def copy_of_checkout(target):
    """Builds leave files in their source tree, and setuptools trusts the list of files that an earlier one left."""
    for name in FOLDERS:
        shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("*.egg-info"))
    for file in ROOT.iterdir():
        if file.is_file() and file.name != ".git":
            shutil.copy(file, target)
    return target


def backend(hook, source, *arguments, **variables):
    """Calls the build backend as pip does, and returns its answer as text."""
    code = f"import sys; sys.path.insert(0, 'tools'); import pip_backend; print(pip_backend.{hook}(*sys.argv[1:]))"
    return run(sys.executable, "-c", code, *arguments, cwd=source, env=os.environ | variables).stdout.splitlines()[-1]


def stand_in(folder, name, version, requires=(), files=None):
    """A wheel that has the name of another project, and only these requirements and files."""
    stem = f"{name.replace('-', '_')}-{version}"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requires)]
    files = {
        **(files or {}),
        f"{stem}.dist-info/METADATA": "\n".join(["Metadata-Version: 2.1", *fields, ""]),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/RECORD": "",
    }
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{file},,\n" for file in files)
    wheel = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    return wheel


class Environment:
    """A virtual environment whose programs know nothing of the checkout. They keep the library path."""

    def __init__(self, folder, **variables):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        self.folder, self.python = folder, folder / "bin" / "python"
        (self.site,) = folder.glob("lib/python*/site-packages")
        self.variables = {name: value for name, value in os.environ.items() if name not in _SEARCH} | variables

    def run(self, *arguments, **options):
        return run(self.python, *arguments, cwd=self.folder, env=self.variables, **options)

    def pip(self, *arguments, **options):
        command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", self.python, *arguments]
        return run(*command, cwd=self.folder, env=self.variables, **options).stdout

    def shell(self, *commands, folder=None, **variables):
        """As a user would type them with this environment active."""
        pip = shlex.join([sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", str(self.python)])
        script = "\n".join(
            [f'pip() {{ {pip} "$@"; }}', f"PATH={shlex.quote(str(self.python.parent))}:$PATH", *commands]
        )
        return run("bash", "-ec", script, cwd=folder or self.folder, env=self.variables | variables).stdout

    def install(self, *wheels):
        self.pip("install", "--no-index", "--no-compile", *wheels)
        return self

    def value(self, expression):
        return self.run("-W", "error", "-c", f"import cudnn; print({expression})").stdout.strip()

    def attend(self):
        """Runs attention or, with no GPU, builds it. Returns what the program says of itself."""
        program = shutil.copy(PROGRAMS / "installed.py", self.folder)
        printed = dict(line.split("=", 1) for line in self.run("-W", "error", program).stdout.splitlines())
        assert Path(printed["package"]) == self.site / "cudnn" and printed["plan"].startswith("eng")
        assert printed.get("right", "no GPU") == (
            "32768" if os.environ["CUDNN_FRONTEND_TEST_GPU"] == "True" else "no GPU"
        )
        return printed

    def attend_with_its_own_libraries(self, major):
        """All but the driver comes from the extra."""
        files = [Path(file) for file in self.attend()["libraries"].split(":")]
        outside = [file for file in files if self.site not in file.parents]
        assert [file for file in outside if not file.name.startswith("libcuda.so")] == []
        assert {"libcudnn.so.9", f"libcudart.so.{major}", f"libnvrtc.so.{major}"} <= {file.name for file in files}
