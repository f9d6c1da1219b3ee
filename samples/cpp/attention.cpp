// Causal grouped-query attention in bfloat16, forward and backward: checked at a small size, then timed at a large one.
#include "attention_reference.h"

namespace attention {

using fe::graph::Graph;
using fe::graph::Tensor_attributes;

constexpr Shape SMALL{2, 6, 2, 203, 64};
constexpr Shape LARGE{2, 32, 8, 4096, 128};

enum Uid : int64_t { Q = 1, K, V, O, STATS, DO, DQ, DK, DV };

Tensor_attributes packed(Uid uid, Shape const& s, int64_t heads, int64_t width) {
    return Tensor_attributes()
        .set_uid(uid)
        .set_dim({s.batch, heads, s.tokens, width})
        .set_stride({heads * s.tokens * width, s.tokens * width, width, 1});
}

Graph forward_graph(Target const& target, Shape const& s) {
    Graph graph = target.new_graph();
    auto q = graph.tensor(packed(Q, s, s.heads, s.head_dim));
    auto k = graph.tensor(packed(K, s, s.kv_heads, s.head_dim));
    auto v = graph.tensor(packed(V, s, s.kv_heads, s.head_dim));
    auto const options =
        fe::graph::SDPA_attributes().set_attn_scale(s.scale()).set_causal_mask(true).set_generate_stats(true);
    auto [o, stats] = graph.sdpa(q, k, v, options);
    o->set_output(true).set_uid(O);
    stats->set_output(true).set_uid(STATS).set_data_type(fe::DataType_t::FLOAT);
    target.build(graph, "forward");
    return graph;
}

Graph backward_graph(Target const& target, Shape const& s) {
    Graph graph = target.new_graph();
    auto q = graph.tensor(packed(Q, s, s.heads, s.head_dim));
    auto k = graph.tensor(packed(K, s, s.kv_heads, s.head_dim));
    auto v = graph.tensor(packed(V, s, s.kv_heads, s.head_dim));
    auto o = graph.tensor(packed(O, s, s.heads, s.head_dim));
    auto dO = graph.tensor(packed(DO, s, s.heads, s.head_dim));
    auto stats = graph.tensor(packed(STATS, s, s.heads, 1).set_data_type(fe::DataType_t::FLOAT));
    auto const options = fe::graph::SDPA_backward_attributes().set_attn_scale(s.scale()).set_causal_mask(true);
    auto [dQ, dK, dV] = graph.sdpa_backward(q, k, v, o, dO, stats, options);
    dQ->set_output(true).set_uid(DQ);
    dK->set_output(true).set_uid(DK);
    dV->set_output(true).set_uid(DV);
    target.build(graph, "backward");
    return graph;
}

/// Both passes, with random inputs on the GPU.
struct Attention {
    Attention(Target const& target, Shape const& shape)
        : s(shape), handle(target.handle()), forward(forward_graph(target, s)), backward(backward_graph(target, s)) {}

    void run(Graph const& graph) const { check(graph.execute(handle, pointers, workspace.get())); }

    Shape s;
    cudnnHandle_t handle;
    Graph forward, backward;
    int64_t q_size = s.elements(s.heads), kv_size = s.elements(s.kv_heads);
    Inputs in{random_values(q_size, 1), random_values(kv_size, 2), random_values(kv_size, 3), random_values(q_size, 4)};
    Buffer q{in.q}, k{in.k}, v{in.v}, dO{in.dO};
    Buffer o{2 * q_size}, stats{4 * q_size / s.head_dim}, dQ{2 * q_size}, dK{2 * kv_size}, dV{2 * kv_size};
    Buffer workspace{std::max(forward.get_workspace_size(), backward.get_workspace_size())};
    // A graph ignores the entries that it does not use, so one map serves both.
    std::unordered_map<int64_t, void*> pointers{{Q, q.get()},   {K, k.get()},   {V, v.get()},
                                                {O, o.get()},   {DO, dO.get()}, {STATS, stats.get()},
                                                {DQ, dQ.get()}, {DK, dK.get()}, {DV, dV.get()}};
};

bool verify(Attention const& a) {
    a.run(a.forward);
    a.run(a.backward);
    Results const wanted = reference(a.s, a.in, exact), unfused = reference(a.s, a.in, to_bf16);
    bool const good[] = {report("O", a.o.read(), wanted.o, unfused.o), report("dQ", a.dQ.read(), wanted.dQ, unfused.dQ),
                         report("dK", a.dK.read(), wanted.dK, unfused.dK),
                         report("dV", a.dV.read(), wanted.dV, unfused.dV)};
    return good[0] && good[1] && good[2] && good[3];
}

/// A pass consists of `products` matrix products, of which the causal mask leaves half.
void measure(Attention const& a, Graph const& graph, char const* name, int products) {
    constexpr int RUNS = 30;
    cudaEvent_t start = nullptr, stop = nullptr;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&stop));
    for (int i = 0; i < RUNS; ++i) a.run(graph);
    check(cudaEventRecord(start));
    for (int i = 0; i < RUNS; ++i) a.run(graph);
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    float total_ms = 0;
    check(cudaEventElapsedTime(&total_ms, start, stop));
    check(cudaEventDestroy(start));
    check(cudaEventDestroy(stop));
    double const ms = total_ms / RUNS;
    std::printf("%s: %.3f ms, %.0f TFLOP/s\n", name, ms,
                static_cast<double>(products * a.q_size * a.s.tokens) / ms / 1e9);
}

Shape const& announce(Shape const& s) {
    std::cout << "\nCausal bf16 attention: batch " << s.batch << ", " << s.heads << " query and " << s.kv_heads
              << " KV heads, " << s.tokens << " tokens, head dim " << s.head_dim << "\n";
    return s;
}

bool run() {
    Target const target;
    if (!target.handle()) {
        forward_graph(target, announce(LARGE));
        backward_graph(target, LARGE);
        return target.say_nothing_ran() == 0;
    }
    if (!verify(Attention(target, announce(SMALL)))) return false;
    Attention const large(target, announce(LARGE));
    measure(large, large.forward, "forward", 2);
    measure(large, large.backward, "backward", 5);
    return true;
}

}  // namespace attention

int main() {
    try {
        return attention::run() ? 0 : 1;
    } catch (std::exception const& error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 1;
    }
}
