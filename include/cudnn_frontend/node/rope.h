// Rotary position embedding of [B,H,S,D], and its gradient.
#pragma once

#include "operation.h"

namespace cudnn_frontend {
namespace detail {

struct RopeData : CommonAttributes {
    enum class input_names { INPUT, FREQS, DY };
    enum class output_names { OUTPUT, DX };
    Ports<input_names::DY> inputs;
    Ports<output_names::DX> outputs;
    float output_scale = 1;
    int64_t rope_dim = 0;
};

template <class Self>
class RopeAttributes : public Attributes<Self, RopeData> {
public:
    /// Multiplies every channel of the result.
    Self& set_output_scale(float scale) { return this->assign(this->output_scale, scale); }

    /// How many of the last channels rotate, as two halves. 0 is all.
    Self& set_rope_dim(int64_t channels) { return this->assign(this->rope_dim, channels); }
};

}  // namespace detail

namespace graph {
class RoPE_attributes : public detail::RopeAttributes<RoPE_attributes> {};
class RoPE_backward_attributes : public detail::RopeAttributes<RoPE_backward_attributes> {};
}  // namespace graph

namespace detail {

#define CUDNN_FRONTEND_ROPE(prefix, forward, backward)                     \
    (backward_ ? CUDNN_FRONTEND_SINCE(92400, prefix##_ROPE_BWD_##backward) \
               : CUDNN_FRONTEND_SINCE(92400, prefix##_ROPE_FWD_##forward))

class RopeNode final : public NodeOf<RopeData> {
public:
    Node* clone() const override { return new RopeNode(*this); }

    explicit RopeNode(bool backward, RopeData const& attributes = {})
        : NodeOf(backward ? "rope_backward" : "rope", attributes),
          backward_(backward),
          scale_(attributes.output_scale) {}

    void describe(Fields& f) override {
        f.input(backward_ ? "DY" : "INPUT", source(), CUDNN_FRONTEND_ROPE(CUDNN_ATTR_OPERATION, XDESC, DYDESC));
        f.input("FREQS", port(In::FREQS), CUDNN_FRONTEND_ROPE(CUDNN_ATTR_OPERATION, FREQSDESC, FREQSDESC));
        f.result(result_name(), result(), CUDNN_FRONTEND_ROPE(CUDNN_ATTR_OPERATION, YDESC, DXDESC));
        f.field("output_scale", scale_);
        f.field("rope_dim", a.rope_dim);
    }

    error_t infer(Inference&) override {
        TensorData const& x = data(source());
        CUDNN_FRONTEND_REQUIRE(x.rank() == 4, INVALID_VALUE, source(), " must be [B,H,S,D]");
        CUDNN_FRONTEND_REQUIRE(is_float(x.type), INVALID_VALUE, source(), " must have a floating-point type, not ",
                               x.type);
        int64_t const width = a.rope_dim ? a.rope_dim : x.dim[3];
        CUDNN_FRONTEND_REQUIRE(width >= 0 && width <= x.dim[3] && width % 2 == 0 && x.dim[3] % 2 == 0, INVALID_VALUE,
                               "the head dim of ", source(), " and the rope dim ", width,
                               " must be even, and the rope dim no larger");
        Dims const& angles = data(port(In::FREQS)).dim;
        CUDNN_FRONTEND_REQUIRE(
            angles.size() == 4 && angles[0] >= x.dim[2] && angles[1] == 1 && angles[2] == 1 && angles[3] == width,
            INVALID_VALUE, "FREQS ", port(In::FREQS), " must be [", x.dim[2], " or more,1,1,", width, "] to go with ",
            source());
        CHECK_CUDNN_FRONTEND_ERROR(check_type("FREQS", port(In::FREQS), DataType_t::FLOAT));
        return expect_shape(result_name(), result(), x.dim, x.stride);
    }

    error_t check_support(Settings const&) const override {
        Tensor const& x = port(backward_ ? In::DY : In::INPUT);
        CUDNN_FRONTEND_REQUIRE(is_16_bit_float(data(x).type), GRAPH_NOT_SUPPORTED, "cuDNN needs ", x,
                               " to be HALF or BFLOAT16");
        return versions().require(92400, {"the operation"});
    }

    CUDNN_FRONTEND_COLD bool compose(Recipe& r) const override {
        using Id = Recipe::Id;
        Id const x = r.of(port(backward_ ? In::DY : In::INPUT)), y = r.home(port(backward_ ? Out::DX : Out::OUTPUT));
        Dims const& dims = r[x].dim;
        int64_t const half = (a.rope_dim ? a.rope_dim : dims[3]) / 2, first = dims[3] - 2 * half;
        Id const table = r.of(port(In::FREQS));
        Id const angles = r.view(table, {dims[2], half}, {r[table].stride[0], r[table].stride[3]});
        Id const cos = r.apply("MUL", {r.apply("COS", {angles}), r.number(scale_)});
        Id const sin = r.apply("MUL", {r.apply("SIN", {angles}), r.number(backward_ ? -scale_ : scale_)});
        if (first) r.assign(r.range(y, 3, 0, first), r.apply("MUL", {r.range(x, 3, 0, first), r.number(scale_)}));
        Id const halves[] = {r.range(x, 3, first, half), r.range(x, 3, first + half, half)};
        for (int i = 0; i < 2; ++i) {
            r.assign(
                r.range(y, 3, first + i * half, half),
                r.apply(i ? "ADD" : "SUB", {r.apply("MUL", {halves[i], cos}), r.apply("MUL", {halves[1 - i], sin})}));
        }
        return true;
    }

    Descriptor lower(Lowering& lowering) const override {
        return lowering.operation(CUDNN_FRONTEND_ROPE(CUDNN_BACKEND_OPERATION, DESCRIPTOR, DESCRIPTOR), *this)
            .set(CUDNN_FRONTEND_ROPE(CUDNN_ATTR_OPERATION, OUTPUT_SCALE, OUTPUT_SCALE), static_cast<float>(scale_))
            .set_unless_default(CUDNN_FRONTEND_ROPE(CUDNN_ATTR_OPERATION, ROPE_DIM, ROPE_DIM), a.rope_dim, int64_t{0});
    }

private:
    Tensor& source() { return port(backward_ ? In::DY : In::INPUT); }
    Tensor& result() { return port(backward_ ? Out::DX : Out::OUTPUT); }
    char const* result_name() const { return backward_ ? "DX" : "OUTPUT"; }

    bool backward_;
    double scale_;
};

#undef CUDNN_FRONTEND_ROPE

}  // namespace detail
}  // namespace cudnn_frontend
