"""The package clients. Each route fills one folder, and uses the registry that its client is configured for."""

from __future__ import annotations

import shutil
import sys
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .project import SetupError
from .steps import capture

Route = Callable[[Path], None]


def _run(command: Sequence[str | Path], variables: Mapping[str, str] = {}, cwd: Path | None = None) -> None:
    result = capture(command, variables, cwd)
    if result.returncode:
        tail = "\n".join(result.stdout.strip().splitlines()[-6:])
        raise SetupError(f"{Path(command[0]).name} failed:\n{tail}")


def _pip(verb: str, *arguments: str | Path) -> None:
    # Few retries, so that a machine with no network fails soon.
    options = ["--quiet", "--no-input", "--no-cache-dir", "--only-binary=:all:", "--retries=2"]
    _run([sys.executable, "-m", "pip", verb, "--disable-pip-version-check", *options, *arguments])


def pip_install(*requirements: str, dependencies: bool = False) -> Route:
    def fill(folder: Path) -> None:
        options = [] if dependencies else ["--no-deps"]
        _pip("install", "--no-compile", "--no-user", "--target", folder, *options, *requirements)

    return fill


def wheel_files(requirement: str, prefix: str) -> Route:
    """Unpacks only the files of one wheel whose paths begin with `prefix`."""

    def fill(folder: Path) -> None:
        _pip("download", "--no-deps", "--dest", folder, requirement)
        (wheel,) = folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if name.startswith(prefix)])
        wheel.unlink()

    return fill


def _mirror_home(mirror: Path) -> None:
    """Links to the user's settings, without the list of environments, to which micromamba adds whatever it is told."""
    for real, folder, left_out in (
        (Path.home(), mirror, ".conda"),
        (Path.home() / ".conda", mirror / ".conda", "environments.txt"),
    ):
        folder.mkdir(parents=True)
        for entry in real.glob("*"):
            if entry.name != left_out:
                (folder / entry.name).symlink_to(entry)


def conda(package: str, dependencies: bool = False) -> Route:
    def fill(folder: Path) -> None:
        client = shutil.which("micromamba") or shutil.which("conda")
        if not client:
            raise SetupError("neither micromamba nor conda is installed")
        cache = folder.with_name(f".{folder.name}.cache")
        variables = {
            "MAMBA_ROOT_PREFIX": str(cache),
            "CONDA_PKGS_DIRS": str(cache / "pkgs"),
            "HOME": str(cache / "home"),
            "CONDA_REGISTER_ENVS": "false",
        }
        options = ["--yes", *([] if dependencies else ["--no-deps"]), "--override-channels", "--channel", "conda-forge"]
        shutil.rmtree(cache, ignore_errors=True)
        try:
            _mirror_home(cache / "home")
            _run([client, "create", *options, "--prefix", folder, package], variables)
        finally:
            shutil.rmtree(cache, ignore_errors=True)

    return fill


def apt(package: str) -> Route:
    """Unpacks a Debian package without installing it. The package lists are private too, so it needs no root."""

    def fill(folder: Path) -> None:
        if not (shutil.which("apt-get") and shutil.which("dpkg")):
            raise SetupError("apt-get is not installed")
        lists = folder / "lists"
        (lists / "partial").mkdir(parents=True)
        settings = [f"Dir::State::Lists={lists}", f"Dir::Cache={lists}", "Acquire::http::Timeout=20"]
        client = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
        _run([*client, "update"])
        _run([*client, "download", package], cwd=folder)
        (archive,) = folder.glob("*.deb")
        _run(["dpkg", "-x", archive, folder])
        archive.unlink()
        shutil.rmtree(lists)

    return fill


def first_of(*routes: Route) -> Route:
    def fill(folder: Path) -> None:
        reasons = []
        for route in routes:
            try:
                return route(folder)
            except SetupError as error:
                reasons.append(str(error))
                shutil.rmtree(folder, ignore_errors=True)
        raise SetupError("; ".join(reasons))

    return fill
