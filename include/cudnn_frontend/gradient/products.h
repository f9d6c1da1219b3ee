// The rules of matrix products and convolutions.
#pragma once

#include "../node/convolution.h"
#include "tape.h"

namespace cudnn_frontend::detail::gradient {

/// The type in which a gradient is multiplied by `factor`, to give that of `other`. It is as wide as the forward
/// product's, and has at least 16 bits.
inline DataType_t product_type(Tape const& t, Tensor const& factor, Tensor const& other) {
    if (t.work == DataType_t::DOUBLE) return t.work;
    for (Tensor const& x : {factor, other}) {
        if (is_16_bit_float(type_of(x))) return type_of(x);
    }
    if (data(factor).bits() < 16) return DataType_t::BFLOAT16;
    return !is_real(factor) && !is_real(other) && is_16_bit_float(t.io) ? t.io : t.work;
}

inline error_t matmul_rule(Tape& t, MatmulNode& node) {
    using In = MatmulNode::In;
    CUDNN_FRONTEND_REQUIRE(node.is_contraction(), GRAPH_NOT_SUPPORTED,
                           "it has no rule for a gradient with an override of M, N or K");
    Tensor const g = t.gradient(node.port(MatmulNode::Out::C));
    auto const transposed = [&](Tensor const& x) {
        Dims order(data(x).rank());
        std::iota(order.begin(), order.end(), 0);
        return t.permuted(x, swap_last_two(order));
    };
    auto const product = [&](Tensor const& left, Tensor const& right) {
        MatmulNode& made = t.append(new MatmulNode);
        Dims dims;
        (void)product_dims(made.port(In::A) = left, made.port(In::B) = right, dims);
        return made.port(MatmulNode::Out::C) = t.temporary(dims);
    };
    Tensor const &a = node.port(In::A), &b = node.port(In::B);
    if (t.wants(a)) {
        DataType_t const type = product_type(t, b, a);
        Tensor const left = t.cast(g, type);
        t.give(a, product(left, transposed(t.cast(b, type))));
    }
    if (t.wants(b)) {
        DataType_t const type = product_type(t, a, b);
        Tensor left = t.cast(a, type), right = t.cast(g, type);
        int64_t const k = dims_of(a).back(), n = dims_of(b).back();
        if (b->get_volume() == k * n) {
            // All products share B, so the sum over the batch is part of one long product.
            left = t.reshaped(left, widened({a->get_volume() / k, k}, data(b).rank()));
            right = t.reshaped(right, widened({g->get_volume() / n, n}, data(b).rank()));
        }
        t.give(b, product(transposed(left), right));
    }
    return {};
}

/// Each of the three convolutions gives one of an image, a filter and a loss from the other two. So the gradient of
/// an operand is the convolution that gives that operand, with the result's gradient in the place of the result.
inline error_t convolution_rule(Tape& t, ConvolutionNode& node) {
    using In = ConvolutionNode::In;
    using Out = ConvolutionNode::Out;
    static constexpr struct {
        In operand;
        Out result;
        ConvolutionNode::Kind source;
    } ROLES[] = {{In::X, Out::DX, ConvolutionNode::DGRAD},
                 {In::W, Out::DW, ConvolutionNode::WGRAD},
                 {In::DY, Out::Y, ConvolutionNode::FPROP}};
    Tensor const g = t.gradient(results_of(node)[0]);
    for (auto const& role : ROLES) {
        Tensor const& x = node.port(role.operand);
        if (!t.wants(x)) continue;
        Tensor factor;
        for (auto const& other : ROLES) {
            if (&other != &role && node.port(other.operand)) factor = node.port(other.operand);
        }
        ConvolutionData made = node.a;
        made.inputs = {};
        made.outputs = {};
        for (auto const& other : ROLES) {
            if (&other == &role) continue;
            made.inputs[other.operand] = t.cast(node.port(other.operand) ? factor : g, product_type(t, factor, x));
        }
        made.outputs[role.result] = t.temporary(dims_of(x));
        t.append(new ConvolutionNode(role.source, made));
        t.give(x, made.outputs[role.result]);
    }
    return {};
}

}  // namespace cudnn_frontend::detail::gradient
