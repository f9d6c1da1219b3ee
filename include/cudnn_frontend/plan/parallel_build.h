// Compiles the kernels of several candidates at once.
#pragma once

#include "../backend/threads.h"
#include "cached_graph.h"

namespace cudnn_frontend::detail {

/// Takes the allowed candidates whose kernels are compiled at run time, in order. The other engines build quickly and
/// may use the graph's handle, which threads must not share. Those, and any that fail here, are left unbuilt for the
/// caller to build in turn.
class ParallelBuild {
public:
    ParallelBuild(CachedGraph const& graph, Filters const& filters, std::vector<Candidate>& candidates)
        : graph_(graph), candidates_(candidates.data()) {
        for (size_t i = 0; i < candidates.size(); ++i) {
            Candidate const& candidate = candidates[i];
            if (!candidate.launch && !candidate.is_split() && filters.objection(candidate).empty() &&
                candidate.is_compiled()) {
                queue_.push_back(static_cast<int64_t>(i));
            }
        }
    }
    ParallelBuild(ParallelBuild const&) = delete;
    ParallelBuild& operator=(ParallelBuild const&) = delete;

    /// Whether threads are used unless the user asks for them: older releases were not tried on a GPU.
    static bool is_default() { return versions().running >= 91900; }

    /// Helpers for `threads` in all. The caller is one of them, and calls `step` while they live.
    Helpers start(int64_t threads) {
        // A kernel cache lets one thread in at a time.
        int64_t const useful = graph_.uses_kernel_cache() ? 1 : static_cast<int64_t>(queue_.size());
        return {(threads < useful ? threads : useful) - 1, work, this};
    }

    /// Builds the next candidate, or returns false if none is left.
    CUDNN_FRONTEND_COLD bool step() {
        size_t const position = next_++;
        if (position >= queue_.size()) return false;
        (void)graph_.compile(candidates_[queue_[position]]);
        ++finished_;
        return true;
    }

    /// No further candidate is begun.
    void stop() { next_ = queue_.size(); }

    size_t finished() const { return finished_; }

    static void work(void* self) {
        while (static_cast<ParallelBuild*>(self)->step()) {
        }
    }

private:
    CachedGraph const& graph_;
    Candidate* candidates_;
    Dims queue_;
    std::atomic<size_t> next_{0};
    std::atomic<size_t> finished_{0};
};

CUDNN_FRONTEND_COLD inline error_t build_in_parallel(CachedGraph const& graph, Filters const& filters,
                                                     std::vector<Candidate>& candidates) {
    int64_t threads = 1;
    CHECK_CUDNN_FRONTEND_ERROR(default_thread_count(threads));
    ParallelBuild build(graph, filters, candidates);
    Helpers const helpers = build.start(threads);
    ParallelBuild::work(&build);
    return {};
}

}  // namespace cudnn_frontend::detail
