// A product of scaled FP8 matrices: C = Scale_C * t and Amax_C = max |t|, where t = Descale_A * Descale_B * (A x B).
#pragma once

#include "builder.h"

namespace cudnn_frontend {
namespace graph {

class Matmul_fp8_attributes : public detail::Attributes<Matmul_fp8_attributes> {
public:
    enum class input_names { A, B, Descale_A, Descale_B, Scale_C };
    enum class output_names { C, Amax_C };
    detail::Ports<input_names::Scale_C> inputs;
    detail::Ports<output_names::Amax_C> outputs;
};

}  // namespace graph

namespace detail {

class MatmulFp8Node final : public NodeOf<graph::Matmul_fp8_attributes> {
public:
    Node* clone() const override { return new MatmulFp8Node(*this); }

    explicit MatmulFp8Node(graph::Matmul_fp8_attributes const& attributes = {}) : NodeOf("matmul_fp8", attributes) {
        // It does not take the graph's, and the key and the JSON must say so.
        if (compute_type == DataType_t::NOT_SET) compute_type = DataType_t::FLOAT;
    }

    void describe(Fields& f) override {
        f.input("A", port(In::A));
        f.input("B", port(In::B));
        f.port({"Descale_A", Port::INPUT, DataType_t::FLOAT}, port(In::Descale_A));
        f.port({"Descale_B", Port::INPUT, DataType_t::FLOAT}, port(In::Descale_B));
        f.port({"Scale_C", Port::OPTIONAL_INPUT, DataType_t::FLOAT}, port(In::Scale_C));
        f.result("C", port(Out::C));
        f.port({"Amax_C", Port::RESULT, DataType_t::FLOAT}, port(Out::Amax_C));
    }

    error_t infer(Inference&) override {
        Dims dims;
        CHECK_CUDNN_FRONTEND_ERROR(product_dims(port(In::A), port(In::B), dims));
        for (In key : {In::Descale_A, In::Descale_B, In::Scale_C}) {
            CUDNN_FRONTEND_REQUIRE(!port(key) || broadcasts_to(data(port(key)).dim, dims), INVALID_VALUE, "the scale ",
                                   port(key), " must have the rank of the product ", dims, " and broadcast to it");
        }
        Dims const ones(dims.size(), 1);
        CHECK_CUDNN_FRONTEND_ERROR(expect_shape("Amax_C", port(Out::Amax_C), ones, ones));
        return expect_shape("C", port(Out::C), dims, row_major(dims));
    }

    bool expand(Expansion&, Nodes& out) const override {
        Builder b(out, name, {types.io, DataType_t::FLOAT, compute_type});
        bool const wants_amax = is_real(port(Out::Amax_C));
        Tensor const& c = port(Out::C);
        Tensor t = b.matmul(port(In::A), port(In::B), {}, {}, {}, b.temporary(data(c).dim));
        if (!wants_amax) return b.multiply(t, {port(In::Descale_A), port(In::Descale_B), port(In::Scale_C)}, c), true;
        t = b.multiply(t, {port(In::Descale_A), port(In::Descale_B)});
        b.apply(port(In::Scale_C) ? PointwiseMode_t::MUL : PointwiseMode_t::IDENTITY, t, port(In::Scale_C), c);
        b.reduce(ReductionMode_t::AMAX, t, port(Out::Amax_C));
        return true;
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
