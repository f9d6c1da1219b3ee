// The gradient of a graph. Only a program that calls `Graph::backward` includes this, and so compiles the rules.
#pragma once

#include "../cudnn_frontend.h"
#include "gradient/derivation.h"

namespace cudnn_frontend::graph {

/// What `Graph::backward` gives: a graph that is ready to build, and the tensors that its `execute` takes.
struct Backward {
    using T = std::shared_ptr<Tensor_attributes>;

    Graph graph;
    std::vector<T> seeds;      ///< It reads these: the gradient of each of the outputs, in their order.
    std::vector<T> gradients;  ///< It writes these: the gradient of each of the inputs, in their order.

    /// The inputs and outputs of the forward graph that it reads, each with its own tensor, which has the same uid.
    std::vector<std::pair<T, T>> saved;

    /// A failure changes nothing here.
    error_t _derive(Graph& forward, std::vector<T> const& outputs, std::vector<T> const& inputs) {
        detail::Structure const& source = forward._state.structure;
        CUDNN_FRONTEND_REQUIRE(!source.nodes.empty(), ATTRIBUTE_NOT_SET,
                               "the graph has no operations, as a deserialized plan has none; load its JSON instead");
        CHECK_CUDNN_FRONTEND_ERROR(forward._infer());
        detail::Uids uids;
        CHECK_CUDNN_FRONTEND_ERROR(source.assign_uids(uids));
        detail::gradient::Derivation derivation(source);
        CHECK_CUDNN_FRONTEND_ERROR(derivation.run(outputs, inputs));

        Backward made{{}, derivation.seeds, derivation.gradients, derivation.saved};
        made.graph._state.structure = derivation.structure;
        made.graph.context = forward.context;
        // It is likely to be split, which needs fixed shapes.
        made.graph.set_dynamic_shape_enabled(false).set_override_shape_enabled(false).set_kernel_cache(nullptr);
        made.graph.set_name(forward.context.get_name() + "::backward");
        CHECK_CUDNN_FRONTEND_ERROR(made.graph._infer());
        *this = made;
        return {};
    }
};

}  // namespace cudnn_frontend::graph
