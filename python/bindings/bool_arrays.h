// Arrays of bool, with a byte for each element, as the buffers of BOOLEAN tensors, which have a bit.
#pragma once

#include "bindings.h"

namespace bindings {

/// For one call. The launch gets packed copies, and what it writes there is spread back.
class BoolArrays {
public:
    /// `position` is the argument's. `elements` are those from the array's first to its last.
    void add(size_t position, void* address, int64_t elements) { arrays_.push_back({position, address, elements}); }

    bool empty() const { return arrays_.empty(); }
    size_t first_position() const { return arrays_.front().position; }

    /// Replaces their entries in `addresses`.
    void pack(fe::detail::Pointers& addresses, cudaStream_t stream);

    void unpack(fe::detail::Layout const& layout, cudaStream_t stream) const;

private:
    struct Entry {
        size_t position;
        void* bytes;
        int64_t elements;
        char* bits = nullptr;
        char* bits_before = nullptr;
    };

    std::vector<Entry> arrays_;
    fe::detail::StreamMemory memory_;
};

}  // namespace bindings
