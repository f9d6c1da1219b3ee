// The rules of the operations that rearrange elements, and of RoPE.
#pragma once

#include "../node/rope.h"
#include "tape.h"

namespace cudnn_frontend::detail::gradient {

inline error_t reshape_rule(Tape& t, ReshapeNode& node) {
    Tensor const &x = node.port(ReshapeNode::In::X), &y = node.port(ReshapeNode::Out::Y);
    if (node.a.get_reshape_mode() == ReshapeMode_t::LOGICAL) {
        t.give(x, t.reshaped(t.gradient(y), dims_of(x)));
        return {};
    }
    for (Tensor const& side : {x, y}) {
        CUDNN_FRONTEND_REQUIRE(!overlaps(dims_of(side), data(side).stride), GRAPH_NOT_SUPPORTED,
                               "it has no rule for a gradient, since the elements of ", side,
                               " overlap; use the mode LOGICAL");
    }
    Tensor const laid_out = t.filled(t.gradient(y), dims_of(y));
    laid_out->set_stride(data(y).stride);
    t.give(x, t.viewed(laid_out, dims_of(x), data(x).stride, ReshapeMode_t::VIEW_ONLY));
    return {};
}

inline error_t transpose_rule(Tape& t, TransposeNode& node) {
    Dims const order = node.a.get_permutation();
    Dims inverse(order.size());
    for (size_t i = 0; i < order.size(); ++i) inverse[static_cast<size_t>(order[i])] = static_cast<int64_t>(i);
    t.give(node.port(TransposeNode::In::X), t.permuted(t.gradient(node.port(TransposeNode::Out::Y)), inverse));
    return {};
}

inline error_t slice_rule(Tape& t, SliceNode& node) {
    Tensor const& x = node.port(SliceNode::In::X);
    Tensor g = t.gradient(node.port(SliceNode::Out::Y));
    for (size_t axis = 0; axis < data(x).rank(); ++axis) {
        Dims dims = dims_of(g);
        int64_t const step = axis < node.a._steps.size() ? node.a._steps[axis] : 1, start = node.starts()[axis];
        if (step > 1 && dims[axis] > 1) {
            // Zeros follow each element, but for the last.
            Dims const parts = around(dims, axis);
            g = t.padded(t.reshaped(g, {parts[0] * parts[1], 1, parts[2]}), 1, 0, step - 1);
            dims[axis] *= step;
            g = t.range(t.reshaped(g, dims), axis, 0, dims[axis] - step + 1);
        }
        g = t.padded(g, axis, start, dims_of(x)[axis] - start - dims_of(g)[axis]);
    }
    t.give(x, g);
    return {};
}

inline error_t concatenate_rule(Tape& t, ConcatenateNode& node) {
    Tensor const g = t.gradient(node.port(ConcatenateNode::Out::Y));
    auto const axis = static_cast<size_t>(node.a._axis.value_or(0));
    int64_t start = 0;
    for (auto const& x : node.a.inputs) {
        if (t.wants(x)) t.give(x, t.range(g, axis, start, dims_of(x)[axis]));
        start += dims_of(x)[axis];
    }
    return {};
}

/// A rotation and its inverse are each other's gradient.
inline error_t rope_rule(Tape& t, RopeNode& node) {
    using In = RopeNode::In;
    using Out = RopeNode::Out;
    bool const turns_back = node.is("rope_backward");
    Tensor const &x = node.port(turns_back ? In::DY : In::INPUT), &angles = node.port(In::FREQS);
    Tensor const g = t.gradient(node.port(turns_back ? Out::DX : Out::OUTPUT));
    RopeData settings;
    settings.rope_dim = node.a.rope_dim;
    settings.output_scale = static_cast<float>(field_of(node, "output_scale", 1));
    RopeNode& inverse = t.append(new RopeNode(!turns_back, settings));
    inverse.port(turns_back ? In::INPUT : In::DY) = g;
    inverse.port(In::FREQS) = angles;
    Tensor const dx = inverse.port(turns_back ? Out::OUTPUT : Out::DX) = t.temporary(dims_of(x));
    t.give(x, dx);
    if (!t.wants(angles)) return {};

    // The gradient of an angle is the cross product of its pair of channels with their gradients.
    int64_t const length = dims_of(x)[2], half = dims_of(angles)[3] / 2, first = dims_of(x)[3] - 2 * half;
    auto const product = [&](Tensor const& low, Tensor const& high) {
        Tensor const left = t.range(low, 3, first, half);
        return t.mul(left, t.range(high, 3, first + half, half));
    };
    Tensor const ahead = product(x, dx), behind = product(dx, x);
    Tensor const turn = t.sum_to(turns_back ? t.sub(behind, ahead) : t.sub(ahead, behind), {1, 1, length, half});
    t.give(angles,
           t.padded(t.padded(t.reshaped(turn, {length, 1, 1, half}), 3, 0, half), 0, 0, dims_of(angles)[0] - length));
    return {};
}

}  // namespace cudnn_frontend::detail::gradient
