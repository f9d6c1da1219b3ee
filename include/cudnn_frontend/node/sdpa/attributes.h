// The options of attention. Forward and backward, 16-bit and FP8 share one set of data.
#pragma once

#include "../../model/node.h"

namespace cudnn_frontend {
namespace detail {

// X(name, type that the tensor must have, or NOT_SET). The names are also the JSON keys.
// clang-format off
#define CUDNN_FRONTEND_ATTENTION_INPUTS(X) \
    X(Q, NOT_SET) X(K, NOT_SET) X(V, NOT_SET) X(O, NOT_SET) X(dO, NOT_SET) X(Stats, FLOAT) X(Attn_scale, FLOAT) \
    X(Bias, NOT_SET) X(SEQ_LEN_Q, INT32) X(SEQ_LEN_KV, INT32) X(CU_SEQ_LEN_Q, INT32) X(CU_SEQ_LEN_KV, INT32) \
    X(Seed, INT64) X(Offset, INT64) X(Dropout_mask, NOT_SET) X(Dropout_scale, NOT_SET) X(Dropout_scale_inv, NOT_SET) \
    X(SINK_TOKEN, FLOAT) X(Page_table_K, INT32) X(Page_table_V, INT32) X(Block_mask, UINT8) \
    X(Q_T, NOT_SET) X(K_T, NOT_SET) X(dO_T, NOT_SET) X(dO_f16, NOT_SET) \
    X(Descale_Q, FLOAT) X(Descale_K, FLOAT) X(Descale_V, FLOAT) X(Descale_O, FLOAT) X(Descale_dO, FLOAT) \
    X(Descale_Q_T, FLOAT) X(Descale_K_T, FLOAT) X(Descale_dO_T, FLOAT) X(Descale_S, FLOAT) X(Descale_dP, FLOAT) \
    X(Scale_S, FLOAT) X(Scale_O, FLOAT) X(Scale_dQ, FLOAT) X(Scale_dK, FLOAT) X(Scale_dV, FLOAT) X(Scale_dP, FLOAT)
#define CUDNN_FRONTEND_ATTENTION_OUTPUTS(X) \
    X(O, NOT_SET) X(Stats, FLOAT) X(Amax_S, FLOAT) X(Amax_O, FLOAT) X(dQ, NOT_SET) X(dK, NOT_SET) X(dV, NOT_SET) \
    X(Amax_dQ, FLOAT) X(Amax_dK, FLOAT) X(Amax_dV, FLOAT) X(Amax_dP, FLOAT) \
    X(Max, FLOAT) X(Sum_exp, FLOAT) X(RNG_DUMP, NOT_SET) X(dBias, NOT_SET) X(DSINK_TOKEN, FLOAT)

#define CUDNN_FRONTEND_PORT(name, type) name,
enum class AttentionInput { CUDNN_FRONTEND_ATTENTION_INPUTS(CUDNN_FRONTEND_PORT) };
enum class AttentionOutput { CUDNN_FRONTEND_ATTENTION_OUTPUTS(CUDNN_FRONTEND_PORT) };
#undef CUDNN_FRONTEND_PORT

#define CUDNN_FRONTEND_PORT(name, type) {#name, Port::LINK, DataType_t::type},
inline constexpr Port ATTENTION_INPUTS[] = {CUDNN_FRONTEND_ATTENTION_INPUTS(CUDNN_FRONTEND_PORT)};
inline constexpr Port ATTENTION_OUTPUTS[] = {CUDNN_FRONTEND_ATTENTION_OUTPUTS(CUDNN_FRONTEND_PORT)};
#undef CUDNN_FRONTEND_PORT
#undef CUDNN_FRONTEND_ATTENTION_INPUTS
#undef CUDNN_FRONTEND_ATTENTION_OUTPUTS
// clang-format on

inline Port const& port_of(AttentionInput key) { return ATTENTION_INPUTS[static_cast<size_t>(key)]; }
inline Port const& port_of(AttentionOutput key) { return ATTENTION_OUTPUTS[static_cast<size_t>(key)]; }

struct AttentionOptions {
    std::optional<double> scale;
    std::optional<double> dropout;
    std::optional<int64_t> left_bound;
    std::optional<int64_t> right_bound;
    std::optional<int64_t> max_seq_len_kv;
    std::optional<int64_t> total_q;
    std::optional<int64_t> total_kv;
    DiagonalAlignment_t alignment = DiagonalAlignment_t::TOP_LEFT;
    AttentionImplementation_t implementation = AttentionImplementation_t::AUTO;
    bool padding = false;
    bool alibi = false;
    bool stats = false;
    bool stats_log2 = false;
    bool unfuse_fma = false;
    bool deterministic = false;
    bool raises_lowest = false;  ///< Set only by a cure.
    Subgraph score_mod;
    Subgraph score_mod_bprop;
};

struct AttentionData : CommonAttributes {
    using input_names = AttentionInput;
    using output_names = AttentionOutput;
    Ports<input_names::Scale_dP> inputs;
    Ports<output_names::DSINK_TOKEN> outputs;
    AttentionOptions _options;

    CUDNN_FRONTEND_OUTLINED AttentionData() = default;
    CUDNN_FRONTEND_OUTLINED AttentionData(AttentionData const&) = default;
    CUDNN_FRONTEND_OUTLINED AttentionData& operator=(AttentionData const&) = default;
    CUDNN_FRONTEND_OUTLINED ~AttentionData() = default;
};

/// The setters that every kind of attention has.
template <class Self>
class AttentionAttributes : public Attributes<Self, AttentionData> {
public:
    /// Multiplies the scores. Without it the scale is 1, not 1/sqrt(D).
    Self& set_attn_scale(Tensor const& scale) { return bind(AttentionInput::Attn_scale, scale); }
    Self& set_attn_scale(float scale) { return this->assign(options().scale, scale); }

    /// True means top-left alignment and a right bound of 0. False changes nothing.
    Self& set_causal_mask(bool value) { return causal(value, DiagonalAlignment_t::TOP_LEFT); }

    /// True means bottom-right alignment and a right bound of 0. False changes nothing.
    Self& set_causal_mask_bottom_right(bool value) { return causal(value, DiagonalAlignment_t::BOTTOM_RIGHT); }

    Self& set_diagonal_alignment(DiagonalAlignment_t value) { return this->assign(options().alignment, value); }

    /// Hides the keys more than `bound` right of the diagonal.
    Self& set_diagonal_band_right_bound(int64_t bound) { return this->assign(options().right_bound, bound); }

    /// Keeps `bound` keys up to and including the diagonal, and hides those left of them.
    Self& set_diagonal_band_left_bound(int64_t bound) { return this->assign(options().left_bound, bound); }
    Self& set_sliding_window_length(int64_t length) { return set_diagonal_band_left_bound(length); }

    /// Hides what lies beyond each sequence's length. The lengths are INT32 [B,1,1,1].
    Self& set_padding_mask(bool value) { return this->assign(options().padding, value); }
    Self& set_seq_len_q(Tensor const& lengths) { return bind(AttentionInput::SEQ_LEN_Q, lengths); }
    Self& set_seq_len_kv(Tensor const& lengths) { return bind(AttentionInput::SEQ_LEN_KV, lengths); }

    /// Upper bounds on the tokens of ragged tensors. They shrink the backward pass's workspace.
    Self& set_max_total_seq_len_q(int64_t tokens) { return this->assign(options().total_q, tokens); }
    Self& set_max_total_seq_len_kv(int64_t tokens) { return this->assign(options().total_kv, tokens); }

    /// Added to the scaled scores. It broadcasts where a dim is 1.
    Self& set_bias(Tensor const& bias) { return bind(AttentionInput::Bias, bias); }

    /// Needs a right bound of 0.
    Self& set_alibi_mask(bool value) { return this->assign(options().alibi, value); }

    /// Drops each probability with chance `probability`. Backward takes the seed and offset that forward had.
    Self& set_dropout(float probability, Tensor const& seed, Tensor const& offset) {
        options().dropout = probability;
        bind(AttentionInput::Seed, seed);
        return bind(AttentionInput::Offset, offset);
    }

    /// An output that receives the dropout mask.
    Self& set_rng_dump(Tensor const& dump) { return bind(AttentionOutput::RNG_DUMP, dump); }

    /// FLOAT [1,H,1,1]: one more logit in each softmax, which takes probability but has no value.
    Self& set_sink_token(Tensor const& sink) { return bind(AttentionInput::SINK_TOKEN, sink); }

    /// `modify(graph, scores)` adds operations to `graph` and returns the new scores. It runs during `validate()`.
    Self& set_score_mod(ScoreMod const& modify) { return this->assign(options().score_mod.callback, modify); }

protected:
    AttentionOptions& options() { return this->_options; }
    Self& bind(AttentionInput key, Tensor const& tensor) { return this->assign(this->inputs[key], tensor); }
    Self& bind(AttentionOutput key, Tensor const& tensor) { return this->assign(this->outputs[key], tensor); }

private:
    Self& causal(bool value, DiagonalAlignment_t alignment) {
        return value ? set_diagonal_alignment(alignment).set_diagonal_band_right_bound(0) : static_cast<Self&>(*this);
    }
};

template <class Self>
class AttentionBackwardAttributes : public AttentionAttributes<Self> {
public:
    using AttentionAttributes<Self>::set_dropout;

    /// The user's own mask, with 1/(1-p) and 1-p.
    Self& set_dropout(Tensor const& mask, Tensor const& scale, Tensor const& scale_inv) {
        this->bind(AttentionInput::Dropout_mask, mask);
        this->bind(AttentionInput::Dropout_scale, scale);
        return this->bind(AttentionInput::Dropout_scale_inv, scale_inv);
    }

    /// The same bits on every run, at the cost of workspace. Refused where cuDNN cannot promise it.
    Self& set_deterministic_algorithm(bool value) { return this->assign(this->options().deterministic, value); }

    /// An output: the gradient of the sink.
    Self& set_dsink_token(Tensor const& gradient) { return this->bind(AttentionOutput::DSINK_TOKEN, gradient); }
};

}  // namespace detail

namespace graph {

class SDPA_attributes : public detail::AttentionAttributes<SDPA_attributes> {
public:
    using AttentionAttributes::set_dropout;

    /// Also return Stats, the log-sum-exp of each row, which the backward pass needs.
    SDPA_attributes& set_generate_stats(bool value) { return assign(_options.stats, value); }
    SDPA_attributes& set_is_inference(bool value) { return set_generate_stats(!value); }

    /// Stats in base 2. Needs cuDNN 9.27; the backward pass still takes natural logarithms.
    SDPA_attributes& set_stats_use_log2(bool value) { return assign(_options.stats_log2, value); }

    /// Outputs shaped like Stats: each row's largest score, and its sum of exponentials.
    SDPA_attributes& set_logit_max(detail::Tensor const& max) { return bind(output_names::Max, max); }
    SDPA_attributes& set_score_sum_exp(detail::Tensor const& sum) { return bind(output_names::Sum_exp, sum); }

    /// [B+1,1,1,1] prefix sums from 0, in place of the lengths. They need cuDNN 9.24.
    SDPA_attributes& set_cu_seq_len_q(detail::Tensor const& sums) { return bind(input_names::CU_SEQ_LEN_Q, sums); }
    SDPA_attributes& set_cu_seq_len_kv(detail::Tensor const& sums) { return bind(input_names::CU_SEQ_LEN_KV, sums); }

    /// The user's own mask, with 1/(1-p).
    SDPA_attributes& set_dropout(detail::Tensor const& mask, detail::Tensor const& scale) {
        return bind(input_names::Dropout_mask, mask).bind(input_names::Dropout_scale, scale);
    }

    /// With a table, INT32 [B,1,pages,1], K or V is a container [blocks,H,block size,D].
    SDPA_attributes& set_paged_attention_k_table(detail::Tensor const& t) { return bind(input_names::Page_table_K, t); }
    SDPA_attributes& set_paged_attention_v_table(detail::Tensor const& t) { return bind(input_names::Page_table_V, t); }
    SDPA_attributes& set_paged_attention_max_seq_len_kv(int64_t length) {
        return assign(_options.max_seq_len_kv, length);
    }

    /// UINT8, one bit for each 128 x 128 tile of the scores; 1 keeps it.
    SDPA_attributes& set_block_mask(detail::Tensor const& mask) { return bind(input_names::Block_mask, mask); }

    SDPA_attributes& set_implementation(AttentionImplementation_t value) {
        return assign(_options.implementation, value);
    }

    /// Round the softmax's multiply and add separately. Only the unified implementation on SM10x heeds it.
    SDPA_attributes& set_unfuse_fma(bool value) { return assign(_options.unfuse_fma, value); }
};

class SDPA_backward_attributes : public detail::AttentionBackwardAttributes<SDPA_backward_attributes> {
public:
    /// An output: the gradient of the bias.
    SDPA_backward_attributes& set_dbias(detail::Tensor const& gradient) { return bind(output_names::dBias, gradient); }

    /// Maps the gradient of score_mod's result to that of its input. It may use tensors that score_mod made.
    SDPA_backward_attributes& set_score_mod_bprop(detail::ScoreMod const& modify) {
        return assign(_options.score_mod_bprop.callback, modify);
    }
};

class SDPA_fp8_backward_attributes : public detail::AttentionBackwardAttributes<SDPA_fp8_backward_attributes> {};

using SDPA_fp8_attributes = SDPA_attributes;
using Scaled_dot_product_flash_attention_attributes = SDPA_attributes;
using Scaled_dot_product_flash_attention_backward_attributes = SDPA_backward_attributes;

}  // namespace graph
}  // namespace cudnn_frontend
