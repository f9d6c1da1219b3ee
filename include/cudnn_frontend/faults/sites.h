// A graph as a list of its ports, which is how the table of faults sees it.
#pragma once

#include "../node/pointwise.h"
#include "../node/reduction.h"

namespace cudnn_frontend::detail {

/// One tensor at one port. Nodes, the v0 builders and saved plans can all be described so.
struct Site {
    std::string operation;  ///< Its name and then its mode, with a space on each side of each: " pointwise TANH_FWD ".
    char const* port;
    Tensor tensor;
    bool is_input;
    size_t owner;  ///< Equal for the sites of one operation, which follow each other.
    bool is_stored;
    int64_t alignment;
    bool is_nested = false;  ///< In a score_mod.
    Node* node = nullptr;    ///< For a cure: the operation, and the port itself.
    Tensor* place = nullptr;

    bool is(char const* part) const { return std::strstr(operation.c_str(), part) != nullptr; }
};

class Sites {
public:
    std::vector<Site> all;

    /// The words for a pointwise operation. A ReLU may have clips, and a slope by which it `leaks`.
    static std::string pointwise(Pieces mode, bool clips, bool leaks, Pieces compute, int64_t axis) {
        return concat({"pointwise ", concat(mode), clips ? " clipped" : "", leaks ? " leaky" : "", " in_",
                       concat(compute), " axis_", axis});
    }

    /// The next operation's ports follow.
    void begin(Pieces operation) {
        operation_ = concat({" ", concat(operation), " "});
        ++owner_;
    }

    /// A null tensor is left out.
    CUDNN_FRONTEND_COLD void add(char const* port, Tensor const& tensor, bool is_input) {
        if (tensor)
            all.push_back({operation_, port, tensor, is_input, owner_, is_real(tensor), data(tensor).alignment});
    }

    /// The expansion tells which views have memory.
    CUDNN_FRONTEND_COLD void add(Nodes const& nodes, Expansion const* expansion, bool nested = false) {
        for (auto const& node : nodes) {
            if (std::strcmp(node->operation, "pointwise") == 0) {
                auto const& p = static_cast<PointwiseNode const&>(*node);
                begin({pointwise({p.a.get_mode()}, p.clips(), p.leaks(), {p.compute()}, p.a.get_axis().value_or(-1))});
            } else if (std::strcmp(node->operation, "reduction") == 0) {
                begin(
                    {"reduction ", static_cast<ReductionNode const&>(*node).a.get_mode().value_or(ReductionMode_t{})});
            } else {
                begin({node->operation});
            }
            PortList const ports(*node);
            for (auto const& use : ports.uses) {
                if (!*use.tensor) continue;
                add(use.port.name, *use.tensor, use.port.is_input());
                Site& site = all.back();
                site.is_nested = nested;
                site.node = node.get();
                site.place = use.tensor;
                site.is_stored = expansion ? expansion->has_memory(site.tensor) : site.is_stored;
                site.alignment = expansion ? expansion->alignment(site.tensor) : site.alignment;
            }
            for (Subgraph const* body : ports.subgraphs) add(body->nodes, expansion, true);
        }
    }

private:
    std::string operation_;
    size_t owner_ = 0;
};

}  // namespace cudnn_frontend::detail
