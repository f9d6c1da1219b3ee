// One number that the graph holds.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstring>

#include "fields.h"

namespace cudnn_frontend::detail {

struct Scalar {
    DataType_t type = DataType_t::NOT_SET;
    int64_t integer = 0;
    double real = 0;

    Scalar() = default;
    explicit Scalar(int64_t value) : type(DataType_t::INT64), integer(value) {}
    explicit Scalar(int32_t value) : type(DataType_t::INT32), integer(value) {}
    explicit Scalar(half value) : type(DataType_t::HALF), real(__half2float(value)) {}
    explicit Scalar(float value) : type(DataType_t::FLOAT), real(value) {}
    explicit Scalar(double value) : type(DataType_t::DOUBLE), real(value) {}
    explicit Scalar(nv_bfloat16 value) : type(DataType_t::BFLOAT16), real(__bfloat162float(value)) {}

    explicit operator bool() const { return type != DataType_t::NOT_SET; }

    /// Whether the type is one of the six above and the value fits it. Only saved data can be otherwise.
    bool is_valid() const {
        if (type == DataType_t::INT32) return integer >= INT32_MIN && integer <= INT32_MAX;
        return type == DataType_t::INT64 || type == DataType_t::FLOAT || type == DataType_t::DOUBLE ||
               is_16_bit_float(type);
    }

    /// Whether `bytes()` begins with the same number as an element of another type. An int8_t arrives as an INT32.
    bool is_also(DataType_t other) const {
        if (!is_index_type(type)) return false;
        if (other == DataType_t::INT8) return integer >= INT8_MIN && integer <= INT8_MAX;
        if (other == DataType_t::UINT8) return integer >= 0 && integer <= UINT8_MAX;
        return other == DataType_t::INT32 && integer >= INT32_MIN && integer <= INT32_MAX;
    }

    /// Calls `use` with the value in its own C++ type.
    template <class Use>
    auto visit(Use use) const {
        switch (type) {
            case DataType_t::INT64: return use(integer);
            case DataType_t::INT32: return use(static_cast<int32_t>(integer));
            case DataType_t::HALF: return use(__float2half(static_cast<float>(real)));
            case DataType_t::BFLOAT16: return use(__float2bfloat16(static_cast<float>(real)));
            case DataType_t::FLOAT: return use(static_cast<float>(real));
            default: return use(real);
        }
    }

    /// The element's bytes, at the start of eight.
    CUDNN_FRONTEND_OUTLINED int64_t bytes() const {
        return visit([](auto value) {
            int64_t storage = 0;
            std::memcpy(&storage, &value, sizeof value);
            return storage;
        });
    }

    CUDNN_FRONTEND_OUTLINED void describe(Fields& f, char const* name, char const* type_name) {
        if (!f.present(name, static_cast<bool>(*this))) return;
        f.field(type_name, type);
        if (is_index_type(type)) {
            f.field(name, integer);
        } else {
            f.field(name, real);
        }
    }
};

}  // namespace cudnn_frontend::detail
