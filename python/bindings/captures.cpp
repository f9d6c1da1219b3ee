// Stream captures, and keeping alive what a CUDA graph uses.
#include "captures.h"

#include <list>

namespace bindings {
namespace {

struct Kept {
    std::shared_ptr<const fe::detail::Launch> plan;
    std::vector<py::object> capsules;
    std::atomic<bool> unused{false};
};

/// The GIL guards it. It is never destroyed, since CUDA may call back while the process exits.
std::list<Kept>& all_kept() {
    static auto* const kept = new std::list<Kept>;
    return *kept;
}

std::atomic<bool> newly_unused{false};

/// CUDA calls it on a thread of its own, where neither CUDA nor Python may be used.
void CUDART_CB mark_unused(void* kept) {
    static_cast<Kept*>(kept)->unused = true;
    newly_unused = true;
}

/// A capsule's deleter may run Python code, so nothing else is destroyed while the list is walked.
void release_unused(bool unload) {
    std::list<Kept> unused;
    for (auto next = all_kept().begin(); next != all_kept().end();) {
        auto const kept = next++;
        if (!kept->unused || (!unload && kept->plan.use_count() == 1)) continue;
        kept->plan.reset();
        unused.splice(unused.end(), all_kept(), kept);
    }
}

}  // namespace

cudaGraph_t captured_graph(cudaStream_t stream) {
    int status = 0;
    cudaGraph_t graph = nullptr;
    check(CUDNN_FRONTEND_DRIVER(cuStreamGetCaptureInfo_v2, stream, &status, nullptr, &graph, nullptr, nullptr));
    return graph;
}

void keep_with(cudaGraph_t graph, std::shared_ptr<const fe::detail::Launch> plan, std::vector<py::object> capsules) {
    if (newly_unused.exchange(false)) release_unused(false);
    Kept& kept = all_kept().emplace_back();
    kept.plan = std::move(plan);
    kept.capsules = std::move(capsules);
    cudaUserObject_t owner = nullptr;
    check(CUDNN_FRONTEND_DRIVER(cuUserObjectCreate, &owner, &kept, &mark_unused, 1U,
                                unsigned{cudaUserObjectNoDestructorSync}));
    check(CUDNN_FRONTEND_DRIVER(cuGraphRetainUserObject, graph, owner, 1U, unsigned{cudaGraphUserObjectMove}));
}

void release_kept() { release_unused(true); }

}  // namespace bindings
