// Convolutions made with the v0 builders, in the way of PyTorch: with temporaries, and x, w, y for every direction.
#pragma once

#include "support.h"

namespace legacy {

namespace fe = cudnn_frontend;
using support::Dims;

constexpr auto FORWARD = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
constexpr auto DATA = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
constexpr auto FILTER = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
constexpr auto POINTWISE = CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR;

// A 3x3 filter with a padding of 1 and a stride of 2.
inline Dims const X = {2, 8, 6, 10}, W = {16, 8, 3, 3}, Y = {2, 16, 3, 5}, B = {1, 16, 1, 1};

/// Packed, with the last axis fastest.
inline fe::TensorBuilder tensor(int64_t id, Dims const& dims, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    Dims strides(dims.size(), 1);
    for (size_t i = dims.size() - 1; i > 0; --i) strides[i - 1] = strides[i] * dims[i];
    auto const rank = static_cast<int64_t>(dims.size());
    fe::TensorBuilder builder;
    return builder.setDim(rank, dims.data())
        .setStrides(rank, strides.data())
        .setId(id)
        .setAlignment(16)
        .setDataType(type);
}

inline fe::ConvDescBuilder window(cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    int64_t const ones[] = {1, 1}, twos[] = {2, 2};
    fe::ConvDescBuilder builder;
    builder.setDataType(type).setMathMode(CUDNN_CROSS_CORRELATION).setNDims(2).setStrides(2, twos);
    return builder.setPrePadding(2, ones).setPostPadding(2, ones).setDilation(2, ones);
}

inline fe::OperationBuilder convolution(cudnnBackendDescriptorType_t kind, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    fe::OperationBuilder builder(kind);
    builder.setxDesc(tensor('x', X, type).build()).setwDesc(tensor('w', W, type).build());
    return builder.setyDesc(tensor('y', Y, type).build()).setcDesc(window(type).build());
}

/// For the handle's GPU, or with none for an H100.
inline fe::OperationGraph graph_of(std::vector<fe::Operation> const& operations, cudnnHandle_t handle = nullptr) {
    fe::OperationGraphBuilder builder;
    if (!handle) builder.setDeviceProperties(support::profile());
    return builder.setHandle(handle).setOperationGraph(operations).build();
}

inline fe::OperationBuilder pointwise(cudnnPointwiseMode_t mode) {
    auto const settings = fe::PointWiseDescBuilder().setMode(mode).setMathPrecision(CUDNN_DATA_FLOAT).build();
    return fe::OperationBuilder(POINTWISE).setpwDesc(settings);
}

/// y = relu(conv(x, w) + 2 z + b).
inline fe::OperationGraph fused(cudnnHandle_t handle = nullptr) {
    auto const inner = [](int64_t id) { return tensor(id, Y).setVirtual().build(); };
    auto const conv = convolution(FORWARD).setyDesc(inner('C')).setAlpha(1.0F).build();
    auto add = pointwise(CUDNN_POINTWISE_ADD).setxDesc(conv.getOutputTensor()).setbDesc(tensor('z', Y).build());
    auto const sum = add.setyDesc(inner('A')).setAlpha(1.0F).setAlpha2(2.0F).build();
    auto const bias =
        add.setxDesc(sum.getOutputTensor()).setbDesc(tensor('b', B).build()).setyDesc(inner('B')).setAlpha2(1).build();
    auto relu = pointwise(CUDNN_POINTWISE_RELU_FWD).setxDesc(bias.getOutputTensor());
    return graph_of({conv, sum, bias, relu.setyDesc(tensor('y', Y).build()).build()}, handle);
}

/// The heuristic's plans and then the fallback's, less those that are inexact on small integers.
inline fe::executionPlans_t plans_of(fe::OperationGraph graph, cudnnHandle_t handle = nullptr, size_t max = 4) {
    auto const exact = [](fe::EngineConfigList& all) {
        fe::EngineConfigList kept;
        fe::filter(all, kept, [](cudnnBackendDescriptor_t config) {
            return fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_FFT>(config) ||
                   fe::hasNumericalNote<CUDNN_NUMERICAL_NOTE_WINOGRAD>(config) ||
                   fe::hasBehaviorNote<CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION>(config);
        });
        return kept;
    };
    fe::GeneratorSource const sources[] = {
        [&](fe::OperationGraph& g) {
            auto heuristics = fe::EngineHeuristicsBuilder().setOperationGraph(g).build();
            return exact(heuristics.getEngineConfig(heuristics.getEngineConfigCount()));
        },
        [&](fe::OperationGraph& g) {
            auto fallback = fe::EngineFallbackListBuilder().setOperationGraph(g).setOperation(FORWARD).build();
            return exact(fallback.getFallbackList());
        }};
    return fe::EngineConfigGenerator(2, sources).cudnnGetPlan(handle, graph, max);
}

inline void check_throws(std::function<void()> const& action, support::Words const& words, int family = 2) {
    try {
        action();
        FAIL_CHECK("nothing was thrown; expected " << words[0]);
    } catch (fe::cudnnException const& error) {
        CHECK(error.getCudnnStatus() / 1000 == family);
        support::check_words(error.what(), words);
    }
}

}  // namespace legacy

#define CHECK_REFUSED(call, ...) ::legacy::check_throws([&] { call; }, {__VA_ARGS__})
