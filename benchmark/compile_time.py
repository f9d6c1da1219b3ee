#!/usr/bin/env python3
"""Compile time in yardsticks: multiples of a file with only cudnn.h, nlohmann/json.hpp and the standard containers.

The files take turns, and each counts with its least CPU time. Other arguments, such as -I, go to the compiler.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from contest import add_nvidia

ROOT = Path(__file__).resolve().parents[1]
YARDSTICK = (
    "cudnn.h nlohmann/json.hpp array functional map memory mutex set sstream string unordered_map unordered_set vector"
)
ATTENTION = """
#include <cudnn_frontend.h>
namespace fe = cudnn_frontend;
bool attend(cudnnHandle_t handle, std::unordered_map<int64_t, void*>& pointers, void* workspace) {
    fe::graph::Graph graph;
    graph.set_io_data_type(fe::DataType_t::BFLOAT16).set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    auto const shape = fe::graph::Tensor_attributes().set_dim({2, 8, 512, 64}).set_stride({262144, 32768, 64, 1});
    auto [o, stats] = graph.sdpa(graph.tensor(shape), graph.tensor(shape), graph.tensor(shape),
                                 fe::graph::SDPA_attributes().set_generate_stats(false).set_causal_mask(true));
    o->set_output(true);
    return graph.build(handle, {fe::HeurMode_t::A}).is_good() && graph.execute(handle, pointers, workspace).is_good();
}
"""


def includes(headers: str) -> str:
    return "".join(f"#include <{header}>\n" for header in headers.split())


def compile_once(command: list[str], source: str) -> tuple[float, int]:
    """CPU seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file.cpp").write_text(source, encoding="utf-8")
        process = subprocess.Popen([*command, "-c", f"{folder}/file.cpp", "-o", f"{folder}/file.o"])
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the compiler failed; pass -I for the CUDA, cuDNN and nlohmann_json headers")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default=os.environ.get("CXX", "g++"))
    parser.add_argument("--rounds", type=int, default=5)
    add_nvidia(parser)
    arguments, flags = parser.parse_known_args()

    base = [arguments.compiler, "-std=c++17", *flags]
    jobs = {"Yardstick": (base, includes(YARDSTICK))}
    jobs["The headers that the interface needs"] = (
        base,
        includes(f"{YARDSTICK} cuda.h cuda_fp16.h cuda_bf16.h iostream fstream iomanip variant"),
    )
    for name, root in {"ours": ROOT, "NVIDIA": arguments.nvidia}.items():
        if root:
            command = [*base, f"-I{root / 'include'}"]
            jobs[f"Only the header: {name}"] = (command, includes("cudnn_frontend.h"))
            jobs[f"Attention, -O2: {name}"] = ([*command, "-O2"], ATTENTION)

    results: dict[str, list[tuple[float, int]]] = {name: [] for name in jobs}
    for turn in range(arguments.rounds):
        for name, job in jobs.items():
            if turn == 0 or "NVIDIA" not in name:  # Those take minutes.
                results[name].append(compile_once(*job))
    print("| File | Seconds | Yardsticks | Peak MB |\n| --- | --- | --- | --- |")
    for name, samples in results.items():
        cpu, memory = min(samples)
        print(f"| {name} | {cpu:.1f} | {cpu / min(results['Yardstick'])[0]:.2f} | {memory} |")


if __name__ == "__main__":
    main()
