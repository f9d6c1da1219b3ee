// time_sorted_plan: chooses among plans by running them.
#pragma once

#include "../backend/cuda_api.h"
#include "execution_plan.h"
#include "variant_pack.h"

namespace cudnn_frontend {

using executionPlans_t = std::vector<ExecutionPlan>;

/// One timed run, the median of three, or the best of up to 100 that end when two agree within 5%.
enum CudnnFindSamplingTechnique {
    CUDNN_FIND_SAMPLE_ONCE,
    CUDNN_FIND_SAMPLE_MEDIAN_OF_THREE,
    CUDNN_FIND_SAMPLE_TILL_STABLE
};

namespace detail::v0 {

template <CudnnFindSamplingTechnique Technique, class Plan>
error_t time_plan(cudnnHandle_t handle, Plan& plan, VariantPack_v8 const& pack, Stopwatch& stopwatch) {
    if (plan.get_status()) return fail(error_code_t::INVALID_VALUE, {plan.get_error()});
    if (!pack._has_workspace && plan.getWorkspaceSize())
        return fail(error_code_t::INVALID_VARIANT_PACK, {"it needs a workspace, and the variant pack has none"});
    auto const run = [&] {
        return check_cudnn(execute_plan(handle, plan.get_raw_desc(), pack.get_raw_desc()), "cudnnBackendExecute");
    };
    forget_last_error();
    error_t result = run();

    constexpr bool MEDIAN = Technique == CUDNN_FIND_SAMPLE_MEDIAN_OF_THREE;
    constexpr int RUNS = Technique == CUDNN_FIND_SAMPLE_ONCE ? 1 : MEDIAN ? 3 : 100;
    float best = FLT_MAX, second = FLT_MAX;
    for (int i = 0; i < RUNS && (MEDIAN || i < 2 || best < 0.95F * second); ++i) {
        float time = 0;
        if (result.is_good()) result = stopwatch.start();
        if (result.is_good()) result = run();
        if (result.is_good()) result = stopwatch.stop(time);
        if (result.is_bad()) return result;
        second = std::min(second, std::max(best, time));
        best = std::min(best, time);
    }
    plan.setExecutionTime(MEDIAN ? second : best);
    return {};
}

}  // namespace detail::v0

/// Runs the plans on the handle's stream until `max` have worked, and gives those, fastest first.
/// The pack's workspace must be large enough for each of them.
template <CudnnFindSamplingTechnique Technique, bool Throws = detail::v0::THROWS>
detail::v0::Later<executionPlans_t, Throws> time_sorted_plan(cudnnHandle_t handle,
                                                             detail::v0::Later<executionPlans_t, Throws> plans,
                                                             VariantPack const& pack, uint64_t max = 1000) {
    cudaStream_t stream = nullptr;
    bool capturing = false;
    std::string problem = pack.get_status() != CUDNN_STATUS_SUCCESS ? pack.get_error()
                          : handle                                  ? detail::stream_of(handle, stream).err_msg
                                                                    : "the handle is null";
    if (problem.empty()) problem = detail::is_capturing(stream, capturing).err_msg;
    if (capturing) problem = "it waits for the GPU, so it cannot run during a stream capture";
    decltype(plans) ranked;
    if (!problem.empty()) {
        detail::v0::complain<Throws>(CUDNN_STATUS_BAD_PARAM, {"time_sorted_plan: ", problem});
        return ranked;
    }

    detail::Stopwatch stopwatch(stream);
    for (auto& plan : plans) {
        if (ranked.size() >= max) break;
        error_t const result = detail::v0::time_plan<Technique>(handle, plan, pack, stopwatch);
        if (result.is_bad()) {
            detail::log_line({"dropped plan ", plan.getTag(), ": ", result.err_msg});
            continue;
        }
        auto place = ranked.begin();
        while (place != ranked.end() && place->getExecutionTime() <= plan.getExecutionTime()) ++place;
        ranked.insert(place, std::move(plan));
    }
    return ranked;
}

}  // namespace cudnn_frontend
