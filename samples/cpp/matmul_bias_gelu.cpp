// Y = GELU(X W + bias) as one kernel.
#include "sample.h"

int main() {
    using fe::graph::Pointwise_attributes;
    constexpr int64_t M = 77, K = 136, N = 200;
    Target const target;

    fe::graph::Graph graph = target.new_graph();
    auto X = graph.tensor(row_major("X", {1, M, K}));
    auto W = graph.tensor(row_major("W", {1, K, N}));
    auto B = graph.tensor(row_major("bias", {1, 1, N}));
    // Results are virtual, and so stay inside the kernel, unless they are made outputs.
    auto product = graph.matmul(X, W, fe::graph::Matmul_attributes());
    auto sum = graph.pointwise(product, B, Pointwise_attributes().set_mode(fe::PointwiseMode_t::ADD));
    auto Y = graph.pointwise(sum, Pointwise_attributes().set_mode(fe::PointwiseMode_t::GELU_FWD));
    Y->set_output(true);
    target.build(graph, "matmul + bias + GELU");
    if (!target.handle()) return target.say_nothing_ran();

    Values const x = random_values(M * K, 1), bias = random_values(N, 2);
    Values w = random_values(K * N, 3);
    for (double& value : w) value /= 8;  // Keeps the sums in the range where GELU curves.
    Buffer const x_gpu(x), w_gpu(w), bias_gpu(bias), y_gpu(M * N * 2), workspace(graph.get_workspace_size());
    Pointers const pointers = {{X, x_gpu.get()}, {W, w_gpu.get()}, {B, bias_gpu.get()}, {Y, y_gpu.get()}};
    check(graph.execute(target.handle(), pointers, workspace.get()));

    auto const reference = [&](double (*round)(double)) {
        Values y = multiply(x, w, K);
        for (int64_t i = 0; i < M * N; ++i) {
            double const z = round(round(y[i]) + bias[i % N]);
            y[i] = round(z * (1 + std::erf(z / std::sqrt(2.0))) / 2);
        }
        return y;
    };
    return report("Y", y_gpu.read(), reference(exact), reference(to_bf16)) ? 0 : 1;
}
