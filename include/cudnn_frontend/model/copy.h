// Copies of nodes, which cures may change. They share the user's tensors until a cure puts others in their ports.
#pragma once

#include "node.h"

namespace cudnn_frontend::detail {

CUDNN_FRONTEND_OUTLINED inline Nodes copy_of(Nodes const& nodes) {
    Nodes copies;
    for (auto const& node : nodes) {
        copies.push_back(own(node->clone()));
        PortList const ports(*copies.back());
        for (Subgraph* body : ports.subgraphs) {
            if (body) body->nodes = copy_of(body->nodes);
        }
    }
    return copies;
}

/// Puts `fresh` into every port that has `old`. Neither may itself be such a port.
CUDNN_FRONTEND_COLD inline void substitute(Nodes const& nodes, Tensor const& old, Tensor const& fresh) {
    for (auto const& node : nodes) {
        PortList const ports(*node);
        for (auto const& use : ports.uses) {
            if (*use.tensor == old) *use.tensor = fresh;
        }
    }
}

}  // namespace cudnn_frontend::detail
