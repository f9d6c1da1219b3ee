// Picks a launch's arguments out of the forms in which users pass pointers. Extra entries are ignored.
#pragma once

#include "launch.h"

namespace cudnn_frontend::detail {

using UidMap = std::unordered_map<int64_t, void*>;

// `Pointer` is always void*. As a parameter it leaves a map uncompiled in programs that do not use it.
template <class Pointer>
using TensorMap = std::unordered_map<Tensor, Pointer>;

/// The user's tensors by ascending uid.
struct SortedPointers {
    void* const* pointers;
    int64_t count;
};

inline error_t gather(Launch const& launch, UidMap const& given, Pointers& out) {
    auto const& arguments = launch.layout().arguments;
    for (size_t i = 0; i < arguments.size(); ++i) {
        auto const found = given.find(arguments[i].uid);
        if (found == given.end()) return launch.missing(i);
        out[i] = found->second;
    }
    return {};
}

template <class Pointer>
error_t gather(Launch const& launch, TensorMap<Pointer> const& given, Pointers& out) {
    auto const& arguments = launch.layout().arguments;
    for (size_t i = 0; i < arguments.size(); ++i) {
        auto found = given.find(arguments[i].tensor);
        // A deserialized plan has tensor objects of its own, so a tensor with the same uid will do.
        for (auto other = given.begin(); found == given.end() && other != given.end(); ++other) {
            if (other->first && other->first->has_uid() && other->first->get_uid() == arguments[i].uid) found = other;
        }
        if (found == given.end()) return launch.missing(i);
        out[i] = found->second;
    }
    return {};
}

inline error_t gather(Launch const& launch, SortedPointers const& given, Pointers& out) {
    size_t const count = launch.layout().arguments.size();
    if (launch.is_empty()) return {};
    CUDNN_FRONTEND_REQUIRE(given.count == static_cast<int64_t>(count) && (given.pointers || count == 0),
                           INVALID_VARIANT_PACK, "the graph takes ", count, " pointers, in the order of ",
                           "get_variant_pack_uids_sorted(), but ", given.pointers ? given.count : 0, " were given");
    for (size_t i = 0; i < count; ++i) out[i] = given.pointers[i];
    return {};
}

}  // namespace cudnn_frontend::detail
