// A mixture of experts: each run of tokens times its own expert's matrix, and the gradient of those matrices.
#pragma once

#include "operation.h"

namespace cudnn_frontend {
namespace graph {

class Moe_grouped_matmul_attributes : public detail::Attributes<Moe_grouped_matmul_attributes> {
public:
    enum class input_names { Token, Weight, FirstTokenOffset, TokenIndex, TokenKs };
    enum class output_names { Output };
    detail::Ports<input_names::TokenKs> inputs;
    detail::Ports<output_names::Output> outputs;

    Moe_grouped_matmul_attributes& set_mode(MoeGroupedMatmulMode_t mode) { return assign(_mode, mode); }

    /// The experts for each token. SCATTER needs it.
    Moe_grouped_matmul_attributes& set_top_k(int32_t count) { return assign(_top_k, count); }

    MoeGroupedMatmulMode_t _mode = MoeGroupedMatmulMode_t::NONE;
    int64_t _top_k = 0;
};

class Moe_grouped_matmul_bwd_attributes : public detail::Attributes<Moe_grouped_matmul_bwd_attributes> {
public:
    enum class input_names { DOutput, Token, FirstTokenOffset };
    enum class output_names { DWeight };
    detail::Ports<input_names::FirstTokenOffset> inputs;
    detail::Ports<output_names::DWeight> outputs;
};

}  // namespace graph

namespace detail {

inline error_t check_tokens(Tensor const& token, Tensor const& offsets) {
    CUDNN_FRONTEND_REQUIRE(data(token).rank() == 3 && data(token).dim[0] == 1, INVALID_VALUE, "Token ", token,
                           " must be [1,T,K]");
    CUDNN_FRONTEND_REQUIRE(data(offsets).rank() == 3 && offsets->get_volume() == data(offsets).dim[0], INVALID_VALUE,
                           "FirstTokenOffset ", offsets, " must be [groups,1,1]");
    CUDNN_FRONTEND_REQUIRE(is_index_type(data(offsets).type), INVALID_VALUE, "FirstTokenOffset ", offsets,
                           " must be INT32, not ", data(offsets).type);
    return {};
}

#define CUDNN_FRONTEND_MOE(name) CUDNN_FRONTEND_SINCE(91500, CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_##name)
class MoeGroupedMatmulNode final : public NodeOf<graph::Moe_grouped_matmul_attributes> {
public:
    Node* clone() const override { return new MoeGroupedMatmulNode(*this); }

    explicit MoeGroupedMatmulNode(graph::Moe_grouped_matmul_attributes const& attributes = {})
        : NodeOf("moe_grouped_matmul", attributes) {}

    void describe(Fields& f) override {
        f.field("mode", a._mode);
        f.field("top_k", a._top_k);
        f.input("Token", port(In::Token), CUDNN_FRONTEND_MOE(TOKEN_DESC));
        f.input("Weight", port(In::Weight), CUDNN_FRONTEND_MOE(WEIGHT_DESC));
        f.input("FirstTokenOffset", port(In::FirstTokenOffset), CUDNN_FRONTEND_MOE(FIRST_TOKEN_OFFSET_DESC));
        f.input_if(is_indexed(), "TokenIndex", port(In::TokenIndex),
                   is_indexed() ? CUDNN_FRONTEND_MOE(TOKEN_INDEX_DESC) : UNBOUND);
        f.input_if(scatters(), "TokenKs", port(In::TokenKs), scatters() ? CUDNN_FRONTEND_MOE(TOKEN_KS_DESC) : UNBOUND);
        f.result("Output", port(Out::Output), CUDNN_FRONTEND_MOE(OUTPUT_DESC));
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        CUDNN_FRONTEND_REQUIRE(a._mode != Mode::NOT_SET, ATTRIBUTE_NOT_SET, "it has no mode; call set_mode");
        CHECK_CUDNN_FRONTEND_ERROR(check_tokens(port(In::Token), port(In::FirstTokenOffset)));
        Dims dims = data(port(In::Token)).dim;
        Dims const& weight = data(port(In::Weight)).dim;
        CUDNN_FRONTEND_REQUIRE(weight.size() == 3 && weight[1] == dims[2], INVALID_VALUE, "Weight ", port(In::Weight),
                               " must be [experts,", dims[2], ",N] to go with Token ", port(In::Token));
        CUDNN_FRONTEND_REQUIRE(!scatters() || (a._top_k > 0 && a._top_k <= INT32_MAX), INVALID_VALUE,
                               "SCATTER needs a positive top_k, not ", a._top_k);
        CUDNN_FRONTEND_REQUIRE(!is_indexed() || data(port(In::TokenIndex)).rank() == 3, INVALID_VALUE, "TokenIndex ",
                               port(In::TokenIndex), " must be [1,T,1]");
        if (is_indexed()) CHECK_CUDNN_FRONTEND_ERROR(check_type("TokenIndex", port(In::TokenIndex), DataType_t::INT32));
        if (scatters()) CHECK_CUDNN_FRONTEND_ERROR(check_type("TokenKs", port(In::TokenKs), DataType_t::INT32));
        if (a._mode == Mode::GATHER) dims[1] = data(port(In::TokenIndex)).dim[1];
        dims[2] = weight[2];
        return expect_shape("Output", port(Out::Output), dims, row_major(dims));
    }

    error_t check_support(Settings const& settings) const override {
        CHECK_CUDNN_FRONTEND_ERROR(versions().require(91500, {"the operation"}));
        if (settings.sm() / 10 != 9 || !is_indexed()) return {};
        // Seen on an H100: GATHER faults on 9.19 and is right on 9.27, where SCATTER writes outside its output.
        CUDNN_FRONTEND_REQUIRE(!scatters(), GRAPH_NOT_SUPPORTED,
                               "on SM90, cuDNN has no engine for SCATTER that stays inside its output");
        return versions().require(92700, {"on SM90, GATHER"});
    }

    Descriptor lower(Lowering& lowering) const override {
        Descriptor op = lowering.operation(
            CUDNN_FRONTEND_SINCE(91500, CUDNN_BACKEND_OPERATION_MOE_GROUPED_MATMUL_DESCRIPTOR), *this);
        if (scatters()) op.set(CUDNN_FRONTEND_MOE(TOP_K), static_cast<int32_t>(a._top_k));
        return op.set(CUDNN_FRONTEND_MOE(MODE), a._mode).set(CUDNN_FRONTEND_MOE(MATH_PREC), compute());
    }

private:
    using Mode = MoeGroupedMatmulMode_t;
    bool scatters() const { return a._mode == Mode::SCATTER; }
    bool is_indexed() const { return scatters() || a._mode == Mode::GATHER; }
};
#undef CUDNN_FRONTEND_MOE

#define CUDNN_FRONTEND_MOE(name) CUDNN_FRONTEND_SINCE(92200, CUDNN_ATTR_OPERATION_MOE_GROUPED_MATMUL_BWD_##name)
class MoeGroupedMatmulBwdNode final : public NodeOf<graph::Moe_grouped_matmul_bwd_attributes> {
public:
    Node* clone() const override { return new MoeGroupedMatmulBwdNode(*this); }

    explicit MoeGroupedMatmulBwdNode(graph::Moe_grouped_matmul_bwd_attributes const& attributes = {})
        : NodeOf("moe_grouped_matmul_bwd", attributes) {}

    void describe(Fields& f) override {
        f.input("DOutput", port(In::DOutput), CUDNN_FRONTEND_MOE(DOUTPUT_DESC));
        f.input("Token", port(In::Token), CUDNN_FRONTEND_MOE(TOKEN_DESC));
        f.input("FirstTokenOffset", port(In::FirstTokenOffset), CUDNN_FRONTEND_MOE(FIRST_TOKEN_OFFSET_DESC));
        f.result("DWeight", port(Out::DWeight), CUDNN_FRONTEND_MOE(DWEIGHT_DESC));
    }

    error_t infer(Inference&) override {
        CHECK_CUDNN_FRONTEND_ERROR(require_compute_type());
        CHECK_CUDNN_FRONTEND_ERROR(check_tokens(port(In::Token), port(In::FirstTokenOffset)));
        Dims const& token = data(port(In::Token)).dim;
        int64_t const columns = data(port(In::DOutput)).dim.back();
        CHECK_CUDNN_FRONTEND_ERROR(check_dims("DOutput", port(In::DOutput), {1, token[1], columns}, port(In::Token)));
        Dims const dims{data(port(In::FirstTokenOffset)).dim[0], token[2], columns};
        return expect_shape("DWeight", port(Out::DWeight), dims, column_major(dims));
    }

    error_t check_support(Settings const&) const override { return versions().require(92200, {"the operation"}); }

    Descriptor lower(Lowering& lowering) const override {
        return lowering
            .operation(CUDNN_FRONTEND_SINCE(92200, CUDNN_BACKEND_OPERATION_MOE_GROUPED_MATMUL_BWD_DESCRIPTOR), *this)
            .set(CUDNN_FRONTEND_MOE(MATH_PREC), compute());
    }
};
#undef CUDNN_FRONTEND_MOE

}  // namespace detail
}  // namespace cudnn_frontend
