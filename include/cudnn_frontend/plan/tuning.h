// Chooses among the built plans by running them.
#pragma once

#include "plans.h"

namespace cudnn_frontend::detail {

inline int64_t largest_workspace(Plans const& plans) {
    int64_t bytes = 0;
    for (auto const& candidate : plans.candidates) {
        if (candidate.launch && candidate.workspace > bytes) bytes = candidate.workspace;
    }
    return bytes;
}

/// The best of a few runs after a first, untimed one, in nanoseconds.
inline error_t time_launch(Launch const& launch, cudnnHandle_t handle, void* const* arguments, void* workspace,
                           Stopwatch& stopwatch, int64_t& nanoseconds) {
    constexpr int RUNS = 10;
    CHECK_CUDNN_FRONTEND_ERROR(launch.run(handle, arguments, workspace));
    nanoseconds = INT64_MAX;
    for (int run = 0; run < RUNS; ++run) {
        float milliseconds = 0;
        CHECK_CUDNN_FRONTEND_ERROR(stopwatch.start());
        CHECK_CUDNN_FRONTEND_ERROR(launch.run(handle, arguments, workspace));
        CHECK_CUDNN_FRONTEND_ERROR(stopwatch.stop(milliseconds));
        nanoseconds = std::min(nanoseconds, static_cast<int64_t>(milliseconds * 1e6F));
    }
    return {};
}

/// Keeps the built plans that run, fastest first, and selects the first. A failure leaves the plans as they were.
inline error_t autotune(Plans& plans, cudnnHandle_t handle, void* const* arguments, void* workspace) {
    cudaStream_t stream = nullptr;
    bool capturing = false;
    if (!handle) return Launch::null_handle();
    CHECK_CUDNN_FRONTEND_ERROR(stream_of(handle, stream));
    CHECK_CUDNN_FRONTEND_ERROR(is_capturing(stream, capturing));
    CUDNN_FRONTEND_REQUIRE(!capturing, INVALID_VALUE,
                           "autotune waits for the GPU, so it cannot run during a stream capture");

    Stopwatch stopwatch(stream);
    Dims times;
    std::vector<Candidate> ranked;
    error_t failure = fail(error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED, {"the filters bar every built plan"});
    for (auto const& candidate : plans.candidates) {
        if (!candidate.launch || !plans.filters.objection(candidate).empty()) continue;
        int64_t time = 0;
        error_t const result = time_launch(*candidate.launch, handle, arguments, workspace, stopwatch, time);
        if (result.is_bad()) {
            failure = within({"plan ", candidate.name()}, result);
            continue;
        }
        log_line({"plan ", candidate.name(), " takes ", time, " ns"});
        times.push_back(time);
        ranked.push_back(candidate);
        for (size_t i = times.size() - 1; i > 0 && times[i] < times[i - 1]; --i) {
            std::swap(times[i], times[i - 1]);
            std::swap(ranked[i], ranked[i - 1]);
        }
    }
    if (ranked.empty()) return failure;
    plans.candidates.swap(ranked);
    plans.selected = 0;
    plans.remember_selection();
    return {};
}

}  // namespace cudnn_frontend::detail
