"""`python -m cudnn doctor`, on installations that are broken for real."""

import os
import shutil
from pathlib import Path

import pytest

import cudnn
from cudnn._cli.diagnosis import diagnose
from support import gpu
from support.installations import command, cudnn_folder, linked_cudnn, stub, without


def problems(**environment):
    done = command("doctor", "--json", **environment)
    found = {x["subject"]: x for x in done.facts["findings"] if x["level"] == "problem"}
    assert (done.returncode, done.facts["healthy"]) == ((1, False) if found else (0, True))
    return found, done.facts


def install_nvidias_metadata(folder, files):
    record = folder / "nvidia_cudnn_frontend-1.35.1.dist-info"
    record.mkdir(exist_ok=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: nvidia-cudnn-frontend\nVersion: 1.35.1\n")
    (record / "RECORD").write_text("".join(f"{file},,\n" for file in [f"{record.name}/METADATA", *files]))


def test_a_sound_installation_compiles_a_kernel(tmp_path):
    found, facts = problems(CUDNN_FRONTEND_CACHE_DIR=str(tmp_path))
    assert not found and facts["kernel"]["plan"].startswith("eng") and not list(tmp_path.iterdir())
    assert facts["kernel"]["device"] == ("local" if gpu.available() else "h100")
    libraries = facts["libraries"]
    assert {libraries[name]["version"] for name in ("cudnn", "cudnn_graph")} == {cudnn.backend_version_string()}
    assert Path(libraries["cudnn_engines_runtime_compiled"]["path"]).parent == cudnn_folder()
    assert Path(libraries["driver"]["path"]).is_file() and libraries["nvrtc"]["version"]


@pytest.mark.gpu
def test_it_names_the_gpu():
    done = command("doctor")
    assert done.returncode == 0 and "GPU 0" in done.stdout and "for this GPU" in done.stdout


def test_with_no_cudnn_and_no_driver(tmp_path):
    """Wheels that the interpreter may have are out of reach of an empty file, so they are taken off its path."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nsys.path[:] = [x for x in sys.path if not os.path.isdir(os.path.join(x, 'nvidia'))]\n"
        "sys.prefix = ''"
    )
    path = os.pathsep.join([str(tmp_path), str(Path(cudnn.__file__).parents[1])])
    without(tmp_path, "cudnn", "cuda")
    done = command("doctor", LD_LIBRARY_PATH=str(tmp_path), PYTHONPATH=path, CONDA_PREFIX=None)
    assert done.returncode == 1 and "No problem" not in done.stdout
    for words in ("Problem: cuDNN 9 cannot be loaded", "Cure: pip install nvidia-cudnn-cu", "Problem: the driver"):
        assert words in done.stdout


def test_mixed_sub_libraries(tmp_path):
    mixed, other = tmp_path / "mixed", tmp_path / "other"
    mixed.mkdir(), other.mkdir()
    environment = linked_cudnn(mixed)
    shutil.copy(mixed / "libcudnn_cnn.so.9", other)
    (mixed / "libcudnn_cnn.so.9").unlink()
    (mixed / "libcudnn_cnn.so.9").symlink_to(other / "libcudnn_cnn.so.9")
    stub(mixed / "libcudnn_adv.so.9", "const unsigned cudnn_adv_infer_version = 0x090102;")
    found, _ = problems(**environment)
    assert set(found) == {"cudnn_cnn", "cudnn_adv"}
    assert f"{other / 'libcudnn_cnn.so.9'} is from another folder" in found["cudnn_cnn"]["text"]
    assert f"is of cuDNN 9.1.2, not {cudnn.backend_version_string()}" in found["cudnn_adv"]["text"]


def test_a_cudnn_that_lacks_its_graph_library(tmp_path):
    linked_cudnn(tmp_path)
    found, facts = problems(**without(tmp_path, "cudnn_graph"))
    assert set(found) == {"cudnn_graph"} and "skipped" in facts["kernel"]


@pytest.mark.per_version
def test_a_library_that_ends_the_process(tmp_path):
    for major in (12, 13):
        stub(tmp_path / f"libcublasLt.so.{major}", "__attribute__((constructor)) void end() { __builtin_trap(); }")
    found, facts = problems(**linked_cudnn(tmp_path))
    assert "loading it ended the process" in found["cublasLt"]["text"] and "killed" in found["frontend"]["text"]
    if cudnn.backend_version() >= 91900:  # cuDNN 9.14 builds the trial kernel without cuBLASLt.
        assert "killed" in found["kernel"]["text"]
    assert facts["libraries"]["cudnn"]["version"] == cudnn.backend_version_string()


def test_nvidias_distribution_over_the_same_folder(tmp_path):
    shutil.copytree(Path(cudnn.__file__).parent / "_cli", tmp_path / "cudnn" / "_cli")
    shutil.copy(Path(cudnn.__file__).with_name("__main__.py"), tmp_path / "cudnn")
    shutil.copy(Path(cudnn.__file__).with_name("_mixing.py"), tmp_path / "cudnn")
    (tmp_path / "cudnn" / "__init__.py").touch()  # As if theirs had overwritten ours.
    install_nvidias_metadata(tmp_path, ["cudnn/__init__.py"])
    found, _ = problems(PYTHONPATH=str(tmp_path))
    assert "1.35.1" in found["distribution"]["text"] and "pip uninstall" in found["distribution"]["cure"]


@pytest.mark.parametrize(
    ("files", "ours", "levels"), [([], "cudnn", []), (["cudnn/__init__.py"], "elsewhere/cudnn", ["note"])]
)
def test_an_alias_is_fine_and_a_copy_elsewhere_is_a_note(tmp_path, monkeypatch, files, ours, levels):
    install_nvidias_metadata(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path)
    findings = diagnose({}, {"path": str(tmp_path / ours), "error": None}, {})
    assert [finding.level for finding in findings if str(tmp_path) in finding.text] == levels


def test_the_cudnn_wheels_of_both_cudas_in_one_folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    libraries = {"cudnn": {"path": str(tmp_path.resolve() / "nvidia/cudnn/lib/libcudnn.so.9"), "error": None}}
    for major, subjects in ((12, []), (13, ["cudnn wheels"])):
        record = tmp_path / f"nvidia_cudnn_cu{major}-9.19.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: nvidia-cudnn-cu{major}\nVersion: 9.19.0\n")
        os.utime(tmp_path, (major, major))  # importlib keeps a folder's listing until its time changes.
        findings = diagnose(libraries, {"path": "", "error": None}, {})
        assert [finding.subject for finding in findings if finding.level == "problem"] == subjects


def test_a_driver_that_is_too_old_and_headers_that_are():
    libraries = {
        "cudnn": {"path": "/lib/libcudnn.so.9", "error": None, "version": "9.19.0", "cuda": "13.1"},
        "driver": {"error": None, "version": "12.8", "status": "CUDA_SUCCESS"},
    }
    findings = diagnose(libraries, {"path": "", "error": None, "headers": "9.14.0"}, {})
    found = {x.subject: (x.level, x.text) for x in findings}
    assert found["driver"] == ("problem", "the driver is for CUDA 12.8, and this cuDNN for CUDA 13.1")
    assert found["frontend"][0] == "note" and "9.14.0" in found["frontend"][1]
