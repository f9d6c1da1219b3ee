// Whatever knobs cuDNN reports, create_execution_plan takes back.
#include "node_graphs.h"

using namespace support;
using KnobType = fe::KnobType_t;

namespace {

std::vector<Graph> graphs_with_knobs() {
    std::vector<Graph> graphs = {matmul_graph(), Axpy().graph, Attention().forward(), Attention().backward()};
    for (char const* device : {"h100", "sm80-derived"}) {
        Graph fused = new_graph(device);
        output(fused.pointwise(product(fused, 256, 256), op(Mode::GELU_FWD)));
        graphs.push_back(fused);
    }
    return graphs;
}

}  // namespace

TEST_CASE("every candidate's engine and knobs make the same candidate again", "[knobs]") {
    std::set<KnobType> seen;
    for (Graph& graph : graphs_with_knobs()) {
        Graph twin = graph;
        REQUIRE_OK(plan(graph));
        REQUIRE_OK(twin.build_operation_graph());
        for (int64_t index = 0; index < graph.get_execution_plan_count(); ++index) {
            CAPTURE(plan_name(graph, index));
            int64_t engine = -1, engine_again = -1;
            Knobs knobs, knobs_again;
            REQUIRE_OK(graph.get_engine_and_knobs_at_index(index, engine, knobs));
            REQUIRE_OK(twin.create_execution_plan(engine, knobs));
            REQUIRE_OK(twin.get_engine_and_knobs_at_index(index, engine_again, knobs_again));
            CHECK(engine_again == engine);
            CHECK(knobs_again == knobs);
            CHECK(plan_name(twin, index) == plan_name(graph, index));
            for (auto const& knob : knobs) seen.insert(knob.first);
        }
    }
    CHECK(seen.count(KnobType::NOT_SET) == 0);
    CHECK(seen.count(KnobType::KERNEL_CFG) == 1);
}

TEST_CASE("every knob that an engine lists is accepted", "[knobs]") {
    std::set<KnobType> seen;
    for (Graph& graph : graphs_with_knobs()) {
        int64_t engines = 0;
        REQUIRE_OK(graph.waive_cures({"cublaslt-gelu"}));  // With a GPU, the engine that it bars lists knobs too.
        REQUIRE_OK(graph.build_operation_graph());
        REQUIRE_OK(graph.get_engine_count(engines));
        for (int64_t engine = 0; engine < engines; ++engine) {
            std::vector<fe::Knob> listed;
            // Most engines refuse any one graph, and then list nothing.
            if (graph.get_knobs_for_engine(engine, listed).is_bad()) continue;
            Knobs knobs;
            for (auto const& knob : listed) knobs[knob.type] = knob.minValue, seen.insert(knob.type);
            CHECK(knobs.size() == listed.size());
            // cuDNN may refuse this combination of values, but no knob may fail on the way there.
            fe::error_t const result = graph.create_execution_plan(engine, knobs);
            if (result.is_bad()) check_words(result.err_msg, {"engine configuration", "CUDNN_STATUS_NOT_SUPPORTED"});
        }
    }
    CHECK(seen.count(KnobType::NOT_SET) == 0);
    CHECK(seen.count(KnobType::KERNEL_CFG) == 1);
    if (running() >= 92900) CHECK(seen.count(KnobType::TILE_CGA) == 1);
}

TEST_CASE("TILE_CGA, which cuDNN deprecates but lists, makes a plan and is reported back", "[knobs]") {
    if (running() < 92900) SKIP("no engine of these graphs is known to list TILE_CGA before cuDNN 9.29");
    int round_trips = 0;
    for (char const* device : {"h100", "sm100-derived"}) {
        Graph graph = matmul_graph().set_device_properties(profile(device));
        REQUIRE_OK(plan(graph));
        for (int64_t index = graph.get_execution_plan_count() - 1; index >= 0; --index) {
            int64_t engine = 0;
            Knobs knobs, reported;
            std::vector<fe::Knob> listed;
            REQUIRE_OK(graph.get_engine_and_knobs_at_index(index, engine, knobs));
            REQUIRE_OK(graph.get_knobs_for_engine(engine, listed));
            for (auto const& knob : listed) {
                if (knob.type == KnobType::TILE_CGA) knobs[knob.type] = knob.minValue;
            }
            if (knobs.count(KnobType::TILE_CGA) == 0) continue;
            REQUIRE_OK(graph.create_execution_plan(engine, knobs));
            int64_t const last = graph.get_execution_plan_count() - 1;
            REQUIRE_OK(graph.get_engine_and_knobs_at_index(last, engine, reported));
            CHECK(reported == knobs);
            check_words(plan_name(graph, last), {"_k26="});
            ++round_trips;
        }
    }
    CHECK(round_trips > 0);
}

TEST_CASE("every backend knob number, named or not, has a value that leads back to it", "[knobs]") {
    for (int number = 0; number < 200; ++number) {
        auto const knob = fe::detail::from_backend<KnobType>(number);
        CHECK(knob != KnobType::NOT_SET);
        CHECK_FALSE(fe::is_frontend_knob_type(knob));
        CHECK(fe::detail::to_backend(knob) == number);
        CHECK(json(knob).get<KnobType>() == knob);
    }
    CHECK(static_cast<int64_t>(fe::detail::from_backend<KnobType>(150)) == 100150);
}

TEST_CASE("a knob given by its backend number reaches cuDNN as that knob", "[knobs]") {
    Graph graph = Attention().backward();
    REQUIRE_OK(plan(graph));
    int64_t engine = 0;
    Knobs named, numbered;
    REQUIRE_OK(graph.get_engine_and_knobs_at_index(0, engine, named));
    REQUIRE_FALSE(named.empty());
    for (auto const& [knob, value] : named) numbered[KnobType{100000 + fe::detail::to_backend(knob)}] = value;
    REQUIRE_OK(graph.create_execution_plan(engine, numbered));
    CHECK(plan_name(graph, graph.get_execution_plan_count() - 1) == plan_name(graph, 0));
}

TEST_CASE("a knob that cuDNN does not have is refused by name", "[knobs]") {
    Graph graph = Attention().backward();
    REQUIRE_OK(plan(graph));
    int64_t engine = 0;
    Knobs knobs;
    REQUIRE_OK(graph.get_engine_and_knobs_at_index(0, engine, knobs));
    CHECK_ERROR(graph.create_execution_plan(engine, {{KnobType::NOT_SET, 1}}), INVALID_VALUE, "NOT_SET");
    CHECK_ERROR(graph.create_execution_plan(engine, {{KnobType::PACK_GQA, 1}}), INVALID_VALUE, "PACK_GQA");
}
