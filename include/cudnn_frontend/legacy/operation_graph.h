// OperationGraphBuilder.
#pragma once

#include "../backend/device_properties.h"
#include "operation.h"

namespace cudnn_frontend {

class OperationGraph_v8 : public detail::v0::Product {
public:
    std::string const& getTag() const { return _tag; }
    int64_t getEngineCount() const { return _engine_count; }
    uint64_t getOpCount() const { return _op_count; }

    std::string _tag;
    int64_t _engine_count = 0;
    uint64_t _op_count = 0;
    detail::Descriptor _device;
    detail::Bars _bars;
};

namespace detail::v0 {

template <bool Throws>
class OperationGraphBuilder {
    using Self = OperationGraphBuilder;

public:
    Self& setHandle(cudnnHandle_t handle) { return handle_ = handle, *this; }

    /// In place of a handle: heuristics and engines are then those of the described GPU.
    Self& setDeviceProperties(std::shared_ptr<Later<DeviceProperties, Throws> const> const& device) {
        sm_ = device ? device->_sm_version() : 0;
        return device_ = device ? shared_input(device, "setDeviceProperties") : Descriptor(), *this;
    }

    Self& setOperationGraph(int64_t count, Operation_v8 const* const* operations) {
        clear();
        for (int64_t i = 0; operations && i < count; ++i) add(operations[i] ? *operations[i] : Operation_v8());
        return *this;
    }

    Self& setOperationGraph(std::vector<Later<Operation_v8, Throws>> const& operations) {
        clear();
        for (auto const& operation : operations) add(operation);
        return *this;
    }

    OperationGraph_v8 build() const {
        Descriptor d = start(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, "operation graph");
        need(d, !operations_.empty(), {"setOperationGraph was not called, or was given no operations"});
        d.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_);
        need(d, handle_ || device_, {"setHandle was not called, or was given null"});
        // OPERATIONGRAPH_HANDLE, by number: the headers deprecate it.
        if (handle_) d.set(Gated(800, 0, ""), handle_);

        OperationGraph_v8 graph;
        graph._tag = tag_;
        graph._op_count = operations_.size();
        graph._device = device_;
        absorb(d, d.finalize().get(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, graph._engine_count));
        if (d.ok()) graph._bars = find_bars(outlines_, sm_);
        graph._adopt<Throws>(d, {"operation graph ", tag_});
        return graph;
    }

private:
    void clear() {
        operations_.clear();
        tag_.clear();
        outlines_.clear();
    }

    void add(Operation_v8 const& operation) {
        operations_.push_back(operation._input("setOperationGraph"));
        append(tag_, {operation.getTag(), "_"});
        outlines_.push_back(operation._outline);
    }

    cudnnHandle_t handle_ = nullptr;
    Descriptor device_;
    std::vector<Descriptor> operations_;
    std::string tag_;
    std::vector<Outline> outlines_;
    int sm_ = 0;
};

}  // namespace detail::v0

using OperationGraph = OperationGraph_v8;
using OperationGraphBuilder_v8 = detail::v0::OperationGraphBuilder<detail::v0::THROWS>;
using OperationGraphBuilder = OperationGraphBuilder_v8;

}  // namespace cudnn_frontend
