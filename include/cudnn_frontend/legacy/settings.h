// The builders of an operation's settings: convolution, pointwise, matmul, reduction and random numbers.
#pragma once

#include <algorithm>
#include <cfloat>

#include "faults.h"

namespace cudnn_frontend {

class ConvDesc_v8 : public detail::v0::Product {
public:
    int64_t getSpatialDimCount() const { return _count; }

    DataType_t _compute = DataType_t::NOT_SET;
    int64_t _count = 0;
};

class PointWiseDesc_v8 : public detail::v0::Product {
public:
    /// The operands and the result.
    int64_t getPortCount() const {
        // The backend numbers its modes by kind. 24 is FLOOR_MOD, which old headers lack.
        int const mode = detail::to_backend(_mode);
        if (mode == CUDNN_POINTWISE_BINARY_SELECT) return 4;
        bool const binary = (mode >= 0 && mode < 10 && mode != CUDNN_POINTWISE_SQRT) || mode == CUDNN_POINTWISE_ATAN2 ||
                            mode == 24 || (mode >= CUDNN_POINTWISE_RELU_BWD && mode <= CUDNN_POINTWISE_LOGICAL_OR);
        return binary ? 3 : 2;
    }

    PointwiseMode_t _mode = PointwiseMode_t::NOT_SET;
    std::string _words;  ///< As a Site spells the operation.
};

class MatMulDesc_v8 : public detail::v0::Product {};

class ReductionDesc_v8 : public detail::v0::Product {
public:
    std::string _words;  ///< As a Site spells the operation.
};

class RngDesc_v8 : public detail::v0::Product {};

namespace detail::v0 {

template <bool Throws>
class ConvDescBuilder : public Computes<ConvDescBuilder<Throws>> {
    using Self = ConvDescBuilder;

public:
    Self& setDataType(AnyDataType type) { return this->setComputeType(type); }
    Self& setComputePrecision(AnyDataType type) { return this->setComputeType(type); }
    /// The default, CONVOLUTION, flips the filter.
    Self& setMathMode(Either<ConvolutionMode_t, cudnnConvolutionMode_t> mode) { return mode_ = mode.value, *this; }
    Self& setSpatialDimCount(int64_t count) { return count_ = count, *this; }
    Self& setNDims(int64_t count) { return setSpatialDimCount(count); }
    Self& setSpatialStride(int64_t count, int64_t const* values) { return stride_.assign(count, values), *this; }
    Self& setStrides(int64_t count, int64_t const* values) { return setSpatialStride(count, values); }
    Self& setPrePadding(int64_t count, int64_t const* values) { return pre_.assign(count, values), *this; }
    Self& setPostPadding(int64_t count, int64_t const* values) { return post_.assign(count, values), *this; }
    Self& setDilation(int64_t count, int64_t const* values) { return dilation_.assign(count, values), *this; }

    ConvDesc_v8 build() const {
        Descriptor d = start(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, "convolution settings");
        need(d, count_ > 0, {"setSpatialDimCount must be given a positive number"});
        stride_.check(d, "setSpatialStride", count_);
        pre_.check(d, "setPrePadding", count_);
        post_.check(d, "setPostPadding", count_);
        dilation_.check(d, "setDilation", count_);
        d.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, this->compute_)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, mode_)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, count_)
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, pre_.values)
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, post_.values)
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, dilation_.values)
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, stride_.values);
        ConvDesc_v8 settings;
        settings._compute = this->compute_;
        settings._count = count_;
        settings._adopt<Throws>(d.finalize(),
                                {mode_, " in ", this->compute_, " (strides ", stride_.values, ", padding ", pre_.values,
                                 " and ", post_.values, ", dilation ", dilation_.values, ")"});
        return settings;
    }

private:
    ConvolutionMode_t mode_ = ConvolutionMode_t::CONVOLUTION;
    int64_t count_ = 0;
    Array stride_, pre_, post_, dilation_;
};

template <bool Throws>
class PointWiseDescBuilder : public Computes<PointWiseDescBuilder<Throws>> {
    using Self = PointWiseDescBuilder;
    using Mode = PointwiseMode_t;

public:
    Self& setMode(Either<Mode, cudnnPointwiseMode_t> mode) { return mode_ = mode.value, *this; }
    Self& setReluLowerClip(double value) { return lower_ = value, *this; }
    Self& setReluUpperClip(double value) { return upper_ = value, *this; }
    Self& setClipping(double lower, double upper) { return lower_ = lower, upper_ = upper, *this; }
    Self& setReluLowerClipSlope(double value) { return slope_ = value, *this; }
    Self& setEluAlpha(double value) { return elu_alpha_ = value, *this; }
    Self& setSoftplusBeta(double value) { return softplus_beta_ = value, *this; }
    Self& setSwishBeta(double value) { return swish_beta_ = value, *this; }
    Self& setAxis(int64_t axis) { return axis_ = axis, *this; }

    PointWiseDesc_v8 build() const {
        DataType_t const compute = this->compute_;
        PointWiseDesc_v8 settings;
        settings._mode = mode_;
        bool clips = false, leaks = false;
        Descriptor d = start(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, "pointwise settings");
        need(d, mode_ != Mode::NOT_SET, {"setMode was not called"});
        d.set(CUDNN_ATTR_POINTWISE_MODE, mode_).set(CUDNN_ATTR_POINTWISE_MATH_PREC, compute);
        if (mode_ == Mode::RELU_FWD || mode_ == Mode::RELU_BWD) {
            // POINTWISE_NAN_PROPAGATION goes by number: the headers deprecate it.
            double const highest = compute == DataType_t::FLOAT ? FLT_MAX : DBL_MAX;
            d.propagate_nan(numbered(2))
                .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, lower_)
                .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, std::min(upper_, highest))
                .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, slope_);
            clips = lower_ != 0 || upper_ < FLT_MAX;
            leaks = slope_ != 0;
        } else if (mode_ == Mode::ELU_FWD || mode_ == Mode::ELU_BWD) {
            d.set(CUDNN_ATTR_POINTWISE_ELU_ALPHA, elu_alpha_);
        } else if (mode_ == Mode::SOFTPLUS_FWD || mode_ == Mode::SOFTPLUS_BWD) {
            d.set(CUDNN_ATTR_POINTWISE_SOFTPLUS_BETA, softplus_beta_);
        } else if (mode_ == Mode::SWISH_FWD || mode_ == Mode::SWISH_BWD) {
            d.set(CUDNN_ATTR_POINTWISE_SWISH_BETA, swish_beta_);
        } else if (mode_ == Mode::GEN_INDEX) {
            d.set(CUDNN_ATTR_POINTWISE_AXIS, axis_);
        }
        settings._words = Sites::pointwise({mode_}, clips, leaks, {compute}, axis_);
        settings._adopt<Throws>(d.finalize(), {"pointwise ", mode_, " in ", compute});
        return settings;
    }

private:
    Mode mode_ = Mode::NOT_SET;
    double lower_ = 0, upper_ = DBL_MAX, slope_ = 0, elu_alpha_ = 1, softplus_beta_ = 1, swish_beta_ = 1;
    int64_t axis_ = -1;
};

template <bool Throws>
class MatMulDescBuilder : public Computes<MatMulDescBuilder<Throws>> {
public:
    /// What the result holds beyond the sizes that override tensors give.
    MatMulDescBuilder& setPaddingValue(double value) { return padding_ = value, *this; }

    MatMulDesc_v8 build() const {
        Descriptor d = start(CUDNN_BACKEND_MATMUL_DESCRIPTOR, "matmul settings");
        d.set_unless_default(CUDNN_ATTR_MATMUL_PADDING_VALUE, padding_, 0.0);
        MatMulDesc_v8 settings;
        settings._adopt<Throws>(d.set(CUDNN_ATTR_MATMUL_COMP_TYPE, this->compute_).finalize(),
                                {"matmul in ", this->compute_});
        return settings;
    }

private:
    double padding_ = 0;
};

template <bool Throws>
class ReductionDescBuilder : public Computes<ReductionDescBuilder<Throws>> {
    using Self = ReductionDescBuilder;

public:
    Self& setReductionOp(Either<ReductionMode_t, cudnnReduceTensorOp_t> mode) { return mode_ = mode.value, *this; }

    ReductionDesc_v8 build() const {
        Descriptor d = start(CUDNN_BACKEND_REDUCTION_DESCRIPTOR, "reduction settings");
        need(d, mode_ != ReductionMode_t::NOT_SET, {"setReductionOp was not called"});
        d.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, this->compute_).set(CUDNN_ATTR_REDUCTION_OPERATOR, mode_);
        ReductionDesc_v8 settings;
        settings._words = concat({"reduction ", mode_});
        settings._adopt<Throws>(d.finalize(), {"reduction ", mode_, " in ", this->compute_});
        return settings;
    }

private:
    ReductionMode_t mode_ = ReductionMode_t::NOT_SET;
};

template <bool Throws>
class RngDescBuilder {
    using Self = RngDescBuilder;

public:
    Self& setRngDistribution(Either<RngDistribution_t, cudnnRngDistribution_t> d) { return kind_ = d.value, *this; }
    Self& setBernoulliDistProbability(double probability) { return probability_ = probability, *this; }
    Self& setNormalDistMean(double mean) { return mean_ = mean, *this; }
    Self& setNormalDistStdDev(double deviation) { return deviation_ = deviation, *this; }
    Self& setUniformDistMin(double least) { return least_ = least, *this; }
    Self& setUniformDistMax(double most) { return most_ = most, *this; }

    RngDesc_v8 build() const {
        Descriptor d = start(CUDNN_BACKEND_RNG_DESCRIPTOR, "random number settings");
        need(d, kind_ != RngDistribution_t::NOT_SET, {"setRngDistribution was not called"});
        d.set(CUDNN_ATTR_RNG_DISTRIBUTION, kind_);
        std::string words;
        if (kind_ == RngDistribution_t::NORMAL) {
            need(d, deviation_ >= 0, {"setNormalDistStdDev must be given 0 or more"});
            d.set(CUDNN_ATTR_RNG_NORMAL_DIST_MEAN, mean_)
                .set(CUDNN_ATTR_RNG_NORMAL_DIST_STANDARD_DEVIATION, deviation_);
            append(words, {" with mean ", mean_, " and deviation ", deviation_});
        } else if (kind_ == RngDistribution_t::UNIFORM) {
            need(d, least_ <= most_, {"setUniformDistMax must be given no less than setUniformDistMin"});
            d.set(CUDNN_ATTR_RNG_UNIFORM_DIST_MINIMUM, least_).set(CUDNN_ATTR_RNG_UNIFORM_DIST_MAXIMUM, most_);
            append(words, {" from ", least_, " to ", most_});
        } else {
            need(d, probability_ >= 0 && probability_ <= 1, {"setBernoulliDistProbability must be given 0 to 1"});
            d.set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, probability_);
            append(words, {" with probability ", probability_});
        }
        RngDesc_v8 settings;
        settings._adopt<Throws>(d.finalize(), {"random numbers ", kind_, words});
        return settings;
    }

private:
    RngDistribution_t kind_ = RngDistribution_t::NOT_SET;
    double probability_ = -1, mean_ = 0, deviation_ = -1, least_ = 0, most_ = -1;
};

}  // namespace detail::v0

using ConvDesc = ConvDesc_v8;
using ConvDescBuilder_v8 = detail::v0::ConvDescBuilder<detail::v0::THROWS>;
using ConvDescBuilder = ConvDescBuilder_v8;
using PointWiseDesc = PointWiseDesc_v8;
using PointwiseDesc = PointWiseDesc_v8;
using PointWiseDescBuilder_v8 = detail::v0::PointWiseDescBuilder<detail::v0::THROWS>;
using PointWiseDescBuilder = PointWiseDescBuilder_v8;
using PointwiseDescBuilder = PointWiseDescBuilder_v8;
using MatMulDesc = MatMulDesc_v8;
using MatMulDescBuilder_v8 = detail::v0::MatMulDescBuilder<detail::v0::THROWS>;
using MatMulDescBuilder = MatMulDescBuilder_v8;
using ReductionDesc = ReductionDesc_v8;
using ReductionDescBuilder_v8 = detail::v0::ReductionDescBuilder<detail::v0::THROWS>;
using ReductionDescBuilder = ReductionDescBuilder_v8;
using RngDesc = RngDesc_v8;
using RngDescBuilder_v8 = detail::v0::RngDescBuilder<detail::v0::THROWS>;
using RngDescBuilder = RngDescBuilder_v8;

}  // namespace cudnn_frontend
