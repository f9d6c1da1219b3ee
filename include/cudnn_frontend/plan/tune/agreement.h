// Compares the results of two plans, so that tuning cannot select one that is fast because it is wrong.
#pragma once

#include "in_place.h"

namespace cudnn_frontend::detail {

/// The outputs of one run, as far as they are compared. A template, like all of tuning. `Real` is double.
template <class Real>
class Results {
public:
    /// Copies the start of each floating-point output, and waits for the stream.
    error_t read(Layout const& layout, void* const* arguments, Dims const& extents, cudaStream_t stream) {
        constexpr int64_t MOST_BYTES = int64_t{16} << 20;
        outputs_.clear();
        for (size_t i = 0; i < extents.size(); ++i) {
            TensorData const& t = data(layout.arguments[i].built);
            unit_ = std::max(unit_, unit_of(t.type));
            if (!contains(layout.written, t.uid) || unit_of(t.type) == 0 || t.bits() < 16) continue;
            std::string bytes(static_cast<size_t>(std::min(extents[i], MOST_BYTES)), '\0');
            CHECK_CUDNN_FRONTEND_ERROR(
                copy_memory(bytes.data(), arguments[i], static_cast<int64_t>(bytes.size()), stream));
            CHECK_CUDNN_FRONTEND_ERROR(synchronize(stream));
            outputs_.push_back({layout.arguments[i].tensor, t.type, bytes});
        }
        return {};
    }

    /// How another plan's results differ from these by more than rounding explains; empty if they do not.
    std::string objection(Results const& other) const {
        for (size_t i = 0; i < outputs_.size(); ++i) {
            Output const &mine = outputs_[i], &theirs = other.outputs_[i];
            Real const found = distance(mine.type, mine.bytes, theirs.bytes);
            // TF32, Winograd and the order of long sums stay within the first term.
            if (found > 0.004 + 4 * unit_) {
                return concat({"its ", mine.tensor, " differs by ", real_to_text(100 * found, 2),
                               "% from that of the first plan"});
            }
        }
        return {};
    }

    /// The norm of the difference over that of `expected`, where both are finite. Engines differ in what they leave in
    /// padding and in rows with no keys, so the other elements say nothing.
    static Real distance(DataType_t type, std::string const& expected, std::string const& found) {
        Real error = 0, norm = 0;
        size_t const size = get_element_size_in_bits(type) / 8;
        for (size_t at = 0; at + size <= expected.size(); at += size) {
            Real const x = value_at(type, &expected[at]), y = value_at(type, &found[at]);
            if (!std::isfinite(x) || !std::isfinite(y)) continue;
            error += (x - y) * (x - y);
            norm += x * x;
        }
        return error == 0 ? 0 : std::sqrt(error / norm);
    }

private:
    struct Output {
        Tensor tensor;
        DataType_t type;
        std::string bytes;
    };

    /// The relative error of one rounding; 0 for a type that is not compared.
    static Real unit_of(DataType_t type) {
        if (type == DataType_t::DOUBLE || type == DataType_t::FLOAT) return 0x1p-24;
        if (is_16_bit_float(type)) return type == DataType_t::HALF ? 0x1p-11 : 0x1p-8;
        return is_8_bit_float(type) || type == DataType_t::FP4_E2M1 ? 0x1p-3 : 0;
    }

    template <class Number>
    static Number load(char const* bytes) {
        Number number;
        std::memcpy(static_cast<void*>(&number), bytes, sizeof number);
        return number;
    }

    static Real value_at(DataType_t type, char const* bytes) {
        if (type == DataType_t::HALF) return __half2float(load<half>(bytes));
        if (type == DataType_t::BFLOAT16) return __bfloat162float(load<nv_bfloat16>(bytes));
        return type == DataType_t::FLOAT ? load<float>(bytes) : load<double>(bytes);
    }

    std::vector<Output> outputs_;
    Real unit_ = 0;  // Of the coarsest argument.
};

}  // namespace cudnn_frontend::detail
