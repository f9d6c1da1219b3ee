// What the rule of an operation works with: which tensors need a gradient, and the gradients that are known so far.
#pragma once

#include "../model/copy.h"
#include "algebra.h"

namespace cudnn_frontend::detail::gradient {

/// What a node reads, with what its callbacks read from outside.
inline Tensors reads_of(NodePtr const& node) {
    PortList const ports(*node);
    TensorIndex found;
    for (auto const& use : ports.uses) {
        if (use.port.is_input()) found.add(*use.tensor);
    }
    for (Subgraph const* body : ports.subgraphs) found.add(body->nodes);
    return found.all();
}

/// Lays `y` out as `x` is: in the same order of axes with no gaps or, if it is ragged, exactly so.
inline void copy_layout(Tensor const& x, Tensor const& y) {
    TensorData const& model = data(x);
    y->set_ragged_offset(model.ragged_offset).set_ragged_offset_multiplier(model.ragged_multiplier);
    y->set_stride(model.ragged_offset                 ? model.stride
                  : overlaps(model.dim, model.stride) ? row_major(model.dim)
                  : model.is_packed()                 ? model.stride
                                                      : packed_like(model.dim, model.stride));
}

/// A numeric field of a node, by its name in JSON.
inline double field_of(Node& node, char const* name, double otherwise) {
    struct Reader final : Fields {
        Reader(char const* key, double fallback) : wanted(key), found(fallback) {}
        using Fields::field;
        void port(Port const&, Tensor&) override {}
        bool present(char const*, bool has_value) override { return has_value; }
        void field(char const* key, double& value) override {
            if (!std::strcmp(key, wanted)) found = value;
        }
        char const* wanted;
        double found;
    } reader(name, otherwise);
    node.describe(reader);
    return reader.found;
}

class Tape : public Algebra {
public:
    /// Differentiates one operation. `again` is the copy of it that the new graph runs if it needs a virtual result.
    using Rule = error_t (*)(Tape& tape, Node& node, Node& again);

    explicit Tape(Rule any) : rule(any) {}

    Rule const rule;  ///< That of any operation.

    /// Whether the tensor depends on an input whose gradient is asked for.
    bool wants(Tensor const& x) const { return x && wanted_.has(x); }
    void want(Tensor const& x) { wanted_.set(x, 0); }

    /// Passes that on from the operands of each node to its results.
    void follow(Nodes const& forward) {
        for (auto const& node : forward) {
            Tensors const reads = reads_of(node);
            if (is_flat(*node) || std::none_of(reads.begin(), reads.end(), [&](auto& x) { return wants(x); })) continue;
            for (auto const& y : results_of(*node)) {
                if (is_float(type_of(y))) want(y);
            }
        }
    }

    /// Null stands for zeros.
    Tensor gradient(Tensor const& x) const { return x && places_.has(x) ? sums_[places_.find(x)] : nullptr; }

    /// Adds to the gradient of `x`, if that is wanted. `share` may have the dims to which `x` was broadcast.
    void give(Tensor const& x, Tensor const& share) {
        if (!wants(x) || !share) return;
        Tensor const summed = sum_to(share, dims_of(x)), earlier = gradient(x);
        sums_.push_back(earlier ? add(earlier, summed) : summed);
        places_.set(x, sums_.size() - 1);
    }

    /// Whether a gradient has reached a result of the node.
    bool reaches(Node& node) const {
        Tensors const results = results_of(node);
        return std::any_of(results.begin(), results.end(), [&](auto& y) { return gradient(y) != nullptr; });
    }

    /// Refuses a gradient that would pass through any other port of the node than these.
    error_t only_through(Node& node, char const* names) const {
        for (auto const& use : uses_of(node)) {
            bool const is_passed = use.port.is_input() ? wants(*use.tensor) : gradient(*use.tensor) != nullptr;
            CUDNN_FRONTEND_REQUIRE(!is_passed || listed(use.port.name, names), GRAPH_NOT_SUPPORTED,
                                   "it has no rule for a gradient through ", use.port.name, " ", *use.tensor);
        }
        return {};
    }

    /// New operations are named after this one, and are at least as precise.
    void work_for(Node& node) {
        prefix = node.name + "::gradient";
        io = node.types.io;
        work = at_least_float(node.compute());
        for (auto const& use : uses_of(node)) {
            if (*use.tensor && type_of(*use.tensor) == DataType_t::DOUBLE) work = DataType_t::DOUBLE;
        }
    }

private:
    /// Whether its results are constant between jumps.
    static bool is_flat(Node& node) {
        if (node.is("rng")) return true;
        if (!node.is("pointwise")) return false;
        std::string const mode = concat({static_cast<PointwiseNode&>(node).a.get_mode()});
        if (mode.rfind("CMP_", 0) == 0 || mode.rfind("LOGICAL_", 0) == 0) return true;
        return listed(mode.c_str(), "CEIL FLOOR GEN_INDEX") || (!is_float(node.compute()) && mode != "BINARY_SELECT");
    }

    IndexMap wanted_, places_;
    Tensors sums_;
};

}  // namespace cudnn_frontend::detail::gradient
