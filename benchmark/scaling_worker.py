"""The Python half of scaling.py: one round for one graph. `cudnn` is whichever module is on its path.

It prints each step's name, CPU seconds and growth of the resident peak in bytes. A step that fails is left out.
"""

from __future__ import annotations

import gc
import re
import sys
import time
from pathlib import Path
from typing import Any, Callable

import cudnn

PROFILE = Path(__file__).resolve().parents[1] / "python" / "cudnn" / "devices" / "h100.json"


def new_graph() -> Any:
    """With no GPU, NVIDIA's module needs a device profile, with a key that newer cuDNN releases demand."""
    text = PROFILE.read_text(encoding="utf-8").replace("{", '{"memoryBusWidth":5120,', 1)
    return cudnn.pygraph(
        io_data_type=cudnn.data_type.HALF,
        intermediate_data_type=cudnn.data_type.FLOAT,
        compute_data_type=cudnn.data_type.FLOAT,
        device_property=cudnn.create_device_properties(text),
        sm_version=90,
    )


def describe(shape: str, nodes: int) -> Any:
    """A chain adds one input again and again. In a wide graph each node has an input and an output of its own."""
    graph = new_graph()

    def new_input() -> Any:
        return graph.tensor(dim=[4, 16, 64], stride=[1024, 64, 1])

    first = last = new_input()
    for i in range(nodes):
        last = graph.add(last, first) if shape == "chain" else graph.add(first, new_input())
        if shape != "chain" or i == nodes - 1:
            last.set_output(True)
    return graph


def resident_peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text(encoding="utf-8"))[0])


def measure(name: str, step: Callable[[], Any]) -> Any:
    Path("/proc/self/clear_refs").write_text("5", encoding="utf-8")  # Resets the peak.
    before, start = resident_peak(), time.process_time()
    try:
        result = step()
    except Exception as error:
        print(f"{name} failed: {error!r:.200}", file=sys.stderr)
        return None
    print(name, time.process_time() - start, max(resident_peak() - before, 0), sep="\t", flush=True)
    return result


def main(shape: str, nodes: str) -> None:
    describe(shape, 2).validate()  # Whatever happens only once in a process.
    gc.freeze()
    held, copy = [measure("add nodes", lambda: describe(shape, int(nodes)))], new_graph()
    measure("validate", lambda: held[0].validate())
    measure("key", lambda: held[0].key())
    if text := measure("write JSON", lambda: repr(held[0])):
        measure("read JSON", lambda: copy.deserialize(text))

    def destroy() -> None:
        held.clear()
        gc.collect()

    measure("destroy", destroy)
    gc.unfreeze()


if __name__ == "__main__":
    main(*sys.argv[1:])
