// What the support rules may ask about one pass of attention, and the form of a rule.
#pragma once

#include "../../core/enums.h"

namespace cudnn_frontend::detail {

/// A size or an architecture of 0 is unknown, and no rule refuses what it does not know.
/// The generated support table shows these names.
struct AttentionFacts {
    int64_t sm = 0;       ///< 10 * major + minor.
    int64_t version = 0;  ///< Of the running cuDNN.
    int64_t usable = 0;   ///< The lower of that and the headers' version.
    int64_t b = 0, hq = 0, hk = 0, hv = 0, sq = 0, skv = 0, d = 0, dv = 0;

    bool backward = false, fp8 = false, e5m2 = false, mx = false;
    bool bf16_out = false, wide_out = false;           ///< FP8 with a BFLOAT16, or any 16-bit, result.
    bool left = false, right = false, causal = false;  ///< The bounds that are set; causal is a right bound of 0.
    bool bottom_right = false;                         ///< That alignment, with or without a bound.
    bool padding = false, lengths = false, cumulative = false, mixed_lengths = false;
    bool ragged = false, ragged_stats = false, offsets_64 = false, offset_multiplier = false;
    bool paged = false, packed_table = false, block_mask = false;
    bool bias = false, dbias = false, alibi = false, score_mod = false;
    bool row_bias = false;           ///< The bias has one row for all queries, and more than one column.
    bool column_bias = false;        ///< The bias has one column for all keys.
    bool integer_score_mod = false;  ///< A pointwise operation of score_mod reads integers from the device.
    bool boolean_score_mod = false;  ///< One reads BOOLEANs from it.
    bool scaled_gradient = false;    ///< score_mod_bprop has operations.
    bool batch_scalars = false;      ///< The bias, or floats that score_mod reads, are [B,*,1,1] with B > 1.
    bool narrow_dbias = false;       ///< dBias is broadcast along the queries or the keys.
    bool philox = false;             ///< A dropout probability is set, even to 0.
    bool dropout = false, dropout_mask = false, rng_dump = false;
    bool sink = false, dsink = false;
    bool stats = false, max = false, sum_exp = false, stats_log2 = false, strided_stats = false;
    bool gradient_unlike_input = false;  ///< dQ, dK or dV has other strides than Q, K or V.
    bool gradient_own_offsets = false;   ///< K or V has Q's heads, and other ragged offsets than its gradient.
    bool gradient_own_step = false;      ///< It also has another stride from token to token.
    bool do_unlike_o = false, unfuse_fma = false;
    bool deterministic = false, dynamic_shapes = false, float_compute = true;

    /// 9 for SM 9.x.
    int64_t arch() const { return sm / 10; }
    bool below(int64_t first_sm) const { return sm > 0 && sm < first_sm; }
    bool bounded() const { return left || right; }
    bool grouped() const { return hk != hq || hv != hq; }
    bool dims(int64_t qk, int64_t v) const { return d == qk && dv == v; }
    int64_t widest() const { return d > dv ? d : dv; }
};

// What follows when a rule's condition holds.
// clang-format off
#define CUDNN_FRONTEND_LIST(X) \
    X(NO_IMPLEMENTATION, -1, 0) /* Neither form exists. */ \
    X(NOT_UNIFIED, -1, 0)       /* The unified form cannot express it. */ \
    X(NOT_COMPOSITE, -1, 0)     /* The composite form cannot express it. */ \
    X(REFUSE, -1, 0)            /* Validation and the support query refuse it. */ \
    X(AVOID, -1, 0)             /* Only the query refuses it: validation leaves the last word to cuDNN. */ \
    X(WARN, -1, 0)              /* It works for most inputs. Validation logs a warning. */ \
    /* Workarounds, which the expansion applies. */ \
    X(FULL_LENGTHS, -1, 0) X(ZERO_ACCUMULATOR, -1, 0) X(MASK_TWICE, -1, 0) X(DENSE_WORKSPACE, -1, 0) \
    X(FIXED_ENGINE, -1, 0) X(FULL_BIAS, -1, 0) X(SHUN_ENGINE_9, -1, 0) 
CUDNN_FRONTEND_ENUM(Effect, -1, CUDNN_FRONTEND_LIST)
#undef CUDNN_FRONTEND_LIST
// clang-format on

struct AttentionRule {
    enum Scope : unsigned {
        FORWARD_16 = 1,
        BACKWARD_16 = 2,
        FORWARD_8 = 4,
        BACKWARD_8 = 8,
        ALL_16 = FORWARD_16 | BACKWARD_16,
        ALL_8 = FORWARD_8 | BACKWARD_8,
        FORWARD = FORWARD_16 | FORWARD_8,
        BACKWARD = BACKWARD_16 | BACKWARD_8,
        ALL = FORWARD | BACKWARD,
    };

    char const* id;
    Effect effect;
    unsigned scope;
    bool (*holds)(AttentionFacts const&);
    char const* condition;  ///< `holds`, as text.
    char const* reason;
    char const* source;

    bool matches(AttentionFacts const& facts) const {
        return (scope & (1U << (facts.backward + 2 * facts.fp8))) != 0 && holds(facts);
    }
};

}  // namespace cudnn_frontend::detail
