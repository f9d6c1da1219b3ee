// Convolutions made with the v0 builders, in the way of PyTorch: with temporaries, and x, w, y for every direction.
#pragma once

#include <cuda_runtime_api.h>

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

template <class Value>
Value attribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type) {
    Value value{};
    int64_t count = 0;
    REQUIRE(cudnnBackendGetAttribute(descriptor, name, type, 1, &count, &value) == CUDNN_STATUS_SUCCESS);
    return value;
}

using Values = std::vector<float>;

/// Small integers, so that every result is exact.
inline Values pattern(Dims const& dims, int step) {
    Values values(static_cast<size_t>(dims[0] * dims[1] * dims[2] * dims[3]));
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>((i * step + i / 11) % 7) - 3;
    return values;
}

class Device {
public:
    Device() {
        int count = 0;
        if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) SKIP("there is no GPU");
        REQUIRE(cudnnCreate(&handle) == CUDNN_STATUS_SUCCESS);
    }
    Device(Device const&) = delete;
    Device& operator=(Device const&) = delete;
    ~Device() {
        cudnnDestroy(handle);
        for (void* pointer : owned_) cudaFree(pointer);
    }

    void* upload(Values const& values) {
        void*& pointer = owned_.emplace_back();
        REQUIRE(cudaMalloc(&pointer, values.size() * 4) == cudaSuccess);
        REQUIRE(cudaMemcpy(pointer, values.data(), values.size() * 4, cudaMemcpyHostToDevice) == cudaSuccess);
        return pointer;
    }

    /// The result is the last of the `uids`, and starts as NaN.
    fe::VariantPack pack(fe::executionPlans_t const& plans, Dims const& uids, std::vector<Values> const& inputs,
                         size_t count) {
        std::vector<void*> pointers(inputs.size());
        for (size_t i = 0; i < inputs.size(); ++i) pointers[i] = upload(inputs[i]);
        pointers.push_back(result_ = upload(Values(count, NAN)));
        int64_t bytes = 0;
        for (auto const& plan : plans) bytes = std::max(bytes, plan.getWorkspaceSize());
        auto const size = static_cast<int64_t>(uids.size());
        std::set<std::pair<uint64_t, void*>> pairs;
        for (size_t i = 0; i < uids.size(); ++i) pairs.emplace(uids[i], pointers[i]);
        fe::VariantPackBuilder builder;
        builder.setWorkspacePointer(upload(Values(static_cast<size_t>(bytes / 4 + 1))));
        // Both forms of the setter get their turn.
        if (size > 3) return builder.setDataPointers(pairs).build();
        return builder.setDataPointers(size, pointers.data()).setUids(size, uids.data()).build();
    }

    static Values download(void const* pointer, size_t count) {
        Values found(count);
        REQUIRE(cudaMemcpy(found.data(), pointer, count * 4, cudaMemcpyDeviceToHost) == cudaSuccess);
        return found;
    }

    void check(fe::ExecutionPlan const& plan, fe::VariantPack const& pack, Values const& wanted) const {
        INFO(plan.getTag());
        REQUIRE(cudaMemset(result_, 0xFF, wanted.size() * 4) == cudaSuccess);
        REQUIRE(cudnnBackendExecute(handle, plan.get_raw_desc(), pack.get_raw_desc()) == CUDNN_STATUS_SUCCESS);
        CHECK(download(result_, wanted.size()) == wanted);
    }

    cudnnHandle_t handle = nullptr;

private:
    std::vector<void*> owned_;
    void* result_ = nullptr;
};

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
