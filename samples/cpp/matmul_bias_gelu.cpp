// Y = GELU(X W + bias) as one kernel, checked against float64.
#include "sample.h"

namespace {

constexpr int64_t M = 77, K = 136, N = 200;

/// `round` is applied to each step's result.
Values reference(Values const& x, Values const& w, Values const& bias, double (*round)(double)) {
    Values y(M * N);
    for (int64_t m = 0; m < M; ++m) {
        for (int64_t n = 0; n < N; ++n) {
            double sum = 0;
            for (int64_t k = 0; k < K; ++k) sum += x[m * K + k] * w[k * N + n];
            double const z = round(round(sum) + bias[n]);
            y[m * N + n] = round(z * (1 + std::erf(z / std::sqrt(2.0))) / 2);
        }
    }
    return y;
}

bool run() {
    using fe::graph::Pointwise_attributes;
    using fe::graph::Tensor_attributes;
    Target const target;
    fe::graph::Graph graph = target.new_graph();
    auto X = graph.tensor(Tensor_attributes().set_name("X").set_dim({1, M, K}).set_stride({M * K, K, 1}));
    auto W = graph.tensor(Tensor_attributes().set_name("W").set_dim({1, K, N}).set_stride({K * N, N, 1}));
    auto B = graph.tensor(Tensor_attributes().set_name("bias").set_dim({1, 1, N}).set_stride({N, N, 1}));
    auto product = graph.matmul(X, W, fe::graph::Matmul_attributes());
    auto sum = graph.pointwise(product, B, Pointwise_attributes().set_mode(fe::PointwiseMode_t::ADD));
    auto Y = graph.pointwise(sum, Pointwise_attributes().set_mode(fe::PointwiseMode_t::GELU_FWD));
    Y->set_output(true);
    target.build(graph, "matmul + bias + GELU");
    if (!target.handle()) return target.say_nothing_ran(), true;

    Values const x = random_values(M * K, 1), bias = random_values(N, 2);
    Values w = random_values(K * N, 3);
    for (double& value : w) value /= 8;  // Keeps the sums in the range where GELU curves.
    Buffer const x_gpu(x), w_gpu(w), bias_gpu(bias), y_gpu(M * N * 2), workspace(graph.get_workspace_size());
    std::unordered_map<std::shared_ptr<Tensor_attributes>, void*> const pointers = {
        {X, x_gpu.get()}, {W, w_gpu.get()}, {B, bias_gpu.get()}, {Y, y_gpu.get()}};
    check(graph.execute(target.handle(), pointers, workspace.get()));
    return report("Y", y_gpu.read_bf16(), reference(x, w, bias, exact), reference(x, w, bias, to_bf16));
}

}  // namespace

int main() {
    try {
        return run() ? 0 : 1;
    } catch (std::exception const& error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 1;
    }
}
