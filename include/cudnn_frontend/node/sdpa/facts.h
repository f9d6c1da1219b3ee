// What the rules may ask about one pass of attention.
#pragma once

#include "../../core/enums.h"
#include "../../model/fault.h"

namespace cudnn_frontend::detail {

/// A size or an architecture of 0 is unknown, and no rule refuses what it does not know.
/// The generated support table shows these names.
struct AttentionFacts : Facts {
    /// The passes that a row is about.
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

    int64_t sm = 0;      ///< 10 * major + minor.
    int64_t usable = 0;  ///< The lower of `version` and that of the headers.
    int64_t b = 0, hq = 0, hk = 0, hv = 0, sq = 0, skv = 0, d = 0, dv = 0;

    bool backward = false, half = false, fp8 = false, e5m2 = false, mx = false;
    bool bf16_out = false, wide_out = false;           ///< FP8 with a BFLOAT16, or any 16-bit, result or O.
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
    bool activation_gradient = false;  ///< score_mod_bprop has the gradient of an activation.
    bool row_operand = false;          ///< score_mod reads a tensor with one row for all queries, and several columns.
    bool indices = false, operands = false;  ///< score_mod generates an index; it reads an array.
    bool composite = false;                  ///< That implementation is asked for.
    double scale = 1;                        ///< Its value, if the graph holds it.
    double depth = 0;                        ///< The largest finite size that the bias or score_mod may add to a score.
    bool host_factor = false;  ///< A scale of FP8 that the backward kernel reads from memory is passed by value.
    bool host_scale = false, device_scale = false;  ///< It is a tensor whose value is not known yet.
    bool lone_factor = false;                       ///< There is none, and score_mod is one multiplication.
    bool ragged_q = false;                          ///< Q or O is ragged.
    bool long_stride = false;                       ///< It also has a batch stride beyond the span of a sequence.
    bool dense_v = false, dense_input = false;      ///< V, or any of Q, K, V and dO, is neither ragged nor paged.
    int64_t v_page = 0;                             ///< The tokens in a page of V.
    bool odd_pages = false;                         ///< Those in a page of K or V are no power of two.
    bool deterministic = false, dynamic_shapes = false, float_compute = true;

    /// 9 for SM 9.x.
    int64_t arch() const { return sm / 10; }
    bool below(int64_t first_sm) const { return sm > 0 && sm < first_sm; }
    /// Whether this is a machine on which the tests ran the pairs of options that others refuse.
    bool is_tried() const { return arch() == 9 && version >= 91400; }
    bool bounded() const { return left || right; }
    bool grouped() const { return hk != hq || hv != hq; }
    bool dims(int64_t qk, int64_t v) const { return d == qk && dv == v; }
    int64_t widest() const { return d > dv ? d : dv; }

    /// Whether the scale is the last factor before the masks, where kernels fold it into the softmax.
    bool folds_scale() const { return !bias && !alibi && !score_mod; }

    /// Whether a kernel's grid would have more than 65535 blocks along an axis.
    bool too_many() const { return b > 65535 || hq > 65535 || (sq == 1 && !backward && b * hq > 65535); }

    /// Whether a part of the batch or of the heads cannot be computed on its own.
    bool indivisible() const {
        return (philox && dropout) || score_mod || dbias || dsink || fp8 || block_mask ||
               (hq > 65535 && (alibi || hk != hv || hq / (hk > 0 ? hk : 1) > 65535));
    }

    /// MXFP8 is never widened.
    bool shows(Fault const& row) const {
        return (row.scope >> (backward + 2 * fp8) & 1) != 0 && !(mx && row.cure == Cure::WIDEN) && row.matches(*this);
    }
};

}  // namespace cudnn_frontend::detail
