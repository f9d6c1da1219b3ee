"""Runs libFuzzer, with ASan and UBSan, on the readers of graph JSON, plan blobs and cache entries."""

from __future__ import annotations

import argparse
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from . import cmake, cudnn_versions, driver, libraries, programs, sanitizers, toolkit
from .project import BUILD, ROOT, SetupError, say
from .steps import Runner, Step
from .store import Store

FOLDER = BUILD / "fuzz"
FIXTURES = ROOT / "test" / "fixtures"
SEEDS = {"json": "*.json", "blob": "**/*.bin", "cache": "cache_*/*.entry"}


def _seeds(reader: str) -> Iterator[tuple[str, bytes]]:
    for file in sorted(FIXTURES.glob(SEEDS[reader])):
        if reader == "json":
            for name, graph in json.loads(file.read_bytes()).items():
                yield f"{file.stem}-{name}", json.dumps(graph).encode()
        else:
            yield file.name, file.read_bytes()


def _corpus(reader: str) -> Path:
    """It grows from run to run."""
    folder = FOLDER / "corpus" / reader
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in _seeds(reader):
        (folder / name).write_bytes(contents)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="With no reader named, each runs in turn.")
    for reader in SEEDS:
        parser.add_argument(f"--{reader}", action="store_true", help=f"fuzz the {reader} reader")
    parser.add_argument("--seconds", type=int, default=600, help="for each reader (default: %(default)s)")
    parser.add_argument("--offline", action="store_true", help="download nothing")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be 1 or more")
    if not shutil.which("clang++") or not sanitizers.links("clang++", "-fsanitize=fuzzer-no-link,address,undefined"):
        raise SetupError("fuzzing needs clang++ with its runtime libraries (on Debian: clang and libclang-rt-dev)")

    store, runner = Store(arguments.offline), Runner()
    programs.provide_build_tools(store)
    gpu = driver.Driver()
    cuda = toolkit.provide(store, gpu)
    cudnn = cudnn_versions.newest(store, cuda)
    libraries.provide_json(store, FOLDER)
    libraries.provide_catch2(store)
    options = {"CMAKE_CXX_COMPILER": "clang++", "CUDNN_FRONTEND_TEST_FUZZER": True}
    if not (runner.run(cmake.configure(FOLDER, cuda, cudnn, options)) and runner.run(cmake.build(FOLDER, "fuzzer"))):
        return runner.finish(0)

    # The targets need no GPU, and CUDA cannot start on one under ASan's defaults.
    variables = cudnn.environment(cuda, gpu) | {"CUDA_VISIBLE_DEVICES": "", "UBSAN_OPTIONS": "print_stacktrace=1"}
    limits = [f"-max_total_time={arguments.seconds}", "-timeout=10", "-rss_limit_mb=2048", "-malloc_limit_mb=64"]
    for reader in [reader for reader in SEEDS if getattr(arguments, reader)] or SEEDS:
        command = [f"{FOLDER}/bin/fuzzer", f"--reader={reader}", *limits, f"-artifact_prefix={FOLDER}/{reader}-"]
        command += ["-max_len=8192"] if reader == "json" else []  # The others follow the size of their seeds.
        if runner.run(Step(f"fuzz the {reader} reader", [*command, _corpus(reader)], variables)):
            for runs, edges in re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", runner.results[-1].output):
                say(f"{'':16} {int(runs):,} inputs reached {int(edges):,} edges")
    return runner.finish(store.report_skips())
