// Applies the rules: which implementation runs, what is refused, and the support query.
#pragma once

#include "../../backend/cuda_api.h"
#include "../../model/shape.h"
#include "rules.h"

namespace cudnn_frontend {
namespace detail {

CUDNN_FRONTEND_OUTLINED inline bool applies(Cure cure, AttentionFacts const& facts) {
    for (auto const& rule : attention_rules()) {
        if (rule.cure == cure && facts.shows(rule)) return true;
    }
    return false;
}

/// The reasons of all matching rules with this cure, joined.
CUDNN_FRONTEND_COLD inline std::string reasons(Cure cure, AttentionFacts const& facts) {
    std::string text;
    for (auto const& rule : attention_rules()) {
        if (rule.cure == cure && facts.shows(rule))
            append(text, {text.empty() ? "" : "; and ", rule.reason, " [", rule.id, "]"});
    }
    return text;
}

/// What cuDNN is given once the tensors are widened and padded, which is what its limits apply to.
CUDNN_FRONTEND_OUTLINED inline AttentionFacts padded(AttentionFacts f) {
    if (applies(Cure::OWN_DSINK, f)) f.sink = f.dsink = false;
    if (applies(Cure::WIDEN, f)) {
        f.fp8 = f.packed_table = f.odd_pages = false;
        f.paged = f.paged && f.backward;
        f.sink = f.sink && f.backward;
    }
    if (applies(Cure::GATHER_PAGES, f)) f.paged = f.packed_table = f.odd_pages = false;
    if (applies(Cure::OWN_SOFTMAX, f)) f.sink = false;
    int64_t const multiple = f.fp8 ? 16 : 8;
    if (applies(Cure::PAD_HEAD_DIM, f)) {
        f.d = round_up(f.d, multiple);
        f.dv = round_up(f.dv, multiple);
        if (applies(Cure::PAD_HEAD_DIM, f)) f.d = f.dv = 256;
    }
    if (applies(Cure::UNPACK_ALL, f)) f.ragged = f.ragged_stats = f.offsets_64 = false;
    if (applies(Cure::PAD_QUERIES, f)) {
        f.sq = f.fp8 ? round_up(f.sq, multiple) : 2;
        // With no lengths, the added rows would move the diagonal or see no key.
        f.padding = f.padding || f.left || (f.right && f.bottom_right);
    }
    return f;
}

inline bool can_be_unified(AttentionFacts const& facts) {
    return !facts.backward && !applies(Cure::NOT_UNIFIED, facts);
}

inline bool has_implementation(AttentionFacts const& facts) {
    return !applies(Cure::NO_IMPLEMENTATION, facts) && (can_be_unified(facts) || !applies(Cure::NOT_COMPOSITE, facts));
}

CUDNN_FRONTEND_COLD inline std::string describe_machine(AttentionFacts const& facts) {
    return concat({facts.sm ? concat({"SM", facts.sm, "; "}) : "", "cuDNN ", versions().describe()});
}

/// Refuses, with each implementation's reason, unless `wanted` (for AUTO: any) can express the request.
CUDNN_FRONTEND_OUTLINED inline error_t check_implementation(AttentionFacts const& facts,
                                                            AttentionImplementation_t wanted) {
    bool const anywhere = !applies(Cure::NO_IMPLEMENTATION, facts);
    bool const try_unified = !facts.backward && wanted != AttentionImplementation_t::COMPOSITE;
    bool const try_composite = facts.backward || wanted != AttentionImplementation_t::UNIFIED;
    if (anywhere && try_unified && can_be_unified(facts)) return {};
    if (anywhere && try_composite && !applies(Cure::NOT_COMPOSITE, facts)) return {};

    std::string text = concat({"no implementation supports these attributes (", describe_machine(facts), ")"});
    if (try_unified) {
        append(text, {". UNIFIED: ", reasons(anywhere ? Cure::NOT_UNIFIED : Cure::NO_IMPLEMENTATION, facts)});
    }
    if (try_composite) {
        append(text, {". COMPOSITE: ", reasons(anywhere ? Cure::NOT_COMPOSITE : Cure::NO_IMPLEMENTATION, facts)});
    }
    return fail(error_code_t::GRAPH_NOT_SUPPORTED, {text});
}

}  // namespace detail

/// An attention call, for `attention_support`. A size of 0 is unknown, and is then taken to be no obstacle.
struct AttentionQuery {
    int sm = 0;                ///< 10 * major + minor. 0 is the current GPU.
    size_t cudnn_version = 0;  ///< 91900 for 9.19.0. 0 is the loaded cuDNN.
    DataType_t dtype = DataType_t::BFLOAT16;
    DataType_t output_dtype = DataType_t::NOT_SET;  ///< NOT_SET is `dtype`. FP8 may have 16-bit results.
    bool mxfp8 = false;                             ///< FP8 with block scales, not one scale for each tensor.

    int64_t batch = 0;
    int64_t heads = 0;
    int64_t kv_heads = 0;  ///< 0 is `heads`.
    int64_t seq_len_q = 0;
    int64_t seq_len_kv = 0;
    int64_t head_dim = 0;
    int64_t head_dim_v = 0;  ///< 0 is `head_dim`.

    bool is_training = false;  ///< Forward with Stats, and backward.
    bool deterministic = false;

    bool causal = false;
    bool bottom_right = false;   ///< The alignment of `causal` and `sliding_window`.
    int64_t sliding_window = 0;  ///< The left bound; 0 is none.
    int64_t right_bound = 0;     ///< With `causal`: how many keys past the diagonal are seen.
    bool padding_mask = false;
    bool ragged = false;        ///< Packed batches. Implies `padding_mask`, as the next three do.
    bool ragged_stats = false;  ///< Stats is packed too. Implies `ragged`.
    bool cu_seq_len = false;    ///< The forward pass takes prefix sums in place of lengths.
    bool paged = false;
    bool bias = false;
    bool bias_grad = false;  ///< Implies `bias`.
    bool alibi = false;
    bool dropout = false;
    bool sink = false;  ///< With its gradient in training.
    bool score_mod = false;
    bool block_mask = false;
    bool max_logit = false;        ///< The Max output.
    bool bias_one_row = false;     ///< The bias is broadcast along the queries, as a key padding mask is.
    bool bias_one_column = false;  ///< The bias is broadcast along the keys.
};

struct AttentionSupport {
    /// One entry for each rule that refused: its id, a colon and its reason.
    std::vector<std::string> reasons;

    explicit operator bool() const { return reasons.empty(); }
};

namespace detail {

inline AttentionFacts facts_of(AttentionQuery const& q, bool backward) {
    AttentionFacts f;
    f.sm = q.sm ? q.sm : current_sm_version();
    f.version = static_cast<int64_t>(q.cudnn_version ? q.cudnn_version : versions().running);
    auto const compiled = static_cast<int64_t>(get_compiled_version());
    f.usable = q.cudnn_version || f.version < compiled ? f.version : compiled;
    f.b = q.batch;
    f.hq = q.heads;
    f.hk = f.hv = q.kv_heads ? q.kv_heads : q.heads;
    f.sq = q.seq_len_q;
    f.skv = q.seq_len_kv;
    f.d = q.head_dim;
    f.dv = q.head_dim_v ? q.head_dim_v : q.head_dim;
    f.backward = backward;
    f.fp8 = is_8_bit_float(q.dtype);
    f.e5m2 = q.dtype == DataType_t::FP8_E5M2;
    f.mx = q.mxfp8;
    f.wide_out = f.fp8 && is_16_bit_float(q.output_dtype);
    f.bf16_out = f.fp8 && q.output_dtype == DataType_t::BFLOAT16;
    f.left = q.sliding_window > 0;
    f.right = q.causal;
    f.causal = q.causal && q.right_bound == 0;
    f.bottom_right = q.bottom_right;
    f.ragged = q.ragged || q.ragged_stats;
    f.ragged_stats = q.ragged_stats && q.is_training;
    f.padding = q.padding_mask || f.ragged || q.cu_seq_len || q.paged;
    f.cumulative = q.cu_seq_len && !backward;
    f.paged = q.paged;
    f.block_mask = q.block_mask;
    f.bias = q.bias || q.bias_grad;
    f.dbias = q.bias_grad && backward;
    f.column_bias = f.bias && q.bias_one_column;
    f.narrow_dbias = f.dbias && ((q.bias_one_row && f.sq != 1) || (q.bias_one_column && f.skv != 1));
    f.alibi = q.alibi;
    f.score_mod = q.score_mod;
    f.activation_gradient = f.scaled_gradient = q.score_mod && backward;
    f.philox = f.dropout = q.dropout;
    f.sink = q.sink;
    f.dsink = q.sink && backward;
    f.stats = q.is_training;
    f.max = q.max_logit && !backward;
    f.deterministic = q.deterministic;
    return f;
}

/// What is wrong with the question itself, or null.
inline char const* malformed(AttentionQuery const& q, AttentionFacts const& f) {
    if (!q.cudnn_version && !CUDNN_FRONTEND_HAS_ENTRY(cudnnGetVersion)) return "no-cudnn: no cuDNN is loaded";
    if (f.sm <= 0) return "no-gpu: there is no GPU to ask; give sm";
    if (!f.fp8 && (q.mxfp8 || !is_16_bit_float(q.dtype))) {
        return "type: attention takes HALF, BFLOAT16, FP8_E4M3 and FP8_E5M2, and MXFP8 only the last two";
    }
    bool const fp8_result = f.fp8 && is_8_bit_float(q.output_dtype);
    if (q.output_dtype != DataType_t::NOT_SET && q.output_dtype != q.dtype && !f.wide_out && !fp8_result) {
        return "output-type: the result has the type of the inputs, or for FP8 a 16-bit one";
    }
    for (int64_t size : {f.b, f.hq, f.hk, f.sq, f.skv, f.d, f.dv, q.sliding_window, q.right_bound}) {
        if (size < 0) return "size: sizes cannot be negative";
    }
    return f.hk > 0 && f.hq % f.hk != 0 ? "heads: the query heads must be a multiple of the KV heads" : nullptr;
}

}  // namespace detail

/// Whether cuDNN attention can be relied on for this call. It needs no GPU, handle or graph, and refuses what
/// `Graph::validate` would.
inline AttentionSupport attention_support(AttentionQuery const& query) {
    using detail::Cure;
    AttentionSupport support;
    detail::AttentionFacts const passes[] = {detail::padded(detail::facts_of(query, false)),
                                             detail::padded(detail::facts_of(query, true))};
    if (char const* fault = detail::malformed(query, detail::facts_of(query, false)))
        support.reasons.push_back(detail::concat({fault}));
    bool const implemented[] = {detail::has_implementation(passes[0]), detail::has_implementation(passes[1])};

    for (auto const& rule : detail::attention_rules()) {
        bool const is_form = rule.cure == Cure::NOT_UNIFIED || rule.cure == Cure::NOT_COMPOSITE;
        bool const refuses = rule.cure == Cure::NO_IMPLEMENTATION || rule.cure == Cure::REFUSE;
        bool matched = false;
        for (int pass = 0; pass < (query.is_training ? 2 : 1); ++pass) {
            bool const no_form = !implemented[pass] && !detail::applies(Cure::NO_IMPLEMENTATION, passes[pass]);
            matched = matched || ((refuses || (is_form && no_form)) && passes[pass].shows(rule));
        }
        char const* form = !is_form ? "" : rule.cure == Cure::NOT_UNIFIED ? "UNIFIED: " : "COMPOSITE: ";
        if (matched) support.reasons.push_back(detail::concat({rule.id, ": ", form, rule.reason}));
    }
    return support;
}

}  // namespace cudnn_frontend
