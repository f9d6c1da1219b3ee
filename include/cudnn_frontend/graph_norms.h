// The normalization methods of Graph.
#pragma once

#include "graph_attention.h"
#include "node/norm/backward.h"
#include "node/norm/batch_parts.h"
#include "node/norm/forward.h"

namespace cudnn_frontend::detail {

/// The statistics are null for INFERENCE. The backward forms give DX, DSCALE and DBIAS.
class GraphNorms : public GraphAttention {
    using In = NormData::input_names;
    using Mode = NormMode_t;

public:
    /// Over the axes on which the scale is not 1; gives Y, MEAN and INV_VARIANCE.
    std::array<T, 3> layernorm(T const& x, T const& scale, T const& bias,
                               graph::Layernorm_attributes const& attributes) {
        return first<3>(add(new NormForwardNode(Mode::LAYER_NORM, false, attributes), {x, scale, bias}));
    }

    std::array<T, 3> layernorm_backward(T const& dy, T const& x, T const& scale,
                                        graph::Layernorm_backward_attributes const& attributes) {
        return first<3>(
            add(new NormBackwardNode(Mode::LAYER_NORM, attributes), {In::DY, In::X, In::SCALE}, {dy, x, scale}));
    }

    /// A layer norm whose scale and bias may differ along axis 0. Needs cuDNN 9.9.
    std::array<T, 3> adalayernorm(T const& x, T const& scale, T const& bias,
                                  graph::AdaLayernorm_attributes const& attributes) {
        return first<3>(add(new NormForwardNode(Mode::ADA_LAYER_NORM, false, attributes), {x, scale, bias}));
    }

    std::array<T, 3> adalayernorm_backward(T const& dy, T const& x, T const& scale,
                                           graph::AdaLayernorm_backward_attributes const& attributes) {
        return first<3>(
            add(new NormBackwardNode(Mode::ADA_LAYER_NORM, attributes), {In::DY, In::X, In::SCALE}, {dy, x, scale}));
    }

    /// A layer norm with no mean; gives Y and INV_VARIANCE.
    std::array<T, 2> rmsnorm(T const& x, T const& scale, graph::Rmsnorm_attributes const& attributes) {
        return first<2>(add(new NormForwardNode(Mode::RMS_NORM, false, attributes), {x, scale}));
    }

    std::array<T, 3> rmsnorm_backward(T const& dy, T const& x, T const& scale, T const& inv_variance,
                                      graph::Rmsnorm_backward_attributes const& attributes) {
        return first<3>(add(new NormBackwardNode(Mode::RMS_NORM, attributes),
                            {In::DY, In::X, In::SCALE, In::INV_VARIANCE}, {dy, x, scale, inv_variance}));
    }

    /// Over the spatial axes of [N,C,spatial...]; gives Y, MEAN and INV_VARIANCE.
    std::array<T, 3> instancenorm(T const& x, T const& scale, T const& bias,
                                  graph::Instancenorm_attributes const& attributes) {
        return first<3>(add(new NormForwardNode(Mode::INSTANCE_NORM, false, attributes), {x, scale, bias}));
    }

    std::array<T, 3> instancenorm_backward(T const& dy, T const& x, T const& scale,
                                           graph::Instancenorm_backward_attributes const& attributes) {
        return first<3>(
            add(new NormBackwardNode(Mode::INSTANCE_NORM, attributes), {In::DY, In::X, In::SCALE}, {dy, x, scale}));
    }

    /// Over all axes but 1; gives Y, MEAN, INV_VARIANCE and the next running mean and variance.
    std::array<T, 5> batchnorm(T const& x, T const& scale, T const& bias,
                               graph::Batchnorm_attributes const& attributes) {
        return first<5>(add(new NormForwardNode(Mode::BATCH_NORM, false, attributes), {x, scale, bias}));
    }

    std::array<T, 3> batchnorm_backward(T const& dy, T const& x, T const& scale,
                                        graph::Batchnorm_backward_attributes const& attributes) {
        return first<3>(
            add(new NormBackwardNode(Mode::BATCH_NORM, attributes), {In::DY, In::X, In::SCALE}, {dy, x, scale}));
    }

    T batchnorm_inference(T const& x, T const& mean, T const& inv_variance, T const& scale, T const& bias,
                          graph::Batchnorm_inference_attributes const& attributes) {
        return add(new NormForwardNode(Mode::BATCH_NORM, true, attributes),
                   {In::X, In::MEAN, In::INV_VARIANCE, In::SCALE, In::BIAS}, {x, mean, inv_variance, scale, bias})[0];
    }

    /// Gives each channel's SUM and SQ_SUM.
    std::array<T, 2> genstats(T const& x, graph::Genstats_attributes const& attributes) {
        return first<2>(add(new GenstatsNode(attributes), {x}));
    }

    /// Gives EQ_SCALE, EQ_BIAS, MEAN, INV_VARIANCE and the next running mean and variance.
    std::array<T, 6> bn_finalize(T const& sum, T const& sq_sum, T const& scale, T const& bias, T const& epsilon,
                                 T const& accum_count, graph::BN_finalize_attributes const& attributes) {
        return first<6>(add(new BnFinalizeNode(attributes),
                            {In::SUM, In::SQ_SUM, In::SCALE, In::BIAS, In::EPSILON, In::ACCUM_COUNT},
                            {sum, sq_sum, scale, bias, epsilon, accum_count}));
    }

    /// Gives DSCALE, DBIAS, EQ_SCALE_DY, EQ_SCALE_X and EQ_BIAS.
    std::array<T, 5> dbn_weight(T const& dy, T const& x, T const& mean, T const& inv_variance, T const& scale,
                                graph::DBN_weight_attributes const& attributes) {
        return first<5>(add(new DbnWeightNode(attributes), {In::DY, In::X, In::MEAN, In::INV_VARIANCE, In::SCALE},
                            {dy, x, mean, inv_variance, scale}));
    }
};

}  // namespace cudnn_frontend::detail
