// Compiles the kernels of several candidates at once.
#pragma once

#include "../backend/threads.h"
#include "cached_graph.h"

namespace cudnn_frontend::detail {

/// Takes the allowed candidates whose kernels are compiled at run time, in order. The other engines build quickly and
/// may use the graph's handle, which threads must not share. Those, and any that fail here, are left unbuilt for the
/// caller to build in turn.
class ParallelBuild : public Jobs {
public:
    ParallelBuild(CachedGraph const& graph, Filters const& filters, std::vector<Candidate>& candidates)
        : Jobs(0, compile, this), graph_(graph), candidates_(candidates.data()) {
        for (size_t i = 0; i < candidates.size(); ++i) {
            Candidate const& candidate = candidates[i];
            if (!candidate.launch && !candidate.is_split() && filters.objection(candidate).empty() &&
                candidate.is_compiled()) {
                queue_.push_back(static_cast<int64_t>(i));
            }
        }
        count_ = queue_.size();
        in_turn_ = graph.uses_kernel_cache();  // It lets one thread in at a time.
    }

    /// Whether threads are used unless the user asks for them: older releases were not tried on a GPU.
    static bool is_default() { return versions().running >= 91900; }

private:
    CUDNN_FRONTEND_COLD static void compile(void* self, size_t position) {
        auto const& build = *static_cast<ParallelBuild*>(self);
        (void)build.graph_.compile(build.candidates_[build.queue_[position]]);
    }

    CachedGraph const& graph_;
    Candidate* candidates_;
    Dims queue_;
};

}  // namespace cudnn_frontend::detail
