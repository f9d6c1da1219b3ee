// A graph for each convolution, norm and view. It uses only the public interface, so that it compiles against NVIDIA's
// headers too.
#pragma once

#include <cudnn_frontend.h>

namespace support {

struct OperationGraph {
    std::string name;
    size_t since;
    cudnn_frontend::graph::Graph graph;
};

/// Each starts as a copy of `base`, which has HALF for its I/O type.
inline std::vector<OperationGraph> operation_graphs(cudnn_frontend::graph::Graph const& base) {
    namespace fe = cudnn_frontend;
    using namespace fe::graph;
    using T = std::shared_ptr<Tensor_attributes>;
    using V = std::vector<int64_t>;
    using Type = fe::DataType_t;
    constexpr auto TRAINING = fe::NormFwdPhase_t::TRAINING;

    std::vector<OperationGraph> all;
    Graph* g = nullptr;
    auto const start = [&](char const* name, size_t since = 0) {
        all.push_back({name, since, base});
        g = &all.back().graph;
    };
    auto const strided = [&](V const& dims, V const& strides, Type type = Type::HALF) {
        return g->tensor(Tensor_attributes().set_dim(dims).set_stride(strides).set_data_type(type));
    };
    auto const nhwc = [&](int64_t n, int64_t c, int64_t side, Type type = Type::HALF) {
        return strided({n, c, side, side}, {c * side * side, 1, c * side, c}, type);
    };
    auto const image = [&] { return nhwc(4, 64, 16); };
    auto const channel = [&] { return nhwc(1, 64, 1, Type::FLOAT); };
    auto const keep = [](T const& result, Type type = Type::HALF) {
        result->set_output(true).set_data_type(type);
        return result;
    };
    // The first `halves` results are HALF, and the others FLOAT.
    auto const keep_all = [&](auto const& results, size_t halves) {
        for (size_t i = 0; i < results.size(); ++i) {
            if (results[i]) keep(results[i], i < halves ? Type::HALF : Type::FLOAT);
        }
    };
    auto const same = [](auto options) { return options.set_padding({1, 1}).set_stride({1, 1}).set_dilation({1, 1}); };
    auto const conv = [&](T const& x) { return g->conv_fprop(x, nhwc(64, 64, 3), same(Conv_fprop_attributes())); };
    auto const dgrad = [&] {
        T const dy = image();
        T result = g->conv_dgrad(dy, nhwc(64, 64, 3), same(Conv_dgrad_attributes()));
        result->set_dim({4, 64, 16, 16});
        return result;
    };
    auto const apply = [&](fe::PointwiseMode_t mode, T const& a, T const& b) {
        return g->pointwise(a, b, Pointwise_attributes().set_mode(mode));
    };
    T x, dy, scale, bias, mean, inverse, epsilon, momentum;
    auto const norm = [&](char const* name, int64_t side, int64_t rows, int64_t columns) {
        start(name);
        x = nhwc(4, 64, side), dy = nhwc(4, 64, side);
        Type const weights = side == 1 ? Type::HALF : Type::FLOAT;
        scale = nhwc(1, 64, 1, weights), bias = nhwc(1, 64, 1, weights);
        mean = nhwc(rows, columns, 1, Type::FLOAT), inverse = nhwc(rows, columns, 1, Type::FLOAT);
        epsilon = g->tensor(1e-5F), momentum = g->tensor(0.1F);
        for (T const& scalar : {epsilon, momentum}) scalar->set_dim({1, 1, 1, 1}).set_stride({1, 1, 1, 1});
    };

    start("conv_fprop");
    keep(conv(image()));
    start("conv_dgrad");
    keep(dgrad());
    start("conv_wgrad");
    dy = image();
    keep(g->conv_wgrad(dy, image(), same(Conv_wgrad_attributes())))->set_dim({64, 64, 3, 3});
    start("genstats");
    keep_all(g->genstats(keep(conv(image())), {}), 0);
    start("concatenate");
    keep(conv(keep(g->concatenate({nhwc(4, 32, 16), nhwc(4, 32, 16)}, Concatenate_attributes().set_axis(1)))));

    norm("layernorm", 1, 4, 1);
    keep_all(g->layernorm(x, scale, bias, Layernorm_attributes().set_forward_phase(TRAINING).set_epsilon(1e-5F)), 1);
    norm("layernorm_backward", 1, 4, 1);
    keep_all(g->layernorm_backward(dy, x, scale,
                                   Layernorm_backward_attributes().set_saved_mean_and_inv_variance(mean, inverse)),
             3);
    auto const tokens = [&](char const* name) {
        start(name);
        x = strided({4, 16, 64}, {1024, 64, 1}), dy = g->tensor_like(x);
        scale = strided({4, 1, 64}, {64, 64, 1}), bias = g->tensor_like(scale);
        mean = strided({4, 16, 1}, {16, 1, 1}, Type::FLOAT), inverse = g->tensor_like(mean);
        epsilon = g->tensor(1e-5F);
    };
    tokens("adalayernorm");
    keep_all(
        g->adalayernorm(x, scale, bias, AdaLayernorm_attributes().set_forward_phase(TRAINING).set_epsilon(epsilon)), 1);
    tokens("adalayernorm_backward");
    keep_all(g->adalayernorm_backward(
                 dy, x, scale, AdaLayernorm_backward_attributes().set_saved_mean_and_inv_variance(mean, inverse)),
             3);
    norm("rmsnorm", 1, 4, 1);
    keep_all(g->rmsnorm(x, scale, Rmsnorm_attributes().set_forward_phase(TRAINING).set_epsilon(epsilon).set_bias(bias)),
             1);
    norm("rmsnorm_backward", 1, 4, 1);
    keep_all(g->rmsnorm_backward(dy, x, scale, inverse, Rmsnorm_backward_attributes().has_dbias(false)), 3);
    norm("instancenorm", 16, 4, 64);
    keep_all(
        g->instancenorm(x, scale, bias, Instancenorm_attributes().set_forward_phase(TRAINING).set_epsilon(epsilon)), 1);
    norm("instancenorm_backward", 16, 4, 64);
    keep_all(g->instancenorm_backward(
                 dy, x, scale, Instancenorm_backward_attributes().set_saved_mean_and_inv_variance(mean, inverse)),
             1);
    norm("batchnorm", 16, 1, 64);
    keep_all(
        g->batchnorm(x, scale, bias,
                     Batchnorm_attributes().set_epsilon(epsilon).set_previous_running_stats(mean, inverse, momentum)),
        1);
    norm("batchnorm_without_running_statistics", 16, 1, 64);
    keep_all(g->batchnorm(x, scale, bias, Batchnorm_attributes().set_epsilon(epsilon)), 1);
    norm("batchnorm_inference_and_backward", 16, 1, 64);
    dy = apply(fe::PointwiseMode_t::RELU_BWD, dy, g->batchnorm_inference(x, mean, inverse, scale, bias, {}));
    dy->set_data_type(Type::HALF);
    keep_all(g->batchnorm_backward(dy, x, scale,
                                   Batchnorm_backward_attributes().set_saved_mean_and_inv_variance(mean, inverse)),
             1);
    norm("bn_finalize", 16, 1, 64);
    x = channel(), dy = channel();
    keep_all(g->bn_finalize(x, dy, scale, bias, epsilon, g->tensor(int64_t{1024}),
                            BN_finalize_attributes().set_previous_running_stats(mean, inverse, momentum)),
             0);
    norm("dbn_weight", 16, 1, 64);
    using Mode = fe::PointwiseMode_t;
    dy = dgrad();
    T const normal = apply(Mode::MUL, apply(Mode::SUB, x, mean), inverse);
    dy = keep(apply(Mode::RELU_BWD, dy, apply(Mode::ADD, apply(Mode::MUL, normal, scale), bias)));
    keep_all(g->dbn_weight(dy, x, mean, inverse, scale, {}), 0);

    start("max_pooling");
    auto pooling = Resample_attributes().set_window({3, 3}).set_stride({2, 2}).set_generate_index(true);
    pooling.set_pre_padding({1, 1}).set_post_padding({1, 1}).set_padding_mode(fe::PaddingMode_t::NEG_INF_PAD);
    auto const pooled = g->resample(image(), pooling.set_resampling_mode(fe::ResampleMode_t::MAXPOOL));
    keep(pooled[0]), keep(pooled[1], Type::INT8);
    start("bilinear");
    std::vector<cudnnFraction_t> const halves{{1, 2}, {1, 2}};
    pooling.set_window({2, 2}).set_stride(halves).set_pre_padding(halves).set_padding_mode(
        fe::PaddingMode_t::EDGE_VAL_PAD);
    keep(g->resample(nhwc(4, 64, 16, Type::FLOAT), pooling.set_resampling_mode(fe::ResampleMode_t::BILINEAR))[0],
         Type::FLOAT)
        ->set_dim({4, 64, 32, 32});

    start("slice");
    x = g->slice(strided({4, 96, 80}, {7680, 80, 1}), Slice_attributes().set_slices({{1, 3}, {8, 40}, {16, 64}}));
    x->set_data_type(Type::HALF);
    keep(g->matmul(x, strided({2, 48, 64}, {3072, 64, 1}), {}));

    auto const starts = [&] { return strided({4, 1, 1}, {1, 1, 1}, Type::INT32); };
    start("moe_grouped_matmul", 91800);
    x = strided({1, 128, 64}, {8192, 64, 1}), scale = strided({4, 64, 96}, {6144, 1, 64});
    keep(g->moe_grouped_matmul(x, scale, starts(), nullptr, nullptr, Moe_grouped_matmul_attributes().set_top_k(1)));
    start("moe_grouped_matmul_bwd", 92200);
    x = strided({1, 128, 64}, {8192, 64, 1}), dy = strided({1, 128, 96}, {12288, 96, 1});
    keep(g->moe_grouped_matmul_bwd(dy, x, starts(), {}));

    auto const angles = [&] { return strided({24, 1, 1, 32}, {32, 32, 32, 1}, Type::FLOAT); };
    start("rope", 92400);
    x = strided({2, 4, 24, 64}, {6144, 1536, 64, 1});
    keep(g->rope(x, angles(), RoPE_attributes().set_rope_dim(32).set_output_scale(0.5F)));
    start("rope_backward", 92400);
    x = strided({2, 4, 24, 64}, {6144, 1536, 64, 1});
    keep(g->rope_backward(x, angles(), RoPE_backward_attributes().set_rope_dim(32)));
    return all;
}

}  // namespace support
