// Random graphs of every operation, valid or with one fault.
#pragma once

#include "../fuzz/edits.h"
#include "support.h"

namespace support {

/// Makes the same graph for a seed, but for the fault at the chosen site.
class RandomGraph {
public:
    static constexpr size_t OPERATIONS = 40;
    enum Site { IN_OPERATION, IN_TENSOR };

    /// The first node is operation number `seed % OPERATIONS`.
    explicit RandomGraph(uint64_t seed, Site site = IN_TENSOR, size_t position = SIZE_MAX)
        : r_(seed), site_(site), position_(position) {
        static auto const blackwell = profile("sm100-derived");
        graph.set_device_properties(blackwell).set_name(name("graph"));
        graph.set_io_data_type(r_.pick({Type::HALF, Type::BFLOAT16})).set_intermediate_data_type(Type::FLOAT);
        graph.set_compute_data_type(Type::FLOAT).set_sm_count(r_.pick({-1, 64}));
        add(seed % OPERATIONS);
        // A norm restricts the layouts of every pointwise operation in its graph, so views stay apart from norms.
        bool const plain = seed % OPERATIONS < 17;
        for (size_t more = r_.below(3); more > 0; --more) add(plain ? r_.below(20) : 17 + r_.below(OPERATIONS - 17));
    }

    Graph graph;
    size_t since = 0;      ///< The first cuDNN that has all of it.
    size_t sites[2] = {};  ///< The places where a fault could be.
    Words culprit;         ///< What the error must say.

private:
    using Phase = fe::NormFwdPhase_t;

    std::string name(std::string const& stem) {
        return stem + std::to_string(++names_) + r_.pick({"", "", "\"q\"", "<b>&\\", "\n\t", "\xE5\xB1\x82", "]},{"});
    }

    int64_t size(int64_t unit = 8) { return unit * r_.between(1, 4); }
    float real() { return static_cast<float>(r_.between(1, 999)) / 1000; }
    bool maybe() { return r_.one_in(2); }
    void needs(size_t version) { since = std::max(since, version); }

    bool fault(Site site, Words const& words) {
        if (sites[site]++ != position_ || site != site_) return false;
        culprit = words;
        culprit.push_back(node_);
        return true;
    }

    /// `good`, or else `bad` with an error that has the word.
    template <class Item>
    Item either(Item const& good, Item const& bad, std::string const& word) {
        return fault(IN_OPERATION, {word}) ? bad : good;
    }

    template <class Options>
    Options named(Options options = {}) {
        return options.set_name(node_).set_compute_data_type(maybe() ? Type::FLOAT : Type::NOT_SET);
    }

    Tensor in(Dims const& dims, Type type = Type::NOT_SET) {
        std::string const label = name("t");
        Tensor t = input(graph, label, dims, type);
        t->set_alignment(r_.pick({16, 16, 32, 128}));
        if (maybe()) t->set_uid(r_.pick<int64_t>({0, -1000, 1000, INT64_MAX - 1000}) + names_);
        Dims broken = dims;
        size_t const axis = r_.below(dims.size());
        if (fault(IN_TENSOR, {label, "set_stride"})) t->set_stride({}), unfillable(t);
        if (fault(IN_TENSOR, {label, "-3"})) broken[axis] = -3, t->set_dim(broken);
        if (fault(IN_TENSOR, {label, "negative"})) broken[axis] = -1, t->set_stride(broken);
        if (fault(IN_TENSOR, {label, "overflows"})) broken[axis] = INT64_MAX, t->set_dim(broken);
        if (fault(IN_TENSOR, {label, "rank is 9"})) t->set_dim(Dims(9, 1)).set_stride(Dims(9, 1));
        if (fault(IN_TENSOR, {label, "alignment 0"})) t->set_alignment(0);
        if (fault(IN_TENSOR, {label, "axis 8"})) t->set_vector_count_and_dimension(4, 8);
        if (fault(IN_TENSOR, {label, "uid 77777", "twin"})) {
            input(graph, "twin", {1})->set_uid(t->set_uid(77777).get_uid());
            culprit.pop_back();
        }
        return t;
    }

    /// Backward norms give their data a layout if it has none, so there the fault is a layout of the wrong rank.
    void unfillable(Tensor const& t) {
        if (!fills_in_layouts_) return;
        t->set_stride(Dims(7, 1));
        culprit[1] = "7 strides";
    }

    /// An input that the operation cannot do without.
    Tensor main(Dims const& dims, Type type = Type::NOT_SET) {
        Tensor t = in(dims, type);
        if (fault(IN_TENSOR, {t->get_name(), "virtual"})) t->set_is_virtual(true);
        return fault(IN_TENSOR, {"is null"}) ? nullptr : t;
    }

    Tensor floats(Dims const& dims) { return in(dims, Type::FLOAT); }
    Tensor one(Type type = Type::FLOAT) { return in({1, 1, 1, 1}, type); }

    Tensor held() {
        Tensor t = graph.tensor(r_.pick({real(), -0.0F, -INFINITY, 1e-42F}), ScalarType::RUNTIME_PARAM);
        if (r_.one_in(4)) t->set_dim({1}).set_stride({1});
        return t;
    }

    /// Makes the result an output, after up to two more operations.
    void finish(Tensor t, Type type = Type::NOT_SET) {
        for (size_t more = r_.below(3); more > 0; --more) {
            t = maybe() ? graph.pointwise(t, op(Mode::TANH_FWD, name("tail")))
                        : graph.pointwise(t, held(), op(Mode::MUL, name("tail")));
        }
        output(t, type);
    }

    template <size_t COUNT>
    void finish(std::array<Tensor, COUNT> const& results, size_t in_io_type = 1) {
        for (size_t i = 0; i < COUNT; ++i) {
            if (results[i]) output(results[i], i < in_io_type ? Type::NOT_SET : Type::FLOAT);
        }
    }

    void add(size_t operation) {
        node_ = name("node");
        fills_in_layouts_ = false;
        if (operation < 17) return add_plain(operation);
        if (operation < 20) return add_convolution(operation - 17);
        if (operation < 34) return add_norm(operation - 20);
        add_attention(operation - 34);
    }

    void add_plain(size_t which);
    void add_convolution(size_t which);
    void add_norm(size_t which);
    void add_attention(size_t which);

    template <class Options>
    Options attention_options(Dims const& scores, bool is_16_bit);

    fuzz::Random r_;
    Site site_;
    size_t position_;
    int64_t names_ = 0;
    std::string node_;
    bool fills_in_layouts_ = false;
};

// No call below has two arguments that draw random numbers, since their order would be the compiler's choice.

inline void RandomGraph::add_plain(size_t which) {
    int64_t const b = size(2), m = size(), n = size(), k = size(32);
    Dims const dims{b, m, k}, image{b, 8, m, k};
    switch (which) {
        case 0: {
            auto options =
                named(op(either(r_.pick({Mode::ADD, Mode::RELU_BWD, Mode::POW}), Mode::NOT_SET, "set_mode")));
            if (maybe()) options.set_relu_lower_clip(real()).set_relu_upper_clip(INFINITY);
            Tensor const x = main(dims);
            return finish(graph.pointwise(x, main({either<int64_t>(m, m + 1, "broadcast"), 1}), options));
        }
        case 1: {
            Tensor const x = main(dims), y = main({b, either(k, k + 1, "inner dims"), n});
            auto options = named<Matmul_attributes>();
            if (maybe()) options.set_padding(real()).set_m_override(in({b, 1, 1}, Type::INT32));
            Tensor const c = output(graph.matmul(x, y, options));
            if (fault(IN_OPERATION, {"overlap"})) c->set_stride({1, 1, 1});
            return;
        }
        case 2: {
            auto options = named<Reduction_attributes>().set_is_deterministic(maybe());
            options.set_mode(r_.pick({fe::ReductionMode_t::ADD, fe::ReductionMode_t::AMAX}));
            Tensor const y = output(graph.reduction(main(dims), options), Type::FLOAT);
            return void(y->set_dim({b, either<int64_t>(1, 7, "cannot be reduced"), 1}));
        }
        case 3: {
            auto options = named<Reshape_attributes>().set_dim({b * m, 1, either(k, k + 1, "elements")});
            if (maybe()) options.set_reshape_mode(fe::ReshapeMode_t::LOGICAL), needs(92200);
            return finish(graph.reshape(main(dims), options));
        }
        case 4: {
            needs(92200);
            Dims const order = either(r_.pick<Dims>({{0, 2, 1}, {2, 0, 1}}), {0, 1, 1}, "[0,1,1]");
            auto const options = named<Transpose_attributes>().set_permutation(order);
            return finish(graph.transpose(main(dims), options));
        }
        case 5: {
            auto options = named<Rng_attributes>().set_distribution(fe::RngDistribution_t::BERNOULLI).set_dim(dims);
            options.set_bernoulli_probability(either(real(), 1.5F, "1.5"));
            if (maybe()) return finish(graph.rng(nullptr, nullptr, options.set_seed(r_.integer())));
            Tensor const seed = main({1, 1, 1}, Type::INT64);
            return finish(graph.rng(seed, main({1, 1, 1}, Type::INT64), options));
        }
        case 6: {
            auto options = named<DiagonalBandMask_attributes>();
            options.set_comparison_mode(either(r_.pick({Mode::CMP_GE, Mode::CMP_GT}), Mode::ADD, "ADD"));
            Tensor const x = main(image), left = maybe() ? one(Type::INT32) : nullptr;
            return finish(graph.diagonal_band_mask(x, held(), nullptr, nullptr, left, nullptr, options));
        }
        case 7: {
            auto options = named<Block_scale_dequantize_attributes>().set_is_negative_scale(maybe());
            options.set_block_size({1, either(32, 0, "block size")});
            Tensor const x = main(dims, Type::FP8_E4M3), scale = main({b, m, k / 32}, Type::FP8_E8M0);
            return finish(graph.pointwise(graph.block_scale_dequantize(x, scale, options), op(Mode::IDENTITY)));
        }
        case 8: {
            auto options = named<Block_scale_quantize_attributes>().set_block_size(32).set_transpose(maybe());
            options.set_axis(either<int64_t>(r_.between(1, 2), 3, "axis 3"));
            return finish(graph.block_scale_quantize(main(dims), options));
        }
        case 9: {
            Tensor const x = main(dims, Type::FP8_E4M3), y = main({b, k, n}, Type::FP8_E4M3);
            Tensor const scale = floats({either<int64_t>(1, 99, "broadcast"), 1, 1});
            auto const options = named<Matmul_fp8_attributes>();
            graph.set_compute_data_type(r_.pick({Type::FLOAT, Type::HALF}));
            finish(graph.matmul_fp8(x, y, scale, scale, maybe() ? scale : nullptr, options));
            return void(graph.set_compute_data_type(Type::FLOAT));
        }
        case 10: {
            auto options = named<Resample_attributes>().set_generate_index(maybe());
            options.set_resampling_mode(r_.pick({fe::ResampleMode_t::MAXPOOL, fe::ResampleMode_t::NEAREST}));
            options.set_padding_mode(fe::PaddingMode_t::ZERO_PAD).set_window({2, r_.between(1, 3)});
            options.set_stride({1, either<int64_t>(2, 0, "stride")});
            if (maybe()) options.set_pre_padding(std::vector<cudnnFraction_t>{{1, 2}, {3, 2}});
            return finish(graph.resample(main(image), options));
        }
        case 11: {
            auto options = named<Slice_attributes>().set_strides({1, r_.between(1, 3)});
            options.set_slices({{0, b}, {r_.between(0, 4), either(m, m + 1, "axis 1")}, {0, k}});
            return finish(graph.slice(main(dims), options));
        }
        case 12: {
            auto options = named<Concatenate_attributes>().set_axis(either(1, -1, "axis -1"));
            if (maybe()) options.set_in_place_index(0);
            return void(output(graph.concatenate({main(dims), main({b, n, k})}, options)));
        }
        case 13: {
            needs(91500);
            auto const options = named<Moe_grouped_matmul_attributes>().set_top_k(r_.pick({1, 2}));
            Tensor const token = main({1, m, k}), weight = main({b, either(k, k + 1, "Weight"), n});
            return finish(graph.moe_grouped_matmul(token, weight, main({b, 1, 1}, Type::INT32), {}, {}, options));
        }
        case 14: {
            needs(92200);
            auto const options = named<Moe_grouped_matmul_bwd_attributes>();
            Tensor const token = main({1, m, k}), gradient = main({1, either(m, m + 1, "DOutput"), n});
            return finish(graph.moe_grouped_matmul_bwd(gradient, token, main({b, 1, 1}, Type::INT32), options));
        }
        default: {
            needs(92400);
            int64_t const width = r_.pick<int64_t>({16, k});
            float const scale = real();
            Tensor const x = main(image), angles = main({either(m, m - 1, "FREQS"), 1, 1, width}, Type::FLOAT);
            if (which == 15)
                return finish(
                    graph.rope(x, angles, named<RoPE_attributes>().set_rope_dim(width).set_output_scale(scale)));
            return finish(graph.rope_backward(x, angles, named<RoPE_backward_attributes>().set_rope_dim(width)));
        }
    }
}

inline void RandomGraph::add_convolution(size_t which) {
    int64_t const c = size(), side = size(), stride = r_.between(1, 2), dilation = r_.between(1, 2);
    int64_t const out = (side + 1 - 2 * dilation - 1) / stride + 1;
    Dims const x{2, c, side, side}, w{16, c, 3, 3}, y{2, 16, out, out};
    auto const fill = [&](auto options) {
        options.set_pre_padding({0, 1}).set_post_padding({1, either<int64_t>(0, -1, "post_padding")});
        options.set_stride({stride, either<int64_t>(stride, 0, "stride")});
        options.set_dilation(either(Dims{dilation, dilation}, {1}, "dilation"));
        return named(options.set_convolution_mode(
            r_.pick({fe::ConvolutionMode_t::CONVOLUTION, fe::ConvolutionMode_t::CROSS_CORRELATION})));
    };
    Tensor const first = main(which == 0 ? x : y), second = main(which == 2 ? x : w);
    if (which == 0) return finish(graph.conv_fprop(first, second, fill(Conv_fprop_attributes())));
    if (which == 1) return void(output(graph.conv_dgrad(first, second, fill(Conv_dgrad_attributes())))->set_dim(x));
    output(graph.conv_wgrad(first, second, fill(Conv_wgrad_attributes())))->set_dim(w);
}

inline void RandomGraph::add_norm(size_t which) {
    bool const per_channel = which >= 6, backward = which < 10 ? which % 2 == 1 : which == 13;
    int64_t const b = size(2), c = size(), side = per_channel ? size(2) : 1;
    Dims const dims{b, c, side, side}, channels{1, c, 1, 1};
    Dims const statistics = !per_channel ? Dims{b, 1, 1, 1} : which < 8 ? Dims{b, c, 1, 1} : channels;
    if (which == 11) {
        auto const options = named<Genstats_attributes>();
        return finish(graph.genstats(main(either(dims, {c}, "rank 2")), options), 0);
    }
    fills_in_layouts_ = backward;
    Tensor const x = main(which == 12 ? channels : dims), dy = backward ? main(dims) : nullptr;
    Tensor const scale = floats({1, either(c, c + 1, "must have"), 1, 1});
    auto const saved = [&](auto options) {
        Tensor const mean = floats(statistics);
        return named(options.set_saved_mean_and_inv_variance(mean, floats(statistics)));
    };
    auto const forward = [&](auto options) {
        options.set_forward_phase(either(r_.pick({Phase::TRAINING, Phase::INFERENCE}), Phase::NOT_SET, "phase"));
        return named(maybe() ? options.set_epsilon(real()) : options.set_epsilon(held()));
    };
    auto const running = [&](auto options) {
        Tensor const mean = floats(channels), variance = floats(channels);
        return named(options.set_previous_running_stats(mean, variance, held()));
    };
    Tensor const bias = backward ? nullptr : floats(channels);
    switch (which) {
        case 0: return finish(graph.layernorm(x, scale, bias, forward(Layernorm_attributes())));
        case 1: return finish(graph.layernorm_backward(dy, x, scale, saved(Layernorm_backward_attributes())));
        case 2: return finish(graph.adalayernorm(x, scale, bias, forward(AdaLayernorm_attributes())));
        case 3: return finish(graph.adalayernorm_backward(dy, x, scale, saved(AdaLayernorm_backward_attributes())));
        case 4: return finish(graph.rmsnorm(x, scale, forward(Rmsnorm_attributes().set_bias(bias))));
        case 5: {
            auto const options = named<Rmsnorm_backward_attributes>().has_dbias(maybe());
            return finish(graph.rmsnorm_backward(dy, x, scale, floats(statistics), options));
        }
        case 6: return finish(graph.instancenorm(x, scale, bias, forward(Instancenorm_attributes())));
        case 7: return finish(graph.instancenorm_backward(dy, x, scale, saved(Instancenorm_backward_attributes())));
        case 8: return finish(graph.batchnorm(x, scale, bias, running(Batchnorm_attributes().set_epsilon(real()))));
        case 9: return finish(graph.batchnorm_backward(dy, x, scale, saved(Batchnorm_backward_attributes())));
        case 12: {
            Tensor const squares = floats(channels), epsilon = held();
            Tensor const count = graph.tensor(b, ScalarType::RUNTIME_PARAM);
            return finish(
                graph.bn_finalize(x, squares, scale, bias, epsilon, count, running(BN_finalize_attributes())));
        }
        default: break;
    }
    Tensor const mean = floats(channels), inverse = floats(channels);
    if (which == 13) return finish(graph.dbn_weight(dy, x, mean, inverse, scale, named<DBN_weight_attributes>()), 0);
    finish(graph.batchnorm_inference(x, mean, inverse, scale, bias, named<Batchnorm_inference_attributes>()));
}

template <class Options>
Options RandomGraph::attention_options(Dims const& scores, bool is_16_bit) {
    auto options = named<Options>().set_attn_scale(either(real(), INFINITY, "attn_scale"));
    bool const causal = maybe();
    options.set_causal_mask(causal);
    if (!is_16_bit) return options;
    if (causal && maybe()) options.set_sliding_window_length(either<int64_t>(size(), 0, "left bound"));
    if (maybe()) {
        options.set_padding_mask(true).set_seq_len_q(in({scores[0], 1, 1, 1}, Type::INT32));
        Tensor const lengths = in({scores[0], 1, 1, 1}, Type::INT32);
        options.set_seq_len_kv(either<Tensor>(lengths, nullptr, "set_seq_len_kv"));
    }
    switch (r_.below(4)) {
        case 0: return options.set_bias(in({1, either(scores[1], scores[1] + 1, "Bias"), scores[2], scores[3]}));
        case 1: return options.set_score_mod(scaling_by(real()));
        case 2: {
            Tensor const seed = one(Type::INT64), offset = one(Type::INT64);
            return options.set_dropout(either(real(), -0.5F, "dropout"), seed, offset);
        }
        default: return options;
    }
}

/// Forward and backward in 16 bits, FP8 and MXFP8.
inline void RandomGraph::add_attention(size_t which) {
    int64_t const b = size(1), h = size(2), s = size(128), d = which < 2 ? r_.pick({64, 128}) : 128;
    Type const type = which < 2 ? Type::NOT_SET : Type::FP8_E4M3;
    Dims const dims{b, h, s, d}, scores{b, h, s, s};
    Tensor const q = main(dims, type), k = main({b, h, s, either(d, d + 16, "head dim")}, type), v = main(dims, type);
    Tensor f;
    if (which >= 4) {
        needs(92100);
        f = in({b, h, s, 4}, Type::FP8_E8M0);
        f->set_reordering_type(fe::TensorReordering_t::F8_128x4);
    } else if (which >= 2) {
        needs(which == 3 ? 91900 : 0);
        f = one();
    }
    if (which % 2 == 0) {
        auto options = attention_options<SDPA_attributes>(scores, which == 0);
        // With AUTO, a graph that this cuDNN cannot run would be refused as it is made.
        options.set_generate_stats(maybe()).set_implementation(Implementation::COMPOSITE);
        if (which == 0) return finish(graph.sdpa(q, k, v, options));
        if (which == 2) return finish(graph.sdpa_fp8(q, k, v, f, f, f, f, f, f, options));
        return finish(graph.sdpa_fp8(q, k, v, f, f, f, options));
    }
    Tensor const o = main(dims, which == 5 ? Type::NOT_SET : type), dO = main(dims, type);
    Tensor const stats = main({b, h, s, 1}, either(Type::FLOAT, Type::HALF, "FLOAT"));
    if (which == 1)
        return finish(
            graph.sdpa_backward(q, k, v, o, dO, stats, attention_options<SDPA_backward_attributes>(scores, true)), 3);
    auto const options = attention_options<SDPA_fp8_backward_attributes>(scores, false);
    if (which == 3)
        return finish(graph.sdpa_fp8_backward(q, k, v, o, dO, stats, f, f, f, f, f, f, f, f, f, f, f, f, options), 3);
    finish(graph.sdpa_fp8_backward(q, q, k, k, v, o, o, dO, dO, stats, f, f, f, f, f, f, f, options), 3);
}

}  // namespace support
