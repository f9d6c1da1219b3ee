// A small graph for each kind of node.
#pragma once

#include "support.h"

namespace support {

inline Graph reduction_graph() {
    Graph graph = new_graph();
    auto const sum = Reduction_attributes().set_mode(fe::ReductionMode_t::ADD);
    output(graph.reduction(product(graph), sum), Type::FLOAT)->set_dim({2, 32, 1}).set_stride({32, 1, 1});
    return graph;
}

inline Graph reshape_graph() {
    Graph graph = new_graph();
    Tensor const a = graph.reshape(input(graph, "flat", {2, 1, 1536}),
                                   Reshape_attributes().set_dim({2, 32, 48}).set_stride({1536, 48, 1}));
    a->set_data_type(Type::HALF);
    output(graph.matmul(a, input(graph, "b", {2, 48, 64}), {}));
    return graph;
}

inline Graph transpose_graph() {
    Graph graph = new_graph();
    Tensor const turned =
        graph.transpose(input(graph, "x", {2, 32, 64}), Transpose_attributes().set_permutation({0, 2, 1}));
    output(graph.pointwise(turned, op(Mode::RELU_FWD)));
    return graph;
}

inline Graph rng_graph() {
    Graph graph = new_graph();
    Tensor const seed = input(graph, "seed", {1, 1, 1}, Type::INT64);
    Rng_attributes options;
    options.set_distribution(fe::RngDistribution_t::BERNOULLI).set_bernoulli_probability(0.75);
    Tensor const mask =
        graph.rng(seed, graph.tensor_like(seed, "offset"), options.set_dim({2, 32, 64}).set_stride({2048, 64, 1}));
    output(graph.pointwise(product(graph), mask, op(Mode::MUL)));
    return graph;
}

inline Graph band_mask_graph() {
    auto const mask = [](std::shared_ptr<Graph> const& graph, Tensor const& score) {
        Tensor const fill = graph->tensor(-INFINITY, ScalarType::RUNTIME_PARAM);
        return graph->diagonal_band_mask(score, fill, nullptr, nullptr, nullptr, nullptr,
                                         DiagonalBandMask_attributes().set_comparison_mode(Mode::CMP_GE));
    };
    return Attention().forward(SDPA_attributes().set_score_mod(mask));
}

/// An MXFP8 matmul, which needs Blackwell.
inline Graph dequantize_graph() {
    Graph graph = new_graph("sm100-derived");
    Tensor const a = input(graph, "a", {1, 128, 128}, Type::FP8_E4M3);
    Tensor const b = graph.tensor_like(a, "b");
    Tensor const a_scale = input(graph, "a_scale", {1, 128, 4}, Type::FP8_E8M0);
    a_scale->set_reordering_type(fe::TensorReordering_t::F8_128x4);
    Tensor const b_scale = graph.tensor_like(a_scale, "b_scale");
    b->set_stride({16384, 1, 128});
    b_scale->set_dim({1, 4, 128}).set_stride({512, 1, 4});
    using Blocks = Block_scale_dequantize_attributes;
    Tensor const left = graph.block_scale_dequantize(a, a_scale, Blocks().set_block_size({1, 32}));
    Tensor const right = graph.block_scale_dequantize(b, b_scale, Blocks().set_block_size({32, 1}));
    output(graph.matmul(left, right, {}));
    return graph;
}

/// Every kind of node, under its JSON tag. The graphs are only described, so this works on any cuDNN.
inline std::map<std::string, Graph> graph_of_each_node() {
    auto const forward = SDPA_attributes().set_attn_scale(0.1F).set_generate_stats(true);
    return {
        {"MATMUL", matmul_graph()},
        {"POINTWISE", Axpy().graph},
        {"REDUCTION", reduction_graph()},
        {"RESHAPE", reshape_graph()},
        {"TRANSPOSE", transpose_graph()},
        {"RNG", rng_graph()},
        {"DIAGONAL_BAND_MASK", band_mask_graph()},
        {"BLOCK_SCALE_DEQUANTIZE", dequantize_graph()},
        {"SDPA", Attention().forward(SDPA_attributes(forward).set_score_mod(scaling_by(0.3F)))},
        {"SDPA_BACKWARD", Attention().backward(SDPA_backward_attributes().set_causal_mask(true))},
        {"SDPA_FP8", Attention::fp8().forward_fp8(forward)},
        {"SDPA_FP8_BACKWARD", Attention::fp8().backward_fp8()},
    };
}

}  // namespace support
