// OperationBuilder.
#pragma once

#include "resample.h"
#include "wiring.h"

namespace cudnn_frontend {
namespace detail::v0 {

/// Its compute type is that of the parts of a batch norm. Other operations have theirs in their settings.
template <bool Throws>
class OperationBuilder : public Computes<OperationBuilder<Throws>> {
    using Self = OperationBuilder;
    using Arg = Later<Tensor_v8, Throws> const&;
    using Args = std::vector<Later<Tensor_v8, Throws>> const&;
    using Output = Later<ManagedOpaqueDescriptor, Throws> const&;

public:
    explicit OperationBuilder(Either<DescriptorType_t, cudnnBackendDescriptorType_t> kind) { w_.kind = kind.value; }

    Self& setxDesc(Arg t) { return put(__func__, t); }
    Self& setxDesc(Output t) { return put(__func__, t); }
    Self& setwDesc(Arg t) { return put(__func__, t); }
    Self& setyDesc(Arg t) { return put(__func__, t); }
    Self& setbDesc(Arg t) { return put(__func__, t); }
    Self& settDesc(Arg t) { return put(__func__, t); }
    Self& setdxDesc(Arg t) { return put(__func__, t); }
    Self& setdwDesc(Arg t) { return put(__func__, t); }
    Self& setdyDesc(Arg t) { return put(__func__, t); }
    Self& setdyDesc(Output t) { return put(__func__, t); }
    Self& setidxDesc(Arg t) { return put(__func__, t); }
    Self& setaMatDesc(Arg t) { return put(__func__, t); }
    Self& setaMatDesc(Output t) { return put(__func__, t); }
    Self& setbMatDesc(Arg t) { return put(__func__, t); }
    Self& setcMatDesc(Arg t) { return put(__func__, t); }
    Self& setmOverrideDesc(Arg t) { return put(__func__, t); }
    Self& setnOverrideDesc(Arg t) { return put(__func__, t); }
    Self& setkOverrideDesc(Arg t) { return put(__func__, t); }
    Self& setSeedDesc(Arg t) { return put(__func__, t); }
    Self& setOffsetDesc(Arg t) { return put(__func__, t); }
    Self& setcontainerDesc(Arg t) { return put(__func__, t); }
    Self& setpageTableDesc(Arg t) { return put(__func__, t); }
    Self& setsequenceDesc(Arg t) { return put(__func__, t); }
    /// Counts only without setSeedDesc.
    Self& setSeed(int64_t seed) { return w_.seed = seed, *this; }

    Self& setcDesc(ConvDesc_v8 const& s) { return w_.in_double = s._compute == DataType_t::DOUBLE, put(__func__, s); }
    Self& setpwDesc(PointWiseDesc_v8 const& s) { return w_.pointwise = s, put(__func__, s); }
    Self& setreductionDesc(ReductionDesc_v8 const& s) { return w_.reduction = s._words, put(__func__, s); }
    Self& setmatmulDesc(MatMulDesc_v8 const& s) { return put(__func__, s); }
    Self& setRngDesc(RngDesc_v8 const& s) { return put(__func__, s); }
    Self& setResampleDesc(ResampleDesc_v8 const& s) { return put(__func__, s); }
    Self& setReshapeMode(ReshapeMode_t mode) { return w_.reshape = mode, *this; }

    /// Scales the result of a convolution or of resampling, or a pointwise operation's x.
    Self& setAlpha(double value) { return w_.alpha = value, *this; }
    /// Scales a pointwise operation's b.
    Self& setAlpha2(double value) { return w_.alpha2 = value, *this; }
    /// Scales what the output of a convolution or of resampling held before, which is added to the result.
    Self& setBeta(double value) { return w_.beta = value, *this; }

    Self& setNormalizationMode(Either<NormMode_t, cudnnBackendNormMode_t> mode) { return w_.norm = mode.value, *this; }
    Self& setNormFwdPhase(Either<NormFwdPhase_t, cudnnBackendNormFwdPhase_t> p) { return w_.phase = p.value, *this; }
    Self& setGenStatsMode(cudnnGenStatsMode_t mode) { return w_.statistics_mode = mode, *this; }
    Self& setBNFinalizeMode(cudnnBnFinalizeStatsMode_t mode) { return w_.finalize_mode = mode, *this; }
    Self& setScale(Arg t) { return put(__func__, t); }
    Self& setBias(Arg t) { return put(__func__, t); }
    Self& setScaleAndBias(Arg scale, Arg bias) { return setScale(scale).setBias(bias); }
    Self& setDScale(Arg t) { return put(__func__, t); }
    Self& setDBias(Arg t) { return put(__func__, t); }
    Self& setDScaleAndDBias(Arg dscale, Arg dbias) { return setDScale(dscale).setDBias(dbias); }
    Self& setSavedInvVar(Arg t) { return put(__func__, t); }
    Self& setSavedMeanAndInvVar(Arg mean, Arg inverse) { return put(__func__, mean).setSavedInvVar(inverse); }
    Self& setPrevRunningMeanAndVar(Arg mean, Arg variance) { return put(__func__, mean, variance); }
    Self& setNextRunningMeanAndVar(Arg mean, Arg variance) { return put(__func__, mean, variance); }
    Self& setEpsilonTensor(Arg t) { return put(__func__, t); }
    Self& setExpDecayFactorTensor(Arg t) { return put(__func__, t); }
    Self& setAccumCountTensor(Arg t) { return put(__func__, t); }
    Self& setSumDesc(Arg t) { return put(__func__, t); }
    Self& setSqSumDesc(Arg t) { return put(__func__, t); }
    Self& setEqScaleAndBias(Arg scale, Arg bias) { return put(__func__, scale, bias); }
    Self& setEqScalesAndBias(Arg of_dy, Arg of_x, Arg bias) { return put(__func__, of_dy, of_x, bias); }

    /// For a batch norm over several GPUs: one tensor for each.
    Self& addPeerStatTensor(Arg t) { return w_.given["setPeerStatTensor"].push_back(take(__func__, t)), *this; }

    Self& setPeerStatTensor(Args tensors) { return put_all(__func__, tensors); }

    Self& setInputDescs(Args tensors) { return put_all(__func__, tensors); }
    Self& setAxis(int64_t axis) { return w_.axis = axis, *this; }
    /// The input that already lies inside the result, and is not copied.
    Self& setInplaceIndex(int64_t index) { return w_.in_place = index, *this; }

    Self& setSignalMode(cudnnSignalMode_t mode) { return w_.signal_mode = mode, *this; }
    Self& setSignalValue(int64_t value) { return w_.signal_value = value, *this; }
    Self& setFlagDesc(Arg t) { return put(__func__, t); }

    Operation_v8 build() const { return Wiring<Throws>(w_).build(this->compute_); }

private:
    Descriptor take(char const* setter, Product const& settings) { return settings._input(setter); }
    Descriptor take(char const* setter, Output t) { return shared_input(t, setter); }
    Descriptor take(char const* setter, Arg t) { return w_.op._outline.known.push_back(known(t)), t._input(setter); }

    template <class... Inputs>
    Self& put(char const* setter, Inputs const&... inputs) {
        return w_.given[setter] = {take(setter, inputs)...}, *this;
    }

    Self& put_all(char const* setter, Args tensors) {
        put(setter);
        for (Arg each : tensors) w_.given[setter].push_back(take(setter, each));
        return *this;
    }

    Wiring<Throws> w_;
};

}  // namespace detail::v0

using Operation = Operation_v8;
using OperationBuilder_v8 = detail::v0::OperationBuilder<detail::v0::THROWS>;
using OperationBuilder = OperationBuilder_v8;

}  // namespace cudnn_frontend
