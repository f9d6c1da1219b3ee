// A graph's tensors and nodes, and the checks on the whole.
#pragma once

#include "inference.h"

namespace cudnn_frontend::detail {

struct Structure {
    Nodes nodes;       ///< In creation order, which is also the order of the data flow.
    Tensors declared;  ///< Those made with `Graph::tensor`, used or not.

    /// Appends the node, and creates its results in the order of its ports.
    CUDNN_FRONTEND_OUTLINED Tensors add(NodePtr const& node, Settings const& settings) {
        if (node->name.empty()) node->name = concat({nodes.size()});
        node->types = settings.types;
        Tensors results;
        for (auto const& use : uses_of(*node)) {
            Tensor& tensor = *use.tensor;
            bool const is_result = use.port.role == Port::RESULT || use.port.role == Port::UNWANTED_RESULT;
            if (is_result) {
                tensor = use.port.role == Port::RESULT ? make_tensor() : nullptr;
                if (tensor) tensor->set_is_virtual(true);
                results.push_back(tensor);
            }
            if (tensor && data(tensor).name.empty() && (is_result || node->names_inputs)) {
                data(tensor).name = concat({node->name, "::", use.port.name});
            }
        }
        nodes.push_back(node);
        return results;
    }

    /// Those that operations use, then the others.
    CUDNN_FRONTEND_OUTLINED TensorIndex all_tensors() const {
        TensorIndex index(nodes);
        index.add(declared);
        return index;
    }

    /// Gives a uid to each tensor that operations use.
    CUDNN_FRONTEND_OUTLINED error_t assign_uids(Uids& uids) const {
        CHECK_CUDNN_FRONTEND_ERROR(uids.reserve(all_tensors().all()));
        TensorIndex const used(nodes);
        for (auto const& tensor : used.all()) uids.assign(data(tensor));
        return {};
    }

    bool has_untraced_callback() const {
        for (auto const& node : nodes) {
            for (Subgraph const* body : PortList(*node).subgraphs) {
                if (!body->output) return true;
            }
        }
        return false;
    }
};

/// What validation learns about a graph as a whole.
struct Verdict {
    bool has_output = false;
    bool zero_element = false;
    error_t untyped;
    Nodes only_cudnns;  ///< The operations whose refusal no split can lift.
};

CUDNN_FRONTEND_OUTLINED inline error_t check_support(Nodes const& nodes, Settings const& settings) {
    for (auto const& node : nodes) {
        error_t result = node->check_support(settings);
        for (Subgraph const* body : PortList(*node).subgraphs) {
            if (result.is_good()) result = check_support(body->nodes, settings);
        }
        if (result.is_bad()) return node->blame(result);
    }
    return {};
}

/// Refuses what this cuDNN lacks: in the operations that only it can run, or else in the others.
CUDNN_FRONTEND_OUTLINED inline error_t check_availability(Nodes const& nodes, Settings const& settings,
                                                          bool only_cudnns, Nodes& chosen) {
    for (auto const& node : nodes) {
        if (node->is_only_cudnns() == only_cudnns) chosen.push_back(node);
    }
    Versions const available = versions();
    TensorIndex const used(chosen);
    for (auto const& tensor : used.all()) {
        TensorData const& t = data(tensor);
        auto const since = static_cast<size_t>(_enum_info(t.type).find(static_cast<int64_t>(t.type))->since);
        // A cure of attention converts masks.
        if (!only_cudnns || t.type != DataType_t::BYTE_BOOLEAN)
            CHECK_CUDNN_FRONTEND_ERROR(available.require(since, {"tensor ", tensor, ": type ", t.type}));
        if (t.constant)
            CHECK_CUDNN_FRONTEND_ERROR(available.require(92200, {"tensor ", tensor, ": a compile-time constant"}));
    }
    return check_support(chosen, settings);
}

CUDNN_FRONTEND_OUTLINED inline error_t validate(Structure const& structure, Settings const& settings,
                                                Inference::Tracer tracer, Verdict& verdict) {
    Inference inference(settings, tracer);
    CHECK_CUDNN_FRONTEND_ERROR(inference.run(structure.nodes));
    // A tensor that no operation uses may stay incomplete, unless tensors are all that there is to check.
    if (structure.nodes.empty()) {
        for (auto const& tensor : structure.declared) CHECK_CUDNN_FRONTEND_ERROR(tensor->validate());
    }
    CHECK_CUDNN_FRONTEND_ERROR(Uids().reserve(structure.all_tensors().all()));

    TensorIndex const used(structure.nodes);
    bool fills = false;
    for (auto const& tensor : used.all()) {
        bool const is_output = is_real(tensor) && inference.is_result(tensor);
        verdict.has_output = verdict.has_output || is_output;
        fills = fills || (is_output && tensor->get_volume() > 0);
    }
    verdict.zero_element = verdict.has_output && !fills;
    verdict.untyped = inference.untyped;
    if (!fills && find_empty(structure.nodes)) return {};
    Nodes filled;
    for (auto const& node : structure.nodes) {
        Tensor const empty = find_empty({node});
        if (!empty) filled.push_back(node);
        if (!empty || node->of_nothing()) continue;
        for (auto const& use : uses_of(*node)) {
            CUDNN_FRONTEND_REQUIRE(use.port.is_input() || !*use.tensor || (*use.tensor)->get_volume() == 0,
                                   GRAPH_NOT_SUPPORTED, node->label(), ": tensor ", empty,
                                   " has no elements, but its result ", *use.tensor,
                                   " has some; that is defined only for a sum or a product of nothing");
        }
    }
    return verdict.untyped.is_bad() ? error_t{} : check_availability(filled, settings, true, verdict.only_cudnns);
}

}  // namespace cudnn_frontend::detail
