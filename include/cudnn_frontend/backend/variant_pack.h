// The pointers of one launch.
#pragma once

#include "descriptor.h"

namespace cudnn_frontend::detail {

/// Other dims and strides for some tensors, in three parallel lists.
struct Overrides {
    Dims const& uids;
    std::vector<Dims> const& shapes;
    std::vector<Dims> const& strides;

    bool empty() const { return uids.empty() && shapes.empty() && strides.empty(); }
};

/// A finalized pack cannot be changed, so every launch makes one. Unlike Descriptor, this allocates nothing itself.
class VariantPack : Pinned {
public:
    VariantPack(Dims const& uids, void* const* pointers, void* workspace, Overrides const* overrides) {
        auto const count = static_cast<int64_t>(uids.size());
        status_ = CUDNN_FRONTEND_ENTRY(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &raw_);
        set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, uids.data());
        set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, pointers);
        set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace);
        if (CUDNN_FRONTEND_RARELY(overrides)) set(*overrides);
        if (!failed()) status_ = CUDNN_FRONTEND_ENTRY(cudnnBackendFinalize)(raw_);
    }

    ~VariantPack() {
        if (raw_) CUDNN_FRONTEND_ENTRY(cudnnBackendDestroyDescriptor)(raw_);
    }

    error_t execute(cudnnHandle_t handle, Descriptor const& plan) const {
        if (failed()) return status();
        return check_cudnn(CUDNN_FRONTEND_ENTRY(cudnnBackendExecute)(handle, plan.raw(), raw_), "cudnnBackendExecute");
    }

    /// Has cuDNN fill an empty CUDA graph, or put this pack into one that it filled.
    error_t write(cudnnHandle_t handle, Descriptor const& plan, cudaGraph_t graph, bool update) const {
        CHECK_CUDNN_FRONTEND_ERROR(status());
        using Write = cudnnStatus_t(CUDNNWINAPI*)(cudnnHandle_t, void*, void*, cudaGraph_t);
        Write const call = update ? CUDNN_FRONTEND_LATE_ENTRY(Write, cudnnBackendUpdateCudaGraph)
                                  : CUDNN_FRONTEND_LATE_ENTRY(Write, cudnnBackendPopulateCudaGraph);
        return check_cudnn(call(handle, plan.raw(), raw_, graph),
                           update ? "updating the CUDA graph" : "filling the CUDA graph");
    }

    /// The plan's workspace for this pack's overridden shapes.
    error_t workspace_size(cudnnHandle_t handle, Descriptor const& plan, size_t& bytes) const {
        CHECK_CUDNN_FRONTEND_ERROR(versions().require(92300, {"the workspace size of overridden shapes"}));
        CHECK_CUDNN_FRONTEND_ERROR(status());
        using Query = cudnnStatus_t(CUDNNWINAPI*)(cudnnHandle_t, void*, void*, size_t*);
        auto const query = CUDNN_FRONTEND_LATE_ENTRY(Query, cudnnGetExecutionPlanWorkspaceSize);
        return check_cudnn(query(handle, plan.raw(), raw_, &bytes), "cudnnGetExecutionPlanWorkspaceSize");
    }

private:
    bool failed() const { return CUDNN_FRONTEND_RARELY(status_ != CUDNN_STATUS_SUCCESS); }
    error_t status() const { return check_cudnn(status_, "making the variant pack"); }

    void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count, void const* values) {
        if (failed()) return;
        status_ = CUDNN_FRONTEND_ENTRY(cudnnBackendSetAttribute)(raw_, name, type, count, values);
    }

    void set_gated(Gated attribute, cudnnBackendAttributeType_t type, int64_t count, void const* values) {
        if (!versions().has(attribute.since)) status_ = CUDNN_STATUS_NOT_SUPPORTED;
        set(as_backend_enum<cudnnBackendAttributeName_t>(attribute.id), type, count, values);
    }

    CUDNN_FRONTEND_OUTLINED void set(Overrides const& overrides) {
        set_gated(CUDNN_FRONTEND_SINCE(91800, CUDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS), CUDNN_TYPE_INT64,
                  static_cast<int64_t>(overrides.uids.size()), overrides.uids.data());
        // cuDNN takes the addresses of the C++ vectors themselves.
        set_gated(CUDNN_FRONTEND_SINCE(91800, CUDNN_ATTR_VARIANT_PACK_OVERRIDE_SHAPES), CUDNN_TYPE_VOID_PTR, 1,
                  &overrides.shapes);
        set_gated(CUDNN_FRONTEND_SINCE(91800, CUDNN_ATTR_VARIANT_PACK_OVERRIDE_STRIDES), CUDNN_TYPE_VOID_PTR, 1,
                  &overrides.strides);
    }

    cudnnBackendDescriptor_t raw_ = nullptr;
    cudnnStatus_t status_;
};

}  // namespace cudnn_frontend::detail
