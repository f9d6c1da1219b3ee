// The gradients of the norms, from the statistics that the forward pass saved.
#pragma once

#include "node.h"

namespace cudnn_frontend::detail {

class NormBackwardNode final : public NormNode {
public:
    Node* clone() const override { return new NormBackwardNode(*this); }

    explicit NormBackwardNode(NormMode_t mode, NormData const& attributes = {})
        : NormNode(name_of(mode), mode, attributes) {}

    void describe(Fields& f) override {
        bool const rms = mode_ == NormMode_t::RMS_NORM;
        if (rms && f.present("has_dbias", a._dbias_chosen)) {
            f.field("has_dbias", a._has_dbias);
            if (f.assigns()) a._dbias_chosen = true;
        }
        describe_adaptive(f);
        f.input("DY", port(In::DY), CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC);
        f.input("X", port(In::X), CUDNN_ATTR_OPERATION_NORM_BWD_XDESC);
        f.input_if(is_per_channel(), "SCALE", port(In::SCALE), CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC);
        if (!rms) f.optional_input("MEAN", port(In::MEAN), CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC);
        f.input_if(rms, "INV_VARIANCE", port(In::INV_VARIANCE), CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC);
        f.optional_input("EPSILON", port(In::EPSILON), CUDNN_ATTR_OPERATION_NORM_BWD_EPSILON_DESC);
        bool const scaled = port(In::SCALE) || is_per_channel();
        bool const unread = mode_ == NormMode_t::ADA_LAYER_NORM && !is_real(port(Out::DBIAS));
        // cudnn.Graph finds results by name, and programs know those of RMS norm in this spelling.
        f.result("DX", port(Out::DX), CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC);
        f.result(rms ? "Dscale" : "DSCALE", port(Out::DSCALE), CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, scaled);
        f.result(rms ? "Dbias" : "DBIAS", port(Out::DBIAS), unread ? UNBOUND : CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC,
                 scaled && a._has_dbias);
        if (mode_ == NormMode_t::BATCH_NORM) f.inputs("PEER_STATS", a._peer_stats);
    }

    error_t infer(Inference&) override {
        bool const rms = mode_ == NormMode_t::RMS_NORM;
        CUDNN_FRONTEND_REQUIRE(!rms || a._dbias_chosen, ATTRIBUTE_NOT_SET, "call has_dbias(true) or has_dbias(false)");
        CUDNN_FRONTEND_REQUIRE(rms || (port(In::MEAN) && port(In::INV_VARIANCE)) ||
                                   (port(In::EPSILON) && !port(In::MEAN) && !port(In::INV_VARIANCE)),
                               ATTRIBUTE_NOT_SET,
                               "it needs the statistics of the forward pass; call set_saved_mean_and_inv_variance");
        CHECK_CUDNN_FRONTEND_ERROR(check_parameters(port(In::X)));
        TensorData const& x = data(port(In::X));
        CHECK_CUDNN_FRONTEND_ERROR(expect_shape("DX", port(Out::DX), x.dim, gradient_strides(x)));
        Tensor const& scale = port(In::SCALE);
        return scale ? expect_small_results(data(scale).dim, gradient_strides(data(scale))) : error_t{};
    }

    bool compose(Recipe& r) const override { return compose_by(&NormRecipe::backward, r); }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor op = lowering.operation(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR, *this);
        lowering.set_list(op, CUDNN_ATTR_OPERATION_NORM_BWD_PEER_STAT_DESCS, a._peer_stats);
        return op.set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, mode_);
    }

private:
    /// The order of the tensor's own axes. Programs count on the strides that axes of one element get.
    Dims gradient_strides(TensorData const& t) const {
        Dims const usual = mode_ == NormMode_t::ADA_LAYER_NORM ? row_major(t.dim) : channels_last(t.dim);
        Dims const own = overlaps(t.dim, t.stride) ? usual : packed_like(t.dim, t.stride);
        return same_layout(t.dim, own, usual) ? usual : own;
    }

    static char const* name_of(NormMode_t mode) {
        switch (mode) {
            case NormMode_t::LAYER_NORM: return "layernorm_backward";
            case NormMode_t::ADA_LAYER_NORM: return "adalayernorm_backward";
            case NormMode_t::RMS_NORM: return "rmsnorm_backward";
            case NormMode_t::INSTANCE_NORM: return "instancenorm_backward";
            default: return "batchnorm_backward";
        }
    }
};

}  // namespace cudnn_frontend::detail
