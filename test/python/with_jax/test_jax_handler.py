"""The handler in C++: its view of XLA's records, and how a program finds, keeps and runs its plans.

With no GPU, it is registered for the CPU. There XLA calls it up to the point where it asks for a stream.
"""

import gc
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable

import cudnn
import cudnn.jax
from cudnn import _compiled_module as native
from cudnn.jax import _launch, _plans
from support import jax_emulated
from support.graphs import child_environment
from support.jax_attention import check, operands
from support.jax_emulated import DEVICES, HAS_GPU, linear, new_graph, on, whole
from support.manual import ROOT

X, W = whole(0, 2, 8, 16), whole(1, 1, 16, 24)
Y = np.maximum(X @ W, 0)
on_gpu = on(DEVICES[1])
anywhere = on_gpu if HAS_GPU else on("handler")
if not HAS_GPU:
    _launch.register("cpu")

FIELDS = {
    "Extension Metadata_Extension": "size:extension_base.struct_size type:extension_base.type",
    "MetadataQuery Metadata_Extension": "answer:metadata",
    "Version Api_Version": "major:major_version minor:minor_version",
    "Metadata Metadata": "version:api_version traits:traits state_type:state_type_id",
    "Buffer Buffer": "data:data dims:dims",
    "Buffers Args": "count:size items:args",
    "Buffers Rets": "count:size items:rets",
    "Text ByteSpan": "data:ptr size:len",
    "Array Array": "count:size data:data",
    "Attributes Attrs": "values:attrs",
    "Frame CallFrame": "head.extension:extension_start api:api context:ctx stage:stage operands:args results:rets "
    "attributes:attrs",
    "NewError Error_Create_Args": "head.size:struct_size message:message code:errc",
    "StreamQuery Stream_Get_Args": "context:ctx stream:stream",
    "StateAccess State_Set_Args": "context:ctx stage:stage type:type_id state:state",
    "StateAccess State_Get_Args": "context:ctx stage:stage type:type_id state:state",
    "TypeInfo TypeInfo": "destroy:deleter",
    "Api Api": "create_error:XLA_FFI_Error_Create get_stream:XLA_FFI_Stream_Get set_state:XLA_FFI_State_Set "
    "get_state:XLA_FFI_State_Get",
}
CONSTANTS = {
    "MAJOR_VERSION": "API_MAJOR",
    "METADATA_QUERY": "Extension_Metadata",
    "FAILED_PRECONDITION": "Error_Code_FAILED_PRECONDITION",
    "MAY_BE_CAPTURED": "HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE",
    **{stage: f"ExecutionStage_{stage}" for stage in ("INSTANTIATE", "INITIALIZE", "EXECUTE")},
}


def test_the_records_are_those_of_jaxlibs_header():
    claims = [f"int{{{ours}}} == int{{XLA_FFI_{theirs}}}" for ours, theirs in CONSTANTS.items()]
    for records, pairs in FIELDS.items():
        ours, theirs = records.replace(" ", " XLA_FFI_").split()
        for mine, other in (pair.split(":") for pair in pairs.split()):
            claims.append(f"offsetof({ours}, {mine}) == offsetof({theirs}, {other})")
            claims.append(f"sizeof({ours}::{mine}) == sizeof({theirs}::{other})")
    source = '#include "xla.h"\n#include "xla/ffi/api/c_api.h"\nusing namespace bindings::xla;\n'
    source += "".join(f"static_assert({claim});\n" for claim in [*claims, "MINOR_VERSION <= XLA_FFI_API_MINOR"])
    folders = [f"-I{ROOT / 'python/bindings'}", f"-isystem{jax.ffi.include_dir()}"]
    subprocess.run(["g++", "-std=c++17", "-fsyntax-only", *folders, "-xc++", "-"], input=source, text=True, check=True)


def plans_in_use():
    jax_emulated.forget()
    _plans._recent.clear()
    gc.collect()
    return native._xla_plan_count()


def run(compiled):
    if HAS_GPU:
        np.testing.assert_array_equal(compiled(X, W), Y)
    else:
        with pytest.raises(jax.errors.JaxRuntimeError, match="GPU context"):
            compiled(X, W).block_until_ready()


@anywhere
def test_a_plan_lasts_as_long_as_its_programs():
    before = plans_in_use()
    first, second = (jax.jit(cudnn.jax.function(*linear())).lower(X, W).compile() for _ in range(2))
    assert plans_in_use() == before + 1
    del first
    assert plans_in_use() == before + 1
    run(second)
    del second
    assert plans_in_use() == before


def saved(graph, inputs, outputs):
    """Nothing but the bytes of the program is left."""
    program = serialize_executable.serialize(jax.jit(cudnn.jax.function(graph, inputs, outputs)).lower(X, W).compile())
    return lambda: serialize_executable.deserialize_and_load(*program, execution_devices=jax.devices()[:1])


@anywhere
def test_a_saved_program_builds_its_plan_again():
    load = saved(*linear())
    assert plans_in_use() == 0 and not _plans._built
    run(load())


@anywhere
def test_the_plan_that_was_selected_is_used_and_never_replaced():
    graph, inputs, outputs = linear()
    graph.select_behavior_notes([cudnn.behavior_note.SPLIT])
    function = cudnn.jax.function(graph, inputs, outputs)
    run(jax.jit(function).lower(X, W).compile())
    assert graph.get_plan_name() == "split"
    load = saved(graph, inputs, outputs)
    del function
    assert plans_in_use() == 0
    with pytest.raises(jax.errors.JaxRuntimeError, match="Compile the function again"):
        load()


@anywhere
def test_a_loaded_plan_runs_after_its_function_is_gone():
    graph, loaded = linear()[0], new_graph()
    graph.build([cudnn.heur_mode.A])
    loaded.deserialize(graph.serialize())
    lowered = jax.jit(cudnn.jax.function(loaded, ["x", "w"], ["y"])).lower(X, W)
    jax_emulated.forget()
    gc.collect()
    run(lowered.compile())


@anywhere
def test_a_program_names_its_graph_by_content():
    def text(factor, name="y"):
        graph = new_graph()
        x = graph.tensor(X.shape)
        y = graph.mul(x, graph.tensor_scalar(factor)).set_output(True).set_name(name)
        return re.search("plan = .*uids", jax.jit(cudnn.jax.function(graph, [x], [y])).lower(X).compile().as_text())[0]

    assert text(2.0) == text(2.0) != text(3.0)
    assert text(2.0, 'é"\\\n') != text(2.0)


PROCESS = """
import sys, jax, numpy as np, cudnn.jax
from support.jax_attention import check, operands
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event, **_: print(event))
a = operands()
check({"out": cudnn.jax.dot_product_attention(**a, implementation="cudnn")}, a["query"], a)
"""


@on_gpu
def test_the_compilation_cache_serves_another_process(tmp_path):
    command = [sys.executable, "-c", PROCESS, tmp_path]
    first, second = (subprocess.check_output(command, env=child_environment(), text=True) for _ in range(2))
    assert "cache_misses" in first and "cache_hits" in second and "cache_misses" not in second


@on_gpu
def test_an_error_of_the_launch_is_raised():
    """That blob is from before a negative scale had a cure."""
    graph = cudnn.pygraph()
    graph.deserialize((ROOT / "test" / "fixtures" / "launches_v2" / "scale_by_value.bin").read_bytes())
    q, scale, o = map(graph.find_tensor, (1, 2, 3))
    function, ones = cudnn.jax.function(graph, [q, scale], [o]), jnp.ones(q.dim, jnp.bfloat16)
    with pytest.raises(jax.errors.JaxRuntimeError, match="scale-by-value"):
        function(ones, -1.0).block_until_ready()
    assert (function(ones, 1.0) == 1).all()


@on_gpu
@pytest.mark.parametrize("is_captured", [False, True])
def test_calls_are_in_order_with_xlas_kernels_in_any_thread(is_captured):
    """In a command buffer, each call has other addresses."""
    function, a, graph = cudnn.jax.function(*linear()), operands(), new_graph()
    given = [graph.tensor(X.shape), graph.tensor([1, 1, 1], data_type=cudnn.data_type.FLOAT, is_pass_by_value=True)]
    times = cudnn.jax.function(graph, given, [graph.mul(*given).set_output(True)])

    def program(x, query):
        for _ in range(3):
            x = function(x, W)[..., :16] % 3
        x = times(times(x, 2), x.sum(dtype=np.float32) % 7)
        return x, -cudnn.jax.dot_product_attention(-query, -a["key"], -a["value"], implementation="cudnn")

    options = {"xla_gpu_graph_min_graph_size": 1} if is_captured else {"xla_gpu_enable_command_buffer": ""}
    compiled = jax.jit(program, compiler_options=options)

    def work(seed):
        x, query = whole(seed, *X.shape), np.roll(a["query"], seed)
        made = compiled(x, query)
        for _ in range(3):
            x = np.maximum(x @ W, 0)[..., :16] % 3
        np.testing.assert_array_equal(made[0], x * 2 * (x.sum(dtype=float) % 7))
        check({"out": made[1]}, query, a | {"query": query})
        return made

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(24)))
