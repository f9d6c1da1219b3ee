// A CUDA graph that runs a launch: a chain with a node for each step, in which cuDNN's own graphs are children.
#pragma once

#include "module.h"

namespace cudnn_frontend::detail {

/// Fills an empty graph or, to `update` one, goes along its edges. Call `begin`, a method for each step, and `end`.
/// A template, so that only its users compile it.
template <class CudaGraph>
class Chain : Pinned {
public:
    Chain(CudaGraph graph, bool update) : graph_(graph), update_(update) {}

    /// A graph that could not be filled is left empty.
    ~Chain() {
        if (update_ || ended_) return;
        for (cudaGraphNode_t node : nodes_) CUDNN_FRONTEND_ENTRY(cudaGraphDestroyNode)(node);
    }

    /// `kinds` has the cudaGraphNodeType of each step.
    error_t begin(Dims const& kinds) {
        CUDNN_FRONTEND_REQUIRE(graph_, INVALID_VALUE, "the CUDA graph is null; make one with cudaGraphCreate");
        size_t total = 0;
        CHECK_CUDNN_FRONTEND_ERROR(
            check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphGetNodes)(graph_, nullptr, &total), "cudaGraphGetNodes"));
        CUDNN_FRONTEND_REQUIRE(update_ || total == 0, INVALID_VALUE, "the CUDA graph must be empty, but it has ", total,
                               " nodes; use update_cuda_graph to change its pointers");
        bool fits = !update_ || total == kinds.size();
        while (update_ && fits && nodes_.size() < total) {
            cudaGraphNode_t next[2] = {};
            size_t count = 2;
            CHECK_CUDNN_FRONTEND_ERROR(
                nodes_.empty() ? CUDNN_FRONTEND_DRIVER(cuGraphGetRootNodes, graph_, next, &count)
                               : CUDNN_FRONTEND_DRIVER(cuGraphNodeGetDependentNodes, nodes_.back(), next, &count));
            cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
            fits = count == 1 && CUDNN_FRONTEND_ENTRY(cudaGraphNodeGetType)(next[0], &type) == cudaSuccess &&
                   type == kinds[nodes_.size()];
            nodes_.push_back(next[0]);
        }
        CUDNN_FRONTEND_REQUIRE(fits, INVALID_VALUE, "the CUDA graph, with ", total,
                               " nodes, is not one that populate_cuda_graph filled for this plan");
        return {};
    }

    error_t kernel(Module const& module, int64_t blocks, Parameters& parameters) {
        void* arguments[] = {&parameters};
        // CUDA_KERNEL_NODE_PARAMS. Its first version ends before the last two.
        struct {
            void* function;
            unsigned grid[3], block[3], shared_bytes;
            void** arguments;
            void *extra, *kernel, *context;
        } node = {nullptr, {static_cast<unsigned>(blocks), 1, 1}, {Module::THREADS, 1, 1}, 0, arguments, {}, {}, {}};
        void* kernel = nullptr;
        CHECK_CUDNN_FRONTEND_ERROR(module.load(kernel));
        (void)current_context();
        CHECK_CUDNN_FRONTEND_ERROR(CUDNN_FRONTEND_DRIVER(cuKernelGetFunction, &node.function, kernel));
        if (update_) return CUDNN_FRONTEND_DRIVER(cuGraphKernelNodeSetParams, nodes_[done_++], &node);
        cudaGraphNode_t added = nullptr;
        return note(
            CUDNN_FRONTEND_DRIVER(cuGraphAddKernelNode, &added, graph_, last(), size_t{last() != nullptr}, &node),
            added);
    }

    /// `write(child)` has cuDNN fill or update its graph.
    template <class Write>
    error_t child(Write write) {
        CudaGraph inner = nullptr;
        if (update_) {
            CHECK_CUDNN_FRONTEND_ERROR(
                check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphChildGraphNodeGetGraph)(nodes_[done_++], &inner),
                           "cudaGraphChildGraphNodeGetGraph"));
            return write(inner);
        }
        CHECK_CUDNN_FRONTEND_ERROR(check_cuda(CUDNN_FRONTEND_ENTRY(cudaGraphCreate)(&inner, 0), "cudaGraphCreate"));
        cudaGraphNode_t added = nullptr;
        error_t result = write(inner);
        if (result.is_good()) {
            result = check_cuda(
                CUDNN_FRONTEND_ENTRY(cudaGraphAddChildGraphNode)(&added, graph_, last(), last() != nullptr, inner),
                "cudaGraphAddChildGraphNode");
        }
        CUDNN_FRONTEND_ENTRY(cudaGraphDestroy)(inner);
        return note(result, added);
    }

    void end() { ended_ = true; }

private:
    cudaGraphNode_t const* last() const { return nodes_.empty() ? nullptr : &nodes_.back(); }

    error_t note(error_t const& result, cudaGraphNode_t const& added) {
        if (result.is_good()) nodes_.push_back(added);
        return result;
    }

    CudaGraph graph_;
    bool update_, ended_ = false;
    std::vector<std::conditional_t<true, cudaGraphNode_t, CudaGraph>> nodes_;
    size_t done_ = 0;
};

}  // namespace cudnn_frontend::detail
