from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, overload

from typing_extensions import Self

__version__: str
FRONTEND_KNOB_TYPE_BASE: int

class cudnnGraphNotSupportedError(Exception): ...

class _Enum:
    __members__: ClassVar[dict[str, Any]]
    def __init__(self, value: int) -> None: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def value(self) -> int: ...

class attention_implementation(_Enum):
    AUTO: ClassVar[attention_implementation]
    COMPOSITE: ClassVar[attention_implementation]
    UNIFIED: ClassVar[attention_implementation]

class behavior_note(_Enum):
    NOT_SET: ClassVar[behavior_note]
    RUNTIME_COMPILATION: ClassVar[behavior_note]
    REQUIRES_FILTER_INT8x32_REORDER: ClassVar[behavior_note]
    REQUIRES_BIAS_INT8x32_REORDER: ClassVar[behavior_note]
    SUPPORTS_CUDA_GRAPH_NATIVE_API: ClassVar[behavior_note]
    CUBLASLT_DEPENDENCY: ClassVar[behavior_note]

class build_plan_policy(_Enum):
    HEURISTICS_CHOICE: ClassVar[build_plan_policy]
    ALL: ClassVar[build_plan_policy]

class data_type(_Enum):
    NOT_SET: ClassVar[data_type]
    FLOAT: ClassVar[data_type]
    DOUBLE: ClassVar[data_type]
    HALF: ClassVar[data_type]
    INT8: ClassVar[data_type]
    INT32: ClassVar[data_type]
    INT8x4: ClassVar[data_type]
    UINT8: ClassVar[data_type]
    UINT8x4: ClassVar[data_type]
    INT8x32: ClassVar[data_type]
    BFLOAT16: ClassVar[data_type]
    INT64: ClassVar[data_type]
    BOOLEAN: ClassVar[data_type]
    FP8_E4M3: ClassVar[data_type]
    FP8_E5M2: ClassVar[data_type]
    FAST_FLOAT_FOR_FP8: ClassVar[data_type]
    FP8_E8M0: ClassVar[data_type]
    FP4_E2M1: ClassVar[data_type]
    INT4: ClassVar[data_type]
    COMPLEX_FP32: ClassVar[data_type]
    COMPLEX_FP64: ClassVar[data_type]
    BYTE_BOOLEAN: ClassVar[data_type]
    FP8_E5M3: ClassVar[data_type]
    UINT32: ClassVar[data_type]

class diagonal_alignment(_Enum):
    TOP_LEFT: ClassVar[diagonal_alignment]
    BOTTOM_RIGHT: ClassVar[diagonal_alignment]

class heur_mode(_Enum):
    A: ClassVar[heur_mode]
    B: ClassVar[heur_mode]
    FALLBACK: ClassVar[heur_mode]
    OPENSOURCE: ClassVar[heur_mode]

class knob_type(_Enum):
    NOT_SET: ClassVar[knob_type]
    SWIZZLE: ClassVar[knob_type]
    TILE_SIZE: ClassVar[knob_type]
    EDGE: ClassVar[knob_type]
    MULTIPLY: ClassVar[knob_type]
    SPLIT_K_BUF: ClassVar[knob_type]
    TILEK: ClassVar[knob_type]
    STAGES: ClassVar[knob_type]
    REDUCTION_MODE: ClassVar[knob_type]
    SPLIT_K_SLC: ClassVar[knob_type]
    IDX_MODE: ClassVar[knob_type]
    SPECFILT: ClassVar[knob_type]
    KERNEL_CFG: ClassVar[knob_type]
    WORKSPACE: ClassVar[knob_type]
    TILE_CGA_M: ClassVar[knob_type]
    TILE_CGA_N: ClassVar[knob_type]
    BLOCK_SIZE: ClassVar[knob_type]
    OCCUPANCY: ClassVar[knob_type]
    ARRAY_SIZE_PER_THREAD: ClassVar[knob_type]
    SPLIT_COLS: ClassVar[knob_type]
    TILE_ROWS: ClassVar[knob_type]
    TILE_COLS: ClassVar[knob_type]
    LOAD_SIZE: ClassVar[knob_type]
    CTA_COUNT: ClassVar[knob_type]
    STREAM_K: ClassVar[knob_type]
    SPLIT_P_SLC: ClassVar[knob_type]
    TILE_M: ClassVar[knob_type]
    TILE_N: ClassVar[knob_type]
    WARP_SPEC_CFG: ClassVar[knob_type]
    SWAP_AB: ClassVar[knob_type]
    INPUT_TMA_ENABLE: ClassVar[knob_type]
    OUTPUT_TMA_ENABLE: ClassVar[knob_type]
    TILE_CGA: ClassVar[knob_type]
    FULL_PRECISION_MATH: ClassVar[knob_type]
    SPLIT_K: ClassVar[knob_type]
    USE_TEX: ClassVar[knob_type]
    KBLOCK: ClassVar[knob_type]
    LDGA: ClassVar[knob_type]
    LDGB: ClassVar[knob_type]
    CHUNK_K: ClassVar[knob_type]
    SPLIT_H: ClassVar[knob_type]
    WINO_TILE: ClassVar[knob_type]
    CTA_SPLIT_K_MODE: ClassVar[knob_type]
    SLICED: ClassVar[knob_type]
    SPLIT_RS: ClassVar[knob_type]
    SINGLEBUFFER: ClassVar[knob_type]
    LDGC: ClassVar[knob_type]
    NUM_C_PER_BLOCK: ClassVar[knob_type]
    SCHED_POLICY: ClassVar[knob_type]
    PACK_GQA: ClassVar[knob_type]
    SPLIT_KV: ClassVar[knob_type]

class numerical_note(_Enum):
    NOT_SET: ClassVar[numerical_note]
    TENSOR_CORE: ClassVar[numerical_note]
    DOWN_CONVERT_INPUTS: ClassVar[numerical_note]
    REDUCED_PRECISION_REDUCTION: ClassVar[numerical_note]
    FFT: ClassVar[numerical_note]
    NONDETERMINISTIC: ClassVar[numerical_note]
    WINOGRAD: ClassVar[numerical_note]
    WINOGRAD_TILE_4x4: ClassVar[numerical_note]
    WINOGRAD_TILE_6x6: ClassVar[numerical_note]
    WINOGRAD_TILE_13x13: ClassVar[numerical_note]
    STRICT_NAN_PROP: ClassVar[numerical_note]
    FULL_PRECISION_MATH: ClassVar[numerical_note]

class reduction_mode(_Enum):
    NOT_SET: ClassVar[reduction_mode]
    ADD: ClassVar[reduction_mode]
    MUL: ClassVar[reduction_mode]
    MIN: ClassVar[reduction_mode]
    MAX: ClassVar[reduction_mode]
    AMAX: ClassVar[reduction_mode]
    AVG: ClassVar[reduction_mode]
    NORM1: ClassVar[reduction_mode]
    NORM2: ClassVar[reduction_mode]
    MUL_NO_ZEROS: ClassVar[reduction_mode]

class reshape_mode(_Enum):
    NOT_SET: ClassVar[reshape_mode]
    VIEW_ONLY: ClassVar[reshape_mode]
    LOGICAL: ClassVar[reshape_mode]

class scalar_type(_Enum):
    RUNTIME_PARAM: ClassVar[scalar_type]
    COMPILE_TIME_CONST: ClassVar[scalar_type]

class tensor_reordering(_Enum):
    NONE: ClassVar[tensor_reordering]
    INT8x32: ClassVar[tensor_reordering]
    F16x16: ClassVar[tensor_reordering]
    F8_128x4: ClassVar[tensor_reordering]

class convolution_mode(_Enum):
    NOT_SET: ClassVar[convolution_mode]
    CONVOLUTION: ClassVar[convolution_mode]
    CROSS_CORRELATION: ClassVar[convolution_mode]

class norm_forward_phase(_Enum):
    NOT_SET: ClassVar[norm_forward_phase]
    INFERENCE: ClassVar[norm_forward_phase]
    TRAINING: ClassVar[norm_forward_phase]

class moe_grouped_matmul_mode(_Enum):
    NOT_SET: ClassVar[moe_grouped_matmul_mode]
    NONE: ClassVar[moe_grouped_matmul_mode]
    GATHER: ClassVar[moe_grouped_matmul_mode]
    SCATTER: ClassVar[moe_grouped_matmul_mode]

class resample_mode(_Enum):
    NOT_SET: ClassVar[resample_mode]
    AVGPOOL_EXCLUDE_PADDING: ClassVar[resample_mode]
    AVGPOOL_INCLUDE_PADDING: ClassVar[resample_mode]
    BILINEAR: ClassVar[resample_mode]
    NEAREST: ClassVar[resample_mode]
    MAXPOOL: ClassVar[resample_mode]

class padding_mode(_Enum):
    NOT_SET: ClassVar[padding_mode]
    EDGE_VAL_PAD: ClassVar[padding_mode]
    NEG_INF_PAD: ClassVar[padding_mode]
    ZERO_PAD: ClassVar[padding_mode]

class knob:
    def __init__(self, knob_type: knob_type = ..., max_value: int = 0, min_value: int = 0, stride: int = 0) -> None: ...
    @property
    def type(self) -> knob_type: ...
    @property
    def max_value(self) -> int: ...
    @property
    def min_value(self) -> int: ...
    @property
    def stride(self) -> int: ...

class device_properties:
    def serialize(self) -> str: ...
    def deserialize(self, text: str, /) -> None: ...

class kernel_cache:
    def serialize(self) -> str: ...
    def deserialize(self, text: str, /) -> None: ...

_DataType = data_type

class tensor:
    name: str
    dim: list[int]
    stride: list[int]
    data_type: _DataType
    uid: int
    is_virtual: bool
    is_pass_by_value: bool
    reordering_type: tensor_reordering
    ragged_offset: tensor | None
    ragged_offset_multiplier: int
    def _has_uid(self) -> bool: ...
    def validate(self) -> None: ...
    def set_alignment_value(self, value: int) -> Self: ...
    def set_name(self, name: str) -> Self: ...
    def get_name(self) -> str: ...
    def set_dim(self, dim: Sequence[int]) -> Self: ...
    def get_dim(self) -> list[int]: ...
    def set_stride(self, stride: Sequence[int]) -> Self: ...
    def get_stride(self) -> list[int]: ...
    @overload
    def set_data_type(self, data_type: object = ...) -> Self: ...
    @overload
    def set_data_type(self, *, dtype: object) -> Self: ...
    def get_data_type(self) -> _DataType: ...
    def set_uid(self, uid: int) -> Self: ...
    def get_uid(self) -> int: ...
    def set_output(self, value: bool) -> Self: ...
    def set_is_virtual(self, value: bool) -> Self: ...
    def get_is_virtual(self) -> bool: ...
    def set_is_pass_by_value(self, value: bool) -> Self: ...
    def get_is_pass_by_value(self) -> bool: ...
    def set_ragged_offset(self, ragged_offset: tensor | None) -> Self: ...
    def set_ragged_offset_multiplier(self, multiplier: int) -> Self: ...
    def get_ragged_offset_multiplier(self) -> int: ...
    def set_reordering_type(self, reordering_type: tensor_reordering) -> Self: ...
    def get_reordering_type(self) -> tensor_reordering: ...
    def set_alignment(self, value: int, /) -> Self: ...
    def get_alignment(self) -> int: ...
    def set_vector_count_and_dimension(self, count: int, dimension: int, /) -> Self: ...
    def get_vector_count(self) -> int: ...
    def get_vector_dimension(self) -> int: ...
    def get_has_compile_time_constant(self) -> bool: ...

_Buffers = Mapping[Any, Any] | Sequence[Any]

class Suggestion:
    @property
    def change(self) -> str: ...
    @property
    def plan(self) -> str: ...
    @property
    def json(self) -> str: ...
    @property
    def second_json(self) -> str: ...

class Explanation:
    @property
    def supported(self) -> bool: ...
    @property
    def plan(self) -> str: ...
    @property
    def step(self) -> str: ...
    @property
    def reasons(self) -> list[str]: ...
    @property
    def suggestions(self) -> list[Suggestion]: ...
    def __bool__(self) -> bool: ...

class _Graph:
    check_buffers: bool
    def explain(self, most: int = 3) -> Explanation: ...
    def __init__(self, *shared: _Graph) -> None: ...
    def _configure(self, *settings: object) -> None: ...
    def _declare(self, attributes: tensor, /) -> tensor: ...
    def _copy_tensor(self, model: tensor, name: str, /) -> tensor: ...
    def _add_node(
        self,
        operation: str,
        inputs: dict[str, object],
        outputs: dict[str, object],
        fields: dict[str, object],
        callbacks: dict[str, Callable[[_Graph, tensor], tensor]],
        /,
    ) -> list[Any]: ...
    def _read_json(self, structure: object, /) -> None: ...
    def _read_plan(self, handle: int | None, blob: bytes, warm_up: bool, /) -> None: ...
    def tensor_scalar(self, value: float, scalar_type: scalar_type = ..., name: str = "") -> tensor: ...
    def query_tensor_attributes_of_uid(self, uid: int) -> tensor: ...
    def key(self) -> int: ...
    def validate(self) -> None: ...
    def is_zero_element_graph(self) -> bool: ...
    def build_operation_graph(self) -> None: ...
    @overload
    def create_execution_plans(self, modes: Sequence[heur_mode]) -> None: ...
    @overload
    def create_execution_plans(self, heuristics: Sequence[heur_mode] | None = None) -> None: ...
    def check_support(self) -> None: ...
    def build_plans(self, policy: build_plan_policy = ...) -> None: ...
    def build_plan_at_index(self, index: int) -> Self: ...
    def select_plan(self, index: int) -> Self: ...
    @overload
    def build(self, modes: Sequence[heur_mode] | None = None) -> None: ...
    @overload
    def build(self, *, heuristics: Sequence[heur_mode] | None) -> None: ...
    def select_numeric_notes(self, notes: Sequence[numerical_note]) -> Self: ...
    def deselect_numeric_notes(self, notes: Sequence[numerical_note]) -> Self: ...
    def select_behavior_notes(self, notes: Sequence[behavior_note]) -> Self: ...
    def deselect_behavior_notes(self, notes: Sequence[behavior_note]) -> Self: ...
    @overload
    def deselect_workspace_greater_than(self, workspace: int) -> Self: ...
    @overload
    def deselect_workspace_greater_than(self, *, workspace_limit: int) -> Self: ...
    def deselect_shared_mem_greater_than(self, shared_memory: int) -> Self: ...
    def deselect_engines(self, engine_names: Sequence[str]) -> Self: ...
    def get_execution_plan_count(self) -> int: ...
    def get_plan_name(self) -> str: ...
    def get_plan_name_at_index(self, index: int) -> str: ...
    def get_behavior_notes(self) -> list[behavior_note]: ...
    def get_behavior_notes_for_plan_at_index(self, index: int) -> list[behavior_note]: ...
    def get_engine_count(self) -> int: ...
    def get_knobs_for_engine(self, engine_id: int) -> list[knob]: ...
    def create_execution_plan(self, engine_id: int, knobs: Mapping[knob_type, int] | None = None) -> Self: ...
    def get_engine_and_knobs_at_index(self, index: int) -> tuple[int, dict[knob_type, int]]: ...
    @overload
    def serialize(self, *, as_bytes: Literal[False] = False) -> list[int]: ...
    @overload
    def serialize(self, *, as_bytes: Literal[True]) -> bytes: ...
    def execute(
        self,
        tensor_dict: _Buffers | None = None,
        workspace: Any = None,
        handle: int | None = None,
        override_uids: Sequence[int] | None = None,
        override_shapes: Sequence[Sequence[int]] | None = None,
        override_strides: Sequence[Sequence[int]] | None = None,
        tensor_uids: Sequence[int] | None = None,
        *,
        tensor_to_device_buffer: _Buffers | None = None,
    ) -> None: ...
    def execute_plan_at_index(
        self,
        tensor_dict: _Buffers | None = None,
        workspace: Any = None,
        index: int = 0,
        handle: int | None = None,
        override_uids: Sequence[int] | None = None,
        override_shapes: Sequence[Sequence[int]] | None = None,
        override_strides: Sequence[Sequence[int]] | None = None,
        *,
        tensor_uids: Sequence[int] | None = None,
        tensor_to_device_buffer: _Buffers | None = None,
    ) -> None: ...
    def get_workspace_size(
        self,
        handle: int | None = None,
        override_uids: Sequence[int] | None = None,
        override_shapes: Sequence[Sequence[int]] | None = None,
        override_strides: Sequence[Sequence[int]] | None = None,
    ) -> int: ...
    def get_workspace_size_plan_at_index(
        self,
        index: int,
        handle: int | None = None,
        override_uids: Sequence[int] | None = None,
        override_shapes: Sequence[Sequence[int]] | None = None,
        override_strides: Sequence[Sequence[int]] | None = None,
    ) -> int: ...
    def get_autotune_workspace_size(self) -> int: ...
    def autotune(
        self, tensor_to_device_buffer: Mapping[Any, Any], workspace: Any = None, handle: int | None = None
    ) -> None: ...
    @overload
    def populate_cuda_graph(
        self, handle: int | None, var_pack: Mapping[Any, Any], workspace: Any, cuda_graph: int
    ) -> None: ...
    @overload
    def populate_cuda_graph(
        self, handle: int | None, *, variant_pack: Mapping[Any, Any], workspace: Any, cuda_graph: int
    ) -> None: ...
    @overload
    def update_cuda_graph(
        self, handle: int | None, var_pack: Mapping[Any, Any], workspace: Any, cuda_graph: int
    ) -> None: ...
    @overload
    def update_cuda_graph(
        self, handle: int | None, *, variant_pack: Mapping[Any, Any], workspace: Any, cuda_graph: int
    ) -> None: ...
    def _tune(
        self,
        buffers: Mapping[Any, Any],
        handle: int | None,
        modes: Sequence[heur_mode] | None,
        search_knobs: bool,
        seconds: float,
        rounds: int,
        threads: int,
        progress: Callable[[str, int, int], object] | None,
    ) -> list[tuple[str, float, int, int, int, str]]: ...
    def _tensors(self) -> list[tensor]: ...
    def _results(self) -> list[tensor]: ...
    def _variant_pack_uids(self) -> list[int]: ...
    def _is_lowered(self) -> bool: ...
    def _has_plan(self) -> bool: ...
    def warmup(self, handle: int | None = None) -> None: ...

def backend_version() -> int: ...
def backend_version_string() -> str: ...
def get_last_error_string() -> str: ...
def create_kernel_cache() -> kernel_cache: ...
def set_stream(handle: int, stream: int | None) -> None: ...
def get_stream(handle: int) -> int: ...
def is_frontend_knob_type(knob_type: knob_type) -> bool: ...
@overload
def create_device_properties(device_id: int = -1) -> device_properties: ...
@overload
def create_device_properties(json_str: str) -> device_properties: ...
def _set_dlhandle_cudnn(library: int, /) -> None: ...
def _create_handle() -> int: ...
def _destroy_handle(handle: int, /) -> None: ...
def _handle_address(handle: int, /) -> int: ...
def _current_device() -> int: ...
def _device_attribute(device: int, attribute: int, /) -> int: ...
def _compiled_cudnn_version() -> int: ...
def _describe_dlpack(array: object, /) -> tuple[list[int], list[int], data_type, bool]: ...
def _attention_support(
    sm: int, version: int, dtype: data_type, output_dtype: data_type, sizes: Sequence[int], flags: Sequence[object], /
) -> list[str]: ...
def _attention_rules() -> list[tuple[str, str, int, str, str, str]]: ...

_DEFAULT_CACHE_BYTES: int

def _set_cache_capacity(entries: int, /) -> None: ...
def _set_cache_directory(path: bytes, max_bytes: int, /) -> None: ...
def _clear_cache(directory: bool, /) -> None: ...
def _cache_statistics() -> list[int]: ...
