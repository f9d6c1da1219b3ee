// The build steps, plan indices, filters, copies, threads and the log.
#include <future>

#include "support.h"

using namespace support;

namespace {

/// Collects the log for as long as it lives.
class CapturedLog {
public:
    explicit CapturedLog(bool enabled)
        : was_enabled_(std::exchange(fe::isLoggingEnabled(), enabled)), original_(fe::getStream().rdbuf(&text_)) {}
    CapturedLog(CapturedLog const&) = delete;
    CapturedLog& operator=(CapturedLog const&) = delete;
    ~CapturedLog() {
        fe::isLoggingEnabled() = was_enabled_;
        fe::getStream().rdbuf(original_);
    }

    std::string text() const { return text_.str(); }

private:
    std::stringbuf text_;
    bool was_enabled_;
    std::streambuf* original_;
};

Graph chain(int length) {
    Graph graph = new_graph();
    Tensor x = input(graph, "x", {2, 8, 16});
    for (int i = 0; i < length; ++i) x = graph.pointwise(x, op(Mode::NEG));
    output(x)->set_uid(1);
    return graph;
}

}  // namespace

TEST_CASE("a skipped step names the one to call first", "[life cycle]") {
    Graph graph = matmul_graph();
    int64_t number = 0;
    std::string name;
    Bytes bytes;
    std::vector<fe::BehaviorNote_t> notes;
    REQUIRE_OK(graph.validate());
    CHECK_ERROR(graph.create_execution_plans({fe::HeurMode_t::A}), HEURISTIC_QUERY_FAILED, "build_operation_graph");
    CHECK_ERROR(graph.create_execution_plan(0, {}), HEURISTIC_QUERY_FAILED, "build_operation_graph");
    CHECK_ERROR(graph.get_engine_count(number), HEURISTIC_QUERY_FAILED, "build_operation_graph");
    CHECK_ERROR(graph.execute(nullptr, UidMap{}, nullptr), GRAPH_EXECUTION_FAILED, "build_plans");

    REQUIRE_OK(graph.build_operation_graph());
    CHECK_ERROR(graph.check_support(), GRAPH_EXECUTION_PLAN_CREATION_FAILED, "create_execution_plans");
    CHECK_ERROR(graph.build_plans(), GRAPH_EXECUTION_PLAN_CREATION_FAILED, "create_execution_plans");
    CHECK_ERROR(graph.create_execution_plans({}), HEURISTIC_QUERY_FAILED, "HeurMode_t::A");

    REQUIRE_OK(graph.create_execution_plans({fe::HeurMode_t::A}));
    CHECK_ERROR(graph.get_workspace_size(number), GRAPH_EXECUTION_FAILED, "build_plans");
    CHECK_ERROR(graph.get_plan_name(name), GRAPH_EXECUTION_FAILED, "build_plans");
    CHECK_ERROR(graph.serialize(bytes), GRAPH_EXECUTION_FAILED, "build_plans");
    CHECK_ERROR(graph.warmup(nullptr), GRAPH_EXECUTION_FAILED, "build_plans");
    CHECK_ERROR(graph.autotune(nullptr, UidMap{}, nullptr), GRAPH_EXECUTION_FAILED, "build_plans");
    CHECK_ERROR(graph.get_behavior_notes(notes), INVALID_VALUE, "build_plans");
    CHECK_ERROR(graph.execute_plan_at_index(nullptr, UidMap{}, nullptr, 0), GRAPH_EXECUTION_FAILED,
                "build_plan_at_index(0)");
    CHECK(graph.get_workspace_size() == 0);
    CHECK_ERROR(new_graph().build({fe::HeurMode_t::A}), ATTRIBUTE_NOT_SET, "no operations");
}

TEST_CASE("an index out of range gives the index and the number of plans", "[life cycle]") {
    Graph graph = matmul_graph();
    REQUIRE_OK(plan(graph));
    int64_t const count = graph.get_execution_plan_count();
    int64_t number = 0;
    std::string name;
    Knobs knobs;
    std::vector<fe::BehaviorNote_t> notes;
    std::vector<fe::Knob> ranges;
    for (int64_t index : Dims{-7, -1, count, INT64_MAX}) {
        for (fe::error_t const& result : {graph.build_plan_at_index(index), graph.get_plan_name_at_index(index, name),
                                          graph.get_workspace_size_plan_at_index(index, number),
                                          graph.get_engine_and_knobs_at_index(index, number, knobs),
                                          graph.get_behavior_notes_for_plan_at_index(index, notes),
                                          graph.execute_plan_at_index(nullptr, UidMap{}, nullptr, index),
                                          graph.execute_plan_at_index(nullptr, TensorMap{}, nullptr, index),
                                          graph.execute_plan_at_index(nullptr, nullptr, 0, nullptr, index)}) {
            CHECK_ERROR(result, GRAPH_EXECUTION_FAILED, "index " + std::to_string(index),
                        std::to_string(count) + " plans");
        }
    }
    CHECK_ERROR(graph.get_knobs_for_engine(-7, ranges), INVALID_VALUE, "engine -7");
    CHECK_ERROR(graph.create_execution_plan(9999, {}), INVALID_VALUE, "engine 9999");
}

TEST_CASE("heuristics append, and building by index selects", "[life cycle]") {
    Graph graph = Axpy().graph;
    REQUIRE_OK(graph.build_operation_graph());
    REQUIRE_OK(graph.create_execution_plans({fe::HeurMode_t::A}));
    int64_t const count = graph.get_execution_plan_count();
    REQUIRE_OK(graph.create_execution_plans({fe::HeurMode_t::A}));
    REQUIRE(graph.get_execution_plan_count() == 2 * count);
    CHECK(plan_name(graph, count) == plan_name(graph, 0));

    int64_t bytes = -1;
    REQUIRE_OK(graph.build_plan_at_index(count));
    REQUIRE_OK(graph.build_plans());
    CHECK(plan_name(graph) == plan_name(graph, count));
    REQUIRE_OK(graph.get_workspace_size_plan_at_index(count, bytes));
    CHECK(graph.get_workspace_size() == bytes);
    CHECK_ERROR(graph.get_workspace_size_plan_at_index(0, bytes), GRAPH_EXECUTION_FAILED, "plan 0", "not built");

    output(product(graph));
    CHECK(graph.get_execution_plan_count() == 0);
    CHECK_ERROR(graph.get_workspace_size(bytes), GRAPH_EXECUTION_FAILED, "build_operation_graph");
}

TEST_CASE("filters bar plans, say why and keep the numbering", "[life cycle]") {
    Attention a;
    Graph& graph = a.backward();
    std::string why;
    SECTION("a deselected numerical note") {
        why = "TENSOR_CORE", graph.deselect_numeric_notes({fe::NumericalNote_t::TENSOR_CORE});
    }
    SECTION("selected notes accumulate") {
        graph.select_numeric_notes({fe::NumericalNote_t::FFT});
        why = "FFT", graph.select_numeric_notes({fe::NumericalNote_t::TENSOR_CORE});
    }
    SECTION("a deselected behavior note") {
        why = "RUNTIME_COMPILATION", graph.deselect_behavior_notes({fe::BehaviorNote_t::RUNTIME_COMPILATION});
    }
    SECTION("a selected behavior note") {
        why = "BIAS_INT8x32", graph.select_behavior_notes({fe::BehaviorNote_t::REQUIRES_BIAS_INT8x32_REORDER});
    }
    SECTION("workspace") { why = "limit of 16", graph.deselect_workspace_greater_than(16); }
    SECTION("names") { why = "'eng'", graph.deselect_engines({"eng"}); }
    CHECK_ERROR(plan(graph), GRAPH_EXECUTION_PLAN_CREATION_FAILED, why);
    CHECK_ERROR(graph.build_plan_at_index(0), GRAPH_EXECUTION_PLAN_CREATION_FAILED, "plan 0", why);

    Graph unfiltered = Attention().backward();
    REQUIRE_OK(plan(unfiltered));
    CHECK(graph.get_execution_plan_count() == unfiltered.get_execution_plan_count());
}

TEST_CASE("limits and names replace their last value", "[life cycle]") {
    Graph graph = Attention().backward();
    graph.deselect_workspace_greater_than(16).deselect_engines({"eng"});
    graph.deselect_workspace_greater_than(int64_t{1} << 40).deselect_engines({"no such engine"});
    REQUIRE_OK(plan(graph));
}

TEST_CASE("the shared memory filter bars a fused matmul", "[life cycle]") {
    Graph graph = new_graph();
    output(graph.pointwise(product(graph), op(Mode::ERF)));
    REQUIRE_OK(plan(graph));
    graph.deselect_shared_mem_greater_than(1);
    CHECK_ERROR(graph.build_plan_at_index(0), GRAPH_EXECUTION_PLAN_CREATION_FAILED, "shared memory", "limit of 1");
}

TEST_CASE("copies and moves keep the plan, and a copy changes alone", "[life cycle]") {
    auto original = std::make_unique<Graph>(Axpy().graph);
    REQUIRE_OK(build(*original));
    std::string const name = plan_name(*original);
    size_t const key = original->key();
    Graph copy = *original;
    Graph assigned;
    assigned = *original;
    Graph const moved = std::move(*original);
    original.reset();
    output(product(copy));
    CHECK(copy.key() != key);
    for (Graph const* graph : {&std::as_const(assigned), &moved}) {
        CHECK(plan_name(*graph) == name);
        CHECK(graph->key() == key);
    }
}

TEST_CASE("separate graphs build on separate threads", "[life cycle]") {
    auto const device = profile();
    std::vector<std::future<fe::error_t>> results(4);
    for (auto& result : results) {
        result = std::async(std::launch::async, [device] {
            Graph const base = typed_graph().set_device_properties(device);
            CHECK_CUDNN_FRONTEND_ERROR(plan(Attention({2, 4, 128, 64}, base).backward()));
            return Axpy(base).graph.build({fe::HeurMode_t::B, fe::HeurMode_t::A});
        });
    }
    for (auto& result : results) REQUIRE_OK(result.get());
}

TEST_CASE("the log tells of steps and errors only while it is on", "[life cycle]") {
    auto const log_of = [](bool enabled) {
        CapturedLog const log(enabled);
        Graph graph = matmul_graph().set_name("logged");
        (void)graph.validate();
        (void)graph.build_plan_at_index(5);
        fe::getLogger() << "from the user";
        return log.text();
    };
    check_words(log_of(true), {"[cudnn_frontend] validate of graph 'logged'", "ERROR", "index 5", "from the user"});
    CHECK(log_of(false).empty());
}

TEST_CASE("long chains need no deep stack", "[life cycle]") {
    Graph graph = chain(10000);
    REQUIRE_OK(graph.validate());
    Tensor_attributes last;
    REQUIRE_OK(graph.query_tensor_attributes_of_uid(1, last));
    CHECK(last.get_dim() == Dims{2, 8, 16});
    Graph shorter = chain(300);
    REQUIRE_OK(plan(shorter));
    CHECK(graph.key() != shorter.key());
}
