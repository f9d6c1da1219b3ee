// One decoding step: each sequence's new query attends to a KV cache whose pages lie anywhere in a pool.
#include "attention_reference.h"

int main() {
    constexpr int64_t B = 2, H = 8, KV_HEADS = 2, D = 128, PAGE = 16, PAGES = 8, POOL = 24;
    constexpr auto INT32 = fe::DataType_t::INT32;
    Target const target;

    fe::graph::Graph graph = target.new_graph();
    auto Q = graph.tensor(row_major("Q", {B, H, 1, D}));
    auto K = graph.tensor(row_major("K pool", {POOL, KV_HEADS, PAGE, D}));
    auto V = graph.tensor(row_major("V pool", {POOL, KV_HEADS, PAGE, D}));
    auto Table = graph.tensor(row_major("page table", {B, 1, PAGES, 1}).set_data_type(INT32));
    auto Ones = graph.tensor(row_major("query lengths", {B, 1, 1, 1}).set_data_type(INT32));
    auto Lengths = graph.tensor(row_major("cache lengths", {B, 1, 1, 1}).set_data_type(INT32));
    auto options = fe::graph::SDPA_attributes().set_attn_scale(1 / std::sqrt(float{D})).set_generate_stats(false);
    options.set_padding_mask(true).set_seq_len_q(Ones).set_seq_len_kv(Lengths);
    options.set_paged_attention_k_table(Table).set_paged_attention_v_table(Table);
    auto O = graph.sdpa(Q, K, V, options.set_paged_attention_max_seq_len_kv(PAGES * PAGE))[0];
    O->set_output(true);
    target.build(graph, "paged decode");
    if (!target.handle()) return target.say_nothing_ran();

    // The table and the lengths are data, so they may change at every step with no new plan.
    std::vector<int32_t> const table = {9, 2, 17, 5, 20, 11, 0, 14, 3, 22, 8, 0, 0, 0, 0, 0}, lengths = {121, 37};
    Values const q = random_values(B * H * D, 1);
    Values const k = random_values(POOL * KV_HEADS * PAGE * D, 2), v = random_values(POOL * KV_HEADS * PAGE * D, 3);
    Buffer const q_gpu(q), k_gpu(k), v_gpu(v), o_gpu(B * H * D * 2), workspace(graph.get_workspace_size());
    Buffer const table_gpu(table), lengths_gpu(lengths), ones_gpu(std::vector<int32_t>(B, 1));
    Pointers const pointers = {{Q, q_gpu.get()},
                               {K, k_gpu.get()},
                               {V, v_gpu.get()},
                               {O, o_gpu.get()},
                               {Table, table_gpu.get()},
                               {Ones, ones_gpu.get()},
                               {Lengths, lengths_gpu.get()}};
    check(graph.execute(target.handle(), pointers, workspace.get()));

    Values expected;
    for (int64_t row = 0; row < B * H; ++row) {
        int64_t const b = row / H, head = row % H / (H / KV_HEADS);
        std::vector<int64_t> keys(lengths[b]);
        for (int64_t j = 0; j < lengths[b]; ++j)
            keys[j] = ((table[b * PAGES + j / PAGE] * KV_HEADS + head) * PAGE + j % PAGE) * D;
        attend(&q[row * D], k, v, keys, D, expected);
    }
    return report("O", o_gpu.read(), expected) ? 0 : 1;
}
