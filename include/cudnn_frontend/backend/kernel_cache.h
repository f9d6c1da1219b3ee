// cuDNN's store of compiled kernels, for graphs that differ only in shape.
#pragma once

#include "descriptor.h"

namespace cudnn_frontend {

/// Give one to each graph of a family, with dynamic shapes on. Threads may share it. Needs cuDNN 9.5.
class KernelCache {
public:
    /// Whether a graph has used it.
    bool is_finalized() const { return static_cast<bool>(_descriptor()); }

    /// Why it cannot be used, if it cannot.
    error_t status() const { return detail::versions().require(90500, {"a kernel cache"}); }

    /// The kernels, as cuDNN's own JSON. Needs cuDNN 9.10.
    error_t to_json(std::string& text) const {
        detail::Lock const lock(mutex_);
        CUDNN_FRONTEND_REQUIRE(descriptor_ || !saved_.empty(), ATTRIBUTE_NOT_SET,
                               "the kernel cache is empty; build a graph with it first");
        if (descriptor_) return descriptor_.get(json_attribute(), text);
        text = saved_;
        return {};
    }

    /// Loads what `to_json` gave, before the first use. A failure leaves the cache as it was.
    error_t from_json(std::string const& text) {
        detail::Lock const lock(mutex_);
        CUDNN_FRONTEND_REQUIRE(!descriptor_ && saved_.empty(), INVALID_VALUE,
                               "the kernel cache is already loaded or in use; load the text into a new one");
        CUDNN_FRONTEND_REQUIRE(!text.empty(), UNSUPPORTED_GRAPH_FORMAT, "the saved kernel cache is empty");
        CHECK_CUDNN_FRONTEND_ERROR(detail::versions().require(91000, {"loading a kernel cache"}));
        detail::forget_last_error();
        detail::Descriptor trial = create();
        CUDNN_FRONTEND_REQUIRE(trial.set(json_attribute(), text).finalize().ok(), UNSUPPORTED_GRAPH_FORMAT,
                               "the text is no kernel cache of cuDNN ", detail::get_backend_version_string(), ": ",
                               trial.error().err_msg);
        saved_ = text;
        return {};
    }

    /// Ties the cache to its first operation graph. `build_operation_graph` calls it.
    error_t build(cudnnBackendDescriptor_t operation_graph) { return _build(operation_graph, {}); }

    /// The same, and keeps `owner` alive.
    CUDNN_FRONTEND_OUTLINED error_t _build(cudnnBackendDescriptor_t operation_graph, detail::Descriptor const& owner) {
        detail::Lock const lock(mutex_);
        if (descriptor_) return {};
        CUDNN_FRONTEND_REQUIRE(operation_graph, INVALID_VALUE, "the kernel cache's operation graph is null");
        detail::Descriptor made = create();
        if (!saved_.empty()) made.set(json_attribute(), saved_);
        made.keep(owner);
        made.set(CUDNN_FRONTEND_SINCE(90500, CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH), CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                 &operation_graph);
        CHECK_CUDNN_FRONTEND_ERROR(made.finalize().error());
        descriptor_ = made;
        return {};
    }

    detail::Descriptor _descriptor() const {
        detail::Lock const lock(mutex_);
        return descriptor_;
    }

    /// Finalizes a plan that uses the cache. cuDNN does not promise that two threads may do so at once.
    void _finalize(detail::Descriptor& plan) const {
        detail::Lock const lock(mutex_);
        plan.set(CUDNN_FRONTEND_SINCE(90400, CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE), descriptor_).finalize();
    }

private:
    static detail::Descriptor create() {
        return {CUDNN_FRONTEND_SINCE(90400, CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR), "kernel cache"};
    }

    static detail::Gated json_attribute() {
        return CUDNN_FRONTEND_SINCE(91000, CUDNN_ATTR_KERNEL_CACHE_JSON_REPRESENTATION);
    }

    mutable std::mutex mutex_;
    detail::Descriptor descriptor_;
    std::string saved_;
};

}  // namespace cudnn_frontend
