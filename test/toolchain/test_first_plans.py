from compiling import INCLUDE, LOADED, PROGRAMS, ROOT, run, setting, third_party


def test_first_plans_in_cpp_equal_those_of_nvidias_headers(tmp_path):
    """It covers the operations that NVIDIA's Python module lacks. Compiling against its headers takes a minute."""
    setting("THOROUGH")
    profile = tmp_path / "h100.json"
    profile.write_text((ROOT / "python/cudnn/devices/h100.json").read_text().replace("{", '{"memoryBusWidth":5120,', 1))
    handle = tmp_path / "handle.cpp"
    handle.write_text("namespace cudnn_frontend { void* cudnn_dlhandle; }")
    libraries = ["-Wl,--no-as-needed", f"{setting('CUDNN')}/lib/libcudnn.so.9", setting("CUDART"), "-ldl"]
    plans = []
    for headers in (INCLUDE, f"{setting('NVIDIA')}/include"):
        sources = [PROGRAMS / "first_plans.cpp", handle]
        run(
            "g++", "-std=c++17", LOADED, "-I", headers, *third_party(), *sources, *libraries, "-o", tmp_path / "program"
        )
        plans.append(dict(line.split() for line in run(tmp_path / "program", profile).stdout.splitlines()))
    ours, theirs = plans
    assert sum(plan != "none" for plan in theirs.values()) >= 20
    assert {name for name in ours if ours[name] != theirs[name]} <= {"slice"}  # Ours is a view.
