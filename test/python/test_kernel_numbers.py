"""Plans from several processes, in one. From cuDNN 9.24 on, the numbers of their kernels would collide."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import cudnn
from support import gpu
from support.graphs import run_python
from support.planning import new_graph

pytestmark = pytest.mark.per_version
FIXTURES = Path(__file__).parents[1] / "fixtures"
PROGRAM = """
import json, pathlib, sys, cudnn
from support.planning import new_graph, plan

folder, profile, names = pathlib.Path(sys.argv[1]), sys.argv[2] or None, []
for step in sys.argv[3:]:
    graph = new_graph(cudnn, profile)
    if step.endswith(".bin"):
        graph.deserialize((folder / step).read_bytes())
        continue
    x, y = (graph.tensor([1, 64, 64], uid=uid) for uid in (1, 2))
    getattr(graph, step)(graph.add(x, y)).set_output(True).set_uid(3)
    (folder / f"{step}.bin").write_bytes(bytes(plan(cudnn, graph).serialize()))
    names.append(graph.get_plan_name())
print(json.dumps({"names": names, "hits": cudnn.plan_cache.statistics()[1]}))
"""


def run(folder, *steps, profile="h100", **variables):
    """In a new process, loads each step that is a blob, and builds and saves each that is an operation."""
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if profile else {}
    return json.loads(run_python("-c", PROGRAM, str(folder), profile, *steps, **hidden, **variables))


def number_in(blob):
    return int(re.findall(rb'"guid":(\d+)', blob)[-1])


def test_the_first_plan_builds_after_hits_in_the_folder_and_after_blobs(tmp_path):
    cached = {"CUDNN_FRONTEND_CACHE_DIR": str(tmp_path / "cache")}
    names = run(tmp_path, "relu", **cached)["names"] + run(tmp_path, "tanh")["names"]
    assert run(tmp_path, "relu", "tanh", **cached) == {"names": names, "hits": 1}
    assert run(tmp_path, "relu.bin", "tanh")["names"] == names[1:]


@pytest.mark.hides_gpu
def test_stored_blobs_with_one_number_get_two(tmp_path):
    paths = [FIXTURES / f"{name}_plan_v1.bin" for name in ("relu", "tanh")]
    assert [number_in(path.read_bytes()) for path in paths] == [0, 0]
    if cudnn.backend_version() != 92900:
        with pytest.raises(cudnn.cudnnGraphNotSupportedError, match=r"built with cuDNN 9\.29\.0"):
            new_graph(cudnn).deserialize(paths[0].read_bytes())
        return

    def saved_again(blob):
        graph = new_graph(cudnn)
        graph.deserialize(blob)
        return bytes(graph.serialize())

    blobs = [saved_again(path.read_bytes()) for path in paths]
    assert len({0, *map(number_in, blobs)}) == 3
    assert list(map(saved_again, blobs)) == blobs
    assert run(tmp_path, *map(str, paths), "exp") == run(tmp_path, "exp")


@pytest.mark.gpu
def test_blobs_from_two_processes_each_run_their_own_kernel(tmp_path):
    x = np.linspace(-1, 1, 64 * 64).reshape(1, 64, 64).astype(np.float16)
    total = 2 * x.astype(np.float64)
    for name, answer in ("relu", np.maximum(total, 0)), ("tanh", np.tanh(total)):
        run(tmp_path, name, profile="")
        graph = new_graph(cudnn, None)
        graph.deserialize((tmp_path / f"{name}.bin").read_bytes())
        (result,) = gpu.run(graph, {1: x, 2: x}, {3: (x.shape, np.float16)})
        np.testing.assert_allclose(result, answer, atol=2e-3)
