// EngineConfigGenerator: plans from several sources of engine configurations.
#pragma once

#include <functional>

#include "execution_plan.h"
#include "heuristics.h"

namespace cudnn_frontend {

using executionPlans_t = std::vector<ExecutionPlan>;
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

private:
    std::vector<Source> sources_;
};

}  // namespace detail::v0

using EngineConfigGenerator = detail::v0::EngineConfigGenerator<>;

}  // namespace cudnn_frontend
