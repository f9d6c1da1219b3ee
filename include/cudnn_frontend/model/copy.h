// Copies of nodes, which cures may change. They share the user's tensors until a cure puts others in their ports.
#pragma once

#include "tensor_index.h"

namespace cudnn_frontend::detail {

CUDNN_FRONTEND_OUTLINED inline Nodes copy_of(Nodes const& nodes) {
    Nodes copies;
    for (auto const& node : nodes) {
        copies.push_back(own(node->clone()));
        for (Subgraph* body : PortList(*copies.back()).subgraphs) body->nodes = copy_of(body->nodes);
    }
    return copies;
}

CUDNN_FRONTEND_OUTLINED inline void rebind(Nodes const& nodes, TensorIndex const& index, Tensors const& fresh) {
    for (auto const& node : nodes) {
        PortList const ports(*node);
        for (auto const& use : ports.uses) *use.tensor = *use.tensor ? fresh[index.position(*use.tensor)] : nullptr;
        for (Subgraph* body : ports.subgraphs) {
            for (Tensor* end : {&body->input, &body->output}) *end = fresh[index.position(*end)];
            rebind(body->nodes, index, fresh);
        }
    }
}

/// Gives copies of nodes tensors of their own. `index` has the present ones, and the result their copies.
CUDNN_FRONTEND_OUTLINED inline Tensors detach(Nodes const& nodes, TensorIndex const& index) {
    Tensors fresh;
    for (auto const& tensor : index.all()) fresh.push_back(make_tensor(*tensor));
    for (auto const& tensor : fresh) {
        Tensor& offsets = data(tensor).ragged_offset;
        if (offsets) offsets = fresh[index.position(offsets)];
    }
    rebind(nodes, index, fresh);
    return fresh;
}

/// Puts `fresh` into every port that has `old`. Neither may itself be such a port.
CUDNN_FRONTEND_COLD inline void substitute(Nodes const& nodes, Tensor const& old, Tensor const& fresh) {
    for (auto const& node : nodes) {
        for (auto const& use : uses_of(*node)) {
            if (*use.tensor == old) *use.tensor = fresh;
        }
    }
}

inline Tensors results_of(Node& node) {
    Tensors found;
    for (auto const& use : uses_of(node)) {
        if (*use.tensor && !use.port.is_input()) found.push_back(*use.tensor);
    }
    return found;
}

}  // namespace cudnn_frontend::detail
