// Gathers K or V from the pages of a container. Needs cuDNN 9.5.
#pragma once

#include "../operation.h"

namespace cudnn_frontend::detail {

/// Made only by attention's expansion, so it lists no ports and infers nothing.
class PagedCacheLoadNode final : public Node {
public:
    PagedCacheLoadNode() : Node("paged_cache_load", {}) {}

    void describe(Fields&) override {}
    error_t infer(Inference&) override { return {}; }

    Descriptor lower(Lowering& lowering) const override {
        return lowering.operation(
            CUDNN_FRONTEND_SINCE(90500, CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR),
            {{CUDNN_FRONTEND_SINCE(90500, CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_CONTAINER_DESC), container},
             {CUDNN_FRONTEND_SINCE(90500, CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_PAGE_TABLE_DESC), table},
             {CUDNN_FRONTEND_SINCE(90500, CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_SEQUENCE_DESC), lengths},
             {CUDNN_FRONTEND_SINCE(90500, CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_YDESC), y}});
    }

    Tensor container, table, lengths, y;
};

}  // namespace cudnn_frontend::detail
