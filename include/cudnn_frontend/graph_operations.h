// The part of Graph that adds tensors and operations.
#pragma once

#include <array>

#include "graph_state.h"
#include "node/sdpa/node.h"
#include "node/transpose.h"

namespace cudnn_frontend::detail {

/// Operations return virtual tensors with no shape yet; one that is not produced is null. They do not look at their
/// arguments: `validate()` does, so shapes may be set later.
class GraphOperations {
protected:
    using T = std::shared_ptr<graph::Tensor_attributes>;

public:
    /// A tensor of this graph, copied from `attributes`.
    CUDNN_FRONTEND_OUTLINED T tensor(graph::Tensor_attributes const& attributes) {
        _state.structure.declared.push_back(make_tensor(attributes));
        return _state.structure.declared.back();
    }

    /// A scalar that the graph holds.
    template <class Number>
    T tensor(Number const& value, graph::ScalarType kind) {
        return tensor(graph::Tensor_attributes(value, kind));
    }

    /// A copy of all but the uid and the name. A null model gives null.
    T tensor_like(T const& model, std::string const& name = "") {
        return model ? tensor(graph::Tensor_attributes(*model).clear_uid().set_name(name)) : nullptr;
    }

    /// [...,M,K] x [...,K,N]. Batch dims may differ by a whole factor.
    T matmul(T const& a, T const& b, graph::Matmul_attributes const& attributes) {
        return add(new MatmulNode(attributes), {a, b})[0];
    }

    /// The inputs broadcast as in NumPy.
    T pointwise(T const& a, graph::Pointwise_attributes const& attributes) { return pointwise(a, nullptr, attributes); }
    T pointwise(T const& a, T const& b, graph::Pointwise_attributes const& attributes) {
        return pointwise(a, b, nullptr, attributes);
    }
    CUDNN_FRONTEND_OUTLINED T pointwise(T const& a, T const& b, T const& c,
                                        graph::Pointwise_attributes const& attributes) {
        return add(new PointwiseNode(attributes), {a, b, c})[0];
    }

    /// Set the result's dims to choose the axes: 1 reduces.
    T reduction(T const& x, graph::Reduction_attributes const& attributes) {
        return add(new ReductionNode(attributes), {x})[0];
    }

    T reshape(T const& x, graph::Reshape_attributes const& attributes) {
        return add(new ReshapeNode(attributes), {x})[0];
    }

    T transpose(T const& x, graph::Transpose_attributes const& attributes) {
        return add(new TransposeNode(attributes), {x})[0];
    }

    T rng(T const& seed, T const& offset, graph::Rng_attributes const& attributes) {
        return add(new RngNode(attributes), {seed, offset})[0];
    }

    T block_scale_dequantize(T const& x, T const& scale, graph::Block_scale_dequantize_attributes const& attributes) {
        return add(new BlockScaleDequantizeNode(attributes), {x, scale})[0];
    }

    /// Replaces the hidden elements of `x` by `fill`. Unused tensors are null.
    T diagonal_band_mask(T const& x, T const& fill, T const& seq_len_q, T const& seq_len_kv, T const& left_bound,
                         T const& shift_right_bound, graph::DiagonalBandMask_attributes const& attributes) {
        return add(new DiagonalBandMaskNode(attributes),
                   {x, seq_len_q, seq_len_kv, left_bound, shift_right_bound, fill})[0];
    }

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

    /// Adds a node that may be refused at once. A refusal leaves the graph as it was.
    CUDNN_FRONTEND_THROW_ABI Tensors _add(NodePtr const& node) {
#if CUDNN_FRONTEND_EXCEPTIONS
        error_t const refusal = node->admit(context._settings);
        if (refusal.is_bad()) raise(node->blame(refusal));
#endif
        return append(node);
    }

    Context context;
    GraphState _state;

private:
    using In = AttentionInput;

    CUDNN_FRONTEND_THROW_ABI Tensors _add(Node* node) { return _add(own(node)); }

    CUDNN_FRONTEND_OUTLINED Tensors append(NodePtr const& node) {
        _state.invalidate();
        return _state.structure.add(node, context._settings);
    }

    Tensors add(Node* node) { return append(own(node)); }

    /// `operands` go to the first members of the node's `input_names`, in order.
    template <class NodeType>
    Tensors add(NodeType* node, Operands operands) {
        int key = 0;
        for (auto const& operand : operands) node->port(static_cast<typename NodeType::In>(key++)) = operand.tensor;
        return add(node);
    }

    template <size_t COUNT>
    static std::array<T, COUNT> first(Tensors const& results) {
        std::array<T, COUNT> out;
        for (size_t i = 0; i < COUNT; ++i) out[i] = results[i];
        return out;
    }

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
