// VariantPackBuilder.
#pragma once

#include "product.h"

namespace cudnn_frontend {

class VariantPack_v8 : public detail::v0::Product {
public:
    bool _has_workspace = false;
};

namespace detail::v0 {

template <bool Throws>
class VariantPackBuilder {
    using Self = VariantPackBuilder;

public:
    Self& setUids(int64_t count, int64_t const* uids) { return uids_.assign(count, uids), *this; }
    Self& setWorkspacePointer(void* workspace) { return workspace_ = workspace, *this; }

    Self& setDataPointers(int64_t count, void* const* pointers) {
        pointers_.clear();
        if (pointers && count > 0) pointers_.assign(pointers, pointers + count);
        return *this;
    }

    /// Takes a set or a map of pairs of uid and pointer, in place of both arrays.
    template <class Pairs>
    Self& setDataPointers(Pairs const& pairs) {
        Dims uids;
        uids.reserve(pairs.size());
        pointers_.clear();
        for (auto const& pair : pairs) {
            uids.push_back(static_cast<int64_t>(pair.first));
            pointers_.push_back(pair.second);
        }
        return setUids(static_cast<int64_t>(uids.size()), uids.data());
    }

    VariantPack_v8 build() const {
        Later<Descriptor, Throws> d = start(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, "variant pack");
        need(d, !pointers_.empty(), {"setDataPointers was not called, or was given no pointers"});
        uids_.check(d, "setUids", static_cast<int64_t>(pointers_.size()));
        d.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids_.values)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers_.size(), pointers_.data())
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace_);
        VariantPack_v8 pack;
        pack._has_workspace = workspace_ != nullptr;
        // Clients make one for every launch, so the description is short enough to need no allocation.
        pack._adopt<Throws>(d.finalize(), {"variant pack"});
        return pack;
    }

private:
    Array uids_;
    std::vector<Later<void*, Throws>> pointers_;
    void* workspace_ = nullptr;
};

}  // namespace detail::v0

using VariantPack = VariantPack_v8;
using VariantPackBuilder_v8 = detail::v0::VariantPackBuilder<detail::v0::THROWS>;
using VariantPackBuilder = VariantPackBuilder_v8;

}  // namespace cudnn_frontend
