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
        Descriptor descriptor;
        detail::Tensor tensor;
    };
    std::string operation;
    std::vector<Use> uses;
    std::vector<Known> known = {};  ///< With replaced ones. cuDNN does not tell all that a tensor was given.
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
    return {given._input(""), tensor};
}

/// None for a graph with a descriptor that no TensorBuilder made, which cannot be judged.
CUDNN_FRONTEND_COLD inline Sites find_sites(std::vector<Outline> const& operations) {
    IndexMap by_uid, by_descriptor;
    Tensors tensors;
    for (Outline const& each : operations) {
        for (Outline::Known const& entry : each.known) {
            by_descriptor.set(reinterpret_cast<intptr_t>(entry.descriptor.raw()), tensors.size());
            tensors.push_back(entry.tensor);
        }
    }
    Sites sites;
    for (Outline const& each : operations) {
        sites.begin({each.operation});
        for (Outline::Use const& use : each.uses) {
            size_t const position = by_descriptor.find(reinterpret_cast<intptr_t>(use.tensor.raw()));
            if (position == IndexMap::ABSENT) return {};
            int64_t const uid = data(tensors[position]).uid;
            if (!by_uid.has(uid)) by_uid.set(uid, position);
            sites.add(use.port, tensors[by_uid.find(uid)], use.is_input);
        }
    }
    return sites;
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
