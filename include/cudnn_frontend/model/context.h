// A graph's settings.
#pragma once

#include "../backend/cuda_api.h"
#include "../backend/device_properties.h"
#include "../backend/kernel_cache.h"
#include "fields.h"

namespace cudnn_frontend::detail {

/// The types that tensors and operations get when they have none.
struct DefaultTypes {
    DataType_t io = DataType_t::NOT_SET;
    DataType_t intermediate = DataType_t::NOT_SET;
    DataType_t compute = DataType_t::NOT_SET;

    void fill_from(DefaultTypes const& other) {
        if (io == DataType_t::NOT_SET) io = other.io;
        if (intermediate == DataType_t::NOT_SET) intermediate = other.intermediate;
        if (compute == DataType_t::NOT_SET) compute = other.compute;
    }
};

using Retention = std::optional<CudaGraphRetention_t>;

struct Settings {
    std::string name;
    DefaultTypes types;
    int64_t sm_count = -1;
    int64_t sm_version = -1;
    bool dynamic_shapes = false;
    bool override_shapes = false;
    std::string waived;  ///< The ids of the faults whose cures are left out, in order, with spaces between.
    std::shared_ptr<const DeviceProperties> device;  ///< Not part of a graph's JSON.
    std::shared_ptr<KernelCache> kernel_cache;       ///< Nor is this,
    Retention retention;                             ///< or this.

    /// The architecture that is built for, or 0 while it is unknown.
    CUDNN_FRONTEND_OUTLINED int sm() const {
        if (sm_version > 0) return static_cast<int>(sm_version < INT32_MAX ? sm_version : INT32_MAX);
        return device ? device->_sm_version() : current_sm_version();
    }

    /// Copies what JSON does not hold.
    void keep_resources_of(Settings const& other) {
        device = other.device;
        kernel_cache = other.kernel_cache;
        retention = other.retention;
    }

    void describe(Fields& f) {
        f.label("name", name);
        f.field("io_data_type", types.io);
        f.field("intermediate_data_type", types.intermediate);
        f.field("compute_data_type", types.compute);
        f.field("sm_count", sm_count);
        f.field("sm_version", sm_version);
        f.field("is_dynamic_shape_enabled", dynamic_shapes);
        f.field("is_override_shape_enabled", override_shapes);
        if (f.present("waived_cures", !waived.empty())) f.field("waived_cures", waived);
    }
};

/// The settings, as `Graph::context` shows them.
struct Context {
    DataType_t get_io_data_type() const { return _settings.types.io; }
    DataType_t get_intermediate_data_type() const { return _settings.types.intermediate; }
    DataType_t get_compute_data_type() const { return _settings.types.compute; }
    std::string get_name() const { return _settings.name; }
    int32_t get_sm_version() const { return static_cast<int32_t>(_settings.sm_version); }
    int32_t get_target_sm_count() const { return static_cast<int32_t>(_settings.sm_count); }
    bool get_dynamic_shape_enabled() const { return _settings.dynamic_shapes; }
    bool get_override_shape_enabled() const { return _settings.override_shapes; }

    Settings _settings;
};

}  // namespace cudnn_frontend::detail
