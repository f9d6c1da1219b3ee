// Keeps repeated runs from changing an input that shares its memory with an output.
#pragma once

#include "../../backend/timing.h"
#include "../../run/layout.h"

namespace cudnn_frontend::detail {

/// The bytes from a tensor's first element to the end of its last. A ragged tensor may have less memory than its dims
/// say, so `last_offset` is then the last of its offsets.
inline int64_t extent_in_bytes(TensorData const& t, int64_t last_offset) {
    int64_t elements = span(t.dim, t.stride);
    if (t.ragged_offset && t.rank() == 4 && last_offset >= 0) {
        Dims token = t.dim;
        token[0] = token[2] = 1;
        int64_t const last_token = saturating_product(last_offset, t.ragged_multiplier) - t.stride[2];
        elements = last_token < 0 ? 0 : saturating_sum(last_token, span(token, t.stride));
    }
    return t.bytes_of(elements);
}

/// The ranges in which an input and an output overlap, as pairs of an address and a size. With no `written` uids, as in
/// a blob that does not list them, any argument may be either.
inline Dims shared_ranges(Layout const& layout, Dims const& written, void* const* arguments, Dims const& extents) {
    Dims ranges;
    for (size_t out = 0; out < extents.size(); ++out) {
        if (!written.empty() && !contains(written, layout.arguments[out].uid)) continue;
        for (size_t in = 0; in < extents.size(); ++in) {
            if (written.empty() ? in >= out : contains(written, layout.arguments[in].uid)) continue;
            auto const a = reinterpret_cast<intptr_t>(arguments[in]), b = reinterpret_cast<intptr_t>(arguments[out]);
            int64_t const begin = a > b ? a : b;
            int64_t const end = std::min(saturating_sum(a, extents[in]), saturating_sum(b, extents[out]));
            if (begin >= end) continue;
            ranges.push_back(begin);
            ranges.push_back(end - begin);
        }
    }
    return ranges;
}

/// A copy of those ranges, which goes back on `restore` and on destruction.
class InPlaceInputs : Pinned {
public:
    explicit InPlaceInputs(cudaStream_t stream) : stream_(stream) {}

    ~InPlaceInputs() {
        if (saved_ && restore().is_good()) (void)synchronize(stream_);
    }

    error_t save(Layout const& layout, void* const* arguments) {
        for (size_t i = 0; i < layout.arguments.size(); ++i) {
            TensorData const& t = data(layout.arguments[i].built);
            int64_t offset = -1;
            if (t.ragged_offset) CHECK_CUDNN_FRONTEND_ERROR(last_offset(layout, arguments, t, offset));
            extents.push_back(t.by_value || !arguments[i] ? 0 : extent_in_bytes(t, offset));
        }
        ranges_ = shared_ranges(layout, layout.written, arguments, extents);
        int64_t bytes = 0;
        for (size_t i = 1; i < ranges_.size(); i += 2) bytes = saturating_sum(bytes, ranges_[i]);
        error_t result = copy_.reserve(bytes);
        if (result.is_good()) result = transfer(true);
        if (result.is_bad()) return within({"saving ", bytes, " bytes of inputs that outputs overwrite"}, result);
        saved_ = bytes > 0;
        return {};
    }

    Dims extents;  ///< After `save`: the bytes of each argument.

    bool any() const { return saved_; }
    error_t restore() const { return transfer(false); }

private:
    error_t last_offset(Layout const& layout, void* const* arguments, TensorData const& t, int64_t& offset) const {
        TensorData const& offsets = data(t.ragged_offset);
        int64_t const position = layout.find(offsets.uid);
        if (position < 0 || !is_index_type(offsets.type) || volume(offsets.dim) <= t.dim[0]) return {};
        int64_t const size = offsets.type == DataType_t::INT32 ? 4 : 8;
        char const* const last = static_cast<char*>(arguments[position]) + t.dim[0] * size;
        offset = 0;  // CUDA's hosts are little-endian, so four bytes fill it too.
        CHECK_CUDNN_FRONTEND_ERROR(copy_memory(&offset, last, size, stream_));
        return synchronize(stream_);
    }

    error_t transfer(bool saving) const {
        char* copy = copy_.data();
        for (size_t i = 0; i < ranges_.size(); i += 2) {
            auto* const user = reinterpret_cast<char*>(ranges_[i]);  // NOLINT(performance-no-int-to-ptr)
            CHECK_CUDNN_FRONTEND_ERROR(
                copy_memory(saving ? copy : user, saving ? user : copy, ranges_[i + 1], stream_));
            copy += ranges_[i + 1];
        }
        return {};
    }

    cudaStream_t stream_;
    Dims ranges_;
    DeviceMemory copy_;
    bool saved_ = false;
};

}  // namespace cudnn_frontend::detail
