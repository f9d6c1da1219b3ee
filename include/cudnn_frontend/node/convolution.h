// Convolution and its two gradients. Dims are X [N,C,spatial...] and W [K,C/groups,filter...], whatever the layout.
#pragma once

#include "fitting.h"
#include "operation.h"

namespace cudnn_frontend {
namespace detail {

struct ConvolutionData : CommonAttributes {
    enum class input_names { X, W, DY };
    enum class output_names { Y, DX, DW };
    Ports<input_names::DY> inputs;
    Ports<output_names::DW> outputs;
    Dims _pre_padding, _post_padding, _stride, _dilation;
    ConvolutionMode_t _mode = ConvolutionMode_t::CROSS_CORRELATION;
};

/// Padding, stride and dilation are required, and have one entry for each spatial axis.
template <class Self>
class ConvolutionAttributes : public Attributes<Self, ConvolutionData> {
public:
    Self& set_padding(Dims const& both_sides) { return set_pre_padding(both_sides).set_post_padding(both_sides); }
    Self& set_pre_padding(Dims const& value) { return this->assign(this->_pre_padding, value); }
    Self& set_post_padding(Dims const& value) { return this->assign(this->_post_padding, value); }
    Self& set_stride(Dims const& value) { return this->assign(this->_stride, value); }
    Self& set_dilation(Dims const& value) { return this->assign(this->_dilation, value); }
    Self& set_convolution_mode(ConvolutionMode_t mode) { return this->assign(this->_mode, mode); }

    Dims get_pre_padding() const { return this->_pre_padding; }
    Dims get_post_padding() const { return this->_post_padding; }
    Dims get_stride() const { return this->_stride; }
    Dims get_dilation() const { return this->_dilation; }
    ConvolutionMode_t get_convolution_mode() const { return this->_mode; }
};

}  // namespace detail

namespace graph {
class Conv_fprop_attributes : public detail::ConvolutionAttributes<Conv_fprop_attributes> {};
class Conv_dgrad_attributes : public detail::ConvolutionAttributes<Conv_dgrad_attributes> {};
class Conv_wgrad_attributes : public detail::ConvolutionAttributes<Conv_wgrad_attributes> {};
}  // namespace graph

namespace detail {

class ConvolutionNode final : public NodeOf<ConvolutionData> {
public:
    Node* clone() const override { return new ConvolutionNode(*this); }

    enum Kind { FPROP, DGRAD, WGRAD };

    explicit ConvolutionNode(Kind kind, ConvolutionData const& attributes = {})
        : NodeOf(kind == FPROP   ? "conv_fprop"
                 : kind == DGRAD ? "conv_dgrad"
                                 : "conv_wgrad",
                 attributes),
          kind_(kind) {}

    void describe(Fields& f) override {
        if (kind_ == FPROP) {
            f.input("X", port(In::X), CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
            f.input("W", port(In::W), CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W);
            f.result("Y", port(Out::Y), CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
        } else if (kind_ == DGRAD) {
            f.input("DY", port(In::DY), CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY);
            f.input("W", port(In::W), CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W);
            f.result("DX", port(Out::DX), CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX);
        } else {
            f.input("DY", port(In::DY), CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY);
            f.input("X", port(In::X), CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X);
            f.result("DW", port(Out::DW), CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW);
        }
        f.field("pre_padding", a._pre_padding);
        f.field("post_padding", a._post_padding);
        f.field("stride", a._stride);
        f.field("dilation", a._dilation);
        f.field("convolution_mode", a._mode);
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        CUDNN_FRONTEND_REQUIRE(a._mode != ConvolutionMode_t::NOT_SET, ATTRIBUTE_NOT_SET,
                               "it has no mode; call set_convolution_mode");
        Tensor const& image = kind_ == DGRAD ? port(Out::DX) : port(In::X);
        Tensor const& filter = kind_ == WGRAD ? port(Out::DW) : port(In::W);
        if (kind_ != FPROP) {
            Tensor const& gradient = kind_ == DGRAD ? image : filter;
            Dims const dims = data(gradient).dim;
            CUDNN_FRONTEND_REQUIRE(!dims.empty(), SHAPE_DEDUCTION_FAILED, "the result ", gradient,
                                   " has no dims, and strides and groups allow several; call set_dim on it");
            data(gradient).suggest(dims, channels_last(dims));
            CHECK_CUDNN_FRONTEND_ERROR(gradient->validate());
        }
        Dims dims;
        CHECK_CUDNN_FRONTEND_ERROR(forward_dims(image, filter, dims));
        if (kind_ == FPROP) return expect_shape("Y", port(Out::Y), dims, channels_last(dims));
        CUDNN_FRONTEND_REQUIRE(data(port(In::DY)).dim == dims, INVALID_VALUE, "DY ", port(In::DY),
                               " must have the dims ", dims, " that image ", image, " and filter ", filter, " give");
        return {};
    }

    bool is_contraction() const override { return true; }

    /// All three tensors get one layout, and two spatial axes or three. Images that lie in NCHW stay so, if they can.
    CUDNN_FRONTEND_COLD void fit(Recipe& r, Fitting& f) override {
        PortList const ports(*this);
        DataType_t const type = f.common_type(*ports.uses[0].tensor, *ports.uses[1].tensor, types.io);
        Term const& first = r[f.operands[0]];
        bool const is_nchw = first.kind == Term::MEMORY && same_layout(first.dim, first.stride, row_major(first.dim)) &&
                             !same_layout(first.dim, first.stride, channels_last(first.dim));
        f.order = f.level == Fitting::PLAINEST || (f.level == Fitting::AS_GIVEN && is_nchw) ? row_major : channels_last;
        size_t const filter = kind_ == WGRAD ? 2 : 1, image = kind_ == FPROP ? 0 : kind_ == DGRAD ? 2 : 1;
        bool const pads = (f.level == Fitting::PADDED || f.level == Fitting::WIDENED) &&
                          data(*ports.uses[filter].tensor).dim[1] == data(*ports.uses[image].tensor).dim[1];
        int64_t const multiple = pads ? 128 / Recipe::bits_of(type) : 1;
        for (size_t i = 0; i < 3; ++i) {
            Dims const& dims = data(*ports.uses[i].tensor).dim;
            f.folded = dims;
            if (dims.size() == 3) f.folded.insert(f.folded.begin() + 2, 1);
            f.padded = f.folded;
            for (size_t axis = i == filter ? 0 : 1; axis < 2; ++axis) f.padded[axis] = round_up(dims[axis], multiple);
            if (i < 2) f.operands[i] = r.padded(f.operands[i], dims, f.folded, f.padded, f.order, type);
        }
        for (Dims* list : {&a._pre_padding, &a._post_padding}) *list = widened(*list, 2, 0);
        for (Dims* list : {&a._stride, &a._dilation}) *list = widened(*list, 2);
    }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor settings(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, "convolution settings");
        settings.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, compute())
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, a._mode)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<int64_t>(a._stride.size()))
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, a._pre_padding)
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, a._post_padding)
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, a._dilation)
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, a._stride);
        static constexpr struct {
            Gated type, settings, alpha, beta;
        } NAMES[] = {
            {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
            {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
            {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}};
        auto const& names = NAMES[kind_];
        Descriptor op = lowering.operation(names.type, *this).set(names.settings, settings.finalize());
        return compute() == DataType_t::DOUBLE ? op.set(names.alpha, 1.0).set(names.beta, 0.0)
                                               : op.set(names.alpha, 1.0F).set(names.beta, 0.0F);
    }

private:
    error_t forward_dims(Tensor const& image, Tensor const& filter, Dims& dims) const {
        Dims const& x = data(image).dim;
        Dims const& w = data(filter).dim;
        CUDNN_FRONTEND_REQUIRE(x.size() >= 3 && x.size() <= 5 && w.size() == x.size(), INVALID_VALUE, "image ", image,
                               " and filter ", filter, " must have the same rank, from 3 to 5");
        size_t const axes = x.size() - 2;
        CHECK_CUDNN_FRONTEND_ERROR(check_per_axis("pre_padding", a._pre_padding, axes, 0));
        CHECK_CUDNN_FRONTEND_ERROR(check_per_axis("post_padding", a._post_padding, axes, 0));
        CHECK_CUDNN_FRONTEND_ERROR(check_per_axis("stride", a._stride, axes, 1));
        CHECK_CUDNN_FRONTEND_ERROR(check_per_axis("dilation", a._dilation, axes, 1));
        CUDNN_FRONTEND_REQUIRE(x[1] == w[1] || (x[1] > 0 && w[1] > 0 && x[1] % w[1] == 0), INVALID_VALUE, "the ", x[1],
                               " channels of image ", image, " must be a multiple of the ", w[1], " of filter ",
                               filter);
        int64_t const groups = x[1] == w[1] ? 1 : x[1] / w[1];
        CUDNN_FRONTEND_REQUIRE(w[0] % groups == 0, INVALID_VALUE, "image ", image, " and filter ", filter, " make ",
                               groups, " groups, which must divide the ", w[0], " output channels");
        dims = x;
        dims[1] = w[0];
        for (size_t i = 0; i < axes; ++i) {
            int64_t const padded = saturating_sum(x[i + 2], a._pre_padding[i] + a._post_padding[i]);
            int64_t const reach = saturating_sum(saturating_product(a._dilation[i], w[i + 2] - 1), 1);
            CUDNN_FRONTEND_REQUIRE(reach <= padded || x[i + 2] == 0, INVALID_VALUE, "on axis ", i + 2, ", filter ",
                                   filter, " spans ", reach, " elements, but image ", image, " has only ", padded,
                                   " with its padding");
            dims[i + 2] = reach <= padded ? 1 + (padded - reach) / a._stride[i] : 0;
        }
        return {};
    }

    Kind kind_;
};

}  // namespace detail
}  // namespace cudnn_frontend
