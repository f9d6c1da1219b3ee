// The pointers of one call of a launch.
#pragma once

#include "layout.h"

namespace cudnn_frontend::detail {

/// An array of pointers that allocates only for graphs far larger than attention.
class Pointers : Pinned {
public:
    explicit Pointers(size_t count) : data_(CUDNN_FRONTEND_RARELY(count > INLINE) ? new void*[count] : local_) {}
    ~Pointers() {
        if (CUDNN_FRONTEND_RARELY(data_ != local_)) delete[] data_;
    }

    void*& operator[](size_t i) { return data_[i]; }
    void** data() { return data_; }

private:
    static constexpr size_t INLINE = 64;
    void* local_[INLINE];
    void** data_;
};

/// What slots count from.
struct Bases {
    void* const* arguments;
    void* workspace;
    char* paging[3] = {};

    void* at(Slot const& slot) const {
        if (CUDNN_FRONTEND_RARELY(slot.source >= Slot::SCALAR)) return at_other(slot);
        return static_cast<char*>(arguments[slot.argument]) + slot.value;
    }

    /// cuDNN finds a page at a multiple of the page stride from one pointer, and a 32-bit number picks the multiple.
    /// So the pool is moved onto the container's grid, and both count from the lower of the two. Where they lie too far
    /// apart for that, as memory from cudaMallocAsync and cudaMalloc can, the pool takes every page. False if the
    /// workspace has no room for that.
    CUDNN_FRONTEND_COLD bool place_pool(Layout const& layout) {
        Paging const& pages = layout.paging;
        auto const position = static_cast<size_t>(layout.find(pages.uid));
        auto* const container = static_cast<char*>(arguments[position]);
        char* pool = static_cast<char*>(workspace) + pages.offset;
        int64_t const distance = reinterpret_cast<intptr_t>(container) - reinterpret_cast<intptr_t>(pool);
        int64_t const shift = (distance % pages.page_bytes + pages.page_bytes) % pages.page_bytes;
        // The margin is for the pages themselves, of which an override may give more.
        int64_t const reach = INT32_MAX - (int64_t{1} << 24) - data(layout.arguments[position].built).dim[0];
        if (std::abs(distance) / pages.page_bytes < reach) {
            paging[Paging::POOL] = pool += shift;
            paging[Paging::ORIGIN] = paging[Paging::ORIGIN_IF_NEAR] = distance < shift ? container : pool;
            return true;
        }
        gather_into(pool);
        return pages.far_bytes == 0;
    }

    void gather_into(char* pool) { paging[Paging::POOL] = paging[Paging::ORIGIN] = pool; }

private:
    void* at_other(Slot const& slot) const {
        if (slot.source == Slot::SCALAR) return const_cast<int64_t*>(&slot.value);
        if (slot.source == Slot::WORKSPACE) return static_cast<char*>(workspace) + slot.value;
        void* scalar = nullptr;
        if (slot.source >= Slot::NUMBER) {
            bool const is_held = slot.source == Slot::NUMBER;
            std::memcpy(static_cast<void*>(&scalar), is_held ? &slot.value : arguments[slot.argument],
                        is_held ? 8 : static_cast<size_t>(slot.value));
            return scalar;
        }
        return slot.source == Slot::PAGING && paging[slot.argument] ? paging[slot.argument] + slot.value : nullptr;
    }
};

}  // namespace cudnn_frontend::detail
