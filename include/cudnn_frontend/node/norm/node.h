// What the nodes of the norms share: their checks, and which axes each kind reduces.
#pragma once

#include "recipes.h"

namespace cudnn_frontend::detail {

class NormNode : public NodeOf<NormData> {
public:
    void prepare(Inference const& inference) override {
        // Kernels read these as floats, so they do not take the graph's type.
        for (In key : {In::EPSILON, In::MOMENTUM}) {
            if (port(key) && data(port(key)).type == DataType_t::NOT_SET) port(key)->set_data_type(DataType_t::FLOAT);
        }
        Tensor const& x = port(In::X) ? port(In::X) : port(In::SUM);
        if (!x) return;
        Tensor const& dy = port(In::DY);
        if (dy && !inference.is_result(dy)) data(dy).suggest(data(x).dim, channels_last(data(x).dim));
        if (dy && !inference.is_result(x)) data(x).suggest(data(dy).dim, channels_last(data(dy).dim));
        Dims const ones(data(x).rank(), 1);
        if (port(In::EPSILON) && !ones.empty()) data(port(In::EPSILON)).suggest(ones, ones);
        // A virtual bias that nothing produces is how programs say that there is none.
        Tensor& bias = port(In::BIAS);
        if (mode_ == NormMode_t::ADA_LAYER_NORM && bias && !is_real(bias) && !inference.is_result(bias)) bias = nullptr;
    }

    error_t check_support(Settings const&) const override {
        for (In key : {In::SCALE, In::BIAS}) {
            CUDNN_FRONTEND_REQUIRE(!port(key) || data(port(key)).rank() == statistics_.size(), GRAPH_NOT_SUPPORTED,
                                   "cuDNN needs ", port(key), " to have the rank of X");
        }
        CUDNN_FRONTEND_REQUIRE(!varies(), GRAPH_NOT_SUPPORTED, "only cuDNN's layer norm can be adaptive");
        return mode_ == NormMode_t::ADA_LAYER_NORM ? versions().require(90900, {"the operation"}) : error_t{};
    }

    NormMode_t mode() const { return mode_; }
    Dims const& statistics() const { return statistics_; }

protected:
    CUDNN_FRONTEND_OUTLINED NormNode(char const* operation_name, NormMode_t mode, NormData const& attributes)
        : NodeOf(operation_name, attributes), mode_(mode) {
        if (!a._epsilon) return;
        port(In::EPSILON) = make_tensor(static_cast<float>(*a._epsilon));
        port(In::EPSILON)->set_name("epsilon");
    }

    /// Layer norm has an adaptive mode of its own.
    void describe_adaptive(Fields& f) {
        if (mode_ == NormMode_t::RMS_NORM || mode_ == NormMode_t::INSTANCE_NORM)
            f.field_unless("adaptive", a._adaptive, false);
    }

    /// Whether the parameters do differ along axis 0.
    bool varies() const {
        Tensor const& model = port(port(In::SCALE) ? In::SCALE : In::BIAS);
        return a._adaptive && model && data(model).rank() == statistics_.size() && data(model).dim[0] > 1;
    }

    bool is_per_channel() const { return mode_ == NormMode_t::BATCH_NORM || mode_ == NormMode_t::INSTANCE_NORM; }
    bool has_running_stats() const {
        return port(In::PREV_RUNNING_MEAN) || port(In::PREV_RUNNING_VAR) || port(In::MOMENTUM);
    }

    /// Statistics that other GPUs share are for cuDNN alone.
    bool compose_by(void (NormRecipe::*write)(), Recipe& recipe) const {
        if (!a._peer_stats.empty()) return false;
        NormRecipe norm(recipe, a, statistics_, mode_ != NormMode_t::RMS_NORM);
        return (norm.*write)(), true;
    }

    /// Checks the scale, the bias and the scalars against `x`, and finds the dims of the statistics.
    CUDNN_FRONTEND_OUTLINED error_t check_parameters(Tensor const& x) {
        Dims& statistics = statistics_;
        Dims const& dims = data(x).dim;
        Tensor const& scale = port(In::SCALE);
        Tensor const& model = scale ? scale : port(In::BIAS);
        CUDNN_FRONTEND_REQUIRE(dims.size() >= 2 || (model && !is_per_channel() && mode_ != NormMode_t::ADA_LAYER_NORM),
                               INVALID_VALUE, "the data ", x, " must have rank 2 or more");
        statistics = channel_dims(dims);
        if (is_per_channel()) {
            if (varies()) statistics[0] = dims[0];
            CHECK_CUDNN_FRONTEND_ERROR(check_dims("SCALE", scale, statistics, x));
        } else if (model) {
            Dims const sizes = widened(data(model).dim, dims.size());
            CUDNN_FRONTEND_REQUIRE(broadcasts_to(sizes, dims), INVALID_VALUE, model, " must have the dims of X ", x,
                                   " on the normalized axes, and 1 on the others");
            for (size_t i = 0; i < dims.size(); ++i) statistics[i] = sizes[i] == 1 ? dims[i] : 1;
        } else {
            statistics[1] = 1;
        }
        bool const keeps_batch =
            mode_ == NormMode_t::INSTANCE_NORM || mode_ == NormMode_t::ADA_LAYER_NORM || !model || varies();
        if (keeps_batch && mode_ != NormMode_t::BATCH_NORM) statistics[0] = dims[0];
        if (scale) CHECK_CUDNN_FRONTEND_ERROR(check_dims("BIAS", port(In::BIAS), data(scale).dim, scale));

        for (In key : {In::EPSILON, In::MOMENTUM, In::ACCUM_COUNT}) {
            CUDNN_FRONTEND_REQUIRE(!port(key) || port(key)->get_volume() == 1, INVALID_VALUE,
                                   key == In::EPSILON    ? "EPSILON "
                                   : key == In::MOMENTUM ? "MOMENTUM "
                                                         : "ACCUM_COUNT ",
                                   port(key), " must have one element");
        }
        CUDNN_FRONTEND_REQUIRE(!port(In::EPSILON) || data(port(In::EPSILON)).by_value, INVALID_VALUE, "EPSILON ",
                               port(In::EPSILON), " is read on the host; call set_is_pass_by_value(true) on it");
        CUDNN_FRONTEND_REQUIRE(
            !has_running_stats() || (port(In::PREV_RUNNING_MEAN) && port(In::PREV_RUNNING_VAR) && port(In::MOMENTUM)),
            ATTRIBUTE_NOT_SET, "set_previous_running_stats needs all of the mean, the variance and the momentum");
        CHECK_CUDNN_FRONTEND_ERROR(check_dims("PREV_RUNNING_MEAN", port(In::PREV_RUNNING_MEAN), statistics, x));
        CHECK_CUDNN_FRONTEND_ERROR(check_dims("PREV_RUNNING_VAR", port(In::PREV_RUNNING_VAR), statistics, x));
        CHECK_CUDNN_FRONTEND_ERROR(check_dims("MEAN", port(In::MEAN), statistics, x));
        CHECK_CUDNN_FRONTEND_ERROR(check_dims("INV_VARIANCE", port(In::INV_VARIANCE), statistics, x));
        return check_dims("DY", port(In::DY), dims, x);
    }

    /// Gives these dims to every result but Y and DX.
    CUDNN_FRONTEND_OUTLINED error_t expect_small_results(Dims const& dims, Dims const& strides) {
        for (auto const& use : uses_of(*this)) {
            if (use.port.is_input() || !*use.tensor || use.tensor == &port(Out::Y) || use.tensor == &port(Out::DX))
                continue;
            CHECK_CUDNN_FRONTEND_ERROR(expect_shape(use.port.name, *use.tensor, dims, strides));
        }
        return {};
    }

    NormMode_t mode_;
    Dims statistics_;  // What inference found.
};

}  // namespace cudnn_frontend::detail
