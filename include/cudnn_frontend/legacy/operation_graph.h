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

    /// A key for the graph's plans: all that cuDNN was told about it, ids included, unless the program has set its own.
    feature_vector_t getFeatureVector() const {
        if (!_features.empty()) return _features;
        std::string bytes;
        _input("getFeatureVector").transcribe(bytes);
        feature_vector_t words(bytes.size() / 8 + 1);
        std::memcpy(words.data(), bytes.data(), bytes.size());
        return words;
    }

    void setFeatureVector(feature_vector_t features) { _features = std::move(features); }

    feature_vector_t _features;
    detail::Dims _image, _filter;  ///< The dims of its first convolution, for errata.
    std::string _tag;
    int64_t _engine_count = 0;
    uint64_t _op_count = 0;
    detail::Descriptor _device;
    detail::Bars _bars;
};

namespace detail::v0 {

/// A builder for the GPU of a handle, or for a described one.
template <class Self>
class OnDevice {
public:
    Self& setHandle(cudnnHandle_t handle) { return handle_ = handle, static_cast<Self&>(*this); }

    Self& setDeviceProperties(std::shared_ptr<Later<DeviceProperties, std::is_void_v<Self>> const> const& device) {
        sm_ = device ? device->_sm_version() : 0;
        device_ = device ? shared_input(device, "setDeviceProperties") : Descriptor();
        return static_cast<Self&>(*this);
    }

protected:
    cudnnHandle_t handle_ = nullptr;
    Descriptor device_;
    int sm_ = 0;
};

/// A builder of something that belongs to a graph.
template <class Self>
class OfGraph {
public:
    Self& setOperationGraph(OperationGraph_v8 const& graph) { return graph_ = graph, static_cast<Self&>(*this); }

protected:
    Later<OperationGraph_v8, std::is_void_v<Self>> graph_;
};

/// The start of an engine or of a heuristic. `device` is its attribute for the described GPU.
inline Descriptor start_on(OperationGraph_v8 const& graph, Gated type, char const* what, Gated attribute,
                           Gated device) {
    Descriptor d = start(type, what);
    need(d, graph.get_raw_desc(), {"setOperationGraph was not called, or was given a graph that was never built"});
    d.set(attribute, graph._input("setOperationGraph"));
    return graph._device ? d.set(device, graph._device) : d;
}

template <bool Throws>
class OperationGraphBuilder : public OnDevice<OperationGraphBuilder<Throws>> {
    using Self = OperationGraphBuilder;

public:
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
        need(d, this->handle_ || this->device_, {"setHandle was not called, or was given null"});
        // OPERATIONGRAPH_HANDLE, by number: the headers deprecate it.
        if (this->handle_) d.set(numbered(800), this->handle_);

        OperationGraph_v8 graph;
        graph._tag = tag_;
        graph._op_count = operations_.size();
        graph._device = this->device_;
        absorb(d, d.finalize().get(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, graph._engine_count));
        Later<Sites, Throws> const sites = d.ok() ? find_sites(outlines_) : Sites();
        Settings settings;
        settings.sm_version = this->sm_;
        if (!sites.all.empty()) graph._bars = Bars::of(sites.all, settings);
        for (auto const& site : sites.all) {
            Dims& dims = listed(site.port, "X DX") ? graph._image : graph._filter;
            if (site.is(" conv_") && dims.empty() && listed(site.port, "X DX W DW")) dims = data(site.tensor).dim;
        }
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

    std::vector<Descriptor> operations_;
    std::string tag_;
    std::vector<Outline> outlines_;
};

}  // namespace detail::v0

using OperationGraph = OperationGraph_v8;
using OperationGraphBuilder_v8 = detail::v0::OperationGraphBuilder<detail::v0::THROWS>;
using OperationGraphBuilder = OperationGraphBuilder_v8;

}  // namespace cudnn_frontend
