"""Graphs that differ only in uids share their entries, and each keeps its own uids."""

import json
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import cudnn
from cudnn import plan_cache
from support import blob_graphs, gpu
from support.graphs import matmul_bias_gelu
from support.planning import new_graph, plan

pytestmark = pytest.mark.usefixtures("empty_cache")
FIXTURE = Path(__file__).parents[1] / "fixtures" / "cache_v1_uids"


def numbers(graph, field):
    """A list of integers in the graph's blob."""
    blob = bytes(graph.serialize())
    key = struct.pack("<Q", len(field)) + field.encode()
    at = blob.index(key) + len(key)
    (count,) = struct.unpack_from("<xQ", blob, at)
    return list(struct.unpack_from("<" + "xq" * count, blob, at + 9))


def bindings(graph):
    """For each number by which the plan knows an argument, the argument's uid."""
    slots, uids = numbers(graph, "slots"), numbers(graph, "argument_uids")
    return {known: uids[slots[3 * i + 1]] for i, known in enumerate(numbers(graph, "slot_uids")) if slots[3 * i] == 0}


def dims_in_plan(graph):
    """What cuDNN says of each tensor, by its number."""
    text = bytes(graph.serialize()).decode("latin-1")
    described, _ = json.JSONDecoder().raw_decode(text, re.search(r'"tensors":\s*', text).end())
    return {int(tensor["name"]): tensor["dim"] for tensor in described}


def linear(uids):
    graph = new_graph(cudnn)
    for tensor, uid in zip(vars(matmul_bias_gelu(graph)).values(), uids):
        tensor.set_uid(uid)
    plan(cudnn, graph)
    bound = bindings(graph)
    assert sorted(bound.values()) == sorted(uids or bound)
    for known, uid in bound.items():
        assert dims_in_plan(graph)[known] == graph.query_tensor_attributes_of_uid(uid).get_dim()
    return sorted(bound)


@pytest.mark.per_version
def test_any_uids_are_a_hit_in_memory_and_on_disk(tmp_path):
    plan_cache.set_directory(tmp_path)
    known = linear([])
    for uids in [4, 3, 2, 1], [0, -1, 2**63 - 1, -(2**63)]:
        assert linear(uids) == known
    assert plan_cache.statistics()[:4] == (2, 0, 1, 0)
    plan_cache.clear()
    assert linear([7, 5, 3, 1]) == known
    assert plan_cache.statistics()[:4] == (0, 1, 0, 0) and len(list(tmp_path.iterdir())) == 2


@pytest.mark.per_version
@pytest.mark.parametrize("name", ["padded_unified", "paged_causal", "sliced_matmul", "expanded_matmul"])
def test_views_copies_and_steps_follow_the_uids(name):
    overrides = name == "padded_unified" and cudnn.backend_version() >= 92100
    first = plan(cudnn, blob_graphs.describe(new_graph(cudnn, is_override_shape_enabled=overrides), name))
    saved = json.loads(repr(first))
    for tensor in saved["tensors"]:
        if "uid" in tensor:
            tensor["uid"] = 5000 - tensor["uid"]
    second = new_graph(cudnn)
    second.deserialize(json.dumps(saved))
    plan(cudnn, second)
    assert plan_cache.statistics()[:3] == (1, 0, 1)
    assert bindings(second) == {known: 5000 - uid for known, uid in bindings(first).items()}
    follower = numbers(second, "followers")[:1]
    assert follower == numbers(first, "followers")[:1] and (follower or not overrides)
    in_plan = set(map(int, re.findall(rb'"name":"(\d+)"', bytes(second.serialize()))))
    assert set(follower) <= set(numbers(second, "slot_uids")) <= in_plan


@pytest.mark.hides_gpu
def test_a_plan_that_was_stored_under_its_own_uids_still_serves(tmp_path):
    for file in FIXTURE.iterdir():
        shutil.copyfile(file, tmp_path / file.name)
        (tmp_path / file.name).chmod(0o600)
    plan_cache.set_directory(tmp_path)
    known = linear([40, 30, 20, 10])
    newest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_mtime_ns).read_bytes()
    if b"cuDNN 91900 CUDA 13" not in newest:
        pytest.skip("the fixture is from another cuDNN")
    assert known == [10, 20, 30, 40] and len(list(tmp_path.iterdir())) == 2
    assert linear([1, 2, 3, 4]) == known
    assert plan_cache.statistics()[:4] == (1, 1, 0, 0)


@pytest.mark.gpu
def test_graphs_that_share_a_plan_each_read_their_own_uids():
    values = np.arange(256, dtype=np.float32)
    for first, second in (1, 2), (2, 1):
        g = new_graph(cudnn, None, "FLOAT")
        g.sub(g.tensor([2, 8, 16], uid=first), g.tensor([2, 8, 16], uid=second)).set_output(True).set_uid(9)
        (result,) = gpu.run(plan(cudnn, g), {first: 3 * values, second: values}, {9: ((256,), np.float32)})
        np.testing.assert_array_equal(result, 2 * values)
    assert plan_cache.statistics()[:3] == (1, 0, 1)
