"""The distributions. The wheel is made from the sdist, around the module that tools/test has built."""

import fcntl
import os
import shutil

import pytest
from compiling import run, setting
from installing import Environment, backend, copy_of_checkout

os.environ["CUDNN_FRONTEND_CACHE_DIR"] = ""  # The programs of these tests stay out of the user's plan cache.


def once(factory, name, fill):
    """A folder that the first of pytest's workers fills for all."""
    base = factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / "done").touch()
    return folder


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    setting("MODULE")

    def fill(folder):
        backend("build_sdist", copy_of_checkout(folder / "source"), folder)

    return next(once(tmp_path_factory, "sdist", fill).glob("*.tar.gz"))


@pytest.fixture(scope="session")
def wheel(tmp_path_factory, sdist):
    def fill(folder):
        run("tar", "-xf", sdist, "-C", folder)
        (source,) = folder.iterdir()
        variables = {"CUDNN_FRONTEND_PREBUILT_MODULE": setting("MODULE"), "CUDNN_PATH": setting("CUDNN")}
        backend("build_wheel", source, folder, **variables)
        shutil.rmtree(source)

    return next(once(tmp_path_factory, "wheel", fill).glob("*.whl"))


@pytest.fixture(scope="session")
def installed(tmp_path_factory, wheel):
    """Tests leave it as it is."""
    return Environment(tmp_path_factory.mktemp("installed") / "the environment").install(wheel)
