// The attention methods of Graph.
#pragma once

#include "graph_base.h"
#include "node/sdpa/node.h"

namespace cudnn_frontend::detail {

class GraphAttention : public GraphBase {
public:
    /// Attention over [B,H,S,D] tensors; gives O and Stats. Throws cudnnGraphNotSupportedException if no
    /// implementation supports the attributes. With exceptions off, `validate()` reports that instead.
    CUDNN_FRONTEND_THROW_ABI std::array<T, 2> sdpa(T const& q, T const& k, T const& v,
                                                   graph::SDPA_attributes const& attributes) {
        return first<2>(_add(forward(Precision::BITS_16, attributes, q, k, v)));
    }

    /// FP8 attention with one scale for each tensor; gives O, Stats, Amax_S and Amax_O. Throws as `sdpa` does.
    CUDNN_FRONTEND_THROW_ABI std::array<T, 4> sdpa_fp8(T const& q, T const& k, T const& v, T const& descale_q,
                                                       T const& descale_k, T const& descale_v, T const& descale_s,
                                                       T const& scale_s, T const& scale_o,
                                                       graph::SDPA_fp8_attributes const& attributes) {
        return first<4>(
            _add(forward(Precision::FP8, attributes, q, k, v)
                     ->with({In::Descale_Q, In::Descale_K, In::Descale_V, In::Descale_S, In::Scale_S, In::Scale_O},
                            {descale_q, descale_k, descale_v, descale_s, scale_s, scale_o})));
    }

    /// MXFP8 attention, with block scales; gives O, Stats and Amax_O. Throws as `sdpa` does.
    CUDNN_FRONTEND_THROW_ABI std::array<T, 3> sdpa_fp8(T const& q, T const& k, T const& v, T const& descale_q,
                                                       T const& descale_k, T const& descale_v,
                                                       graph::SDPA_fp8_attributes const& attributes) {
        return first<3>(
            _add(forward(Precision::MXFP8, attributes, q, k, v)
                     ->with({In::Descale_Q, In::Descale_K, In::Descale_V}, {descale_q, descale_k, descale_v})));
    }

    /// Gives dQ, dK and dV. The options must be those of the forward pass.
    std::array<T, 3> sdpa_backward(T const& q, T const& k, T const& v, T const& o, T const& dO, T const& stats,
                                   graph::SDPA_backward_attributes const& attributes) {
        return first<3>(add(backward(Precision::BITS_16, attributes, {q, k, v, o, dO, stats})));
    }

    /// Gives dQ, dK, dV, and the amaxes of dQ, dK, dV and dP.
    std::array<T, 7> sdpa_fp8_backward(T const& q, T const& k, T const& v, T const& o, T const& dO, T const& stats,
                                       T const& descale_q, T const& descale_k, T const& descale_v, T const& descale_o,
                                       T const& descale_dO, T const& descale_s, T const& descale_dP, T const& scale_s,
                                       T const& scale_dQ, T const& scale_dK, T const& scale_dV, T const& scale_dP,
                                       graph::SDPA_fp8_backward_attributes const& attributes) {
        return first<7>(
            add(backward(Precision::FP8, attributes, {q, k, v, o, dO, stats})
                    ->with({In::Descale_Q, In::Descale_K, In::Descale_V, In::Descale_O, In::Descale_dO, In::Descale_S,
                            In::Descale_dP, In::Scale_S, In::Scale_dQ, In::Scale_dK, In::Scale_dV, In::Scale_dP},
                           {descale_q, descale_k, descale_v, descale_o, descale_dO, descale_s, descale_dP, scale_s,
                            scale_dQ, scale_dK, scale_dV, scale_dP})));
    }

    /// MXFP8. The `_T` tensors are quantized along the sequence. Gives dQ, dK, dV and their amaxes.
    std::array<T, 6> sdpa_fp8_backward(T const& q, T const& q_T, T const& k, T const& k_T, T const& v, T const& o_f16,
                                       T const& dO_f16, T const& dO, T const& dO_T, T const& stats, T const& descale_q,
                                       T const& descale_q_T, T const& descale_k, T const& descale_k_T,
                                       T const& descale_v, T const& descale_dO, T const& descale_dO_T,
                                       graph::SDPA_fp8_backward_attributes const& attributes) {
        return first<6>(
            add(backward(Precision::MXFP8, attributes, {q, k, v, o_f16, dO, stats})
                    ->with({In::Q_T, In::K_T, In::dO_f16, In::dO_T, In::Descale_Q, In::Descale_Q_T, In::Descale_K,
                            In::Descale_K_T, In::Descale_V, In::Descale_dO, In::Descale_dO_T},
                           {q_T, k_T, dO_f16, dO_T, descale_q, descale_q_T, descale_k, descale_k_T, descale_v,
                            descale_dO, descale_dO_T})));
    }

    /// The former name of `sdpa`.
    CUDNN_FRONTEND_THROW_ABI std::array<T, 2> scaled_dot_product_flash_attention(
        T const& q, T const& k, T const& v, graph::SDPA_attributes const& attributes) {
        return sdpa(q, k, v, attributes);
    }

    /// The former name of `sdpa_backward`.
    std::array<T, 3> scaled_dot_product_flash_attention_backward(T const& q, T const& k, T const& v, T const& o,
                                                                 T const& dO, T const& stats,
                                                                 graph::SDPA_backward_attributes const& attributes) {
        return sdpa_backward(q, k, v, o, dO, stats, attributes);
    }

private:
    using In = AttentionInput;

    static AttentionNode* forward(Precision precision, AttentionData const& attributes, T const& q, T const& k,
                                  T const& v) {
        return (new AttentionForwardNode(precision, attributes))->with({In::Q, In::K, In::V}, {q, k, v});
    }

    static AttentionNode* backward(Precision precision, AttentionData const& attributes, Operands operands) {
        return (new AttentionBackwardNode(precision, attributes))
            ->with({In::Q, In::K, In::V, In::O, In::dO, In::Stats}, operands);
    }
};

}  // namespace cudnn_frontend::detail
