"""Which cuDNN versions the tests are built against and run on."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from . import cudnn_versions
from .cudnn_versions import BEFORE_RESHAPE_MODE, MAIN, NEWEST, OLD, Cudnn
from .project import SetupError
from .python_packages import version_of
from .store import Store
from .toolkit import Toolkit

_RELEASES = (OLD, MAIN, BEFORE_RESHAPE_MODE, NEWEST)


@dataclass(frozen=True)
class Matrix:
    runtimes: list[Cudnn]  # Oldest first. The first and the last also give the headers.
    main: Cudnn  # Runs every Python test.
    gates_only: list[Cudnn]  # Run the C++ version tests and nothing else.


def _from_installed(store: Store, toolkit: Toolkit) -> Matrix:
    copies = cudnn_versions.installed(store, toolkit)
    if not copies:
        raise SetupError("no cuDNN 9 with headers is installed, and --offline forbids downloads; set CUDNN_PATH")
    by_version = {copy.version: copy for copy in copies}
    for release in _RELEASES:
        if version_of(release)[:3] not in by_version:
            store.skip(f"the tests on cuDNN {release}", "it is not installed, and --offline forbids downloads")
    return Matrix(copies, by_version.get(version_of(MAIN)[:3], copies[-1]), [])


def provide(store: Store, toolkit: Toolkit) -> Matrix:
    if store.offline:
        return _from_installed(store, toolkit)
    with ThreadPoolExecutor() as pool:
        old, main, gates, newest = pool.map(lambda release: cudnn_versions.provide(store, toolkit, release), _RELEASES)
    return Matrix([old, main, newest], main, [gates])
