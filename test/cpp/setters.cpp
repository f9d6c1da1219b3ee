// No setter is forgotten by `describe`: each one changes the key, and comes back from JSON.
#include "support.h"

using namespace support;

namespace {

/// After each change, adds the operation to a new graph. The graph need not be valid.
class Changes {
public:
    explicit Changes(std::function<void(Graph&)> add) : add_(std::move(add)) { note(); }

    void note() {
        Graph graph = typed_graph(), copy;
        add_(graph);
        CHECK(keys_.insert(graph.key()).second);
        REQUIRE_OK(copy.deserialize(json::parse(graph.print())));
        CHECK(copy.print() == graph.print());
        CHECK(copy.key() == graph.key());
    }

private:
    std::function<void(Graph&)> add_;
    std::set<size_t> keys_;
};

#define CHANGE(...)         \
    do {                    \
        INFO(#__VA_ARGS__); \
        __VA_ARGS__;        \
        changes.note();     \
    } while (false)

/// Declares `o`, and has `changes` add the operation with it.
#define OPTIONS(Class, ...) \
    Class o;                \
    Changes changes([&](Graph& g) { g.__VA_ARGS__; })

Tensor loose_tensor() {
    Graph graph;
    return input(graph, "x", {2, 4, 8, 8});
}

template <class Options>
void change_shared_attention_options(Options& o, Changes& changes, Tensor const& x) {
    CHANGE(o.set_attn_scale(0.5F));
    CHANGE(o.set_attn_scale(x));
    CHANGE(o.set_causal_mask(true));
    CHANGE(o.set_causal_mask_bottom_right(true));
    CHANGE(o.set_diagonal_band_right_bound(3));
    CHANGE(o.set_diagonal_band_left_bound(3));
    CHANGE(o.set_padding_mask(true));
    CHANGE(o.set_seq_len_q(x));
    CHANGE(o.set_seq_len_kv(x));
    CHANGE(o.set_max_total_seq_len_q(3));
    CHANGE(o.set_max_total_seq_len_kv(3));
    CHANGE(o.set_bias(x));
    CHANGE(o.set_alibi_mask(true));
    CHANGE(o.set_dropout(0.5F, nullptr, nullptr));
    CHANGE(o.set_dropout(0.5F, x, nullptr));
    CHANGE(o.set_dropout(0.5F, x, x));
    CHANGE(o.set_rng_dump(x));
    CHANGE(o.set_sink_token(x));
}

}  // namespace

TEST_CASE("every setter of a tensor and of a graph is saved, and is in the key", "[setters]") {
    Tensor const x = loose_tensor();
    std::function<void(Graph&)> setting = [](Graph&) {};
    Changes changes([&](Graph& g) { g.pointwise(x, loose_tensor(), op(Mode::ADD)), setting(g); });
    CHANGE(x->set_dim({2, 4, 8, 1}));
    CHANGE(x->set_stride({1, 2, 8, 64}));
    CHANGE(x->set_data_type(Type::INT8));
    CHANGE(x->set_uid(0));
    CHANGE(x->set_uid(INT64_MIN));
    CHANGE(x->set_alignment(4));
    CHANGE(x->set_reordering_type(fe::TensorReordering_t::INT8x32));
    CHANGE(x->set_vector_count_and_dimension(4, -1));
    CHANGE(x->set_vector_count_and_dimension(4, 1));
    CHANGE(x->set_ragged_offset(loose_tensor()));
    CHANGE(x->get_ragged_offset()->set_data_type(Type::INT64));
    CHANGE(x->set_ragged_offset_multiplier(2));
    CHANGE(x->set_is_virtual(true));
    CHANGE(x->set_is_pass_by_value(true));
    CHANGE(x->set_compile_time_constant(1.0F));
    CHANGE(x->set_compile_time_constant(1.0));
    CHANGE(*x = Tensor_attributes(0.0F));
    CHANGE(*x = Tensor_attributes(-0.0F));
    CHANGE(*x = Tensor_attributes(NAN));
    CHANGE(*x = Tensor_attributes(0.1));
    CHANGE(*x = Tensor_attributes(std::nextafter(0.1, 1.0)));
    CHANGE(*x = Tensor_attributes(__float2half(0.1F)));
    CHANGE(*x = Tensor_attributes(__float2bfloat16(0.1F)));
    CHANGE(*x = Tensor_attributes(INT32_MIN));
    CHANGE(*x = Tensor_attributes(int64_t{INT64_MAX}));
    CHANGE(*x = Tensor_attributes(int64_t{INT64_MAX - 1}));
    CHANGE(x->set_dim({1}).set_stride({1}));  // It no longer takes the rank of the other input.
    CHANGE(setting = [](Graph& g) { g.set_io_data_type(Type::FLOAT); });
    CHANGE(setting = [](Graph& g) { g.set_intermediate_data_type(Type::HALF); });
    CHANGE(setting = [](Graph& g) { g.set_compute_data_type(Type::HALF); });
    CHANGE(setting = [](Graph& g) { g.set_sm_count(8); });
    CHANGE(setting = [](Graph& g) { g.set_sm_version(80); });
    CHANGE(setting = [](Graph& g) { g.set_dynamic_shape_enabled(true); });
    CHANGE(setting = [](Graph& g) { g.set_override_shape_enabled(true); });
}

TEST_CASE("every setter of an operation is saved, and is in the key", "[setters]") {
    Tensor const x = loose_tensor();
    SECTION("pointwise") {
        OPTIONS(Pointwise_attributes, pointwise(x, o));
        CHANGE(o.set_compute_data_type(Type::DOUBLE));
        CHANGE(o.set_mode(Mode::RELU_FWD));
        CHANGE(o.set_axis(0));
        CHANGE(o.set_relu_lower_clip(0));
        CHANGE(o.set_relu_upper_clip(0));
        CHANGE(o.set_relu_lower_clip_slope(0));
        CHANGE(o.set_elu_alpha(0));
        CHANGE(o.set_softplus_beta(0));
        CHANGE(o.set_swish_beta(0));
    }
    SECTION("matmul") {
        OPTIONS(Matmul_attributes, matmul(x, x, o));
        CHANGE(o.set_m_override(x));
        CHANGE(o.set_n_override(x));
        CHANGE(o.set_k_override(x));
        CHANGE(o.set_padding(-HUGE_VAL));
    }
    SECTION("matmul_fp8, whose compute type is FLOAT whatever the graph's") {
        OPTIONS(Matmul_fp8_attributes, set_compute_data_type(Type::HALF).matmul_fp8(x, x, x, x, x, o));
        CHANGE(o.set_compute_data_type(Type::HALF));
    }
    SECTION("reduction") {
        OPTIONS(Reduction_attributes, reduction(x, o));
        CHANGE(o.set_mode(fe::ReductionMode_t::MAX));
        CHANGE(o.set_group_offset(x));
        CHANGE(o.set_is_deterministic(true));
    }
    SECTION("reshape") {
        OPTIONS(Reshape_attributes, reshape(x, o));
        CHANGE(o.set_dim({512}));
        CHANGE(o.set_stride({2}));
        CHANGE(o.set_reshape_mode(fe::ReshapeMode_t::LOGICAL));
    }
    SECTION("transpose") {
        OPTIONS(Transpose_attributes, transpose(x, o));
        CHANGE(o.set_permutation({0, 1, 3, 2}));
    }
    SECTION("rng") {
        OPTIONS(Rng_attributes, rng(x, x, o));
        CHANGE(o.set_dim({512}));
        CHANGE(o.set_stride({2}));
        CHANGE(o.set_distribution(fe::RngDistribution_t::BERNOULLI));
        CHANGE(o.set_seed(0));
        CHANGE(o.set_bernoulli_probability(0));
    }
    SECTION("diagonal_band_mask") {
        OPTIONS(DiagonalBandMask_attributes, diagonal_band_mask(x, x, x, x, x, x, o));
        CHANGE(o.set_comparison_mode(Mode::CMP_LE));
    }
    SECTION("block_scale_dequantize") {
        OPTIONS(Block_scale_dequantize_attributes, block_scale_dequantize(x, x, o));
        CHANGE(o.set_block_size(32, 1));
        CHANGE(o.set_is_negative_scale(true));
    }
    SECTION("block_scale_quantize") {
        OPTIONS(Block_scale_quantize_attributes, block_scale_quantize(x, o));
        CHANGE(o.set_block_size(32));
        CHANGE(o.set_axis(0));
        CHANGE(o.set_transpose(true));
    }
    SECTION("the convolutions") {
        OPTIONS(Conv_fprop_attributes, conv_fprop(x, x, o));
        CHANGE(o.set_pre_padding({1, 1}));
        CHANGE(o.set_post_padding({1, 1}));
        CHANGE(o.set_stride({1, 1}));
        CHANGE(o.set_dilation({1, 1}));
        CHANGE(o.set_convolution_mode(fe::ConvolutionMode_t::CONVOLUTION));
    }
    SECTION("resample") {
        OPTIONS(Resample_attributes, resample(x, o));
        std::vector<cudnnFraction_t> const halves{{1, 2}, {1, 2}};
        CHANGE(o.set_resampling_mode(fe::ResampleMode_t::MAXPOOL));
        CHANGE(o.set_padding_mode(fe::PaddingMode_t::ZERO_PAD));
        CHANGE(o.set_generate_index(false));
        CHANGE(o.set_generate_index(true));
        CHANGE(o.set_window({1, 1}));
        CHANGE(o.set_window(halves));
        CHANGE(o.set_stride(halves));
        CHANGE(o.set_pre_padding(halves));
        CHANGE(o.set_post_padding(halves));
    }
    SECTION("slice") {
        OPTIONS(Slice_attributes, slice(x, o));
        CHANGE(o.set_slices({{0, 2}}));
        CHANGE(o.set_slices({{1, 2}}));
        CHANGE(o.set_slices({{1, 3}}));
        CHANGE(o.set_strides({2}));
    }
    SECTION("concatenate") {
        OPTIONS(Concatenate_attributes, concatenate({x, x}, o));
        CHANGE(o.set_axis(0));
        CHANGE(o.set_in_place_index(0));
    }
    SECTION("moe_grouped_matmul") {
        OPTIONS(Moe_grouped_matmul_attributes, moe_grouped_matmul(x, x, x, x, x, o));
        CHANGE(o.set_mode(fe::MoeGroupedMatmulMode_t::GATHER));
        CHANGE(o.set_top_k(2));
    }
    SECTION("rope") {
        OPTIONS(RoPE_attributes, rope(x, x, o));
        CHANGE(o.set_output_scale(0.1F));
        CHANGE(o.set_rope_dim(4));
    }
    SECTION("the forward norms") {
        OPTIONS(Rmsnorm_attributes, rmsnorm(x, x, o));
        CHANGE(o.set_forward_phase(fe::NormFwdPhase_t::INFERENCE));
        CHANGE(o.set_epsilon(1e-5F));
        CHANGE(o.set_epsilon(1e-6F));
        CHANGE(o.set_epsilon(x));
        CHANGE(o.set_bias(x));
    }
    SECTION("the backward norms") {
        OPTIONS(Layernorm_backward_attributes, layernorm_backward(x, x, x, o));
        CHANGE(o.set_epsilon(1e-5F));
        CHANGE(o.set_saved_mean_and_inv_variance(x, nullptr));
        CHANGE(o.set_saved_mean_and_inv_variance(x, x));
    }
    SECTION("rmsnorm_backward") {
        OPTIONS(Rmsnorm_backward_attributes, rmsnorm_backward(x, x, x, x, o));
        CHANGE(o.has_dbias(true));
        CHANGE(o.has_dbias(false));
    }
    SECTION("batchnorm") {
        OPTIONS(Batchnorm_attributes, batchnorm(x, x, x, o));
        CHANGE(o.set_previous_running_stats(x, nullptr, nullptr));
        CHANGE(o.set_previous_running_stats(x, x, nullptr));
        CHANGE(o.set_previous_running_stats(x, x, x));
        CHANGE(o.set_peer_stats({x, x}));
    }
    SECTION("batchnorm_backward") {
        OPTIONS(Batchnorm_backward_attributes, batchnorm_backward(x, x, x, o));
        CHANGE(o.set_peer_stats({x, x}));
    }
    SECTION("bn_finalize") {
        OPTIONS(BN_finalize_attributes, bn_finalize(x, x, x, x, x, x, o));
        CHANGE(o.set_previous_running_stats(x, x, x));
    }
    SECTION("attention") {
        OPTIONS(SDPA_attributes, sdpa(x, x, x, o));
        CHANGE(o.set_implementation(Implementation::COMPOSITE));
        change_shared_attention_options(o, changes, x);
        CHANGE(o.set_generate_stats(true));
        CHANGE(o.set_stats_use_log2(true));
        CHANGE(o.set_logit_max(x));
        CHANGE(o.set_score_sum_exp(x));
        CHANGE(o.set_cu_seq_len_q(x));
        CHANGE(o.set_cu_seq_len_kv(x));
        CHANGE(o.set_dropout(x, nullptr));
        CHANGE(o.set_dropout(x, x));
        CHANGE(o.set_paged_attention_k_table(x));
        CHANGE(o.set_paged_attention_v_table(x));
        CHANGE(o.set_paged_attention_max_seq_len_kv(8));
        CHANGE(o.set_block_mask(x));
        CHANGE(o.set_unfuse_fma(true));
    }
    SECTION("attention's backward pass") {
        OPTIONS(SDPA_backward_attributes, sdpa_backward(x, x, x, x, x, x, o));
        change_shared_attention_options(o, changes, x);
        CHANGE(o.set_dropout(x, x, nullptr));
        CHANGE(o.set_dropout(x, x, x));
        CHANGE(o.set_deterministic_algorithm(true));
        CHANGE(o.set_dsink_token(x));
        CHANGE(o.set_dbias(x));
    }
    SECTION("callbacks") {
        SDPA_backward_attributes o;
        Changes changes([&](Graph& g) { g = Attention().backward(o); });
        CHANGE(o.set_score_mod(scaling_by(2)));
        CHANGE(o.set_score_mod_bprop(scaling_by(2)));
        CHANGE(o.set_score_mod_bprop(scaling_by(3)));
    }
}

#undef CHANGE
#undef OPTIONS
