// A Llama block as one graph and one `execute`: norms, projections, RoPE, causal attention, SwiGLU and residuals.
#include <deque>

#include "attention_reference.h"

namespace block {

using namespace fe::graph;
using Tensor = std::shared_ptr<Tensor_attributes>;

constexpr int64_t TOKENS = 77, HEADS = 4, HEAD_DIM = 64, WIDTH = HEADS * HEAD_DIM, HIDDEN = 704;
constexpr float EPSILON = 1e-5f;
enum Uid : int64_t { X, NORM1, NORM2, WQ, WK, WV, WO, GATE, UP, DOWN, ANGLES, Y };

std::vector<int64_t> dims_of(Uid uid) {
    if (uid == NORM1 || uid == NORM2) return {WIDTH};
    return {uid == X ? TOKENS : uid == DOWN ? HIDDEN : WIDTH, uid == GATE || uid == UP ? HIDDEN : WIDTH};
}

Tensor bf16(Tensor const& result) {
    result->set_data_type(fe::DataType_t::BFLOAT16);
    return result;
}

void describe(Graph& graph) {
    using Mode = fe::PointwiseMode_t;
    auto const input = [&](Uid uid) { return graph.tensor(row_major("input", dims_of(uid)).set_uid(uid)); };
    auto const op = [](Mode mode) { return Pointwise_attributes().set_mode(mode); };
    auto const linear = [&](Tensor const& x, Uid w) { return bf16(graph.matmul(x, input(w), Matmul_attributes())); };
    auto const norm = [&](Tensor const& x, Uid scale) {
        auto const options = Rmsnorm_attributes().set_forward_phase(fe::NormFwdPhase_t::INFERENCE).set_epsilon(EPSILON);
        return bf16(graph.rmsnorm(x, input(scale), options)[0]);
    };
    auto const by_heads = [](Tensor const& result) {
        result->set_dim({1, HEADS, TOKENS, HEAD_DIM}).set_stride({TOKENS * WIDTH, HEAD_DIM, WIDTH, 1});
        return bf16(result);
    };
    auto const heads = [&](Tensor const& x, Uid w) { return by_heads(graph.reshape(linear(x, w), {})); };

    auto x = input(X), h = norm(x, NORM1);
    auto angles = graph.tensor(
        row_major("angles", {TOKENS, 1, 1, HEAD_DIM}).set_uid(ANGLES).set_data_type(fe::DataType_t::FLOAT));
    auto q = bf16(graph.rope(heads(h, WQ), angles, {})), k = bf16(graph.rope(heads(h, WK), angles, {}));
    auto causal = SDPA_attributes().set_attn_scale(1 / std::sqrt(float{HEAD_DIM})).set_causal_mask(true);
    auto o = by_heads(graph.sdpa(q, k, heads(h, WV), causal.set_generate_stats(false))[0]);
    o = bf16(graph.reshape(o, Reshape_attributes().set_dim({TOKENS, WIDTH}).set_stride({WIDTH, 1})));
    x = bf16(graph.pointwise(x, linear(o, WO), op(Mode::ADD)));
    h = norm(x, NORM2);
    auto gate = graph.pointwise(linear(h, GATE), op(Mode::SWISH_FWD));
    h = bf16(graph.pointwise(gate, linear(h, UP), op(Mode::MUL)));
    graph.pointwise(x, linear(h, DOWN), op(Mode::ADD))->set_output(true).set_uid(Y);
}

/// The block on the CPU. `round` is applied wherever separate kernels would write to memory.
Values on_cpu(std::vector<Values> const& in, std::vector<float> const& angles, double (*round)(double)) {
    auto const rounded = [&](Values values) {
        for (double& value : values) value = round(value);
        return values;
    };
    auto const linear = [&](Values const& x, Uid w) { return rounded(multiply(x, in[w], x.size() / TOKENS)); };
    auto const norm = [&](Values x, Uid scale) {
        for (double* row = x.data(); row < x.data() + x.size(); row += WIDTH) {
            double const inverse = 1 / std::sqrt(std::inner_product(row, row + WIDTH, row, 0.0) / WIDTH + EPSILON);
            for (int64_t i = 0; i < WIDTH; ++i) row[i] *= inverse * in[scale][i];
        }
        return rounded(x);
    };
    auto const rope = [&](Values const& x) {
        Values y(x.size());
        for (int64_t i = 0; i < TOKENS * WIDTH; ++i) {
            double const angle = angles[i / WIDTH * HEAD_DIM + i % HEAD_DIM];
            double const partner = i % HEAD_DIM < HEAD_DIM / 2 ? -x[i + HEAD_DIM / 2] : x[i - HEAD_DIM / 2];
            y[i] = x[i] * std::cos(angle) + partner * std::sin(angle);
        }
        return rounded(y);
    };
    auto const add = [&](Values x, Values const& other) {
        for (size_t i = 0; i < x.size(); ++i) x[i] += other[i];
        return rounded(x);
    };

    Values h = norm(in[X], NORM1), o;
    Values const q = rope(linear(h, WQ)), k = rope(linear(h, WK)), v = linear(h, WV);
    for (int64_t query = 0; query < TOKENS * WIDTH; query += HEAD_DIM) {
        std::vector<int64_t> keys;
        for (int64_t key = query % WIDTH; key <= query; key += WIDTH) keys.push_back(key);
        attend(&q[query], k, v, keys, HEAD_DIM, o);
    }
    Values const x = add(in[X], linear(rounded(o), WO));
    h = norm(x, NORM2);
    Values const gate = linear(h, GATE);
    h = linear(h, UP);
    for (size_t i = 0; i < h.size(); ++i) h[i] *= round(gate[i] / (1 + std::exp(-gate[i])));
    return add(x, linear(rounded(h), DOWN));
}

}  // namespace block

int main() {
    using namespace block;
    Target const target;
    Graph graph = target.new_graph();
    describe(graph);
    target.build(graph, "transformer block");
    if (!target.handle()) return target.say_nothing_ran();

    std::vector<float> angles;
    for (int64_t token = 0; token < TOKENS; ++token) {
        for (int64_t i = 0; i < HEAD_DIM; ++i)
            angles.push_back(static_cast<float>(token) *
                             std::pow(1e4f, -static_cast<float>(2 * i % HEAD_DIM) / HEAD_DIM));
    }
    Buffer const angles_gpu(angles), y_gpu(TOKENS * WIDTH * 2), workspace(graph.get_workspace_size());
    std::unordered_map<int64_t, void*> pointers = {{ANGLES, angles_gpu.get()}, {Y, y_gpu.get()}};
    std::vector<Values> inputs;
    std::deque<Buffer> inputs_gpu;
    for (Uid uid : {X, NORM1, NORM2, WQ, WK, WV, WO, GATE, UP, DOWN}) {
        auto const dims = dims_of(uid);
        Values& values = inputs.emplace_back(random_values(dims[0] * (dims.size() > 1 ? dims[1] : 1), uid + 1));
        for (double& value : values) value /= uid >= WQ ? 16 : 1;  // Keeps the sums about as large as their terms.
        pointers[uid] = inputs_gpu.emplace_back(values).get();
    }
    check(graph.execute(target.handle(), pointers, workspace.get()));
    return report("Y", y_gpu.read(), on_cpu(inputs, angles, exact), on_cpu(inputs, angles, to_bf16)) ? 0 : 1;
}
