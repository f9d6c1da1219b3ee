// DLPack's description of an array.
#pragma once

#include "bindings.h"

namespace bindings {

// The layout that the DLPack standard fixes.
struct DLTensor {
    char* data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t const* shape;
    int64_t const* strides;
    uint64_t byte_offset;
};

enum DLDevice { CPU = 1, CUDA = 2, CUDA_HOST = 3, CUDA_MANAGED = 13 };

constexpr uint8_t BOOL_CODE = 6;

/// NOT_SET if cuDNN has no such type.
fe::DataType_t type_of(DLTensor const& t);

/// Signed or unsigned integers, or booleans.
inline bool is_plain(DLTensor const& t) { return t.code <= 1 || t.code == BOOL_CODE; }

}  // namespace bindings
