// Decides which plan is timed when, and which one wins. It knows nothing of the GPU.
#pragma once

#include <algorithm>

#include "../../core/error.h"

namespace cudnn_frontend::detail {

constexpr int64_t DEFAULT_ROUNDS = 25;

/// Plans take turns, round after round, so that all see the same clocks and temperature. `Track` has:
///
///     error_t time(size_t plan, int64_t runs, int64_t& nanoseconds);  // Of all the runs, back to back.
///     bool out_of_time();
///     error_t proceed(int64_t round);  // Before each sample. An error ends the race.
///
/// A plan that fails drops out, but CUDA_API_FAILED ends the race: the context is lost.
template <class Track>
class Race {
public:
    struct Lane {
        size_t plan = 0;
        int64_t runs = 0;  ///< In one sample.
        Dims samples;      ///< Picoseconds of one run, ascending.
        bool racing = true;
        error_t failure;  ///< Why it has no samples.

        int64_t rounds() const { return static_cast<int64_t>(samples.size()); }
        int64_t median() const { return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2; }
    };

    /// The first `assured` plans that work are timed even when time is up.
    Race(Track& track, size_t plans, size_t assured) : track_(track), lanes_(plans), assured_(assured) {
        for (size_t i = 0; i < plans; ++i) lanes_[i].plan = i;
    }

    error_t run(int64_t rounds) {
        for (int64_t round = 0; round < rounds; ++round) {
            if (round >= LEAST_ROUNDS && (racing() < 2 || track_.out_of_time())) break;
            for (size_t turn = 0; turn < lanes_.size(); ++turn) {
                // Every other round goes backwards, which cancels a steady drift.
                Lane& lane = lanes_[round % 2 ? lanes_.size() - 1 - turn : turn];
                if (lane.racing) CHECK_CUDNN_FRONTEND_ERROR(take_turn(lane, round));
            }
            drop_slow_lanes(round + 1);
        }
        // Times from different rounds do not compare, so a plan that lasted longer comes first.
        std::stable_sort(lanes_.begin(), lanes_.end(), [](Lane const& a, Lane const& b) {
            return a.rounds() != b.rounds() ? a.rounds() > b.rounds() : a.rounds() > 0 && a.median() < b.median();
        });
        return {};
    }

    /// After `run`: the winner first, and those with no samples last.
    std::vector<Lane> const& lanes() const { return lanes_; }

private:
    static constexpr int64_t LEAST_ROUNDS = 3;
    static constexpr int64_t SAMPLE_NANOSECONDS = 1000000;
    static constexpr int64_t MOST_RUNS = 32;

    size_t racing() const {
        size_t count = 0;
        for (Lane const& lane : lanes_) count += lane.racing && !lane.samples.empty();
        return count;
    }

    error_t take_turn(Lane& lane, int64_t round) {
        CHECK_CUDNN_FRONTEND_ERROR(track_.proceed(round));
        bool const late = round == 0 && racing() >= assured_ && track_.out_of_time();
        lane.failure = late ? fail(error_code_t::GRAPH_EXECUTION_FAILED, {"the time ran out"}) : sample(lane);
        if (lane.failure.is_good()) return {};
        lane.racing = false;
        lane.samples.clear();
        return lane.failure.code == error_code_t::CUDA_API_FAILED ? lane.failure : error_t{};
    }

    error_t sample(Lane& lane) {
        int64_t time = 0;
        if (lane.runs == 0) {
            // The first run loads the kernels, and the second tells how many fill a sample.
            for (int run = 0; run < 2; ++run) CHECK_CUDNN_FRONTEND_ERROR(track_.time(lane.plan, 1, time));
            lane.runs = std::min(SAMPLE_NANOSECONDS / (time + 1) + 1, int64_t{MOST_RUNS});
        }
        CHECK_CUDNN_FRONTEND_ERROR(track_.time(lane.plan, lane.runs, time));
        time = time * 1000 / lane.runs;
        lane.samples.insert(std::upper_bound(lane.samples.begin(), lane.samples.end(), time), time);
        return {};
    }

    /// Noise only adds time, so a plan is out when even its best sample is well behind the leader's median. One sample
    /// alone may be a hiccup.
    void drop_slow_lanes(int64_t rounds) {
        if (rounds < 2) return;
        int64_t const percent = rounds < 4 ? 30 : rounds < 8 ? 12 : 5;
        int64_t leader = INT64_MAX;
        for (Lane const& lane : lanes_) {
            if (lane.racing) leader = std::min(leader, lane.median());
        }
        for (Lane& lane : lanes_) {
            if (lane.racing && lane.samples[0] - leader > leader / 100 * percent) lane.racing = false;
        }
    }

    Track& track_;
    std::vector<Lane> lanes_;
    size_t assured_;
};

}  // namespace cudnn_frontend::detail
