// The part of Graph that holds its state, and adds tensors and nodes.
#pragma once

#include <array>

#include "inspect/dump.h"
#include "plan/graph_state.h"

namespace cudnn_frontend::detail {

/// Operations return virtual tensors with no shape yet; one that is not produced is null. They do not look at their
/// arguments: `validate()` does, so shapes may be set later.
class GraphBase {
protected:
    using T = std::shared_ptr<graph::Tensor_attributes>;

public:
    /// A tensor of this graph, copied from `attributes`.
    CUDNN_FRONTEND_OUTLINED T tensor(graph::Tensor_attributes const& attributes) {
        _state.structure.declared.push_back(make_tensor(attributes));
        return _state.structure.declared.back();
    }

    /// A scalar that the graph holds.
    template <class Number>
    T tensor(Number const& value, graph::ScalarType kind) {
        return tensor(graph::Tensor_attributes(value, kind));
    }

    /// A copy of all but the uid and the name. A null model gives null.
    T tensor_like(T const& model, std::string const& name = "") {
        return model ? tensor(graph::Tensor_attributes(*model).clear_uid().set_name(name)) : nullptr;
    }

    /// Adds a node that may be refused at once. A refusal leaves the graph as it was.
    CUDNN_FRONTEND_THROW_ABI Tensors _add(NodePtr const& node) {
#if CUDNN_FRONTEND_EXCEPTIONS
        error_t refusal = node->admit(context._settings);
        if (refusal.is_bad()) {
            if (node->name.empty()) node->name = concat({_state.structure.nodes.size()});
            refusal = node->blame(refusal);
            dump_refusal(node, _state.structure, context._settings, trace, refusal);
            raise(refusal);
        }
#endif
        return append(node);
    }

    Context context;
    GraphState _state;

protected:
    /// Runs a subgraph's callback on a new Graph, and so is defined after that class.
    static inline void trace(Subgraph& body, Settings const& settings);

    CUDNN_FRONTEND_THROW_ABI Tensors _add(Node* node) { return _add(own(node)); }

    CUDNN_FRONTEND_OUTLINED Tensors append(NodePtr const& node) {
        _state.invalidate();
        return _state.structure.add(node, context._settings);
    }

    Tensors add(Node* node) { return append(own(node)); }

    /// `operands` go to the first members of the node's `input_names`, in order.
    template <class NodeType>
    Tensors add(NodeType* node, Operands operands) {
        int key = 0;
        for (auto const& operand : operands) node->port(static_cast<typename NodeType::In>(key++)) = operand.tensor;
        return add(node);
    }

    /// `operands` go to the ports in `keys`.
    template <class Attrs>
    CUDNN_FRONTEND_OUTLINED Tensors add(NodeOf<Attrs>* node, std::initializer_list<typename Attrs::input_names> keys,
                                        Operands operands) {
        for (size_t i = 0; i < keys.size(); ++i) node->port(keys.begin()[i]) = operands.begin()[i].tensor;
        return add(node);
    }

    template <size_t COUNT>
    static std::array<T, COUNT> first(Tensors const& results) {
        std::array<T, COUNT> out;
        for (size_t i = 0; i < COUNT; ++i) out[i] = results[i];
        return out;
    }
};

}  // namespace cudnn_frontend::detail
