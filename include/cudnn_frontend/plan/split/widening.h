// The backward pass of FP8 attention, written with the 16-bit one, which is faster on an H100.
#pragma once

#include "../../node/sdpa/node.h"

namespace cudnn_frontend::detail {

/// Only the FP8 kernel gives Amax_dP. Dropout must draw as the forward pass did, and padding would enter each amax.
CUDNN_FRONTEND_COLD inline bool can_widen(Node& node) {
    if (!node.is("sdpa_fp8_backward")) return false;
    auto& attention = static_cast<AttentionBackwardNode&>(node);
    return !is_real(attention.port(AttentionOutput::Amax_dP)) && !attention.a._options.padding &&
           !attention.a._options.dropout && !attention.port(AttentionInput::Dropout_mask);
}

/// Appends the nodes that stand for one that `can_widen`.
CUDNN_FRONTEND_COLD inline void widen(Node& node, Nodes& out) {
    using In = AttentionInput;
    using Out = AttentionOutput;
    auto& narrow = static_cast<AttentionBackwardNode&>(node);
    AttentionData wide = narrow.a;
    Builder make(out, node);
    auto const like = [&](Tensor const& model) {
        Tensor made = make.temporary(data(model).dim, DataType_t::BFLOAT16);
        made->set_stride(packed_like(data(model).dim, data(model).stride));
        return made;
    };
    for (int i = 0; i <= static_cast<int>(In::dO); ++i) {
        Tensor const &x = narrow.port(static_cast<In>(i)), &descale = narrow.port(In(int(In::Descale_Q) + i));
        wide.inputs[static_cast<In>(i)] = make.multiply(x, {descale}, like(x));
    }
    for (int i = int(In::Descale_Q); i <= int(In::Scale_dP); ++i) wide.inputs[static_cast<In>(i)] = nullptr;
    for (int i = int(Out::Amax_dQ); i <= int(Out::Amax_dP); ++i) wide.outputs[static_cast<Out>(i)] = nullptr;
    for (Out key : {Out::dQ, Out::dK, Out::dV}) wide.outputs[key] = like(narrow.port(key));
    make.add(new AttentionBackwardNode(Precision::BITS_16, wide));
    for (int i = 0; i < 3; ++i) {
        // The FP8 kernel's scales of S and dP, which usually undo each other, are factors of its results.
        Tensor const gradient = make.multiply(
            wide.outputs[Out(int(Out::dQ) + i)],
            {narrow.port(i == 2 ? In::Scale_S : In::Scale_dP), narrow.port(i == 2 ? In::Descale_S : In::Descale_dP)});
        make.multiply(gradient, {narrow.port(In(int(In::Scale_dQ) + i))}, narrow.port(Out(int(Out::dQ) + i)));
        make.reduce(ReductionMode_t::AMAX, gradient, narrow.port(Out(int(Out::Amax_dQ) + i)));
    }
}

}  // namespace cudnn_frontend::detail
