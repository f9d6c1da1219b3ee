"""Fetches what is missing, builds the attention sample and runs it. With no GPU it only compiles the kernel."""

from __future__ import annotations

import argparse

from . import cmake, cudnn_versions, driver, programs, toolkit
from .project import BUILD, say
from .steps import Runner, Step
from .store import Store


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--offline", action="store_true", help="download nothing")
    store = Store(parser.parse_args().offline)

    programs.provide_build_tools(store)
    gpu = driver.provide(store)
    cuda = toolkit.provide(store, gpu)
    # Planning with no GPU needs 9.12.
    usable = [copy for copy in cudnn_versions.installed(store, cuda) if gpu.has_gpu or copy.version >= (9, 12)]
    cudnn = usable[-1] if usable else cudnn_versions.provide(store, cuda, cudnn_versions.MAIN)
    say(f"using CUDA {cuda.major} in {cuda.root} and cuDNN {cudnn} in {cudnn.lib}")

    folder = BUILD / "quickstart"
    options = {"CUDNN_FRONTEND_SKIP_JSON_LIB": True, "CUDNN_FRONTEND_BUILD_TESTS": False}
    steps = [
        cmake.configure(folder, cuda, cudnn, options),
        cmake.build(folder, "sample_attention"),
        Step("sample_attention", [folder / "bin/sample_attention"], cudnn.environment(cuda, gpu), shows_output=True),
    ]
    succeeded = all(map(Runner().run, steps))
    return 0 if store.report_skips() == 0 and succeeded else 1
