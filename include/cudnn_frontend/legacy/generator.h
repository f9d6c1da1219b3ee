// EngineConfigGenerator: plans from several sources of engine configurations.
#pragma once

#include <functional>

#include "find_plan.h"
#include "heuristics.h"
#include "plan_cache.h"

namespace cudnn_frontend {

using GeneratorSource = std::function<EngineConfigList(OperationGraph&)>;
/// True rejects the plan.
using Predicate = std::function<bool(ExecutionPlan const&)>;

namespace detail::v0 {

template <class Source = GeneratorSource, class Plans = executionPlans_t, class Reject = Predicate>
class EngineConfigGenerator {
public:
    EngineConfigGenerator(int count, Source const* sources) {
        if (sources && count > 0) sources_.assign(sources, sources + count);
    }

    /// The sources' lists, joined in order.
    typename Source::result_type generate_engine_config(OperationGraph_v8& graph) const {
        typename Source::result_type configs;
        for (auto const& source : sources_) {
            auto const more = source(graph);
            configs.insert(configs.end(), more.begin(), more.end());
        }
        return configs;
    }

    /// The first `max` plans that can be built and are not rejected.
    Plans cudnnGetPlan(cudnnHandle_t handle, OperationGraph_v8& graph, Reject const& reject, size_t max = 1000) const {
        Plans plans;
        for (auto const& config : generate_engine_config(graph)) {
            if (plans.size() >= max) break;
            ExecutionPlanBuilder<std::is_void_v<Source>> quiet;  // Never throws.
            auto plan = quiet.setHandle(handle).setEngineConfig(config, graph.getTag()).build();
            if (plan.get_status() == CUDNN_STATUS_SUCCESS && !(reject && reject(plan)))
                plans.push_back(std::move(plan));
        }
        return plans;
    }

    Plans cudnnGetPlan(cudnnHandle_t handle, OperationGraph_v8& graph, size_t max = 1000) const {
        return cudnnGetPlan(handle, graph, Reject(), max);
    }

    /// The same plans, timed and fastest first. `reject` must drop those that the pack's workspace is too small for.
    template <CudnnFindSamplingTechnique Technique, bool Throws = THROWS>
    Plans cudnnFindPlan(cudnnHandle_t handle, OperationGraph_v8& graph, VariantPack_v8 const& pack,
                        Reject const& reject = {}) const {
        return time_sorted_plan<Technique, Throws>(handle, cudnnGetPlan(handle, graph, reject), pack);
    }

    /// The fastest of them, which goes into the cache once it has won often enough.
    template <CudnnFindSamplingTechnique Technique, bool Throws = THROWS, class Cache>
    ExecutionPlan_v8 cudnnFindPlanAndCache(cudnnHandle_t handle, OperationGraph_v8& graph, VariantPack_v8 const& pack,
                                           Cache& cache, Reject const& reject = {}) const {
        Plans const plans = cudnnFindPlan<Technique, Throws>(handle, graph, pack, reject);
        if (plans.empty()) {
            complain<Throws>(CUDNN_STATUS_NOT_SUPPORTED, {"cudnnFindPlanAndCache: no plan runs for ", graph.getTag()});
            return {};
        }
        if (cache.is_fastest_plan_stable(graph, plans[0].getTag())) cache.add_plan_to_cache(graph, plans[0]);
        return plans[0];
    }

private:
    std::vector<Source> sources_;
};

}  // namespace detail::v0

using EngineConfigGenerator = detail::v0::EngineConfigGenerator<>;

}  // namespace cudnn_frontend
