// The options of the norms and of the parts of a fused batch norm. All share one set of ports.
#pragma once

#include "../operation.h"

namespace cudnn_frontend {
namespace detail {

struct NormData : CommonAttributes {
    // clang-format off
    enum class input_names { X, SCALE, BIAS, EPSILON, MEAN, INV_VARIANCE, DY, SUM, SQ_SUM, ACCUM_COUNT,
                             PREV_RUNNING_MEAN, PREV_RUNNING_VAR, MOMENTUM };
    enum class output_names { Y, MEAN, INV_VARIANCE, NEXT_RUNNING_MEAN, NEXT_RUNNING_VAR, DX, DSCALE, DBIAS, SUM, SQ_SUM,
                              EQ_SCALE, EQ_SCALE_DY, EQ_SCALE_X, EQ_BIAS };
    // clang-format on
    Ports<input_names::MOMENTUM> inputs;
    Ports<output_names::EQ_BIAS> outputs;
    NormFwdPhase_t _phase = NormFwdPhase_t::NOT_SET;
    std::optional<double> _epsilon;  ///< Becomes a held scalar of the node's own.
    bool _adaptive = false;          ///< The scale and the bias may differ along axis 0.
    bool _has_dbias = true;
    bool _dbias_chosen = false;
    Tensors _peer_stats;

    CUDNN_FRONTEND_OUTLINED NormData() = default;
    CUDNN_FRONTEND_OUTLINED NormData(NormData const&) = default;
    CUDNN_FRONTEND_OUTLINED NormData& operator=(NormData const&) = default;
    CUDNN_FRONTEND_OUTLINED ~NormData() = default;
};

/// Each attribute class makes public the setters that its operation has.
template <class Self>
class NormSetters : public Attributes<Self, NormData> {
    using In = NormData::input_names;

protected:
    Self& set_forward_phase(NormFwdPhase_t phase) { return this->assign(this->_phase, phase); }

    /// One element, passed by value.
    Self& set_epsilon(Tensor const& epsilon) { return this->_epsilon.reset(), put(In::EPSILON, epsilon); }
    Self& set_epsilon(float epsilon) { return this->_epsilon = epsilon, put(In::EPSILON, nullptr); }

    Self& set_bias(Tensor const& bias) { return put(In::BIAS, bias); }

    /// The statistics of the forward pass.
    Self& set_saved_mean_and_inv_variance(Tensor const& mean, Tensor const& inv_variance) {
        return put(In::MEAN, mean), put(In::INV_VARIANCE, inv_variance);
    }

    /// next = (1 - momentum) * previous + momentum * this batch's, whose variance is the unbiased one.
    Self& set_previous_running_stats(Tensor const& mean, Tensor const& variance, Tensor const& momentum) {
        return put(In::PREV_RUNNING_MEAN, mean), put(In::PREV_RUNNING_VAR, variance), put(In::MOMENTUM, momentum);
    }

    /// One buffer for each GPU that shares the batch.
    Self& set_peer_stats(Tensors const& buffers) { return this->assign(this->_peer_stats, buffers); }

    /// A setter, and a required one. False makes DBIAS null.
    Self& has_dbias(bool value) { return this->_dbias_chosen = true, this->assign(this->_has_dbias, value); }

private:
    Self& put(In key, Tensor const& tensor) { return this->assign(this->inputs[key], tensor); }
};

}  // namespace detail

namespace graph {

// clang-format off
#define CUDNN_FRONTEND_NORM(Name, ...) \
    class Name : public detail::NormSetters<Name> { using Base = detail::NormSetters<Name>; public: using __VA_ARGS__; }

CUDNN_FRONTEND_NORM(Layernorm_attributes, Base::set_forward_phase, Base::set_epsilon);
CUDNN_FRONTEND_NORM(AdaLayernorm_attributes, Base::set_forward_phase, Base::set_epsilon);
CUDNN_FRONTEND_NORM(Instancenorm_attributes, Base::set_forward_phase, Base::set_epsilon);
CUDNN_FRONTEND_NORM(Rmsnorm_attributes, Base::set_forward_phase, Base::set_epsilon, Base::set_bias);
CUDNN_FRONTEND_NORM(Batchnorm_attributes, Base::set_epsilon, Base::set_previous_running_stats, Base::set_peer_stats);
CUDNN_FRONTEND_NORM(Layernorm_backward_attributes, Base::set_saved_mean_and_inv_variance, Base::set_epsilon);
CUDNN_FRONTEND_NORM(AdaLayernorm_backward_attributes, Base::set_saved_mean_and_inv_variance, Base::set_epsilon);
CUDNN_FRONTEND_NORM(Instancenorm_backward_attributes, Base::set_saved_mean_and_inv_variance, Base::set_epsilon);
CUDNN_FRONTEND_NORM(Rmsnorm_backward_attributes, Base::has_dbias);
CUDNN_FRONTEND_NORM(Batchnorm_backward_attributes, Base::set_saved_mean_and_inv_variance, Base::set_peer_stats);
CUDNN_FRONTEND_NORM(BN_finalize_attributes, Base::set_previous_running_stats);
#undef CUDNN_FRONTEND_NORM
// clang-format on

class Batchnorm_inference_attributes : public detail::Attributes<Batchnorm_inference_attributes, detail::NormData> {};
class Genstats_attributes : public detail::Attributes<Genstats_attributes, detail::NormData> {};
class DBN_weight_attributes : public detail::Attributes<DBN_weight_attributes, detail::NormData> {};

}  // namespace graph
}  // namespace cudnn_frontend
