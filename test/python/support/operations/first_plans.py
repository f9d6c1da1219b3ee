"""Prints, as JSON, what the importable `cudnn` makes of each operation's case: its first plan and its outputs."""

import json
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import cudnn

from ..planning import plan
from . import CASES, Case


def summary(name):
    """An error's text, if there is no plan."""
    try:
        case = Case(cudnn, name)
        plan(cudnn, case.graph, compile_kernels=False)
    except (cudnn.cudnnGraphNotSupportedError, ValueError, RuntimeError, TypeError, AttributeError) as error:
        return f"{type(error).__name__}: {error}"
    outputs = [[list(tensor.get_dim()), list(tensor.get_stride())] for tensor, *_ in case.outputs]
    return {"plan": case.graph.get_plan_name_at_index(0), "outputs": outputs}


def summaries():
    """NVIDIA's module crashes on some, so they are made in a process that can be replaced."""
    found, pool = {}, ProcessPoolExecutor(1)
    for name in CASES:
        try:
            found[name] = pool.submit(summary, name).result()
        except BrokenProcessPool:
            found[name], pool = "crashed", ProcessPoolExecutor(1)
    return found


if __name__ == "__main__":
    print(json.dumps({"version": cudnn.backend_version(), "file": cudnn.__file__, "plans": summaries()}))
