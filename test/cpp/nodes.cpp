// cuDNN builds a plan for every kind of node.
#include "node_graphs.h"

using namespace support;
namespace modifiers = fe::graph::attn::score_modifiers;

namespace {

using Inner = std::shared_ptr<Graph> const&;

void check_builds(Graph graph) {
    REQUIRE_OK(build(graph));
    CHECK(plan_name(graph).rfind("eng", 0) == 0);
}

}  // namespace

TEST_CASE("matmul builds", "[nodes]") { check_builds(matmul_graph()); }
TEST_CASE("reduction builds", "[nodes]") { check_builds(reduction_graph()); }
TEST_CASE("diagonal_band_mask builds", "[nodes]") { check_builds(band_mask_graph()); }

TEST_CASE("block_scale_dequantize builds", "[nodes]") {
    int devices = 0;
    if (cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0) {
        // With a GPU present cuDNN also loads the kernel, and this one is for Blackwell.
        Graph graph = dequantize_graph();
        REQUIRE_OK(plan(graph));
        return;
    }
    check_builds(dequantize_graph());
}

TEST_CASE("reshape and rng have engines only inside attention", "[nodes]") {
    for (Graph graph : {reshape_graph(), rng_graph()}) {
        REQUIRE_OK(graph.build_operation_graph());
        Graph split = graph;
        REQUIRE_OK(build(split));
        CHECK_ERROR(plan(whole(graph)), HEURISTIC_QUERY_FAILED, "no engine", "CUDNN_STATUS_NOT_SUPPORTED");
    }
    // The backward pass of dropout is lowered to both.
    Attention a;
    Tensor const seed = input(a.graph, "seed", {1, 1, 1, 1}, Type::INT64);
    check_builds(a.backward(SDPA_backward_attributes().set_dropout(0.25F, seed, a.graph.tensor_like(seed))));
}

TEST_CASE("FP8 attention builds", "[nodes]") {
    check_builds(Attention::fp8().forward_fp8(SDPA_attributes().set_attn_scale(0.1F).set_generate_stats(true)));
    check_builds(Attention::fp8().backward_fp8(SDPA_fp8_backward_attributes().set_attn_scale(0.1F)));
}

TEST_CASE("FP8 attention builds without a scale", "[nodes]") {
    check_builds(Attention::fp8().forward_fp8());
    check_builds(Attention::fp8().backward_fp8());
}

TEST_CASE("transpose builds", "[nodes]") {
    Graph graph = transpose_graph();
    if (has(92200)) return check_builds(graph);
    CHECK_ERROR(build(whole(graph)), GRAPH_NOT_SUPPORTED, "transpose", "9.22.0");
}

TEST_CASE("sdpa builds in both implementations", "[nodes]") {
    for (auto implementation : {Implementation::COMPOSITE, Implementation::UNIFIED}) {
        CAPTURE(implementation);
        check_builds(
            Attention().forward(SDPA_attributes().set_implementation(implementation).set_generate_stats(true)));
    }
}

TEST_CASE("the ready-made masks, bias and ALiBi build", "[nodes]") {
    Attention a;
    Tensor const q_lengths = a.lengths("q_lengths");
    Tensor const kv_lengths = a.lengths("kv_lengths");
    Tensor const bias = input(a.graph, "bias", {1, 4, 128, 128});
    Tensor slopes;
    int64_t slope_bytes = 0;
    SECTION("bias, ALiBi and the causal mask") {
        Graph graph = a.forward(SDPA_attributes().set_score_mod([&](Inner g, Tensor const& score) {
            return modifiers::causal_mask(
                g, modifiers::alibi_mask(g, modifiers::bias(g, score, bias), slopes, 4, slope_bytes));
        }));
        check_builds(graph);
        CHECK(slope_bytes == 16);
        CHECK(slopes->get_dim() == Dims{1, 4, 1, 1});
    }
    SECTION("padding and the bottom-right mask") {
        check_builds(a.forward(SDPA_attributes().set_score_mod([&](Inner g, Tensor const& score) {
            Tensor const padded = modifiers::padding_mask(g, score, kv_lengths, q_lengths);
            return modifiers::causal_mask_bottom_right(g, padded, 128, 128, q_lengths, kv_lengths);
        })));
    }
    SECTION("a window") {
        check_builds(a.forward(SDPA_attributes().set_score_mod([](Inner g, Tensor const& score) {
            return modifiers::sliding_window_mask(g, score, fe::DiagonalAlignment_t::TOP_LEFT, 32, 0, 128, 128, {}, {});
        })));
    }
}

TEST_CASE("Softcap builds in the backward pass, which holds both of its halves", "[nodes]") {
    Attention a;
    Tensor const cap = a.graph.tensor(30.0F, ScalarType::RUNTIME_PARAM);
    modifiers::Softcap softcap;
    SDPA_backward_attributes options;
    options.set_score_mod([&](Inner g, Tensor const& score) { return softcap.forward(g, score, cap); });
    options.set_score_mod_bprop([&](Inner g, Tensor const& gradient) { return softcap.backward(g, gradient, cap); });
    check_builds(a.backward(options));
}
