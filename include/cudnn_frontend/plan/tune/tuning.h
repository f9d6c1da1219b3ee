// Chooses among the built plans by running them.
#pragma once

#include "../plans.h"
#include "agreement.h"
#include "race.h"

namespace cudnn_frontend::detail {

inline int64_t largest_workspace(Plans const& plans) {
    int64_t bytes = 0;
    for (auto const& candidate : plans.candidates) {
        if (candidate.launch && candidate.workspace > bytes) bytes = candidate.workspace;
    }
    return bytes;
}

/// Both kinds of tuning end here. `ranked` are built, the fastest first, and there is at least one.
inline void adopt_ranking(Plans& plans, std::vector<Candidate>& ranked) {
    plans.candidates.swap(ranked);
    plans.selected = 0;
    plans.remember_selection();
}

inline error_t stream_for_tuning(cudnnHandle_t handle, cudaStream_t& stream) {
    bool capturing = false;
    if (!handle) return Launch::null_handle();
    CHECK_CUDNN_FRONTEND_ERROR(stream_of(handle, stream));
    CHECK_CUDNN_FRONTEND_ERROR(is_capturing(stream, capturing));
    CUDNN_FRONTEND_REQUIRE(!capturing, INVALID_VALUE,
                           "tuning waits for the GPU, so it cannot run during a stream capture");
    return {};
}

/// The track of a Race on the GPU. `Supervisor` has its `out_of_time` and `proceed`.
template <class Supervisor>
class GpuTrack {
public:
    /// With no `workspace`, it allocates one.
    GpuTrack(Supervisor& supervisor, cudnnHandle_t handle, cudaStream_t stream, void* const* arguments, void* workspace)
        : supervisor_(supervisor),
          handle_(handle),
          stream_(stream),
          arguments_(arguments),
          given_workspace_(workspace),
          stopwatch_(stream),
          inputs_(stream) {}

    std::vector<Candidate> entrants;  ///< All built.

    error_t begin() {
        Launch const& launch = *entrants[0].launch;
        // Any aligned address lets the check of the pointers pass, where the workspace is still to be allocated.
        alignas(WORKSPACE_ALIGNMENT) char stand_in = 0;
        CHECK_CUDNN_FRONTEND_ERROR(launch.check(arguments_, given_workspace_ ? given_workspace_ : &stand_in));
        first_ = entrants[0];
        return inputs_.save(launch.layout(), arguments_);
    }

    /// Ranks the entrants, and leaves only those that were timed. `note(candidate, lane)` is told of all, in that
    /// order.
    template <class Note>
    error_t race(int64_t rounds, size_t assured, Note note) {
        Race<GpuTrack> contest(*this, entrants.size(), assured);
        CHECK_CUDNN_FRONTEND_ERROR(contest.run(rounds));
        std::vector<Candidate> ranked;
        for (auto const& lane : contest.lanes()) {
            Candidate const& plan = entrants[lane.plan];
            note(plan, lane);
            if (lane.failure.is_bad()) continue;
            log_line({"plan ", plan.name(), " takes ", lane.median() / 1000, " ns"});
            ranked.push_back(plan);
        }
        if (ranked.empty()) return contest.lanes()[0].failure;
        entrants.swap(ranked);
        return {};
    }

    /// Leaves the winner's results in the outputs, and the inputs as they were. The winner is the fastest plan whose
    /// results agree with those of the first entrant. `drop(candidate, reason)` is told of each that was faster.
    template <class Drop>
    error_t finish(Drop drop) {
        int64_t ignored = 0;
        Results<Real> expected, found;
        Layout const& layout = first_.launch->layout();
        bool const compares = entrants[0].launch != first_.launch && time(*first_.launch, 1, ignored).is_good();
        if (compares) CHECK_CUDNN_FRONTEND_ERROR(expected.read(layout, arguments_, inputs_.extents, stream_));
        for (;; entrants.erase(entrants.begin())) {
            if (entrants.empty()) entrants.push_back(first_);
            CHECK_CUDNN_FRONTEND_ERROR(time(0, 1, ignored));
            if (!compares || entrants[0].launch == first_.launch) break;
            CHECK_CUDNN_FRONTEND_ERROR(found.read(layout, arguments_, inputs_.extents, stream_));
            std::string const objection = expected.objection(found);
            if (objection.empty()) break;
            log_line({"plan ", entrants[0].name(), " is dropped: ", objection});
            drop(entrants[0], objection);
        }
        CHECK_CUDNN_FRONTEND_ERROR(inputs_.restore());
        return synchronize(stream_);
    }

    error_t time(size_t plan, int64_t runs, int64_t& nanoseconds) {
        error_t const result = time(*entrants[plan].launch, runs, nanoseconds);
        if (result.is_good()) return {};
        error_t const lost = synchronize(stream_);
        return within({"plan ", entrants[plan].name()}, lost.is_bad() ? lost : result);
    }

    bool out_of_time() { return supervisor_.out_of_time(); }
    error_t proceed(int64_t round) { return supervisor_.proceed(round); }

private:
    using Real = std::conditional_t<true, double, Supervisor>;

    error_t time(Launch const& launch, int64_t runs, int64_t& nanoseconds) {
        CUDNN_FRONTEND_REQUIRE(given_workspace_ || workspace_.reserve(launch.workspace_bytes()).is_good(),
                               GRAPH_EXECUTION_FAILED, "the GPU has no room for its workspace of ",
                               launch.workspace_bytes(), " bytes");
        void* const workspace = given_workspace_ ? given_workspace_ : workspace_.data();
        CHECK_CUDNN_FRONTEND_ERROR(inputs_.restore());
        StreamHold<typename Supervisor::Clock> hold(stream_);
        if (runs > 1) {
            CHECK_CUDNN_FRONTEND_ERROR(hold.begin());
            // Untimed: the caches are as another plan left them.
            CHECK_CUDNN_FRONTEND_ERROR(launch.run(handle_, arguments_, workspace));
        }
        CHECK_CUDNN_FRONTEND_ERROR(stopwatch_.start());
        for (int64_t run = 0; run < runs; ++run) CHECK_CUDNN_FRONTEND_ERROR(launch.run(handle_, arguments_, workspace));
        hold.release();
        float milliseconds = 0;
        CHECK_CUDNN_FRONTEND_ERROR(stopwatch_.stop(milliseconds));
        nanoseconds = static_cast<int64_t>(static_cast<double>(milliseconds) * 1e6);
        return {};
    }

    Supervisor& supervisor_;
    cudnnHandle_t handle_;
    cudaStream_t stream_;
    void* const* arguments_;
    void* given_workspace_;
    Stopwatch stopwatch_;
    DeviceMemory workspace_;
    InPlaceInputs inputs_;
    Candidate first_;  // The plan that the graph would have run with no tuning.
};

/// Keeps the built plans that run, fastest first, and selects the first. A failure leaves the plans as they were.
template <class HostClock = std::chrono::steady_clock>
error_t autotune(Plans& plans, cudnnHandle_t handle, void* const* arguments, void* workspace) {
    struct OneSecond {
        using Clock = HostClock;
        double deadline = host_seconds<Clock>() + 1;
        bool out_of_time() const { return host_seconds<Clock>() > deadline; }
        error_t proceed(int64_t /*round*/) const { return {}; }
    } supervisor;

    cudaStream_t stream = nullptr;
    CHECK_CUDNN_FRONTEND_ERROR(stream_for_tuning(handle, stream));
    GpuTrack<OneSecond> track(supervisor, handle, stream, arguments, workspace);
    for (auto const& candidate : plans.candidates) {
        if (candidate.launch && plans.filters.objection(candidate).empty()) track.entrants.push_back(candidate);
    }
    CUDNN_FRONTEND_REQUIRE(!track.entrants.empty(), GRAPH_EXECUTION_PLAN_CREATION_FAILED,
                           "the filters bar every built plan");
    CHECK_CUDNN_FRONTEND_ERROR(track.begin());
    CHECK_CUDNN_FRONTEND_ERROR(track.race(DEFAULT_ROUNDS, track.entrants.size(), [](auto const&, auto const&) {}));
    CHECK_CUDNN_FRONTEND_ERROR(track.finish([](auto const&, auto const&) {}));
    adopt_ranking(plans, track.entrants);
    return {};
}

}  // namespace cudnn_frontend::detail
