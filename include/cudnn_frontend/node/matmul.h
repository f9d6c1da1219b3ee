// Batched matrix product.
#pragma once

#include "operation.h"

namespace cudnn_frontend {
namespace detail {
class MatmulNode;
}

namespace graph {

class Matmul_attributes : public detail::Attributes<Matmul_attributes> {
public:
    enum class input_names { A, B, M_override, N_override, K_override };
    enum class output_names { C };
    detail::Ports<input_names::K_override> inputs;
    detail::Ports<output_names::C> outputs;

    /// INT32 tensors with the true size of each batch entry.
    Matmul_attributes& set_m_override(detail::Tensor const& m) { return assign(inputs[input_names::M_override], m); }
    Matmul_attributes& set_n_override(detail::Tensor const& n) { return assign(inputs[input_names::N_override], n); }
    Matmul_attributes& set_k_override(detail::Tensor const& k) { return assign(inputs[input_names::K_override], k); }

    /// What C holds beyond the overridden sizes.
    Matmul_attributes& set_padding(double value) { return assign(padding_, value); }

private:
    friend class detail::MatmulNode;
    double padding_ = 0;
};

}  // namespace graph

namespace detail {

inline error_t product_dims(Tensor const& a, Tensor const& b, Dims& dims) {
    Dims const& left = data(a).dim;
    Dims const& right = data(b).dim;
    size_t const rank = left.size();
    CUDNN_FRONTEND_REQUIRE(rank >= 2 && rank == right.size(), INVALID_VALUE, "A ", a, " and B ", b,
                           " must have the same rank, 2 or more");
    CUDNN_FRONTEND_REQUIRE(left[rank - 1] == right[rank - 2], INVALID_VALUE, "the inner dims ", left[rank - 1], " and ",
                           right[rank - 2], " must be equal (A ", a, ", B ", b, ")");
    dims = left;
    dims.back() = right.back();
    for (size_t i = 0; i + 2 < rank; ++i) {
        // Batch dims may differ by a whole factor, as grouped heads do. An empty one wins over 1.
        int64_t const small = left[i] < right[i] ? left[i] : right[i];
        int64_t const large = left[i] < right[i] ? right[i] : left[i];
        CUDNN_FRONTEND_REQUIRE(small == 0 ? large <= 1 : large % small == 0, INVALID_VALUE, "on batch axis ", i,
                               ", neither of ", left[i], " and ", right[i], " is a multiple of the other (A ", a,
                               ", B ", b, ")");
        dims[i] = small == 0 ? 0 : large;
    }
    return {};
}

class MatmulNode final : public NodeOf<graph::Matmul_attributes> {
public:
    Node* clone() const override { return new MatmulNode(*this); }

    explicit MatmulNode(graph::Matmul_attributes const& attributes = {}) : NodeOf("matmul", attributes) {
        names_inputs = true;
    }

    void describe(Fields& f) override {
        f.input("A", port(In::A), CUDNN_ATTR_OPERATION_MATMUL_ADESC);
        f.input("B", port(In::B), CUDNN_ATTR_OPERATION_MATMUL_BDESC);
        f.optional_input("M_override", port(In::M_override), CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC);
        f.optional_input("N_override", port(In::N_override), CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC);
        f.optional_input("K_override", port(In::K_override), CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC);
        f.result("C", port(Out::C), CUDNN_ATTR_OPERATION_MATMUL_CDESC);
        f.field("padding", a.padding_);
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        Dims dims;
        CHECK_CUDNN_FRONTEND_ERROR(product_dims(port(In::A), port(In::B), dims));
        for (In key : {In::M_override, In::N_override, In::K_override}) {
            CUDNN_FRONTEND_REQUIRE(!port(key) || is_index_type(data(port(key)).type), INVALID_VALUE, "the override ",
                                   port(key), " must be INT32, not ", data(port(key)).type);
            CUDNN_FRONTEND_REQUIRE(!port(key) || data(port(key)).dim[0] == 1 || data(port(key)).dim[0] == dims[0],
                                   GRAPH_NOT_SUPPORTED, "the override ", port(key),
                                   " must have one entry for each of the ", dims[0], " products");
        }
        return expect_shape("C", port(Out::C), dims, row_major(dims));
    }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor matmul(CUDNN_BACKEND_MATMUL_DESCRIPTOR, "matmul settings");
        matmul.set(CUDNN_ATTR_MATMUL_COMP_TYPE, compute())
            .set_unless_default(CUDNN_ATTR_MATMUL_PADDING_VALUE, a.padding_, 0.0);
        return lowering.operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, *this)
            .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, matmul.finalize());
    }
};

}  // namespace detail
}  // namespace cudnn_frontend
