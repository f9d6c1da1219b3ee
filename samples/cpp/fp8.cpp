// Attention in FP8, with one scale for each tensor. It needs an H100 or later.
#include <cuda_fp8.h>

#include "attention_reference.h"

int main() {
    constexpr int64_t H = 2, S = 128, D = 128, SIZE = H * S * D;
    constexpr auto FLOAT = fe::DataType_t::FLOAT;
    Target const target;

    fe::graph::Graph graph = target.new_graph();
    graph.set_io_data_type(fe::DataType_t::FP8_E4M3);
    auto const matrix = [&](char const* name) { return graph.tensor(row_major(name, {1, H, S, D})); };
    auto const factor = [&](char const* name) {
        return graph.tensor(row_major(name, {1, 1, 1, 1}).set_data_type(FLOAT));
    };
    auto Q = matrix("Q"), K = matrix("K"), V = matrix("V");
    auto DescaleQ = factor("descale Q"), DescaleK = factor("descale K"), DescaleV = factor("descale V");
    auto DescaleS = factor("descale S"), ScaleS = factor("scale S"), ScaleO = factor("scale O");
    auto const options =
        fe::graph::SDPA_fp8_attributes().set_attn_scale(1 / std::sqrt(float{D})).set_generate_stats(false);
    auto [O, stats, AmaxS, AmaxO] =
        graph.sdpa_fp8(Q, K, V, DescaleQ, DescaleK, DescaleV, DescaleS, ScaleS, ScaleO, options);
    O->set_output(true);
    for (auto const& amax : {AmaxS, AmaxO})
        amax->set_output(true).set_dim({1, 1, 1, 1}).set_stride({1, 1, 1, 1}).set_data_type(FLOAT);
    target.build(graph, "FP8 attention");
    if (!target.handle()) return target.say_nothing_ran();

    // What is stored is a value times its scale, and must stay under 448. S stands for the softmax's probabilities.
    constexpr float SCALE_IN = 64, SCALE_S = 256, SCALE_O = 128;
    auto const quantize = [](Values& values) {
        std::vector<__nv_fp8_e4m3> stored(values.size());
        for (size_t i = 0; i < values.size(); ++i) {
            stored[i] = __nv_fp8_e4m3(values[i] * SCALE_IN);
            values[i] = static_cast<float>(stored[i]) / SCALE_IN;  // The reference gets the same rounded inputs.
        }
        return stored;
    };
    Values q = random_values(SIZE, 1), k = random_values(SIZE, 2), v = random_values(SIZE, 3);
    Buffer const q_gpu(quantize(q)), k_gpu(quantize(k)), v_gpu(quantize(v)), o_gpu(SIZE), amax_s(4), amax_o(4);
    Buffer const descale_in(std::vector{1 / SCALE_IN}), descale_s(std::vector{1 / SCALE_S});
    Buffer const scale_s(std::vector{SCALE_S}), scale_o(std::vector{SCALE_O}), workspace(graph.get_workspace_size());
    Pointers pointers = {{Q, q_gpu.get()}, {K, k_gpu.get()}, {V, v_gpu.get()}, {O, o_gpu.get()}};
    pointers[DescaleQ] = pointers[DescaleK] = pointers[DescaleV] = descale_in.get();
    pointers.insert({{DescaleS, descale_s.get()}, {ScaleS, scale_s.get()}, {ScaleO, scale_o.get()}});
    pointers[AmaxS] = amax_s.get();
    pointers[AmaxO] = amax_o.get();
    check(graph.execute(target.handle(), pointers, workspace.get()));

    Values o = o_gpu.read<__nv_fp8_e4m3>(), expected;
    for (double& value : o) value /= SCALE_O;
    for (int64_t row = 0; row < H * S; ++row) {
        std::vector<int64_t> keys(S);
        for (int64_t j = 0; j < S; ++j) keys[j] = (row / S * S + j) * D;
        attend(&q[row * D], k, v, keys, D, expected);
    }
    // S and O are each rounded by up to 1/16. Training takes the next step's scale from the amax.
    bool const good = report("O", o, expected, 0.125);
    return report("amax", amax_o.read<float>(), {max_error(Values(SIZE), expected)}, 0.125) && good ? 0 : 1;
}
