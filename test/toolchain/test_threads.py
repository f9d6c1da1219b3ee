import platform

from compiling import NO_JSON, PROGRAMS, ROOT, compile_cleanly, run, setting


def test_the_plan_cache_is_clean_under_thread_sanitizer(tmp_path):
    program = tmp_path / "program"
    libraries = [f"{setting('CUDNN')}/lib/libcudnn.so.9", setting("CUDART"), "-pthread"]
    compile_cleanly(
        "g++", NO_JSON, "-fsanitize=thread", "-g1", PROGRAMS / "cache_threads.cpp", *libraries, "-o", program
    )
    # The sanitizer cannot map its shadow under the wide address randomization of newer kernels.
    done = run(
        "setarch", platform.machine(), "-R", program, ROOT / "python/cudnn/devices/h100.json", tmp_path / "cache"
    )
    assert (done.stdout.split(), done.stderr) == (["built=1", "failures=0"], "")
