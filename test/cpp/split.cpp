// Split plans from C++, and the other ways to cut a graph that tuning tries.
#include <cudnn_frontend/backward.h>

#include "support.h"

using namespace support;

namespace {

using fe::detail::Picks;

/// For each part of the plan with this pick for all, the operations that cuDNN is given, or nothing for our kernel.
Words parts_of(Graph& graph, int64_t pick) {
    auto candidate = fe::detail::Candidate::of_split({Picks::ALL}, {pick});
    REQUIRE_OK(graph._state.plans.compile(candidate));
    Words parts;
    for (auto const& part : candidate.split->parts) {
        parts.emplace_back();
        for (auto const& node : part.graph) parts.back() += std::string(node->operation) + " ";
    }
    return parts;
}

TEST_CASE("a graph that cuDNN has no engine for is split unless the filter bars that") {
    Graph graph = new_graph();
    output(graph.pointwise(graph.matmul(input(graph, "x", {2, 32, 48}), input(graph, "w", {48, 64}), {}),
                           op(Mode::TANH_FWD)));
    SECTION("by default") {
        REQUIRE_OK(build(graph));
        CHECK(plan_name(graph) == "split");
        CHECK(graph.explain().parts.size() == 1);
    }
    SECTION("barred") { CHECK_ERROR(build(whole(graph)), GRAPH_NOT_SUPPORTED, "one rank", "'w'"); }
}

TEST_CASE("the gradient of a graph is another graph") {
    Graph graph = new_graph();
    auto const x = input(graph, "x", {2, 32, 48}), w = input(graph, "w", {48, 64});
    auto const y = graph.matmul(x, w, {});
    output(y);
    fe::graph::Backward backward;
    CHECK_ERROR(graph.backward({y}, {nullptr}, backward), INVALID_VALUE, "inputs", "null");
    REQUIRE_OK(graph.backward({y}, {w}, backward));
    CHECK(backward.seeds.at(0)->get_dim() == y->get_dim());
    CHECK(backward.gradients.at(0)->get_dim() == w->get_dim());
    REQUIRE(backward.saved.size() == 1);
    CHECK(backward.saved[0].first == x);
    REQUIRE_OK(backward.graph.validate());
}

TEST_CASE("a fused product can be cut from its epilogue") {
    Graph graph = new_graph();
    output(graph.pointwise(product(graph, 64, 64), op(Mode::TANH_FWD)));
    REQUIRE_OK(plan(graph));
    CHECK(parts_of(graph, 0) == Words{"matmul pointwise "});
    CHECK(parts_of(graph, Picks::UNFUSED) == Words{"matmul ", ""});
}

TEST_CASE("an input that the same step would overwrite is found, unless it goes element for element") {
    for (bool const multiplies : {false, true}) {
        Graph graph = new_graph();
        auto const x = input(graph, "x", {1, 64, 64});
        output(multiplies ? graph.matmul(x, x, {}) : graph.pointwise(x, op(Mode::TANH_FWD)));
        REQUIRE_OK(plan(graph));
        fe::detail::Layout const& layout = *graph._state.plans.layout();
        REQUIRE(layout.arguments.size() == 2);
        constexpr size_t BYTES = size_t{64} * 64 * 2;
        std::vector<char> memory(2 * BYTES);
        auto const is_copied = [&](size_t gap) {
            void* const arguments[] = {memory.data(), memory.data() + gap};
            return fe::detail::next_overwritten(layout, arguments) < layout.reads.size();
        };
        CHECK(is_copied(0) == multiplies);
        CHECK(is_copied(BYTES - 16));
        CHECK_FALSE(is_copied(BYTES));
    }
}

TEST_CASE("the FP8 backward pass of attention can run in 16 bits") {
    Graph graph = new_graph();
    graph.set_io_data_type(Type::FP8_E4M3);
    auto const x = [&](char const* name) { return input(graph, name, {2, 4, 128, 128}); };
    auto const s = [&] { return input(graph, "scale", {1, 1, 1, 1}, Type::FLOAT); };
    auto const results = graph.sdpa_fp8_backward(
        x("q"), x("k"), x("v"), x("o"), x("do"), input(graph, "stats", {2, 4, 128, 1}, Type::FLOAT), s(), s(), s(), s(),
        s(), s(), s(), s(), s(), s(), s(), s(), SDPA_fp8_backward_attributes());
    for (size_t i = 0; i < 6; ++i) output(results[i], i < 3 ? Type::FP8_E4M3 : Type::FLOAT);
    REQUIRE_OK(plan(graph));
    Words const parts = parts_of(graph, Picks::REPACKED);
    CHECK(std::count(parts.begin(), parts.end(), "sdpa_backward ") == 1);
    CHECK(std::count(parts.begin(), parts.end(), "") + 1 == static_cast<std::ptrdiff_t>(parts.size()));
}

}  // namespace
