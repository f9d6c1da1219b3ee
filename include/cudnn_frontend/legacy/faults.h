// v0 operations as the table of faults sees them. A v0 program runs its own plans, so a fault only bars engines.
#pragma once

#include "../faults/saved_graph.h"
#include "tensor.h"

namespace cudnn_frontend::detail::v0 {

/// An operation and its tensors, by the names of the graph API.
struct Outline {
    struct Use {
        char const* port;
        bool is_input;
        Descriptor tensor;
    };
    struct Known {
        void const* descriptor;
        detail::Tensor tensor;
    };
    std::string operation;
    std::vector<Use> uses;
    std::vector<Known> known = {};  ///< cuDNN does not tell all that a descriptor was given.
};

CUDNN_FRONTEND_COLD inline Outline::Known known(Tensor_v8 const& given) {
    TensorFields const& f = given._fields;
    Tensor const tensor = make_tensor();
    TensorData& t = data(tensor);
    t.name = concat({t.uid = f.id});
    t.dim = f.dim.values;
    t.stride = f.stride.values;
    t.type = f.type;
    t.alignment = f.alignment;
    t.vector_count = f.vector_count;
    t.vector_dimension = f.vector_dimension;
    t.reordering = f.reordering;
    t.is_virtual = f.is_virtual;
    t.by_value = f.by_value;
    if (f.ragged_offset) t.ragged_offset = make_tensor();
    return {given._input("").raw(), tensor};
}

/// `sm` is 0 for the current GPU's. A graph with a descriptor that no TensorBuilder made cannot be judged.
CUDNN_FRONTEND_COLD inline Bars find_bars(std::vector<Outline> const& operations, int sm) {
    IndexMap by_uid, by_descriptor;
    Tensors tensors;
    for (Outline const& each : operations) {
        for (Outline::Known const& entry : each.known) {
            int64_t const uid = data(entry.tensor).uid;
            if (!by_uid.has(uid)) by_uid.set(uid, tensors.size());
            tensors.push_back(entry.tensor);
            by_descriptor.set(reinterpret_cast<intptr_t>(entry.descriptor), by_uid.find(uid));
        }
    }
    Sites sites;
    for (Outline const& each : operations) {
        sites.begin({each.operation});
        for (Outline::Use const& use : each.uses) {
            size_t const position = by_descriptor.find(reinterpret_cast<intptr_t>(use.tensor.raw()));
            if (use.tensor && position == IndexMap::ABSENT) return {};
            if (use.tensor) sites.add(use.port, tensors[position], use.is_input);
        }
    }
    Settings settings;
    settings.sm_version = sm;
    return Bars::of(sites.all, settings);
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
