"""nlohmann_json and Catch2: where CMake finds them, or from a package, or left to CMake's own download."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

from . import routes
from .project import SetupError, prepend, say
from .store import Store


def _find(package: str, version: str) -> Path | None:
    with tempfile.TemporaryDirectory() as folder:
        source = str(Path(__file__).with_name("probe"))
        command = ["cmake", "-GNinja", "-S", source, "-B", folder, f"-DPACKAGE={package}", f"-DVERSION={version}"]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode:
            raise SetupError(f"CMake failed while looking for {package}:\n{result.stderr}")
        found = Path(folder, "found.txt")
        return Path(found.read_text().split(";")[0]) if found.is_file() else None


def _provide(store: Store, package: str, version: str, route: routes.Route) -> Path | None:
    """The include folder, or None if CMake is to download the package."""
    if include := _find(package, version):
        return include
    try:
        folder = store.fetch(package, package, route)
    except SetupError as error:
        if store.offline:
            raise
        say(f"{error}\nCMake will download {package} into the build folder instead")
        return None
    prefix = folder / "usr" if (folder / "usr").is_dir() else folder
    prepend("CMAKE_PREFIX_PATH", prefix)
    return prefix / "include"


def provide_json(store: Store, build: Path) -> Path:
    """The include folder, which exists at the latest when `build` is configured."""
    route = routes.first_of(routes.conda("nlohmann_json=3.12.0"), routes.apt("nlohmann-json3-dev"))
    return _provide(store, "nlohmann_json", "3.10", route) or build / "_deps" / "nlohmann_json-src" / "include"


def provide_catch2(store: Store) -> None:
    # Later builds of it need a newer libstdc++ than that of g++ 12.
    _provide(store, "Catch2", "3", routes.conda("catch2=3.7.1"))
