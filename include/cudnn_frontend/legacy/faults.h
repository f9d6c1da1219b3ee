// v0 operations as the table of faults sees them. A v0 program runs its own plans, so a fault only bars engines.
#pragma once

#include "../faults/saved_graph.h"
#include "product.h"

namespace cudnn_frontend::detail::v0 {

/// An operation and its tensors, by the names of the graph API.
struct Outline {
    struct Use {
        char const* port;
        bool is_input;
        Descriptor tensor;
    };
    std::string operation;
    std::vector<Use> uses;
};

CUDNN_FRONTEND_COLD inline error_t read_tensor(Descriptor const& d, TensorData& t) {
    int64_t values[2][MAX_RANK], rank = 0;
    CHECK_CUDNN_FRONTEND_ERROR(d.get(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, MAX_RANK, values[0], &rank));
    CHECK_CUDNN_FRONTEND_ERROR(d.get(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, MAX_RANK, values[1]));
    t.dim.assign(values[0], values[0] + rank);
    t.stride.assign(values[1], values[1] + rank);
    int type = 0;
    CHECK_CUDNN_FRONTEND_ERROR(d.get(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type));
    t.type = static_cast<DataType_t>(_enum_info(t.type).from_backend(type));
    CHECK_CUDNN_FRONTEND_ERROR(d.get(CUDNN_ATTR_TENSOR_UNIQUE_ID, t.uid));
    t.name = concat({t.uid});
    CHECK_CUDNN_FRONTEND_ERROR(d.get(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, t.alignment));
    CHECK_CUDNN_FRONTEND_ERROR(d.get(CUDNN_ATTR_TENSOR_VECTOR_COUNT, t.vector_count));
    CHECK_CUDNN_FRONTEND_ERROR(d.get(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &t.is_virtual));
    return d.get(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &t.by_value);
}

/// `sm` is 0 for the current GPU's.
CUDNN_FRONTEND_COLD inline error_t find_bars(std::vector<Outline> const& operations, int sm, Bars& bars) {
    Sites sites;
    IndexMap positions;
    Tensors tensors;
    for (Outline const& each : operations) {
        sites.begin({each.operation});
        for (Outline::Use const& use : each.uses) {
            if (!use.tensor) continue;
            Tensor const tensor = make_tensor();
            CHECK_CUDNN_FRONTEND_ERROR(read_tensor(use.tensor, data(tensor)));
            if (!positions.has(data(tensor).uid)) positions.set(data(tensor).uid, tensors.size());
            tensors.push_back(tensor);
            sites.add(use.port, tensors[positions.find(data(tensor).uid)], use.is_input);
        }
    }
    Settings settings;
    settings.sm_version = sm;
    bars = Bars::of(sites.all, settings);
    return {};
}

/// Why the engine would get its graph wrong; empty if it would not.
CUDNN_FRONTEND_COLD inline std::string objection(Bars const& bars, Descriptor const& engine) {
    if (bars.empty()) return {};
    int64_t index = 0;
    Dims notes;
    error_t result = engine.get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index);
    if (result.is_good()) result = engine.get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, _enum_info(BehaviorNote_t{}), notes);
    return result.is_good() ? bars.objection(index, notes) : result.err_msg;
}

}  // namespace cudnn_frontend::detail::v0
