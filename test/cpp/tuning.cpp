// The parts of tuning that need no GPU: parallel builds, the budget, the knob search and in-place inputs.
#include <condition_variable>
#include <thread>

#include "support.h"

using namespace support;
namespace detail = fe::detail;

namespace {

using Candidates = std::vector<detail::Candidate>;
using Table = std::vector<fe::TunedPlan>;

/// Candidates with distinct names.
Graph planned_matmul() {
    Graph graph = new_graph();
    output(graph.pointwise(product(graph, 128, 512), op(Mode::TANH_FWD)));
    REQUIRE_OK(plan(graph));
    REQUIRE(graph.get_execution_plan_count() > 1);
    return graph;
}

int64_t built_count(Graph const& graph) {
    int64_t count = 0;
    for (auto const& candidate : graph._state.plans.candidates) count += candidate.launch != nullptr;
    return count;
}

struct ThreadsVariable {
    explicit ThreadsVariable(char const* value) { setenv("CUDNN_FRONTEND_BUILD_THREADS", value, 1); }
    ~ThreadsVariable() { unsetenv("CUDNN_FRONTEND_BUILD_THREADS"); }
};

struct ManualClock {
    using period = std::ratio<1>;
    static inline int64_t seconds = 0;
    static auto now() {
        return std::chrono::time_point<ManualClock, std::chrono::seconds>(std::chrono::seconds(seconds));
    }
};

}  // namespace

TEST_CASE("helpers run at the same time, and an exception ends only its own") {
    struct Meeting {
        std::mutex mutex;
        std::condition_variable arrived;
        std::set<std::thread::id> present;
        int met = 0;
    } meeting;
    auto const attend = [](void* data) {
        auto& m = *static_cast<Meeting*>(data);
        std::unique_lock<std::mutex> lock(m.mutex);
        m.present.insert(std::this_thread::get_id());
        m.arrived.notify_all();
        m.met += m.arrived.wait_for(lock, std::chrono::minutes(1), [&] { return m.present.size() == 4; });
        throw std::runtime_error("leaving");
    };
    { detail::Helpers const helpers(4, attend, &meeting); }
    CHECK(meeting.met == 4);
    CHECK(meeting.present.count(std::this_thread::get_id()) == 0);
}

TEST_CASE("helpers build the allowed candidates, and none after a stop") {
    Graph graph = planned_matmul();
    detail::Plans& plans = graph._state.plans;
    int64_t allowed = 0;
    graph.deselect_engines({plan_name(graph, 0)});
    for (auto const& candidate : plans.candidates) allowed += plans.filters.objection(candidate).empty();
    detail::ParallelBuild build(plans.lowered, plans.filters, plans.candidates);
    SECTION("all") {
        { detail::Helpers const helpers = build.start(4); }
        CHECK(built_count(graph) > 0);
        CHECK(built_count(graph) <= allowed);
        CHECK_FALSE(plans.at(0).launch);
        CHECK_FALSE(build.step());
    }
    SECTION("stopped") {
        build.stop();
        { detail::Helpers const helpers = build.start(3); }
        CHECK(built_count(graph) == 0);
    }
}

TEST_CASE("threads build all plans, and the first is selected") {
    ThreadsVariable const variable("3");
    Graph graph = planned_matmul();
    REQUIRE_OK(graph.build_plans(fe::BuildPlanPolicy_t::ALL, true));
    CHECK(built_count(graph) == graph.get_execution_plan_count());
    CHECK(graph._state.plans.selected == 0);
}

TEST_CASE("a bad number of threads is named") {
    for (char const* text : {"0", "-2", "many", "4x"}) {
        ThreadsVariable const variable(text);
        CHECK_ERROR(planned_matmul().build_plans(fe::BuildPlanPolicy_t::ALL, true), INVALID_VALUE,
                    "CUDNN_FRONTEND_BUILD_THREADS", text);
    }
}

TEST_CASE("tuning builds each distinct and allowed candidate once, while there is time") {
    Graph graph = planned_matmul();
    int64_t const count = graph.get_execution_plan_count();
    REQUIRE_OK(graph.create_execution_plans({fe::HeurMode_t::A}));
    fe::TuneOptions options;
    Candidates built;
    auto const build = [&] {
        return detail::Tuner<fe::TuneOptions, Table, ManualClock>(graph._state.plans, options).build_candidates(built);
    };
    SECTION("repeats") {
        options.threads = 2;
        REQUIRE_OK(build());
        std::set<std::string> names;
        for (auto const& candidate : built) CHECK(names.insert(candidate.name()).second);
        CHECK(names.size() > 1);
        CHECK(built_count(graph) == static_cast<int64_t>(names.size()));
        CHECK_FALSE(graph._state.plans.launch(count));
    }
    SECTION("a budget that ends after one") {
        options.threads = 1;
        options.progress = [](fe::TuneProgress const& now) { return ManualClock::seconds += now.done * 25, true; };
        REQUIRE_OK(build());
        CHECK(built.size() == 1);
    }
    SECTION("no budget, and a filter") {
        options.seconds = 0;
        graph.deselect_engines({plan_name(graph, 0)});
        REQUIRE_OK(build());
        REQUIRE(built.size() == 1);
        CHECK(built[0].name() != plan_name(graph, 0));
    }
    SECTION("cancelled") {
        options.threads = 1;
        options.progress = [](fe::TuneProgress const& now) { return now.done == 0; };
        CHECK_ERROR(build(), GRAPH_EXECUTION_FAILED, "cancelled");
        CHECK(built_count(graph) == 1);
        CHECK(graph._state.plans.selected == -1);
    }
}

TEST_CASE("tune refuses bad options and a null handle before it builds") {
    Graph graph = Axpy().graph;
    fe::TuneOptions options;
    CHECK_ERROR(graph.tune(nullptr, UidMap{}), HANDLE_ERROR, "null");
    options.threads = -1;
    CHECK_ERROR(graph.tune(nullptr, TensorMap{}, options), INVALID_VALUE, "threads is -1");
    options.rounds = 0;
    CHECK_ERROR(graph.tune(nullptr, {}, options), INVALID_VALUE, "rounds is 0");
    options.seconds = NAN;
    CHECK_ERROR(graph.tune(nullptr, {}, options), INVALID_VALUE, "seconds is nan");
    CHECK(built_count(graph) == 0);
}

TEST_CASE("tuning a zero-element graph gives an empty table") {
    Graph graph = new_graph();
    output(product(graph, 0));
    Table table(1);
    REQUIRE_OK(graph.tune(nullptr, {}, {}, &table));
    CHECK(table.empty());
}

TEST_CASE("the search tries each kernel, and doubles splits and wide ranges") {
    using Kind = fe::KnobType_t;
    CHECK(detail::values_to_try({Kind::KERNEL_CFG, 6, 2, 2}) == Dims{2, 4, 6});
    CHECK(detail::values_to_try({Kind::KERNEL_CFG, 1, 0, 0}) == Dims{0, 1});
    CHECK(detail::values_to_try({Kind::KERNEL_CFG, 0, 1, 1}).empty());
    CHECK(detail::values_to_try({Kind::SPLIT_K_SLC, 20, 1, 1}) == Dims{1, 2, 4, 8, 16});
    CHECK(detail::values_to_try({Kind::TILE_SIZE, INT64_MAX, 0, 1}).size() == 64);
}

TEST_CASE("the search leaves precision and unknown knobs alone, and splits if results must repeat") {
    using Kind = fe::KnobType_t;
    CHECK(detail::may_turn(Kind::KERNEL_CFG, true));
    CHECK(detail::may_turn(Kind::STREAM_K, false));
    CHECK_FALSE(detail::may_turn(Kind::STREAM_K, true));
    CHECK_FALSE(detail::may_turn(Kind::FULL_PRECISION_MATH, false));
    CHECK_FALSE(detail::may_turn(detail::from_backend<Kind>(999), false));
}

TEST_CASE("neighbours differ in one knob, and pass the filters") {
    Graph graph = planned_matmul();
    detail::Plans const& plans = graph._state.plans;
    detail::Candidate const& base = plans.at(0);
    REQUIRE(base.choice.knobs == Dims{static_cast<int64_t>(fe::KnobType_t::KERNEL_CFG)});
    auto const neighbours = [&](bool proceed = true) {
        Candidates found;
        detail::add_neighbours(plans.lowered, plans.filters, base, found, [&] { return proceed; });
        std::set<std::string> kernels, splits;
        for (auto const& candidate : found) {
            CHECK(candidate.choice.engine == base.choice.engine);
            CHECK(candidate.name() != base.name());
            auto const& knobs = candidate.choice.knobs;
            CHECK_FALSE(detail::contains(knobs, static_cast<int64_t>(fe::KnobType_t::FULL_PRECISION_MATH)));
            bool const split = knobs.size() == 2;
            if (split)
                CHECK(candidate.choice.values[knobs[0] == base.choice.knobs[0] ? 0 : 1] == base.choice.values[0]);
            CHECK((split ? splits : kernels).insert(candidate.name()).second);
        }
        return std::pair{kernels, splits};
    };
    auto const [kernels, splits] = neighbours();
    CHECK(kernels.size() > 5);
    CHECK_FALSE(splits.empty());
    CHECK(neighbours(false).first.empty());

    graph.deselect_numeric_notes({fe::NumericalNote_t::NONDETERMINISTIC}).deselect_engines({*kernels.rbegin()});
    auto const [allowed, allowed_splits] = neighbours();
    CHECK(allowed.size() == kernels.size() - 1);
    CHECK(allowed_splits.empty());
}

TEST_CASE("only the memory that an input shares with an output is saved") {
    Graph graph = Axpy().graph;
    REQUIRE_OK(graph.build_operation_graph());
    Dims written;
    detail::add_written_uids(graph._state.structure.nodes, written);
    CHECK(written == Dims{20});

    std::vector<char> memory(1000);
    auto const start = reinterpret_cast<intptr_t>(memory.data());
    auto const shared = [&](int z, int y, int x, Dims const& uids) {
        void* const arguments[] = {&memory[z], &memory[y], &memory[x]};
        return detail::shared_ranges(*graph._state.plans.layout(), uids, arguments, {100, 100, 100});
    };
    CHECK(shared(0, 100, 200, written).empty());
    CHECK(shared(0, 100, 0, written).empty());
    CHECK(shared(0, 0, 200, written) == Dims{start, 100});
    CHECK(shared(0, 70, 160, written) == Dims{start + 70, 30, start + 160, 10});
    CHECK(shared(0, 200, 50, {}) == Dims{start + 50, 50});
}

TEST_CASE("a tensor's extent follows its strides, its type and its last ragged offset") {
    detail::TensorData t;
    t.type = Type::HALF;
    t.dim = {4, 2, 100, 8};
    t.stride = {4800, 8, 48, 1};
    CHECK(detail::extent_in_bytes(t, -1) == int64_t{2} * (399 * 48 + 16));
    t.ragged_offset = detail::make_tensor();
    CHECK(detail::extent_in_bytes(t, int64_t{10} * 48) == int64_t{2} * (9 * 48 + 16));
    CHECK(detail::extent_in_bytes(t, 0) == 0);
    t.ragged_multiplier = 48;
    t.type = Type::FP4_E2M1;
    CHECK(detail::extent_in_bytes(t, 10) == (9 * 48 + 16) / 2);
}

TEST_CASE("the distance of two results is relative, and leaves out what is not finite", "[tuning]") {
    auto const distance = [](std::vector<float> const& expected, std::vector<float> const& found) {
        auto const bytes = [](std::vector<float> const& x) {
            return std::string(reinterpret_cast<char const*>(x.data()), x.size() * sizeof(float));
        };
        return fe::detail::Results<double>::distance(Type::FLOAT, bytes(expected), bytes(found));
    };
    CHECK(distance({3, 4, NAN, 1}, {3, 5, 7, INFINITY}) == 0.2);
    CHECK(distance({0, 0}, {0, 0}) == 0);
    CHECK(distance({0, 0}, {0, 1}) > 1);
}
