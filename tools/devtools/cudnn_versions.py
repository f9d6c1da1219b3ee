"""Finds and fetches copies of cuDNN 9, and keeps each apart from the others."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import routes
from .driver import Driver
from .project import BUILD, inherited, search_path
from .python_packages import version_of
from .store import Store
from .toolkit import Toolkit

OLD = "9.14.0.64"
MAIN = "9.19.0.56"
BEFORE_RESHAPE_MODE = "9.21.1.3"
NEWEST = "9.29.0.40"
OLDEST_HEADERS = "9.1.1.17"


@dataclass(frozen=True, order=True)
class Cudnn:
    version: tuple[int, ...]
    include: Path
    lib: Path

    def __str__(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def number(self) -> int:
        """As cudnnGetVersion() gives it."""
        major, minor, patch = self.version
        return major * 10000 + minor * 100 + patch

    def prefix(self) -> Path:
        """A folder of links to this copy and nothing else, so that it can come first on any search path."""
        links = {f"include/{file.name.replace('_v9.h', '.h')}": file for file in self.include.glob("cudnn*.h")}
        links |= {f"lib/{file.name}": file for file in self.lib.glob("libcudnn*.so.9*")}
        # Wheels have no unversioned name, and a look-up of it would find another copy.
        links["lib/libcudnn.so"] = self.lib / "libcudnn.so.9"
        folder = BUILD / "cudnn" / str(self)
        for stale in set(folder.glob("*/*")) - {folder / name for name in links}:
            stale.unlink()
        for name, target in links.items():
            link = folder / name
            if not link.is_symlink() or Path(os.readlink(link)) != target:
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(target)
        return folder

    def environment(self, toolkit: Toolkit, driver: Driver) -> dict[str, str]:
        """The variables under which a program loads this copy."""
        # Last come the CUDA libraries that were installed with it, which may be of another major version.
        wheels = [self.lib.parents[1] / name / "lib" for name in ("cu13", "cuda_runtime", "cuda_nvrtc", "cublas")]
        folders = [self.prefix() / "lib", *driver.folders, toolkit.lib, *inherited("LD_LIBRARY_PATH"), self.lib]
        return {
            "LD_LIBRARY_PATH": search_path(filter(Path.is_dir, folders + wheels)),
            "CUDNN_FRONTEND_TEST_VERSION": str(self.number),
        }


def _at(prefix: Path) -> Cudnn | None:
    prefix = prefix.resolve()
    headers = [*prefix.glob("include/cudnn_version*.h"), *prefix.glob("include/*-linux-gnu/cudnn_version*.h")]
    libraries = [*prefix.glob("lib*/libcudnn.so.9"), *prefix.glob("lib/*-linux-gnu/libcudnn.so.9")]
    for header in filter(Path.is_file, headers):
        numbers = re.findall(r"#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL) +(\d+)", header.read_text(errors="replace"))
        if libraries and len(numbers) == 3 and numbers[0] == "9":
            return Cudnn(tuple(map(int, numbers)), header.parent, libraries[0].parent)
    return None


def _prefixes(store: Store, toolkit: Toolkit) -> Iterator[Path]:
    yield from inherited("CUDNN_PATH")
    yield from (Path(entry, "nvidia", "cudnn") for entry in sys.path if entry)
    yield from (*inherited("CONDA_PREFIX"), toolkit.include.parent, Path("/usr/local"), Path("/usr"))
    for folder in sorted(store.root.glob(f"cudnn-cu{toolkit.major}-*")):
        if store.has(folder.name):
            yield folder / "nvidia" / "cudnn"


def installed(store: Store, toolkit: Toolkit) -> list[Cudnn]:
    """One copy of each version, earlier downloads included, oldest first."""
    found: dict[tuple[int, ...], Cudnn] = {}
    for copy in filter(None, map(_at, _prefixes(store, toolkit))):
        found.setdefault(copy.version, copy)
    return sorted(found.values())


def newest(store: Store, toolkit: Toolkit) -> Cudnn:
    """Offline, the newest that is installed."""
    copies = installed(store, toolkit) if store.offline else []
    return copies[-1] if copies else provide(store, toolkit, NEWEST)


def provide(store: Store, toolkit: Toolkit, release: str) -> Cudnn:
    version = version_of(release)[:3]
    for copy in installed(store, toolkit):
        if copy.version == version:
            return copy
    requirement = f"nvidia-cudnn-cu{toolkit.major}=={release}"
    folder = store.fetch(f"cudnn-cu{toolkit.major}-{release}", requirement, routes.wheel_files(requirement, "nvidia/"))
    return Cudnn(version, folder / "nvidia/cudnn/include", folder / "nvidia/cudnn/lib")


def oldest_headers(store: Store) -> Path:
    requirement, include = f"nvidia-cudnn-cu12=={OLDEST_HEADERS}", "nvidia/cudnn/include"
    route = routes.wheel_files(requirement, include)
    return store.fetch(f"cudnn-headers-{OLDEST_HEADERS}", f"the headers of {requirement}", route) / include
