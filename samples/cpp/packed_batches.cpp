// Causal attention over sequences of different lengths, stored end to end as [tokens, heads, head dim] with no padding.
#include "attention_reference.h"

int main() {
    constexpr int64_t B = 3, H = 4, LONGEST = 192, D = 64, ROW = H * D;
    Target const target;

    // The graph knows only the batch size and the longest length, so one plan serves every such batch.
    fe::graph::Graph graph = target.new_graph();
    auto Lengths = graph.tensor(row_major("lengths", {B, 1, 1, 1}).set_data_type(fe::DataType_t::INT32));
    auto Offsets = graph.tensor(row_major("offsets", {B + 1, 1, 1, 1}).set_data_type(fe::DataType_t::INT32));
    auto packed = fe::graph::Tensor_attributes().set_dim({B, H, LONGEST, D}).set_stride({LONGEST * ROW, D, ROW, 1});
    packed.set_ragged_offset(Offsets);
    auto Q = graph.tensor(packed.set_name("Q")), K = graph.tensor(packed.set_name("K")),
         V = graph.tensor(packed.set_name("V"));
    auto options = fe::graph::SDPA_attributes().set_attn_scale(0.125f).set_causal_mask(true).set_generate_stats(false);
    options.set_padding_mask(true).set_seq_len_q(Lengths).set_seq_len_kv(Lengths);
    auto O = graph.sdpa(Q, K, V, options)[0];
    O->set_output(true).set_stride(packed.get_stride()).set_ragged_offset(Offsets);
    target.build(graph, "packed attention");
    if (!target.handle()) return target.say_nothing_ran();

    std::vector<int32_t> const lengths = {150, 7, 61};
    std::vector<int32_t> offsets = {0};  // Where each sequence starts, in elements.
    for (int32_t length : lengths) offsets.push_back(offsets.back() + length * int32_t{ROW});
    int64_t const size = offsets.back();
    Values const q = random_values(size, 1), k = random_values(size, 2), v = random_values(size, 3);
    Buffer const q_gpu(q), k_gpu(k), v_gpu(v), o_gpu(size * 2), lengths_gpu(lengths), offsets_gpu(offsets);
    Buffer const workspace(graph.get_workspace_size());
    Pointers const pointers = {{Q, q_gpu.get()},
                               {K, k_gpu.get()},
                               {V, v_gpu.get()},
                               {O, o_gpu.get()},
                               {Lengths, lengths_gpu.get()},
                               {Offsets, offsets_gpu.get()}};
    check(graph.execute(target.handle(), pointers, workspace.get()));

    Values expected;
    for (int64_t b = 0; b < B; ++b) {
        for (int64_t query = offsets[b]; query < offsets[b + 1]; query += D) {
            std::vector<int64_t> keys;
            for (int64_t key = query; key >= offsets[b]; key -= ROW) keys.push_back(key);
            attend(&q[query], k, v, keys, D, expected);
        }
    }
    return report("O", o_gpu.read(), expected) ? 0 : 1;
}
