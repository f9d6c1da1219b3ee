// Replaces the elements on one side of a diagonal of the last two axes.
#pragma once

#include "builder.h"

namespace cudnn_frontend {
namespace detail {
class DiagonalBandMaskNode;
}

namespace graph {

/// With offset = seq_len_kv - seq_len_q, or 0 without them, an element is kept where `column + left_bound - offset`
/// compares true to its row or, with no left bound, where `row + offset + shift_right_bound` does to its column.
class DiagonalBandMask_attributes : public detail::Attributes<DiagonalBandMask_attributes> {
public:
    enum class input_names { X, SEQ_LEN_Q, SEQ_LEN_KV, LeftBound, ShiftRightBound, B, CU_SEQ_LEN_Q, CU_SEQ_LEN_KV };
    enum class output_names { Y };
    detail::Ports<input_names::CU_SEQ_LEN_KV> inputs;
    detail::Ports<output_names::Y> outputs;

    DiagonalBandMask_attributes& set_comparison_mode(PointwiseMode_t mode) { return assign(comparison_, mode); }
    PointwiseMode_t get_comparison_mode() const { return comparison_; }

private:
    friend class detail::DiagonalBandMaskNode;
    PointwiseMode_t comparison_ = PointwiseMode_t::CMP_GT;
};

}  // namespace graph

namespace detail {

class DiagonalBandMaskNode final : public NodeOf<graph::DiagonalBandMask_attributes> {
public:
    Node* clone() const override { return new DiagonalBandMaskNode(*this); }

    explicit DiagonalBandMaskNode(graph::DiagonalBandMask_attributes const& attributes = {})
        : NodeOf("diagonal_band_mask", attributes) {}

    void describe(Fields& f) override {
        f.input("X", port(In::X));
        f.input("B", port(In::B));
        f.optional_input("SEQ_LEN_Q", port(In::SEQ_LEN_Q));
        f.optional_input("SEQ_LEN_KV", port(In::SEQ_LEN_KV));
        f.optional_input("CU_SEQ_LEN_Q", port(In::CU_SEQ_LEN_Q));
        f.optional_input("CU_SEQ_LEN_KV", port(In::CU_SEQ_LEN_KV));
        f.optional_input("LeftBound", port(In::LeftBound));
        f.optional_input("ShiftRightBound", port(In::ShiftRightBound));
        f.result("Y", port(Out::Y));
        f.field("comparison_mode", a.comparison_);
    }

    error_t infer(Inference&) override {
        TensorData const& x = data(port(In::X));
        CUDNN_FRONTEND_REQUIRE(x.rank() == 4, INVALID_VALUE, "X ", port(In::X), " must have rank 4");
        CUDNN_FRONTEND_REQUIRE(a.comparison_ >= PointwiseMode_t::CMP_EQ && a.comparison_ <= PointwiseMode_t::CMP_LE,
                               INVALID_VALUE, "the comparison mode ", a.comparison_, " is no comparison");
        CUDNN_FRONTEND_REQUIRE(!port(In::LeftBound) || !port(In::ShiftRightBound), INVALID_VALUE,
                               "it takes LeftBound or ShiftRightBound; use one mask for each");
        CUDNN_FRONTEND_REQUIRE(
            (port(In::SEQ_LEN_Q) || port(In::CU_SEQ_LEN_Q)) == (port(In::SEQ_LEN_KV) || port(In::CU_SEQ_LEN_KV)),
            ATTRIBUTE_NOT_SET, "it takes both SEQ_LEN_Q and SEQ_LEN_KV, or neither");
        return expect_shape("Y", port(Out::Y), x.dim, x.stride);
    }

    error_t check_support(Settings const&) const override {
        bool const cumulative = port(In::CU_SEQ_LEN_Q) || port(In::CU_SEQ_LEN_KV);
        return cumulative ? versions().require(92400, {"a cumulative sequence length"}) : error_t{};
    }

    // cuDNN has this operation from 9.21. Before, its attention engines match the index arithmetic below.
    bool expand(Expansion&, Nodes& out) const override {
        if (versions().has(92100)) return false;
        using Mode = PointwiseMode_t;
        constexpr DataType_t INT32 = DataType_t::INT32;
        Builder b(out, *this);
        Tensor const& q = port(In::SEQ_LEN_Q);
        Tensor const& kv = port(In::SEQ_LEN_KV);
        Tensor const& left = port(In::LeftBound);
        Tensor row = b.index(port(In::X), 2, DataType_t::NOT_SET);
        Tensor column = b.index(port(In::X), 3, DataType_t::NOT_SET);
        if (left) {
            column = b.apply_in(data(left).type, Mode::ADD, column, left);
            if (kv) column = b.apply_in(INT32, Mode::ADD, b.apply_in(INT32, Mode::SUB, column, kv), q);
        } else {
            if (kv) row = b.apply_in(INT32, Mode::SUB, b.apply_in(INT32, Mode::ADD, row, kv), q);
            if (port(In::ShiftRightBound)) row = b.apply_in(INT32, Mode::ADD, row, port(In::ShiftRightBound));
        }
        Tensor const keep = b.apply_in(DataType_t::BOOLEAN, a.comparison_, left ? column : row, left ? row : column);
        b.select(port(In::X), port(In::B), keep, port(Out::Y));
        return true;
    }

    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        Dims const& dims = data(port(In::X)).dim;
        DataType_t const values = r.work;
        r.work = DataType_t::INT64;
        Recipe::Id row = r.position(dims, 2), column = r.position(dims, 3);
        for (bool const keys : {true, false}) {
            Tensor const &plain = port(keys ? In::SEQ_LEN_KV : In::SEQ_LEN_Q),
                         &sums = port(keys ? In::CU_SEQ_LEN_KV : In::CU_SEQ_LEN_Q);
            if (!plain && !sums) continue;
            Recipe::Id const list =
                r.reshaped(r.of(sums ? sums : plain), {(sums ? sums : plain)->get_volume(), 1, 1, 1});
            Recipe::Id length = r.range(list, 0, 0, std::min(dims[0], r[list].dim[0] - (sums != nullptr)));
            if (sums) length = r.apply("SUB", {r.range(list, 0, 1, r[length].dim[0]), length});
            row = r.apply(keys ? "ADD" : "SUB", {row, length});
        }
        Tensor const& left = port(In::LeftBound);
        if (left) column = r.apply("ADD", {column, r.of(left)});
        if (port(In::ShiftRightBound)) row = r.apply("ADD", {row, r.of(port(In::ShiftRightBound))});
        Recipe::Id const keep = r.apply(concat({a.comparison_}), {left ? column : row, left ? row : column});
        r.work = values;
        return r.finish(port(Out::Y), r.apply("BINARY_SELECT", {r.of(port(In::X)), r.of(port(In::B)), keep})), true;
    }

    Descriptor lower(Lowering& lowering) const override {
#define CUDNN_FRONTEND_BAND(version, name) CUDNN_FRONTEND_SINCE(version, CUDNN_ATTR_OPERATION_DIAGONAL_BAND_MASK_##name)
        return lowering
            .operation(CUDNN_FRONTEND_SINCE(92100, CUDNN_BACKEND_OPERATION_DIAGONAL_BAND_MASK_DESCRIPTOR),
                       {{CUDNN_FRONTEND_BAND(92100, XDESC), port(In::X)},
                        {CUDNN_FRONTEND_BAND(92100, BDESC), port(In::B)},
                        {CUDNN_FRONTEND_BAND(92100, SEQ_LEN_QDESC), port(In::SEQ_LEN_Q)},
                        {CUDNN_FRONTEND_BAND(92100, SEQ_LEN_KVDESC), port(In::SEQ_LEN_KV)},
                        {CUDNN_FRONTEND_BAND(92400, CU_SEQ_LEN_QDESC), port(In::CU_SEQ_LEN_Q)},
                        {CUDNN_FRONTEND_BAND(92400, CU_SEQ_LEN_KVDESC), port(In::CU_SEQ_LEN_KV)},
                        {CUDNN_FRONTEND_BAND(92100, LEFT_BOUND_DESC), port(In::LeftBound)},
                        {CUDNN_FRONTEND_BAND(92100, SHIFT_RIGHT_BOUND_DESC), port(In::ShiftRightBound)},
                        {CUDNN_FRONTEND_BAND(92100, YDESC), port(Out::Y)}})
            .set(CUDNN_FRONTEND_BAND(92100, COMPARISON_MODE), a.comparison_);
#undef CUDNN_FRONTEND_BAND
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
