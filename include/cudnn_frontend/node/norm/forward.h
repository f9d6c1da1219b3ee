// Layer, adaptive layer, RMS, instance and batch norm: Y = SCALE * (X - MEAN) * INV_VARIANCE + BIAS.
#pragma once

#include "node.h"

namespace cudnn_frontend::detail {

class NormForwardNode final : public NormNode {
public:
    Node* clone() const override { return new NormForwardNode(*this); }

    /// `from_statistics` is batch norm's inference form, which reads them.
    explicit NormForwardNode(NormMode_t mode, bool from_statistics = false, NormData const& attributes = {})
        : NormNode(from_statistics ? "batchnorm_inference" : name_of(mode), mode, attributes),
          from_statistics_(from_statistics) {
        if (is_batch()) a._phase = from_statistics ? NormFwdPhase_t::INFERENCE : NormFwdPhase_t::TRAINING;
    }

    void describe(Fields& f) override {
        if (!is_batch()) f.field("forward_phase", a._phase);
        describe_adaptive(f);
        f.input("X", port(In::X), CUDNN_ATTR_OPERATION_NORM_FWD_XDESC);
        f.input_if(is_per_channel(), "SCALE", port(In::SCALE), CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC);
        f.input_if(is_per_channel(), "BIAS", port(In::BIAS), CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC);
        f.result("Y", port(Out::Y), CUDNN_ATTR_OPERATION_NORM_FWD_YDESC);
        if (from_statistics_) {
            f.input("MEAN", port(In::MEAN), CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC);
            f.input("INV_VARIANCE", port(In::INV_VARIANCE), CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC);
            return;
        }
        bool const training = a._phase == NormFwdPhase_t::TRAINING;
        f.input("EPSILON", port(In::EPSILON), CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC);
        if (mode_ != NormMode_t::RMS_NORM)
            f.result("MEAN", port(Out::MEAN), CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, training);
        f.result("INV_VARIANCE", port(Out::INV_VARIANCE), CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, training);
        if (!is_batch()) return;
        f.optional_input("PREV_RUNNING_MEAN", port(In::PREV_RUNNING_MEAN),
                         CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC);
        f.optional_input("PREV_RUNNING_VAR", port(In::PREV_RUNNING_VAR),
                         CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC);
        f.optional_input("MOMENTUM", port(In::MOMENTUM), CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC);
        f.result("NEXT_RUNNING_MEAN", port(Out::NEXT_RUNNING_MEAN),
                 CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC, has_running_stats());
        f.result("NEXT_RUNNING_VAR", port(Out::NEXT_RUNNING_VAR), CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC,
                 has_running_stats());
        f.inputs("PEER_STATS", a._peer_stats);
    }

    error_t infer(Inference&) override {
        CUDNN_FRONTEND_REQUIRE(a._phase != NormFwdPhase_t::NOT_SET, ATTRIBUTE_NOT_SET,
                               "it has no phase; call set_forward_phase");
        TensorData const& x = data(port(In::X));
        CHECK_CUDNN_FRONTEND_ERROR(check_parameters(port(In::X)));
        Dims const& statistics = statistics_;
        CHECK_CUDNN_FRONTEND_ERROR(
            expect_shape("Y", port(Out::Y), x.dim, overlaps(x.dim, x.stride) ? row_major(x.dim) : x.stride));
        return expect_small_results(statistics,
                                    is_per_channel() ? channels_last(statistics) : packed_like(statistics, x.stride));
    }

    bool compose(Recipe& r) const override { return compose_by(&NormRecipe::forward, r); }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor op = lowering.operation(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR, *this);
        lowering.set_list(op, CUDNN_ATTR_OPERATION_NORM_FWD_PEER_STAT_DESCS, a._peer_stats);
        return op.set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, mode_).set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, a._phase);
    }

private:
    static char const* name_of(NormMode_t mode) {
        switch (mode) {
            case NormMode_t::LAYER_NORM: return "layernorm";
            case NormMode_t::ADA_LAYER_NORM: return "adalayernorm";
            case NormMode_t::RMS_NORM: return "rmsnorm";
            case NormMode_t::INSTANCE_NORM: return "instancenorm";
            default: return "batchnorm";
        }
    }

    bool is_batch() const { return mode_ == NormMode_t::BATCH_NORM; }

    bool from_statistics_;
};

}  // namespace cudnn_frontend::detail
