// OperationBuilder.
#pragma once

#include "descriptor_type.h"
#include "faults.h"
#include "settings.h"
#include "tensor.h"

namespace cudnn_frontend {

class Operation_v8 : public detail::v0::Product {
public:
    std::string const& getTag() const { return _tag; }

    /// The operation's result, which a later operation takes in place of a tensor.
    template <class Owner = OpaqueBackendPointer>
    std::shared_ptr<Owner> getOutputTensor() const {
        return _output ? std::make_shared<Owner>(_output) : nullptr;
    }

    std::string _tag;
    detail::Descriptor _output;
    detail::v0::Outline _outline;
};

namespace detail::v0 {

template <bool Throws>
class OperationBuilder {
    using Self = OperationBuilder;
    using Kind = DescriptorType_t;
    using Output = Later<ManagedOpaqueDescriptor, Throws>;

public:
    explicit OperationBuilder(Either<Kind, cudnnBackendDescriptorType_t> kind) : kind_(kind.value) {}

    Self& setxDesc(Tensor_v8 const& t) { return put(x_, t, "setxDesc"); }
    Self& setxDesc(Output const& t) { return put(x_, t, "setxDesc"); }
    Self& setwDesc(Tensor_v8 const& t) { return put(w_, t, "setwDesc"); }
    Self& setyDesc(Tensor_v8 const& t) { return put(y_, t, "setyDesc"); }
    Self& setbDesc(Tensor_v8 const& t) { return put(b_, t, "setbDesc"); }
    Self& settDesc(Tensor_v8 const& t) { return put(t_, t, "settDesc"); }
    Self& setdxDesc(Tensor_v8 const& t) { return put(dx_, t, "setdxDesc"); }
    Self& setdwDesc(Tensor_v8 const& t) { return put(dw_, t, "setdwDesc"); }
    Self& setdyDesc(Tensor_v8 const& t) { return put(dy_, t, "setdyDesc"); }
    Self& setdyDesc(Output const& t) { return put(dy_, t, "setdyDesc"); }
    Self& setaMatDesc(Tensor_v8 const& t) { return put(x_, t, "setaMatDesc"); }
    Self& setaMatDesc(Output const& t) { return put(x_, t, "setaMatDesc"); }
    Self& setbMatDesc(Tensor_v8 const& t) { return put(b_, t, "setbMatDesc"); }
    Self& setcMatDesc(Tensor_v8 const& t) { return put(y_, t, "setcMatDesc"); }
    Self& setmOverrideDesc(Tensor_v8 const& t) { return put(m_, t, "setmOverrideDesc"); }
    Self& setnOverrideDesc(Tensor_v8 const& t) { return put(n_, t, "setnOverrideDesc"); }
    Self& setkOverrideDesc(Tensor_v8 const& t) { return put(k_, t, "setkOverrideDesc"); }
    Self& setSeedDesc(Tensor_v8 const& t) { return put(seed_, t, "setSeedDesc"); }
    Self& setOffsetDesc(Tensor_v8 const& t) { return put(offset_, t, "setOffsetDesc"); }

    Self& setcDesc(ConvDesc_v8 const& settings) {
        in_double_ = settings._compute == DataType_t::DOUBLE;
        return put(convolution_, settings, "setcDesc");
    }

    Self& setpwDesc(PointWiseDesc_v8 const& settings) {
        mode_ = settings._mode;
        words_ = settings._words;
        return put(pointwise_, settings, "setpwDesc");
    }

    Self& setmatmulDesc(MatMulDesc_v8 const& settings) { return put(matmul_, settings, "setmatmulDesc"); }
    Self& setRngDesc(RngDesc_v8 const& settings) { return put(rng_, settings, "setRngDesc"); }

    Self& setreductionDesc(ReductionDesc_v8 const& settings) {
        words_ = settings._words;
        return put(reduction_, settings, "setreductionDesc");
    }

    /// Scales a convolution's result, or a pointwise operation's x.
    Self& setAlpha(double value) { return alpha_ = value, *this; }
    /// Scales a pointwise operation's b.
    Self& setAlpha2(double value) { return alpha2_ = value, *this; }
    /// Scales what a convolution's output held before, which is added to the result.
    Self& setBeta(double value) { return beta_ = value, *this; }

    Self& setNormalizationMode(Either<NormMode_t, cudnnBackendNormMode_t> mode) { return norm_ = mode.value, *this; }
    Self& setNormFwdPhase(Either<NormFwdPhase_t, cudnnBackendNormFwdPhase_t> p) { return phase_ = p.value, *this; }
    Self& setScale(Tensor_v8 const& t) { return put(scale_, t, "setScale"); }
    Self& setEpsilonTensor(Tensor_v8 const& t) { return put(epsilon_, t, "setEpsilonTensor"); }

    Self& setScaleAndBias(Tensor_v8 const& scale, Tensor_v8 const& bias) {
        return put(scale_, scale, "setScaleAndBias").put(bias_, bias, "setScaleAndBias");
    }

    Self& setDScaleAndDBias(Tensor_v8 const& dscale, Tensor_v8 const& dbias) {
        return put(dscale_, dscale, "setDScaleAndDBias").put(dbias_, dbias, "setDScaleAndDBias");
    }

    Self& setSavedMeanAndInvVar(Tensor_v8 const& mean, Tensor_v8 const& inv_variance) {
        return put(mean_, mean, "setSavedMeanAndInvVar").put(inv_variance_, inv_variance, "setSavedMeanAndInvVar");
    }

    Operation_v8 build() const {
        Operation_v8 op;
        op._output = y_;
        Descriptor d = start(Gated(std::max(to_backend(kind_), 0), 0, ""), "operation");
        switch (kind_) {
            case Kind::OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR: convolution_forward(d, op); break;
            case Kind::OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR: convolution_data(d, op); break;
            case Kind::OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR: convolution_filter(d, op); break;
            case Kind::OPERATION_POINTWISE_DESCRIPTOR: pointwise(d, op); break;
            case Kind::OPERATION_MATMUL_DESCRIPTOR: matmul(d, op); break;
            case Kind::OPERATION_REDUCTION_DESCRIPTOR: reduction(d, op); break;
            case Kind::OPERATION_RESHAPE_DESCRIPTOR: reshape(d, op); break;
            case Kind::OPERATION_RNG_DESCRIPTOR: rng(d, op); break;
            case Kind::OPERATION_NORM_FORWARD_DESCRIPTOR: norm_forward(d, op); break;
            case Kind::OPERATION_NORM_BACKWARD_DESCRIPTOR: norm_backward(d, op); break;
            default:
                op._tag = concat({kind_});
                d = start(CUDNN_BACKEND_TENSOR_DESCRIPTOR, "operation");
                d.reject(fail(error_code_t::GRAPH_NOT_SUPPORTED,
                              {"OperationBuilder does not make this kind; use graph::Graph"}),
                         CUDNN_STATUS_NOT_SUPPORTED);
        }
        op._outline.known = known_;
        op._adopt<Throws>(d.finalize(), {"operation ", op._tag});
        return op;
    }

private:
    using Port = Later<Descriptor, Throws>;
    using Target = Later<Descriptor, Throws>&;

    Self& put(Port& port, Product const& input, char const* setter) { return port = input._input(setter), *this; }

    Self& put(Port& port, Tensor_v8 const& input, char const* setter) {
        known_.push_back(known(input));
        return port = input._input(setter), *this;
    }

    Self& put(Port& port, Output const& input, char const* setter) { return port = shared_input(input, setter), *this; }

    /// A gradient of a convolution goes by its own name or by that of its tensor.
    static Port const& gradient(Target d, Port const& own, Port const& plain, char const* name) {
        need(d, !own || !plain || own.raw() == plain.raw(),
             {"setd", name, "Desc and set", name, "Desc both name d", name, "; call only one"});
        return own ? own : plain;
    }

    void scales(Target d, Gated alpha, Gated beta) const {
        if (in_double_) {
            d.set(alpha, alpha_).set(beta, beta_);
        } else {
            d.set(alpha, static_cast<float>(alpha_)).set(beta, static_cast<float>(beta_));
        }
    }

    void convolution_forward(Target d, Operation_v8& op) const {
        op._tag = "ConvFwd";
        op._outline = {"conv_fprop", {{"X", true, x_}, {"W", true, w_}, {"Y", false, y_}}};
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x_, "setxDesc");
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w_, "setwDesc");
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y_, "setyDesc");
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution_, "setcDesc");
        scales(d, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
    }

    void convolution_data(Target d, Operation_v8& op) const {
        op._tag = "ConvBwdData";
        op._output = gradient(d, dx_, x_, "x");
        op._outline = {"conv_dgrad", {{"DY", true, dy_ ? dy_ : y_}, {"W", true, w_}, {"DX", false, op._output}}};
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, op._output, "setdxDesc or setxDesc");
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, w_, "setwDesc");
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, gradient(d, dy_, y_, "y"),
                     "setdyDesc or setyDesc");
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, convolution_, "setcDesc");
        scales(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA);
    }

    void convolution_filter(Target d, Operation_v8& op) const {
        op._tag = "ConvBwdFilter";
        op._output = gradient(d, dw_, w_, "w");
        op._outline = {"conv_wgrad", {{"DY", true, dy_ ? dy_ : y_}, {"X", true, x_}, {"DW", false, op._output}}};
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, x_, "setxDesc");
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, op._output, "setdwDesc or setwDesc");
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, gradient(d, dy_, y_, "y"),
                     "setdyDesc or setyDesc");
        set_required(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, convolution_, "setcDesc");
        scales(d, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA);
    }

    void pointwise(Target d, Operation_v8& op) const {
        op._tag = concat({mode_});
        set_required(d, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, pointwise_, "setpwDesc");
        set_required(d, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x_, "setxDesc");
        if (op._tag.find("_BWD") != std::string::npos) {
            op._output = dx_;
            op._outline = {words_, {{"IN_0", true, dy_}, {"IN_1", true, x_}, {"OUT_0", false, dx_}}};
            set_required(d, CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, dy_, "setdyDesc");
            set_required(d, CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, dx_, "setdxDesc");
        } else {
            op._outline = {words_, {{"IN_0", true, x_}, {"OUT_0", false, y_}}};
            if (takes_b()) op._outline.uses.push_back({"IN_1", true, b_});
            if (mode_ == PointwiseMode_t::BINARY_SELECT) op._outline.uses.push_back({"IN_2", true, t_});
            set_required(d, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y_, "setyDesc");
            if (takes_b()) set_required(d, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b_, "setbDesc");
            if (mode_ == PointwiseMode_t::BINARY_SELECT) {
                set_required(d, CUDNN_ATTR_OPERATION_POINTWISE_TDESC, t_, "settDesc");
            }
        }
        d.set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, static_cast<float>(alpha_))
            .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, static_cast<float>(alpha2_));
    }

    /// The backend numbers its modes by kind: arithmetic on two operands is below 10, and logic starts at 300.
    bool takes_b() const {
        int const mode = to_backend(mode_);
        return mode < 10 ? mode != CUDNN_POINTWISE_SQRT
                         : mode == CUDNN_POINTWISE_ATAN2 || mode == CUDNN_POINTWISE_BINARY_SELECT ||
                               (mode >= CUDNN_POINTWISE_CMP_EQ && mode <= CUDNN_POINTWISE_LOGICAL_OR);
    }

    void matmul(Target d, Operation_v8& op) const {
        op._tag = "Matmul";
        op._outline = {"matmul", {{"A", true, x_}, {"B", true, b_}, {"C", false, y_}}};
        set_required(d, CUDNN_ATTR_OPERATION_MATMUL_ADESC, x_, "setaMatDesc");
        set_required(d, CUDNN_ATTR_OPERATION_MATMUL_BDESC, b_, "setbMatDesc");
        set_required(d, CUDNN_ATTR_OPERATION_MATMUL_CDESC, y_, "setcMatDesc");
        set_required(d, CUDNN_ATTR_OPERATION_MATMUL_DESC, matmul_, "setmatmulDesc");
        set_optional(d, CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, m_);
        set_optional(d, CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, n_);
        set_optional(d, CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, k_);
    }

    void reshape(Target d, Operation_v8& op) const {
        op._tag = "Reshape";
        op._outline = {"reshape", {{"X", true, x_}, {"Y", false, y_}}};
        set_required(d, CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x_, "setxDesc");
        set_required(d, CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y_, "setyDesc");
    }

    void rng(Target d, Operation_v8& op) const {
        op._tag = "Rng";
        op._outline = {"rng", {{"Y", false, y_}}};
        set_required(d, CUDNN_ATTR_OPERATION_RNG_YDESC, y_, "setyDesc");
        set_required(d, CUDNN_ATTR_OPERATION_RNG_DESC, rng_, "setRngDesc");
        set_required(d, CUDNN_ATTR_OPERATION_RNG_SEED, seed_, "setSeedDesc");
        set_required(d, CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, offset_, "setOffsetDesc");
    }

    void reduction(Target d, Operation_v8& op) const {
        op._tag = "Reduction";
        op._outline = {words_, {{"X", true, x_}, {"Y", false, y_}}};
        set_required(d, CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x_, "setxDesc");
        set_required(d, CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y_, "setyDesc");
        set_required(d, CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction_, "setreductionDesc");
    }

    static void set_optional(Target d, Gated attribute, Port const& port) {
        if (port) d.set(attribute, port);
    }

    char const* norm_name() const {
        if (norm_ == NormMode_t::LAYER_NORM) return "layernorm";
        if (norm_ == NormMode_t::RMS_NORM) return "rmsnorm";
        return norm_ == NormMode_t::INSTANCE_NORM ? "instancenorm" : "batchnorm";
    }

    void norm_forward(Target d, Operation_v8& op) const {
        op._tag = "Norm_Fwd";
        op._outline = {norm_name(),
                       {{"X", true, x_},
                        {"SCALE", true, scale_},
                        {"BIAS", true, bias_},
                        {"EPSILON", true, epsilon_},
                        {"Y", false, y_},
                        {"MEAN", false, mean_},
                        {"INV_VARIANCE", false, inv_variance_}}};
        need(d, norm_ != NormMode_t::NOT_SET, {"setNormalizationMode was not called"});
        need(d, phase_ != NormFwdPhase_t::NOT_SET, {"setNormFwdPhase was not called"});
        d.set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, norm_).set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, phase_);
        set_required(d, CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, x_, "setxDesc");
        set_required(d, CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, y_, "setyDesc");
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, scale_);
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, bias_);
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, epsilon_);
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, mean_);
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, inv_variance_);
    }

    void norm_backward(Target d, Operation_v8& op) const {
        op._tag = "Norm_Bwd";
        op._outline = {concat({norm_name(), "_backward"}),
                       {{"DY", true, dy_},
                        {"X", true, x_},
                        {"SCALE", true, scale_},
                        {"MEAN", true, mean_},
                        {"INV_VARIANCE", true, inv_variance_},
                        {"DX", false, dx_},
                        {"DSCALE", false, dscale_},
                        {"DBIAS", false, dbias_}}};
        op._output = dx_;
        need(d, norm_ != NormMode_t::NOT_SET, {"setNormalizationMode was not called"});
        d.set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, norm_);
        set_required(d, CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, x_, "setxDesc");
        set_required(d, CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, dy_, "setdyDesc");
        set_required(d, CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, dx_, "setdxDesc");
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, scale_);
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_BWD_EPSILON_DESC, epsilon_);
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, mean_);
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, inv_variance_);
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, dscale_);
        set_optional(d, CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, dbias_);
    }

    Kind kind_;
    Port x_, w_, y_, b_, t_, dx_, dw_, dy_, scale_, bias_, dscale_, dbias_, mean_, inv_variance_, epsilon_;
    Port m_, n_, k_, seed_, offset_;
    Port convolution_, pointwise_, matmul_, reduction_, rng_;
    double alpha_ = 1, alpha2_ = 1, beta_ = 0;
    bool in_double_ = false;
    std::string words_;
    std::vector<Outline::Known> known_;
    PointwiseMode_t mode_ = PointwiseMode_t::NOT_SET;
    NormMode_t norm_ = NormMode_t::NOT_SET;
    NormFwdPhase_t phase_ = NormFwdPhase_t::NOT_SET;
};

}  // namespace detail::v0

using Operation = Operation_v8;
using OperationBuilder_v8 = detail::v0::OperationBuilder<detail::v0::THROWS>;
using OperationBuilder = OperationBuilder_v8;

}  // namespace cudnn_frontend
