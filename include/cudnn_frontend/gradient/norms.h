// The rules of the norms.
#pragma once

#include "../node/norm/backward.h"
#include "../node/norm/forward.h"
#include "tape.h"

namespace cudnn_frontend::detail::gradient {

inline error_t batchnorm_inference_rule(Tape& t, NormForwardNode& node) {
    using In = NormData::input_names;
    Tensor const g = t.gradient(node.port(NormData::output_names::Y));
    Tensor const &scale = node.port(In::SCALE), &inverse = node.port(In::INV_VARIANCE);
    Tensor const dx = t.mul(g, t.mul(scale, inverse));
    Tensor const slope = t.sum_to(t.mul(g, t.sub(node.port(In::X), node.port(In::MEAN))), dims_of(scale));
    t.give(node.port(In::X), dx);
    t.give(node.port(In::MEAN), t.neg(dx));
    t.give(scale, t.mul(slope, inverse));
    t.give(inverse, t.mul(slope, scale));
    t.give(node.port(In::BIAS), g);
    return {};
}

/// The mean or the inverse variance: the forward pass's if that is an output of 16 bits or more, or else a wide one.
inline Tensor statistic(Tape& t, NormForwardNode& node, NormForwardNode& again, NormData::output_names key) {
    Tensor const& given = node.port(key);
    if (given && (is_real(given) ? is_float(type_of(given)) && data(given).bits() >= 16 : type_of(given) == t.work))
        return given;
    NormForwardNode& source = given ? t.append(new NormForwardNode(again)) : again;
    if (given) {
        for (auto& entry : source.a.outputs) entry.second = t.temporary(dims_of(entry.second));
    } else {
        source.a._phase = NormFwdPhase_t::TRAINING;
        if (!source.port(key)) source.port(key) = t.temporary(node.statistics());
    }
    return source.port(key);
}

inline error_t norm_rule(Tape& t, NormForwardNode& node, NormForwardNode& again) {
    using In = NormData::input_names;
    using Out = NormData::output_names;
    CHECK_CUDNN_FRONTEND_ERROR(t.only_through(node, "X SCALE BIAS Y MEAN INV_VARIANCE"));
    CUDNN_FRONTEND_REQUIRE(node.a._peer_stats.empty(), GRAPH_NOT_SUPPORTED,
                           "it has no rule for a gradient with peer statistics");
    Tensor const &x = node.port(In::X), &bias = node.port(In::BIAS);
    Tensor const mean = node.is("rmsnorm") ? nullptr : statistic(t, node, again, Out::MEAN);
    Tensor const inverse = statistic(t, node, again, Out::INV_VARIANCE);

    if (Tensor const g = t.gradient(node.port(Out::Y))) {
        NormData made;
        made._adaptive = node.a._adaptive;
        made._dbias_chosen = true;
        made._has_dbias = mean || t.wants(bias);
        made.inputs[In::DY] = g;
        made.inputs[In::X] = x;
        made.inputs[In::MEAN] = mean;
        made.inputs[In::INV_VARIANCE] = inverse;
        // With no scale, the bias says which axes are normalized.
        Tensor const scale = made.inputs[In::SCALE] =
            node.port(In::SCALE) || !bias ? node.port(In::SCALE) : t.filled(1.0, dims_of(bias));
        made.outputs[Out::DX] = t.temporary(dims_of(x));
        if (scale) made.outputs[Out::DSCALE] = t.temporary(dims_of(scale));
        if (scale && made._has_dbias) made.outputs[Out::DBIAS] = t.temporary(dims_of(scale));
        t.append(new NormBackwardNode(node.mode(), made));
        t.give(x, made.outputs[Out::DX]);
        t.give(scale, made.outputs[Out::DSCALE]);
        t.give(bias, made.outputs[Out::DBIAS]);
    }

    double const part = static_cast<double>(volume(node.statistics())) / static_cast<double>(x->get_volume());
    if (Tensor const g = t.gradient(node.port(Out::MEAN))) t.give(x, t.filled(t.mul(g, part), dims_of(x)));
    if (Tensor const g = t.gradient(node.port(Out::INV_VARIANCE))) {
        Tensor const factor = t.mul(t.mul(t.mul(t.mul(g, -part), inverse), inverse), inverse);
        t.give(x, t.mul(mean ? t.sub(x, mean) : x, factor));
    }
    return {};
}

}  // namespace cudnn_frontend::detail::gradient
