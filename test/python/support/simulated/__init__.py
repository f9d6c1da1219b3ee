"""Runs a split plan with no GPU: our kernels' own source on the CPU, and each of cuDNN's parts by the reference.

It follows the plan's blob, so the steps, the words, the workspace and the table of overlaps are the real ones.
"""

import ctypes
import functools
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import cudnn
from cudnn._reference.evaluation import evaluate
from cudnn._reference.layout import Layout
from cudnn._reference.structure import Structure
from cudnn._verify import session
from cudnn._verify.launch import Launcher

from ..planning import plan
from . import blob

HERE = Path(__file__).resolve().parent
COMPILER = ["g++", "-std=c++17", "-fPIC", "-fwrapv", "-w", f"-I{HERE.parents[3] / 'include'}"]
COMPILER += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]


@functools.cache
def _folder():
    folder = tempfile.TemporaryDirectory()
    subprocess.run([*COMPILER, "-xc++-header", HERE / "on_cpu.h", "-o", f"{folder.name}/on_cpu.h.gch"], check=True)
    return folder


@functools.cache
def _compiled(kernels):
    lines = ['#include "on_cpu.h"']
    for i, body in enumerate(kernels):
        meets = int("Total<" in body or "_sync(" in body)
        lines.append(f"static void body{i}(char* const* p, const i64* w) {body}")
        lines.append(f'extern "C" void run{i}(i64 n, char** p, i64* w) {{ launch(body{i}, {meets}, n, p, w); }}')
    target = tempfile.mkstemp(".so", dir=_folder().name)[1]
    command = [*COMPILER, f"-I{_folder().name}", "-shared", "-xc++", "-", "-o", target]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
    return ctypes.CDLL(target)


def _memory(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class Host:
    """Memory at multiples of 256, as CUDA gives it."""

    def __init__(self):
        self.blocks = {}

    def allocate(self, size):
        block = np.empty(size + 256, np.uint8)
        address = -(-block.ctypes.data // 256) * 256
        self.blocks[address] = block
        return address

    def free(self, address):
        del self.blocks[address]

    fill, copy = staticmethod(ctypes.memset), staticmethod(ctypes.memmove)
    require_gpu = synchronize = staticmethod(lambda: None)


def _run_part(text, uids, pointers):
    graph = cudnn.pygraph()
    graph.deserialize(text)
    structure, values = Structure(graph), {}
    at = {x: pointers[uids.index(x.handle.uid)] for x in (*structure.inputs, *structure.outputs)}
    promised = {x["uid"]: x.get("alignment", 16) for x in json.loads(text)["tensors"]}

    def memory(x, layout):
        assert x.handle.is_pass_by_value or at[x] % promised[x.handle.uid] == 0, f"{x} is not aligned as cuDNN was told"
        return _memory(at[x], -(-layout.size * x.format.bits // 8))

    for x in sorted(structure.inputs, key=lambda x: x.offsets is not None):
        layout = Layout(structure, x, values)
        values[x] = layout.unpack(x.format.from_bytes(memory(x, layout)))
    results = evaluate(structure, values, {}).values
    for x in structure.outputs:
        layout = Layout(structure, x, values)
        own = layout.pack(layout.present).repeat(x.format.bits // 8)
        memory(x, layout)[own] = x.format.to_bytes(layout.pack(results[x].value))[own]


def _moved_aside(record, pointers):
    """As run/overlap.h does, though for equal addresses only."""
    Simulator.copied = 0
    for read, time, pattern, size in blob.groups(record.get("last_reads", []), 4):
        for write, then, other, _ in blob.groups(record["first_writes"], 4):
            if pointers[read] == pointers[write] and then <= time and not (then == time and pattern == other != 0):
                pointers[read] = Simulator.device.copy(Simulator.device.allocate(size), pointers[read], size)
                Simulator.copied += 1
    return pointers


def addresses(step, arguments, workspace):
    def pointer(source, position, value):
        if source == blob.HOST:
            return int.from_bytes(ctypes.string_at(arguments[position], value), "little")
        return value + (arguments[position] if source == blob.ARGUMENT else workspace * (source == blob.WORKSPACE))

    return [pointer(*slot) for slot in step.slots]


def run_kernel(step, pointers, kernels=()):
    """`kernels` are compiled together, and include that of the step."""
    kernels = kernels or (step.kernel,)
    lists = ((ctypes.c_int64 * len(x))(*x) for x in (pointers, step.words))
    _compiled(kernels)[f"run{kernels.index(step.kernel)}"](ctypes.c_int64(step.blocks), *lists)


def run(graph, by_uid, workspace):
    """Executes a split plan on addresses in the host's memory."""
    record = blob.fields(graph.serialize())
    arguments = _moved_aside(record, [by_uid[uid] for uid in record["argument_uids"]])
    steps, inner = list(blob.steps(record)), blob.texts(record.get("parts", b""))
    kernels = tuple(dict.fromkeys(x.kernel for x in steps if x.kernel))
    for step, part in zip(steps, graph.explain().parts, strict=True):
        pointers = addresses(step, arguments, workspace)
        if step.kernel:
            run_kernel(step, pointers, kernels)
        else:
            _run_part(part.json, blob.fields(next(inner))["argument_uids"], pointers)


class Simulator(Launcher):
    device = Host()
    copied = 0  # Inputs that the last run had to read from a copy.

    def execute(self, index, addresses, workspace):
        run(self.structure.graph, {x.uid: at for x, at in addresses.items() if x._has_uid()}, workspace)


def split(graph):
    """Builds the graph's split plan, even if cuDNN could run it whole."""
    graph.select_behavior_notes([cudnn.behavior_note.SPLIT])
    return graph if graph._has_plan() else plan(cudnn, graph)


def verify(graph, given=None, seed=0, in_place=None):
    return session.verify(split(graph), given, seed=seed, in_place=in_place, launcher_type=Simulator)
