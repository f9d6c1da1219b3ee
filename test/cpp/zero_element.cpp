// Graphs whose outputs are all empty.
#include "support.h"

using namespace support;

namespace {

/// It has no device, so a step that reached cuDNN would fail.
Attention empty_batch() { return Attention({0, 4, 128, 64}, typed_graph()); }

}  // namespace

TEST_CASE("every step of a zero-element graph succeeds with no handle and no pointers", "[zero element]") {
    Graph graph = typed_graph();
    SECTION("sdpa") { graph = empty_batch().forward(SDPA_attributes().set_generate_stats(true)); }
    SECTION("sdpa_backward") { graph = empty_batch().backward(); }
    SECTION("matmul with no rows") { output(graph.pointwise(product(graph, 0), op(Mode::RELU_FWD))); }

    CHECK_FALSE(graph.is_zero_element_graph());
    REQUIRE_OK(graph.validate());
    CHECK(graph.is_zero_element_graph());
    REQUIRE_OK(build(graph));
    REQUIRE_OK(graph.create_execution_plan(0, {}));
    REQUIRE_OK(graph.build_plan_at_index(0));
    REQUIRE_OK(graph.build({fe::HeurMode_t::A}, fe::BuildPlanPolicy_t::ALL));

    int64_t bytes = -1;
    REQUIRE_OK(graph.get_workspace_size(bytes));
    CHECK(bytes == 0);
    bytes = -1;
    REQUIRE_OK(graph.get_workspace_size_plan_at_index(0, bytes));
    CHECK(bytes == 0);
    CHECK(graph.get_autotune_workspace_size() == 0);

    REQUIRE_OK(graph.execute(nullptr, UidMap{{1, nullptr}}, nullptr));
    REQUIRE_OK(graph.execute(nullptr, TensorMap{}, nullptr));
    REQUIRE_OK(graph.execute(nullptr, nullptr, 4, nullptr));
    REQUIRE_OK(graph.execute_plan_at_index(nullptr, UidMap{}, nullptr, 0));
    REQUIRE_OK(graph.execute_plan_at_index(nullptr, TensorMap{}, nullptr, 0));
    REQUIRE_OK(graph.execute_plan_at_index(nullptr, nullptr, 0, nullptr, 0));
    REQUIRE_OK(graph.autotune(nullptr, UidMap{}, nullptr));
    REQUIRE_OK(graph.autotune(nullptr, TensorMap{}, nullptr));
    REQUIRE_OK(graph.warmup(nullptr));
    REQUIRE_OK(graph.populate_cuda_graph(nullptr, UidMap{}, nullptr, nullptr));
    REQUIRE_OK(graph.update_cuda_graph(nullptr, TensorMap{}, nullptr, nullptr));

    Bytes blob;
    CHECK_ERROR(graph.serialize(blob), GRAPH_NOT_SUPPORTED, "zero-element", "no plan");
    CHECK_ERROR(graph.execute(nullptr, UidMap{}, nullptr, {1}, {{1}}, {{1}}), GRAPH_NOT_SUPPORTED, "zero-element",
                "overrides");
    CHECK_ERROR(graph.get_workspace_size(nullptr, bytes, {1}, {{1}}, {{1}}), GRAPH_NOT_SUPPORTED, "overrides");

    Graph loaded;
    REQUIRE_OK(loaded.deserialize(json(graph)));
    REQUIRE_OK(loaded.validate());
    CHECK(loaded.is_zero_element_graph());
}

TEST_CASE("an empty input beside a filled output is a sum of nothing, or else unsupported", "[zero element]") {
    Graph graph = new_graph();
    output(product(graph, 32, 0));
    REQUIRE_OK(plan(graph));
    CHECK_FALSE(graph.is_zero_element_graph());
    CHECK(graph.get_variant_pack_uids_sorted().size() == 1);

    Attention a;
    a.k->set_dim({2, 4, 0, 64});
    a.v->set_dim({2, 4, 0, 64});
    CHECK_ERROR(a.forward().validate(), GRAPH_NOT_SUPPORTED, "no elements", "'attn::O'");
}

TEST_CASE("a zero-element graph is still checked, and stops being one when its dims grow", "[zero element]") {
    Attention a({0, 4, 128, 64});
    REQUIRE_OK(build(a.forward()));
    a.k->set_dim({0, 4, 128, 32});
    CHECK_ERROR(a.graph.validate(), INVALID_VALUE, "'key'", "head dim");
    for (Tensor const& tensor : {a.q, a.k, a.v}) tensor->set_dim({2, 4, 128, 64});
    REQUIRE_OK(plan(a.graph));
    CHECK_FALSE(a.graph.is_zero_element_graph());
    CHECK(a.graph.get_execution_plan_count() > 0);
}
