// A CUDA graph that runs one plan: the nodes that prepare the workspace, and then cuDNN's own graph as a child.
#pragma once

#include "cuda_api.h"

namespace cudnn_frontend::detail {

/// What must be done to the workspace before a plan runs.
struct WorkspaceSetup {
    char* workspace;
    Dims const& zeroed;  ///< Pairs of offset and size.
    std::string const& constants;
    size_t constants_offset;

    cudaMemsetParams memset(size_t pair) const {
        return {workspace + zeroed[2 * pair], 0, 0, 1, static_cast<size_t>(zeroed[2 * pair + 1]), 1};
    }
};

template <class GraphNode>
error_t list_nodes(cudaGraph_t graph, std::vector<GraphNode>& nodes) {
    CUDNN_FRONTEND_REQUIRE(graph, INVALID_VALUE, "the CUDA graph is null; make one with cudaGraphCreate");
    size_t count = 0;
    auto const list = CUDNN_FRONTEND_ENTRY(cudaGraphGetNodes);
    CHECK_CUDNN_FRONTEND_ERROR(check_cuda(list(graph, nullptr, &count), "cudaGraphGetNodes"));
    nodes.resize(count);
    return count ? check_cuda(list(graph, nodes.data(), &count), "cudaGraphGetNodes") : error_t{};
}

/// Fills an empty graph. `fill(child)` has cuDNN write its part; if that fails, the graph stays empty.
template <class Fill>
error_t populate_graph(cudaGraph_t graph, WorkspaceSetup const& setup, Fill fill) {
    std::vector<cudaGraphNode_t> nodes;
    CHECK_CUDNN_FRONTEND_ERROR(list_nodes(graph, nodes));
    CUDNN_FRONTEND_REQUIRE(nodes.empty(), INVALID_VALUE, "the CUDA graph must be empty, but it has ", nodes.size(),
                           " nodes; use update_cuda_graph to change its pointers");
    cudaGraph_t child = nullptr;
    CHECK_CUDNN_FRONTEND_ERROR(check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphCreate)(&child, 0), "cudaGraphCreate"));
    error_t result = fill(child);
    for (size_t pair = 0; result.is_good() && pair < setup.zeroed.size() / 2; ++pair) {
        cudaMemsetParams const params = setup.memset(pair);
        result =
            check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphAddMemsetNode)(&nodes.emplace_back(), graph, nullptr, 0, &params),
                       "cudaGraphAddMemsetNode");
    }
    if (result.is_good() && !setup.constants.empty()) {
        result = check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphAddMemcpyNode1D)(
                                &nodes.emplace_back(), graph, nullptr, 0, setup.workspace + setup.constants_offset,
                                setup.constants.data(), setup.constants.size(), cudaMemcpyHostToDevice),
                            "cudaGraphAddMemcpyNode1D");
    }
    if (result.is_good()) {
        cudaGraphNode_t last = nullptr;
        result = check_cuda(
            CUDNN_FRONTEND_ENTRY(cudaGraphAddChildGraphNode)(&last, graph, nodes.data(), nodes.size(), child),
            "cudaGraphAddChildGraphNode");
    }
    CUDNN_FRONTEND_ENTRY(cudaGraphDestroy)(child);
    return result;
}

/// Puts new pointers into a graph that `populate_graph` filled. `refill(child)` has cuDNN update its part.
template <class Refill>
error_t update_graph(cudaGraph_t graph, WorkspaceSetup const& setup, Refill refill) {
    std::vector<cudaGraphNode_t> nodes, memsets, copies, children;
    CHECK_CUDNN_FRONTEND_ERROR(list_nodes(graph, nodes));
    for (cudaGraphNode_t node : nodes) {
        cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
        CHECK_CUDNN_FRONTEND_ERROR(
            check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphNodeGetType)(node, &type), "cudaGraphNodeGetType"));
        if (type == cudaGraphNodeTypeMemset) memsets.push_back(node);
        if (type == cudaGraphNodeTypeMemcpy) copies.push_back(node);
        if (type == cudaGraphNodeTypeGraph) children.push_back(node);
    }
    CUDNN_FRONTEND_REQUIRE(children.size() == 1 && memsets.size() == setup.zeroed.size() / 2 &&
                               copies.size() == (setup.constants.empty() ? 0U : 1U) &&
                               nodes.size() == 1 + memsets.size() + copies.size(),
                           INVALID_VALUE, "the CUDA graph, with ", nodes.size(),
                           " nodes, is not one that populate_cuda_graph filled for this plan");
    cudaGraph_t child = nullptr;
    CHECK_CUDNN_FRONTEND_ERROR(check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphChildGraphNodeGetGraph)(children[0], &child),
                                          "cudaGraphChildGraphNodeGetGraph"));
    CHECK_CUDNN_FRONTEND_ERROR(refill(child));
    for (size_t pair = 0; pair < memsets.size(); ++pair) {
        cudaMemsetParams const params = setup.memset(pair);
        CHECK_CUDNN_FRONTEND_ERROR(
            check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphMemsetNodeSetParams)(memsets[pair], &params),
                       "cudaGraphMemsetNodeSetParams"));
    }
    if (copies.empty()) return {};
    return check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphMemcpyNodeSetParams1D)(
                          copies[0], setup.workspace + setup.constants_offset, setup.constants.data(),
                          setup.constants.size(), cudaMemcpyHostToDevice),
                      "cudaGraphMemcpyNodeSetParams1D");
}

}  // namespace cudnn_frontend::detail
