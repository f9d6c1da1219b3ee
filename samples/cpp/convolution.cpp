// Y = ReLU(X * W + bias): a 3 x 3 convolution of channels-last images, fused with what follows it.
#include "sample.h"

int main() {
    using fe::graph::Pointwise_attributes;
    constexpr int64_t N = 2, C = 16, SIDE = 12, K = 32, R = 3;
    Target const target;

    // Dims are always [N,C,H,W]. The strides say that the channels are fastest, which tensor cores prefer.
    fe::graph::Graph graph = target.new_graph();
    auto const channels_last = [&](char const* name, int64_t n, int64_t c, int64_t side) {
        return graph.tensor(fe::graph::Tensor_attributes()
                                .set_name(name)
                                .set_dim({n, c, side, side})
                                .set_stride({side * side * c, 1, side * c, c}));
    };
    auto X = channels_last("X", N, C, SIDE), W = channels_last("W", K, C, R), B = channels_last("bias", 1, K, 1);
    auto const window = fe::graph::Conv_fprop_attributes().set_padding({1, 1}).set_stride({1, 1}).set_dilation({1, 1});
    auto sum =
        graph.pointwise(graph.conv_fprop(X, W, window), B, Pointwise_attributes().set_mode(fe::PointwiseMode_t::ADD));
    auto Y = graph.pointwise(sum, Pointwise_attributes().set_mode(fe::PointwiseMode_t::RELU_FWD));
    Y->set_output(true).set_stride({SIDE * SIDE * K, 1, SIDE * K, K});
    target.build(graph, "convolution + bias + ReLU");
    if (!target.handle()) return target.say_nothing_ran();

    Values const x = random_values(N * SIDE * SIDE * C, 1), w = random_values(K * R * R * C, 2),
                 bias = random_values(K, 3);
    Buffer const x_gpu(x), w_gpu(w), bias_gpu(bias), y_gpu(N * SIDE * SIDE * K * 2),
        workspace(graph.get_workspace_size());
    Pointers const pointers = {{X, x_gpu.get()}, {W, w_gpu.get()}, {B, bias_gpu.get()}, {Y, y_gpu.get()}};
    check(graph.execute(target.handle(), pointers, workspace.get()));

    Values expected(N * SIDE * SIDE * K);
    for (int64_t i = 0; i < N * SIDE * SIDE * K; ++i) {
        int64_t const k = i % K, pixel = i / K, n = pixel / (SIDE * SIDE);
        double total = bias[k];
        for (int64_t tap = 0; tap < R * R; ++tap) {
            int64_t const row = pixel / SIDE % SIDE + tap / R - 1, column = pixel % SIDE + tap % R - 1;
            if (row < 0 || row >= SIDE || column < 0 || column >= SIDE) continue;
            double const* const channels = &x[((n * SIDE + row) * SIDE + column) * C];
            total = std::inner_product(channels, channels + C, &w[(k * R * R + tap) * C], total);
        }
        expected[i] = std::max(total, 0.0);
    }
    return report("Y", y_gpu.read(), expected) ? 0 : 1;
}
