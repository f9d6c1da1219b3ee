// ExecutionPlanCache: the plans that a program has chosen, by their graphs' feature vectors.
#pragma once

#include <mutex>

#include "execution_plan.h"

namespace cudnn_frontend {
namespace detail::v0 {

/// Threads may share one. The first plan of a graph stays, so a pointer to it is good as long as the cache.
template <class Plan = ExecutionPlan_v8>
class ExecutionPlanCache {
    using Graph = Later<OperationGraph_v8, std::is_void_v<Plan>> const&;

public:
    ExecutionPlanCache(std::string name, int saturation_count = 1)
        : name_(std::move(name)), needed_(saturation_count) {}

    std::string const& get_name() const { return name_; }
    void set_saturation_count(int count) { needed_ = count; }

    void add_plan_to_cache(Graph graph, Plan const& plan) {
        Lock const lock(mutex_);
        auto& kept = entries_[graph.getFeatureVector()].plan;
        if (!kept) kept = plan;
    }

    bool get_plan_from_cache(Graph graph, Plan const*& plan) const {
        Lock const lock(mutex_);
        auto const found = entries_.find(graph.getFeatureVector());
        return (plan = found != entries_.end() && found->second.plan ? &*found->second.plan : nullptr) != nullptr;
    }

    /// Counts a win of the plan with this tag. True once it has won as often as the saturation count.
    bool is_fastest_plan_stable(Graph graph, std::string const& tag) {
        Lock const lock(mutex_);
        return ++entries_[graph.getFeatureVector()].wins[tag] >= needed_;
    }

private:
    struct Entry {
        std::optional<Plan> plan;
        std::map<std::string, int64_t> wins;
    };

    std::string name_;
    std::atomic<int> needed_;
    mutable std::mutex mutex_;
    std::map<feature_vector_t, Entry> entries_;
};

}  // namespace detail::v0

using ExecutionPlanCache = detail::v0::ExecutionPlanCache<>;

}  // namespace cudnn_frontend
