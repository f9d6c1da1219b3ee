// What kind of graph a list of valid nodes is, as far as cuDNN's faults depend on that.
#pragma once

#include "../node/pointwise.h"

namespace cudnn_frontend::detail {

class Survey {
protected:
    CUDNN_FRONTEND_COLD explicit Survey(Nodes const& nodes) {
        for (auto const& node : nodes) {
            PortList const ports(*node);
            if (is(*node, " conv_") && !convolved) convolved = *ports.uses.back().tensor;
            if (is(*node, " matmul")) ++products;
            if (is(*node, " batchnorm") || is(*node, " dbn_weight ")) normed = find(ports, "X");
            if (is(*node, "layernorm ") || is(*node, " rmsnorm ")) gamma = find(ports, "SCALE");
            generic = generic &&
                      (is(*node, " conv_") || listed(node->operation, " matmul matmul_fp8 pointwise reduction slice "));
        }
    }
    CUDNN_FRONTEND_COLD ~Survey() = default;

    /// `list` has a space on each side of each name.
    CUDNN_FRONTEND_COLD static bool listed(char const* name, char const* list) {
        return std::strstr(list, concat({" ", name, " "}).c_str()) != nullptr;
    }

    /// Whether the operation's name, with a space on each side, has this part.
    CUDNN_FRONTEND_COLD static bool is(Node const& node, char const* part) {
        return std::strstr(concat({" ", node.operation, " "}).c_str(), part) != nullptr;
    }

    CUDNN_FRONTEND_COLD static Tensor find(PortList const& ports, char const* name) {
        for (auto const& use : ports.uses) {
            if (name && std::strcmp(use.port.name, name) == 0) return *use.tensor;
        }
        return nullptr;
    }

    Tensor convolved;  ///< The result of the graph's convolution,
    Tensor normed;     ///< the data of its batch norm,
    Tensor gamma;      ///< and the scale of its layer or RMS norm.
    int products = 0;
    bool generic = true;  ///< It has only what cuDNN's general fusion engines take.
};

}  // namespace cudnn_frontend::detail
