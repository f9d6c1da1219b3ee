// Which argument of an OperationBuilder goes to which attribute of the backend, and to which port of the table of
// faults.
#pragma once

#include <map>

#include "descriptor_type.h"
#include "settings.h"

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

/// An OperationBuilder fills in the fields of one, and `build` uses up a copy of it.
template <bool Throws>
class Wiring {
    using Kind = DescriptorType_t;
    using Part = Later<Descriptor, Throws>;

public:
    Kind kind = {};
    std::map<std::string, std::vector<Part>> given;  ///< By the name of the setter.
    Later<Operation_v8, Throws> op;
    Later<PointWiseDesc_v8, Throws> pointwise;
    std::string reduction;
    double alpha = 1, alpha2 = 1, beta = 0;
    bool in_double = false;
    std::optional<Later<int64_t, Throws>> seed;
    NormMode_t norm = {};
    NormFwdPhase_t phase = {};
    ReshapeMode_t reshape = ReshapeMode_t::VIEW_ONLY;
    int statistics_mode = 0, finalize_mode = 0;
    std::optional<Later<int64_t, Throws>> axis, in_place, signal_mode, signal_value;

    Operation_v8 build(DataType_t compute) {
        d_ = start(numbered(std::max(to_backend(kind), 0)), "operation");
        connect(compute);
        need(d_, missing_.empty(), {"it needs a call of", missing_});
        op.template _adopt<Throws>(d_.finalize(), {"operation ", op._tag});
        return std::move(op);
    }

private:
    enum Role { READS, WRITES, MAY_READ, MAY_WRITE };

    struct Port {
        char const* setter = nullptr;  ///< Null skips an attribute. A repeated one gives its next argument.
        char const* name = nullptr;    ///< In the graph API. Null if no fault is about it.
        Role role = READS;
    };

    /// The backend numbers the attributes of an operation in a row, and `ports` follows that order from `first` on.
    /// The result is the first port that must be written.
    void wire(std::string const& tag, std::string const& operation, Gated first, std::initializer_list<Port> ports) {
        op._tag = tag;
        op._outline.operation = operation;
        std::string before;
        size_t position = 0;
        for (Port const& port : ports) {
            Gated const attribute = numbered(first.id++);
            if (!port.setter) continue;
            position = before == port.setter ? position + 1 : 0;
            auto const& arguments = given[before = port.setter];
            if (arguments.empty()) {
                if (port.role < MAY_READ && !position) append(missing_, {missing_.empty() ? " " : ", ", before});
                continue;
            }
            d_.set(attribute, arguments[position]);
            if (port.role == WRITES && !op._output) op._output = arguments[position];
            if (port.name) op._outline.uses.push_back({port.name, port.role % 2 == READS, arguments[position]});
        }
    }

    /// A gradient of a convolution goes by its own setter or by that of its tensor.
    char const* gradient(char const* own, char const* plain) {
        auto const &first = given[own], &second = given[plain];
        need(d_, first.empty() || second.empty() || first[0].raw() == second[0].raw(),
             {own, " and ", plain, " name the same gradient; call only one"});
        return second.empty() ? own : plain;
    }

    /// Alpha is at `first`, and beta follows it.
    void scale(int first) {
        for (double value : {alpha, beta}) {
            Gated const attribute = numbered(first++);
            in_double ? d_.set(attribute, value) : d_.set(attribute, static_cast<float>(value));
        }
    }

    void convolve(char const* tag, char const* operation, Gated first, std::initializer_list<Port> ports) {
        scale(first.id - 2);
        wire(tag, operation, first, ports);
    }

    /// The statistics of the peers follow the ports.
    void normalize(char const* tag, char const* suffix, Gated mode, int first, std::initializer_list<Port> ports) {
        char const* const names[] = {"", "layer", "instance", "batch", "group", "rms", "adalayer"};
        need(d_, norm != NormMode_t::NOT_SET, {"setNormalizationMode was not called"});
        d_.set(mode, norm);
        auto const index = static_cast<size_t>(norm);
        wire(tag, concat({names[index < std::size(names) ? index : 0], "norm", suffix}), numbered(first), ports);
        auto const& statistics = given["setPeerStatTensor"];
        if (!statistics.empty()) d_.set(numbered(first + static_cast<int>(ports.size())), statistics);
        for (Part const& each : statistics) op._outline.uses.push_back({"PEER_STATS", true, each});
    }

    void concatenate(Port const& y) {
        auto const& inputs = given["setInputDescs"];
        wire("Concat", "concatenate", CUDNN_ATTR_OPERATION_CONCAT_OUTPUT_DESC, {y});
        need(d_, axis && !inputs.empty(), {"it needs setAxis, and setInputDescs with at least one tensor"});
        d_.set(CUDNN_ATTR_OPERATION_CONCAT_AXIS, axis.value_or(0)).set(CUDNN_ATTR_OPERATION_CONCAT_INPUT_DESCS, inputs);
        if (in_place) d_.set(CUDNN_ATTR_OPERATION_CONCAT_INPLACE_INDEX, *in_place);
        for (Part const& each : inputs) op._outline.uses.push_back({"X", true, each});
        for (auto const& each : op._outline.known) {
            if (each.descriptor.raw() == op._output.raw() && data(each.tensor).is_virtual)
                refuse(d_, {"setyDesc must not be given a virtual tensor, which cuDNN would write out of bounds"});
        }
    }

    void connect(DataType_t compute) {
        Port const x = {"setxDesc", "X"}, y = {"setyDesc", "Y", WRITES}, w = {"setwDesc", "W"};
        Port const dx = {"setdxDesc", "DX", WRITES}, dy = {"setdyDesc", "DY"}, window = {"setcDesc"};
        Port gamma = {"setScale", "SCALE", MAY_READ}, bias = {"setBias", "BIAS", MAY_READ};
        Port const dscale = {"setDScale", "DSCALE", MAY_WRITE}, dbias = {"setDBias", "DBIAS", MAY_WRITE};
        Port const epsilon = {"setEpsilonTensor", "EPSILON", MAY_READ};
        Port const momentum = {"setExpDecayFactorTensor", "MOMENTUM", MAY_READ};
        Port const old_mean = {"setPrevRunningMeanAndVar", "PREV_RUNNING_MEAN", MAY_READ};
        Port const old_variance = {old_mean.setter, "PREV_RUNNING_VAR", MAY_READ};
        Port const new_mean = {"setNextRunningMeanAndVar", "NEXT_RUNNING_MEAN", MAY_WRITE};
        Port const new_variance = {new_mean.setter, "NEXT_RUNNING_VAR", MAY_WRITE};
        Port mean = {"setSavedMeanAndInvVar", "MEAN", MAY_READ}, spread = {"setSavedInvVar", "INV_VARIANCE", MAY_READ};

        switch (kind) {
            case Kind::OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
                return convolve("ConvFwd", "conv_fprop", CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                                {window, w, x, y});
            case Kind::OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
                return convolve(
                    "ConvBwdData", "conv_dgrad", CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                    {window, w, {gradient(dx.setter, x.setter), "DX", WRITES}, {gradient(dy.setter, y.setter), "DY"}});
            case Kind::OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
                return convolve("ConvBwdFilter", "conv_wgrad", CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                                {window,
                                 {gradient("setdwDesc", w.setter), "DW", WRITES},
                                 x,
                                 {gradient(dy.setter, y.setter), "DY"}});
            case Kind::OPERATION_POINTWISE_DESCRIPTOR: {
                std::string const tag = concat({pointwise._mode});
                bool const backward = tag.find("_BWD") != std::string::npos;
                int64_t const count = backward ? 0 : pointwise.getPortCount();
                d_.set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, static_cast<float>(alpha))
                    .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, static_cast<float>(alpha2));
                return wire(tag, pointwise._words, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                            {{"setpwDesc"},
                             {x.setter, backward ? "IN_1" : "IN_0"},
                             {count > 2 ? "setbDesc" : nullptr, "IN_1"},
                             {backward ? nullptr : y.setter, "OUT_0", WRITES},
                             {},
                             {},
                             {backward ? dx.setter : nullptr, "OUT_0", WRITES},
                             {backward ? dy.setter : nullptr, "IN_0"},
                             {count > 3 ? "settDesc" : nullptr, "IN_2"}});
            }
            case Kind::OPERATION_MATMUL_DESCRIPTOR:
                return wire("Matmul", "matmul", CUDNN_ATTR_OPERATION_MATMUL_ADESC,
                            {{"setaMatDesc", "A"},
                             {"setbMatDesc", "B"},
                             {"setcMatDesc", "C", WRITES},
                             {"setmatmulDesc"},
                             {},
                             {"setmOverrideDesc", nullptr, MAY_READ},
                             {"setnOverrideDesc", nullptr, MAY_READ},
                             {"setkOverrideDesc", nullptr, MAY_READ}});
            case Kind::OPERATION_REDUCTION_DESCRIPTOR:
                return wire("Reduction", reduction, CUDNN_ATTR_OPERATION_REDUCTION_XDESC, {x, y, {"setreductionDesc"}});
            case Kind::OPERATION_RESHAPE_DESCRIPTOR:
                d_.set_unless_default(CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_RESHAPE_MODE), reshape,
                                      ReshapeMode_t::VIEW_ONLY);
                return wire("Reshape", "reshape", CUDNN_ATTR_OPERATION_RESHAPE_XDESC, {x, y});
            case Kind::OPERATION_RNG_DESCRIPTOR: {
                bool const fixed = seed && given["setSeedDesc"].empty();
                if (fixed) d_.set(CUDNN_ATTR_OPERATION_RNG_SEED, *seed);
                return wire("Rng", "rng", CUDNN_ATTR_OPERATION_RNG_YDESC,
                            {y,
                             {fixed ? nullptr : "setSeedDesc"},
                             {"setRngDesc"},
                             {"setOffsetDesc", nullptr, fixed ? MAY_READ : READS}});
            }
            case Kind::OPERATION_NORM_FORWARD_DESCRIPTOR: {
                bool const infers = norm == NormMode_t::BATCH_NORM && phase == NormFwdPhase_t::INFERENCE;
                if (!infers) mean.role = spread.role = MAY_WRITE;
                normalize("Norm_Fwd", infers ? "_inference" : "", CUDNN_ATTR_OPERATION_NORM_FWD_MODE,
                          CUDNN_ATTR_OPERATION_NORM_FWD_XDESC,
                          {x, mean, spread, gamma, bias, epsilon, momentum, old_mean, old_variance, new_mean,
                           new_variance, y});
                need(d_, phase != NormFwdPhase_t::NOT_SET, {"setNormFwdPhase was not called"});
                d_.set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, phase);
                return;
            }
            case Kind::OPERATION_NORM_BACKWARD_DESCRIPTOR:
                return normalize("Norm_Bwd", "_backward", CUDNN_ATTR_OPERATION_NORM_BWD_MODE,
                                 CUDNN_ATTR_OPERATION_NORM_BWD_XDESC,
                                 {x, mean, spread, dy, gamma, epsilon, dscale, dbias, dx});
            case Kind::OPERATION_GEN_STATS_DESCRIPTOR:
                d_.set(CUDNN_ATTR_OPERATION_GENSTATS_MODE, CUDNN_TYPE_GENSTATS_MODE, 1, &statistics_mode)
                    .set(CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC, compute);
                return wire("GenStats", "genstats", CUDNN_ATTR_OPERATION_GENSTATS_XDESC,
                            {x, {"setSumDesc", "SUM", WRITES}, {"setSqSumDesc", "SQ_SUM", WRITES}});
            case Kind::OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR:
                mean.role = spread.role = MAY_WRITE;
                d_.set(CUDNN_ATTR_OPERATION_BN_FINALIZE_STATS_MODE, CUDNN_TYPE_BN_FINALIZE_STATS_MODE, 1,
                       &finalize_mode)
                    .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_MATH_PREC, compute);
                return wire("BNFinalize", "bn_finalize", CUDNN_ATTR_OPERATION_BN_FINALIZE_Y_SUM_DESC,
                            {{"setSumDesc", "SUM", MAY_READ},
                             {"setSqSumDesc", "SQ_SUM", MAY_READ},
                             gamma,
                             bias,
                             old_mean,
                             old_variance,
                             new_mean,
                             new_variance,
                             mean,
                             spread,
                             {"setEqScaleAndBias", "EQ_SCALE", WRITES},
                             {"setEqScaleAndBias", "EQ_BIAS", WRITES},
                             {"setAccumCountTensor", "ACCUM_COUNT", MAY_READ},
                             epsilon,
                             momentum});
            case Kind::OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR: {
                char const* const factors = "setEqScalesAndBias";
                mean.role = spread.role = gamma.role = READS;
                d_.set(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MATH_PREC, compute);
                return wire("Dgrad_Drelu_BN_Bwd", "dbn_weight", CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MEAN_DESC,
                            {mean,
                             spread,
                             gamma,
                             x,
                             dy,
                             dscale,
                             dbias,
                             {factors, "EQ_SCALE_DY", MAY_WRITE},
                             {factors, "EQ_SCALE_X", MAY_WRITE},
                             {factors, "EQ_BIAS", MAY_WRITE}});
            }
            // The scales of resampling go by number: the headers deprecate them.
            case Kind::OPERATION_RESAMPLE_FWD_DESCRIPTOR:
                if (alpha != 1 || beta != 0) scale(1713);
                return wire("Resample_fwd", "resample", CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC,
                            {x, y, {"setidxDesc", "Index", MAY_WRITE}, {}, {}, {}, {"setResampleDesc"}});
            case Kind::OPERATION_RESAMPLE_BWD_DESCRIPTOR:
                if (alpha != 1 || beta != 0) scale(1723);
                return wire("Resample_bwd", "resample_backward", CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC,
                            {dx,
                             dy,
                             {"setidxDesc", "Index", MAY_READ},
                             {},
                             {},
                             {"setResampleDesc"},
                             {x.setter, "X", MAY_READ},
                             {y.setter, "Y", MAY_READ}});
            case Kind::OPERATION_CONCAT_DESCRIPTOR: return concatenate(y);
            case Kind::OPERATION_SIGNAL_DESCRIPTOR: {
                int const mode = static_cast<int>(signal_mode.value_or(0));
                need(d_, signal_mode && signal_value, {"it needs setSignalMode and setSignalValue"});
                d_.set(CUDNN_ATTR_OPERATION_SIGNAL_MODE, CUDNN_TYPE_SIGNAL_MODE, 1, &mode)
                    .set(CUDNN_ATTR_OPERATION_SIGNAL_VALUE, signal_value.value_or(0));
                return wire("Signal", "signal", CUDNN_ATTR_OPERATION_SIGNAL_FLAGDESC,
                            {{"setFlagDesc"}, {}, x, {given[y.setter].empty() ? nullptr : y.setter, "Y", WRITES}});
            }
            case Kind::OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR:
                return wire("paged_cache_load", "paged_cache_load",
                            CUDNN_FRONTEND_SINCE(90500, CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_CONTAINER_DESC),
                            {{"setcontainerDesc"}, y, {"setsequenceDesc"}, {"setpageTableDesc"}});
            default:
                op._tag = concat({kind});
                d_ = start(CUDNN_BACKEND_TENSOR_DESCRIPTOR, "operation");
                refuse(d_, {"OperationBuilder does not make this kind; use graph::Graph"});
        }
    }

    Part d_;
    std::string missing_;
};

}  // namespace detail::v0
}  // namespace cudnn_frontend
