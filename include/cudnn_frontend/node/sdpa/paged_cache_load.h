// Gathers K or V from the pages of a container. Needs cuDNN 9.5.
#pragma once

#include "../operation.h"

namespace cudnn_frontend::detail {

/// Made only by attention's expansion, so it infers nothing.
class PagedCacheLoadNode final : public Node {
public:
    Node* clone() const override { return new PagedCacheLoadNode(*this); }

    PagedCacheLoadNode() : Node("paged_cache_load", {}) {}

    void describe(Fields& f) override {
#define CUDNN_FRONTEND_PAGED(name) CUDNN_FRONTEND_SINCE(90500, CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_##name)
        f.input("Container", container, CUDNN_FRONTEND_PAGED(CONTAINER_DESC));
        f.input("Page_table", table, CUDNN_FRONTEND_PAGED(PAGE_TABLE_DESC));
        f.input("SEQ_LEN", lengths, CUDNN_FRONTEND_PAGED(SEQUENCE_DESC));
        f.result("Y", y, CUDNN_FRONTEND_PAGED(YDESC));
#undef CUDNN_FRONTEND_PAGED
    }

    error_t infer(Inference&) override { return {}; }

    Descriptor lower(Lowering& lowering) const override {
        return lowering.operation(CUDNN_FRONTEND_SINCE(90500, CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR),
                                  *this);
    }

    Tensor container, table, lengths, y;
};

}  // namespace cudnn_frontend::detail
