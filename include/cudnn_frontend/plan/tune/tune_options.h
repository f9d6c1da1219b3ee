// What Graph::tune takes and gives.
#pragma once

#include <functional>

#include "../../core/enums.h"
#include "race.h"

namespace cudnn_frontend {

/// Where tuning stands. A knob search goes through the stages several times.
struct TuneProgress {
    char const* stage;  ///< "building", "timing" or "searching".
    int64_t done;       ///< Plans built, rounds timed, or plans whose knobs were varied.
    int64_t total;
};

/// One row of the table of results.
struct TunedPlan {
    std::string name;
    double microseconds = 0;  ///< Of one run: the median over its rounds. 0 if it was not timed.
    int64_t rounds = 0;       ///< Slow plans leave early.
    int64_t workspace = -1;   ///< In bytes; -1 if unknown.
    int64_t origin = -1;      ///< Its index before tuning; -1 if the knob search found it.
    std::string note;         ///< Why it was not timed.
};

namespace detail {

// A template, so that only programs that tune compile its members.
template <class Progress>
struct TuneOptions {
    /// Asked for candidates if the graph has none.
    std::vector<HeurMode_t> modes = {HeurMode_t::A, HeurMode_t::FALLBACK};
    /// Also tries other knob values of the engines that did best.
    bool search_knobs = false;
    /// For building and timing together. Work that has begun is finished, and one plan is always timed.
    double seconds = 30;
    /// How often a plan is timed at most.
    int64_t rounds = DEFAULT_ROUNDS;
    /// That compile kernels. With 0 it is as for `build_plans(ALL)`.
    int64_t threads = 0;
    /// Called often, on the calling thread. Returning false cancels tuning.
    std::function<bool(Progress const&)> progress;
};

inline error_t check_tune_options(double seconds, int64_t rounds, int64_t threads) {
    CUDNN_FRONTEND_REQUIRE(seconds >= 0, INVALID_VALUE, "the tuning option seconds is ", seconds,
                           "; it must be 0 or more");
    CUDNN_FRONTEND_REQUIRE(rounds > 0, INVALID_VALUE, "the tuning option rounds is ", rounds, "; it must be 1 or more");
    CUDNN_FRONTEND_REQUIRE(threads >= 0, INVALID_VALUE, "the tuning option threads is ", threads,
                           "; it must be 1 or more, or 0 for the default");
    return {};
}

}  // namespace detail

using TuneOptions = detail::TuneOptions<TuneProgress>;

}  // namespace cudnn_frontend
