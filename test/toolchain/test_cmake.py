from pathlib import Path

import pytest
from compiling import ROOT, facts, run, setting


def configure(source, folder, *definitions):
    json = Path(setting("JSON_INCLUDE")).parent
    # The second is for a copy that CMake downloaded, which is a source tree and no installed package.
    paths = [f"-Dnlohmann_json_ROOT={json}", f"-DFETCHCONTENT_SOURCE_DIR_NLOHMANN_JSON={json}"]
    run("cmake", "-GNinja", "-S", source, "-B", folder, f"-DCUDNN_PATH={setting('CUDNN')}", *paths, *definitions)


@pytest.mark.parametrize("way", ["add_subdirectory", "find_package"])
def test_a_project_uses_the_library(way, tmp_path):
    folder, prefix = tmp_path / "the consumer", tmp_path / "the prefix"
    if way == "find_package":
        if Path(setting("JSON_INCLUDE")).parent.name == "nlohmann_json-src":
            pytest.skip("find_package needs an installed nlohmann_json, and this one is CMake's download")
        configure(ROOT, tmp_path / "build", "-DCUDNN_FRONTEND_BUILD_TESTS=OFF", "-DCUDNN_FRONTEND_BUILD_SAMPLES=OFF")
        run("cmake", "--install", tmp_path / "build", "--prefix", prefix)
    location = f"-DCMAKE_PREFIX_PATH={prefix}" if way == "find_package" else f"-DSOURCE={ROOT}"
    configure(Path(__file__).with_name("consumer"), folder, location)
    run("cmake", "--build", folder)

    assert facts(folder / "consumer") == {"headers": setting("VERSION"), "runtime": setting("VERSION"), "json": "2"}
    assert list(folder.rglob("sample_*")) == []
