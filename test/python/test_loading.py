"""Which cuDNN `import cudnn` finds. Each case is a new process, with a link to the real library in a new place."""

import os
from pathlib import Path

import pytest

import cudnn
from support.graphs import run_python
from support.installations import first_on_path, linked_cudnn, stub, without
from support.planning import whole

PACKAGE = str(Path(cudnn.__file__).parents[1])
WHERE = """
import ctypes, cudnn
where = (ctypes.c_char_p * 4)()
ctypes.CDLL(None).dladdr(ctypes.CDLL("libcudnn.so.9").cudnnGetVersion, where)
print(where[0].decode(), cudnn.backend_version())
"""


def loaded_files():
    return {
        Path(line.split(maxsplit=5)[5])
        for line in Path("/proc/self/maps").read_text().splitlines()
        if "/libcudnn" in line
    }


def link_cudnn(folder):
    folder.mkdir(parents=True)
    source = next(path for path in loaded_files() if path.name.startswith("libcudnn.so")).parent
    for library in source.glob("libcudnn*.so.9"):
        (folder / library.name).symlink_to(library)
    return f"{folder / 'libcudnn.so.9'} {cudnn.backend_version()}"


def found(code=WHERE, *paths, **environment):
    """-S keeps the interpreter's own site-packages, which may hold cuDNN, out of the search."""
    variables = {"PYTHONPATH": os.pathsep.join([PACKAGE, *map(str, paths)]), "LD_LIBRARY_PATH": None} | environment
    return run_python("-S", "-c", code, **variables).strip()


@pytest.mark.per_version
def test_one_cudnn_is_loaded_and_it_is_the_expected_one():
    assert cudnn.backend_version() == int(os.environ.get("CUDNN_FRONTEND_TEST_VERSION", cudnn.backend_version()))
    assert len({path.parent for path in loaded_files()}) == 1


def test_a_wheel_anywhere_on_the_python_path_is_found(tmp_path):
    expected = link_cudnn(tmp_path / "nvidia" / "cudnn" / "lib")
    assert found(WHERE, tmp_path) == expected


def test_the_library_path_comes_before_wheels(tmp_path):
    link_cudnn(tmp_path / "nvidia" / "cudnn" / "lib")
    expected = link_cudnn(tmp_path / "chosen")
    assert found(WHERE, tmp_path, LD_LIBRARY_PATH=str(tmp_path / "chosen")) == expected


def test_conda_is_searched(tmp_path):
    expected = link_cudnn(tmp_path / "lib")
    (tmp_path / "conda-meta").mkdir()
    assert found(CONDA_PREFIX=str(tmp_path)) == expected


def test_a_copy_that_is_already_loaded_is_reused(tmp_path):
    link_cudnn(tmp_path / "first")
    other = tmp_path / "nvidia" / "cudnn" / "lib"
    link_cudnn(other)
    (other / "libcudnn.so.9").unlink()
    (other / "libcudnn.so.9").write_bytes((tmp_path / "first" / "libcudnn.so.9").read_bytes())
    code = f"import ctypes; ctypes.CDLL({str(tmp_path / 'first' / 'libcudnn.so.9')!r}); import cudnn\n"
    code += f"print(cudnn.backend_version(), {str(other)!r} in open('/proc/self/maps').read())"
    assert found(code, tmp_path) == f"{cudnn.backend_version()} False"


def test_with_no_cudnn_the_import_works_and_the_first_use_says_what_to_do():
    code = """
import ctypes, sys
def absent(*arguments, **options): raise OSError("not found")
ctypes.CDLL = absent
import cudnn
print("torch" in sys.modules, bool(cudnn.attention_support(sm=90, cudnn_version=(9, 19, 0))))
try:
    cudnn.backend_version()
except RuntimeError as error:
    print(error)
"""
    first, second = found(code).splitlines()
    assert first == "False True"
    assert "cuDNN 9 is not loaded" in second and "pip install" in second


def test_a_cudnn_that_lacks_its_graph_library_does_not_abort_the_import(tmp_path):
    linked_cudnn(tmp_path)
    code = "import cudnn\ntry: cudnn.backend_version()\nexcept RuntimeError as error: print(error)"
    assert "cuDNN 9 is not loaded" in found(code, **without(tmp_path, "cudnn_graph"))


def test_the_choice_between_two_cuda_runtimes(tmp_path):
    """Each stand-in gives its own version as the current device."""
    for major in (12, 13):
        source = f"int cudaGetDevice(int* device) {{ *device = {major}; return 0; }}"
        stub(tmp_path / f"libcudart.so.{major}", source)

    def chosen(first="", name=None):
        code = f"import ctypes\n{first}\nimport cudnn\nprint(cudnn._compiled_module._current_device())"
        return int(found(code, CUDNN_FRONTEND_CUDART_LIB_NAME=name, **first_on_path(tmp_path)))

    assert chosen() == 13
    assert chosen("ctypes.CDLL('libcudart.so.12')") == 12
    assert chosen(name="libcudart.so.12") == 12
    assert chosen("ctypes.CDLL('libcudart.so.13')", name=str(tmp_path / "libcudart.so.12")) == 12


def test_device_memory_comes_from_the_chosen_cuda_runtime(tmp_path):
    """The stand-in has one block of host memory, and fails as a GPU does after a kernel's fault."""
    source = """
static char block[8];
int cudaMalloc(void** at, unsigned long bytes) { *at = block; return bytes > 8 ? 2 : 0; }
int cudaMemset(char* at, int byte, unsigned long bytes) { while (bytes--) at[bytes] = byte; return 0; }
int cudaMemcpy(char* to, char* from, unsigned long n, int kind) { while (n--) to[n] = from[n]; return kind != 4; }
int cudaFree(void* at) { return 700; }
int cudaDeviceSynchronize() { return 700; }
int cudaGetLastError() { return 0; }
const char* cudaGetErrorName(int status) { return status == 2 ? "full" : "fault"; }
const char* cudaGetErrorString(int status) { return "why"; }
"""
    stub(tmp_path / "libother.so", source)
    code = """
import ctypes
from cudnn._runtime import cuda_runtime as cuda
address, text = cuda.allocate(8), ctypes.create_string_buffer(8)
cuda.fill(address, ord("x"), 5), cuda.copy(ctypes.addressof(text), address + 2, 4), cuda.free(address)
print(text.value.decode())
for call in (lambda: cuda.allocate(2**32 + 1), cuda.synchronize):
    try: call()
    except RuntimeError as error: print(error)
"""
    assert run_python("-c", code, CUDNN_FRONTEND_CUDART_LIB_NAME=str(tmp_path / "libother.so")).splitlines() == [
        "xxx",
        "cudaMalloc failed with full: why",
        "cudaDeviceSynchronize failed with fault: why",
    ]


def test_without_nvrtc_the_error_has_cudnns_reason_and_blames_the_installation(tmp_path):
    code = """
import cudnn
from support.graphs import qkv
from support.planning import new_graph, plan
graph = new_graph(cudnn)
graph.sdpa(*qkv(graph, s=8, d=16), generate_stats=False)[0].set_output(True)
try:
    print(plan(cudnn, graph).get_plan_name())
except cudnn.cudnnGraphNotSupportedError as error:
    print(error)
"""
    printed = run_python("-c", code, CUDNN_FRONTEND_LOG_INFO=None, **without(tmp_path, "nvrtc"))
    if cudnn.backend_version() >= 92100:  # These need no libnvrtc.
        assert printed.startswith("eng")
    else:
        assert "PREREQUISITE_MISSING" in printed and "libnvrtc" in printed
        assert "The installation may be at fault" in printed and "python -m cudnn doctor" in printed


def test_an_unsupported_graph_does_not_blame_the_installation(graph):
    graph.matmul(graph.tensor([1, 8, 8], data_type=cudnn.data_type.INT64), graph.tensor([1, 8, 8])).set_output(True)
    with pytest.raises(cudnn.cudnnGraphNotSupportedError, match="no engine") as caught:
        whole(graph).build([cudnn.heur_mode.A])
    assert "installation" not in str(caught.value)


def test_the_version_is_that_of_the_headers():
    header = (Path(__file__).resolve().parents[2] / "include" / "cudnn_frontend_version.h").read_text()
    for part, number in zip(("MAJOR", "MINOR", "PATCH"), cudnn.__version__.split(".")):
        assert f"#define CUDNN_FRONTEND_{part}_VERSION {number}\n" in header
