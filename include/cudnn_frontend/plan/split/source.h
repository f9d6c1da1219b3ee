// A valid graph as it was when it was lowered, kept for the time when it turns out to need splitting.
#pragma once

#include "../../model/copy.h"
#include "../operation_graph.h"

namespace cudnn_frontend::detail {

struct SplitSource {
    Nodes nodes;  ///< With tensors of their own, since the user's may still change.
    Settings settings;
    cudnnHandle_t handle;
    Tensors users, copies;  ///< The arguments.
    std::string cured;      ///< The rows that the whole graph shows.

    /// `whole` is the graph as one plan. It is empty unless cuDNN took its description.
    CUDNN_FRONTEND_OUTLINED SplitSource(Nodes const& graph, Settings graph_settings, cudnnHandle_t graph_handle,
                                        OperationGraph const& whole)
        : nodes(copy_of(graph)), settings(std::move(graph_settings)), handle(graph_handle), cured(whole.cured()) {
        TensorIndex const index(nodes);
        Tensors const fresh = detach(nodes, index);
        for (size_t i = 0; i < fresh.size(); ++i) {
            TensorData& t = data(fresh[i]);
            if (t.constant) t.value = std::exchange(t.constant, {});
            if (t.is_virtual || t.is_held() || volume(t.dim) == 0 || (whole && whole.layout().find(t.uid) < 0))
                continue;
            users.push_back(index.all()[i]);
            copies.push_back(fresh[i]);
        }
        settings.kernel_cache = nullptr;
        settings.dynamic_shapes = false;
    }

    /// Gives the layout its arguments. Call it once `aligned` is complete.
    CUDNN_FRONTEND_COLD void sign(Layout& layout) const {
        layout.set_arguments(copies);
        layout.cured = cured;
        for (size_t i = 0; i < users.size(); ++i)
            layout.arguments[static_cast<size_t>(layout.find(copies[i]->get_uid()))].tensor = users[i];
        add_written_uids(nodes, layout.written);
    }
};

}  // namespace cudnn_frontend::detail
