"""The ways in which a C++ project takes the library, and where CMake finds cuDNN."""

import os
import re
import shutil
from pathlib import Path

import pytest
from compiling import NO_JSON, ROOT, compile_cleanly, facts, run, setting
from installing import Environment, copy_of_checkout

CONSUMER = Path(__file__).with_name("consumer")
ALONE = ["-DCUDNN_FRONTEND_BUILD_TESTS=OFF", "-DCUDNN_FRONTEND_BUILD_SAMPLES=OFF"]


def configure(source, folder, *definitions):
    json = Path(setting("JSON_INCLUDE")).parent
    # The second is for a copy that CMake downloaded, which is a source tree and no installed package.
    paths = [f"-Dnlohmann_json_ROOT={json}", f"-DFETCHCONTENT_SOURCE_DIR_NLOHMANN_JSON={json}"]
    return run("cmake", "-GNinja", "-S", source, "-B", folder, f"-DCUDNN_PATH={setting('CUDNN')}", *paths, *definitions)


def check_consumer(folder, json=True):
    run("cmake", "--build", folder)
    versions = {"headers": setting("VERSION"), "runtime": setting("VERSION")}
    assert facts(folder / "consumer") == versions | ({"json": "2"} if json else {})
    assert re.findall(r"^build (\S+): CXX_\w+_LINKER", (folder / "build.ninja").read_text(), re.MULTILINE) == [
        "consumer"
    ]


def test_add_subdirectory(tmp_path):
    configure(CONSUMER, tmp_path / "the consumer", f"-DSOURCE={ROOT}")
    check_consumer(tmp_path / "the consumer")


def test_fetch_content(tmp_path):
    archive = shutil.make_archive(tmp_path / "library", "tar", copy_of_checkout(tmp_path / "source"))
    configure(CONSUMER, tmp_path / "consumer", f"-DURL={archive}", "-DCUDNN_FRONTEND_SKIP_JSON_LIB=ON")
    check_consumer(tmp_path / "consumer", json=False)


def test_find_package_after_the_installation_has_moved(tmp_path):
    if Path(setting("JSON_INCLUDE")).parent.name == "nlohmann_json-src":
        pytest.skip("find_package needs an installed nlohmann_json, and this one is CMake's download")
    configure(ROOT, tmp_path / "build", "--preset", "headers")
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "the prefix")
    configure(CONSUMER, tmp_path / "the consumer", f"-DCMAKE_PREFIX_PATH={prefix}")
    check_consumer(tmp_path / "the consumer")


def test_find_package_in_the_installed_wheel(installed, tmp_path):
    location = f"-Dcudnn_frontend_DIR={installed.value('cudnn.get_cmake_dir()')}"
    printed = configure(CONSUMER, tmp_path / "plain", location, "-DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON").stdout
    assert "nlohmann_json 3.10 was not found" in printed
    check_consumer(tmp_path / "plain", json=False)
    assert str(installed.site / "cudnn" / "include") in (tmp_path / "plain" / "build.ninja").read_text()

    if Path(setting("JSON_INCLUDE")).parent.name != "nlohmann_json-src":
        configure(CONSUMER, tmp_path / "json", location)
        assert NO_JSON not in (tmp_path / "json" / "build.ninja").read_text()


def test_a_bare_include_path(installed, tmp_path):
    libraries = [Path(setting("CUDNN"), "lib/libcudnn.so.9"), setting("CUDART"), "-ldl"]
    arguments = ["-I", installed.value("cudnn.get_include()"), NO_JSON, CONSUMER / "main.cpp", *libraries]
    compile_cleanly("g++", *arguments, "-o", tmp_path / "program", include=False)
    assert facts(tmp_path / "program") == {"headers": setting("VERSION"), "runtime": setting("VERSION")}


def test_cudnn_is_found_in_each_place_in_turn(tmp_path):
    python = Environment(tmp_path / "python")
    places = [tmp_path / "chosen", python.site / "nvidia" / "cudnn", tmp_path / "conda", tmp_path / "toolkit"]
    for file in (place / name for place in places for name in ("include/cudnn.h", "lib/libcudnn.so.9")):
        file.parent.mkdir(parents=True)
        file.touch()
    (places[3] / "include" / "crt").mkdir()
    (places[3] / "include" / "crt" / "host_config.h").touch()
    variables = python.variables | {"PATH": f"{python.python.parent}{os.pathsep}{os.environ['PATH']}"}
    variables |= {"CUDNN_PATH": str(places[0]), "CONDA_PREFIX": str(places[2]), "CUDAToolkit_ROOT": str(places[3])}
    command = ["cmake", "-GNinja", "-S", ROOT, "-B", tmp_path / "build", "-UCUDNN_*", *ALONE, f"{NO_JSON}=ON"]

    for place in places:
        run(*command, env=variables)
        found = re.findall(
            r"^CUDNN_(?:INCLUDE_DIR|LIBRARY):\w+=(.*)", (tmp_path / "build/CMakeCache.txt").read_text(), re.MULTILINE
        )
        assert found == [str(place / "include"), str(place / "lib" / "libcudnn.so.9")]
        shutil.rmtree(place)
        if "CUDNN_PATH" in variables:
            assert str(place) in run(*command, env=variables, status=1).stderr
            del variables["CUDNN_PATH"]


def test_each_preset_has_a_build_of_its_own():
    for kind in ("configure", "build"):
        listed = run("cmake", f"--list-presets={kind}", cwd=ROOT).stdout
        assert re.findall(r'^  "(\w+)"', listed, re.MULTILINE) == ["dev", "sanitize", "python", "headers"]
