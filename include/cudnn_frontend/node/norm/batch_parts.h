// Batch norm in parts that fuse with convolutions: the sums, the statistics from them, and the weights' gradients.
#pragma once

#include "node.h"

namespace cudnn_frontend::detail {

/// Each channel's sum and sum of squares.
class GenstatsNode final : public NormNode {
public:
    Node* clone() const override { return new GenstatsNode(*this); }

    explicit GenstatsNode(NormData const& attributes = {}) : NormNode("genstats", NormMode_t::BATCH_NORM, attributes) {}

    void describe(Fields& f) override {
        f.input("X", port(In::X), CUDNN_ATTR_OPERATION_GENSTATS_XDESC);
        f.result("SUM", port(Out::SUM), CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC);
        f.result("SQ_SUM", port(Out::SQ_SUM), CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC);
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(check_parameters(port(In::X)));
        return expect_small_results(statistics_, channels_last(statistics_));
    }

    bool compose(Recipe& r) const override { return compose_by(&NormRecipe::sums, r); }

    Descriptor lower(Lowering& lowering) const override {
        cudnnGenStatsMode_t const mode = CUDNN_GENSTATS_SUM_SQSUM;
        return lowering.operation(CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR, *this)
            .set(CUDNN_ATTR_OPERATION_GENSTATS_MODE, CUDNN_TYPE_GENSTATS_MODE, 1, &mode)
            .set(CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC, at_least_float(data(port(In::X)).type));
    }
};

/// From the sums over ACCUM_COUNT elements: the statistics, and the EQ_SCALE * X + EQ_BIAS that equals the norm.
class BnFinalizeNode final : public NormNode {
public:
    Node* clone() const override { return new BnFinalizeNode(*this); }

    explicit BnFinalizeNode(NormData const& attributes = {})
        : NormNode("bn_finalize", NormMode_t::BATCH_NORM, attributes) {}

    void describe(Fields& f) override {
        f.input("SUM", port(In::SUM), CUDNN_ATTR_OPERATION_BN_FINALIZE_Y_SUM_DESC);
        f.input("SQ_SUM", port(In::SQ_SUM), CUDNN_ATTR_OPERATION_BN_FINALIZE_Y_SQ_SUM_DESC);
        f.input("SCALE", port(In::SCALE), CUDNN_ATTR_OPERATION_BN_FINALIZE_SCALE_DESC);
        f.input("BIAS", port(In::BIAS), CUDNN_ATTR_OPERATION_BN_FINALIZE_BIAS_DESC);
        f.input("EPSILON", port(In::EPSILON), CUDNN_ATTR_OPERATION_BN_FINALIZE_EPSILON_DESC);
        f.input("ACCUM_COUNT", port(In::ACCUM_COUNT), CUDNN_ATTR_OPERATION_BN_FINALIZE_ACCUM_COUNT_DESC);
        f.optional_input("PREV_RUNNING_MEAN", port(In::PREV_RUNNING_MEAN),
                         CUDNN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_MEAN_DESC);
        f.optional_input("PREV_RUNNING_VAR", port(In::PREV_RUNNING_VAR),
                         CUDNN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_VAR_DESC);
        f.optional_input("MOMENTUM", port(In::MOMENTUM), CUDNN_ATTR_OPERATION_BN_FINALIZE_EXP_AVERATE_FACTOR_DESC);
        f.result("EQ_SCALE", port(Out::EQ_SCALE), CUDNN_ATTR_OPERATION_BN_FINALIZE_EQ_SCALE_DESC);
        f.result("EQ_BIAS", port(Out::EQ_BIAS), CUDNN_ATTR_OPERATION_BN_FINALIZE_EQ_BIAS_DESC);
        f.result("MEAN", port(Out::MEAN), CUDNN_ATTR_OPERATION_BN_FINALIZE_SAVED_MEAN_DESC);
        f.result("INV_VARIANCE", port(Out::INV_VARIANCE), CUDNN_ATTR_OPERATION_BN_FINALIZE_SAVED_INV_STD_DESC);
        f.result("NEXT_RUNNING_MEAN", port(Out::NEXT_RUNNING_MEAN),
                 CUDNN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_MEAN_DESC, has_running_stats());
        f.result("NEXT_RUNNING_VAR", port(Out::NEXT_RUNNING_VAR),
                 CUDNN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_VAR_DESC, has_running_stats());
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(check_parameters(port(In::SUM)));
        CHECK_CUDNN_FRONTEND_ERROR(check_dims("SUM", port(In::SUM), statistics_, port(In::SCALE)));
        CHECK_CUDNN_FRONTEND_ERROR(check_dims("SQ_SUM", port(In::SQ_SUM), statistics_, port(In::SUM)));
        CHECK_CUDNN_FRONTEND_ERROR(check_type("ACCUM_COUNT", port(In::ACCUM_COUNT), DataType_t::INT64));
        CUDNN_FRONTEND_REQUIRE(has_running_stats(), ATTRIBUTE_NOT_SET,
                               "cuDNN needs the running statistics; call set_previous_running_stats");
        return expect_small_results(statistics_, channels_last(statistics_));
    }

    bool compose(Recipe& r) const override { return compose_by(&NormRecipe::from_sums, r); }

    Descriptor lower(Lowering& lowering) const override {
        cudnnBnFinalizeStatsMode_t const mode = CUDNN_BN_FINALIZE_STATISTICS_TRAINING;
        return lowering.operation(CUDNN_BACKEND_OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR, *this)
            .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_STATS_MODE, CUDNN_TYPE_BN_FINALIZE_STATS_MODE, 1, &mode)
            .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_MATH_PREC, at_least_float(data(port(In::SUM)).type));
    }
};

/// The gradients of the scale and the bias, and the factors of DX = EQ_SCALE_DY * DY + EQ_SCALE_X * X + EQ_BIAS.
class DbnWeightNode final : public NormNode {
public:
    Node* clone() const override { return new DbnWeightNode(*this); }

    explicit DbnWeightNode(NormData const& attributes = {})
        : NormNode("dbn_weight", NormMode_t::BATCH_NORM, attributes) {}

    void describe(Fields& f) override {
        f.input("DY", port(In::DY), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DY_DESC);
        f.input("X", port(In::X), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_X_DESC);
        f.input("MEAN", port(In::MEAN), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MEAN_DESC);
        f.input("INV_VARIANCE", port(In::INV_VARIANCE), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_INVSTD_DESC);
        f.input("SCALE", port(In::SCALE), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_BN_SCALE_DESC);
        f.result("DSCALE", port(Out::DSCALE), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_SCALE_DESC);
        f.result("DBIAS", port(Out::DBIAS), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_BIAS_DESC);
        f.result("EQ_SCALE_DY", port(Out::EQ_SCALE_DY), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_DY_SCALE_DESC);
        f.result("EQ_SCALE_X", port(Out::EQ_SCALE_X), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_X_SCALE_DESC);
        f.result("EQ_BIAS", port(Out::EQ_BIAS), CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_BIAS);
    }

    error_t infer(Inference&) override {
        // cuDNN writes only floats here, so the results do not take a narrower type of the graph's.
        for (auto& result : a.outputs) {
            if (data(result.second).type == DataType_t::NOT_SET)
                result.second->set_data_type(at_least_float(data(port(In::X)).type));
        }
        CHECK_CUDNN_FRONTEND_ERROR(check_parameters(port(In::X)));
        return expect_small_results(statistics_, channels_last(statistics_));
    }

    bool compose(Recipe& r) const override { return compose_by(&NormRecipe::weight_gradients, r); }

    Descriptor lower(Lowering& lowering) const override {
        return lowering.operation(CUDNN_BACKEND_OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR, *this)
            .set(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MATH_PREC, DataType_t::FLOAT);
    }
};

}  // namespace cudnn_frontend::detail
