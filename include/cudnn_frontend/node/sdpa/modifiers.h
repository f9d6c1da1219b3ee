// The score modifiers. Each exists once: forward, backward, FP8 and users' callbacks all call these.
// cuDNN finds its kernels by matching these very steps, so none can be simplified.
#pragma once

#include <limits>

#include "../diagonal_band_mask.h"

namespace cudnn_frontend::detail {

/// What a hidden score becomes. Kernels handle -inf from 9.10.
inline Tensor hidden_score(Builder& b) {
    return b.f32(versions().running >= 91000 ? -std::numeric_limits<double>::infinity() : -double{FLT_MAX});
}

/// Per-sequence lengths, or their prefix sums. All may be null.
struct Lengths {
    Tensor q, kv;
    Tensor cumulative_q, cumulative_kv;

    bool given() const { return q || cumulative_q; }
};

CUDNN_FRONTEND_OUTLINED inline Tensor mask_padding(Builder& b, Tensor const& x, Lengths const& lengths) {
    using Mode = PointwiseMode_t;
    Tensor const rows = b.apply_in(DataType_t::BOOLEAN, Mode::CMP_LT, b.index(x, 2, DataType_t::INT32), lengths.q);
    Tensor const columns = b.apply_in(DataType_t::BOOLEAN, Mode::CMP_LT, b.index(x, 3, DataType_t::INT32), lengths.kv);
    Tensor const keep = b.apply_in(DataType_t::BOOLEAN, Mode::LOGICAL_AND, rows, columns);
    return b.select(x, hidden_score(b), keep);
}

struct Band {
    DiagonalAlignment_t alignment;
    std::optional<int64_t> left, right;
    int64_t sq, skv;
};

/// The right bound and then the left one, each as its own mask.
CUDNN_FRONTEND_OUTLINED inline Tensor mask_band(Builder& b, Tensor x, Band const& band, Lengths const& lengths) {
    using In = DiagonalBandMaskNode::In;
    bool const bottom_right = band.alignment == DiagonalAlignment_t::BOTTOM_RIGHT;
    for (bool const left : {false, true}) {
        if (!(left ? band.left : band.right)) continue;
        // A wider bound hides nothing more, and would overflow the kernel's 32-bit indices.
        int64_t const widest = band.sq > 0 ? band.sq + band.skv : INT32_MAX / 2;
        int64_t bound = left ? *band.left : *band.right;
        bound = bound < widest ? bound : widest;

        auto* mask = new DiagonalBandMaskNode;
        b.add(mask);
        mask->a.set_comparison_mode(left ? PointwiseMode_t::CMP_GT : PointwiseMode_t::CMP_GE);
        mask->port(In::X) = x;
        mask->port(In::B) = hidden_score(b);
        if (bottom_right && lengths.given()) {
            mask->port(In::SEQ_LEN_Q) = lengths.q;
            mask->port(In::SEQ_LEN_KV) = lengths.kv;
            mask->port(In::CU_SEQ_LEN_Q) = lengths.cumulative_q;
            mask->port(In::CU_SEQ_LEN_KV) = lengths.cumulative_kv;
            if (left) mask->port(In::LeftBound) = b.i32(bound);
        } else if (left) {
            mask->port(In::LeftBound) = b.f32(static_cast<double>(bottom_right ? bound - band.skv + band.sq : bound));
        } else if (bottom_right) {
            mask->port(In::SEQ_LEN_Q) = b.i32(band.sq);
            mask->port(In::SEQ_LEN_KV) = b.i32(band.skv);
        }
        if (!left && bound != 0) mask->port(In::ShiftRightBound) = b.i32(bound);
        x = mask->port(DiagonalBandMaskNode::Out::Y) = b.temporary(data(x).dim);
    }
    return x;
}

CUDNN_FRONTEND_OUTLINED inline Tensor add_alibi(Builder& b, Tensor const& x, Tensor const& slopes) {
    Tensor const rows = b.index(x, 2, DataType_t::INT32);
    Tensor const distance = b.apply_in(DataType_t::INT32, PointwiseMode_t::SUB, b.index(x, 3, DataType_t::INT32), rows);
    return b.apply(PointwiseMode_t::ADD, x, b.apply(PointwiseMode_t::MUL, distance, slopes));
}

/// The slope of one head, as in Press et al., "Train Short, Test Long".
inline float alibi_slope(int64_t head, int64_t heads) {
    int64_t power = 1;
    while (power * 2 <= heads) power *= 2;
    float const step = head < power ? static_cast<float>(head + 1) : static_cast<float>(head - power) + 0.5F;
    return std::exp2(-8.0F * step / static_cast<float>(power));
}

}  // namespace cudnn_frontend::detail
