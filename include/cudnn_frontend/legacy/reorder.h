// cudnnReorderFilterAndBiasInt8x32.
#pragma once

#include "settings.h"

namespace cudnn_frontend {
namespace detail::v0 {

/// [K,C,spatial...] in single elements, with the groups in K. Empty if the filter has no such dims.
template <class Int = int>
std::vector<Int> filter_dims(TensorFields const& filter, int64_t spatial) {
    Dims const& given = filter.dim.values;
    int64_t const groups = filter.dim.size() - spatial - 2;
    if (spatial < 1 || groups < 0 || groups > 1) return {};
    std::vector<Int> dims;
    for (int64_t i = groups; i < filter.dim.size(); ++i) {
        int64_t const size = given[static_cast<size_t>(i)] * (i == filter.vector_dimension ? filter.vector_count : 1) *
                             (groups && i == 1 ? given[0] : 1);
        if (size > INT32_MAX) return {};
        dims.push_back(static_cast<Int>(size));
    }
    return dims;
}

}  // namespace detail::v0

/// Writes a filter, and a bias unless that is null, in the order that TensorReordering_t::INT8x32 stands for.
template <bool Throws = detail::v0::THROWS>
cudnnStatus_t cudnnReorderFilterAndBiasInt8x32(cudnnHandle_t handle, Tensor const& filter, ConvDesc const& convolution,
                                               void const* data, void* reordered, void const* bias,
                                               void* reordered_bias) {
    using namespace detail::v0;
    auto const dims = filter_dims<Later<int, Throws>>(filter._fields, convolution.getSpatialDimCount());
    if (dims.empty()) {
        complain<Throws>(CUDNN_STATUS_BAD_PARAM,
                         {"cannot reorder ", filter.describe(), ": it is no filter for ", convolution.describe()});
        return CUDNN_STATUS_BAD_PARAM;
    }
    void* layout = nullptr;
    cudnnStatus_t status = {};
    std::string problem;
    // By name, since the headers deprecate these functions and their types.
    auto const call = [&](char const* name, auto... arguments) {
        auto const function = reinterpret_cast<cudnnStatus_t (*)(decltype(arguments)...)>(detail::Symbol(name).get());
        cudnnStatus_t const result = function(arguments...);
        if (result && !status) problem = detail::check_cudnn(status = result, name).err_msg;
        return !result;
    };
    detail::forget_last_error();
    if (call("cudnnCreateFilterDescriptor", &layout)) {
        if (call("cudnnSetFilterNdDescriptor", layout, detail::to_backend(DataType_t::INT8x32),
                 CUDNN_TENSOR_NCHW_VECT_C, static_cast<int>(dims.size()), dims.data())) {
            int const default_order = 0;
            call("cudnnReorderFilterAndBias", handle, layout, default_order, data, reordered, bias ? 1 : 0, bias,
                 reordered_bias);
        }
        call("cudnnDestroyFilterDescriptor", layout);
    }
    if (status) complain<Throws>(status, {"cannot reorder ", filter.describe(), ": ", problem});
    return status;
}

}  // namespace cudnn_frontend
