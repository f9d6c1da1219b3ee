// Softmax along the keys.
#pragma once

#include "../builder.h"

namespace cudnn_frontend::detail {

/// Made only by attention's expansion, so it infers nothing. All but x and y may be null.
class SoftmaxNode final : public Node {
public:
    Node* clone() const override { return new SoftmaxNode(*this); }

    SoftmaxNode() : Node("softmax", {}) {}

    void describe(Fields& f) override {
#define CUDNN_FRONTEND_SOFTMAX(name) CUDNN_FRONTEND_SINCE(92100, CUDNN_ATTR_OPERATION_SOFTMAX_##name)
        f.input("X", x, CUDNN_FRONTEND_SOFTMAX(XDESC));
        f.result("Y", y, CUDNN_FRONTEND_SOFTMAX(YDESC));
        f.result("Stats", stats, CUDNN_FRONTEND_SOFTMAX(STATS_DESC));
        f.result("Max", max, CUDNN_FRONTEND_SOFTMAX(MAX_DESC));
        f.result("Sum_exp", sum_exp, CUDNN_FRONTEND_SOFTMAX(SUM_EXP_DESC));
        f.optional_input("Sink", sink, CUDNN_FRONTEND_SOFTMAX(SINK_DESC));
#undef CUDNN_FRONTEND_SOFTMAX
        f.field("stats_use_log2", stats_log2);
    }

    error_t infer(Inference&) override { return {}; }

    // cuDNN has this operation from 9.21. Before, its attention engines match the steps below.
    bool expand(Expansion&, Nodes& out) const override {
        if (versions().has(92100)) return false;
        using Mode = PointwiseMode_t;
        Builder b(out, *this);
        Dims row = data(x).dim;
        row.back() = 1;

        Tensor m = b.reduce(ReductionMode_t::MAX, x, max && !sink ? max : b.temporary(row));
        if (sink) m = b.apply(Mode::MAX, m, sink, max);
        Tensor const e = b.apply(Mode::EXP, b.apply(Mode::SUB, x, m));
        Tensor z = b.reduce(ReductionMode_t::ADD, e, sum_exp && !sink ? sum_exp : b.temporary(row));
        if (sink) z = b.apply(Mode::ADD, z, b.apply(Mode::EXP, b.apply(Mode::SUB, sink, m)), sum_exp);
        // With no output at all, the log-sum-exp must still be computed, or no engine matches.
        if (stats || !max) b.apply(Mode::ADD, m, b.apply(Mode::LOG, z), stats);
        b.apply(Mode::DIV, e, z, y);
        return true;
    }

    Descriptor lower(Lowering& lowering) const override {
        return lowering.operation(CUDNN_FRONTEND_SINCE(92100, CUDNN_BACKEND_OPERATION_SOFTMAX_DESCRIPTOR), *this)
            .set_unless_default(CUDNN_FRONTEND_SINCE(92700, CUDNN_ATTR_OPERATION_SOFTMAX_STATS_LOG2), stats_log2,
                                false);
    }

    Tensor x, y, sink, stats, max, sum_exp;
    bool stats_log2 = false;
};

}  // namespace cudnn_frontend::detail
