// What the file of an operation needs, and checks that several operations share.
#pragma once

#include "../model/expansion.h"
#include "../model/inference.h"
#include "../model/lowering.h"
#include "../model/recipe.h"

namespace cudnn_frontend::detail {

/// An attribute with one entry for each spatial axis.
CUDNN_FRONTEND_OUTLINED inline error_t check_per_axis(char const* name, Dims const& values, size_t axes,
                                                      int64_t least) {
    CUDNN_FRONTEND_REQUIRE(!values.empty(), ATTRIBUTE_NOT_SET, "it has no ", name, "; call set_", name);
    CUDNN_FRONTEND_REQUIRE(values.size() == axes, INVALID_VALUE, name, " ", values,
                           " must have one entry for each of the ", axes, " spatial axes");
    for (int64_t value : values) {
        CUDNN_FRONTEND_REQUIRE(value >= least && value <= INT32_MAX, INVALID_VALUE, "each entry of ", name, " ", values,
                               " must be from ", least, " to ", INT32_MAX);
    }
    return {};
}

/// An input whose dims follow from another's. A null one passes.
CUDNN_FRONTEND_OUTLINED inline error_t check_dims(char const* port, Tensor const& tensor, Dims const& dims,
                                                  Tensor const& model) {
    CUDNN_FRONTEND_REQUIRE(!tensor || data(tensor).dim == dims, INVALID_VALUE, port, " ", tensor, " must have dims ",
                           dims, " to go with ", model);
    return {};
}

/// A null tensor passes.
CUDNN_FRONTEND_OUTLINED inline error_t check_type(char const* port, Tensor const& tensor, DataType_t type) {
    CUDNN_FRONTEND_REQUIRE(!tensor || data(tensor).type == type, INVALID_VALUE, port, " ", tensor, " must be ", type,
                           ", not ", data(tensor).type);
    return {};
}

/// [1,C,1,...], for data with its channels on axis 1.
inline Dims channel_dims(Dims const& dims) {
    Dims channels(dims.size(), 1);
    if (dims.size() > 1) channels[1] = dims[1];
    return channels;
}

}  // namespace cudnn_frontend::detail
