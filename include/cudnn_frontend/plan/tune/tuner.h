// Graph::tune: builds the candidates, times them, searches their knobs and keeps the ranking.
#pragma once

#include "knob_search.h"
#include "split_search.h"
#include "tune_options.h"
#include "tuning.h"

namespace cudnn_frontend::detail {

/// For one call. A failure leaves the order of the candidates and the selection as they were.
template <class Options, class Table, class HostClock = std::chrono::steady_clock>
class Tuner {
public:
    using Clock = HostClock;

    Tuner(Plans& plans, Options const& options) : plans_(plans), options_(options), threads_(options.threads) {}

    /// The graph is lowered or loaded. `bind(index, arguments)` gives the pointers for the built plan at that index.
    template <class Bind>
    error_t run(cudnnHandle_t handle, Bind bind, Table& table) {
        CHECK_CUDNN_FRONTEND_ERROR(check_tune_options(options_.seconds, options_.rounds, options_.threads));
        if (plans_.no_op) return table.clear(), error_t{};
        cudaStream_t stream = nullptr;
        CHECK_CUDNN_FRONTEND_ERROR(stream_for_tuning(handle, stream));
        std::vector<Candidate> built;
        CHECK_CUDNN_FRONTEND_ERROR(build_candidates(built));

        std::vector<void*> arguments;
        CHECK_CUDNN_FRONTEND_ERROR(bind(row_of(built[0]).origin, arguments));
        GpuTrack<Tuner> track(*this, handle, stream, arguments.data(), nullptr);
        track.entrants.swap(built);
        CHECK_CUDNN_FRONTEND_ERROR(track.begin());
        CHECK_CUDNN_FRONTEND_ERROR(race(track, 1));
        while (plans_.is_lowered() && may_build()) {
            size_t const timed = track.entrants.size();
            CHECK_CUDNN_FRONTEND_ERROR(search_splits(track.entrants));
            if (options_.search_knobs && plans_.lowered) CHECK_CUDNN_FRONTEND_ERROR(search(track.entrants));
            if (track.entrants.size() == timed) break;
            CHECK_CUDNN_FRONTEND_ERROR(race(track, timed));
        }
        CHECK_CUDNN_FRONTEND_ERROR(track.finish([this](Candidate const& plan, std::string const& reason) {
            Row& row = row_of(plan);
            row = {row.name, 0, 0, row.workspace, row.origin, reason};
        }));

        table.clear();
        for (auto const& plan : track.entrants) table.push_back(row_of(plan));
        for (auto const& row : rows_) {
            if (row.rounds == 0) table.push_back(row);
        }
        adopt_ranking(plans_, track.entrants);
        return {};
    }

    /// Builds the graph's own candidates, and gives the distinct ones that the filters allow. It needs no GPU.
    error_t build_candidates(std::vector<Candidate>& built) {
        if (threads_ == 0) {
            CHECK_CUDNN_FRONTEND_ERROR(default_thread_count(threads_));
            if (!ParallelBuild::is_default()) threads_ = 1;
        }
        if (plans_.count() == 0) CHECK_CUDNN_FRONTEND_ERROR(plans_.suggest(options_.modes));
        CHECK_CUDNN_FRONTEND_ERROR(plans_.check_filters());
        std::vector<Candidate> distinct;
        for (int64_t index = 0; index < plans_.count(); ++index) {
            if (add_row(plans_.at(index), index)) distinct.push_back(plans_.at(index));
        }
        error_t const result = build(distinct, built);
        // Kernels that are compiled are kept, even if tuning is cancelled.
        for (auto const& plan : distinct) plans_.candidates[static_cast<size_t>(row_of(plan).origin)] = plan;
        CHECK_CUDNN_FRONTEND_ERROR(result);
        if (!built.empty()) return {};
        // Where none of cuDNN's candidates compiles, this adds a split one.
        int64_t const count = plans_.count();
        if (plans_.check_support().is_good() && plans_.count() > count) return build_candidates(built);
        Refusals failures;
        for (auto const& row : rows_) failures.add(row.name, row.note);
        return fail(error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED, {"no plan could be built:", failures.text()});
    }

    /// Appends other decompositions: first each style for all parts, and then, if a split plan leads, what differs from
    /// it in one part. It needs no GPU.
    error_t search_splits(std::vector<Candidate>& ranked) {
        if (!plans_.offers_split()) return {};
        std::vector<Candidate> found;
        bool const is_first = !std::exchange(has_styles_, true);
        is_first ? add_styles(found) : add_split_neighbours(ranked[0], found);
        size_t const known = ranked.size();
        int64_t done = 0;
        for (Candidate& plan : found) {
            CHECK_CUDNN_FRONTEND_ERROR(report("searching", done++, static_cast<int64_t>(found.size())));
            if (!may_build() || position_of(plan) < rows_.size() || plans_.compile(plan).is_bad()) continue;
            if (!plans_.filters.objection(plan).empty() || !is_new_split(plan, ranked, digests_)) continue;
            add_row(plan, -1);
            ranked.push_back(plan);
        }
        return is_first && ranked.size() == known ? search_splits(ranked) : error_t{};
    }

    bool out_of_time() const { return host_seconds<Clock>() - start_ > options_.seconds; }
    error_t proceed(int64_t round) { return report("timing", round, options_.rounds); }

private:
    using Row = typename Table::value_type;

    /// A fifth of the time is kept for timing.
    bool may_build() const { return host_seconds<Clock>() - start_ < options_.seconds * 0.8; }

    error_t report(char const* stage, int64_t done, int64_t total) {
        cancelled_ = cancelled_ || (options_.progress && !options_.progress({stage, done, total}));
        CUDNN_FRONTEND_REQUIRE(!cancelled_, GRAPH_EXECUTION_FAILED, "the progress callback cancelled tuning");
        return {};
    }

    size_t position_of(Candidate const& plan) const {
        std::string const name = plan.name();
        size_t position = 0;
        while (position < rows_.size() && rows_[position].name != name) ++position;
        return position;
    }

    Row& row_of(Candidate const& plan) { return rows_[position_of(plan)]; }

    /// False for a plan that has a row already.
    bool add_row(Candidate const& plan, int64_t origin) {
        if (position_of(plan) < rows_.size()) return false;
        rows_.push_back({plan.name(), 0, 0, plan.workspace, origin, {}});
        return true;
    }

    /// Appends to `built` those of `plans` that build in time, and notes why the others do not.
    error_t build(std::vector<Candidate>& plans, std::vector<Candidate>& built) {
        CHECK_CUDNN_FRONTEND_ERROR(compile_in_parallel(plans));
        auto const total = static_cast<int64_t>(plans.size());
        int64_t done = 0;
        for (auto const& plan : plans) done += plan.launch != nullptr;
        for (auto& plan : plans) {
            Row& row = row_of(plan);
            row.note = plans_.filters.objection(plan);
            if (row.note.empty() && !plan.launch) {
                CHECK_CUDNN_FRONTEND_ERROR(report("building", done++, total));
                row.note = built.empty() || may_build() ? plans_.compile(plan).err_msg : "the time ran out";
                if (row.note.empty()) row.note = plans_.filters.objection(plan);
            }
            row.workspace = plan.workspace;
            if (row.note.empty()) built.push_back(plan);
        }
        return {};
    }

    error_t compile_in_parallel(std::vector<Candidate>& plans) {
        ParallelBuild parallel(plans_.lowered, plans_.filters, plans);
        auto const total = static_cast<int64_t>(plans.size());
        CHECK_CUDNN_FRONTEND_ERROR(report("building", 0, total));
        if (!may_build()) return {};
        Helpers const helpers = parallel.start(threads_);
        // However this scope is left, the helpers begin nothing new before they are waited for.
        struct Stop {
            ParallelBuild& build;
            ~Stop() { build.stop(); }
        } const stop{parallel};
        while (may_build() && parallel.step()) {
            CHECK_CUDNN_FRONTEND_ERROR(report("building", static_cast<int64_t>(parallel.finished()), total));
        }
        return {};
    }

    error_t race(GpuTrack<Tuner>& track, size_t assured) {
        return track.race(options_.rounds, assured, [this](Candidate const& plan, auto const& lane) {
            Row& row = row_of(plan);
            row.rounds = lane.rounds();
            row.microseconds = row.rounds > 0 ? static_cast<double>(lane.median()) / 1e6 : 0;
            row.note = lane.failure.err_msg;
        });
    }

    /// Appends the new neighbours of each engine's best plan, for the engines that are close to the winner.
    error_t search(std::vector<Candidate>& ranked) {
        constexpr double CLOSE = 1.15;
        double const limit = row_of(ranked[0]).microseconds * CLOSE;
        auto const total = static_cast<int64_t>(ranked.size());
        Dims engines;
        std::vector<Candidate> found, fresh;
        for (int64_t index = 0; index < total; ++index) {
            Candidate const& base = ranked[static_cast<size_t>(index)];
            if (base.is_split() || contains(engines, base.choice.engine) || row_of(base).microseconds > limit) continue;
            engines.push_back(base.choice.engine);
            if (contains(searched_, static_cast<int64_t>(position_of(base)))) continue;
            searched_.push_back(static_cast<int64_t>(position_of(base)));
            add_neighbours(plans_.lowered, plans_.filters, base, found,
                           [&] { return report("searching", index, total).is_good() && may_build(); });
        }
        for (auto const& plan : found) {
            if (add_row(plan, -1)) fresh.push_back(plan);
        }
        return build(fresh, ranked);
    }

    Plans& plans_;
    Options const& options_;
    int64_t threads_;
    double start_ = host_seconds<Clock>();
    bool cancelled_ = false, has_styles_ = false;
    std::string digests_;  ///< Of the split plans that were found.
    Table rows_;           ///< One for each distinct plan, in the order in which they were found.
    Dims searched_;        ///< The rows whose knobs were varied.
};

}  // namespace cudnn_frontend::detail
