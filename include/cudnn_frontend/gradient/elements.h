// The rules of pointwise operations and reductions. At a kink they choose the gradient that PyTorch does.
#pragma once

#include "../node/diagonal_band_mask.h"
#include "tape.h"

namespace cudnn_frontend::detail::gradient {

/// Each activation, and the mode that multiplies by its derivative.
inline constexpr Mode ACTIVATIONS[][2] = {
    {Mode::RELU_FWD, Mode::RELU_BWD},         {Mode::TANH_FWD, Mode::TANH_BWD},
    {Mode::SIGMOID_FWD, Mode::SIGMOID_BWD},   {Mode::ELU_FWD, Mode::ELU_BWD},
    {Mode::GELU_FWD, Mode::GELU_BWD},         {Mode::GELU_APPROX_TANH_FWD, Mode::GELU_APPROX_TANH_BWD},
    {Mode::SOFTPLUS_FWD, Mode::SOFTPLUS_BWD}, {Mode::SWISH_FWD, Mode::SWISH_BWD}};

inline Tensor times_sign(Tape& t, Tensor const& g, Tensor const& x) {
    return t.where(x, Mode::CMP_GT, 0.0, g, t.where(x, Mode::CMP_LT, 0.0, t.neg(g), 0.0));
}

/// `g` times the second derivative of the activation whose backward mode the node has.
inline Tensor times_curvature(Tape& t, PointwiseNode& node, Tensor const& g, Tensor const& x) {
    auto const tilt = [&](Tensor const& u) { return t.sub(1.0, t.mul(t.apply(Mode::SIGMOID_FWD, {u}), 2.0)); };
    switch (node.a.get_mode()) {
        case Mode::TANH_BWD: return t.mul(t.apply(Mode::TANH_BWD, {g, x}), t.mul(t.apply(Mode::TANH_FWD, {x}), -2.0));
        case Mode::SIGMOID_BWD: return t.mul(t.apply(Mode::SIGMOID_BWD, {g, x}), tilt(x));
        case Mode::ELU_BWD: return t.where(x, Mode::CMP_LT, 0.0, t.apply(Mode::ELU_BWD, {g, x}, node.a), 0.0);
        case Mode::SOFTPLUS_BWD: {
            double const beta = field_of(node, "softplus_beta", 1);
            return t.mul(t.apply(Mode::SIGMOID_BWD, {g, t.mul(x, beta)}), beta);
        }
        case Mode::SWISH_BWD: {
            double const beta = field_of(node, "swish_beta", 1);
            Tensor const u = t.mul(x, beta), factor = t.mul(t.add(t.mul(u, tilt(u)), 2.0), beta);
            return t.mul(t.apply(Mode::SIGMOID_BWD, {g, u}), factor);
        }
        case Mode::GELU_BWD: {
            Tensor const square = t.mul(x, x), bell = t.apply(Mode::EXP, {t.mul(square, -0.5)});
            return t.mul(t.mul(t.mul(bell, t.sub(2.0, square)), 0.3989422804014327), g);  // 1 / sqrt(2 pi)
        }
        case Mode::GELU_APPROX_TANH_BWD: {
            constexpr double LINEAR = 0.7978845608028654, CUBIC = 0.044715 * LINEAR;  // The argument of the tanh.
            Tensor const square = t.mul(x, x), u = t.mul(t.add(t.mul(square, CUBIC), LINEAR), x);
            Tensor const slope = t.add(t.mul(square, 3 * CUBIC), LINEAR), bend = t.mul(t.mul(slope, slope), x);
            Tensor const rise = t.add(t.mul(square, 6 * CUBIC), LINEAR);
            Tensor const factor = t.sub(rise, t.mul(bend, t.apply(Mode::TANH_FWD, {u})));
            return t.mul(t.apply(Mode::TANH_BWD, {g, u}), factor);
        }
        default: return nullptr;
    }
}

/// The share of operand `side` in the gradient `g` of the result, before any sum. Null stands for zeros.
inline Tensor pointwise_share(Tape& t, PointwiseNode& node, Tensor const& g, int side) {
    using In = PointwiseNode::In;
    Tensor const &a = node.port(In::IN_0), &b = node.port(In::IN_1), &y = node.port(PointwiseNode::Out::OUT_0);
    Mode const mode = node.a.get_mode();
    // A stored ReLU shows where its input was positive, which saves computing that again.
    bool const shows_sign =
        mode == Mode::RELU_FWD && !node.clips() && !node.leaks() && is_real(y) && !is_real(a) && data(y).bits() >= 16;
    for (auto const& pair : ACTIVATIONS) {
        if (mode == pair[0]) return t.apply(pair[1], {g, shows_sign ? y : a}, node.a);
        if (mode == pair[1]) return side ? times_curvature(t, node, t.mul(g, a), b) : t.apply(mode, {g, b}, node.a);
    }
    switch (mode) {
        case Mode::IDENTITY:
        case Mode::ADD: return g;
        case Mode::SUB: return side ? t.neg(g) : g;
        case Mode::NEG: return t.neg(g);
        case Mode::MUL: return t.mul(g, side ? a : b);
        case Mode::DIV: return side ? t.neg(t.mul(g, t.div(t.div(a, b), b))) : t.div(g, b);
        case Mode::ADD_SQUARE: return side ? t.mul(t.mul(g, b), 2.0) : g;
        case Mode::MOD: return side ? t.mul(g, t.div(t.sub(t.apply(Mode::MOD, {a, b}), a), b)) : g;
        case Mode::MAX:
        case Mode::MIN: {
            Tensor const untied =
                t.where(a, (mode == Mode::MAX) == (side == 0) ? Mode::CMP_LT : Mode::CMP_GT, b, 0.0, g);
            return t.where(a, Mode::CMP_EQ, b, t.mul(g, 0.5), untied);
        }
        case Mode::POW: {
            Tensor const power = t.apply(Mode::POW, {a, side ? b : t.sub(b, 1.0)});
            Tensor const slope = t.mul(power, side ? t.apply(Mode::LOG, {a}) : b);
            return t.where(side ? a : b, Mode::CMP_EQ, 0.0, 0.0, t.mul(g, slope));
        }
        case Mode::BINARY_SELECT:
            if (side == 2) return nullptr;
            return side ? t.apply(mode, {0.0, g, node.port(In::IN_2)}) : t.apply(mode, {g, 0.0, node.port(In::IN_2)});
        case Mode::ABS: return times_sign(t, g, a);
        case Mode::EXP: return t.mul(g, t.apply(Mode::EXP, {a}));
        case Mode::LOG: return t.div(g, a);
        case Mode::SQRT: return t.mul(g, t.mul(t.apply(Mode::RSQRT, {a}), 0.5));
        case Mode::RSQRT: return t.mul(g, t.mul(t.div(t.apply(Mode::RSQRT, {a}), a), -0.5));
        case Mode::RECIPROCAL: return t.neg(t.div(t.div(g, a), a));
        case Mode::SIN: return t.mul(g, t.apply(Mode::COS, {a}));
        case Mode::COS: return t.neg(t.mul(g, t.apply(Mode::SIN, {a})));
        case Mode::TAN: return t.mul(g, t.apply(Mode::ADD_SQUARE, {1.0, t.apply(Mode::TAN, {a})}));
        case Mode::ERF:  // The factor is 2 / sqrt(pi).
            return t.mul(g, t.mul(t.apply(Mode::EXP, {t.neg(t.mul(a, a))}), 1.1283791670955126));
        default: return nullptr;  // The others are flat, so no gradient reaches them.
    }
}

inline error_t pointwise_rule(Tape& t, PointwiseNode& node) {
    Tensor const g = t.gradient(node.port(PointwiseNode::Out::OUT_0));
    for (int side = 0; side < 3; ++side) {
        Tensor const& x = node.port(static_cast<PointwiseNode::In>(side));
        if (t.wants(x)) t.give(x, pointwise_share(t, node, g, side));
    }
    return {};
}

inline error_t band_mask_rule(Tape& t, DiagonalBandMaskNode& node) {
    using In = DiagonalBandMaskNode::In;
    using Out = DiagonalBandMaskNode::Out;
    CHECK_CUDNN_FRONTEND_ERROR(t.only_through(node, "X B Y"));
    Tensor const g = t.gradient(node.port(Out::Y));
    DiagonalBandMaskNode& mask = t.append(new DiagonalBandMaskNode(node.a));
    mask.port(In::X) = g;
    mask.port(In::B) = t.number(0, 4);
    Tensor const kept = mask.port(Out::Y) = t.temporary(dims_of(g));
    t.give(node.port(In::X), kept);
    if (t.wants(node.port(In::B))) t.give(node.port(In::B), t.sub(g, kept));
    return {};
}

/// Makes a reduced tensor broadcast to `full`: each element that stands for a run of an axis is repeated.
inline Tensor spread(Tape& t, Tensor y, Dims const& full) {
    for (size_t axis = 0; axis < full.size(); ++axis) {
        Dims dims = dims_of(y);
        if (dims[axis] == 1 || dims[axis] == full[axis]) continue;
        Dims const parts = around(dims, axis);
        int64_t const runs = parts[0] * parts[1], length = full[axis] / dims[axis];
        dims[axis] = full[axis];
        y = t.reshaped(t.filled(t.reshaped(y, {runs, 1, parts[2]}), {runs, length, parts[2]}), dims);
    }
    return y;
}

/// The result is always computed again: a stored one is rounded, and would equal none of its operands.
inline error_t reduction_rule(Tape& t, ReductionNode& node) {
    using Kind = ReductionMode_t;
    CUDNN_FRONTEND_REQUIRE(!node.port(ReductionNode::In::GROUP_OFFSET), GRAPH_NOT_SUPPORTED,
                           "it has no rule for a gradient with a group offset");
    Tensor const &x = node.port(ReductionNode::In::X), &y = node.port(ReductionNode::Out::Y);
    Dims const& full = dims_of(x);
    Kind const kind = node.a.get_mode().value_or(Kind::ADD);
    Tensor const g = spread(t, t.gradient(y), full);
    auto const over = [&](Kind how, Tensor const& terms) { return spread(t, t.reduce(how, terms, dims_of(y)), full); };
    Tensor share = g;
    if (kind == Kind::AVG) {
        share = t.mul(g, static_cast<double>(y->get_volume()) / static_cast<double>(x->get_volume()));
    } else if (kind == Kind::NORM2) {
        Tensor const norm = over(kind, x);
        share = t.where(norm, Mode::CMP_EQ, 0.0, 0.0, t.mul(g, t.div(x, norm)));
    } else if (kind == Kind::MAX || kind == Kind::MIN || kind == Kind::AMAX) {
        Tensor const size = kind == Kind::AMAX ? t.apply(Mode::ABS, {x}) : x;
        Tensor const best = t.reduce(kind == Kind::MIN ? kind : Kind::MAX, size, dims_of(y));
        best->set_data_type(type_of(size));  // A fused reduction would see its operands before they are rounded.
        Tensor const wins = t.where(size, Mode::CMP_EQ, spread(t, best, full), 1.0, 0.0);
        share = t.mul(wins, t.div(g, t.apply(Mode::MAX, {over(Kind::ADD, wins), 1.0})));
    } else if (kind == Kind::MUL || kind == Kind::MUL_NO_ZEROS) {
        Tensor const zero = t.where(x, Mode::CMP_EQ, 0.0, 1.0, 0.0), factors = t.add(x, zero);
        Tensor const others = t.mul(g, t.div(over(Kind::MUL, factors), factors));
        share = t.where(zero, Mode::CMP_EQ, kind == Kind::MUL ? Argument(over(Kind::ADD, zero)) : 0.0, others, 0.0);
    }
    if (kind == Kind::AMAX || kind == Kind::NORM1) share = times_sign(t, share, x);
    t.give(x, dims_of(share) == full ? share : t.filled(share, full));
    return {};
}

}  // namespace cudnn_frontend::detail::gradient
