// Checks that an attention node makes sense, on any GPU and cuDNN, and fills in its results.
#pragma once

#include "../rng.h"
#include "problem.h"

namespace cudnn_frontend::detail {

class AttentionChecks : AttentionProblem {
public:
    explicit AttentionChecks(AttentionProblem const& problem) : AttentionProblem(problem) {}

    error_t run() const {
        CUDNN_FRONTEND_REQUIRE(node.types.intermediate != DataType_t::NOT_SET, ATTRIBUTE_NOT_SET,
                               "the graph has no intermediate type; call set_intermediate_data_type(FLOAT) on it");
        for (auto check : {&AttentionChecks::operands, &AttentionChecks::pages, &AttentionChecks::results,
                           &AttentionChecks::matrices, &AttentionChecks::side_types, &AttentionChecks::lengths,
                           &AttentionChecks::score_options, &AttentionChecks::dropout, &AttentionChecks::scales}) {
            CHECK_CUDNN_FRONTEND_ERROR((this->*check)());
        }
        return {};
    }

private:
    static char const* name(In key) { return port_of(key).name; }

    CUDNN_FRONTEND_OUTLINED error_t agree(char const* what, In first, In second, size_t axis) const {
        CUDNN_FRONTEND_REQUIRE(dim(first, axis) == dim(second, axis), INVALID_VALUE, name(second), " has ", what, " ",
                               dim(second, axis), " but ", name(first), " has ", dim(first, axis),
                               "; they must be equal (", name(first), " ", in(first), ", ", name(second), " ",
                               in(second), ")");
        return {};
    }

    CUDNN_FRONTEND_OUTLINED error_t has_dims(In key, Dims const& dims) const {
        CUDNN_FRONTEND_REQUIRE(!in(key) || data(in(key)).rank() == 4, ATTRIBUTE_NOT_SET, name(key), " ", in(key),
                               " must have rank 4, with dims ", dims);
        CUDNN_FRONTEND_REQUIRE(!in(key) || data(in(key)).dim == dims, INVALID_VALUE, name(key), " ", in(key),
                               " must have dims ", dims);
        return {};
    }

    CUDNN_FRONTEND_OUTLINED error_t result(Out key, Dims const& dims) const {
        if (!out(key)) return {};
        data(out(key)).suggest(dims, row_major(dims));
        CHECK_CUDNN_FRONTEND_ERROR(out(key)->validate());
        CUDNN_FRONTEND_REQUIRE(is_4d(out(key)), ATTRIBUTE_NOT_SET, port_of(key).name, " ", out(key),
                               " must have rank 4, with dims ", dims);
        return expect_shape(port_of(key).name, out(key), dims, {});
    }

    CUDNN_FRONTEND_OUTLINED error_t covers_scores(char const* port, Tensor const& tensor) const {
        CUDNN_FRONTEND_REQUIRE(!tensor || broadcasts_to(data(tensor).dim, scores()), INVALID_VALUE, port, " ", tensor,
                               " must have the dims ", scores(), " of the scores, or 1 in place of any of them");
        return {};
    }

    CUDNN_FRONTEND_OUTLINED error_t one_element(In key) const {
        CUDNN_FRONTEND_REQUIRE(!in(key) || in(key)->get_volume() == 1, INVALID_VALUE, name(key), " ", in(key),
                               " must have one element");
        return {};
    }

    error_t operands() const {
        for (In key : {In::Q, In::K, In::V}) {
            CUDNN_FRONTEND_REQUIRE(is_4d(in(key)), ATTRIBUTE_NOT_SET, name(key), " ", in(key),
                                   " must have rank 4: [batch, heads, sequence, head dim]");
        }
        CHECK_CUDNN_FRONTEND_ERROR(agree("head dim", In::Q, In::K, 3));
        for (In key : {In::K, In::V}) {
            int64_t const heads = dim(key, 1);
            CUDNN_FRONTEND_REQUIRE(heads == 0 ? hq == 0 : hq % heads == 0, GRAPH_NOT_SUPPORTED, "Q has ", hq,
                                   " heads, which is no multiple of the ", heads, " of ", name(key), " (Q ", in(In::Q),
                                   ", ", name(key), " ", in(key), ")");
            bool const is_container = in(key == In::K ? In::Page_table_K : In::Page_table_V) != nullptr;
            if (!is_container) CHECK_CUDNN_FRONTEND_ERROR(agree("batch size", In::Q, key, 0));
        }
        if (!paged()) CHECK_CUDNN_FRONTEND_ERROR(agree("sequence length", In::K, In::V, 2));
        CUDNN_FRONTEND_REQUIRE(sq <= INT32_MAX && skv <= INT32_MAX && b <= INT32_MAX && hq <= INT32_MAX &&
                                   volume(scores()) < TOO_LARGE / 4,
                               INVALID_VALUE, "the scores ", scores(), " of Q ", in(In::Q), " and K ", in(In::K),
                               " overflow cuDNN's indices");
        for (In key : {In::O, In::dO, In::dO_T, In::dO_f16}) CHECK_CUDNN_FRONTEND_ERROR(has_dims(key, {b, hq, sq, dv}));
        CHECK_CUDNN_FRONTEND_ERROR(has_dims(In::Q_T, data(in(In::Q)).dim));
        CHECK_CUDNN_FRONTEND_ERROR(has_dims(In::K_T, data(in(In::K)).dim));
        return has_dims(In::Stats, rows());
    }

    error_t pages() const {
        CUDNN_FRONTEND_REQUIRE(!paged() || options.max_seq_len_kv.value_or(1) > 0, INVALID_VALUE,
                               "paged_attention_max_seq_len_kv is ", skv, "; it must be positive");
        for (In key : {In::K, In::V}) {
            In const table = key == In::K ? In::Page_table_K : In::Page_table_V;
            if (!in(table)) {
                CUDNN_FRONTEND_REQUIRE(dim(key, 2) == skv, INVALID_VALUE, name(key), " ", in(key),
                                       " is not paged, so its sequence length must be ", skv);
                continue;
            }
            CUDNN_FRONTEND_REQUIRE(is_4d(in(table)) && dim(table, 0) == b && dim(table, 1) == 1 && dim(table, 3) == 1,
                                   INVALID_VALUE, name(table), " ", in(table), " must have dims [", b, ",1,pages,1]");
            CUDNN_FRONTEND_REQUIRE(is_ragged(in(table)) || saturating_product(dim(table, 2), dim(key, 2)) >= skv,
                                   INVALID_VALUE, name(table), " ", in(table), " has too few pages of ", dim(key, 2),
                                   " tokens for ", skv, " keys");
        }
        return {};
    }

    error_t results() const {
        CHECK_CUDNN_FRONTEND_ERROR(result(Out::O, {b, hq, sq, dv}));
        CHECK_CUDNN_FRONTEND_ERROR(result(Out::dQ, data(in(In::Q)).dim));
        CHECK_CUDNN_FRONTEND_ERROR(result(Out::dK, data(in(In::K)).dim));
        CHECK_CUDNN_FRONTEND_ERROR(result(Out::dV, data(in(In::V)).dim));
        for (Out key : {Out::Stats, Out::Max, Out::Sum_exp}) CHECK_CUDNN_FRONTEND_ERROR(result(key, rows()));
        for (Out key : {Out::Amax_S, Out::Amax_O, Out::Amax_dQ, Out::Amax_dK, Out::Amax_dV, Out::Amax_dP}) {
            CHECK_CUDNN_FRONTEND_ERROR(result(key, Dims(4, 1)));
        }
        CHECK_CUDNN_FRONTEND_ERROR(result(Out::RNG_DUMP, scores()));
        return result(Out::DSINK_TOKEN, {1, hq, 1, 1});
    }

    /// cuDNN builds plans for types that no kernel has, and those then read the memory as 16-bit numbers.
    CUDNN_FRONTEND_OUTLINED error_t matrix(char const* port, Tensor const& tensor, bool may_be_wide) const {
        if (!tensor) return {};
        TensorData const& t = data(tensor);
        // A virtual result with no type gets the intermediate one, which a second validation must not take for the
        // user's.
        bool const is_result =
            tensor == out(Out::O) || tensor == out(Out::dQ) || tensor == out(Out::dK) || tensor == out(Out::dV);
        bool const untyped =
            t.type == DataType_t::NOT_SET || (t.is_virtual && is_result && t.type == node.types.intermediate);
        DataType_t const type = !untyped ? t.type : t.is_virtual ? io() : node.types.io;
        bool const fits = fp8 ? is_8_bit_float(type) || (may_be_wide && is_16_bit_float(type)) : is_16_bit_float(type);
        CUDNN_FRONTEND_REQUIRE(fits || type == DataType_t::NOT_SET, GRAPH_NOT_SUPPORTED, port, " ", tensor, " is ",
                               type, "; ", node.operation, " takes ",
                               fp8 ? "FP8_E4M3 or FP8_E5M2" : "HALF or BFLOAT16");
        CUDNN_FRONTEND_REQUIRE(fp8 || type == io() || type == DataType_t::NOT_SET, GRAPH_NOT_SUPPORTED, port, " ",
                               tensor, " is ", type, " but Q is ", io(), "; they must have one type");
        return {};
    }

    error_t matrices() const {
        for (In key : {In::Q, In::K, In::V, In::O, In::dO, In::dO_f16}) {
            CHECK_CUDNN_FRONTEND_ERROR(matrix(name(key), in(key), key == In::O || key == In::dO_f16));
        }
        for (Out key : {Out::O, Out::dQ, Out::dK, Out::dV}) {
            CHECK_CUDNN_FRONTEND_ERROR(matrix(port_of(key).name, out(key), true));
        }
        return {};
    }

    /// Kernels read and write these at a fixed width, whatever type is declared.
    CUDNN_FRONTEND_OUTLINED static error_t side_type(Port const& port, Tensor const& tensor, bool any_index) {
        DataType_t const type = data(tensor).type;
        CUDNN_FRONTEND_REQUIRE(
            port.type == DataType_t::NOT_SET || type == port.type || (any_index && is_index_type(type)), INVALID_VALUE,
            port.name, " ", tensor, " is ", type, "; it must be ",
            any_index ? Piece("INT32 or INT64") : Piece(port.type));
        return {};
    }

    error_t side_types() const {
        for (int i = 0; i < static_cast<int>(mx ? In::Descale_Q : In::Scale_dP) + !mx; ++i) {
            auto const key = static_cast<In>(i);
            bool const any_index = key >= In::SEQ_LEN_Q && key <= In::Offset;
            if (in(key)) CHECK_CUDNN_FRONTEND_ERROR(side_type(port_of(key), in(key), any_index));
        }
        for (int i = 0; i <= static_cast<int>(Out::DSINK_TOKEN); ++i) {
            auto const key = static_cast<Out>(i);
            if (out(key)) CHECK_CUDNN_FRONTEND_ERROR(side_type(port_of(key), out(key), false));
        }
        return {};
    }

    error_t lengths() const {
        bool const has_q = in(In::SEQ_LEN_Q) || in(In::CU_SEQ_LEN_Q);
        bool const has_kv = in(In::SEQ_LEN_KV) || in(In::CU_SEQ_LEN_KV);
        CUDNN_FRONTEND_REQUIRE(
            !(in(In::SEQ_LEN_Q) && in(In::CU_SEQ_LEN_Q)) && !(in(In::SEQ_LEN_KV) && in(In::CU_SEQ_LEN_KV)),
            INVALID_VALUE, "one side has both seq_len and cu_seq_len; set only one of them");
        CUDNN_FRONTEND_REQUIRE((has_q && has_kv) || !(options.padding || paged() || has_q || has_kv), ATTRIBUTE_NOT_SET,
                               paged() ? "a paged cache" : "the padding mask",
                               " needs both lengths; call set_seq_len_q and set_seq_len_kv");
        bool const masked = options.padding || options.score_mod;
        CUDNN_FRONTEND_REQUIRE(masked || !has_q, ATTRIBUTE_NOT_SET,
                               "sequence lengths are set, but nothing masks by them; call set_padding_mask(true)");
        for (In key : {In::SEQ_LEN_Q, In::SEQ_LEN_KV, In::CU_SEQ_LEN_Q, In::CU_SEQ_LEN_KV}) {
            int64_t const entries = key >= In::CU_SEQ_LEN_Q ? b + 1 : b;
            if (!in(key)) continue;
            bool const has_rank = is_4d(in(key)) || (data(in(key)).rank() == 1 && is_real(in(key)));
            CUDNN_FRONTEND_REQUIRE(has_rank && dim(key, 0) >= entries && in(key)->get_volume() == dim(key, 0),
                                   INVALID_VALUE, name(key), " ", in(key), " must have dims [", entries,
                                   ",1,1,1] or, if it is not virtual, [", entries, "]");
        }
        for (Tensor const* tensor : {&in(In::Q), &in(In::K), &in(In::V), &in(In::O), &out(Out::O)}) {
            CUDNN_FRONTEND_REQUIRE(!is_ragged(*tensor) || (masked && has_q), GRAPH_NOT_SUPPORTED, "tensor ", *tensor,
                                   " is ragged, which needs the padding mask and both sequence lengths");
        }
        CUDNN_FRONTEND_REQUIRE(options.total_q.value_or(0) >= 0 && options.total_kv.value_or(0) >= 0, INVALID_VALUE,
                               "max_total_seq_len_q and max_total_seq_len_kv cannot be negative");
        return {};
    }

    error_t score_options() const {
        CUDNN_FRONTEND_REQUIRE(!options.scale || !in(In::Attn_scale), ATTRIBUTE_NOT_SET,
                               "attn_scale is set both as a number and as the tensor ", in(In::Attn_scale));
        CUDNN_FRONTEND_REQUIRE(std::fabs(options.scale.value_or(1)) <= FLT_MAX, INVALID_VALUE, "attn_scale is ",
                               *options.scale, "; it must be a finite FLOAT");
        CHECK_CUDNN_FRONTEND_ERROR(one_element(In::Attn_scale));
        int64_t const left = options.left_bound.value_or(1);
        int64_t const right = options.right_bound.value_or(0);
        CUDNN_FRONTEND_REQUIRE(left > 0, INVALID_VALUE, "the left bound (sliding window length) is ", left,
                               "; it counts the diagonal, so it must be 1 or more");
        CUDNN_FRONTEND_REQUIRE(right >= 0, INVALID_VALUE, "the right bound is ", right, "; it must be 0 or more");

        // The slopes are held in host memory, one for each head.
        CUDNN_FRONTEND_REQUIRE(!options.alibi || hq <= 1 << 20, GRAPH_NOT_SUPPORTED, "ALiBi takes at most ", 1 << 20,
                               " heads, but Q ", in(In::Q), " has ", hq);
        Tensor const& bias = in(In::Bias);
        CHECK_CUDNN_FRONTEND_ERROR(covers_scores("Bias", bias));
        CUDNN_FRONTEND_REQUIRE(
            !bias || (data(bias).type != DataType_t::BOOLEAN && data(bias).type != DataType_t::BYTE_BOOLEAN),
            GRAPH_NOT_SUPPORTED, "Bias ", bias, " is BOOLEAN, but a bias is added to the scores; ",
            "give it a floating-point type, with 0 to keep a score and -inf to hide it");
        if (Tensor const& gradient = out(Out::dBias)) {
            CUDNN_FRONTEND_REQUIRE(bias, ATTRIBUTE_NOT_SET, "dBias ", gradient,
                                   " is set without a bias; call set_bias");
            data(gradient).suggest(data(bias).dim, row_major(data(bias).dim));
            CHECK_CUDNN_FRONTEND_ERROR(covers_scores("dBias", gradient));
        }
        CUDNN_FRONTEND_REQUIRE(in(In::SINK_TOKEN) || !out(Out::DSINK_TOKEN), ATTRIBUTE_NOT_SET,
                               "the sink's gradient is set without a sink; call set_sink_token");
        CHECK_CUDNN_FRONTEND_ERROR(has_dims(In::SINK_TOKEN, {1, hq, 1, 1}));
        return has_dims(In::Block_mask, {b, hq, divide_up(sq, 128), divide_up(divide_up(skv, 128), 8)});
    }

    error_t dropout() const {
        CUDNN_FRONTEND_REQUIRE(!options.dropout || !in(In::Dropout_mask), ATTRIBUTE_NOT_SET,
                               "dropout is set both by a probability and by the mask ", in(In::Dropout_mask));
        double const p = options.dropout.value_or(0);
        CUDNN_FRONTEND_REQUIRE(p != 1, ATTRIBUTE_NOT_SET, "the dropout probability is 1; it must be from 0 to below 1");
        CUDNN_FRONTEND_REQUIRE(p >= 0 && p < 1, INVALID_VALUE, "the dropout probability is ", p,
                               "; it must be from 0 to below 1");
        if (p > 0 || in(In::Seed) || in(In::Offset)) {
            for (In key : {In::Seed, In::Offset}) CHECK_CUDNN_FRONTEND_ERROR(check_philox(name(key), in(key)));
        }
        CUDNN_FRONTEND_REQUIRE(
            !in(In::Dropout_mask) || (in(In::Dropout_scale) && (!backward || in(In::Dropout_scale_inv))),
            ATTRIBUTE_NOT_SET, "the dropout mask ", in(In::Dropout_mask), " needs its scale",
            backward ? " and that scale's inverse" : "");
        CHECK_CUDNN_FRONTEND_ERROR(one_element(In::Dropout_scale));
        CHECK_CUDNN_FRONTEND_ERROR(one_element(In::Dropout_scale_inv));
        return covers_scores("Dropout_mask", in(In::Dropout_mask));
    }

    error_t scales() const {
        if (!mx) {
            for (int i = static_cast<int>(In::Descale_Q); i <= static_cast<int>(In::Scale_dP); ++i) {
                CHECK_CUDNN_FRONTEND_ERROR(one_element(static_cast<In>(i)));
            }
            return {};
        }
        In const pairs[][2] = {{In::Descale_Q, In::Q},      {In::Descale_K, In::K},     {In::Descale_V, In::V},
                               {In::Descale_dO, In::dO},    {In::Descale_Q_T, In::Q_T}, {In::Descale_K_T, In::K_T},
                               {In::Descale_dO_T, In::dO_T}};
        for (auto const& pair : pairs) {
            Tensor const& scale = in(pair[0]);
            if (!scale) continue;
            CUDNN_FRONTEND_REQUIRE(is_4d(scale) && data(scale).type == DataType_t::FP8_E8M0 &&
                                       data(scale).reordering == TensorReordering_t::F8_128x4,
                                   ATTRIBUTE_NOT_SET, name(pair[0]), " ", scale,
                                   " must have rank 4, type FP8_E8M0 and reordering F8_128x4");
            CHECK_CUDNN_FRONTEND_ERROR(agree("batch size", pair[1], pair[0], 0));
            CHECK_CUDNN_FRONTEND_ERROR(agree("head count", pair[1], pair[0], 1));
        }
        return {};
    }
};

}  // namespace cudnn_frontend::detail
