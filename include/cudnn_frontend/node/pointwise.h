// Element-wise operations with one, two or three inputs.
#pragma once

#include <cfloat>
#include <cmath>

#include "operation.h"

namespace cudnn_frontend {
namespace detail {
class PointwiseNode;
}

namespace graph {

class Pointwise_attributes : public detail::Attributes<Pointwise_attributes> {
public:
    enum class input_names { IN_0, IN_1, IN_2 };
    enum class output_names { OUT_0 };
    detail::Ports<input_names::IN_2> inputs;
    detail::Ports<output_names::OUT_0> outputs;

    /// Backward modes take (gradient, forward input). BINARY_SELECT takes (if true, if false, predicate).
    Pointwise_attributes& set_mode(PointwiseMode_t mode) { return assign(mode_, mode); }
    PointwiseMode_t get_mode() const { return mode_; }

    /// The axis along which GEN_INDEX counts.
    Pointwise_attributes& set_axis(int64_t axis) { return assign(axis_, axis); }
    std::optional<int64_t> get_axis() const { return axis_; }

    Pointwise_attributes& set_relu_lower_clip(float value) { return assign(lower_clip_, value); }
    Pointwise_attributes& set_relu_upper_clip(float value) { return assign(upper_clip_, value); }
    Pointwise_attributes& set_relu_lower_clip_slope(float value) { return assign(lower_clip_slope_, value); }
    Pointwise_attributes& set_elu_alpha(float value) { return assign(elu_alpha_, value); }
    Pointwise_attributes& set_softplus_beta(float value) { return assign(softplus_beta_, value); }
    Pointwise_attributes& set_swish_beta(float value) { return assign(swish_beta_, value); }

    template <class Real = float>
    std::optional<Real> get_swish_beta() const {
        return std::optional<Real>(swish_beta_);
    }

private:
    friend class detail::PointwiseNode;
    PointwiseMode_t mode_ = PointwiseMode_t::NOT_SET;
    std::optional<int64_t> axis_;
    std::optional<double> lower_clip_, upper_clip_, lower_clip_slope_, elu_alpha_, softplus_beta_, swish_beta_;
};

}  // namespace graph

namespace detail {

class PointwiseNode final : public NodeOf<graph::Pointwise_attributes> {
public:
    Node* clone() const override { return new PointwiseNode(*this); }

    using Mode = PointwiseMode_t;

    CUDNN_FRONTEND_OUTLINED explicit PointwiseNode(graph::Pointwise_attributes const& attributes = {})
        : NodeOf("pointwise", attributes) {
        names_inputs = true;
    }

    void describe(Fields& f) override {
        f.field("mode", a.mode_);
        f.input("IN_0", port(In::IN_0));
        f.optional_input("IN_1", port(In::IN_1));
        f.optional_input("IN_2", port(In::IN_2));
        f.result("OUT_0", port(Out::OUT_0));
        f.field("axis", a.axis_);
        f.field("relu_lower_clip", a.lower_clip_);
        f.field("relu_upper_clip", a.upper_clip_);
        f.field("relu_lower_clip_slope", a.lower_clip_slope_);
        f.field("elu_alpha", a.elu_alpha_);
        f.field("softplus_beta", a.softplus_beta_);
        f.field("swish_beta", a.swish_beta_);
    }

    /// Inputs beyond those of the mode are ignored.
    void prepare(Inference const&) override {
        for (int i = arity(); i < 3 && a.mode_ != Mode::NOT_SET; ++i) port(static_cast<In>(i)) = nullptr;
    }

    error_t infer(Inference& inference) override {
        CUDNN_FRONTEND_REQUIRE(a.mode_ != Mode::NOT_SET, ATTRIBUTE_NOT_SET, "it has no mode; call set_mode");
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        CHECK_CUDNN_FRONTEND_ERROR(check_parameters());
        Dims dims;
        for (int i = 0; i < 3; ++i) {
            CUDNN_FRONTEND_REQUIRE(input(i) || i >= arity(), ATTRIBUTE_NOT_SET, a.mode_, " takes ", arity(),
                                   " inputs, but IN_", i, " is null");
            int const axis = input(i) ? broadcast_into(dims, data(input(i)).dim) : -1;
            if (axis < 0) continue;
            auto const at = static_cast<size_t>(axis);
            return fail(
                error_code_t::INVALID_VALUE,
                {"on axis ", axis, ", ", dims[at], " and ",
                 data(input(i)).dim[at + data(input(i)).rank() - dims.size()], " do not broadcast (IN_0 ", input(0),
                 ", IN_", i, " ", input(i), "); they must be equal, or one of them 1", channel_hint(dims, input(i))});
        }

        TensorData& y = data(port(Out::OUT_0));
        if (!y.dim.empty()) {
            Dims wide = y.dim;
            CUDNN_FRONTEND_REQUIRE(broadcast_into(wide, dims) < 0 && wide == y.dim, INVALID_VALUE, "the inputs give ",
                                   dims, ", which does not broadcast to OUT_0 ", port(Out::OUT_0));
            dims = y.dim;
        }
        auto const rank = static_cast<int64_t>(dims.size());
        CUDNN_FRONTEND_REQUIRE(
            a.mode_ != Mode::GEN_INDEX || (a.axis_.value_or(-1) >= -1 && a.axis_.value_or(-1) < rank), INVALID_VALUE,
            "axis ", *a.axis_, " is out of range for ", input(0));

        TensorData const* model = nullptr;
        narrow_result_ = -1;
        for (int i = 0; i < arity(); ++i) {
            if (data(input(i)).rank() < dims.size() && inference.is_result(input(i))) narrow_result_ = i;
            if (data(input(i)).dim == dims) model = &data(input(i));
        }
        if (model && !overlaps(dims, model->stride)) {
            y.suggest(dims, model->stride);
        } else {
            bool const ordered = !model && y.is_virtual && data(input(0)).rank() == dims.size();
            y.suggest(dims, ordered ? packed_like(dims, data(input(0)).stride) : row_major(dims));
        }
        return {};
    }

    /// What a ReLU has beyond max(x, 0).
    bool clips() const { return a.lower_clip_.value_or(0) != 0 || a.upper_clip_.value_or(FLT_MAX) < FLT_MAX; }
    bool leaks() const { return a.lower_clip_slope_.value_or(0) != 0; }

    error_t check_support(Settings const&) const override {
        CUDNN_FRONTEND_REQUIRE(narrow_result_ < 0, GRAPH_NOT_SUPPORTED, "IN_", narrow_result_, " ",
                               input(narrow_result_), " is a result, so cuDNN needs it to have the rank of OUT_0 ",
                               port(Out::OUT_0));
        return {};
    }

    /// Sets the type of the arithmetic, unless it is the usual one.
    CUDNN_FRONTEND_COLD static bool choose_work(Recipe& r, Mode mode, DataType_t compute, Dims const& operands) {
        if (to_backend(mode) >= 300 && mode != Mode::IDENTITY) {
            // Comparisons and choices see their operands as they are.
            DataType_t const left = r[operands[0]].type, right = r[operands[operands.size() > 1]].type;
            auto const is_wide = [](DataType_t t) { return get_element_size_in_bits(t) > (is_float(t) ? 32U : 8U); };
            r.work = !is_float(left) && !is_float(right) ? DataType_t::INT64
                     : is_wide(left) || is_wide(right)   ? DataType_t::DOUBLE
                                                         : DataType_t::FLOAT;
            return true;
        }
        bool const in_integers =
            !is_float(compute) && get_element_size_in_bits(compute) > 4 && compute != DataType_t::BYTE_BOOLEAN &&
            listed(concat({mode}).c_str(), "ADD SUB MUL DIV MOD MAX MIN ABS NEG IDENTITY CEIL FLOOR ADD_SQUARE");
        if (in_integers) r.work = compute;
        return in_integers;
    }

    CUDNN_FRONTEND_OUTLINED static int arity(Mode mode) {
        int const number = to_backend(mode);
        if (mode == Mode::BINARY_SELECT) return 3;
        if (mode == Mode::SQRT || mode == Mode::LOGICAL_NOT) return 1;
        return number < 10 || (number >= 200 && number < 500) ? 2 : 1;
    }

    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        Tensor const& y = port(Out::OUT_0);
        Dims const& dims = data(y).dim;
        if (a.mode_ == Mode::GEN_INDEX)
            return r.finish(
                       y, r.position(dims, a.axis_.value_or(-1) < 0 ? dims.size() - 1 : static_cast<size_t>(*a.axis_))),
                   true;
        std::string const function = concat({a.mode_});
        Dims operands;
        for (int i = 0; i < arity(); ++i) operands.push_back(r.of(input(i)));
        if (!choose_work(r, a.mode_, compute(), operands) && a.mode_ == Mode::IDENTITY)
            return r.finish(y, r.cast(operands[0], dims, data(y).type)), true;
        auto const is = [&](char const* activation) { return function.rfind(activation, 0) == 0; };
        if (is("RELU") && (clips() || leaks())) {
            for (double value :
                 {a.lower_clip_.value_or(0), a.upper_clip_.value_or(HUGE_VAL), a.lower_clip_slope_.value_or(0)})
                operands.push_back(r.number(value));
        }
        if (is("ELU") || is("SOFTPLUS") || is("SWISH"))
            operands.push_back(r.number((is("ELU")     ? a.elu_alpha_
                                         : is("SWISH") ? a.swish_beta_
                                                       : a.softplus_beta_)
                                            .value_or(1)));
        return r.finish(y, r.apply(function, operands)), true;
    }

    bool expand(Expansion& expansion, Nodes& out) const override {
        // cuDNN wants equal ranks, so an input of lower rank is described again with leading ones.
        size_t const rank = data(port(Out::OUT_0)).rank();
        PointwiseNode* widened = nullptr;
        for (int i = 0; i < arity(); ++i) {
            TensorData const& x = data(input(i));
            if (x.dim.empty() || x.rank() >= rank) continue;
            if (!widened) {
                out.push_back(own(widened = new PointwiseNode(a)));
                widened->name = name;
                widened->compute_type = compute();
            }
            Dims dims = x.dim;
            Dims strides = x.stride;
            dims.insert(dims.begin(), rank - x.rank(), 1);
            strides.insert(strides.begin(), rank - x.rank(), span(x.dim, x.stride));
            widened->port(static_cast<In>(i)) = expansion.alias(input(i), dims, strides);
        }
        return widened != nullptr;
    }

    Descriptor lower(Lowering& lowering) const override {
        Gated const first =
            is_backward() ? CUDNN_ATTR_OPERATION_POINTWISE_DYDESC : CUDNN_ATTR_OPERATION_POINTWISE_XDESC;
        Gated const second =
            is_backward() ? CUDNN_ATTR_OPERATION_POINTWISE_XDESC : CUDNN_ATTR_OPERATION_POINTWISE_BDESC;
        Gated const last = is_backward() ? CUDNN_ATTR_OPERATION_POINTWISE_DXDESC : CUDNN_ATTR_OPERATION_POINTWISE_YDESC;
        return lowering
            .operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, {{first, input(0)},
                                                                      {second, input(1)},
                                                                      {CUDNN_ATTR_OPERATION_POINTWISE_TDESC, input(2)},
                                                                      {last, port(Out::OUT_0)}})
            .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings());
    }

private:
    /// A bias of [C] lines up with the last axis, as in NumPy, though users often mean the channels.
    CUDNN_FRONTEND_COLD static std::string channel_hint(Dims const& dims, Tensor const& operand) {
        if (dims.size() < 3 || data(operand).dim != Dims{dims[1]}) return "";
        return concat({". For one value in each channel, give it the dims ", channel_dims(dims)});
    }

    Tensor const& input(int i) const { return port(static_cast<In>(i)); }

    CUDNN_FRONTEND_OUTLINED error_t check_parameters() const {
        double const lower = a.lower_clip_.value_or(0), upper = a.upper_clip_.value_or(HUGE_VAL);
        CUDNN_FRONTEND_REQUIRE(lower <= upper || (a.mode_ != Mode::RELU_FWD && a.mode_ != Mode::RELU_BWD),
                               INVALID_VALUE, "the lower clip ", lower, " must not be above the upper clip ", upper);
        for (auto const* factor : {&a.lower_clip_slope_, &a.elu_alpha_, &a.softplus_beta_, &a.swish_beta_}) {
            CUDNN_FRONTEND_REQUIRE(std::fabs(factor->value_or(1)) <= FLT_MAX, INVALID_VALUE,
                                   "its slope, alpha or beta is ", **factor, "; it must be a finite FLOAT");
        }
        CUDNN_FRONTEND_REQUIRE(a.softplus_beta_.value_or(1) != 0 || (a.mode_ != Mode::SOFTPLUS_FWD), INVALID_VALUE,
                               "softplus divides by its beta, which is 0");
        return {};
    }

    // The backend numbers its modes by kind: binary arithmetic and SQRT below 10, activation gradients from 200,
    // comparisons from 300, logic from 400.
    bool is_backward() const { return to_backend(a.mode_) / 100 == 2; }

    int arity() const { return arity(a.mode_); }

    Descriptor settings() const {
        Descriptor d(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, "pointwise settings");
        d.set(CUDNN_ATTR_POINTWISE_MODE, a.mode_).set(CUDNN_ATTR_POINTWISE_MATH_PREC, compute());
        if (a.mode_ == Mode::RELU_FWD || a.mode_ == Mode::RELU_BWD) {
            // POINTWISE_NAN_PROPAGATION goes by number: the headers deprecate it.
            double const highest = compute() == DataType_t::FLOAT ? FLT_MAX : DBL_MAX;
            d.propagate_nan(Gated(2, 0, ""))
                .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, a.lower_clip_.value_or(0))
                .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, std::fmin(a.upper_clip_.value_or(highest), highest))
                .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, a.lower_clip_slope_.value_or(0));
        } else if (a.mode_ == Mode::ELU_FWD || a.mode_ == Mode::ELU_BWD) {
            d.set(CUDNN_ATTR_POINTWISE_ELU_ALPHA, a.elu_alpha_.value_or(1));
        } else if (a.mode_ == Mode::SOFTPLUS_FWD || a.mode_ == Mode::SOFTPLUS_BWD) {
            d.set(CUDNN_ATTR_POINTWISE_SOFTPLUS_BETA, a.softplus_beta_.value_or(1));
        } else if (a.mode_ == Mode::SWISH_FWD || a.mode_ == Mode::SWISH_BWD) {
            d.set(CUDNN_ATTR_POINTWISE_SWISH_BETA, a.swish_beta_.value_or(1));
        } else if (a.mode_ == Mode::GEN_INDEX) {
            d.set(CUDNN_ATTR_POINTWISE_AXIS, a.axis_.value_or(-1));
        }
        return d.finalize();
    }

    int narrow_result_ = -1;  // An input of lower rank that another operation computes.
};

}  // namespace detail
}  // namespace cudnn_frontend
