// The backend numbers that core/enums.h writes out, against the names in cuDNN's headers.
#include "support.h"

using namespace support;

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace {

template <class Enum>
void check_number(Enum member, int backend) {
    CAPTURE(member);
    CHECK(fe::detail::to_backend(member) == backend);
    CHECK(fe::detail::from_backend<Enum>(backend) == member);
}

}  // namespace

#define TYPE(name) check_number(Type::name, CUDNN_DATA_##name);
#define KNOB(name) check_number(fe::KnobType_t::name, CUDNN_KNOB_TYPE_##name);
#define NUMERICAL(name) check_number(fe::NumericalNote_t::name, CUDNN_NUMERICAL_NOTE_##name);
#define BEHAVIOR(name) check_number(fe::BehaviorNote_t::name, CUDNN_BEHAVIOR_NOTE_##name);
#define REORDERING(name) check_number(fe::TensorReordering_t::name, CUDNN_TENSOR_REORDERING_##name);
#define RESHAPE(name) check_number(fe::ReshapeMode_t::name, CUDNN_RESHAPE_##name);

// clang-format off
#if CUDNN_VERSION >= 91400
TEST_CASE("backend numbers match the names of cuDNN 9.14", "[enums]") {
    TYPE(INT8x4) TYPE(UINT8x4) TYPE(INT8x32) TYPE(FP8_E8M0) TYPE(FP4_E2M1) TYPE(INT4) TYPE(COMPLEX_FP32)
    TYPE(COMPLEX_FP64) TYPE(UINT32) KNOB(SWIZZLE) KNOB(TILE_SIZE) KNOB(EDGE) KNOB(MULTIPLY) KNOB(SPLIT_K_BUF)
    KNOB(TILEK) KNOB(STAGES) KNOB(REDUCTION_MODE) KNOB(SPLIT_K_SLC) KNOB(IDX_MODE) KNOB(SPECFILT) KNOB(KERNEL_CFG)
    KNOB(WORKSPACE) KNOB(TILE_CGA_M) KNOB(TILE_CGA_N) KNOB(BLOCK_SIZE) KNOB(OCCUPANCY) KNOB(ARRAY_SIZE_PER_THREAD)
    KNOB(SPLIT_COLS) KNOB(TILE_ROWS) KNOB(TILE_COLS) KNOB(LOAD_SIZE) KNOB(CTA_COUNT) KNOB(STREAM_K)
    KNOB(SPLIT_P_SLC) KNOB(TILE_M) KNOB(TILE_N) KNOB(WARP_SPEC_CFG) KNOB(TILE_CGA) KNOB(SPLIT_K) KNOB(USE_TEX)
    KNOB(KBLOCK) KNOB(LDGA) KNOB(LDGB) KNOB(CHUNK_K) KNOB(SPLIT_H) KNOB(WINO_TILE) KNOB(CTA_SPLIT_K_MODE)
    KNOB(SLICED) KNOB(SPLIT_RS) KNOB(SINGLEBUFFER) KNOB(LDGC) KNOB(NUM_C_PER_BLOCK) NUMERICAL(STRICT_NAN_PROP)
    BEHAVIOR(REQUIRES_FILTER_INT8x32_REORDER) BEHAVIOR(REQUIRES_BIAS_INT8x32_REORDER)
    BEHAVIOR(SUPPORTS_CUDA_GRAPH_NATIVE_API) REORDERING(F8_128x4)
}
#endif

#if CUDNN_VERSION >= 92900
TEST_CASE("backend numbers match the names added up to cuDNN 9.29", "[enums]") {
    TYPE(BYTE_BOOLEAN) TYPE(FP8_E5M3) KNOB(SWAP_AB) KNOB(INPUT_TMA_ENABLE) KNOB(OUTPUT_TMA_ENABLE)
    KNOB(FULL_PRECISION_MATH) NUMERICAL(FULL_PRECISION_MATH) BEHAVIOR(CUBLASLT_DEPENDENCY) RESHAPE(VIEW_ONLY)
    RESHAPE(LOGICAL)
    CHECK(_enum_info(fe::ReshapeMode_t{}).backend_type == CUDNN_TYPE_RESHAPE_MODE);
}
#endif
// clang-format on

TEST_CASE("the numbers that users store are fixed", "[enums]") {
    CHECK(static_cast<int>(Type::BFLOAT16) == 10);
    CHECK(static_cast<int>(Type::COMPLEX_FP64) == 20);
    CHECK(static_cast<int>(fe::KnobType_t::WARP_SPEC_CFG) == 28);
    CHECK(static_cast<int>(fe::KnobType_t::TILE_CGA) == 32);
    CHECK(static_cast<int>(fe::KnobType_t::SPLIT_KV) == 1002);
}

TEST_CASE("enums convert to and from JSON by name", "[enums]") {
    CHECK(json(Type::FP8_E4M3).dump() == "\"FP8_E4M3\"");
    CHECK(json("GELU_FWD").get<Mode>() == Mode::GELU_FWD);
    CHECK_THROWS(json("NO_SUCH_MODE").get<Mode>());
}
