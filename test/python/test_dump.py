"""CUDNN_FRONTEND_DUMP_DIR."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cudnn
from support.graphs import matmul_bias_gelu, qkv
from support.planning import new_graph, plan, whole

Unsupported = cudnn.cudnnGraphNotSupportedError


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDNN_FRONTEND_DUMP_DIR", str(tmp_path / "made" / "here"))
    return tmp_path / "made" / "here"


def mismatched(name="bad", k=32, **options):
    graph = new_graph(cudnn, name=name, **options)
    graph.matmul(graph.tensor([1, 8, 16], name="a"), graph.tensor([1, k, 8], name="b")).set_output(True)
    return graph


def failure(step, kind=RuntimeError):
    """The error without the line that says where the graph is, and that file."""
    with pytest.raises(kind) as caught:
        step()
    message, _, path = str(caught.value).partition("\nThe graph is saved as ")
    return message, Path(path) if path else None


def beside(path, ending):
    return path.with_name(path.name.replace(".graph.json", ending))


def reread(path):
    graph = cudnn.pygraph(device_property=cudnn.create_device_properties(beside(path, ".device.json").read_text()))
    graph.deserialize(path.read_text())
    return graph


def halve(graph, scores):
    return graph.mul(scores, graph.tensor_scalar(0.5))


def test_an_invalid_graph_replays_with_the_same_error(folder):
    message, path = failure(mismatched().validate)
    assert path.parent == folder and "must be equal" in message
    report = beside(path, ".error.txt").read_text()
    assert report.startswith("validate failed with INVALID_VALUE (SM90; cuDNN ") and report.endswith(f"{message}\n")
    assert failure(reread(path).validate) == (message, path)
    assert len(list(folder.iterdir())) == 3


def test_a_graph_with_no_engine_is_saved_once_for_all_its_steps(folder, graph):
    graph.matmul(graph.tensor([1, 8, 8], data_type=cudnn.data_type.INT64), graph.tensor([1, 8, 8])).set_output(True)
    whole(graph).build_operation_graph()
    message, path = failure(graph.create_execution_plans, Unsupported)
    later, same = failure(graph.check_support, Unsupported)
    assert same == path and message in later
    assert failure(lambda: plan(cudnn, whole(reread(path))), Unsupported) == (message, path)


def test_attention_that_is_refused_as_it_is_added_is_in_the_file_and_not_in_the_graph(folder):
    graph = cudnn.pygraph("turing", cudnn.data_type.HALF, cudnn.data_type.FLOAT, cudnn.data_type.FLOAT, sm_version=75)
    inputs = [x.set_name("") for x in qkv(graph)]
    before = repr(graph)
    message, path = failure(lambda: graph.sdpa(*inputs, generate_stats=True, score_mod=halve), Unsupported)
    assert repr(graph) == before and "SM80" in message

    again = cudnn.pygraph()
    again.deserialize(path.read_text())
    assert failure(again.validate, Unsupported)[0] == message
    saved = json.loads(path.read_text())
    assert [node["mode"] for node in saved["nodes"][0]["score_mod"]["nodes"]] == ["MUL"]
    saved["context"]["sm_version"] = 90
    elsewhere = new_graph(cudnn)
    elsewhere.deserialize(json.dumps(saved))
    assert len(plan(cudnn, elsewhere, compile_kernels=False).get_outputs()) == 2


def test_a_callback_that_raises_does_not_hide_the_refusal(folder):
    graph = cudnn.pygraph(io_data_type=cudnn.data_type.HALF, sm_version=75)
    message, path = failure(
        lambda: graph.sdpa(*qkv(graph), generate_stats=False, score_mod=lambda *_: 1 / 0), Unsupported
    )
    assert "SM80" in message
    cudnn.pygraph().deserialize(path.read_text())


def test_a_callback_that_never_ran_is_not_run_and_the_file_stays_readable(folder, graph):
    q, k, v = qkv(graph)
    calls = []
    graph.sdpa(q, k.set_dim([2, 4, 128, 32]), v, generate_stats=False, score_mod=lambda *given: calls.append(given))
    message, path = failure(graph.validate)
    again = reread(path)
    assert failure(again.validate)[0] == message
    again.find_tensor("k").set_dim([2, 4, 128, 64])
    assert "the callback had not run" in failure(again.validate)[0]
    assert failure(graph.build_plans, Unsupported)[1] and not calls  # This step holds no GIL.


@pytest.mark.parametrize("name", ["", "../../x", "-rf", "a\0b\n", "é" * 500, ".graph.json"], ids=range(6))
def test_any_name_gives_a_plain_file_in_the_folder(folder, name):
    path = failure(mismatched(name).validate)[1]
    assert path.parent == folder and re.fullmatch(r"\w{1,40}-[0-9a-f]{16}\.graph\.json", path.name, re.ASCII)
    assert json.loads(path.read_text())["context"]["name"] == name


def test_each_device_has_its_own_files(folder):
    paths = [failure(mismatched(profile=profile).validate)[1] for profile in ("h100", "sm80")]
    assert [json.loads(beside(x, ".device.json").read_text())["deviceVer"] for x in paths] == [900, 800]


def test_a_full_folder_takes_no_more_but_still_names_those_that_it_has(folder):
    results = [failure(mismatched(k=17 + i).validate) for i in range(102)]
    assert len(list(folder.glob("*.graph.json"))) == 100 and len(list(folder.iterdir())) == 300
    assert results[100][1] is None and "must be equal" in results[100][0] and "it is full" in results[100][0]
    assert failure(mismatched(k=17).validate) == results[0]


def test_threads_that_save_one_graph_leave_whole_files(folder):
    def fail(_):
        path = failure(mismatched().build_plans, Unsupported)[1]
        return path, path.read_text()

    with ThreadPoolExecutor(4) as pool:
        assert {text for _, text in pool.map(fail, range(40))} == {repr(mismatched())}
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize("place", ["file", "file/below", "/proc/self"])
def test_a_folder_that_cannot_be_written_does_not_hide_the_error(tmp_path, monkeypatch, place):
    plain, _ = failure(mismatched().validate)
    (tmp_path / "file").touch()
    monkeypatch.setenv("CUDNN_FRONTEND_DUMP_DIR", str(tmp_path / place))
    message, path = failure(mismatched().validate)
    assert path is None and message.startswith(f"{plain}\nThe graph could not be saved in CUDNN_FRONTEND_DUMP_DIR '")


def test_success_and_unreadable_data_save_nothing(folder, graph):
    matmul_bias_gelu(graph)
    plan(cudnn, graph, compile_kernels=False)
    assert failure(lambda: graph.deserialize(b"CUDNNFEP"), Unsupported)[1] is None
    assert not folder.exists()


@pytest.mark.gpu
def test_the_profile_of_this_gpu_is_saved(folder):
    path = failure(mismatched(profile=None).validate)[1]
    assert beside(path, ".device.json").read_text() == cudnn.create_device_properties(0).serialize()
