// The order and length of timing, on a simulated GPU with a simulated clock.
#include "support.h"

using namespace support;

namespace {

struct Simulated {
    explicit Simulated(Dims microseconds) : costs(std::move(microseconds)), runs(costs.size()) {}

    fe::error_t time(size_t plan, int64_t count, int64_t& nanoseconds) {
        turns.push_back(static_cast<int64_t>(plan));
        if (static_cast<int64_t>(plan) == failing && runs[plan] >= fails_after) return {failure, "it broke"};
        nanoseconds = static_cast<int64_t>(static_cast<double>(costs[plan] * 1000 * count) * slowdown(plan));
        if (runs[plan] == 0) nanoseconds += loading;
        runs[plan] += count;
        now += nanoseconds;
        return {};
    }
    bool out_of_time() const { return now > deadline; }
    fe::error_t proceed(int64_t round) const {
        return round == cancelled_in ? fe::error_t{Code::GRAPH_EXECUTION_FAILED, "cancelled"} : fe::error_t{};
    }

    /// The plans from first to last, and for each plan its rounds and its median in nanoseconds.
    fe::error_t race(size_t assured = 1, int64_t most_rounds = 25) {
        fe::detail::Race<Simulated> contest(*this, costs.size(), assured);
        CHECK_CUDNN_FRONTEND_ERROR(contest.run(most_rounds));
        rounds = medians = Dims(costs.size());
        for (auto const& lane : contest.lanes()) {
            ranking.push_back(static_cast<int64_t>(lane.plan));
            rounds[lane.plan] = lane.rounds();
            if (lane.rounds() > 0) medians[lane.plan] = lane.median() / 1000;
            notes += lane.failure.err_msg;
        }
        return {};
    }

    Dims costs, runs, turns, ranking, rounds, medians;
    std::string notes;
    std::function<double(size_t)> slowdown = [](size_t) { return 1.0; };
    int64_t now = 0, deadline = INT64_MAX, loading = 0, failing = -1, fails_after = 0, cancelled_in = -1;
    Code failure = Code::CUDNN_BACKEND_API_FAILED;
};

}  // namespace

TEST_CASE("a race ranks by time, keeps the order of equals and leaves loading out") {
    Simulated gpu({103, 100, 101, 100});
    gpu.loading = 50000000;
    REQUIRE_OK(gpu.race());
    CHECK(gpu.ranking == Dims{1, 3, 2, 0});
    CHECK(gpu.medians == Dims{103000, 100000, 101000, 100000});
    CHECK(gpu.rounds == Dims(4, 25));
}

TEST_CASE("plans take turns, in alternating direction") {
    Simulated gpu({2000, 2000, 2000});
    REQUIRE_OK(gpu.race(1, 3));
    CHECK(gpu.turns == Dims{0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 1, 0, 0, 1, 2});
}

TEST_CASE("a sample has about a millisecond of runs, and at most 32") {
    for (auto const& [cost, runs] : {std::pair{1, 32}, {100, 10}, {5000, 1}}) {
        Simulated gpu({cost});
        REQUIRE_OK(gpu.race(1, 1));
        CHECK(gpu.runs[0] == 2 + runs);
    }
}

TEST_CASE("a GPU that slows down does not favour the plans that come first") {
    Simulated gpu({1020, 1015, 1010, 1000});
    gpu.slowdown = [&](size_t) { return 1 + static_cast<double>(gpu.now) / 1e9; };
    REQUIRE_OK(gpu.race());
    CHECK(gpu.ranking == Dims{3, 2, 1, 0});
}

TEST_CASE("the slower a plan is, the earlier it leaves") {
    Simulated gpu({200, 120, 108, 100});
    REQUIRE_OK(gpu.race());
    CHECK(gpu.ranking == Dims{3, 2, 1, 0});
    CHECK(gpu.rounds == Dims{2, 4, 8, 8});
}

TEST_CASE("one disturbed sample does not cost the best plan its place") {
    for (size_t disturbed = 1; disturbed < 20; ++disturbed) {
        Simulated gpu({1030, 1000});
        gpu.slowdown = [&](size_t) { return gpu.turns.size() == disturbed ? 10.0 : 1.0; };
        REQUIRE_OK(gpu.race());
        CHECK(gpu.ranking == Dims{1, 0});
    }
}

TEST_CASE("a plan that left early is not ranked first by its time from a cooler GPU") {
    Simulated gpu({1400, 1000, 1010});
    gpu.slowdown = [&](size_t) { return gpu.turns.size() > 12 ? 2.0 : 1.0; };
    REQUIRE_OK(gpu.race());
    CHECK(gpu.medians[0] < gpu.medians[1]);
    CHECK(gpu.ranking == Dims{1, 2, 0});
}

TEST_CASE("when time is up a race ends, after a whole round and at least three") {
    Simulated gpu({2000, 2000});
    SECTION("in a later round") {
        gpu.deadline = 25000000;
        REQUIRE_OK(gpu.race());
        CHECK(gpu.rounds == Dims{5, 5});
    }
    SECTION("in the first") {
        gpu.deadline = -1;
        REQUIRE_OK(gpu.race());
        CHECK(gpu.rounds == Dims{3, 0});
        CHECK(gpu.notes == "the time ran out");
    }
    SECTION("with every plan assured") {
        gpu.deadline = -1;
        REQUIRE_OK(gpu.race(2));
        CHECK(gpu.rounds == Dims{3, 3});
    }
    SECTION("with a first plan that fails") {
        gpu.deadline = -1;
        gpu.failing = 0;
        REQUIRE_OK(gpu.race());
        CHECK(gpu.rounds == Dims{0, 3});
    }
}

TEST_CASE("a plan that fails drops out, but a lost context or a cancellation ends the race") {
    Simulated gpu({100, 101, 102});
    gpu.failing = 0;
    gpu.fails_after = 40;
    SECTION("the plan") {
        REQUIRE_OK(gpu.race());
        CHECK(gpu.ranking == Dims{1, 2, 0});
        CHECK(gpu.rounds == Dims{0, 25, 25});
        CHECK(gpu.notes == "it broke");
    }
    SECTION("the context") {
        gpu.failure = Code::CUDA_API_FAILED;
        CHECK_ERROR(gpu.race(), CUDA_API_FAILED, "it broke");
        CHECK(gpu.turns.back() == 0);
    }
    SECTION("a cancellation") {
        gpu.cancelled_in = 1;
        CHECK_ERROR(gpu.race(), GRAPH_EXECUTION_FAILED, "cancelled");
        CHECK(gpu.turns.size() == 9);
    }
}
